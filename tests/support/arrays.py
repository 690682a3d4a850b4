"""Sample data, and comparison with a reference."""

import ml_dtypes
import numpy as np

import strida as sd

bfloat16 = np.dtype(ml_dtypes.bfloat16)
BOOL = [np.dtype(bool)]
SIGNED = [np.dtype(f"i{size}") for size in (1, 2, 4, 8)]
UNSIGNED = [np.dtype(f"u{size}") for size in (1, 2, 4, 8)]
INTEGERS = SIGNED + UNSIGNED
HALVES = [np.dtype("f2"), bfloat16]
FLOATS = [*HALVES, np.dtype("f4"), np.dtype("f8")]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
REALS = BOOL + INTEGERS + FLOATS
DTYPES = REALS + COMPLEX
STORED = [np.dtype(getattr(ml_dtypes, name)) for name in ("float8_e4m3fn", "float8_e5m2", "int4")]


def is_inexact(dtype):
    return dtype in FLOATS or dtype in COMPLEX


def sample(rng, shape, dtype, low=-4.0, high=4.0):
    """Uniform values in [low, high], as far as the dtype reaches."""
    dtype = np.dtype(dtype)
    if dtype in BOOL:
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        ends = max(int(np.ceil(low)), limits.min), min(int(high), limits.max)
        return np.asarray(rng.integers(*ends, shape, dtype, endpoint=True))
    values = rng.uniform(low, high, shape)
    if dtype in COMPLEX:
        values = values + 1j * rng.uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def extremes(dtype):
    """The values of a dtype at which operations break."""
    dtype = np.dtype(dtype)
    if dtype in BOOL:
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = [
            limits.min,
            limits.min + 1,
            -7,
            -2,
            -1,
            0,
            1,
            2,
            3,
            7,
            63,
            64,
            limits.max - 1,
            limits.max,
        ]
        return np.array([value for value in values if value >= limits.min], dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        0.2,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        limits.max,
        np.inf,
    ]
    values = np.array([sign * float(size) for size in sizes for sign in (1, -1)] + [np.nan])
    if dtype in FLOATS:
        return values.astype(dtype)
    parts = np.array([0, -0.0, 1, -2.5, np.inf, -np.inf, np.nan], limits.dtype)
    return np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()


def to_numpy(value):
    return value.numpy() if isinstance(value, sd.Tensor) else np.asarray(value)


def bits(value):
    """The bytes of a result, with every NaN alike: their payloads may differ between builds."""
    array = np.array(to_numpy(value), order="C", ndmin=1)
    if is_inexact(array.dtype):
        parts = array.view(ml_dtypes.finfo(array.dtype).dtype)
        parts[np.isnan(parts)] = np.nan
    return array.tobytes()


def assert_matches(actual, expected, *, ulp=0, scale=None, signed_zeros=False, note=""):
    """Checks dtype, shape and values.

    Floats may be off by `ulp` units in the last place of the expected value (for complex numbers,
    of its magnitude), or of `scale` where that is larger, as a sum's is after cancellation.
    """
    assert isinstance(actual, sd.Tensor), f"{note}: got a {type(actual).__name__}"
    actual, expected = to_numpy(actual), np.asarray(expected)
    assert actual.dtype == expected.dtype, f"{note}: dtype {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"{note}: shape {actual.shape}, not {expected.shape}"
    with np.errstate(all="ignore"):
        right = np.asarray(actual == expected)
        if is_inexact(expected.dtype) and not right.all():
            right = right | _is_near(actual, expected, ulp, scale)
        if signed_zeros and expected.dtype in FLOATS:
            right = right & ((expected != 0) | (np.signbit(actual) == np.signbit(expected)))
    if not right.all():
        wrong = np.argwhere(~right)
        shown = [f"{i}: {actual[i]!r}, not {expected[i]!r}" for i in map(tuple, wrong[:5].tolist())]
        raise AssertionError(f"{note}: {len(wrong)} of {right.size} differ; " + "; ".join(shown))


def _is_near(actual, expected, ulp, scale):
    limits = ml_dtypes.finfo(expected.dtype)
    wide = np.complex128 if expected.dtype in COMPLEX else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    size = np.maximum(np.abs(expected), float(limits.tiny))
    if scale is not None:
        size = np.fmax(size, scale)
    unit = np.ldexp(float(limits.eps), np.frexp(size)[1] - 1)
    near = np.isfinite(expected) & (np.abs(actual - expected) <= ulp * unit)
    return near | (np.isnan(actual) & np.isnan(expected))
