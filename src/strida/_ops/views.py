"""Views that select and rearrange axes: permute, expand, shrink, flip, and their kin."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors
from strida._core.shapes import as_ints, as_shape, broadcast, normalize_axes, normalize_axis
from strida._core.spec import READONLY
from strida._core.view import SelectingView

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._core.view import Selection
    from strida._types import AxisLike, Shape, ShapeLike, TensorLike

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "expand_dims",
    "flip",
    "matrix_transpose",
    "moveaxis",
    "permute",
    "permute_dims",
    "squeeze",
    "swapaxes",
    "transpose",
]


def _whole_axes(shape: Shape, sources: Iterable[int | None]) -> Selection:
    """These axes at full length, with None for a new one of size 1."""
    return (), [(source, 1, 1 if source is None else shape[source]) for source in sources]


def _select_permute(name: str, shape: Shape, axes: Any) -> Selection:
    if axes is None:
        return _whole_axes(shape, reversed(range(len(shape))))
    if len(as_ints(name, axes, "an axis")) != len(shape):
        raise ValueError(f"{name}: axes {axes} do not match a tensor of shape {shape}")
    return _whole_axes(shape, normalize_axes(name, axes, len(shape)))


def _select_swap(name: str, shape: Shape, pair: tuple[Any, Any]) -> Selection:
    first, second = (normalize_axis(name, axis, len(shape)) for axis in pair)
    order = list(range(len(shape)))
    order[first], order[second] = second, first
    return _whole_axes(shape, order)


def _select_move(name: str, shape: Shape, pair: tuple[Any, Any]) -> Selection:
    sources, places = (
        normalize_axes(name, as_ints(name, axes, "an axis"), len(shape)) for axes in pair
    )
    if len(sources) != len(places):
        raise ValueError(f"{name}: source {pair[0]} and destination {pair[1]} differ in length")
    order = [axis for axis in range(len(shape)) if axis not in sources]
    for place, source in sorted(zip(places, sources, strict=True)):
        order.insert(place, source)
    return _whole_axes(shape, order)


def _select_expand(name: str, shape: Shape, target: Any) -> Selection:
    sizes = as_ints(name, target, "a size")
    extra = len(sizes) - len(shape)
    axes: list[tuple[int | None, int, int]] = [(None, 0, size) for size in sizes[: max(extra, 0)]]
    for axis, (own, size) in enumerate(zip(shape, sizes[max(extra, 0) :], strict=False)):
        axes.append((axis, 1, own) if size in (own, -1) else (None, 0, size if own == 1 else -1))
    if extra < 0 or any(length < 0 for _, _, length in axes):
        raise ValueError(f"{name}: cannot broadcast shape {shape} to {sizes}")
    return (), axes


def _select_shrink(name: str, shape: Shape, bounds: Any) -> Selection:
    if not isinstance(bounds, (tuple, list)) or len(bounds) != len(shape):
        raise ValueError(
            f"{name}: shape {shape} needs one (start, stop) or None per axis, not {bounds}"
        )
    starts, axes = [], []
    for axis, (size, bound) in enumerate(zip(shape, bounds, strict=True)):
        ends = (0, size) if bound is None else as_ints(name, bound, "a bound")
        if len(ends) != 2 or not 0 <= ends[0] <= ends[1] <= size:
            raise ValueError(
                f"{name}: bounds {bound} are out of range for axis {axis} of size {size}"
            )
        starts.append(ends[0])
        axes.append((axis, 1, ends[1] - ends[0]))
    return starts, axes


def _select_flip(name: str, shape: Shape, axis: Any) -> Selection:
    flipped = normalize_axes(name, axis, len(shape))
    starts = [size - 1 if axis in flipped else 0 for axis, size in enumerate(shape)]
    return starts, [(axis, -1 if axis in flipped else 1, size) for axis, size in enumerate(shape)]


def _select_squeeze(name: str, shape: Shape, axis: Any) -> Selection:
    if axis is None:
        axis = [axis for axis, size in enumerate(shape) if size == 1]
    dropped = normalize_axes(name, axis, len(shape))
    if any(shape[axis] != 1 for axis in dropped):
        raise ValueError(f"{name}: axis {axis} of shape {shape} does not have size 1")
    return _whole_axes(shape, [axis for axis in range(len(shape)) if axis not in dropped])


def _select_unsqueeze(name: str, shape: Shape, axis: Any) -> Selection:
    listed = as_ints(name, axis, "an axis")
    ndim = len(shape) + len(listed)
    added, own = normalize_axes(name, listed, ndim), iter(range(len(shape)))
    return _whole_axes(shape, [None if axis in added else next(own) for axis in range(ndim)])


permuted = SelectingView("permute", _select_permute).apply
swapped = SelectingView("swapaxes", _select_swap).apply
expanded = SelectingView("expand", _select_expand, READONLY).apply
_moved = SelectingView("moveaxis", _select_move).apply
_shrunk = SelectingView("shrink", _select_shrink).apply
_flipped = SelectingView("flip", _select_flip).apply
_squeezed = SelectingView("squeeze", _select_squeeze).apply
_unsqueezed = SelectingView("unsqueeze", _select_unsqueeze).apply


def unpacked(arguments: tuple[Any, ...]) -> Any:
    """Lets a method take `f(2, 3)` or `f((2, 3))`."""
    return arguments[0] if len(arguments) == 1 else arguments


def permute(x: TensorLike, /, *axes: AxisLike) -> Tensor:
    """A view whose axis `i` is axis `axes[i]` of `x`."""
    return permuted(as_tensor("permute", x), unpacked(axes))


def permute_dims(x: TensorLike, /, axes: AxisLike | None = None) -> Tensor:
    """A view whose axis `i` is axis `axes[i]` of `x`; by default the axes are reversed."""
    return permuted(as_tensor("permute_dims", x), axes)


def transpose(x: TensorLike, /, axes: AxisLike | None = None, other: int | None = None) -> Tensor:
    """A view with the axes reversed, or permuted by `axes`; `transpose(x, i, j)` swaps two."""
    x = as_tensor("transpose", x)
    return permuted(x, axes) if other is None else swapped(x, (axes, other))


def transpose_method(self: Tensor, /, *axes: AxisLike | None) -> Tensor:
    """A view with the axes reversed, or permuted by `axes`; `transpose(i, j)` swaps two.

    On a matrix `transpose(0, 1)` raises, since NumPy and PyTorch read it differently.
    """
    if len(axes) != 2:
        return permuted(self, unpacked(axes) if axes else None)
    if self._spec.ndim == 2 and [normalize_axis("transpose", axis, 2) for axis in axes] == [0, 1]:
        raise ValueError(
            f"transpose: {axes} on a 2-d tensor means no change in NumPy but a swap in PyTorch; "
            "say which with .T, swapaxes or permute"
        )
    return swapped(self, axes)


def swapaxes(x: TensorLike, /, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    return swapped(as_tensor("swapaxes", x), (axis1, axis2))


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """A view with the last two axes swapped."""
    x = as_tensor("matrix_transpose", x)
    if x._spec.ndim < 2:
        raise ValueError(f"matrix_transpose: shape {x.shape} has fewer than two axes")
    return swapped(x, (-2, -1))


def moveaxis(x: TensorLike, /, source: AxisLike, destination: AxisLike) -> Tensor:
    """A view with the axes `source` moved to `destination`, and the others in their order."""
    return _moved(as_tensor("moveaxis", x), (source, destination))


def expand(self: Tensor, /, *shape: ShapeLike) -> Tensor:
    """A read-only view that repeats axes of size 1 and adds leading ones; -1 keeps a size."""
    return expanded(self, unpacked(shape))


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """A read-only view of `x`, broadcast to `shape`."""
    return expanded(as_tensor("broadcast_to", x), as_shape("broadcast_to", shape))


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    return broadcast("broadcast_shapes", [as_shape("broadcast_shapes", shape) for shape in shapes])


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """Views of the tensors, broadcast against each other."""
    tensors = as_tensors("broadcast_arrays", *arrays)
    shape = broadcast("broadcast_arrays", [x.shape for x in tensors])
    return tuple(x if x.shape == shape else expanded(x, shape) for x in tensors)


def shrink(self: Tensor, /, bounds: Sequence[tuple[int, int] | None]) -> Tensor:
    """A view of one half-open `(start, stop)` of each axis, or all of it for None."""
    return _shrunk(self, bounds)


def window(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    """`shrink` along one axis."""
    bounds: list[tuple[int, int] | None] = [None] * x._spec.ndim
    bounds[axis] = (start, stop)
    return _shrunk(x, bounds)


def flip(x: TensorLike, /, axis: AxisLike | None = None) -> Tensor:
    """A view with one axis, several, or all of them reversed."""
    return _flipped(as_tensor("flip", x), axis)


def squeeze(x: TensorLike, /, axis: AxisLike | None = None) -> Tensor:
    """A view without the given axes of size 1, or without all such axes."""
    return _squeezed(as_tensor("squeeze", x), axis)


def expand_dims(x: TensorLike, /, axis: AxisLike = 0) -> Tensor:
    """A view with axes of size 1 at these positions of the result."""
    return _unsqueezed(as_tensor("expand_dims", x), axis)
