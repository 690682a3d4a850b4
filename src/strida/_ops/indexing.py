"""Basic indexing: integers, slices, None and `...`."""

from __future__ import annotations

from _operator import index as as_index

from strida._core.conversion import convert
from strida._core.primitive import assign
from strida._core.spec import PADDED, WEAK_SPECS
from strida._core.tensor import Tensor
from strida._core.view import SelectingView
from strida._ops.copying import copied

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from strida._core.view import Selection
    from strida._types import Shape, TensorLike


def _position(item: Any, axis: int, size: int) -> int:
    try:
        if type(item) is bool:
            raise TypeError
        position = as_index(item)
    except TypeError:
        raise IndexError(
            "index: only integers, slices, `...` and None are valid indices, "
            f"not {type(item).__name__}"
        ) from None
    if not -size <= position < size:
        raise IndexError(f"index: {position} is out of bounds for axis {axis} with size {size}")
    return position + size if position < 0 else position


def _select(name: str, shape: Shape, index: Any) -> Selection:
    items = index if isinstance(index, tuple) else (index,)
    unnamed, ellipses = len(shape), 0
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is not None:
            unnamed -= 1
    if unnamed < 0:
        raise IndexError(f"{name}: too many indices: {len(shape) - unnamed} for shape {shape}")
    if ellipses > 1:
        raise IndexError(f"{name}: an index can have only one `...`")
    starts: list[int] = []
    axes: list[tuple[int | None, int, int]] = []
    for item in items if ellipses or not unnamed else (*items, ...):
        axis = len(starts)
        if type(item) is slice:
            try:
                start, stop, step = item.indices(shape[axis])
            except (TypeError, ValueError) as error:
                raise type(error)(f"{name}: {item}: {error}") from None
            length = len(range(start, stop, step))
            starts.append(start)
            axes.append((axis, step if length > 1 or step == -1 else 1, length))
        elif item is None:
            axes.append((None, 1, 1))
        elif item is ...:
            for skipped in range(axis, axis + unnamed):
                starts.append(0)
                axes.append((skipped, 1, shape[skipped]))
        else:
            starts.append(_position(item, axis, shape[axis]))
    return starts, axes


_indexed = SelectingView("index", _select).apply


def _view(x: Tensor, index: Any) -> Tensor:
    """Integers only move the address, so a loop over them shares one cached layout."""
    spec = x._spec
    if type(index) is int:
        index = (index,)
    if type(index) is not tuple or len(index) > spec.ndim or spec.flags & PADDED or not spec.size:
        return _indexed(x, index)
    offset = axis = 0
    for item in index:
        if type(item) is not int:
            return _indexed(x, index)
        size = spec.shape[axis]
        offset += spec.strides[axis] * (item if 0 <= item < size else _position(item, axis, size))
        axis += 1
    view = _indexed(x, (0,) * axis)
    view._address += offset
    return view


def getitem(self: Tensor, index: Any, /) -> Tensor:
    """A view; or, if integers pick one element, a 0-d copy of it."""
    view = _view(self, index)
    if (
        view._spec.ndim
        or index is ...
        or (isinstance(index, tuple) and any(i is ... for i in index))
    ):
        return view
    return copied(view)


def setitem(self: Tensor, index: Any, value: TensorLike, /) -> None:
    """Writes `value`, broadcast and cast, to the elements that `index` selects."""
    view = _view(self, index)
    source: Any = value
    if not isinstance(value, Tensor) and type(value) not in WEAK_SPECS:
        source = convert("setitem", value, view.dtype)
    assign(view, source)


def iterate(self: Tensor, /) -> Iterator[Tensor]:
    """The subtensors along the first axis."""
    if not self._spec.ndim:
        raise TypeError("iter: a 0-d tensor has no axis to iterate over")
    return (getitem(self, position) for position in range(self._spec.shape[0]))
