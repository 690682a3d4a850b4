"""Grids of coordinates, and the entry point for triangles."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors
from strida._core.dtype import bool_, int64
from strida._core.shapes import as_shape
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._core.trace import trace_of
from strida._ops.copying import copied
from strida._ops.creation import dtype_or, empty
from strida._ops.dtypes import result_type
from strida._ops.join import stack
from strida._ops.masks import true_indices
from strida._ops.ranges import arange, iota
from strida._ops.reshape import reshape
from strida._ops.selection import as_index_tensor
from strida._ops.stacking import scalars_following
from strida._ops.triangles import diag, fill_diagonal, tril, tril_indices, triu, triu_indices
from strida._ops.views import broadcast_arrays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._types import DTypeLike, ShapeLike, TensorLike

__all__ = [
    "diag",
    "fill_diagonal",
    "indices",
    "ix_",
    "meshgrid",
    "mgrid",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
]


def _crossed(lines: Sequence[Tensor], axes: Sequence[int] | None = None) -> tuple[Tensor, ...]:
    """Each tensor flattened along an axis of its own, so that they broadcast to a grid."""
    ndim = len(lines)
    return tuple(
        reshape(line, (1,) * axis + (line.size,) + (1,) * (ndim - axis - 1))
        for line, axis in zip(lines, axes or range(ndim), strict=True)
    )


def meshgrid(
    *arrays: TensorLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    """For each vector, its values at every point of the grid that the vectors span.

    With `indexing="ij"` vector `i` runs along axis `i`, and "xy" swaps the first two axes. `sparse`
    leaves the other axes at size 1. With `copy=False` the results are views, and read-only where
    they are broadcast.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    swapped = indexing == "xy" and len(arrays) > 1
    axes = (1, 0, *range(2, len(arrays))) if swapped else None
    grids = _crossed(scalars_following(as_tensors("meshgrid", *arrays)), axes)
    if not sparse:
        grids = broadcast_arrays(*grids)
    return tuple(map(copied, grids)) if copy else grids


def ix_(*args: TensorLike) -> tuple[Tensor, ...]:
    """Indices that select every combination of these vectors' indices. A vector may be a mask."""
    lines = []
    for arg in args:
        line = as_index_tensor("ix_", arg)
        if line.ndim != 1:
            raise ValueError(f"ix_: each index must have one axis, not shape {line.shape}")
        lines.append(true_indices("ix_", line)[0] if line.dtype is bool_ else line)
    is_meta = any(line.device == "meta" for line in lines)
    return _crossed([line.to_device("meta") for line in lines] if is_meta else lines)


def _stacked_grid(lines: Sequence[Tensor], dtype: DType, device: str | None) -> Tensor:
    return stack(broadcast_arrays(*_crossed(lines))) if lines else empty(0, dtype, device=device)


def indices(
    dimensions: ShapeLike,
    dtype: DTypeLike | None = int,
    sparse: bool = False,
    *,
    device: str | None = None,
) -> Any:
    """A tensor whose subtensor `i` has this shape, and holds each element's index along axis `i`.

    With `sparse` the result is a tuple of tensors that broadcast to those.
    """
    shape, item = as_shape("indices", dimensions), dtype_or(dtype)
    if not sparse:
        make_spec("indices", item, (len(shape), *shape))  # refuses a size that is too big
    lines = [iota(size, 0, item, device=device) for size in shape]
    return _crossed(lines) if sparse else _stacked_grid(lines, item, device)


def _spacing(item: object) -> tuple[Any, Any, Any, int | None]:
    """The start, stop and step of a slice, and the number of points if the step gives that."""
    if not isinstance(item, slice) or item.stop is None:
        raise TypeError(f"mgrid: expected a slice with a stop, not {item!r}")
    start = 0 if item.start is None else item.start
    step = 1 if item.step is None else item.step
    if as_tensor("mgrid", step).dtype.kind != "c":
        if not step:
            raise ZeroDivisionError(f"mgrid: the step of {item} is zero")
        return start, item.stop, step, None
    count = int(abs(step))
    return start, item.stop, (item.stop - start) / (count - 1) if count > 1 else 1.0, count


class _Grid:
    """`mgrid[a:b:c, d:e:f]` stacks the coordinates of the grid that the slices span.

    An imaginary step, as in `0:1:5j`, is a number of points, and then the stop is included. A
    single slice gives a vector.
    """

    __slots__ = ()

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Tensor:
        spacings = [_spacing(item) for item in (key if isinstance(key, tuple) else (key,))]
        if not isinstance(key, tuple) and spacings[0][3] is None:
            ends = spacings[0][:3]
            if not any(isinstance(end, Tensor) and trace_of("mgrid", end) for end in ends):
                return arange(*ends)
        dtype = result_type(0, *[number for spacing in spacings for number in spacing[:3]])
        lines = []
        for start, stop, step, count in spacings:
            length = -int(-((stop - start) / step) // 1) if count is None else count
            if length < 0:
                raise ValueError(f"mgrid: steps of {step} lead away from {start} to {stop}")
            lines.append(iota(length, 0, dtype) * step + start)
        return _stacked_grid(lines, int64, None) if isinstance(key, tuple) else lines[0]


mgrid = _Grid()
