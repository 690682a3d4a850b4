"""What all reductions share: their axes, their dtypes and the planner."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import DType, bool_, float64, int64, uint64, work_dtype
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import Primitive, spec_of_out
from strida._core.promotion import check_computable, promote
from strida._core.shapes import (
    as_int,
    as_ints,
    reduced_axes,
    reduced_shape,
)
from strida._core.spec import scalar_spec
from strida._core.tensor import Tensor
from strida._native import lib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.rule import Rule
    from strida._core.spec import Spec
    from strida._types import AxisLike, DTypeLike, TensorLike

    Axis = int | tuple[int, ...] | None

REDUCE = Kernel("reduce")
# csrc/kernels/reduce/reducer.h has the same numbers.
AND, OR, XOR, NANMAX, NANMIN, VAR, STD = range(lib.SD_REDUCTION_COUNT, lib.SD_REDUCTION_COUNT + 7)
_ON_BOOLEANS = {lib.SD_SUM: lib.SD_MAX, lib.SD_PROD: lib.SD_MIN}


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
        kind = code
        if dtype is source.dtype is bool_ and code in _ON_BOOLEANS:
            kind, work = _ON_BOOLEANS[code], bool_
        result = result_spec(name, out, dtype, reduced_shape(source.shape, axes, keepdims))
        return Plan(result, Launch(name, REDUCE, (result, source), kind, work._code, bits))

    keywords = ("axis", "keepdims", "dtype") if widen else ("axis", "keepdims")
    return Primitive(name, planner, keywords, listed=listed, rule=rule)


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
