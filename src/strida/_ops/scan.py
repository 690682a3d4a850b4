"""Running sums and products, and differences."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors, convert
from strida._core.dtype import bool_, complex128, int64, work_dtype
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import Primitive, deliver
from strida._core.promotion import check_computable
from strida._core.shapes import as_int, normalize_axis, reduced_shape
from strida._core.spec import scalar_spec
from strida._ops.arithmetic import subtract
from strida._ops.creation import full
from strida._ops.join import concat
from strida._ops.logic import not_equal
from strida._ops.reducing import accumulated, in_dtype
from strida._ops.reshape import reshape
from strida._ops.scan_rules import RUNNING_PRODUCT, RUNNING_SUM
from strida._ops.views import expanded, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.dtype import DType
    from strida._core.rule import Rule
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff"]

_SCAN = Kernel("scan")
SUM, PROD, MAX, MIN = range(4)  # csrc/kernels/scan/scanner.h has the same numbers


def plan_scan(
    name: str, code: int, source: Spec, out: Spec | None, axis: int, dtype: DType
) -> Plan:
    """The plan of one of the scans that the kernel has, with a result in `dtype`."""
    check_computable(name, (source, scalar_spec(dtype)))
    axis = normalize_axis(name, axis, source.ndim)
    work = complex128 if dtype.kind == "c" else work_dtype(accumulated(dtype))
    result = result_spec(name, out, dtype, source.shape)
    return Plan(result, Launch(name, _SCAN, (result, source), code, work._code, axis))


def _accumulation(name: str, code: int, rule: Rule) -> Primitive:
    def planner(
        name: str, specs: Sequence[Spec], out: Spec | None, axis: int, dtype: DType | None
    ) -> Plan:
        return plan_scan(name, code, specs[0], out, axis, dtype or accumulated(specs[0].dtype))

    return Primitive(name, planner, ("axis", "dtype"), rule=rule)


_cumsum = _accumulation("cumsum", SUM, RUNNING_SUM)
_cumprod = _accumulation("cumprod", PROD, RUNNING_PRODUCT)


def _scan(
    name: str,
    primitive: Primitive,
    x: TensorLike,
    axis: int | None,
    dtype: DTypeLike | None,
    out: Tensor | None,
) -> Tensor:
    x, target = in_dtype(name, x, dtype, out)
    if x._spec.ndim != 1 and (axis is None or not x._spec.ndim):
        x = reshape(x, -1)
    params = (0 if axis is None else normalize_axis(name, axis, x._spec.ndim), target)
    return primitive.unary(x, params) if out is None else primitive((x,), params, out)


def cumsum(
    x: TensorLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running sum along `axis`, or of the flattened tensor. Narrow integers give 64 bits.

    Narrow floats are carried in float64, and a sum of nonnegative numbers never decreases.
    """
    return _scan("cumsum", _cumsum, x, axis, dtype, out)


def cumprod(
    x: TensorLike,
    /,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running product along `axis`, or of the flattened tensor."""
    return _scan("cumprod", _cumprod, x, axis, dtype, out)


def _cumulative(
    name: str,
    primitive: Primitive,
    x: TensorLike,
    axis: int | None,
    dtype: DTypeLike | None,
    out: Tensor | None,
    include_initial: bool,
) -> Tensor:
    x, target = in_dtype(name, x, dtype, out)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{name}: a tensor of shape {x.shape} needs an axis")
    if not include_initial:
        return _scan(name, primitive, x, axis, target, out)
    running = _scan(name, primitive, x, axis, target, None)
    axis = normalize_axis(name, axis or 0, running.ndim)
    identity = int(primitive is _cumprod)
    first = full(
        reduced_shape(running.shape, (axis,), True), identity, running.dtype, device=running.device
    )
    return deliver(name, concat((first, running), axis), out)


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """`cumsum` that never flattens; `include_initial` puts a 0 first."""
    return _cumulative("cumulative_sum", _cumsum, x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """`cumprod` that never flattens; `include_initial` puts a 1 first."""
    return _cumulative("cumulative_prod", _cumprod, x, axis, dtype, out, include_initial)


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times; for booleans, where they differ.

    `prepend` and `append` are joined to `x` first, and a scalar stands for a whole slice.
    """
    x, order = as_tensor("diff", x), as_int("diff", n, "n")
    if order < 0:
        raise ValueError(f"diff: the order must be nonnegative, not {order}")
    if order == 0:
        return x
    if not x.ndim:
        raise ValueError("diff: a 0-d tensor has no axis to take differences along")
    axis = normalize_axis("diff", axis, x.ndim)
    if prepend is not None or append is not None:
        parts = as_tensors("diff", *[part for part in (prepend, x, append) if part is not None])
        edge = reduced_shape(x.shape, (axis,), True)
        x = concat([p if p.ndim else expanded(p.to_device(x.device), edge) for p in parts], axis)
    difference = not_equal if x.dtype is bool_ else subtract
    for length in range(x.shape[axis], 0, -1)[:order]:
        x = difference(window(x, axis, 1, length), window(x, axis, 0, length - 1))
    return x


def wide_diff(name: str, points: Tensor, axis: int) -> Tensor:
    """Differences that do not wrap for unsigned integers, nor overflow for narrow dtypes."""
    wide = int64 if points.dtype.kind in "iu" else work_dtype(points.dtype)
    return diff(convert(name, points, wide), 1, axis)
