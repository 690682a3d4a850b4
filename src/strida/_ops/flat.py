"""Row-major positions: `unravel_index`, and `x.flat`."""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.dtype import bool_, int64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import Rule
from strida._core.shapes import as_shape
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._ops.advanced import normalized
from strida._ops.arithmetic import remainder
from strida._ops.indexing import getitem, setitem
from strida._ops.join import stack
from strida._ops.masks import true_positions
from strida._ops.ranges import arange
from strida._ops.reshape import flatten, reshape, try_reshape
from strida._ops.selection import as_index_tensor, as_values, extreme_outside
from strida._ops.slicing import position_in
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


def _unraveled(name: str, positions: Tensor, shape: Shape) -> tuple[Tensor, ...]:
    rows = _unravel.unary(reshape(positions, -1), (shape, name))
    return tuple(reshape(rows, (len(shape), *positions.shape)))


def flat_selection(name: str, x: Tensor, positions: Tensor) -> Selection:
    """The elements at these row-major positions, for `gathered` or `scattered`. It copies none."""
    if (vector := try_reshape(x, -1)) is not None:
        return vector, (positions,), (name, (0,), 0, (0,))
    axes = tuple(range(x.ndim))
    return x, _unraveled(name, positions, x.shape), (name, axes, 0, axes)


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
    return _unraveled(name, positions, sizes[::step])[::step]


def _coordinates(position: int, shape: Shape) -> tuple[int, ...]:
    """The first one is not reduced, so the end of an iteration has coordinates too."""
    found = []
    for size in shape[:0:-1]:
        position, rest = divmod(position, size or 1)
        found.append(rest)
    return (position, *found[::-1]) if shape else ()


class FlatIterator:
    """A tensor's elements in row-major order, to iterate over and to index as one axis."""

    __slots__ = ("_base", "_position", "_vector")

    def __init__(self, base: Tensor):
        self._base = base
        self._vector = try_reshape(base, -1)
        self._position = 0

    @property
    def base(self) -> Tensor:
        """The tensor."""
        return self._base

    @property
    def index(self) -> int:
        """The position of the next element."""
        return self._position

    @property
    def coords(self) -> tuple[int, ...]:
        """The index in `base` of the next element."""
        return _coordinates(self._position, self._base.shape)

    def copy(self) -> Tensor:
        """The elements as a new vector."""
        return flatten(self._base)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        vector = self.copy()
        return {**vector.__array_interface__, "data": vector.storage}  # which keeps it alive

    def __len__(self) -> int:
        return self._base.size

    def __iter__(self) -> FlatIterator:
        return self

    def __next__(self) -> Tensor:
        if self._position >= self._base.size:
            raise StopIteration
        self._position += 1
        return self[self._position - 1]

    def _item(self, index: Any) -> int | slice | Tensor:
        """The one item of an index."""
        items = normalized(index)[0]
        if len(items) > 1:
            raise IndexError(f"flat: too many indices: {len(items)} for one axis")
        item: int | slice | Tensor | None = (
            items[0] if items and items[0] is not ... else slice(None)
        )
        if item is None:
            raise IndexError("flat: None is not a valid index")
        if isinstance(item, Tensor) and item.dtype is bool_ and item.shape != (len(self),):
            raise IndexError(
                f"flat: a boolean index of shape {item.shape} does not match size {len(self)}"
            )
        return position_in("flat", item, 0, len(self)) if isinstance(item, int) else item

    def _locate(self, item: int | slice | Tensor) -> tuple[Tensor, Any]:
        """A tensor, and an index into it that selects the same elements."""
        base = self._base
        if self._vector is not None:
            return self._vector, item
        if isinstance(item, int):
            return base, _coordinates(item, base.shape)
        if isinstance(item, slice):
            steps = range(base.size)[item]
            stride = steps.step if len(steps) > 1 else 1
            item = arange(len(steps), device=base.device) * stride + steps.start
        elif item.dtype is bool_:
            return base, reshape(item, base.shape)
        return base, _unraveled("flat", item, base.shape)

    def __getitem__(self, index: Any) -> Tensor:
        item = self._item(index)
        result = getitem(*self._locate(item))
        is_view = isinstance(item, slice) and self._vector is not None
        return convert("flat", result, copy=True) if is_view else result

    def __setitem__(self, index: Any, value: TensorLike) -> None:
        """As in NumPy, the values are flattened, and repeated or cut short to fit."""
        item, values = self._item(index), reshape(as_values("flat", value, self._base), -1)
        if values.size == 1:
            setitem(*self._locate(item), reshape(values, ()))
            return
        if isinstance(item, int) or (isinstance(item, Tensor) and not item.ndim):
            raise ValueError(f"flat: cannot set one element to {values.size} values")
        if not values.size:
            return
        if isinstance(item, Tensor):
            item = true_positions("flat", item) if item.dtype is bool_ else reshape(item, -1)
        count = len(range(len(self))[item] if isinstance(item, slice) else item)
        if count > values.size:
            values = values[remainder(arange(count, device=values.device), values.size)]
        setitem(*self._locate(item), values[:count])


def flat(x: Tensor, /) -> FlatIterator:
    """The elements in row-major order, to iterate over, and to get and set as one axis."""
    return FlatIterator(x)
