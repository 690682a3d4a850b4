"""Reductions over any axes."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import DType, bool_, float64, int64, uint64, work_dtype
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import Primitive, deliver, spec_of_out
from strida._core.promotion import check_computable, promote
from strida._core.shapes import (
    as_int,
    as_ints,
    reduced_axes,
    reduced_shape,
)
from strida._core.spec import scalar_spec
from strida._core.tensor import Tensor
from strida._core.trace import highest_trace
from strida._native import lib, run_cached
from strida._ops import arithmetic
from strida._ops.counted import Counted, as_counted
from strida._ops.creation import full
from strida._ops.elementwise import choose
from strida._ops.reduce_rules import EXTREME, INDEX, MEAN, PRODUCT, SUM
from strida._ops.replacing import replaced
from strida._ops.slabs import carried, is_large, joined, merged
from strida._ops.views import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Rule
    from strida._core.spec import Spec
    from strida._types import AxisLike, BinaryFunction, DTypeLike, TensorLike

    Axis = int | tuple[int, ...] | None

__all__ = ["all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]

REDUCE = Kernel("reduce")
# csrc/kernels/reduce/reducer.h has the same numbers.
AND, OR, XOR, NANMAX, NANMIN, VAR, STD = range(lib.SD_REDUCTION_COUNT, lib.SD_REDUCTION_COUNT + 7)


def as_axis(name: str, axis: AxisLike | None) -> Axis:
    """An `axis` argument as a plan's parameter."""
    if axis is None or type(axis) is int:
        return axis
    if hasattr(axis, "__len__") and getattr(axis, "ndim", 1) != 0:
        return as_ints(name, axis, "an axis")
    return as_int(name, axis, "an axis")


def axes_of(name: str, x: Tensor, axis: AxisLike | None) -> tuple[int, ...]:
    """The axes to reduce, for a composed function, which thus raises in its own name."""
    check_computable(name, (x._spec,))
    return reduced_axes(name, as_axis(name, axis), x._spec.ndim)


def accumulated(dtype: DType) -> DType:
    """The default dtype of a sum or product, and the one that integers wrap in."""
    return dtype if dtype.kind in "fc" else uint64 if dtype.kind == "u" else int64


def averaged(dtype: DType) -> DType:
    """The default dtype of a mean."""
    return dtype if dtype.kind in "fc" else float64


def reduction(
    name: str,
    code: int,
    rule: Rule,
    default: Callable[[DType], DType],
    widen: Callable[[DType], DType] | None = None,
    listed: bool = True,
) -> Primitive:
    """`default` maps the input's dtype to the result's, and `widen` that to the work's."""
    finds_index = code in (lib.SD_ARGMAX, lib.SD_ARGMIN)
    needs_elements = name in ("max", "min", "argmax", "argmin", "nanmax", "nanmin")

    def planner(
        name: str,
        specs: Sequence[Spec],
        out: Spec | None,
        axis: Axis,
        keepdims: bool,
        dtype: DType | None = None,
    ) -> Plan:
        check_computable(name, specs)
        (source,) = specs
        axes = reduced_axes(name, axis, source.ndim)
        bits = 0
        for number in axes:
            bits |= 1 << number
            if needs_elements and not source.shape[number]:
                raise ValueError(
                    f"{name}: axis {number} of shape {source.shape} is empty, "
                    "and there is no identity"
                )
        dtype = dtype or default(source.dtype)
        work = work_dtype(source.dtype if finds_index else widen(dtype) if widen else dtype)
        if code == lib.SD_SUM and dtype is source.dtype and dtype.kind in "iu":
            work = dtype  # which wraps to the same bits
        result = result_spec(name, out, dtype, reduced_shape(source.shape, axes, keepdims))
        return Plan(result, Launch(name, REDUCE, (result, source), code, work._code, bits))

    keywords = ("axis", "keepdims", "dtype") if widen else ("axis", "keepdims")
    return Primitive(name, planner, keywords, listed=listed, rule=rule)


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


def as_initial(name: str, initial: TensorLike, dtype: DType) -> Tensor:
    """An `initial` argument as a 0-d tensor."""
    value = convert(name, initial, dtype)
    if value.ndim:
        raise ValueError(f"{name}: initial must be a scalar, not of shape {value.shape}")
    return value


def in_dtype(
    name: str, x: TensorLike, dtype: DTypeLike | None, out: Tensor | None
) -> tuple[Tensor, DType | None]:
    """The operand and the dtype to accumulate in, which a wider `out` raises, as in NumPy.

    The kernel converts as it reads. A copy is needed only if its wider work dtype would skip a
    rounding or a saturation.
    """
    x = as_tensor(name, x)
    if dtype is None:
        if out is None:
            return x, None
        check_computable(name, (x._spec, spec_of_out(name, out)))
        wanted = out.dtype
        return x, wanted if promote(x.dtype, wanted) is wanted and (
            name != "mean" or wanted.kind in "fc"
        ) else None
    target = DType(dtype)
    check_computable(name, (x._spec, scalar_spec(target)))
    wraps = x.dtype.kind in "biu" and target.kind in "iu" and name != "mean"
    if (
        not wraps
        and promote(x.dtype, target) is not target
        and (target.kind in "biu" or target.itemsize == 2)
    ):
        x = convert(name, x, target)
    return x, target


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
