"""Copies with slices added or left out."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors
from strida._core.dtype import bool_, int64
from strida._core.recording import varies
from strida._core.shapes import normalize_axis
from strida._core.spec import META
from strida._core.trace import trace_of
from strida._ops.arithmetic import add
from strida._ops.choice import where
from strida._ops.creation import empty, ones, zeros
from strida._ops.gather import scatter, take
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


def _positions(name: str, indices: Tensor, x: Tensor, axis: int, last: int) -> Tensor:
    """Indices that may count from the end and reach as far as `last`, counted from the start."""
    size = x.shape[axis]
    problem = f"is out of bounds for axis {axis} with size {size}"
    if indices._spec.flags & META and not x._spec.flags & META:
        readable(name, indices)
    places = indices.astype(int64)
    places = where(places < 0, add(places, size), places)
    if is_opaque(name, indices):  # a kernel checks: a table of one element has no index 1
        is_outside = (indices < -size) | (indices > last)
        try:
            return add(places, take(zeros(1, int64, device=places.device), is_outside))
        except IndexError:
            raise IndexError(f"{name}: an index {problem}") from None
    for index in (indices.min().item(), indices.max().item()) if indices.size else ():
        if not -size <= index <= last:
            raise IndexError(f"{name}: index {index} {problem}")
    return places


def is_opaque(name: str, x: Tensor) -> bool:
    """Whether the values of `x` are not for Python to read: it is meta, or a transform has it."""
    return bool(x._spec.flags & META) or trace_of(name, x) is not None or varies(x)


def _as_block(values: Tensor, shape: Shape) -> Tensor:
    """`values`, broadcast as an assignment to `shape` would."""
    fitted("insert", values._spec, shape)
    return expanded(reshape(values, values.shape[max(values.ndim - len(shape), 0) :]), shape)


def _new_slices(x: Tensor, indices: Tensor, values: Tensor, axis: int) -> Tensor:
    """`values` as slices of `x`: any number for one index, or else one for each."""
    count = indices.size
    if count == 1:
        values = expand_dims(values, tuple(range(x.ndim - values.ndim)))
        if not indices.ndim:  # as in `x[:, index] = values`, where the values lack the axis
            values = moveaxis(values, 0, axis)
        count = values.shape[axis]
    return _as_block(on_device_of(x, values), _resized(x.shape, axis, count))


def _spliced(x: Tensor, places: list[int], block: Tensor, order: list[int], axis: int) -> Tensor:
    """The runs of `x` between ascending `places`, with the slices of `block` among them."""
    parts: list[Tensor] = []
    start = 0
    for place, number in zip(places, order, strict=True):
        parts += window(x, axis, start, place), window(block, axis, number, number + 1)
        start = place
    return concat([*parts, window(x, axis, start, x.shape[axis])], axis)


def _merged(x: Tensor, places: Tensor, block: Tensor, axis: int) -> Tensor:
    """`x` with each slice of `block` before its place."""
    size, count = x.shape[axis], places.size
    if is_opaque("insert", places):  # new slices come first, so they sort before their places
        keys = concat([places, arange(size, device=x.device)])
        return take(concat([block, x], axis), argsort(keys, stable=True), axis)
    order = argsort(places, stable=True)
    if count * _LONG_RUN < size:
        return _spliced(x, places[order].tolist(), block, order.tolist(), axis)
    slots = scatter(places, 0, order, arange(count), "add")  # pushed on by the new ones before
    is_old = ones(size + count, bool_)
    is_old[slots] = False
    result, before = empty(_resized(x.shape, axis, size + count), x.dtype), (slice(None),) * axis
    result[(*before, slots)] = block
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
    size = x.shape[axis]
    places = on_device_of(x, _positions("insert", indices, x, axis, size))
    block = _new_slices(x, indices, as_values("insert", values, x), axis)
    if places.size == 1 and not is_opaque("insert", places):
        place = places.item()
        return concat([window(x, axis, 0, place), block, window(x, axis, place, size)], axis)
    return _merged(x, expanded(places, (block.shape[axis],)), block, axis)


def _without_run(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    return concat([window(x, axis, 0, start), window(x, axis, stop, x.shape[axis])], axis)


def _without_one(x: Tensor, place: Tensor, axis: int) -> Tensor:
    if not is_opaque("delete", place):
        return _without_run(x, axis, int(place), int(place) + 1)
    kept = arange(x.shape[axis] - 1, device=x.device)
    return take(x, add(kept, kept >= place), axis)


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
        indices = as_index_tensor("delete", obj)
        if indices.dtype is bool_:
            if indices.shape != (size,):
                raise ValueError(
                    f"delete: a mask of shape {indices.shape} does not match "
                    f"axis {axis} with size {size}"
                )
            return x[(*before, logical_not(readable("delete", indices)))]
        if indices.dtype.kind not in "iu":
            raise IndexError(f"delete: indices must be integers, not {indices.dtype}")
        if indices.size != 1:
            indices = readable("delete", indices)  # duplicates decide the result's shape
        unwanted = places = _positions("delete", indices, x, axis, size - 1)
        if places.size == 1:
            return _without_one(x, reshape(places, ()), axis)
    keep = ones(size, bool_)
    keep[unwanted] = False
    return x[(*before, keep)]
