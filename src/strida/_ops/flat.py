"""`x.flat`: a tensor's elements in row-major order, as one axis."""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.dtype import bool_
from strida._core.tensor import Tensor
from strida._ops.advanced import normalized
from strida._ops.arithmetic import remainder
from strida._ops.indexing import getitem, setitem
from strida._ops.masks import true_positions
from strida._ops.ranges import arange
from strida._ops.reshape import flatten, reshape, try_reshape
from strida._ops.selection import as_values
from strida._ops.slicing import position_in
from strida._ops.unravel import unraveled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from strida._types import Shape, TensorLike


def _coordinates(position: int, shape: Shape) -> tuple[int, ...]:
    """The first one is not reduced, so the end of an iteration has coordinates too."""
    found = []
    for size in shape[:0:-1]:
        position, rest = divmod(position, size or 1)
        found.append(rest)
    return (position, *found[::-1]) if shape else ()


def _comparison(name: str) -> Callable[[FlatIterator, Any], Any]:
    def compare(self: FlatIterator, other: Any) -> Any:
        return getattr(self.copy(), name)(other.copy() if type(other) is FlatIterator else other)

    return compare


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

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")
    __hash__ = object.__hash__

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
        return base, unraveled("flat", item, base.shape)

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
