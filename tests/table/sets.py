import numpy as np

from support.arrays import DTYPES, bfloat16, sample
from table import Case, Row
from table.sort import mixed


def through_float32(function):
    """NumPy does not put bfloat16's NaNs last."""

    def reference(*args, **kwargs):
        if args[0].dtype != bfloat16:
            return function(*args, **kwargs)
        wide = (arg.astype("f4") if isinstance(arg, np.ndarray) else arg for arg in args)
        found = function(*wide, **kwargs)
        parts = found if isinstance(found, tuple) else (found,)
        return [part.astype(bfloat16) if part.dtype == "f4" else part for part in parts]

    return reference


def standard(*fields):
    """`unique_all` is the one in which NumPy numbers NaNs in their order."""
    return lambda x: tuple(getattr(np.unique_all(x), field) for field in ("values", *fields))


def element_cases(rng):
    for dtype in DTYPES:
        for shape in ((), (0,), (2, 0), (90,), (4, 3, 5)):
            yield Case(mixed(rng, shape, dtype))
    for dtype in ("f8", "c16"):
        yield Case(sample(rng, (3, 4), dtype))


def large_cases(rng):
    yield Case(sample(rng, 40_000, "i4", -3000, 3000))


def unique_cases(rng):
    for number, case in enumerate(element_cases(rng)):
        flags = (number & 1 == 1, number & 2 == 2, number & 4 == 4)
        yield Case(*case.args, *flags, equal_nan=number % 3 != 0)
    for dtype in DTYPES:
        x = sample(rng, (12, 2, 2), bool).astype(dtype)
        for axis in (0, -1):
            yield Case(x, True, True, True, axis)
        yield Case(x.transpose(1, 0, 2), axis=1)
    yield Case(np.array([[np.nan, 1], [0, 2], [np.nan, 1], [-0.0, 2]]), True, True, True, 0)
    yield Case(np.array([np.nan, 1, np.nan]), True, True, True, 0)
    for axis in (0, 1):
        yield Case(sample(rng, (4, 3), "f8"), axis=axis)
        yield Case(np.zeros((3, 0)), True, True, True, axis)


def pair_cases(rng):
    for dtype in DTYPES:
        x = mixed(rng, (5, 12), dtype)
        yield Case(x, np.concatenate([x[2], mixed(rng, 30, dtype)]))
        yield Case(x, x[:0])
        yield Case(x[:0], x)
    yield Case(sample(rng, 30, "i1", -9, 9), sample(rng, 30, "i4", -9, 9).astype("f4"))
    yield Case(sample(rng, 7, "f8"), sample(rng, (2, 2), "f8"))


def distinct_pair(rng):
    return rng.permutation(40)[:25], rng.permutation(40)[:20].reshape(4, 5)


def difference_cases(rng):
    yield from pair_cases(rng)
    yield Case(*distinct_pair(rng), True)


def intersection_cases(rng):
    for number, case in enumerate(pair_cases(rng)):
        yield Case(*case.args, return_indices=number % 2 == 0)
    for return_indices in (False, True):
        yield Case(*distinct_pair(rng), True, return_indices)


ROWS = [
    Row(name, through_float32(reference), *cases, on_meta=False)
    for name, reference, *cases in (
        ("unique_values", standard(), element_cases),
        ("unique_counts", standard("counts"), element_cases),
        ("unique_inverse", standard("inverse_indices"), element_cases),
        ("unique_all", np.unique_all, element_cases, large_cases),
        ("unique", np.unique, unique_cases),
        ("union1d", np.union1d, pair_cases),
        ("setdiff1d", np.setdiff1d, difference_cases),
        ("intersect1d", np.intersect1d, intersection_cases),
    )
]
