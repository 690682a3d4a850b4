"""Copies with slices added or left out."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors
from strida._core.dtype import bool_, int64
from strida._core.shapes import normalize_axis
from strida._core.spec import META
from strida._ops.arithmetic import add
from strida._ops.choice import where
from strida._ops.creation import empty, ones
from strida._ops.join import concat
from strida._ops.logic import logical_not
from strida._ops.masks import true_indices
from strida._ops.ranges import arange
from strida._ops.reshape import reshape
from strida._ops.selection import as_index_tensor, as_values, fitted, on_device_of
from strida._ops.sort import argsort
from strida._ops.stacking import joined, scalars_following
from strida._ops.values import readable
from strida._ops.views import expand_dims, expanded, moveaxis, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import Shape, TensorLike

_LONG_RUN = 50_000  # from this length on, a copy of each run of slices is quicker than a mask


def append(x: TensorLike, /, values: TensorLike, axis: int | None = None) -> Tensor:
    """A copy of `x` with `values` after it along `axis`; by default both are flattened first."""
    return joined("append", scalars_following(as_tensors("append", x, values)), axis)


def _with_axis(name: str, x: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    x = as_tensor(name, x)
    return (reshape(x, -1), 0) if axis is None else (x, normalize_axis(name, axis, x.ndim))


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _sliced(name: str, index: slice, size: int) -> range:
    try:
        return range(size)[index]
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {index}: {error}") from None


def _check_bounds(name: str, indices: Tensor, x: Tensor, axis: int, last: int) -> None:
    """Indices may count from the end, and reach as far as `last`."""
    if indices._spec.flags & META:
        if not x._spec.flags & META:
            readable(name, indices)
    elif indices.size:
        for index in (indices.item(),) if indices.size == 1 else (indices.min(), indices.max()):
            if not -x.shape[axis] <= int(index) <= last:
                raise IndexError(
                    f"{name}: index {index} is out of bounds for axis {axis} "
                    f"with size {x.shape[axis]}"
                )


def _only_position(index: Tensor, size: int) -> int:
    """A meta index may stand for any position: the result's shape is the same."""
    position: int = 0 if index._spec.flags & META else index.item()
    return position + size if position < 0 else position


def _as_block(values: Tensor, shape: Shape) -> Tensor:
    """`values`, broadcast as an assignment to `shape` would."""
    fitted("insert", values._spec, shape)
    return expanded(reshape(values, values.shape[max(values.ndim - len(shape), 0) :]), shape)


def _insert_once(x: Tensor, index: Tensor, values: Tensor, axis: int) -> Tensor:
    values = expand_dims(values, tuple(range(x.ndim - values.ndim)))
    if not index.ndim:  # as in `x[:, index] = values`, where the values lack the axis
        values = moveaxis(values, 0, axis)
    block = _as_block(on_device_of(x, values), _resized(x.shape, axis, values.shape[axis]))
    size = x.shape[axis]
    position = _only_position(index, size)
    return concat([window(x, axis, 0, position), block, window(x, axis, position, size)], axis)


def _spliced(x: Tensor, places: list[int], block: Tensor, order: list[int], axis: int) -> Tensor:
    """The runs of `x` between ascending `places`, with the slices of `block` among them."""
    parts: list[Tensor] = []
    start = 0
    for place, number in zip(places, order, strict=True):
        parts += window(x, axis, start, place), window(block, axis, number, number + 1)
        start = place
    return concat([*parts, window(x, axis, start, x.shape[axis])], axis)


def _insert_each(x: Tensor, indices: Tensor, values: Tensor, axis: int) -> Tensor:
    size, count = x.shape[axis], indices.size
    block = _as_block(values, _resized(x.shape, axis, count))
    shape = _resized(x.shape, axis, size + count)
    if x._spec.flags & META:
        return empty(shape, x.dtype, device="meta")
    places = indices.astype(int64)
    places = where(places < 0, add(places, size), places)
    order = argsort(places, stable=True)
    if count * _LONG_RUN < size:
        return _spliced(x, places[order].tolist(), block, order.tolist(), axis)
    places[order] += arange(count)  # each new slice is pushed on by the new ones before it
    result, is_old = empty(shape, x.dtype), ones(size + count, bool_)
    is_old[places] = False
    before = (slice(None),) * axis
    result[(*before, places)] = block
    result[(*before, is_old)] = x
    return result


def insert(
    x: TensorLike, /, obj: TensorLike | slice, values: TensorLike, axis: int | None = None
) -> Tensor:
    """A copy of `x` with `values`, cast to its dtype, before the indices `obj` along `axis`.

    `obj` is an integer, a slice, integers or a mask, and counts in `x` as it is. One index takes
    any number of slices, and several take one each. By default `x` is flattened first.
    """
    x, axis = _with_axis("insert", x, axis)
    if isinstance(obj, slice):
        steps = _sliced("insert", obj, x.shape[axis])
        indices = arange(steps.start, steps.stop, steps.step)
    else:
        indices = as_index_tensor("insert", obj)
    if indices.ndim > 1 or (indices.dtype is bool_ and not indices.ndim):
        raise ValueError(
            f"insert: obj must be an integer or have one axis, "
            f"but it is {indices.dtype} of shape {indices.shape}"
        )
    if indices.dtype is bool_:
        (indices,) = true_indices("insert", indices)
    if indices.dtype.kind not in "iu":
        error = TypeError if indices.size == 1 else IndexError
        raise error(f"insert: indices must be integers, not {indices.dtype}")
    _check_bounds("insert", indices, x, axis, x.shape[axis])
    inserted = _insert_once if indices.size == 1 else _insert_each
    return inserted(x, indices, as_values("insert", values, x), axis)


def _without_run(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    return concat([window(x, axis, 0, start), window(x, axis, stop, x.shape[axis])], axis)


def delete(x: TensorLike, /, obj: TensorLike | slice, axis: int | None = None) -> Tensor:
    """A copy of `x` without the slices at the indices `obj` along `axis`.

    `obj` is an integer, a slice, integers or a mask. By default `x` is flattened first.
    """
    x, axis = _with_axis("delete", x, axis)
    size, before = x.shape[axis], (slice(None),) * axis
    if isinstance(obj, slice):
        steps = _sliced("delete", obj, size)
        if len(steps) < 2 or abs(steps.step) == 1:
            start = min(steps[0], steps[-1]) if steps else 0
            return _without_run(x, axis, start, start + len(steps))
        if x._spec.flags & META:
            return _without_run(x, axis, 0, len(steps))  # the same shape, and no mask in memory
        unwanted: Tensor | slice = obj
    else:
        unwanted = indices = as_index_tensor("delete", obj)
        if indices.dtype is bool_:
            if indices.shape != (size,):
                raise ValueError(
                    f"delete: a mask of shape {indices.shape} does not match "
                    f"axis {axis} with size {size}"
                )
            return x[(*before, logical_not(readable("delete", indices)))]
        if indices.dtype.kind not in "iu":
            raise IndexError(f"delete: indices must be integers, not {indices.dtype}")
        _check_bounds("delete", indices, x, axis, size - 1)
        if indices.size == 1:
            start = _only_position(indices, size)
            return _without_run(x, axis, start, start + 1)
        readable("delete", indices)  # duplicates decide the result's shape
    keep = ones(size, bool_)
    keep[unwanted] = False
    return x[(*before, keep)]
