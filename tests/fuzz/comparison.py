"""Whether a result is the reference's.

Changed operands can be ill-conditioned, so floats are only held to a few digits. The table's own
tests hold them to the last place.
"""

import numbers

import ml_dtypes
import numpy as np

import strida as sd
from support.arrays import DTYPES, bfloat16, is_inexact, to_numpy

MAX_SIZE = 1 << 20  # of a result whose values are read


def parts(result):
    """The arrays and numbers in a result, in order."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, (tuple, list)):
        return [part for item in result for part in parts(item)]
    return (
        [result] if isinstance(result, (sd.Tensor, np.ndarray, np.generic, numbers.Number)) else []
    )


def tensors(result):
    return [part for part in parts(result) if isinstance(part, sd.Tensor)]


def has_values(part):
    return not isinstance(part, sd.Tensor) or (part.device == "cpu" and 0 < part.size <= MAX_SIZE)


def values_of(part):
    return to_numpy(part.detach() if isinstance(part, sd.Tensor) else part)


def difference(result, expected, dtypes, *, with_dtypes=True, with_values=True):
    """How two results differ, or None. `dtypes` are those of the operands."""
    ours, theirs = parts(result), parts(expected)
    if isinstance(expected, np.ndarray) and expected.dtype == object:
        return None
    if len(ours) != len(theirs):
        return f"{len(ours)} results, not {len(theirs)}"
    for part, other in zip(ours, theirs, strict=True):
        other = np.asarray(other)
        if other.dtype not in DTYPES:
            continue
        if np.shape(part) != other.shape:
            return f"shape {np.shape(part)}, not {other.shape}"
        # NumPy has no rules for the dtypes of ml_dtypes.
        is_ruled = with_dtypes and all(dtype in DTYPES and dtype != bfloat16 for dtype in dtypes)
        if isinstance(part, sd.Tensor) and is_ruled and part.dtype != other.dtype:
            return f"dtype {part.dtype}, not {other.dtype}"
        if with_values and has_values(part):
            wrong = ~_agree(actual := values_of(part), other, dtypes)
            if wrong.any():
                return f"values {actual[wrong][:4]}, not {other[wrong][:4]}"
    return None


def difference_of_sums(first, second, dtypes):
    """How the sums of two vectors differ, or None, also if either is not finite."""
    first, second = (values_of(terms).astype(float) for terms in (first, second))
    scale = max(np.abs(first).sum(), np.abs(second).sum(), 1)
    is_apart = abs(first.sum() - second.sum()) > _tolerance(dtypes) * scale
    return f"{first.sum()}, and {second.sum()}" if is_apart else None


def _tolerance(dtypes):
    return (
        max(float(ml_dtypes.finfo(d).eps) for d in (np.dtype(float), *dtypes) if is_inexact(d))
        ** 0.4
    )


def _agree(actual, expected, dtypes):
    if not is_inexact(expected.dtype):
        return np.asarray(actual == expected)
    tolerance = _tolerance([expected.dtype, *dtypes])
    actual, expected = actual.astype(complex), expected.astype(complex)
    is_finite = np.isfinite(expected)
    scale = np.abs(expected[is_finite]).max(initial=1)
    near = np.abs(actual - expected) <= tolerance * scale
    return np.asarray(np.where(is_finite, near, ~np.isfinite(actual)))
