"""Reshaping: a view where the strides allow one, and a copy elsewhere."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.shapes import as_ints, normalize_axis
from strida._core.spec import spec_like
from strida._core.view import View, view_spec
from strida._ops.copying import copied, in_order
from strida._ops.views import permuted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape, ShapeLike, TensorLike

__all__ = ["flatten", "ravel", "reshape"]


class _NeedsCopy(Exception):
    """No strides give the new shape."""


def _resolve(name: str, spec: Spec, shape: Any) -> Shape:
    """The shape with its -1 worked out."""
    sizes = as_ints(name, shape, "a size")
    known, unknown = 1, 0
    for size in sizes:
        if size < 0:
            unknown += 1 if size == -1 else 2
        else:
            known *= size
    if unknown == 0 and known == spec.size:
        return sizes
    if unknown == 1 and known and spec.size % known == 0:
        return tuple([spec.size // known if size < 0 else size for size in sizes])
    raise ValueError(
        f"{name}: cannot reshape {spec.size} elements of shape {spec.shape} into {sizes}"
    )


def _strides_for(spec: Spec, shape: Shape) -> Shape:
    """Each run of evenly spaced elements in `spec` must be divided whole among the new axes."""
    old = [
        (size, stride) for size, stride in zip(spec.shape, spec.strides, strict=True) if size != 1
    ]
    strides, left, step = [], 1, spec.dtype.itemsize
    for size in reversed(shape):
        if left == 1 and size != 1:
            left, step = old.pop()
        while left % size:
            if old[-1][1] != left * step:
                raise _NeedsCopy
            left *= old.pop()[0]
        strides.append(step)
        left //= size
        step *= size
    return tuple(strides[::-1])


def _relayout(name: str, spec: Spec, shape: Any) -> tuple[Spec, int]:
    sizes = _resolve(name, spec, shape)
    return view_spec(
        name, spec, spec.dtype, sizes, None if spec.is_c else _strides_for(spec, sizes)
    ), 0


class _Reshape(View):
    def apply_to_padded(self, x: Tensor, argument: object) -> Tensor:
        """Margins survive only if axes of size 1 are all that come and go."""
        shape = _resolve(self.name, x._spec, argument)
        kept = [axis for axis, size in enumerate(x.shape) if size != 1]
        if [x.shape[axis] for axis in kept] != [size for size in shape if size != 1]:
            raise _NeedsCopy
        axes = [(None if size == 1 else kept.pop(0), 1, size) for size in shape]
        return x._padding.select(self.name, ((), axes))


_reshaped = _Reshape("reshape", _relayout).apply


def reshape(
    x: TensorLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None
) -> Tensor:
    """The same elements in another shape, in which one size may be -1.

    The result is a view if the strides allow one. `copy=True` always copies, and `copy=False`
    raises rather than copy. With `order="F"` the first index changes fastest.
    """
    x = as_tensor("reshape", x)
    if order != "C":
        if _is_column_major("reshape", x, order):
            return permuted(
                reshape(permuted(x), as_ints("reshape", shape, "a size")[::-1], copy=copy)
            )
        return reshape(x, shape, copy=copy)
    try:
        view = _reshaped(x, shape)
    except _NeedsCopy:
        if copy is not None and not copy:
            raise ValueError(
                f"reshape: no view of this {x.shape} tensor has shape {shape}, and copy=False"
            ) from None
    else:
        return copied(view) if copy else view
    return _reshaped(copied(x), shape)


def _is_column_major(name: str, x: Tensor, order: str) -> bool:
    if order not in ("C", "F", "A", None):
        raise ValueError(f"{name}: order must be 'C', 'F' or 'A', not {order!r}")
    return order == "F" or (order == "A" and x._spec.is_f and not x._spec.is_c)


def reshape_method(
    self: Tensor, /, *shape: ShapeLike, order: str = "C", copy: bool | None = None
) -> Tensor:
    """The same elements in another shape: a view if the strides allow one, or else a copy."""
    sizes: Any = shape[0] if len(shape) == 1 else shape
    if order == "C" and copy is None:
        try:
            return _reshaped(self, sizes)
        except _NeedsCopy:
            return _reshaped(copied(self), sizes)
    return reshape(self, sizes, order, copy=copy)


def try_reshape(self: Tensor, /, shape: ShapeLike) -> Tensor | None:
    """The view of this shape, or None if it would take a copy."""
    try:
        return _reshaped(self, shape)
    except _NeedsCopy:
        return None


def _in_memory_order(x: Tensor) -> Tensor:
    strides = spec_like("ravel", x.dtype, x.shape, (x._spec,)).strides
    return permuted(x, tuple(sorted(range(x.ndim), key=lambda axis: -strides[axis])))


def ravel(x: TensorLike, /, order: str = "C") -> Tensor:
    """The elements along one contiguous axis: a view if they lie so already, or else a copy.

    `order` is as in `reshape`, or "K" for the order of the axes in memory.
    """
    x = as_tensor("ravel", x)
    if order == "K":
        x = _in_memory_order(x)
    elif _is_column_major("ravel", x, order):
        x = permuted(x)
    return _reshaped(in_order(x, "C"), -1)


def flatten(
    x: TensorLike, /, start_axis: int | str = 0, end_axis: int = -1, *, order: str = "C"
) -> Tensor:
    """A copy with the axes from `start_axis` to `end_axis` joined. `flatten("F")` is NumPy's."""
    x = as_tensor("flatten", x)
    if isinstance(start_axis, str):
        return flatten(x, 0, end_axis, order=start_axis)
    shape = x.shape or (1,)
    first, last = (normalize_axis("flatten", axis, len(shape)) for axis in (start_axis, end_axis))
    if first > last:
        raise ValueError(f"flatten: start_axis {start_axis} comes after end_axis {end_axis}")
    if order == "K" and last - first + 1 == len(shape):
        x, order = _in_memory_order(x), "C"
    joined = 1
    for size in shape[first : last + 1]:
        joined *= size
    return reshape(x, (*shape[:first], joined, *shape[last + 1 :]), order, copy=True)
