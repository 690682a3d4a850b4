import numpy as np

from support.arrays import BOOL, COMPLEX, DTYPES, FLOATS, INTEGERS, REALS, extremes, sample
from table import Case, Row
from table.elementwise import binary, unary

NUMBERS = INTEGERS + FLOATS + COMPLEX


def finite_complex(dtype):
    """NumPy's own complex products of infinities change with its instruction set."""
    values = extremes(dtype)
    return values[np.isfinite(values)] if dtype in COMPLEX else values


def reciprocal(x):
    return (
        np.where(x == 0, x.dtype.type(0), np.reciprocal(x))
        if x.dtype in INTEGERS
        else np.reciprocal(x)
    )


def trunc_divide(a, b):
    dtype = np.result_type(np.floor_divide(a, b))
    if dtype.kind == "f":
        work = np.promote_types(dtype, "f4")
        return np.trunc(
            np.asarray(a, dtype).astype(work) / np.asarray(b, dtype).astype(work)
        ).astype(dtype)
    return np.floor_divide(a, b) + (np.fmod(a, b) != np.remainder(a, b))


def in_float64(function):
    """NumPy's float32 factor between degrees and radians is itself off by a unit."""
    return lambda x: function(x.astype("f8")).astype(function(x).dtype)


def exact(build, name, dtypes):
    return build(name, getattr(np, name), dtypes, signed_zeros=True)


def pairs(rng):
    for dtype in INTEGERS + FLOATS[2:]:
        yield Case(sample(rng, (4, 33), dtype, -99, 99), sample(rng, 33, dtype, -9, 9))


def rounding(rng):
    for dtype in INTEGERS + FLOATS[2:] + COMPLEX:
        for decimals in (0, 1, 2, -1):
            yield Case(sample(rng, (3, 40), dtype, -120, 120), decimals)
    yield Case(np.array([0.5, 1.5, 2.5, -0.5, np.inf, np.nan]))


ROWS = [
    exact(binary, "add", DTYPES),
    exact(binary, "subtract", NUMBERS),
    binary("multiply", np.multiply, REALS, signed_zeros=True),
    binary("multiply", np.multiply, COMPLEX, specials=finite_complex, ulp=2),
    binary("divide", np.divide, REALS, signed_zeros=True),
    binary("divide", np.divide, COMPLEX, ulp=4),
    exact(binary, "floor_divide", REALS),
    exact(binary, "remainder", REALS),
    exact(binary, "fmod", REALS),
    binary("trunc_divide", trunc_divide, REALS),
    binary("pow", np.power, BOOL + INTEGERS, second=(0, 9)),
    *(binary(name, getattr(np, name)) for name in ("maximum", "minimum")),
    *(binary(name, getattr(np, name)) for name in ("fmax", "fmin")),
    exact(binary, "copysign", REALS),
    binary("nextafter", np.nextafter, [d for d in REALS if d.name != "bfloat16"]),
    exact(unary, "negative", NUMBERS),
    exact(unary, "positive", NUMBERS),
    exact(unary, "abs", REALS),
    exact(unary, "sign", INTEGERS + FLOATS),
    exact(unary, "square", REALS),
    unary("square", np.square, COMPLEX, specials=finite_complex, ulp=2),
    exact(unary, "sqrt", REALS),
    unary("reciprocal", reciprocal, INTEGERS + FLOATS, signed_zeros=True),
    unary("reciprocal", lambda x: 1 / x, COMPLEX, ulp=4),
    exact(unary, "conj", DTYPES),
    *(exact(unary, name, REALS) for name in ("floor", "ceil", "trunc")),
    exact(unary, "rint", DTYPES),
    *(unary(name, in_float64(getattr(np, name)), REALS, ulp=1) for name in ("deg2rad", "rad2deg")),
    Row("divmod", np.divmod, pairs, signed_zeros=True),
    Row("round", np.round, rounding, ulp=2, takes_out=True),
]
