"""Reductions that pass over NaN."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import DType
from strida._core.primitive import deliver
from strida._ops import arithmetic, reduce
from strida._ops.counted import without_nan
from strida._ops.function_methods import reduce_in_any_order
from strida._ops.reduce_rules import EXTREME
from strida._ops.reducing import NANMAX, NANMIN, axes_of, reduction
from strida._ops.replacing import replaced
from strida._ops.variance import as_correction, spread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import AxisLike, DTypeLike, TensorLike

_nanmax = reduction("nanmax", NANMAX, EXTREME, lambda dtype: dtype)
_nanmin = reduction("nanmin", NANMIN, EXTREME, lambda dtype: dtype)


def _check_inexact(name: str, x: Tensor, dtype: DTypeLike | None) -> None:
    if x.dtype.kind in "fc" and dtype is not None and DType(dtype).kind not in "fc":
        raise TypeError(f"{name}: {x.dtype} needs a floating dtype, not {DType(dtype)}")


def nansum(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """`sum`, with NaN as 0."""
    x = as_tensor("nansum", x)
    axes = axes_of("nansum", x, axis)
    return reduce.sum(x, axes, dtype, out, keepdims, initial, without_nan("nansum", x, where))


def nanmean(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> Tensor:
    """`mean` of the elements that are not NaN; NaN if there are none."""
    x = as_tensor("nanmean", x)
    axes = axes_of("nanmean", x, axis)
    _check_inexact("nanmean", x, dtype)
    return reduce.mean(x, axes, dtype, out, keepdims, where=without_nan("nanmean", x, where))


def _extreme(
    name: str,
    x: TensorLike,
    axis: AxisLike | None,
    out: Tensor | None,
    keepdims: bool,
    initial: TensorLike | None,
    where: TensorLike,
) -> Tensor:
    x, largest = as_tensor(name, x), name == "nanmax"
    combine = arithmetic.fmax if largest else arithmetic.fmin
    primitive = _nanmax if largest else _nanmin
    if x.dtype.kind == "f":
        return reduce.extreme(primitive, combine, x, axis, out, keepdims, initial, where)
    axes = axes_of(name, x, axis)
    result = replaced(primitive, x, axis=axes, keepdims=keepdims, initial=initial, where=where)
    if result is not None:
        return deliver(name, result, out)
    if x.dtype.kind == "c":
        result = reduce_in_any_order(name, combine, x, axes, keepdims, initial, where)
        return deliver(name, result, out)
    return (reduce.max if largest else reduce.min)(x, axes, out, keepdims, initial, where)


def nanmax(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """`max` of the elements that are not NaN; NaN if there are none."""
    return _extreme("nanmax", x, axis, out, keepdims, initial, where)


def nanmin(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """`min` of the elements that are not NaN; NaN if there are none."""
    return _extreme("nanmin", x, axis, out, keepdims, initial, where)


def nanvar(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`var` of the elements that are not NaN; NaN if there are no more than `ddof`."""
    x, correction = as_tensor("nanvar", x), as_correction("nanvar", ddof, correction)
    _check_inexact("nanvar", x, dtype)
    counted = without_nan("nanvar", x, where)
    return spread("nanvar", x, axis, dtype, out, correction, keepdims, counted, mean)


def nanstd(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """The square root of `nanvar`, with the same arguments."""
    x, correction = as_tensor("nanstd", x), as_correction("nanstd", ddof, correction)
    _check_inexact("nanstd", x, dtype)
    counted = without_nan("nanstd", x, where)
    return spread("nanstd", x, axis, dtype, out, correction, keepdims, counted, mean)
