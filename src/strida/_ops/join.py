"""Joining tensors."""

from __future__ import annotations

from strida._core.conversion import as_tensors
from strida._core.dtype import DType
from strida._core.plan import Plan, copy_launch
from strida._core.primitive import Primitive, deliver, spec_of_out
from strida._core.promotion import check_cast, common_dtype
from strida._core.rule import Linear
from strida._core.shapes import as_int, normalize_axis
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._ops.reshape import reshape
from strida._ops.views import expand_dims, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.plan import Launch
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._types import DTypeLike, TensorLike

__all__ = ["concat", "stack"]


_ONLY_TENSORS = {Tensor}
_MANY = 16


def _plan_concat(
    name: str, specs: Sequence[Spec], out: None, axis: int, dtype: DType | None
) -> Plan:
    first = specs[0].shape
    if not first:
        raise ValueError(f"{name}: 0-d tensors have no axis to be joined along; use stack")
    axis = normalize_axis(name, axis, len(first))
    before, after, length = first[:axis], first[axis + 1 :], 0
    for number, spec in enumerate(specs):
        if spec.shape != first and (
            spec.ndim != len(first)
            or spec.shape[:axis] != before
            or spec.shape[axis + 1 :] != after
        ):
            raise ValueError(
                f"{name}: shapes must match except along axis {axis}, "
                f"but tensor 0 has {first} and tensor {number} has {spec.shape}"
            )
        length += spec.shape[axis]
    result = make_spec(name, dtype or common_dtype(specs), (*before, length, *after))
    launches: dict[Spec, Launch] = {}
    steps, offset = [], 0
    for number, spec in enumerate(specs, 1):
        if spec not in launches:
            launches[spec] = copy_launch(
                name, make_spec(name, result.dtype, spec.shape, result.strides), spec
            )
        steps.append((launches[spec], ((0, offset), (number, 0))))
        offset += spec.shape[axis] * result.strides[axis]
    return Plan(result, steps)


def _spell_concat(
    kernel: Callable[..., Any], tensors: Sequence[Tensor], axis: int, dtype: DType | None
) -> Any:
    return kernel(list(tensors), axis=axis, **({} if dtype is None else {"dtype": dtype}))


def _batch_concat(call: BatchedCall) -> Tensor:
    axis, dtype = call.params
    operands = [call.operand(number, repeat=True) for number in range(len(call.operands))]
    return call.primitive(operands, (call.axis(axis), dtype))


def _part_of(call: Call, number: int, g: Tensor) -> Tensor:
    axis = call.params[0]
    if call.memo is None:
        call.memo = [0]
        for x in call.operands:
            call.memo.append(call.memo[-1] + x.shape[axis])
    return window(g, axis, call.memo[number], call.memo[number + 1])


_concat = Primitive(
    "concat", _plan_concat, spell=_spell_concat, rule=Linear(_batch_concat, _part_of)
)


def tensor_list(name: str, arrays: Sequence[TensorLike] | Tensor) -> list[Tensor]:
    """A sequence argument of at least one tensor."""
    is_listed = hasattr(type(arrays), "__getitem__") and hasattr(type(arrays), "__len__")
    if not is_listed or getattr(arrays, "ndim", 1) == 0:
        raise TypeError(f"{name}: expected a sequence of tensors, not a {type(arrays).__name__}")
    if not len(arrays):
        raise ValueError(f"{name}: need at least one tensor")
    is_plain = isinstance(arrays, (list, tuple)) and set(map(type, arrays)) == _ONLY_TENSORS
    return list(arrays) if is_plain else as_tensors(name, *arrays)  # type: ignore[arg-type]


def concat(
    arrays: Sequence[TensorLike] | Tensor,
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Tensor:
    """The tensors joined along an existing axis; with `axis=None`, flattened first."""
    is_plain = type(axis) is int and out is None and dtype is None and casting == "same_kind"
    if is_plain and isinstance(arrays, (list, tuple)) and set(map(type, arrays)) == _ONLY_TENSORS:
        return _concat(tuple(arrays), (axis, None))
    tensors = tensor_list("concat", arrays)
    if axis is None:
        tensors, axis = [reshape(x, -1) for x in tensors], 0
    if out is not None and dtype is not None:
        raise TypeError("concat: pass out or dtype, but not both")
    target = (
        spec_of_out("concat", out).dtype
        if out is not None
        else None
        if dtype is None
        else DType(dtype)
    )
    if target is not None or casting != "same_kind":
        for source in {x.dtype for x in tensors}:
            check_cast("concat", source, target or common_dtype(x._spec for x in tensors), casting)
    return deliver("concat", _concat(tensors, (as_int("concat", axis, "an axis"), target)), out)


def stack(
    arrays: Sequence[TensorLike] | Tensor,
    /,
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    tensors = tensor_list("stack", arrays)
    shape = tensors[0].shape
    for number, x in enumerate(tensors):
        if x._spec.shape != shape:
            raise ValueError(
                f"stack: shapes must match, but tensor 0 has {shape} "
                f"and tensor {number} has {x.shape}"
            )
    axis = normalize_axis("stack", axis, len(shape) + 1)
    if len(tensors) >= _MANY and axis < len(shape) and out is None:  # spares a view of each
        joined = concat(tensors, axis, dtype=dtype, casting=casting)
        return reshape(joined, (*shape[:axis], len(tensors), *shape[axis:]))
    return concat([expand_dims(x, axis) for x in tensors], axis, out, dtype=dtype, casting=casting)
