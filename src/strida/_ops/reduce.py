"""Reductions over any axes."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import DType, bool_, int64, work_dtype
from strida._core.primitive import Primitive, deliver
from strida._core.shapes import (
    reduced_shape,
)
from strida._core.tensor import Tensor
from strida._core.trace import highest_trace
from strida._native import lib, run_cached
from strida._ops import arithmetic
from strida._ops.counted import Counted, as_counted
from strida._ops.creation import full
from strida._ops.elementwise import choose
from strida._ops.reduce_rules import EXTREME, INDEX, MEAN, PRODUCT, SUM
from strida._ops.reducing import (
    accumulated,
    as_axis,
    as_initial,
    averaged,
    axes_of,
    in_dtype,
    reduction,
)
from strida._ops.replacing import replaced
from strida._ops.slabs import carried, is_large, joined, merged
from strida._ops.views import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._types import AxisLike, BinaryFunction, DTypeLike, TensorLike

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]

_sum = reduction("sum", lib.SD_SUM, SUM, accumulated, accumulated)
_prod = reduction("prod", lib.SD_PROD, PRODUCT, accumulated, accumulated)
_mean = reduction("mean", lib.SD_MEAN, MEAN, averaged, averaged)
_max = reduction("max", lib.SD_MAX, EXTREME, lambda dtype: dtype)
_min = reduction("min", lib.SD_MIN, EXTREME, lambda dtype: dtype)
_any = reduction("any", lib.SD_MAX, INDEX, lambda dtype: bool_)
_all = reduction("all", lib.SD_MIN, INDEX, lambda dtype: bool_)
_argmax = reduction("argmax", lib.SD_ARGMAX, INDEX, lambda dtype: int64)
_argmin = reduction("argmin", lib.SD_ARGMIN, INDEX, lambda dtype: int64)


def _reduce(
    primitive: Primitive,
    x: TensorLike,
    axis: AxisLike | None,
    keepdims: bool,
    out: Tensor | None,
    *dtype: DType | None,
) -> Tensor:
    if not isinstance(x, Tensor):
        x = as_tensor(primitive.name, x)
    if axis is not None and type(axis) is not int:
        axis = as_axis(primitive.name, axis)
    params = (axis, bool(keepdims), *dtype)
    result = run_cached(primitive.plans, (x,), params, out)
    return primitive((x,), params, out) if result is None else result


def masked(x: Tensor, counted: Counted, other: Any) -> Tensor:
    """`x`, with `other` for the elements that do not count."""
    return x if (mask := counted.made()) is True else choose((mask, x, other))


def _reduce_where(
    primitive: Primitive,
    combine: BinaryFunction,
    x: Tensor,
    axis: AxisLike | None,
    keepdims: bool,
    out: Tensor | None,
    initial: TensorLike | None,
    where: TensorLike,
    other: Any,
    *dtype: DType | None,
) -> Tensor:
    """`_reduce` from `initial`, with `other` for the elements that `where` leaves out."""
    name = primitive.name
    targets = [target or accumulated(x.dtype) for target in dtype]
    wide = [work_dtype(target) for target in targets]

    def finished(result: Tensor) -> Tensor:
        target = targets[0] if targets else result.dtype
        if initial is not None:
            result = combine(result, as_initial(name, initial, target))
        return convert(name, result, target)

    counted = as_counted(name, where, x)
    if (
        where is True
        or not is_large(x)
        or primitive.replacements
        or (primitive is not _sum and highest_trace(name, (x, other)))  # ties share a derivative
    ):
        x = masked(x, counted, other)
        if initial is None:
            return _reduce(primitive, x, axis, keepdims, out, *dtype)
        return deliver(name, finished(_reduce(primitive, x, axis, keepdims, None, *wide)), out)
    axes = axes_of(name, x, axis)

    def of_slab(x: Tensor, counted: Counted) -> Tensor:
        return _reduce(primitive, masked(x, counted, other), axes, True, None, *wide)

    def of_whole_axes(*operands: Any) -> Tensor:
        return finished(merged(of_slab, combine, operands, axes))

    return deliver(name, joined(of_whole_axes, (x, counted), axes, keepdims), out)


def _product_from(
    initial: TensorLike | None,
    x: Tensor,
    axes: tuple[int, ...],
    keepdims: bool,
    counted: Counted,
    dtype: DType,
) -> Tensor:
    """Factors keep their order, with `initial` first, since regrouped ones can overflow."""
    start = None if initial is None else as_initial("prod", initial, dtype)
    work = work_dtype(dtype)

    def times_slab(so_far: Tensor | None, x: Tensor, counted: Counted) -> Tensor:
        chosen = masked(x, counted, True)
        factors = convert("prod", chosen, work, copy=chosen is x or None)
        if so_far is not None:
            first = factors[(*[slice(1 if n in axes else None) for n in range(x.ndim)], ...)]
            arithmetic.multiply(so_far, first, out=first)
        return _reduce(_prod, factors, axes, True, None, work)

    def of_whole_axes(*operands: Any) -> Tensor:
        return convert("prod", carried(times_slab, start, operands, axes), dtype)

    if highest_trace("prod", (x, start)):  # a derivative needs to see all the zeros at once
        whole = convert("prod", times_slab(start, x, counted), dtype)
        return whole.reshape(reduced_shape(x.shape, axes, keepdims))
    return joined(of_whole_axes, (x, counted), axes, keepdims)


def sum(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The sum over `axis` (all by default), added pairwise. Narrow integers give 64 bits."""
    if dtype is None and out is None and initial is None and where is True:
        return _reduce(_sum, x, axis, keepdims, None, None)
    x, target = in_dtype("sum", x, dtype, out)
    return _reduce_where(
        _sum, arithmetic.add, x, axis, keepdims, out, initial, where, False, target
    )


def prod(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The product over `axis` (all by default), taken in order. Narrow integers give 64 bits."""
    x, target = in_dtype("prod", x, dtype, out)
    if initial is None and where is True:
        return _reduce(_prod, x, axis, keepdims, out, target)
    if _prod.replacements or not x.size:
        return _reduce_where(
            _prod, arithmetic.multiply, x, axis, keepdims, out, initial, where, True, target
        )
    axes, counted = axes_of("prod", x, axis), as_counted("prod", where, x)
    result = _product_from(initial, x, axes, keepdims, counted, target or accumulated(x.dtype))
    return deliver("prod", result, out)


def per_count(total: Tensor, count: Tensor, none: float = 0) -> Tensor:
    """`total / count`, or where the count is not positive `total / none`, with no derivative."""
    some = count > 0
    return choose((some, total / choose((some, count, 1)), total.detach() / none))


def sum_of(
    terms: Callable[..., Tensor],
    operands: Sequence[Any],
    axes: tuple[int, ...],
    dtype: DType | None = None,
) -> Tensor:
    """The sum of `terms(*operands)`, with its axes kept, which are made a slab at a time."""

    def of_slab(*slabs: Any) -> Tensor:
        return _reduce(_sum, terms(*slabs), axes, True, None, dtype)

    return merged(of_slab, arithmetic.add, operands, axes)


def mask_of(x: Tensor, counted: Counted) -> Tensor:
    """Which elements of `x` count, in its shape."""
    return expanded(convert("where", counted.made(), bool_, x.device), x.shape)


def mean(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> Tensor:
    """The mean over `axis` (all by default). Integers give float64."""
    if dtype is None and out is None and where is True:
        return _reduce(_mean, x, axis, keepdims, None, None)
    x, target = in_dtype("mean", x, dtype, out)
    if where is True:
        return _reduce(_mean, x, axis, keepdims, out, target)
    target = target or averaged(x.dtype)
    counted, axes = as_counted("mean", where, x), axes_of("mean", x, axis)
    if _mean.replacements:
        mask = mask_of(x, counted)
        result = replaced(_mean, x, axis=axes, dtype=target, keepdims=keepdims, where=mask)
        if result is not None:
            return deliver("mean", result, out)
    work = work_dtype(averaged(target))

    def of_whole_axes(*operands: Any) -> Tensor:
        total = sum_of(lambda x, counted: masked(x, counted, False), operands, axes, work)
        return convert("mean", per_count(total, sum_of(mask_of, operands, axes)), target)

    return deliver("mean", joined(of_whole_axes, (x, counted), axes, keepdims), out)


def loser(combine: BinaryFunction, start: Tensor) -> Tensor | float:
    """What stands in for an element that an extreme leaves out.

    `start` would do for the value, but it would take a share of the derivative at a tie.
    """
    if start.dtype.kind != "f":
        return start
    return float({"maximum": "-inf", "minimum": "inf"}.get(combine.__name__, "nan"))


def extreme(
    primitive: Primitive,
    combine: BinaryFunction,
    x: TensorLike,
    axis: AxisLike | None,
    out: Tensor | None,
    keepdims: bool,
    initial: TensorLike | None,
    where: TensorLike,
) -> Tensor:
    """A largest or smallest element, with NumPy's keywords."""
    name = primitive.name
    if initial is None and where is True:
        return _reduce(primitive, x, axis, keepdims, out)
    x = as_tensor(name, x)
    if initial is None:
        raise ValueError(f"{name}: where= needs initial=, since there is no identity")
    start = as_initial(name, initial, x.dtype)
    if not x.size:
        axes = axes_of(name, x, axis)
        result = replaced(primitive, x, axis=axes, keepdims=keepdims, initial=start)
        if result is None:
            result = full(reduced_shape(x.shape, axes, keepdims), start, device=x.device)
        return deliver(name, result, out)
    other = loser(combine, start)
    return _reduce_where(primitive, combine, x, axis, keepdims, out, start, where, other)


def max(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The largest element over `axis` (all by default); NaN if there is one."""
    if initial is None and where is True:
        return _reduce(_max, x, axis, keepdims, out)
    return extreme(_max, arithmetic.maximum, x, axis, out, keepdims, initial, where)


def min(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The smallest element over `axis` (all by default); NaN if there is one."""
    if initial is None and where is True:
        return _reduce(_min, x, axis, keepdims, out)
    return extreme(_min, arithmetic.minimum, x, axis, out, keepdims, initial, where)


def any(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> Tensor:
    """Whether some element over `axis` (all by default) is nonzero."""
    if where is True:
        return _reduce(_any, x, axis, keepdims, out)
    x = as_tensor("any", x)
    return _reduce_where(_any, arithmetic.maximum, x, axis, keepdims, out, None, where, False)


def all(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> Tensor:
    """Whether every element over `axis` (all by default) is nonzero."""
    if where is True:
        return _reduce(_all, x, axis, keepdims, out)
    x = as_tensor("all", x)
    return _reduce_where(_all, arithmetic.minimum, x, axis, keepdims, out, None, where, True)


def argmax(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The index of the first largest element, or first NaN. Several axes count as flattened."""
    return _reduce(_argmax, x, axis, keepdims, out)


def argmin(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The index of the first smallest element, or first NaN. Several axes count as flattened."""
    return _reduce(_argmin, x, axis, keepdims, out)
