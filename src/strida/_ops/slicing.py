"""Basic indexing: the views that integers, slices, None and `...` select."""

from __future__ import annotations

from strida._core.shapes import MAX_AXES
from strida._core.spec import PADDED
from strida._core.view import SelectingView

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._core.view import Selection
    from strida._types import Shape

BASIC_TYPES = frozenset((int, slice, type(None), type(...)))
_ORIGINS = [(0,) * count for count in range(MAX_AXES + 1)]


def position_in(name: str, index: int, axis: int, size: int) -> int:
    """An index in [0, size), where a negative one counts from the end."""
    if not -size <= index < size:
        raise IndexError(f"{name}: index {index} is out of bounds for axis {axis} with size {size}")
    return index + size if index < 0 else index


def unnamed_axes(name: str, shape: Shape, named: int, ellipses: int) -> int:
    """How many axes `...` stands for, when the other items of an index take `named` of them."""
    if named > len(shape):
        raise IndexError(f"{name}: too many indices: {named} for shape {shape}")
    if ellipses > 1:
        raise IndexError(f"{name}: an index can have only one `...`")
    return len(shape) - named


def _select(name: str, shape: Shape, index: Any) -> Selection:
    items = index if type(index) is tuple else (index,)
    named = ellipses = 0
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is not None:
            named += 1
    unnamed = unnamed_axes(name, shape, named, ellipses)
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
            starts.append(position_in(name, item, axis, shape[axis]))
    if len(axes) > MAX_AXES:
        raise IndexError(f"{name}: {len(axes)} axes are more than the limit of {MAX_AXES}")
    return starts, axes


basic_view = SelectingView("index", _select).apply


def view_at(x: Tensor, index: Any) -> Tensor | None:
    """The view that `index` selects, or None if it holds anything but the basic types.

    Integers only move the address, so a loop over them shares one cached layout.
    """
    if type(index) is not tuple:
        if type(index) is not int:
            return basic_view(x, index) if type(index) in BASIC_TYPES else None
        index = (index,)
    for item in index:
        if type(item) is not int:
            for other in index:
                if type(other) not in BASIC_TYPES:
                    return None
            return basic_view(x, index)
    spec = x._spec
    if len(index) > spec.ndim or spec.flags & PADDED or not spec.size:
        return basic_view(x, index)
    shape, strides, offset, axis = spec.shape, spec.strides, 0, 0
    for item in index:
        if not 0 <= item < shape[axis]:
            item = position_in("index", item, axis, shape[axis])
        offset += strides[axis] * item
        axis += 1
    view = basic_view(x, _ORIGINS[axis])
    view._address += offset
    return view
