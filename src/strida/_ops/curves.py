"""Sampled curves: interpolation, convolution, derivatives, integrals and polynomials."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, as_tensors, convert
from strida._core.dtype import float64, work_dtype
from strida._core.promotion import check_computable, promote
from strida._core.shapes import normalize_axes, normalize_axis
from strida._ops import reduce
from strida._ops.choice import where
from strida._ops.convolve import convolve
from strida._ops.creation import zeros_like
from strida._ops.dtypes import result_type
from strida._ops.editing import is_opaque
from strida._ops.interp import interp
from strida._ops.join import concat
from strida._ops.reducing import averaged
from strida._ops.reshape import reshape
from strida._ops.scan import diff, wide_diff
from strida._ops.settings import is_real
from strida._ops.views import window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import AxisLike, TensorLike

__all__ = ["convolve", "gradient", "interp", "polyval", "trapezoid"]


def _along(values: Tensor, axis: int, ndim: int) -> Tensor:
    """A sequence, shaped to broadcast along one axis."""
    return reshape(values, (values.size, *[1] * (ndim - 1 - axis)))


def _derivative(f: Tensor, axis: int, spacing: Tensor, edge_order: int) -> Tensor:
    size = f.shape[axis]
    if size <= edge_order:
        raise ValueError(
            f"gradient: axis {axis} of shape {f.shape} needs {edge_order + 1} elements"
        )
    if spacing.shape not in ((), (size,)):
        raise ValueError(f"gradient: spacing of shape {spacing.shape} for an axis of size {size}")

    def cut(x: Tensor, start: int | None, stop: int | None) -> Tensor:
        return x[(..., slice(start, stop), *[slice(None)] * (f.ndim - 1 - axis))]

    if spacing.ndim:
        steps = wide_diff("gradient", convert("gradient", spacing, averaged(spacing.dtype)), 0)
        steps = _along(steps, axis, f.ndim)
        slopes = diff(f, axis=axis) / steps
        before, after = cut(steps, None, -1), cut(steps, 1, None)
        middle = (cut(slopes, None, -1) * after + cut(slopes, 1, None) * before) / (before + after)
        is_even = reduce.all(before == after)
        if is_opaque("gradient", is_even) or is_even:  # then a point has no part in its own slope
            central = (cut(f, 2, None) - cut(f, None, -2)) / (before + after)
            middle = where(is_even & (middle != middle), central, middle)
        first, last = cut(slopes, 0, 1), cut(slopes, -1, None)
    else:
        is_complex = spacing.dtype.kind == "c" != f.dtype.kind  # the result takes the real part
        step = spacing if is_complex else convert("gradient", spacing, f.dtype)
        middle = (cut(f, 2, None) - cut(f, None, -2)) / (2 * step)
        first, last = (diff(cut(f, *end), axis=axis) / step for end in ((0, 2), (-2, None)))
    if edge_order == 2:  # on a parabola, a chord's slope is the mean of the slopes at its ends
        first, last = 2 * first - cut(middle, 0, 1), 2 * last - cut(middle, -1, None)
    return concat((first, middle, last), axis)


def gradient(
    f: TensorLike, /, *varargs: TensorLike, axis: AxisLike | None = None, edge_order: int = 1
) -> Any:
    """The derivative along each of `axis` (all by default), by central differences.

    `varargs` gives the spacing (1 by default): one step for all axes, or for each a step or the
    coordinates. The ends have one-sided differences of `edge_order` 1 or 2. Several axes give a
    tuple.
    """
    f = as_tensor("gradient", f)
    check_computable("gradient", (f._spec,))
    axes = normalize_axes("gradient", axis, f.ndim)
    if not is_real(edge_order) or edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order!r}")
    spacings = [
        convert("gradient", spacing, float64 if type(spacing) is float else None, f.device)
        for spacing in varargs or (1.0,)
    ]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: {len(spacings)} spacings for {len(axes)} axes")
    dtype = averaged(f.dtype)
    f = convert("gradient", f, work_dtype(dtype))
    results = tuple(
        convert("gradient", _derivative(f, number, spacing, edge_order), dtype)
        for number, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral along `axis` by the trapezoid rule, over the points `x` or steps of `dx`."""
    y = as_tensor("trapezoid", y)
    check_computable("trapezoid", (y._spec,))
    number = normalize_axis("trapezoid", axis, y.ndim)
    steps: Any = as_operands("trapezoid", y, dx if x is None else x)[1]
    size, dtype = y.shape[number], averaged(result_type(y, steps))
    if x is not None:
        points = as_tensor("trapezoid", steps)
        steps = wide_diff("trapezoid", points, -1 if points.ndim == 1 else axis)
        steps = _along(steps, number, y.ndim) if points.ndim == 1 else steps
        steps = convert("trapezoid", steps, work_dtype(dtype))
    y = convert("trapezoid", y, work_dtype(y.dtype if y.dtype.kind in "fc" else dtype))
    pairs = window(y, number, min(size, 1), size) + window(y, number, 0, max(size - 1, 0))
    return convert("trapezoid", reduce.sum(steps * pairs, axis) / 2, dtype)


def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """The polynomial with coefficients `p`, highest power first, at `x`, by Horner's rule."""
    p, x = as_tensors("polyval", p, x)
    if not p.ndim:
        raise TypeError("polyval: the coefficients must be a sequence, not a scalar")
    dtype = promote(p.dtype, x.dtype) if len(p) else x.dtype
    if dtype.kind == "f" and dtype.itemsize == 2:  # a partial sum may not fit where the value does
        return convert("polyval", polyval(p, convert("polyval", x, work_dtype(dtype))), dtype)
    result = zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result
