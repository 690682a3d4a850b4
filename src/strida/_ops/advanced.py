"""Advanced indexing: an index that holds tensors, as a basic view and a selection from it."""

from __future__ import annotations

from _operator import index as as_index

from strida._core.conversion import UnconvertibleError
from strida._core.dtype import bool_
from strida._core.spec import META
from strida._core.tensor import Tensor
from strida._ops.masks import fill_in_place, selected, true_indices
from strida._ops.reshape import reshape, try_reshape
from strida._ops.selection import (
    as_index_tensor,
    as_values,
    fitted,
    gathered,
    on_device_of,
    scattered,
)
from strida._ops.slicing import BASIC_TYPES, basic_view, unnamed_axes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._ops.selection import Site

_ALL = slice(None)
_VALID = "only integers, slices, `...`, None, and integer or boolean tensors are valid indices"


def _as_item(item: Any) -> Any:
    """An item that is neither basic nor a tensor, as an integer or a tensor."""
    if hasattr(item, "__index__") and not hasattr(item, "__len__") and type(item) is not bool:
        try:
            return as_index(item)
        except TypeError:
            pass
    try:
        if not isinstance(item, bytes):
            return as_index_tensor("index", item)
    except UnconvertibleError:
        pass
    raise IndexError(f"index: {_VALID}, not this {type(item).__name__}")


def normalized(index: Any) -> tuple[tuple[Any, ...], bool]:
    """The items of an index as basic types and tensors, and whether there are tensors among them.

    A 0-d integer tensor stands for a NumPy scalar, so in an otherwise basic index it gives a view.
    """
    items, scalars, is_advanced = [], False, False
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) not in BASIC_TYPES:
            given, item = item, item if isinstance(item, Tensor) else _as_item(item)
            if type(item) is not int:
                spec = item._spec
                if spec.dtype.kind not in "biu":
                    raise IndexError(f"index: {_VALID}, not {spec.dtype}")
                if spec.ndim or spec.dtype is bool_ or spec.flags & META or item is not given:
                    is_advanced = True
                else:
                    scalars = True
        items.append(item)
    if scalars and not is_advanced:
        items = [int(item) if isinstance(item, Tensor) else item for item in items]
    return tuple(items), is_advanced


def _check_mask(x: Tensor, mask: Tensor, first: int) -> None:
    for axis, size in enumerate(mask.shape, first):
        if size and size != x.shape[axis]:  # NumPy lets an empty axis pass
            raise IndexError(
                f"index: a boolean index of shape {mask.shape} does not match shape {x.shape}: "
                f"it has size {size} for axis {axis}, which has {x.shape[axis]}"
            )


class Advanced:
    """A normalized index, applied to `x` as far as a view goes.

    `parts` has each tensor of the index, with the first axis that it takes in `view` and in `x`.
    Their broadcast axes go to position `place` of the result: where they stood if they and the
    integers are all neighbours, and otherwise first.
    """

    __slots__ = ("parts", "place", "view")

    def __init__(self, x: Tensor, items: Sequence[Any]):
        named = ellipses = 0
        for item in items:
            if item is ...:
                ellipses += 1
            elif isinstance(item, Tensor) and item._spec.dtype is bool_:
                named += item._spec.ndim
            elif item is not None:
                named += 1
        unnamed = unnamed_axes("index", x._spec.shape, named, ellipses)

        self.parts: list[tuple[Tensor, int, int]] = []
        basic: list[Any] = []
        axis = own = 0  # the next axis of `x`, and of the view
        place, has_gap, is_whole = -1, False, True
        for item in items:
            if type(item) is int or isinstance(item, Tensor):
                place = own if place < 0 else 0 if has_gap else place
            else:
                has_gap = place >= 0
            if isinstance(item, Tensor):
                count = item._spec.ndim if item._spec.dtype is bool_ else 1
                if item._spec.dtype is bool_ and item._spec.shape != x.shape[axis : axis + count]:
                    _check_mask(x, item, axis)
                self.parts.append((item if count else reshape(item, 1), own, axis))
                basic += [_ALL] * count or [None]  # a 0-d mask selects from a new axis
                axis, own, is_whole = axis + count, own + (count or 1), is_whole and count > 0
                continue
            basic.append(item)
            if item is ...:
                axis, own = axis + unnamed, own + unnamed
                continue
            axis, own = axis + (item is not None), own + (type(item) is not int)
            is_whole = is_whole and type(item) is slice and item == _ALL
        self.place = place
        self.view = x if is_whole else basic_view(x, tuple(basic))

    def sole_mask(self) -> Tensor | None:
        """The mask, if it is the only tensor and has the very shape of its axes."""
        tensor, first, _ = self.parts[0]
        spec = tensor._spec
        if spec.dtype is not bool_ or len(self.parts) > 1:
            return None
        return tensor if spec.shape == self.view._spec.shape[first : first + spec.ndim] else None

    def selection(self, name: str) -> tuple[Tensor, list[Tensor], Site]:
        """The table, the integer indices and the site, for `gathered` or `scattered`."""
        view, parts, mask = self.view, self.parts, self.sole_mask()
        if (
            mask is not None and mask._spec.ndim > 1
        ):  # one list of positions is cheaper than several
            _, first, label = parts[0]
            shape = (*view.shape[:first], mask.size, *view.shape[first + mask.ndim :])
            if (joined := try_reshape(view, shape)) is not None:
                view, parts = joined, [(reshape(mask, -1), first, label)]
        indices, axes, labels = [], [], []
        for tensor, axis, label in parts:
            for index in true_indices(name, tensor) if tensor._spec.dtype is bool_ else (tensor,):
                indices.append(on_device_of(view, index))
                axes.append(axis)
                labels.append(label)
                axis, label = axis + 1, label + 1
        return view, indices, (name, tuple(axes), self.place, tuple(labels))

    def get(self) -> Tensor:
        """A copy of the selected elements."""
        mask = self.sole_mask()
        if mask is not None and mask._spec.ndim == self.view._spec.ndim:
            return selected("index", self.view, mask)
        return gathered(*self.selection("index"))

    def set(self, value: Any) -> None:
        """Writes `value`, broadcast and cast, to the selected elements."""
        values, mask = as_values("setitem", value, self.view), self.sole_mask()
        if mask is None or not self._fill(mask, values):
            table, indices, site = self.selection("setitem")
            scattered(table, values, indices, site, unique=mask is not None, in_place=True)

    def _fill(self, mask: Tensor, values: Tensor) -> bool:
        """Writes values that are the same for each true element, without counting those."""
        view, first, rank = self.view, self.parts[0][1], mask._spec.ndim
        after = view._spec.shape[first + rank :]
        if values._spec.ndim:
            window = [*view.shape[:first], *after]
            window.insert(self.place, 1)
            shape = [1] * (len(window) - values.ndim) + list(values.shape[-len(window) :])
            if shape.pop(self.place) != 1:
                return False
            fitted("setitem", values._spec, tuple(window))
            values = reshape(values, (*shape[:first], *[1] * rank, *shape[first:]))
        if after:
            mask = reshape(mask, (*mask._spec.shape, *[1] * len(after)))
        fill_in_place("setitem", view, mask, values)
        return True
