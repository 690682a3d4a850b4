"""Views: primitives that have no kernel, and give new specs for the same memory."""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.spec import ELEMENT_VIEW, META, PADDED, READONLY, make_spec
from strida._core.tensor import Tensor, blank_tensor, dense
from strida._core.thread import thread
from strida._core.trace import for_a_view
from strida._native import literal_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._types import Shape

    # Where each source axis starts, and for each axis of the result: the source axis that it walks
    # (None for a new one), its step and its length.
    Selection = tuple[Sequence[int], Sequence[tuple[int | None, int, int]]]


def view_spec(
    name: str, source: Spec, dtype: DType, shape: Shape, strides: Shape | None, flags: int = 0
) -> Spec:
    """The spec of a view, which keeps its source's device and cannot lift its read-only flag."""
    flags |= source.flags & (META | READONLY) | (0 if shape else ELEMENT_VIEW)
    return make_spec(name, dtype, shape, strides, flags)


class View:
    """A view whose `relayout(name, spec, argument)` gives the new spec and an offset in bytes.

    Results are cached by the raw argument, so `relayout` does all the checking.
    """

    def __init__(self, name: str, relayout: Callable[[str, Spec, Any], tuple[Spec, int]]):
        self.name = name
        self.relayout = relayout
        self.layouts: dict[tuple[Spec, bytes | None], tuple[Spec, int]] = new_cache()

    def apply(self, x: Tensor, argument: object = None) -> Tensor:
        """The view of `x`."""
        key = (x._spec, literal_key(argument))
        found = self.layouts.get(key)
        if found is None:
            if x._spec.flags & PADDED:
                return self.apply_to_padded(x, argument)
            found = self.relayout(self.name, x._spec, argument)
            if key[1] is not None:
                remember(self.layouts, key, found)
        view = blank_tensor(Tensor)
        view._spec, offset = found
        view._storage = storage = x._storage
        if storage._trace is not None and thread.paused >= 0:
            view._storage = for_a_view(storage)
        view._address = x._address + offset
        return view

    def apply_to_padded(self, x: Tensor, argument: object) -> Tensor:
        """A read-only view of a dense copy, for views that cannot carry margins."""
        copy = dense(x)
        copy._spec = copy._spec.with_flags(copy._spec.flags | READONLY)
        return self.apply(copy, argument)


class SelectingView(View):
    """A view in which each axis walks at most one of the source's.

    `select(name, shape, argument)` describes it as a `Selection`, which applies to the margins of
    a padded view as well as to strides.
    """

    def __init__(self, name: str, select: Callable[[str, Shape, Any], Selection], flags: int = 0):
        super().__init__(
            name,
            lambda name, spec, argument: selected_layout(
                name, spec, select(name, spec.shape, argument), flags
            ),
        )
        self.select = select

    def apply_to_padded(self, x: Tensor, argument: object) -> Tensor:
        """The same view of the core, within new margins."""
        return x._padding.select(self.name, self.select(self.name, x._spec.shape, argument))


def selected_layout(
    name: str, spec: Spec, selection: Selection, flags: int = 0
) -> tuple[Spec, int]:
    """The spec of a selection, and its offset in bytes."""
    starts, axes = selection
    steps = spec.strides
    shape, strides, offset = [], [], 0
    for source, step, length in axes:
        shape.append(length)
        strides.append(0 if source is None else steps[source] * step)
    for axis, start in enumerate(starts):
        offset += start * steps[axis]
    view = view_spec(name, spec, spec.dtype, tuple(shape), tuple(strides), flags)
    return view, offset if view.size else 0
