import math

import numpy as np

import strida as sd
from support.arrays import sample
from table import Case, Row, listed


def apply(function, *arrays):
    arrays = np.broadcast_arrays(*arrays)
    results = [function(*[x.item(i) for x in arrays]) for i in range(arrays[0].size)]
    return np.reshape(results, arrays[0].shape)


def on_numbers(rng):
    x, n = sample(rng, (3, 4), "f8"), sample(rng, (2, 1, 4), "i8", 1, 9)
    yield from (Case(math.sin, x), Case(math.atan2, x, n), Case(lambda a, b: a > b, x, 0.5))
    yield from (Case(complex, x, n), Case(math.gcd, n, [6]), Case(abs, sample(rng, (), "c16")))
    yield Case(lambda a: 0 if a < 0 else a, np.array([-1, 0.5, 2.5]))
    yield from (Case(lambda a: a + a, sample(rng, 5, dtype)) for dtype in ("f4", "i1", "f2"))


def vectorized_by(library):
    return lambda function, *args, options=None, **kwargs: library.vectorize(
        function, **options or {}
    )(*args, **kwargs)


def vectorized(rng):
    yield from on_numbers(rng)
    x, n = sample(rng, (3, 4), "f8"), sample(rng, 4, "i8", 1, 9)
    yield from (Case(divmod, n, 3), Case(divmod, n, 3, options={"otypes": "fb"}))
    yield Case(round, x, options={"otypes": [float]})
    yield Case(abs, x[:0], options={"otypes": ["i2"]})
    yield Case(abs, sample(rng, 3, "f4"), options={"cache": True})
    yield Case(lambda a, *, by: a * by, x, by=n)
    yield Case(
        lambda table, i, k: table[i] * k[0], {1: 2.5}, 1, k=[2], options={"excluded": [0, "k"]}
    )
    rows = sample(rng, (2, 1, 4), "i8")
    yield Case(lambda a, b: (a * b).sum(), rows, n, options={"signature": "(n),(n)->()"})
    yield Case(lambda a, s: (a[:2], s), rows, n, options={"signature": "(n), () -> (k), ()"})
    yield Case(lambda a: a.T, x, options={"signature": "(m,n)->(n,m)", "otypes": "f"})
    yield Case(abs, x[:0], options={"signature": "(n)->(n)", "otypes": "f"})


def along(rng):
    x = sample(rng, (2, 3, 4), "i4")
    functions = (lambda v: v.sum(), lambda v: v[::-1], lambda v: v[:, None] * v[:2], len)
    yield from (Case(function, axis, x) for function in functions for axis in (0, 1, -1))
    yield Case(lambda v, a, b: [v[0] + a, v[1] * b], 0, x, 1, b=2)
    yield from (Case(lambda v: v.max(), 0, x[0, 0]), Case(lambda v: v.sum(), 1, x[0, :, :0]))


def over(rng):
    x = sample(rng, (2, 3, 4), "i4")
    for function in (lambda a, axis: a.sum(axis), lambda a, axis: a.max(axis, keepdims=True)):
        yield from (Case(function, x, axes) for axes in (1, (0, -1), []))


def formulas(rng):
    yield Case(lambda i, j: i * 10 + j, (3, 4))
    yield Case(lambda i, j, k: i + j >= k, (3, 4), dtype=int, k=3)
    yield Case(lambda i: i, (0,), dtype="f4")


ITERABLES = [(range(5), float), ([1.5, 2], "i2"), ((), bool), (range(9), "u1", 4), ({3}, int, 0)]
LONG_ITERABLES = [(range(n), int) for n in (8192, 20_000)]

ROWS = [
    Row("apply", apply, on_numbers, on_meta=False, has_derivative=False),
    Row(
        "vectorize",
        vectorized_by(np),
        vectorized,
        function=vectorized_by(sd),
        on_meta=False,
        has_derivative=False,
    ),
    Row("apply_along_axis", np.apply_along_axis, along),
    Row("apply_over_axes", np.apply_over_axes, over),
    Row("fromfunction", np.fromfunction, formulas),
    Row("fromiter", np.fromiter, listed(ITERABLES + LONG_ITERABLES)),
]
