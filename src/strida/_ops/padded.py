"""Padded views: a strided core, margins on each axis, and a fill value. C never sees one."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.primitive import assign
from strida._core.shapes import normalize_axis
from strida._core.spec import META, PADDED, READONLY, make_spec, spec_in_order
from strida._core.tensor import dense, new_tensor, tensor_at
from strida._core.trace import plain
from strida._core.view import selected_layout
from strida._native import load_lists
from strida._ops.views import expanded, shrink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.dtype import DType
    from strida._core.tensor import Tensor
    from strida._core.view import Selection
    from strida._types import Order, TensorLike

    Margins = Sequence[tuple[int, int]]


class Padding:
    """What a padded tensor is made of."""

    __slots__ = ("core", "margins", "value")

    def __init__(self, core: Tensor, margins: Margins, value: complex):
        self.core = core
        self.margins = margins
        self.value = value

    def tensor(self, name: str) -> Tensor:
        """The read-only view."""
        core = self.core
        shape = tuple(n + sum(margin) for n, margin in zip(core.shape, self.margins, strict=True))
        if shape == core.shape:
            return expanded(core, shape)
        spec = make_spec(name, core.dtype, shape, None, core._spec.flags & META | PADDED | READONLY)
        view = tensor_at(spec, core._storage, core._address)
        view._padding = self
        return view

    def materialize(self) -> Tensor:
        """A dense, writable copy."""
        result, bounds = around(self.core, self.margins, "C")
        for axis, (before, after) in enumerate(self.margins):
            size = result.shape[axis]
            for side in ((0, before), (size - after, size)):
                if side[0] < side[1]:
                    rest = [None] * (result.ndim - axis - 1)
                    assign(shrink(result, [*bounds[:axis], side, *rest]), self.value)
        return result

    def select(self, name: str, selection: Selection) -> Tensor:
        """Applies a selection to the core and to the margins."""
        core = self.core
        given, axes = selection
        starts = [
            (given[axis] if given else 0) - margin[0] for axis, margin in enumerate(self.margins)
        ]
        walked = {source for source, _, _ in axes}
        if any(not 0 <= starts[a] < core.shape[a] for a in range(core.ndim) if a not in walked):
            fill = convert(name, self.value, core.dtype, core.device)  # all of it lies in a margin
            return expanded(fill, [length for _, _, length in axes])
        core_axes, margins = [], []
        for source, step, length in axes:
            first, end = 0, length
            if source is not None:
                first, end = _steps_inside(starts[source], step, length, core.shape[source])
                starts[source] += first * step
            core_axes.append((source, step if end - first > 1 else 1, end - first))
            margins.append((first, length - end))
        spec, offset = selected_layout(name, core._spec, (starts, core_axes))
        return Padding(
            tensor_at(spec, core._storage, core._address + offset), margins, self.value
        ).tensor(name)


def _steps_inside(start: int, step: int, length: int, size: int) -> tuple[int, int]:
    """The range of i in [0, length) for which `start + i * step` is in [0, size)."""
    if step < 0:
        start, step = size - 1 - start, -step
    first = min(max(-(start // step), 0), length)
    return first, min(max(-((start - size) // step), first), length)


def around(core: Tensor, margins: Margins, order: Order) -> tuple[Tensor, list[tuple[int, int]]]:
    """A new tensor that holds `core` within uninitialised margins, and the core's bounds in it."""
    bounds = [(before, before + n) for n, (before, _) in zip(core.shape, margins, strict=True)]
    shape = tuple(stop + after for (_, stop), (_, after) in zip(bounds, margins, strict=True))
    spec = spec_in_order("pad", core.dtype, shape, order, core._spec, core._spec.flags & META)
    result = new_tensor("pad", spec)
    assign(shrink(result, bounds), core)
    return result, bounds


def as_pairs(
    name: str, what: str, values: TensorLike, ndim: int, dtype: DType | None = None
) -> Tensor:
    """One value, one (before, after) pair, or a pair per axis, as a tensor of shape (ndim, 2)."""
    pairs = convert(name, values, dtype)
    if not ndim and not pairs.size:
        return convert(name, [(0, 0)])[:0]
    try:
        return expanded(pairs, (ndim, 2))
    except ValueError:
        raise ValueError(
            f"{name}: {what} of shape {pairs.shape} "
            f"gives no (before, after) pair for each of {ndim} axes"
        ) from None


def as_margins(name: str, width: TensorLike | dict[int, TensorLike], ndim: int) -> Margins:
    """Margins from the forms that `np.pad` takes."""
    if isinstance(width, dict):
        by_axis: list[tuple[int, int]] = [(0, 0)] * ndim
        for axis, pair in width.items():
            (by_axis[normalize_axis(name, axis, ndim)],) = as_margins(name, pair, 1)
        return by_axis
    pairs = as_pairs(name, "a width", width, ndim)
    if pairs.dtype.kind not in "iu":
        raise TypeError(f"{name}: widths must be integers, not {pairs.dtype}")
    margins = [(before, after) for before, after in pairs.tolist()]
    if any(min(margin) < 0 for margin in margins):
        raise ValueError(f"{name}: widths cannot be negative: {margins}")
    return margins


def pad_view(self: Tensor, /, width: TensorLike, value: TensorLike = 0) -> Tensor:
    """A read-only view with margins of `value`; `width` is as in `strida.pad`.

    It allocates nothing, and sees later writes to this tensor.
    """
    margins = as_margins("pad", width, self.ndim)
    if as_tensor("pad", value).ndim:
        raise ValueError("pad: a padded view takes one value; strida.pad takes one per side")
    stored = plain("pad", convert("pad", value, self.dtype, "cpu"), exported=True)
    fill = load_lists(stored._address, stored._spec.packed)
    if self._spec.flags & PADDED:
        inner = self._padding
        if repr(inner.value) == repr(fill):  # unlike ==, this matches NaN and tells 0.0 from -0.0
            joined = [(a + c, b + d) for (a, b), (c, d) in zip(inner.margins, margins, strict=True)]
            return Padding(inner.core, joined, fill).tensor("pad")
    return Padding(shrink(dense(self), [None] * self.ndim), margins, fill).tensor("pad")
