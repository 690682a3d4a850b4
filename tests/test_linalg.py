"""Factorizations of hard matrices, on each path to LAPACK, and what they refuse."""

import pickle

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import strida as sd
from support.arrays import sample
from support.machine import using_threads
from table.linalg import adjoint

la = sd.linalg
DTYPES = ("f4", "f8", "c8", "c16")
KINDS = ("plain", "ill-conditioned", "rank-deficient", "zero")
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


@pytest.fixture(autouse=True, scope="module")
def _one_thread_for_numpy():
    """On a busy machine, its threads spend seconds waiting for each other."""
    with threadpool_limits(1):
        yield


def matrix(shape, dtype, kind):
    """A matrix of norm 1 or 0, and its singular values."""
    rng, k = np.random.default_rng(0), min(shape)
    values = {
        "plain": np.linspace(1, 0.5, k),
        "ill-conditioned": np.geomspace(1, 300 * np.finfo(dtype).eps, k),
        "rank-deficient": np.linspace(1, 0.5, k) * (np.arange(k) < (k + 1) // 2),
        "zero": np.zeros(k),
    }[kind]
    wide = np.promote_types(dtype, "f8")
    u, v = (np.linalg.qr(sample(rng, (size, k), wide))[0] for size in shape)
    return ((u * values) @ adjoint(v)).astype(dtype), values


def arrays(results):
    return [np.asarray(x) for x in results]


def assert_small(errors, size=1):
    assert np.abs(errors).max(initial=0) <= 100 * np.finfo(errors.dtype).eps * size


def assert_orthonormal(q):
    assert_small(adjoint(q) @ q - np.eye(q.shape[-1], dtype=q.dtype))


@each_dtype
@pytest.mark.parametrize("kind", KINDS)
def test_qr_and_svd(dtype, kind):
    for shape in ((1, 1), (7, 4), (4, 7), (64, 64), (128, 40), (35, 90), (3, 0), (0, 3), (0, 0)):
        a, values = matrix(shape, dtype, kind)
        k = min(shape)
        for full in (False, True):
            q, r = arrays(la.qr(a, mode="complete" if full else "reduced"))
            assert q.shape == (shape[0], shape[0] if full else k) and not np.tril(r, -1).any()
            assert_orthonormal(q)
            assert_small(q @ r - a)
            u, s, vh = arrays(la.svd(a, full))
            assert (u.shape[1], vh.shape[0]) == (shape if full else (k, k))
            assert_orthonormal(u)
            assert_orthonormal(adjoint(vh))
            assert_small(u[:, :k] * s @ vh[:k] - a)
        assert_small(np.asarray(la.qr(a, "r")) - r[:k])
        assert_small(np.asarray(la.svdvals(a)) - values.astype(s.dtype))


@each_dtype
@pytest.mark.parametrize("kind", KINDS)
def test_eigenvectors(dtype, kind):
    for n in (0, 1, 5, 64):
        a = matrix((n, n), dtype, kind)[0]
        w, v = arrays(la.eig(a))
        assert_small(a @ v - v * w)
        assert_small(np.linalg.norm(v, axis=0) - 1)
        hermitian = (a + adjoint(a)) / 2
        w, v = arrays(la.eigh(hermitian + np.triu(np.full_like(a, np.nan), 1)))
        assert_orthonormal(v)
        assert_small(hermitian @ v - v * w)
        assert (np.diff(w) >= 0).all()
        assert_small(np.asarray(la.eigvalsh(hermitian)) - w)


@each_dtype
@pytest.mark.parametrize("kind", KINDS[:2])
def test_systems_have_small_residuals(dtype, kind):
    for n in (1, 2, 12, 13, 128):
        a, values = matrix((n, n), dtype, kind)
        for b in (a[0], a[:3].T):
            x = np.asarray(la.solve(a, b))
            assert_small(a @ x - b, np.linalg.norm(x))
        inverse = np.asarray(la.inv(a))
        assert_small(a @ inverse - np.eye(n, dtype=dtype), 1 / values[-1])
        sign, logarithm = arrays(la.slogdet(a))
        expected = np.linalg.slogdet(a.astype(np.promote_types(dtype, "f8")))
        np.testing.assert_allclose((sign, logarithm), expected, atol=0.02)
        definite = a @ adjoint(a) + np.eye(n, dtype=dtype) * 300 * np.finfo(dtype).eps
        lower = np.asarray(la.cholesky(definite + np.triu(np.full_like(a, np.nan), 1)))
        assert not np.triu(lower, 1).any()
        assert_small(lower @ adjoint(lower) - definite)


@each_dtype
def test_a_system_that_is_large_enough_for_threads(dtype):
    a = sample(np.random.default_rng(0), (330, 330), dtype, -0.05, 0.05)
    with using_threads(2):
        x = np.asarray(la.solve(a, a[0]))
    assert_small(a @ x - a[0], np.linalg.norm(x))


@each_dtype
def test_rank_deficient_least_squares(dtype):
    for shape in ((30, 7), (7, 30)):
        a = matrix(shape, dtype, "rank-deficient")[0]
        p, b = np.asarray(la.pinv(a)), np.ones(shape[0], dtype)
        for error in (a @ p @ a - a, p @ a @ p - p, a @ p - adjoint(a @ p), p @ a - adjoint(p @ a)):
            assert_small(error)
        x, residuals, rank, _ = arrays(la.lstsq(a, b))
        assert (residuals.shape, rank, la.matrix_rank(a)) == ((0,), 4, 4)
        assert_small(x - p @ b)


def test_tall_least_squares_where_the_rank_cannot_decide_a_shape():
    full, deficient, b = sd.array([[1.0, 0], [0, 1], [0, 0]]), sd.ones((3, 2)), sd.arange(3.0)
    ghosts = la.lstsq(full.to_device("meta"), b.to_device("meta"))
    assert [x.shape for x in ghosts] == [(2,), (1,), (), (2,)]
    _, errors, ranks, _ = sd.vmap(la.lstsq, (0, None))(sd.stack([full, deficient]), b)
    np.testing.assert_allclose(errors.numpy(), [[4], [2]])
    assert ranks.tolist() == [2, 1]
    fit = sd.jit(la.lstsq)
    assert [fit(full, b * k)[1].item() for k in (1, 2)] == [4, 16]
    assert fit.cache_info().hits == 1
    with pytest.raises(RuntimeError, match=r"lstsq: under jit.* full rank"):
        fit(deficient, b)


def test_ill_conditioned_and_batched_least_squares():
    a = matrix((40, 10), "f8", "ill-conditioned")[0]
    b = a @ np.ones(10)
    assert_small(a @ np.asarray(la.lstsq(a, b)[0]) - b)
    batch = sample(np.random.default_rng(0), (2, 6, 3), "f8")
    for ours, *each in zip(
        la.lstsq(batch, b[:6]), *(np.linalg.lstsq(a, b[:6]) for a in batch), strict=True
    ):
        np.testing.assert_allclose(np.asarray(ours), each, 1e-10)


def test_raw_qr_and_full_polyfit_are_numpys():
    rng = np.random.default_rng(0)
    for shape in ((2, 3, 5), (70, 40)):
        a = sample(rng, shape, "c16")
        for ours, theirs in zip(la.qr(a, "raw"), np.linalg.qr(a, "raw"), strict=True):
            np.testing.assert_allclose(np.asarray(ours), theirs, atol=1e-12)
    x, y = np.linspace(0, 1000, 30), rng.random(30)
    for ours, theirs in zip(
        sd.polyfit(x, y, 6, full=True), np.polyfit(x, y, 6, full=True), strict=True
    ):
        np.testing.assert_allclose(np.asarray(ours), theirs, 1e-8)


def test_nothing_overflows_on_the_way():
    assert la.det(sd.diag(sd.asarray([2.0**1000, 2.0**1000, 2.0**-1000, -(2.0**-1000)]))) == -1
    assert float(la.slogdet(sd.eye(40) * 1e300)[1]) == pytest.approx(40 * 300 * np.log(10))
    for dtype, exponent in (("f4", 100), ("f8", 1000), ("c16", 1000), ("f2", 10)):
        for unit in (2.0**exponent, 2.0**-exponent):
            x = sd.asarray([[3 * unit, 4 * unit], [0, 0], [3, 4]], dtype)
            assert la.vector_norm(x, axis=1).tolist() == [5 * unit, 0, 5]
            assert float(la.norm(x[0], 3)) / unit == pytest.approx(91 ** (1 / 3), 1e-3)
    assert la.norm([1, sd.inf]) == la.norm([1, sd.inf], 3) == sd.inf
    assert sd.isnan(la.norm([1, sd.nan])) and sd.isnan(la.norm([1, sd.nan], 3))
    assert la.norm([0.0, 2], -1) == 0


@pytest.mark.parametrize("n", [3, 20])
def test_a_subnormal_pivot(n):
    a = sd.eye(n)
    a[:2, :2] = [[2.0**-1040, 1], [2.0**-1041, 1]]
    assert la.det(a) == 2.0**-1041


def test_singular_determinants():
    for n in (2, 20):
        assert la.det(sd.ones((n, n))) == la.det(sd.zeros((n, n), "c8")) == 0
        assert la.slogdet(sd.ones((n, n))) == (0, -sd.inf)


@pytest.mark.parametrize(
    ("dtype", "result"), [("i1", "f8"), ("?", "f8"), ("f2", "f2"), ("bfloat16",) * 2]
)
def test_other_dtypes(dtype, result):
    a = sd.eye(3, dtype=dtype)
    found = [la.solve(a, a), la.inv(a), la.det(a), la.cholesky(a), la.pinv(a), la.norm(a, 2)]
    found += [*la.svd(a), *la.eigh(a), *la.qr(a), *la.slogdet(a), la.norm(a), la.lstsq(a, a)[0]]
    assert {x.dtype for x in found} == {sd.dtype(result)}
    assert la.inv(a).tolist() == a.tolist()


def test_results_are_named_and_pickle():
    a = sd.eye(2)
    fields = [f(a)._fields for f in (la.eigh, la.eig, la.qr, la.slogdet, la.svd)]
    assert fields == [
        f(np.eye(2))._fields
        for f in (np.linalg.eigh, np.linalg.eig, np.linalg.qr, np.linalg.slogdet, np.linalg.svd)
    ]
    assert pickle.loads(pickle.dumps(type(la.svd(a)))) is type(la.svd(a))
    assert pickle.loads(pickle.dumps(la.LinAlgError("x"))).args == ("x",)


@pytest.mark.parametrize("n", [3, 20])
def test_errors_name_the_first_bad_matrix(n):
    a = sd.eye(n).expand(40, 30, n, n).copy()
    a[17, 5, 1, 1] = a[39, 0] = 0
    for f in (la.inv, la.cholesky, sd.jit(la.inv), lambda a: la.solve(a, sd.ones(n))):
        f(a + sd.eye(n))
        with pytest.raises(la.LinAlgError, match=r"matrix at batch index \(17, 5\) is"):
            f(a)
    with pytest.raises(la.LinAlgError, match="inv: the matrix at batch index 5 is singular"):
        sd.vmap(la.inv)(a[17])


@each_dtype
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_neither_hang_nor_print(dtype, bad, capfd):
    for n in (1, 3, 40):
        a = sd.eye(n, dtype=dtype).expand(2, n, n).copy()
        a[1, -1, 0] = bad
        for f in (
            la.svd,
            la.svdvals,
            la.eigh,
            la.eigvalsh,
            la.eig,
            la.eigvals,
            la.pinv,
            la.matrix_rank,
            la.cholesky,
        ):
            with pytest.raises(la.LinAlgError, match=f"{f.__name__}: .* at batch index 1 "):
                f(a)
        assert not sd.isfinite(la.det(a)[1]) or bad == np.inf
        assert not sd.isfinite(la.qr(a).R[1]).all()
    for shape in ((200, 20), (20, 200)):
        for place in ((0, 0), (-1, -1), (-1, 0), (0, -1)):
            a = sd.eye(*shape, dtype=dtype)
            a[place] = bad
            with pytest.raises(la.LinAlgError, match="NaN"):
                la.svd(a)
    assert sd.isnan(la.solve(sd.full((3, 3), sd.nan, dtype), sd.ones(3))).all()
    assert capfd.readouterr() == ("", "")


BAD_CALLS = [
    ("la.inv(x)", la.LinAlgError, r"inv: expected square matrices .*\(2, 3\)"),
    ("la.svd(x[0])", la.LinAlgError, r"svd: expected matrices .*\(3,\)"),
    ("la.eigh(x[0], 'U')", la.LinAlgError, "eigh: expected square"),
    ("la.matrix_power(x, 2)", la.LinAlgError, "matrix_power: expected square"),
    ("la.matrix_power(e * 0, -1)", la.LinAlgError, "matrix_power: the matrix is singular"),
    ("la.matrix_power(e, 0.5)", TypeError, "matrix_power: the exponent"),
    ("la.cholesky(-e)", la.LinAlgError, "cholesky: the matrix is not positive definite"),
    ("la.solve(e, x.T)", ValueError, r"solve: .*\(3, 2\) do not fit shape \(2, 2\)"),
    ("la.solve(e.expand(2, 2, 2), x.expand(3, 2, 3))", ValueError, "solve: .*broadcast"),
    ("la.lstsq(x, x[0])", la.LinAlgError, r"lstsq: .*\(3,\) do not fit"),
    ("la.det(e.astype('int4'))", TypeError, "det: .*int4"),
    ("la.qr(x, 'thin')", ValueError, "qr: mode .*'thin'"),
    ("la.eigh(e, 'X')", ValueError, "eigh: UPLO .*'X'"),
    ("la.pinv(x, 0.1, rtol=0.1)", ValueError, "pinv: rcond and rtol"),
    ("la.norm(x[0], 'fro')", ValueError, "norm: 'fro' is no order of a vector"),
    ("la.norm(x, 3)", ValueError, "norm: 3 is no order of a matrix"),
    ("la.norm(x[None], 1)", ValueError, "norm: expected one or two axes"),
    ("la.norm(x[:0, 0], -sd.inf)", ValueError, "norm: .* of no elements"),
    ("la.vector_norm(x, axis=2)", sd.AxisError, "vector_norm: axis 2"),
    ("la.cross(e, e)", ValueError, "cross: .* size 3"),
    ("la.outer(e, e)", ValueError, "outer: expected two vectors"),
    ("sd.polyfit(x[0], x[0], -1)", ValueError, "polyfit: deg"),
    ("sd.polyfit(x[0], e, 1)", TypeError, "polyfit: y must"),
    ("sd.polyfit(x[0], x[0], 2, cov=True)", ValueError, "polyfit: scaling the covariance"),
    ("la.inv(one.expand(46341, 46341))", ValueError, "inv: .*32-bit"),
    ("la.eigh(one.expand(32768, 32768))", ValueError, "eigh: .*32-bit"),
    ("la.svd(one.expand(24000, 24000))", ValueError, "svd: .*32-bit"),
    ("la.svd(one.expand(50000, 2))", ValueError, "svd: .*32-bit"),
    ("la.solve(e, one.expand(2, 2**30))", ValueError, "solve: .*32-bit"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS, ids=[c[0] for c in BAD_CALLS])
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {"sd": sd, "la": la, "x": sd.ones((2, 3)), "e": sd.eye(2), "one": sd.ones(1)})


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8", "c8"])
def test_the_norm_of_a_long_vector_is_that_of_a_row(dtype, rng, isa):
    x = sample(rng, (2, 200_003), dtype)
    rows = sd.linalg.vector_norm(x, axis=1).tolist()
    np.testing.assert_allclose(rows, np.linalg.norm(x.astype("c16"), axis=1), 1e-6)
    for threads in (1, 3):
        with using_threads(threads):
            assert sd.linalg.norm(x[1]).item() == rows[1]
