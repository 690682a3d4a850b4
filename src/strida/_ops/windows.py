"""Views with strides of their own making: diagonals, sliding windows and `as_strided`."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.foreign import check_within, strided_spec
from strida._core.shapes import as_int, as_ints, normalize_axis
from strida._core.spec import READONLY
from strida._core.view import View, view_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import AxisLike, DTypeLike, ShapeLike, TensorLike

__all__ = ["as_strided", "diagonal", "sliding_window_view", "trace"]


def _relayout_diagonal(name: str, spec: Spec, arguments: Any) -> tuple[Spec, int]:
    offset, *axes, flags = arguments
    if spec.ndim < 2:
        raise ValueError(f"{name}: shape {spec.shape} has fewer than two axes")
    down, across = (normalize_axis(name, axis, spec.ndim) for axis in axes)
    if down == across:
        raise ValueError(f"{name}: axis1 and axis2 are both {down}")
    offset = as_int(name, offset, "offset")
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(spec.shape[down] - row, spec.shape[across] - column), 0)
    others = [axis for axis in range(spec.ndim) if axis not in (down, across)]
    shape = (*[spec.shape[axis] for axis in others], length)
    strides = (*[spec.strides[axis] for axis in others], spec.strides[down] + spec.strides[across])
    view = view_spec(name, spec, spec.dtype, shape, strides, flags)
    return view, row * spec.strides[down] + column * spec.strides[across] if view.size else 0


def _relayout_windows(name: str, spec: Spec, arguments: Any) -> tuple[Spec, int]:
    window_shape, axis, flags = arguments
    sizes = as_ints(name, window_shape, "a size")
    axes = range(spec.ndim) if axis is None else as_ints(name, axis, "an axis")
    if len(sizes) != len(axes):
        raise ValueError(f"{name}: window_shape {sizes} needs one size for each of axes {[*axes]}")
    shape, strides = list(spec.shape), list(spec.strides)
    for number, size in zip(axes, sizes, strict=True):
        number = normalize_axis(name, number, spec.ndim)
        if not 0 <= size <= shape[number]:
            raise ValueError(f"{name}: a window of {sizes} does not fit shape {spec.shape}")
        shape[number] -= size - 1
        strides.append(strides[number])
    return view_spec(name, spec, spec.dtype, (*shape, *sizes), tuple(strides), flags), 0


def _relayout_strided(name: str, spec: Spec, arguments: Any) -> tuple[Spec, int]:
    shape, strides, offset, flags = arguments
    wanted = strided_spec(name, spec.dtype, spec.shape if shape is None else shape, strides)
    if strides is None and (shape is None or (not spec.is_c and wanted.ndim == spec.ndim)):
        wanted = strided_spec(name, spec.dtype, wanted.shape, spec.strides)  # as in NumPy
    view = view_spec(name, spec, spec.dtype, wanted.shape, wanted.strides, flags)
    return view, as_int(name, offset, "offset")


_diagonal = View("diagonal", _relayout_diagonal).apply
_windows = View("sliding_window_view", _relayout_windows).apply
_strided = View("as_strided", _relayout_strided).apply


def writable_diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """`diagonal`, for those who fill it."""
    return _diagonal(x, (offset, axis1, axis2, 0))


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A read-only view without the two axes, and with their diagonal as its last axis.

    A positive `offset` picks a diagonal above the main one.
    """
    return _diagonal(as_tensor("diagonal", x), (offset, axis1, axis2, READONLY))


def trace(
    x: TensorLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum along a diagonal."""
    return diagonal(as_tensor("trace", x), offset, axis1, axis2).sum(-1, dtype, out)


def sliding_window_view(
    x: TensorLike,
    /,
    window_shape: ShapeLike,
    axis: AxisLike | None = None,
    *,
    writeable: bool = False,
) -> Tensor:
    """A view of every window along `axis` (all by default), with the window's axes last."""
    x = as_tensor("sliding_window_view", x)
    return _windows(x, (window_shape, axis, 0 if writeable else READONLY))


def as_strided(
    x: TensorLike,
    /,
    shape: ShapeLike | None = None,
    strides: ShapeLike | None = None,
    *,
    offset: int = 0,
    writeable: bool = True,
) -> Tensor:
    """Any view of the storage of `x`, starting `offset` bytes after its first element.

    `strides` count bytes. A view that would reach outside the storage is refused.
    """
    x = as_tensor("as_strided", x)
    x._strided_spec("as_strided")
    view = _strided(x, (shape, strides, offset, 0 if writeable else READONLY))
    check_within("as_strided", view._storage, view._spec, view._address - view._storage._address)
    return view
