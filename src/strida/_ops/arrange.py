"""Rolling and tiling, and the entry point for splitting, stacking and editing."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import int64
from strida._core.primitive import assign
from strida._core.shapes import as_int, as_ints, as_shape, normalize_axis
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._ops.copying import copied
from strida._ops.creation import empty, empty_like
from strida._ops.editing import append, delete, insert, is_opaque
from strida._ops.gather import take
from strida._ops.ranges import arange
from strida._ops.reshape import reshape
from strida._ops.splitting import array_split, split, unstack
from strida._ops.stacking import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    column_stack,
    dstack,
    hstack,
    vstack,
)
from strida._ops.views import expanded, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._types import AxisLike, ShapeLike, TensorLike

__all__ = [
    "append",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "column_stack",
    "delete",
    "dstack",
    "hstack",
    "insert",
    "roll",
    "split",
    "tile",
    "unstack",
    "vstack",
]


def _write_rolled(target: Tensor, x: Tensor, moves: Sequence[tuple[int, int]]) -> None:
    """Each `(axis, shift)` cuts the work in two, so that every element is copied once."""
    if not moves:
        assign(target, x)
        return
    (axis, shift), *rest = moves
    size = x.shape[axis]
    _write_rolled(window(target, axis, 0, shift), window(x, axis, size - shift, size), rest)
    _write_rolled(window(target, axis, shift, size), window(x, axis, 0, size - shift), rest)


def _has_axes(value: Any) -> bool:
    return isinstance(value, (tuple, list, range)) or bool(getattr(value, "shape", None))


def _as_shifts(shift: Any) -> list[Any]:
    """Python integers, or 0-d tensors where the values cannot be read."""
    shifts = list(shift) if _has_axes(shift) else [shift]
    for number, step in enumerate(shifts):
        if _has_axes(step):
            raise ValueError("roll: shift must be an integer or have one axis, not more")
        if not (isinstance(step, Tensor) and step.dtype.kind in "iu" and is_opaque("roll", step)):
            shifts[number] = as_int("roll", step, "a shift")
    return shifts


def roll(x: TensorLike, /, shift: ShapeLike, axis: AxisLike | None = None) -> Tensor:
    """A copy with the elements moved on by `shift` along `axis`, wrapping around at the end.

    Several shifts and axes pair up, and a single one serves for all. With `axis=None` the elements
    move in row-major order.
    """
    x = as_tensor("roll", x)
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x.shape)
    shifts, axes = _as_shifts(shift), as_ints("roll", axis, "an axis")
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    if len(shifts) != len(axes):
        raise ValueError(f"roll: {len(shifts)} shifts do not pair up with axes {axes}")
    totals = [0] * x.ndim
    for number, step in zip(axes, shifts, strict=True):
        number = normalize_axis("roll", number, x.ndim)
        size = x.shape[number]
        if isinstance(step, Tensor):
            x = take(x, arange(size, device=x.device) - step.astype(int64), number, mode="wrap")
        else:
            totals[number] = (totals[number] + step) % (size or 1)
    result = empty_like(x)
    if x.size:
        _write_rolled(result, x, [move for move in enumerate(totals) if move[1]])
    return result


def tile(
    x: TensorLike, /, repetitions: ShapeLike | None = None, *, reps: ShapeLike | None = None
) -> Tensor:
    """A new tensor of `repetitions[i]` (or NumPy's `reps[i]`) copies of `x` along axis `i`.

    The shorter of the shape and the counts is filled up with leading ones.
    """
    given = reps if repetitions is None else repetitions
    if given is None or (reps is not None and repetitions is not None):
        raise TypeError("tile: pass either repetitions or reps")
    x, counts = as_tensor("tile", x), as_shape("tile", given)
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, sizes, strict=True))
    shape = tuple([count * size for count, size in pairs])
    if not make_spec("tile", x.dtype, shape).size:
        return empty(shape, x.dtype, device=x.device)
    # Each axis becomes two, the copies and the elements. Leaving out those of size 1 keeps the
    # rank within the limit.
    axes = [axis for count, size in pairs for axis in ((1, count), (size, size)) if axis[1] != 1]
    blocks = expanded(reshape(x, [own for own, _ in axes]), [size for _, size in axes])
    return reshape(copied(blocks), shape)
