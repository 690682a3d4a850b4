"""Statistics beyond the plain reductions, and comparisons of whole tensors."""

from __future__ import annotations

from strida._core.conversion import UnconvertibleError, as_operands, as_tensor, as_tensors, convert
from strida._core.dtype import work_dtype
from strida._core.primitive import as_result, deliver
from strida._core.promotion import check_computable, promote
from strida._core.shapes import reduced_shape
from strida._ops import arithmetic, reduce
from strida._ops.choice import isclose, where
from strida._ops.covariance import corrcoef, cov
from strida._ops.creation import full
from strida._ops.dtypes import result_type
from strida._ops.logic import equal, isfinite, not_equal
from strida._ops.math import exp, log, log1p
from strida._ops.quantiles import aligned_weights, median, percentile, quantile
from strida._ops.reducing import averaged, axes_of, in_dtype
from strida._ops.reinterpret import real
from strida._ops.reshape import reshape
from strida._ops.skipping_nan import nanmax, nanmean, nanmin, nanstd, nansum, nanvar
from strida._ops.value_checks import refuse, spoiled
from strida._ops.values import readable
from strida._ops.variance import std, var
from strida._ops.views import broadcast_arrays, expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import AxisLike, TensorLike

__all__ = [
    "allclose",
    "array_equal",
    "average",
    "corrcoef",
    "cov",
    "logsumexp",
    "median",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanstd",
    "nansum",
    "nanvar",
    "percentile",
    "ptp",
    "quantile",
    "std",
    "var",
]

_INFINITY = float("inf")


def average(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    weights: TensorLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Any:
    """The weighted mean over `axis`; with `returned`, a pair of it and the weights' sum."""
    x = as_tensor("average", x)
    if weights is None:
        mean = reduce.mean(x, axes_of("average", x, axis), keepdims=keepdims)
        if not returned:
            return deliver("average", mean, out)
        count = full(mean.shape, x.size / (mean.size or 1), mean.dtype, device=x.device)
        return deliver("average", mean, out), count
    x, weights = as_tensors("average", x, weights)
    check_computable("average", (x._spec, weights._spec))
    dtype = promote(averaged(x.dtype), weights.dtype)
    shares = convert("average", aligned_weights("average", weights, x, axis), work_dtype(dtype))
    total = reduce.sum(shares, axes_of("average", x, axis), keepdims=keepdims)
    verdict = refuse(total == 0, ZeroDivisionError, "average: the weights sum to zero")
    total = spoiled(total, verdict)
    mean = convert("average", reduce.sum(x * shares, axis, keepdims=keepdims) / total, dtype)
    mean = deliver("average", mean, out)
    if not returned:
        return mean
    return mean, convert("average", expanded(total, mean.shape), dtype, copy=True)


def ptp(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Peak to peak: the largest element over `axis` (all by default) less the smallest."""
    x = as_tensor("ptp", x)
    axis = axes_of("ptp", x, axis)
    if x.dtype.kind == "b":
        raise TypeError("ptp: not defined for bool")
    if 0 in [x.shape[number] for number in axis]:
        raise ValueError(f"ptp: an axis of shape {x.shape} is empty, and there is no identity")
    largest, smallest = (end(x, axis, keepdims=keepdims) for end in (reduce.max, reduce.min))
    wider = in_dtype("ptp", x, None, out)[1]
    return deliver("ptp", convert("ptp", largest, wider) - smallest, out)


def logsumexp(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    *,
    out: Tensor | None = None,
) -> Any:
    """`log(sum(b * exp(x)))` over `axis` (all by default), without overflow on the way.

    With `return_sign`, a pair: the logarithm of the sum's magnitude, and its sign.
    """
    name, x = "logsumexp", as_tensor("logsumexp", x)
    dtype = averaged(x.dtype)
    if b is not None:
        dtype = averaged(result_type(x, b if type(b) in (int, float) else as_tensor(name, b)))
        factors: Any = as_operands(name, x, b)[1]
        x, factors = broadcast_arrays(x, convert(name, factors, work_dtype(dtype)))
    axes = axes_of(name, x, axis)
    x = convert(name, x, work_dtype(dtype))
    counted = real(x) if b is None else where(factors, real(x), -_INFINITY)
    # The result does not depend on the shift, so neither do its derivatives.
    peak = reduce.max(counted.detach(), axes, keepdims=True, initial=None if x.size else -_INFINITY)
    peak = where(isfinite(peak), peak, 0)
    shifted = x - peak
    if b is None and not return_sign:
        # Terms of exactly 1 are counted apart, or a small rest would be rounded away.
        is_peak = equal(shifted, 0)
        ones = convert(name, reduce.sum(is_peak, axes, keepdims=True) - 1, x.dtype)
        rest = reduce.sum(exp(shifted) - is_peak, axes, keepdims=True) + ones
        is_void = rest == -1  # its derivative is taken as 0
        parts = [where(is_void, -_INFINITY, peak + log1p(where(is_void, 0, rest)))]
    else:
        terms = exp(shifted)
        if b is not None:
            terms = factors * exp(where((factors == 0) & ~isfinite(terms), -_INFINITY, shifted))
        total = reduce.sum(terms, axes, keepdims=True)
        is_void = total == 0
        size = where(is_void, 1, arithmetic.abs(total) if return_sign else total)
        parts = [where(is_void, -_INFINITY, peak + log(size))]
        parts += [arithmetic.sign(total)] if return_sign else []
    shape = reduced_shape(x.shape, axes, bool(keepdims))
    parts = [reshape(p if dtype.kind == "c" else convert(name, p, dtype), shape) for p in parts]
    parts = [as_result(p) for p in parts]
    parts[0] = deliver(name, parts[0], out)
    return tuple(parts) if return_sign else parts[0]


def allclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-5,
    atol: TensorLike = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds for every pair of elements."""
    return bool(readable("allclose", reduce.all(isclose(a, b, rtol, atol, equal_nan))))


def array_equal(a1: TensorLike, a2: TensorLike, equal_nan: bool = False) -> bool:
    """Whether the two have the same shape and equal elements.

    The answer is false if either cannot be converted to a tensor.
    """
    try:
        a, b = as_tensors("array_equal", a1, a2)
    except (UnconvertibleError, ValueError):
        return False
    if a.shape != b.shape:
        return False
    same = equal(a, b)
    if equal_nan:
        same = same | (not_equal(a, a) & not_equal(b, b))
    return bool(readable("array_equal", reduce.all(same)))
