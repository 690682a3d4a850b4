import dataclasses

import numpy as np
from accuracy import functions

from support.arrays import COMPLEX, FLOATS, INTEGERS, REALS, extremes, sample
from table import Case, Row
from table.elementwise import binary, unary

# Where each function is real and not yet infinite.
DOMAINS = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh"], (-9, 9)),
    **dict.fromkeys(["log", "log2", "log10"], (0, 9)),
    **dict.fromkeys(["sin", "cos", "tan", "atan", "tanh", "asinh"], (-9, 9)),
    **dict.fromkeys(["asin", "acos", "atanh"], (-1, 1)),
    "log1p": (-1, 4),
    "acosh": (1, 9),
}


def in_higher_precision(function):
    """NumPy's own results are up to 4 ULP off, so it computes in a wider dtype and rounds."""

    def reference(*operands):
        dtype = np.asarray(function(*operands)).dtype
        wide = {"d": np.longdouble, "D": np.clongdouble, "F": complex}.get(dtype.char, float)
        return function(*(np.asarray(x).astype(dtype).astype(wide) for x in operands)).astype(dtype)

    return reference


def erf(x):
    return functions.erf(x.astype(np.longdouble if x.itemsize == 8 else float)).astype(
        np.exp(x).dtype
    )


def complex_expm1(z):
    """NumPy's formula gives NaN for some of the standard's special cases."""
    return np.where(np.isfinite(z), np.expm1(z), np.exp(z) - 1)


def finite(dtype):
    values = extremes(dtype)
    return values[np.isfinite(values)]


def larger_operand(a, b):
    return np.abs(np.maximum(np.asarray(a, float), np.asarray(b, float)))


def power_times_exponent(base, exponent):
    """The rounding error of `exponent * log(base)` becomes the relative error of the power."""
    base, exponent = np.asarray(base, complex), np.asarray(exponent, complex)
    return np.abs(base**exponent) * np.fmax(1, np.abs(exponent * np.log(base)))


def angles(rng):
    for dtype in INTEGERS + FLOATS[2:] + COMPLEX:
        for deg in (False, True):
            yield from (Case(extremes(dtype), deg), Case(sample(rng, (3, 37), dtype), deg=deg))


def with_smaller_large_cases(row, shape):
    """These loops are so costly that a fraction of the usual size already takes several threads."""

    def large(rng):
        for case in row.large(rng):
            yield Case(*(x[tuple(map(slice, shape[-x.ndim :]))].copy() for x in case.args))

    return dataclasses.replace(row, large=large)


def real(build, name, dtypes=REALS, reference=None, **options):
    reference = reference or in_higher_precision(getattr(np, name))
    row = build(name, reference, dtypes, ulp=2, signed_zeros=True, **options)
    return with_smaller_large_cases(row, (67, 173))


def complex_row(build, name, reference=None, **options):
    """complex128 is held to NumPy's own results, as the C library's are up to 5 ULP off."""
    reference = reference or (lambda z: getattr(np, name)(z.astype("c16")).astype(z.dtype))
    return with_smaller_large_cases(build(name, reference, COMPLEX, ulp=4, **options), (37, 101))


ROWS = [
    *(real(unary, name, domain=domain) for name, domain in DOMAINS.items()),
    real(unary, "cbrt"),
    real(unary, "erf", reference=erf),
    real(binary, "pow", FLOATS),
    real(binary, "pow", FLOATS[2:], domain=(0, 4)),
    real(binary, "atan2"),
    real(binary, "hypot"),
    real(binary, "logaddexp", scale=larger_operand),
    *(complex_row(unary, name) for name in DOMAINS if name not in ("expm1", "log1p")),
    *(complex_row(unary, name) for name in ("sqrt", "sign")),
    complex_row(unary, "expm1", in_higher_precision(complex_expm1)),
    complex_row(unary, "log1p", in_higher_precision(np.log1p)),
    complex_row(
        binary, "pow", in_higher_precision(np.pow), specials=finite, scale=power_times_exponent
    ),
    unary("abs", np.abs, COMPLEX, ulp=2),
    Row("angle", np.angle, angles, ulp=4, signed_zeros=True),
]
