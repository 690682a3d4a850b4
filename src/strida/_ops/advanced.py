"""Advanced indexing: an index that holds tensors, as a basic view and a selection from it."""

from __future__ import annotations

from _operator import index as as_index

from strida._core.cache import new_cache, remember
from strida._core.conversion import UnconvertibleError
from strida._core.dtype import bool_
from strida._core.recording import varies
from strida._core.spec import META
from strida._core.tensor import Tensor
from strida._core.trace import trace_of
from strida._native import literal_key
from strida._ops.masks import fill_in_place, selected, true_indices, true_positions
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

    from strida._ops.selection import Selection
    from strida._types import TensorLike

_ALL = slice(None)
_VALID = "only integers, slices, `...`, None, and integer or boolean tensors are valid indices"

_patterns: dict[tuple[Any, ...], Pattern] = new_cache()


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
    Under `vmap` and `jit` it may have no one value, and then it stays a tensor.
    """
    items, scalars, is_advanced = [], False, False
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) not in BASIC_TYPES:
            given, item = item, item if isinstance(item, Tensor) else _as_item(item)
            if type(item) is not int:
                spec = item._spec
                if spec.dtype.kind not in "biu":
                    raise IndexError(f"index: {_VALID}, not {spec.dtype}")
                if (
                    spec.ndim
                    or spec.dtype is bool_
                    or spec.flags & META
                    or item is not given
                    or (item._storage._trace and trace_of("index", item))
                    or varies(item)
                ):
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


class Pattern:
    """All that a normalized index means for a tensor of some shape, whatever its tensors hold.

    `basic` selects a view (None for the whole), of which the tensors index `axes`; `labels` are
    their numbers in `x`. The tensors' broadcast axes go to position `place` of the result: where
    they stood if they and the integers are all neighbours, and otherwise first.
    """

    __slots__ = ("axes", "basic", "has_masks", "is_one_mask", "labels", "place")

    def __init__(self, x: Tensor, items: Sequence[Any]):
        tensors = [item for item in items if isinstance(item, Tensor)]
        masks = [tensor for tensor in tensors if tensor._spec.dtype is bool_]
        named = sum(item is not None and item is not ... for item in items)
        named += sum(mask._spec.ndim - 1 for mask in masks)
        unnamed = unnamed_axes("index", x.shape, named, sum(item is ... for item in items))
        self.has_masks, self.is_one_mask = bool(masks), len(masks) == len(tensors) == 1
        self.axes: tuple[int, ...] = ()
        self.labels: tuple[int, ...] = ()

        basic: list[Any] = []
        axis = own = 0  # the next axis of `x`, and of the view
        place, has_gap = -1, False
        for item in items:
            if type(item) is int or isinstance(item, Tensor):
                place = own if place < 0 else 0 if has_gap else place
            else:
                has_gap = place >= 0
            if isinstance(item, Tensor):
                taken = item.ndim if item.dtype is bool_ else 1
                if item.dtype is bool_ and item.shape != x.shape[axis : axis + taken]:
                    _check_mask(x, item, axis)
                    self.is_one_mask = False
                basic += [_ALL] * taken or [None]  # a 0-d mask selects from a new axis
                kept = taken or 1
                self.axes += tuple(range(own, own + kept))
                self.labels += tuple(range(axis, axis + kept))
            else:
                basic.append(item)
                taken = unnamed if item is ... else item is not None
                kept = unnamed if item is ... else type(item) is not int
            axis, own = axis + taken, own + kept
        self.place = place
        self.basic = None if all(item is ... or item == _ALL for item in basic) else tuple(basic)

    def selection(self, name: str, view: Tensor, tensors: Sequence[Tensor]) -> Selection:
        """The table, the integer indices and the site, for `gathered` or `scattered`."""
        axes, labels = self.axes, self.labels
        if self.is_one_mask:  # one list of positions is cheaper than one for each axis
            joined: Tensor | None = view
            if len(axes) > 1:
                shape = view._spec.shape
                joined = try_reshape(
                    view, (*shape[: axes[0]], tensors[0].size, *shape[axes[-1] + 1 :])
                )
            if joined is not None:
                positions = on_device_of(view, true_positions(name, tensors[0]))
                return joined, (positions,), (name, axes[:1], self.place, labels[:1])
        if self.has_masks:
            tensors = [index for tensor in tensors for index in _as_integers(name, tensor)]
        if view._spec.flags & META:
            tensors = [on_device_of(view, tensor) for tensor in tensors]
        return view, tensors, (name, axes, self.place, labels)

    def fill(self, view: Tensor, mask: Tensor, values: Tensor) -> bool:
        """Writes values that are the same for each true element, without counting those."""
        first, rank = self.axes[0], len(self.axes)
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
            mask = reshape(mask, mask._spec.shape + (1,) * len(after))
        fill_in_place("setitem", view, mask, values)
        return True

    def fill_at_scalars(self, view: Tensor, tensors: Sequence[Tensor], value: Tensor) -> bool:
        """`fill` with one value, if the tensors are a batched mask and 0-d integers."""
        masks = [number for number, tensor in enumerate(tensors) if tensor._spec.dtype is bool_]
        first, mask = masks[0], tensors[masks[0]]
        scalars = [*tensors[:first], *tensors[first + 1 :]]
        if not mask._storage._trace or not mask.size or len(masks) > 1:
            return False
        if any(scalar.ndim for scalar in scalars):
            return False
        end = first + (mask.ndim or 1)
        axes, labels = (each[:first] + each[end:] for each in (self.axes, self.labels))
        site = ("setitem", axes, 0, labels)
        part = gathered(view, scalars, site)
        after = part.ndim - (self.axes[first] - first) - mask.ndim
        fill_in_place("setitem", part, reshape(mask, mask.shape + (1,) * after), value)
        scattered(view, part, scalars, site, unique=True, in_place=True)
        return True


def _as_integers(name: str, tensor: Tensor) -> Sequence[Tensor]:
    if tensor._spec.dtype is not bool_:
        return (tensor,)
    return true_indices(name, tensor) if tensor._spec.ndim else (true_positions(name, tensor),)


def parsed(x: Tensor, items: Sequence[Any]) -> tuple[Pattern, Tensor, list[Tensor]]:
    """The pattern of a normalized index, the view of `x` that it selects, and its tensors."""
    literals, tensors = [], []
    key: list[Any] = [x._spec, None]
    for item in items:
        if isinstance(item, Tensor):
            tensors.append(item)
            key.append(item._spec)
            item = ()
        literals.append(item)
    key[1] = literal_key(literals)
    pattern = _patterns.get(tuple(key))
    if pattern is None:
        pattern = Pattern(x, items)
        if key[1] is not None:
            remember(_patterns, tuple(key), pattern)
    return pattern, x if pattern.basic is None else basic_view(x, pattern.basic), tensors


def get_advanced(x: Tensor, items: Sequence[Any]) -> Tensor:
    """A copy of the elements that a normalized index selects."""
    pattern, view, tensors = parsed(x, items)
    if pattern.is_one_mask and tensors[0]._spec.ndim == view._spec.ndim:
        return selected("index", view, tensors[0])
    return gathered(*pattern.selection("index", view, tensors))


def set_advanced(x: Tensor, items: Sequence[Any], value: TensorLike) -> None:
    """Writes `value`, broadcast and cast, to the elements that a normalized index selects."""
    pattern, view, tensors = parsed(x, items)
    values = as_values("setitem", value, x)
    if pattern.is_one_mask:
        if values._spec.ndim > 1 and len(items) == 1 and tensors[0].ndim == x.ndim:
            raise TypeError(
                f"setitem: a mask over all axes takes 0-d or 1-d values, not shape {values.shape}"
            )
        if pattern.fill(view, tensors[0], values):
            return
    elif (
        pattern.has_masks
        and not values._spec.ndim
        and pattern.fill_at_scalars(view, tensors, values)
    ):
        return
    table, indices, site = pattern.selection("setitem", view, tensors)
    scattered(table, values, indices, site, unique=pattern.is_one_mask, in_place=True)
