import warnings

import numpy as np

from support.arrays import COMPLEX, DTYPES, FLOATS, HALVES, INTEGERS, extremes, is_inexact, sample
from table import Case, Row

F4, F8 = np.dtype("f4"), np.dtype("f8")

AXES = [
    ((), None),
    ((5,), -1),
    ((3, 70), 1),
    ((70, 3), 0),
    ((37, 19), 0),
    ((2, 3, 4), None),
    ((4, 17, 5), 1),
]
SEVERAL_AXES = [((4, 5, 18), (0, 2)), ((3, 1, 6), (1,)), ((2, 3), ())]
EMPTY_RESULTS = [((0, 3), 1), ((2, 0, 4), 2)]
EMPTY_AXES = [((0,), None), ((0, 3), 0), ((20, 0), 1)]
# Around a vector, a group of them, a burst and a leaf; and every width that is unzipped or folded.
BLOCKS = [
    *(((2, n), 1) for n in (15, 16, 17, 31, 33, 63, 64, 65, 97, 511, 513, 4097, 8193)),
    *(((n, 67), 0) for n in (1, 2, 7, 9, 63, 65, 129)),
    *(((37, n), 1) for n in range(2, 10)),
    *(((n, width), 0) for n, width in ((1024, 2), (700, 3), (523, 8), (130, 31), (70, 63))),
]
LARGE = [
    ((70_001,), None),
    ((301, 257), 0),
    ((257, 301), 1),
    ((20_011, 3), 0),
    ((20_011, 3), 1),
    ((19, 4200), 0),
    ((3, 9000, 2), 1),
]


def widest(x):
    """The same values with more digits than any result has."""
    if not is_inexact(x.dtype):
        return x
    return x.astype(np.clongdouble) if x.dtype in COMPLEX else x.astype("f8").astype(np.longdouble)


def accurately(function):
    """NumPy's function in extended precision, rounded to the dtype that NumPy gives."""

    def reference(x, *args, **kwargs):
        x = np.asarray(x)
        with warnings.catch_warnings(action="ignore"):
            dtype = x.dtype if x.dtype in HALVES else None
            if dtype is None or kwargs.get("dtype"):
                dtype = np.asarray(function(x, *args, **kwargs)).dtype
            if not is_inexact(dtype):
                return function(x, *args, **kwargs)
            kwargs.pop("dtype", None)
            exact = np.asarray(function(widest(x), *args, **kwargs))
        return (exact.astype("f8") if dtype in HALVES else exact).astype(dtype)

    return reference


def of_magnitudes(function):
    """The size that a sum's errors are relative to."""

    def scale(x, *args, dtype=None, **kwargs):
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(function(np.abs(widest(x)).astype("f8"), *args, **kwargs), "f8")

    return scale


def near_one(rng, shape, dtype):
    if not is_inexact(np.dtype(dtype)):
        return np.asarray(sample(rng, shape, dtype, -3, 3) | np.ones((), dtype))
    return np.asarray(1 + sample(rng, shape, dtype, -0.01, 0.01), dtype)


def mostly(value):
    def draw(rng, shape, dtype):
        return np.where(rng.random(shape) < 0.02, not value, value).astype(dtype)

    return draw


def with_ties(rng, shape, dtype):
    """Few enough values for ties, and some NaNs in every other tensor."""
    x = sample(rng, shape, dtype, -60, 60)
    if is_inexact(x.dtype):
        x = np.asarray(np.round(x.astype("c16" if x.dtype in COMPLEX else "f8")), dtype)
        x[np.asarray(rng.random(shape) < rng.choice([0, 0.005]))] = np.nan
    return x


def over_axes(layouts, draw=sample, dtypes=DTYPES, blocks=(F4, F8), extra=lambda rng: ()):
    def cases(rng):
        for dtype in dtypes:
            for number, (shape, axis) in enumerate(layouts):
                yield Case(draw(rng, shape, dtype), axis=axis, keepdims=number % 3 == 1)
        for dtype in blocks:
            for shape, axis in BLOCKS:
                yield Case(draw(rng, shape, dtype), axis)
        yield from extra(rng)

    return cases


def large(draw=sample, dtypes=(F4, F8, "i2")):
    def cases(rng):
        for number, (shape, axis) in enumerate(LARGE):
            yield Case(draw(rng, shape, dtypes[number % len(dtypes)]), axis=axis)
            if number % len(dtypes):
                yield Case(draw(rng, shape, dtypes[0]), axis=axis)

    return cases


def masked(rng, draw=sample, **kwargs):
    for dtype in ("i1", F4, F8, "c8"):
        for axis, mask_shape in ((None, (6, 21)), (0, (21,)), (1, (6, 1)), (1, (6, 21))):
            where = rng.random(mask_shape) < 0.7
            yield Case(draw(rng, (6, 21), dtype), axis=axis, where=where, **kwargs)


def in_other_dtypes(rng, draw=sample):
    pairs = [("i1", "i1"), ("i8", "u1"), ("?", "?"), ("u1", F4), (F4, F8), ("f2", F4), (F4, "c16")]
    for source, dtype in [*pairs, (F8, "i4")]:
        yield Case(draw(rng, (5, 40), source), axis=1, dtype=dtype)


def accumulating(draw):
    def cases(rng):
        yield from masked(rng, draw)
        yield from masked(rng, draw, initial=2)
        yield from in_other_dtypes(rng, draw)
        yield Case(np.zeros((0, 2)), axis=0, initial=2.5)
        for dtype in INTEGERS:
            yield Case(extremes(dtype))

    return cases


def averaging(rng):
    yield from masked(rng)
    for source, dtype in (("u1", F4), (F4, F8), ("f2", F4)):
        yield Case(sample(rng, (5, 40), source), axis=1, dtype=dtype)


def at_extremes(rng):
    for dtype in INTEGERS + FLOATS:
        values = extremes(dtype)
        yield Case(rng.choice(values, (40, 3)), axis=1)
        yield Case(np.repeat(values[:, None], 70, 1), axis=1)


def bounded(rng):
    yield from at_extremes(rng)
    yield from masked(rng, initial=1)
    yield Case(np.zeros((0, 2), "i2"), axis=0, initial=7)


def spreads(rng):
    yield from averaging(rng)
    yield from masked(rng, ddof=1)
    for dtype in (F4, F8, "c8", "i4"):
        x = sample(rng, (6, 21), dtype)
        yield Case(x, axis=0, ddof=1)
        yield Case(x, axis=1, correction=2.5)
        yield Case(x, axis=0, ddof=7)
        yield Case(x, axis=1, mean=x.mean(1, keepdims=True))
    yield Case(np.array([[1, np.inf, 2], [np.nan, 1, 2], [3, 3, 3]]), axis=1)


def far_from_zero(rng, shape, dtype):
    return np.asarray(sample(rng, shape, dtype) + np.asarray(30_000, dtype))


def extreme(name):
    cases = over_axes(NONEMPTY, with_ties, blocks=(F4, F8, "i1", "c16"), extra=bounded)
    return Row(name, accurately(getattr(np, name)), cases, large(with_ties), takes_out=True)


def position(name):
    def reference(x, *args, **kwargs):
        return getattr(np, name)(widest(x), *args, **kwargs)

    blocks = (F4, F8, "u1", "c16")
    cases = over_axes(AXES + EMPTY_RESULTS, with_ties, blocks=blocks, extra=at_extremes)
    return Row(name, reference, cases, large(with_ties), takes_out=True)


def truth(name, usual):
    draw = mostly(usual)
    cases = over_axes(EVERY, draw, blocks=("?",), extra=lambda rng: masked(rng, draw))
    return Row(name, getattr(np, name), cases, large(draw, ("?", F4)), takes_out=True)


def summed(name, extra):
    function = getattr(np, name)
    cases = over_axes(EVERY, blocks=(F4, F8, "u1", "c8"), extra=extra)
    scale = of_magnitudes(function)
    return Row(name, accurately(function), cases, large(), 3, scale, takes_out=True)


def spread(name):
    cases, big = over_axes(EVERY, extra=spreads), large(far_from_zero)
    return Row(name, accurately(getattr(np, name)), cases, big, 12, takes_out=True)


def product_scale(x, axis=None, keepdims=False, dtype=None, **kwargs):
    """A product's rounding errors add up like a random walk."""
    size = np.abs(np.prod(widest(x), axis, keepdims=keepdims, **kwargs)).astype("f8")
    return size * (1 if x.dtype in HALVES else np.sqrt(x.size / max(size.size, 1)))


NONEMPTY = AXES + SEVERAL_AXES + EMPTY_RESULTS
EVERY = NONEMPTY + EMPTY_AXES

ROWS = [
    summed("sum", accumulating(sample)),
    summed("mean", averaging),
    Row(
        "prod",
        accurately(np.prod),
        over_axes(EVERY, near_one, extra=accumulating(near_one)),
        large(near_one),
        ulp=4,
        scale=product_scale,
        takes_out=True,
    ),
    extreme("max"),
    extreme("min"),
    position("argmax"),
    position("argmin"),
    truth("any", False),
    truth("all", True),
    spread("var"),
    spread("std"),
]
