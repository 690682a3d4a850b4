"""Linear algebra. Where signs and phases are arbitrary, rows compare what is free of them."""

import numpy as np

import strida as sd
from support.arrays import sample
from table import Case, Row

DTYPES = ("f4", "c16", "f8", "c8")
SQUARE = ((4, 4), (2, 1, 3, 3), (1, 1), (0, 0), (0, 2, 2))
OBLONG = ((3, 3), (5, 3), (2, 2, 4), (0, 2))
ULP = 300


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def general(rng, shape, dtype):
    """Matrices whose singular values are near 1, 2, 3 and so on."""
    k = min(shape[-2:])
    if not np.prod(shape):
        return np.zeros(shape, dtype)
    u, _, vh = np.linalg.svd(sample(rng, shape, np.promote_types(dtype, "f8")), False)
    values = np.arange(1, k + 1) + rng.uniform(-0.1, 0.1, (*shape[:-2], 1, k))
    return ((u * values) @ vh).astype(dtype)


def definite(rng, shape, dtype):
    """Not quite Hermitian, so that it matters which triangle is read."""
    a = general(rng, shape, dtype)
    return a @ adjoint(a) + sample(rng, shape, dtype, -0.05, 0.05)


def cases_of(make, shapes, *keywords):
    """Each shape with each set of keywords. The dtypes take turns."""

    def cases(rng):
        for number, shape in enumerate(shapes):
            for other, kwargs in enumerate(keywords or ({},)):
                yield Case(make(rng, shape, DTYPES[(number + other) % 4]), **kwargs)

    return cases


def many(make, shape=(150, 5, 5), **kwargs):
    return lambda rng: [Case(make(rng, shape, "f8"), **kwargs)]


def largest(a, *_, **__):
    return max(float(np.abs(a).max(initial=0)), 1)


def row(name, cases, *, seen_as=None, reference=None, **options):
    """`seen_as` turns the results of both libraries into what is compared."""
    ours, theirs = getattr(sd.linalg, name), reference or getattr(np.linalg, name)
    if seen_as:
        options["function"] = lambda *args, **kwargs: seen_as(ours(*args, **kwargs))
        reference = lambda *args, **kwargs: seen_as(theirs(*args, **kwargs))  # noqa: E731
    options = {"ulp": ULP, "scale": largest} | options
    return Row(f"linalg.{name}", reference or theirs, cases, **options)


def systems(rng):
    shapes = [((3, 3), (3,)), ((3, 3), (3, 2)), ((2, 3, 3), (3,)), ((3, 3), (2, 2, 3, 1))]
    shapes += [
        ((2, 1, 2, 2), (3, 2, 2)),
        ((2, 2, 2), (3, 1, 2, 3)),
        ((0, 0), (0, 2)),
        ((2, 2), (2, 0)),
    ]
    for number, (a, b) in enumerate(shapes):
        dtype = DTYPES[number % 4]
        yield Case(general(rng, a, dtype), sample(rng, b, dtype))
    yield Case(general(rng, (4, 4), "f4"), sample(rng, (4,), "c16"))
    yield Case(np.array([[2, 1], [1, 3]]), sample(rng, (2, 3), "f4"))


def fits(rng):
    shapes = [((5, 3), (5,)), ((5, 2), (5, 2)), ((2, 4), (2, 3)), ((3, 3), (3,)), ((0, 2), (0,))]
    for number, (a, b) in enumerate(shapes):
        dtype = DTYPES[number % 4]
        yield Case(general(rng, a, dtype), sample(rng, b, dtype))
    yield Case(np.ones((4, 2)), sample(rng, (4,), "f8"), 1e-8)


def numpy_lstsq(*args):
    x, residuals, rank, s = np.linalg.lstsq(*args)
    return x, residuals, np.int64(rank), s


def numpy_eig(a):
    return [x.astype(np.promote_types(a.dtype, "c8")) for x in np.linalg.eig(a)]


def eigenspaces(result):
    w, v = result
    return w, v[..., None, :] * v.conj()[..., None, :, :]


def singular_spaces(result):
    if not isinstance(result, tuple):
        return result
    u, s, vh = result
    k = s.shape[-1]
    return s, u[..., None, :k] * vh.swapaxes(-1, -2)[..., None, :, :k]


def thin(result):
    if not isinstance(result, tuple):
        return result
    return result[0][..., : result[1].shape[-1]], result[1]


def power_sums(w):
    """They fix the eigenvalues, in any order."""
    return w.sum(-1), (w * w).sum(-1) / 4, (w * w * w).sum(-1) / 16


def sums_and_axes(result):
    w, v = result
    return *power_sums(w), (v * w[..., None, :]) @ adjoint(v)


def vector_norms(rng):
    orders = (2, 1, 0, np.inf, -np.inf, 3, 0.5, -2)
    for number, order in enumerate(orders):
        for other, axis in enumerate((None, 1, (2, 0))):
            x = sample(rng, (2, 3, 4), DTYPES[(number + other) % 4])
            yield Case(x, axis=axis, ord=order, keepdims=other == 1)
    for shape in ((), (0, 3), (3, 0), (17,), (3, 300)):
        yield Case(sample(rng, shape, "f8"), axis=-1 if shape else None)
    yield Case(sample(rng, (5, 2), "i2"), axis=0)
    yield Case(sample(rng, (5,), "f2"))


def long_vectors(rng):
    yield Case(sample(rng, (300, 530), "f4"), axis=0)
    yield Case(sample(rng, (30000, 3), "c16"), axis=1)
    yield Case(sample(rng, (70000,), "f8"))


def norms(rng):
    calls = [((2, 3, 2), ()), ((4,), (1,)), ((3, 4), (1,)), ((3, 4), ("nuc",)), ((), ())]
    calls += [((2, 3, 4), (None, 1, True)), ((2, 3, 4), (np.inf, (2, 0), True)), ((3, 2), (2,))]
    for number, (shape, args) in enumerate(calls):
        yield Case(sample(rng, shape, DTYPES[number % 4]), *args)


def powers(rng):
    for number, n in enumerate((0, 1, 2, 3, 6, -1, -3)):
        yield Case(general(rng, (2, 3, 3), DTYPES[number % 4]) / 2, n)
    yield Case(np.array([[1, 1], [1, 0]]), 40)
    yield Case(np.array([[1, 1], [1, 0]]), -2)


def ranks(rng):
    yield from cases_of(general, OBLONG[:3], {}, {"tol": 1.6}, {"rtol": 0.42})(rng)
    yield Case(definite(rng, (3, 3), "f8"), hermitian=True)
    yield Case(np.ones((3, 4), "i4"))
    yield Case(np.zeros((2, 3, 3)), rtol=np.array([0.1, 0.2]))


def pseudo_inverses(rng):
    yield from cases_of(general, OBLONG)(rng)
    yield Case(definite(rng, (3, 3), "c16"), None, True)
    yield Case(np.ones((3, 2)), rtol=1e-6)


def polynomials(rng):
    x = np.linspace(-1, 2, 7) + sample(rng, (7,), "f8", -0.1, 0.1)
    yield Case(x, sample(rng, (7,), "f8"), 2)
    yield Case(x.astype("f4"), sample(rng, (7, 2), "c8"), 1)
    yield Case(np.arange(5), np.arange(5) ** 2, 0)
    yield Case(x, sample(rng, (7, 2), "f8"), 2, w=sample(rng, (7,), "f8", 1, 2), cov=True)
    yield Case(x, sample(rng, (7,), "f8"), 1, cov="unscaled")


def pairs(*shapes, **kwargs):
    return lambda rng: (Case(*(sample(rng, s, d) for s in shapes), **kwargs) for d in ("f8", "i4"))


ORDERS = [{"ord": order} for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
SVD_OPTIONS = ({}, {"full_matrices": False}, {"compute_uv": False})

ROWS = [
    row(
        "solve",
        systems,
        large=lambda rng: [Case(general(rng, (150, 5, 5), "f4"), sample(rng, (150, 5, 2), "f4"))],
    ),
    row("inv", cases_of(general, SQUARE), large=many(general)),
    row("det", cases_of(general, SQUARE)),
    row("slogdet", cases_of(general, SQUARE)),
    row("cholesky", cases_of(definite, SQUARE, {}, {"upper": True}), large=many(definite)),
    row(
        "qr",
        cases_of(general, OBLONG, {}, {"mode": "complete"}, {"mode": "r"}),
        seen_as=thin,
        large=many(general, (3, 70, 40)),
    ),
    row("eigh", cases_of(definite, SQUARE, {}, {"UPLO": "U"}), seen_as=eigenspaces),
    row("eigvalsh", cases_of(definite, SQUARE, {}, {"UPLO": "U"}), large=many(definite)),
    row(
        "eig",
        cases_of(general, SQUARE),
        reference=numpy_eig,
        seen_as=sums_and_axes,
        has_derivative=False,
    ),
    row(
        "eigvals",
        cases_of(general, SQUARE),
        reference=lambda a: numpy_eig(a)[0],
        seen_as=power_sums,
        has_derivative=False,
    ),
    row(
        "svd", cases_of(general, OBLONG, *SVD_OPTIONS), seen_as=singular_spaces, large=many(general)
    ),
    row("svdvals", cases_of(general, OBLONG)),
    row("pinv", pseudo_inverses),
    row("lstsq", fits, reference=numpy_lstsq, on_meta=False),
    row("matrix_rank", ranks),
    row("matrix_power", powers),
    row("vector_norm", vector_norms, large=long_vectors, ulp=16, scale=None),
    row("matrix_norm", cases_of(general, [(2, 3, 2)], *ORDERS, {"keepdims": True})),
    row("norm", norms, ulp=16),
    row("cross", pairs((3, 2), (3, 1), axis=-2), ulp=16),
    row("outer", pairs((3,), (2,)), ulp=0),
    row("diagonal", pairs((2, 3, 4), offset=1), ulp=0),
    row("trace", pairs((2, 3, 4), offset=-1), ulp=4),
    Row("polyfit", np.polyfit, polynomials, ulp=ULP, scale=largest),
]
