"""Repeating elements."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import int64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import Linear
from strida._core.shapes import normalize_axis
from strida._core.spec import make_spec
from strida._ops.copying import copied
from strida._ops.creation import empty
from strida._ops.ranges import arange
from strida._ops.replacing import replaced
from strida._ops.reshape import reshape
from strida._ops.selection import as_index_tensor, gathered, on_device_of, scattered
from strida._ops.values import readable
from strida._ops.views import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.rule import BatchedCall, Call, Update
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

_REPEAT = Kernel("repeat")


def _plan_repeat(name: str, specs: Sequence[Spec], out: None, total: int) -> Plan:
    """For a vector, and an int64 count for each of its elements."""
    result = make_spec(name, specs[0].dtype, (total,))
    message = f"{name}: the counts changed while they were being read"
    return Plan(result, Launch(name, _REPEAT, (result, *specs)), (), lambda _: ValueError(message))


def _sources(counts: Tensor, total: int) -> Tensor:
    """For each place in the result, the one that it copies."""
    return _repeat.binary(arange(len(counts), device=counts.device), counts, (total,))


def _unevenly(x: Tensor, counts: Tensor, total: int, axis: int) -> Tensor:
    positions = on_device_of(x, _sources(counts, total))
    return gathered(x, (positions,), ("repeat", (axis,), axis, (axis,)))


def _batch_repeat(call: BatchedCall) -> Tensor:
    """The counts have been read, so all examples share them."""
    x, counts = call.operands
    return _unevenly(x, counts, call.params[0], 1)


def _add_copies(call: Call, number: int, g: Tensor) -> Update:
    positions, site = _sources(call.operands[1], *call.params), ("repeat", (0,), 0, (0,))
    return lambda total: scattered(total, g, (positions,), site, "add", in_place=True)


_repeat: Primitive = Primitive(
    "repeat",
    _plan_repeat,
    spell=lambda kernel, xs, total: kernel(*xs),
    rule=Linear(_batch_repeat, _add_copies, 1),
)


def _evenly(x: Tensor, count: int, axis: int) -> Tensor:
    if count < 0:
        raise ValueError(f"repeat: a count cannot be negative: {count}")
    if _repeat.replacements and (result := replaced(_repeat, x, count, axis=axis)) is not None:
        return result
    shape = (*x.shape[:axis], x.shape[axis] * count, *x.shape[axis + 1 :])
    if not make_spec("repeat", x.dtype, shape).size:
        return empty(shape, x.dtype, device=x.device)
    before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
    repeated = expanded(reshape(x, (*before, 1, *after)), (*before, count, *after))
    return reshape(copied(repeated), shape)


def _total(counts: Tensor) -> int:
    if (least := int(counts.min(initial=0))) < 0:
        raise ValueError(f"repeat: a count cannot be negative: {least}")
    if int(counts.max(initial=0)) * counts.size >> 63 and counts.sum(dtype=float) >= 2.0**62:
        raise ValueError("repeat: the counts add up to a tensor that is too big to address")
    return int(counts.sum())


def repeat(x: TensorLike, /, repeats: TensorLike, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or by default each element of flattened `x`, several times over.

    `repeats` is one count for all, or one for each.
    """
    x = as_tensor("repeat", x)
    if axis is None or not x.ndim:
        x, axis = reshape(x, -1), 0 if axis is None else axis
    axis = normalize_axis("repeat", axis, x.ndim)
    if type(repeats) is int:
        return _evenly(x, repeats, axis)
    counts, length = readable("repeat", as_index_tensor("repeat", repeats)), x.shape[axis]
    if counts.dtype.kind not in "biu":
        raise TypeError(f"repeat: counts must be integers, not {counts.dtype}")
    if counts.shape in ((), (1,)):
        return _evenly(x, int(counts.item()), axis)
    if counts.shape != (length,):
        raise ValueError(
            f"repeat: counts of shape {counts.shape} do not fit axis {axis} of shape {x.shape}"
        )
    counts = convert("repeat", counts, int64)
    total = _total(counts)
    if (result := replaced(_repeat, x, counts, axis=axis)) is not None:
        return result
    if x.ndim == 1:
        return _repeat.binary(x, on_device_of(x, counts), (total,))
    return _unevenly(x, counts, total, axis)
