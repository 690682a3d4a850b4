import numpy as np

import strida as sd
from support.arrays import DTYPES, HALVES, INTEGERS, STORED, sample
from table import Case, Row

SHAPES = [(7,), (5, 3), (4, 37), (3, 1, 5), (2, 6, 19)]


def positions(rng, shape, size, dtype="i8"):
    low = -size if np.dtype(dtype).kind == "i" else 0
    return rng.integers(low, size, shape).astype(dtype)


def along(rng):
    """A table, an axis, and indices that differ from it in length along that axis alone."""
    for number, dtype in enumerate(DTYPES + STORED):
        shape = SHAPES[number % len(SHAPES)]
        for axis in range(-1, len(shape) - 1):
            counts = list(shape)
            counts[axis] = (9, 1, 40, 0)[(number + axis) % 4]
            index = positions(rng, counts, shape[axis], INTEGERS[number % len(INTEGERS)])
            yield sample(rng, shape, dtype), axis, index


def large_along(rng):
    for shape, counts, axis, dtype in [
        ((300_000,), (150_001,), 0, "f4"),
        ((50,), (150_001,), 0, "f8"),
        ((900, 70), (900, 130), 1, "f2"),
        ((3000, 70), (1300, 70), 0, "f4"),
        ((30_000, 5), (30_000, 3), 1, "u1"),
    ]:
        yield sample(rng, shape, dtype), axis, positions(rng, counts, shape[axis])


def grid(index, axis):
    parts = list(np.indices(index.shape, sparse=True))
    parts[axis] = index
    return tuple(parts)


def gather(x, axis, index):
    return x[grid(index, axis)]


def add_at(x, index, values):
    wide = x.astype("f4") if x.dtype in HALVES else x.copy()
    np.add.at(wide, index, np.asarray(values).astype(x.dtype).astype(wide.dtype))
    return wide.astype(x.dtype)


def scatter(x, axis, index, src, mode="set", unique_indices=False):
    if np.ndim(src) == index.ndim:
        src = src[tuple(map(slice, index.shape))]
    if mode == "add":
        return add_at(x, grid(index, axis), src)
    x[grid(index, axis)] = src
    return x


def gather_cases(rng):
    yield from (Case(*arguments) for arguments in along(rng))
    yield Case(sample(rng, (4, 6), "f4"), 0, positions(rng, (7, 1), 4))
    yield Case(sample(rng, (4, 6), "f4"), 1, positions(rng, (3, 2), 6))


def scatter_cases(rng):
    for x, axis, index in along(rng):
        for mode in ("set",) if x.dtype in STORED else ("set", "add"):
            yield Case(x, axis, index, sample(rng, index.shape, x.dtype), mode)
    x, index = sample(rng, (4, 6), "f4"), positions(rng, (7, 3), 4)
    for src in (2, sample(rng, (9, 4), "f8"), sample(rng, 3, "i2"), sample(rng, (7, 1), "f4")):
        yield Case(x, 0, index, src)
        yield Case(x, 0, index, src, mode="add")


def large_scatter_cases(rng):
    for x, axis, index in large_along(rng):
        src = sample(rng, index.shape, x.dtype)
        if x.size < 100:  # whole numbers, whose long sums are the same in any order
            x, src = np.round(x), np.round(src)
        yield Case(x, axis, index, src, "set")
        yield Case(x, axis, index, src, "add")
    order = rng.permutation(100_000)
    yield Case(sample(rng, 100_000, "f4"), 0, order, sample(rng, 100_000, "f4"), "add", True)


def selections(rng):
    for number, dtype in enumerate(DTYPES + STORED):
        shape = SHAPES[number % len(SHAPES)]
        for axis in range(len(shape)):
            counts = [(11,), (), (2, 3), (0,)][(number + axis) % 4]
            index = positions(rng, counts, shape[axis], INTEGERS[number % len(INTEGERS)])
            yield sample(rng, shape, dtype), axis, index
    for width in (2, 3, 5, 8, 11, 16, 17, 32, 33, 63, 64, 65, 200):
        yield sample(rng, (6, width), "u1", 0, 255), 0, positions(rng, 9, 6)
    yield np.zeros((3, 0)), 0, positions(rng, 4, 3)


def large_selections(rng):
    for shape, axis, count in [
        ((200_000,), 0, 100_003),
        ((50_000, 3), 0, 40_000),
        ((2000, 100), 0, 1500),
        ((5, 20_000), 0, 7),
        ((30_000, 4), 1, 3),
        ((40, 1500), 1, 1300),
    ]:
        yield sample(rng, shape, "f4"), axis, positions(rng, count, shape[axis])


def take_cases(rng):
    for x, axis, index in selections(rng):
        yield Case(x, index.astype("i8") if index.dtype == "u8" else index, axis=axis)
    x = sample(rng, (4, 150), "f8")
    yield Case(x, [[1, -1], [599, 0]])
    yield Case(x, 3, 1)
    yield Case(x, np.array([True, False]), 0)
    yield Case(np.array(2.5), [0, -1], axis=0)
    for mode in ("wrap", "clip"):
        for axis in (None, 0, 1):
            yield Case(x, positions(rng, 40, 120, "i1"), axis, mode=mode)
            yield Case(x, positions(rng, 40, 2000), axis, mode=mode)


def broadcasting(rng):
    yield from along(rng)
    yield sample(rng, (4, 6), "f4"), 1, positions(rng, (1, 3), 6)
    yield sample(rng, (4, 40), "f4"), 0, positions(rng, (5, 1), 4)
    yield sample(rng, (1, 6), "f4"), 1, positions(rng, (5, 3), 6)
    yield sample(rng, (4, 6), "f4"), None, positions(rng, 5, 24)


def written(function):
    """A function that writes to its first argument, as one that gives a changed copy."""

    def pure(x, *args):
        x = x.copy()
        function(x, *args)
        return x

    return pure


def put_cases(rng):
    for x, axis, index in broadcasting(rng):
        yield Case(x, index, sample(rng, index.shape, x.dtype), axis)
        yield Case(x, index, 1, axis)


def even_repeats(rng):
    for number, dtype in enumerate(DTYPES + STORED):
        x = sample(rng, SHAPES[number % len(SHAPES)], dtype)
        yield Case(x, number % 4, (None, 0, -1)[number % 3])
    yield Case(np.array(1.5), 3, axis=0)
    yield Case(sample(rng, (2, 3), "f4"), [2], axis=1)
    yield Case(sample(rng, (2, 3), "f4"), [2, 0, 1], axis=1)


def uneven_repeats(rng):
    for number, dtype in enumerate(DTYPES + STORED):
        x, axis = sample(rng, SHAPES[number % len(SHAPES)], dtype), (None, 0, -1)[number % 3]
        length = x.size if axis is None else x.shape[axis]
        yield Case(
            x, rng.integers(0, (4, 150)[number % 2], length).astype(("u1", "i8")[number % 2]), axis
        )
    yield Case(np.zeros((0, 2)), np.zeros(0, int), 0)
    yield Case(np.arange(3), np.array([True, False, True]))
    yield Case(np.arange(3), np.array(2))


def unravel_cases(rng):
    for dtype in INTEGERS:
        yield Case(rng.integers(0, 105, (4, 9)).astype(dtype), (3, 5, 7))
    yield Case(np.array(22), (7, 6))
    yield Case(np.arange(42), (7, 1, 6), order="F")
    yield Case(np.zeros(0, int), 5)
    yield Case(np.array([2**62 - 1, 2**40 + 3]), (2**31, 2**31))


ROWS = [
    Row("repeat", np.repeat, even_repeats),
    Row("repeat", np.repeat, uneven_repeats, on_meta=False),
    Row(
        "unravel_index",
        np.unravel_index,
        unravel_cases,
        lambda rng: [Case(rng.integers(0, 10**6, 20_001), (100, 20, 500))],
    ),
    Row("gather", gather, gather_cases, lambda rng: (Case(*a) for a in large_along(rng))),
    Row("scatter", scatter, scatter_cases, large_scatter_cases),
    Row(
        "index_select",
        lambda x, axis, index: np.take(x, index.astype("i8"), axis),
        lambda rng: (Case(*arguments) for arguments in selections(rng)),
        lambda rng: (Case(*arguments) for arguments in large_selections(rng)),
    ),
    Row("take", np.take, take_cases, takes_out=True),
    Row(
        "take_along_axis",
        np.take_along_axis,
        lambda rng: (Case(x, index, axis) for x, axis, index in broadcasting(rng)),
    ),
    Row(
        "put_along_axis",
        written(np.put_along_axis),
        put_cases,
        function=written(sd.put_along_axis),
    ),
]
