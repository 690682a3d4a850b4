"""Reading and writing at indices along one axis."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors, convert
from strida._core.dtype import bool_, int64, uint64
from strida._core.primitive import deliver
from strida._core.shapes import MAX_AXES, normalize_axis
from strida._core.tensor import Tensor
from strida._ops.arithmetic import remainder
from strida._ops.choice import clip
from strida._ops.repeat import repeat
from strida._ops.reshape import reshape
from strida._ops.selection import as_index_tensor, as_indices, as_values, gathered, scattered
from strida._ops.unravel import flat_selection, unravel_index
from strida._ops.views import shrink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._ops.selection import Selection
    from strida._types import Shape, TensorLike

__all__ = [
    "gather",
    "index_select",
    "put_along_axis",
    "repeat",
    "scatter",
    "take",
    "take_along_axis",
    "unravel_index",
]

_TAKE_SITES = [("take", (axis,), axis, (axis,)) for axis in range(MAX_AXES)]


def _check_rank(name: str, x: Tensor, indices: Tensor) -> None:
    if indices._spec.ndim != x._spec.ndim:
        raise ValueError(
            f"{name}: indices of shape {indices.shape} must have as many axes as shape {x.shape}"
        )


def _covered(name: str, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """The corner of `x` that `indices` reach on the other axes."""
    shape, wanted = x._spec.shape, indices._spec.shape
    wanted = (*wanted[:axis], shape[axis], *wanted[axis + 1 :])
    _check_rank(name, x, indices)
    if wanted == shape:
        return x
    if any(size > limit for size, limit in zip(wanted, shape, strict=True)):
        raise ValueError(
            f"{name}: indices of shape {indices.shape} may exceed shape {shape} only on axis {axis}"
        )
    return shrink(x, [(0, size) for size in wanted])


def gather(x: TensorLike, /, axis: int, indices: TensorLike) -> Tensor:
    """Elements picked along `axis`: for axis 0, `result[i, j] = x[indices[i, j], j]`.

    The result has the shape of `indices`, which has the rank of `x` and is no larger on the other
    axes. `take_along_axis` broadcasts instead.
    """
    x = as_tensor("gather", x)
    axes = (normalize_axis("gather", axis, x._spec.ndim),)
    index = as_indices("gather", indices, x)
    return gathered(_covered("gather", x, axes[0], index), (index,), ("gather", axes, None, axes))


def _cropped(values: Tensor, shape: Shape) -> Tensor:
    own = values._spec.shape
    if own == shape or len(own) != len(shape):
        return values
    return shrink(values, [(0, min(pair)) for pair in zip(own, shape, strict=True)])


def scatter(
    x: TensorLike,
    /,
    axis: int,
    indices: TensorLike,
    src: TensorLike,
    mode: str = "set",
    unique_indices: bool = False,
) -> Tensor:
    """A copy of `x` with `src` written along `axis`: for axis 0, at `[indices[i, j], j]`.

    `indices` is as in `gather`. `src` is cast to the dtype of `x`, and broadcast or cropped to the
    shape of `indices`. Among duplicates the last wins, or with `mode="add"` all are added.
    `unique_indices` promises that there are none, which lets threads share the work freely.
    """
    if mode not in ("set", "add"):
        raise ValueError(f"scatter: mode must be 'set' or 'add', not {mode!r}")
    x = as_tensor("scatter", x)
    axes = (normalize_axis("scatter", axis, x._spec.ndim),)
    index = as_indices("scatter", indices, x)
    values = _cropped(as_values("scatter", src, x), index._spec.shape)
    site, unique = ("scatter", axes, None, axes), bool(unique_indices)
    if _covered("scatter", x, axes[0], index) is x:
        return scattered(x, values, (index,), site, mode, unique=unique)
    result = convert("scatter", x, copy=True)
    corner = _covered("scatter", result, axes[0], index)
    scattered(corner, values, (index,), site, mode, unique=unique, in_place=True)
    return result


def index_select(x: TensorLike, /, axis: int, indices: TensorLike) -> Tensor:
    """The slices of `x` at `indices` along `axis`, whose place the axes of `indices` take."""
    x = as_tensor("index_select", x)
    axes = (normalize_axis("index_select", axis, x._spec.ndim),)
    index = as_indices("index_select", indices, x)
    return gathered(x, (index,), ("index_select", axes, axes[0], axes))


def _within(indices: Tensor, size: int, mode: str) -> Tensor:
    if mode not in ("wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if not size:
        return indices
    wide = indices if indices.dtype is uint64 else convert("take", indices, int64)
    return remainder(wide, size) if mode == "wrap" else clip(wide, 0, size - 1)


def _take_flat(name: str, x: Tensor, indices: Tensor) -> Tensor:
    spec = x._spec
    if not spec.is_c and 8 * spec.ndim * indices._spec.size > spec.nbytes:
        x = reshape(x, -1)  # a copy is smaller than the indices for each axis would be
    return gathered(*flat_selection(name, x, indices))


def take(
    x: TensorLike,
    /,
    indices: TensorLike,
    axis: int | None = None,
    out: Tensor | None = None,
    mode: str = "raise",
) -> Tensor:
    """The slices of `x` at `indices` along `axis`, or by default the elements of flattened `x`.

    An index out of range raises, or with `mode` "wrap" wraps around. With "clip" it goes to the
    nearer end, so a negative one means 0.
    """
    if isinstance(x, Tensor) and isinstance(indices, Tensor) and type(axis) is int and out is None:
        is_plain = indices._spec.dtype is int64 and not x._spec.flags and mode == "raise"
        if is_plain and 0 <= axis < x._spec.ndim:
            return gathered(x, (indices,), _TAKE_SITES[axis])
    x = as_tensors("take", x, indices)[0] if isinstance(indices, Tensor) else as_tensor("take", x)
    index = indices if isinstance(indices, Tensor) else as_index_tensor("take", indices)
    if index._spec.dtype is bool_:
        index = convert("take", index, int64)
    index = as_indices("take", index, x)
    if axis is not None:
        axis = normalize_axis("take", axis, x._spec.ndim or 1)
    if axis is None or not x._spec.ndim:
        result = _take_flat("take", x, index if mode == "raise" else _within(index, x.size, mode))
    else:
        index = index if mode == "raise" else _within(index, x.shape[axis], mode)
        result = gathered(x, (index,), _TAKE_SITES[axis])
    return result if out is None else deliver("take", result, out)


def _as_vector(name: str, x: Tensor, indices: TensorLike) -> Tensor:
    index = as_indices(name, indices, x, IndexError)
    if index.ndim != 1:
        raise ValueError(f"{name}: with axis=None, indices must be 1-d, not of shape {index.shape}")
    return index


def _along(name: str, x: Tensor, indices: TensorLike, axis: int) -> Selection:
    axes = (normalize_axis(name, axis, x._spec.ndim),)
    index = as_indices(name, indices, x, IndexError)
    _check_rank(name, x, index)
    return x, (index,), (name, axes, None, axes)


def take_along_axis(x: TensorLike, /, indices: TensorLike, axis: int | None = -1) -> Tensor:
    """Elements picked along `axis` by indices of the same rank, such as `argsort` gives.

    On the other axes, `x` and `indices` broadcast. With `axis=None`, `x` is flattened first.
    """
    name = "take_along_axis"
    x = as_tensor(name, x)
    if axis is None:
        return _take_flat(name, x, _as_vector(name, x, indices))
    return gathered(*_along(name, x, indices, axis))


def put_along_axis(x: Tensor, /, indices: TensorLike, values: TensorLike, axis: int | None) -> None:
    """Writes `values` to the elements of `x` that `take_along_axis` would pick."""
    name = "put_along_axis"
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: can only write to a tensor, not to a {type(x).__name__}")
    if axis is None:
        table, index, site = flat_selection(name, x, _as_vector(name, x, indices))
    else:
        table, index, site = _along(name, x, indices, axis)
    scattered(table, as_values(name, values, x), index, site, in_place=True)
