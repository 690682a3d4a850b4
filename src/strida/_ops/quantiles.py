"""Medians and quantiles."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import float32, float64, int64
from strida._core.primitive import deliver
from strida._core.promotion import promote
from strida._core.shapes import normalize_axes, reduced_shape
from strida._ops import reduce
from strida._ops.arithmetic import ceil, floor, rint, subtract
from strida._ops.choice import clip, where
from strida._ops.gather import index_select, take_along_axis
from strida._ops.logic import isnan
from strida._ops.reducing import averaged, axes_of
from strida._ops.reshape import reshape
from strida._ops.scan import cumsum
from strida._ops.sort import argsort, sort
from strida._ops.value_checks import refuse, spoiled
from strida._ops.views import expanded, moveaxis, permuted, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import AxisLike, Shape, TensorLike

    Position = Callable[[int, Any], Any]  # of the fractions q among n sorted elements


def _plotting_position(alpha: float) -> Position:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - alpha)) - 1


def _averaged_at_steps(n: int, q: Tensor) -> Tensor:
    position = n * q - 1
    return where(position == floor(position), position + 0.5, ceil(position))


def _midway(n: int, q: Tensor) -> Tensor:
    return (floor((n - 1) * q) + ceil((n - 1) * q)) / 2


# The nine of Hyndman and Fan, and NumPy's four of its own.
_PICKED: dict[str, Position] = {
    "inverted_cdf": lambda n, q: ceil(n * q - 1),
    "closest_observation": lambda n, q: subtract(rint(n * q), 1),
    "lower": lambda n, q: floor((n - 1) * q),
    "higher": lambda n, q: ceil((n - 1) * q),
    "nearest": lambda n, q: rint((n - 1) * q),
}
_INTERPOLATED: dict[str, Position] = {
    "averaged_inverted_cdf": _averaged_at_steps,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": _plotting_position(1 / 2),
    "weibull": _plotting_position(0),
    "linear": lambda n, q: (n - 1) * q,
    "median_unbiased": _plotting_position(1 / 3),
    "normal_unbiased": _plotting_position(3 / 8),
    "midpoint": _midway,
}
_STEPPED = {*_PICKED, "averaged_inverted_cdf", "midpoint"}
_FLOAT32_HALVES = 1 << 23  # float32 holds every half below this


def aligned_weights(name: str, weights: Tensor, x: Tensor, axis: AxisLike | None) -> Tensor:
    """Weights that have the shape of `x`, or of its axes `axis`, so that they broadcast to it."""
    if weights.shape == x.shape:
        return weights
    if axis is None:
        raise TypeError(f"{name}: weights of shape {weights.shape} need an axis of {x.shape}")
    axes = normalize_axes(name, axis, x.ndim)
    if weights.shape != tuple(x.shape[number] for number in axes):
        raise ValueError(
            f"{name}: weights of shape {weights.shape} do not fit axis {axis} of {x.shape}"
        )
    in_order = permuted(weights, tuple(axes.index(number) for number in sorted(axes)))
    return reshape(in_order, [size if n in axes else 1 for n, size in enumerate(x.shape)])


def _rows(name: str, x: Tensor, axis: AxisLike | None, keepdims: bool) -> tuple[Tensor, Shape]:
    """A matrix with a row for each result, and the results' shape."""
    axes = axes_of(name, x, axis)
    kept = [number for number in range(x.ndim) if number not in axes]
    sizes = [1, 1]
    for number, size in enumerate(x.shape):
        sizes[number in axes] *= size
    rows = reshape(permuted(x, (*kept, *axes)), sizes)
    return rows, reduced_shape(x.shape, axes, bool(keepdims))


def _unless_nan(rows: Tensor, columns: Tensor) -> Tensor:
    """`columns`, with NaN for the rows that have one: it sorts last."""
    if rows.dtype.kind not in "fc" or not rows.shape[1]:
        return columns
    last = window(rows, 1, rows.shape[1] - 1, rows.shape[1])
    return where(isnan(last), last, columns)


def median(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The middle element over `axis` (all by default), or the mean of the middle two.

    `overwrite_input` is a permission that is never used.
    """
    rows, shape = _rows("median", as_tensor("median", x), axis, keepdims)
    rows, count = sort(rows, stable=False), rows.shape[1]
    middle = window(rows, 1, (count - 1) // 2, count // 2 + 1) if count else rows
    result = _unless_nan(rows, reduce.mean(middle, 1, keepdims=True))
    return deliver("median", reshape(result, shape), out)


def _between(rows: Tensor, positions: Tensor, method: str) -> Tensor:
    below = floor(positions)
    index = convert("quantile", below, int64)
    # Between its steps this method picks one element, which an infinite next one must not spoil.
    step = positions > below if method == "averaged_inverted_cdf" else 1
    low, high = (
        convert("quantile", index_select(rows, 1, clip(i, 0, rows.shape[1] - 1)), float64)
        for i in (index, index + step)
    )
    # Going from the nearer end keeps the result between the two.
    share, gap = positions - below, high - low
    return where(share < 0.5, low + gap * share, high - gap * (1 - share))


def _weighted_positions(name: str, shares: Tensor, fractions: Tensor) -> Tensor:
    """In each row, the first element of some weight at which the running share reaches each."""
    running = cumsum(shares, 1, float64)
    total = window(running, 1, running.shape[1] - 1, running.shape[1])
    verdict = refuse(
        (shares < 0) | (total / total != 1),
        ValueError,
        f"{name}: weights must be finite, nonnegative and not all zero",
    )
    reached = convert(name, where(running == 0, -1, running / total), fractions.dtype)
    return spoiled(reduce.sum(reached[:, None] < fractions[:, None], 2), verdict, shares.shape[1])


def _quantile(
    name: str,
    x: TensorLike,
    q: TensorLike,
    whole: int,
    axis: AxisLike | None,
    out: Tensor | None,
    method: str,
    keepdims: bool,
    weights: TensorLike | None,
) -> Tensor:
    x = as_tensor(name, x)
    asked = as_tensor(name, q)
    if x.dtype.kind == "c" or asked.dtype.kind == "c":
        raise TypeError(f"{name}: needs real numbers, not {x.dtype} and {asked.dtype}")
    if method not in (methods := [*_PICKED, *_INTERPOLATED]):
        raise ValueError(f"{name}: method must be one of {', '.join(methods)}; not {method!r}")
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f"{name}: only the method 'inverted_cdf' takes weights, not {method!r}")
    if asked.ndim > 2:
        raise ValueError(f"{name}: q has too many axes: {asked.shape}")
    verdict = refuse(
        ~((asked >= 0) & (asked <= whole)),
        ValueError,
        f"{name}: q must be in the range [0, {whole}], not {{}}",
        asked,
    )
    rows, shape = _rows(name, x, axis, keepdims)
    if not (count := rows.shape[1]):
        raise IndexError(f"{name}: there are no elements along axis {axis} of shape {x.shape}")

    # In float64 a float32 0.7 falls short of the step at 0.7, and would pick the element before.
    is_single = asked.dtype is float32 and hasattr(q, "dtype") and count < _FLOAT32_HALVES
    work = float32 if is_single and method in _STEPPED else float64
    fractions = reshape(convert(name, q, work, rows.device), -1) / whole
    rows = sort(rows, stable=False) if weights is None else rows
    positions = (_PICKED.get(method) or _INTERPOLATED[method])(count, fractions)
    # An element may have no NaN to spoil it with, so picking gets an index that raises.
    if weights is not None:
        weights = aligned_weights(name, convert(name, weights, device=x.device), x, axis)
        order = argsort(rows)
        shares = take_along_axis(_rows(name, expanded(weights, x.shape), axis, False)[0], order)
        rows = take_along_axis(rows, order)
        index = _weighted_positions(name, shares, fractions)
        result = take_along_axis(rows, spoiled(index, verdict, count))
    elif method in _PICKED or (method == "linear" and whole == 1 and asked.dtype.kind != "f"):
        index = clip(convert(name, positions, int64), 0, count - 1)
        result = index_select(rows, 1, spoiled(index, verdict, count))
    else:
        is_weak = type(q) in (int, float)
        dtype = averaged(x.dtype) if is_weak else promote(x.dtype, averaged(asked.dtype))
        result = convert(name, spoiled(_between(rows, positions, method), verdict), dtype)
    result = moveaxis(_unless_nan(rows, result), 1, 0)
    return deliver(name, reshape(result, (*asked.shape, *shape)), out)


def quantile(
    x: TensorLike,
    /,
    q: TensorLike,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: TensorLike | None = None,
) -> Tensor:
    """The values that the fractions `q` of the elements over `axis` lie below.

    The axes of `q` come first in the result. `method` is any of NumPy's thirteen, of which only
    "inverted_cdf" takes `weights`. `overwrite_input` is a permission that is never used.
    """
    return _quantile("quantile", x, q, 1, axis, out, method, keepdims, weights)


def percentile(
    x: TensorLike,
    /,
    q: TensorLike,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: TensorLike | None = None,
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile("percentile", x, q, 100, axis, out, method, keepdims, weights)
