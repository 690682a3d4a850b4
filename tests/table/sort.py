import itertools

import numpy as np

import strida as sd
from support.arrays import DTYPES, REALS, bfloat16, extremes, sample
from table import Case, Row

SHAPES = [((0,), -1), ((1,), 0), ((3, 0), 0), ((2, 0), 1), ((37,), -1), ((5, 7), None)]
SHAPES += [((40, 3), -1), ((19, 33), 0), ((3, 70, 2), 1), ((2, 300), -1)]
FAST = [np.dtype(name) for name in ("f4", "f8", "i4", "i8")]


def comparable(x):
    """NumPy does not put bfloat16's NaNs last."""
    x = np.asarray(x)
    return x.astype("f4") if x.dtype == bfloat16 else x


def mixed(rng, shape, dtype):
    """Ordinary values with ties, and a quarter of extreme ones."""
    special = rng.choice(extremes(dtype), shape)
    return np.where(rng.random(shape) < 0.25, special, sample(rng, shape, dtype, -50, 50))


def argsort(x, axis=-1, descending=False):
    x = comparable(x)
    if axis is None:
        x, axis = x.ravel(), 0
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(
        x.ravel() if axis is None else x, argsort(x, axis, descending), axis or 0
    )


def topk(x, k, axis=-1, largest=True):
    indices = np.take(argsort(x, axis, largest), np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def sort_cases(rng):
    for number, dtype in enumerate(DTYPES):
        for turn, (shape, axis) in enumerate(SHAPES, number):
            yield Case(mixed(rng, shape, dtype), axis, descending=turn % 2 == 1)
    for dtype in ("f8", "c16"):
        for shape, axis in (((9,), -1), ((6, 4), 0), ((2, 5, 3), -2), ((3, 4), None)):
            yield Case(sample(rng, shape, dtype), axis, descending=axis == 0)


def large_inputs(rng):
    yield mixed(rng, 30_011, "f4"), -1
    yield sample(rng, 20_003, "i8", -(2**62), 2**62), -1
    yield sample(rng, (3, 9001), "f8"), -1
    yield mixed(rng, (700, 21), "i2"), 0


def large_sort_cases(rng):
    for number, (x, axis) in enumerate(large_inputs(rng)):
        yield Case(x, axis, descending=number % 2 == 1)


def topk_cases(rng):
    for number, case in enumerate(sort_cases(rng)):
        x, axis = case.args
        if axis is not None:
            k = min(x.shape[axis], (3, 0, 1, 40, 5, 2, 4)[number % 7])
            yield Case(x, k, axis, case.kwargs["descending"])


def large_topk_cases(rng):
    for (x, axis), k in zip(large_inputs(rng), (1500, 10, 1, 50), strict=True):
        yield Case(x, k, axis, k != 1500)


def partition_cases(rng):
    for case in sort_cases(rng):
        x, axis = case.args
        length = x.size if axis is None else x.shape[axis]
        yield Case(x, [length // 3, -1] if case.kwargs["descending"] else length // 2, axis)


def large_partition_cases(rng):
    for (x, axis), kth in zip(
        large_inputs(rng), (9000, [-1, 19_000], [4500, 4501], 3), strict=True
    ):
        yield Case(x, kth, axis)


def sorted_between(x, kth, axis):
    """Sorts each stretch between the `kth`, which gives the sorted tensor only from a partition."""
    axis = axis or 0
    length = x.shape[axis]
    ranks = np.atleast_1d(kth) % (length or 1)
    edges = sorted({0, *ranks.tolist(), *(ranks + 1).tolist(), length}) if length else [0, 0]
    before = (slice(None),) * (axis % x.ndim)
    stretches = [x[(*before, slice(*ends))] for ends in itertools.pairwise(edges)]
    return sd.concat([sd.sort(stretch, axis) for stretch in stretches], axis)


def checked_partition(x, kth, axis):
    return sorted_between(sd.partition(x, kth, axis), kth, axis)


def checked_argpartition(x, kth, axis):
    return sorted_between(sd.take_along_axis(x, sd.argpartition(x, kth, axis), axis), kth, axis)


def lexsort_cases(rng):
    for dtype in DTYPES:
        yield Case((mixed(rng, 50, dtype), sample(rng, 50, "i1", 0, 2), sample(rng, 50, bool)))
        yield Case(sample(rng, (3, 9, 4), dtype, 0, 2), 0)
    yield Case([np.zeros((2, 0))])
    yield Case(np.arange(3))


def searchsorted(x1, x2, side="left", sorter=None):
    return np.searchsorted(comparable(x1), comparable(x2), side, sorter)


def searchsorted_cases(rng):
    for number, dtype in enumerate(DTYPES):
        other = DTYPES[(5 * number + 2) % len(DTYPES)]
        for side in ("left", "right"):
            x = mixed(rng, 90, dtype)
            yield Case(sort(x), mixed(rng, (7, 41), dtype), side)
            yield Case(
                x, mixed(rng, 20, dtype), side, argsort(x).astype("i2" if number % 2 else "i8")
            )
            yield Case(sort(sample(rng, 33, dtype)), sample(rng, 20, other), side)
        yield Case(x[:0], x[:3])
        yield Case(x[:1], x[:0])
        yield Case(x[:1], x[1, ...])
        yield Case(sort(x), 1)


def large_search_cases(rng):
    yield Case(np.sort(mixed(rng, 5000, "f8")), mixed(rng, (90, 101), "f8"))
    yield Case(
        np.sort(sample(rng, 3000, "i4", -9000, 9000)), sample(rng, 40_000, "i8", -9999, 9999)
    )


def digitize_cases(rng):
    for dtype in REALS:
        for right in (False, True):
            x, bins = mixed(rng, (5, 9), dtype), sort(sample(rng, 12, dtype, -50, 50))
            yield Case(x, bins, right)
            yield Case(x, bins[::-1], right)
            yield Case(x, np.linspace(30, -30, 601), right)
    yield Case(np.arange(3), np.zeros(0))


def isin(x1, x2, invert=False):
    """By Python's equality, which is exact between any two numbers."""
    members = comparable(x2).ravel().tolist()
    found = [value == value and value in members for value in comparable(x1).ravel().tolist()]
    return np.reshape(np.array(found, bool), np.shape(x1)) != invert


def isin_cases(rng):
    for number, dtype in enumerate(DTYPES):
        x = mixed(rng, (6, 11), dtype)
        yield Case(x, np.concatenate([x[1], mixed(rng, 20, dtype)]), invert=number % 2 == 1)
        yield Case(x, x[:0], invert=number % 2 == 0)
        yield Case(x[0, 0, ...], x)
        yield Case(sample(rng, 40, dtype), sample(rng, (2, 2), "i1"))
    for pair in (("u8", "i8"), ("i1", "u8")):
        yield Case(*map(extremes, pair), invert=pair[0] == "i1")


ROWS = [
    Row("sort", sort, sort_cases, large_sort_cases, signed_zeros=True),
    Row("argsort", argsort, sort_cases, large_sort_cases),
    Row("topk", topk, topk_cases, large_topk_cases, signed_zeros=True),
    *(
        Row(
            name,
            lambda x, kth, axis: sort(x, axis),
            partition_cases,
            large_partition_cases,
            function=function,
        )
        for name, function in (
            ("partition", checked_partition),
            ("argpartition", checked_argpartition),
        )
    ),
    Row("lexsort", lambda keys, axis=-1: np.lexsort([*map(comparable, keys)], axis), lexsort_cases),
    Row("searchsorted", searchsorted, searchsorted_cases, large_search_cases),
    Row(
        "digitize",
        lambda x, bins, right=False: np.digitize(comparable(x), comparable(bins), right),
        digitize_cases,
        shuffles=False,
    ),
    Row("isin", isin, isin_cases),
]
