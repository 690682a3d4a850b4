"""Counting elements by value and by interval."""

from __future__ import annotations

from itertools import islice

from strida._core.conversion import as_operands, as_tensor, convert
from strida._core.dtype import bool_, float64, int64, uint8, work_dtype
from strida._core.promotion import check_computable, promote
from strida._core.recording import recorders
from strida._core.shapes import as_int
from strida._core.tensor import Tensor
from strida._ops import reduce
from strida._ops.choice import where
from strida._ops.creation import zeros
from strida._ops.dtypes import result_type
from strida._ops.editing import is_opaque
from strida._ops.gather import scatter
from strida._ops.join import concat
from strida._ops.logic import equal, greater, isfinite
from strida._ops.masks import count_nonzero
from strida._ops.math import log2
from strida._ops.quantiles import percentile
from strida._ops.ranges import arange
from strida._ops.reducing import averaged
from strida._ops.reshape import reshape
from strida._ops.scan import wide_diff
from strida._ops.search import searchsorted
from strida._ops.selection import as_index_tensor
from strida._ops.settings import as_iterator
from strida._ops.value_checks import refuse, spoiled
from strida._ops.values import readable
from strida._ops.variance import std

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._types import TensorLike

__all__ = ["bincount", "histogram"]

_ROOT_PI = 1.7724538509055159
_MANY = 10_000


def _tally(indices: Tensor, weights: Tensor | None, length: int) -> Tensor:
    dtype = int64 if weights is None else weights.dtype
    bins = zeros(length, dtype, device=indices.device)
    return scatter(bins, 0, indices, 1 if weights is None else weights, "add")


def bincount(x: TensorLike, /, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2... is in `x`, or the sum of its `weights` in float64."""
    x, length = as_index_tensor("bincount", x), as_int("bincount", minlength, "minlength")
    if x.dtype.kind not in "biu":
        raise TypeError(f"bincount: needs integers, not {x.dtype}")
    if x.ndim != 1:
        raise ValueError(f"bincount: needs one axis, not shape {x.shape}")
    if length < 0:
        raise ValueError(f"bincount: minlength cannot be negative: {length}")
    if weights is not None:
        weights = as_tensor("bincount", weights)
        if weights.dtype.kind == "c":
            raise TypeError(f"bincount: weights must be real, not {weights.dtype}")
        if weights.shape != x.shape:
            raise ValueError(f"bincount: weights have shape {weights.shape}, but x has {x.shape}")
        weights = convert("bincount", weights, float64)
    if x.dtype is bool_:
        x = convert("bincount", x, uint8)
    if x.size:
        x = readable("bincount", x)
        if x.dtype.kind == "i" and (lowest := int(reduce.min(x))) < 0:
            raise ValueError(f"bincount: elements cannot be negative, as {lowest} is")
        length = max(length, int(reduce.max(x)) + 1)
    return _tally(x, weights, length)


def _distance(low: Any, high: Any) -> Any:
    """`high - low`, which does not wrap for integers."""
    low, high = (
        end if isinstance(end, (int, float)) or end.dtype.kind == "f" else int(end)
        for end in (low, high)
    )
    return high - low


def _extent(x: Tensor) -> Any:
    return _distance(reduce.min(x), reduce.max(x))


def _sturges(x: Tensor) -> float:
    return float(_extent(x)) / (float(log2(float64(x.size))) + 1)


def _square_root(x: Tensor) -> float:
    return float(_extent(x)) / float(x.size**0.5)


def _freedman_diaconis(x: Tensor) -> float:
    low, high = percentile(x, [25, 75]).tolist()
    return float(2.0 * (high - low) * x.size ** (-1 / 3))


def _doane(x: Tensor) -> float:
    count, spread = x.size, float(std(x))
    if count < 3 or not spread:
        return 0
    skew = abs(float(reduce.mean(((x - reduce.mean(x)) / spread) ** 3)))
    chance = (6 * (count - 2) / ((count + 1) * (count + 3))) ** 0.5
    return float(_extent(x)) / (1 + float(log2(float64(count * (1 + skew / chance)))))


# Each gives the width of a bin.
_ESTIMATORS: dict[str, Callable[[Tensor], Any]] = {
    "auto": lambda x: min(max(_freedman_diaconis(x), _square_root(x) / 2), _sturges(x)),
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": lambda x: _extent(x) / (2.0 * x.size ** (1 / 3)),
    "scott": lambda x: (24.0 * _ROOT_PI / x.size) ** (1 / 3) * float(std(x)),
    "sqrt": _square_root,
    "sturges": _sturges,
}


def _as_float(end: Any) -> Any:
    """An integer tensor in float64, since the default dtype might round an element out of range."""
    return convert("histogram", end, averaged(end.dtype)) if isinstance(end, Tensor) else end


def _outer_edges(x: Tensor, bounds: Sequence[Any] | None) -> tuple[Any, Any]:
    """As Python numbers or 0-d tensors, which differ in the dtype that they give the edges."""
    low: Any
    high: Any
    if bounds is not None:
        pair = [*islice(as_iterator("histogram", bounds, "range"), 3)]
        if len(pair) != 2:
            raise ValueError(f"histogram: range must be a pair, not {bounds}")
        low, high = as_operands("histogram", *pair)
    else:
        low, high = (reduce.min(x), reduce.max(x)) if x.size else (0, 1)
    wrong = ~(isfinite(low) & isfinite(high))
    verdict = _refuse_range(wrong, low, high, "is not finite")
    _refuse_range(greater(low, high), low, high, "ends before it starts")
    tensors = [end for end in (low, high) if isinstance(end, Tensor)]
    if not tensors or (verdict is None and not recorders):
        return (_as_float(low) - 0.5, _as_float(high) + 0.5) if low == high else (low, high)
    is_point = equal(low, high)  # `_even_edges` spoils what is wrong with these
    # A Python number meets a tensor here, and so stays weak.
    below, above = _as_float(tensors[0]) - 0.5, _as_float(tensors[-1]) + 0.5
    return where(is_point, below, low), where(is_point, above, high)


def _estimated_count(x: Any, estimator: str, low: Any, high: Any) -> int:
    x, low, high = (
        v if isinstance(v, (int, float)) else readable("histogram", v) for v in (x, low, high)
    )
    x = x[(x >= low) & (x <= high)]
    width = _ESTIMATORS[estimator](x) if x.size else 0
    if not width:
        return 1
    count = float(_distance(low, high)) / float(max(width, 1) if x.dtype.kind != "f" else width)
    return -int(-count // 1)


def _even_edges(x: Tensor, low: Any, high: Any, count: int) -> Tensor:
    """Computed in the dtype of the ends, as NumPy does; an element on an edge tells."""
    work = averaged(result_type(*[end for end in (low, high) if isinstance(end, Tensor)], 0))
    first, last = (convert("histogram", end, work, x.device) for end in (low, high))
    inner = (
        arange(count, dtype=work_dtype(work), device=x.device).astype(work)
        * ((last - first) / count)
        + first
    )
    dtype = result_type(low, high, x) if x.dtype.kind == "f" else promote(x.dtype, work)
    edges = convert("histogram", concat((inner, last[None])), dtype)
    fault = f"cannot be cut into {count} bins in {dtype}"
    return spoiled(edges, _refuse_range(~(edges[:-1] < edges[1:]), low, high, fault))


def _refuse_range(wrong: Tensor, low: Any, high: Any, fault: str) -> Tensor | None:
    ends = [convert("histogram", end) for end in (low, high)]
    return refuse(wrong, ValueError, f"histogram: the range [{{}}, {{}}] {fault}", *ends)


def _edges(x: Tensor, bins: Any, bounds: Sequence[Any] | None, is_weighted: bool) -> Tensor:
    if isinstance(bins, str):
        if bins not in _ESTIMATORS:
            raise ValueError(f"histogram: {bins!r} is not one of {', '.join(_ESTIMATORS)}")
        if is_weighted:
            raise TypeError(f"histogram: the estimator {bins!r} cannot take weights")
        low, high = _outer_edges(x, bounds)
        return _even_edges(x, low, high, _estimated_count(x, bins, low, high))
    edges = as_tensor("histogram", bins)
    if not edges.ndim:
        if (count := as_int("histogram", bins, "bins")) < 1:
            raise ValueError(f"histogram: bins must be positive, not {count}")
        return _even_edges(x, *_outer_edges(x, bounds), count)
    if edges.ndim > 1:
        raise ValueError(f"histogram: bin edges need one axis, not shape {edges.shape}")
    return edges


def _without_outliers(
    x: Tensor, weights: Tensor | None, edges: Tensor
) -> tuple[Tensor, Tensor | None]:
    """Leaves out the elements beyond the edges if they are many, which spares their search."""
    parts = (x, edges) if weights is None else (x, edges, weights)
    if (
        x.size < _MANY
        or edges.size < 2
        or recorders
        or any(is_opaque("histogram", t) for t in parts)
    ):
        return x, weights
    inside = (x >= edges[0]) & (x <= edges[-1])
    if 4 * int(count_nonzero(inside)) > 3 * x.size:
        return x, weights
    return x[inside], None if weights is None else weights[inside]


def histogram(
    x: TensorLike,
    /,
    bins: TensorLike | str = 10,
    range: Sequence[Any] | None = None,
    density: bool | None = None,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    """The number of elements (or their `weights`) in each bin, and the bins' edges.

    `bins` is the edges, or a number of equal bins over `range` (by default from the least element
    to the greatest), or an estimator of that number: "auto", "doane", "fd", "rice", "scott",
    "sqrt" or "sturges". A bin holds its left edge, and the last its right one too. `density` scales
    the counts so that they integrate to 1.
    """
    x = as_tensor("histogram", x)
    check_computable("histogram", (x._spec,))
    if x.dtype.kind == "c":
        raise TypeError(f"histogram: needs real numbers, not {x.dtype}")
    dtype, summed = int64, None
    if weights is not None:
        weights = as_tensor("histogram", weights)
        if weights.shape != x.shape:
            raise ValueError(f"histogram: weights have shape {weights.shape}, but x has {x.shape}")
        dtype = weights.dtype
        wide = promote(dtype, float64) if dtype.kind in "fc" else int64
        summed = convert("histogram", reshape(weights, -1), wide, x.device)
    x = reshape(convert("histogram", x, uint8) if x.dtype is bool_ else x, -1)
    edges = _edges(x, bins, range, weights is not None).to_device(x.device)
    if range is not None or not isinstance(bins, (int, str)):
        x, summed = _without_outliers(x, summed, edges)

    # Place 0 is for the elements before the first edge, and the last for those beyond, and NaN.
    places = searchsorted(edges, x, side="right")
    # Counts have no NaN to spoil them with, so edges that cannot be read get a place that raises.
    is_unordered = ~(edges[:-1] <= edges[1:])
    verdict = refuse(is_unordered, ValueError, "histogram: bin edges must not decrease")
    if edges.size > 1:
        places = where(x == edges[-1], edges.size - 1, places)
    places = spoiled(places, verdict, edges.size + 1)
    counts = _tally(places, summed, edges.size + 1)[1:-1]
    if not density:
        return convert("histogram", counts, dtype), edges
    widths = convert("histogram", wide_diff("histogram", edges, 0), float64)
    return counts / widths / reduce.sum(counts), edges
