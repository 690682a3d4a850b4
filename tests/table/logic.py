import numpy as np

from support.arrays import BOOL, DTYPES, FLOATS, INTEGERS, REALS, extremes, sample
from table import Case, Row, on_shape
from table.elementwise import binary, unary

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


def across_signedness(rng):
    """Pairs that float64, their common dtype, cannot tell apart."""
    signed, unsigned = extremes("i8")[:, None], np.append(extremes("u8"), np.uint64(2**63 - 1))
    yield from (Case(signed, unsigned), Case(unsigned, signed))
    for dtype in INTEGERS:
        for scalar in (-1, 300, 2**63, -(2**70)):
            yield from (Case(extremes(dtype), scalar), Case(scalar, extremes(dtype)))


def where_cases(rng):
    for dtype in DTYPES:
        mask, a, b = sample(rng, (3, 5, 67), bool), *sample(rng, (2, 3, 5, 67), dtype)
        yield from (Case(mask, a, b), Case(mask[0, 0], a, b[:, :, :1]), Case(a, a, b))
        yield Case(mask, a, True)
    yield Case(mask, 1, 2.5)
    yield Case(mask, sample(rng, 67, "i2"), sample(rng, (5, 1), "f4"))
    yield Case(np.array(True), np.array(1.0), np.array(2.0))
    yield Case(mask[:0], a[:0], b[0])


def where_large(rng):
    for dtype in ("u1", "f4", "f8"):
        yield Case(sample(rng, (211, 307), bool), *sample(rng, (2, 211, 307), dtype))


def clip_cases(rng):
    for dtype in INTEGERS + [d for d in FLOATS if d.kind == "f"]:
        x, low = sample(rng, (4, 37), dtype), sample(rng, 37, dtype, -3, 1)
        yield from (Case(x, 1, 3), Case(x, low, 2), Case(x, None, 2), Case(x, low, None))
        yield from (Case(x, 3, 1), Case(x, min=1), Case(x, a_min=1, a_max=2), Case(x))
        yield Case(extremes(dtype), 1, 3)
    yield Case(sample(rng, 9, "u1"), -5, 1000)
    yield Case(sample(rng, 9, "i4"), -0.5, 1.5)
    yield Case(sample(rng, 9, "f8"), np.nan, 1)


def nan_to_num_cases(rng):
    for dtype in ("i4", "f2", "f4", "f8", "c16"):
        yield from (Case(extremes(dtype)), Case(extremes(dtype), nan=2, posinf=7.5, neginf=-1))


def isclose_cases(rng):
    for dtype in ("i4", "u1", "f4", "f8", "c16"):
        values = extremes(dtype)
        yield from (Case(values[:, None], values), Case(values[:, None], values, equal_nan=True))
        yield from (Case(values, 2, 0.25, 0.1), Case(values[:, None], values, atol=1))


ROWS = [
    *(binary(name, getattr(np, name)) for name in COMPARISONS),
    *(Row(name, getattr(np, name), across_signedness) for name in COMPARISONS),
    *(unary(name, getattr(np, name)) for name in ("isnan", "isinf", "isfinite", "logical_not")),
    unary("signbit", np.signbit, REALS),
    *(binary(f"logical_{op}", getattr(np, f"logical_{op}")) for op in ("and", "or", "xor")),
    unary("bitwise_invert", np.invert, BOOL + INTEGERS),
    *(
        binary(f"bitwise_{op}", getattr(np, f"bitwise_{op}"), BOOL + INTEGERS, (-99, 99))
        for op in ("and", "or", "xor", "left_shift", "right_shift")
    ),
    Row("where", np.where, where_cases, where_large, takes_out=True),
    Row("where", np.where, on_shape((3, 4), ()), on_meta=False),
    Row("clip", np.clip, clip_cases, takes_out=True),
    Row("nan_to_num", np.nan_to_num, nan_to_num_cases),
    Row("isclose", np.isclose, isclose_cases),
]
