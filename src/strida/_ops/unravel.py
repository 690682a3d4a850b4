"""From row-major positions to an index for each axis."""

from __future__ import annotations

from strida._core.dtype import bool_, int64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import Rule
from strida._core.shapes import as_shape
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._ops.join import stack
from strida._ops.reshape import reshape, try_reshape
from strida._ops.selection import as_index_tensor, extreme_outside
from strida._ops.views import moveaxis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall
    from strida._core.spec import Spec
    from strida._ops.selection import Selection
    from strida._types import Shape, ShapeLike, TensorLike


_UNRAVEL = Kernel("unravel_index")


def _plan_unravel(name: str, specs: Sequence[Spec], out: None, shape: Shape, caller: str) -> Plan:
    """For any other caller, positions are an index, and so may count from the end."""
    size, wraps = make_spec(name, bool_, shape).size, caller != name
    result = make_spec(name, int64, (len(shape), specs[0].size))

    def explain(operands: Sequence[Tensor]) -> Exception:
        bad = extreme_outside(operands[0], -size if wraps else 0, size)
        error = IndexError if wraps else ValueError
        return error(f"{caller}: index {bad} is out of bounds for size {size}")

    return Plan(result, Launch(name, _UNRAVEL, (result, *specs), wraps, *shape), (), explain)


def _spell_unravel(
    kernel: Callable[..., Any], operands: Sequence[Tensor], shape: Shape, caller: str
) -> Tensor:
    if caller == "unravel_index" and shape:
        return stack(kernel(*operands, shape))
    return _unravel(operands, (shape, caller))


def _batch_unravel(call: BatchedCall) -> Tensor:
    (positions,) = call.operands
    rows = _unravel.unary(reshape(positions, -1), call.params)
    return moveaxis(reshape(rows, (len(rows), *positions.shape)), 1, 0)


_unravel: Primitive = Primitive(
    "unravel_index", _plan_unravel, spell=_spell_unravel, rule=Rule(_batch_unravel)
)


def unraveled(name: str, positions: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    """`unravel_index` without its checks on arguments. Errors name the caller."""
    rows = _unravel.unary(reshape(positions, -1), (shape, name))
    return tuple(reshape(rows, (len(shape), *positions.shape)))


def flat_selection(name: str, x: Tensor, positions: Tensor) -> Selection:
    """The elements at these row-major positions, for `gathered` or `scattered`. It copies none."""
    if (vector := try_reshape(x, -1)) is not None:
        return vector, (positions,), (name, (0,), 0, (0,))
    axes = tuple(range(x.ndim))
    return x, unraveled(name, positions, x.shape), (name, axes, 0, axes)


def unravel_index(indices: TensorLike, shape: ShapeLike, order: str = "C") -> tuple[Tensor, ...]:
    """For each axis of `shape`, the index along it of the elements at these flat positions.

    Positions count in row-major order, or with `order="F"` in column-major order.
    """
    name = "unravel_index"
    if order not in ("C", "F"):
        raise ValueError(f"{name}: order must be 'C' or 'F', not {order!r}")
    positions, sizes = as_index_tensor(name, indices), as_shape(name, shape)
    if positions.dtype.kind not in "biu":
        raise TypeError(f"{name}: indices must be integers, not {positions.dtype}")
    if positions.ndim and not sizes:
        raise ValueError(f"{name}: shape () takes one index, not a tensor of {positions.shape}")
    step = 1 if order == "C" else -1
    return unraveled(name, positions, sizes[::step])[::step]
