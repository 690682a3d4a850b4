"""`pad`, which makes a new tensor. The view of the same name is in padded.py."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.primitive import assign
from strida._ops.padded import around, as_margins, as_pairs
from strida._ops.views import flip, shrink, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = ["pad"]

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _extend(line: Tensor, axis: int, start: int, stop: int, mode: str) -> None:
    """Fills `line` from `stop` to its end, going by the elements from `start` to `stop`."""
    size, end = stop - start, line.shape[axis]
    if mode == "edge" or size == 1:
        assign(window(line, axis, stop, end), window(line, axis, stop - 1, stop))
        return
    period = size
    if mode != "wrap":
        skipped = int(mode == "reflect")  # the edge is not repeated
        count = min(size - skipped, end - stop)
        mirrored = flip(window(line, axis, stop - skipped - count, stop - skipped), axis)
        assign(window(line, axis, stop, stop + count), mirrored)
        stop += count
        period = 2 * (size - skipped)
    while stop < end:  # whole periods repeat, twice as many each time
        reach = (stop - start) // period * period
        count = min(reach, end - stop)
        assign(
            window(line, axis, stop, stop + count),
            window(line, axis, stop - reach, stop - reach + count),
        )
        stop += count


def pad(
    x: TensorLike,
    /,
    pad_width: TensorLike | dict[int, TensorLike],
    mode: str = "constant",
    constant_values: TensorLike = 0,
) -> Tensor:
    """A new tensor with margins around `x`.

    `pad_width` and `constant_values` are one number, one (before, after) pair, or a pair per axis.
    The modes are "constant", "edge", "reflect" (about the edge), "symmetric" (with the edge
    repeated) and "wrap". Margins may be wider than the data.
    """
    x = as_tensor("pad", x)
    if mode not in _MODES:
        raise ValueError(f"pad: mode must be one of {_MODES}, not {mode!r}")
    if mode != "constant" and not (type(constant_values) is int and constant_values == 0):
        raise ValueError(f"pad: constant_values has no meaning in mode {mode!r}")
    margins = as_margins("pad", pad_width, x.ndim)
    values = as_pairs("pad", "constant_values", constant_values, x.ndim, x.dtype)
    result, bounds = around(x, margins, "A")
    for axis, (start, stop) in enumerate(bounds):
        line = shrink(result, [None] * (axis + 1) + bounds[axis + 1 :])
        end = line.shape[axis]
        for side, (width, facing) in enumerate(((start, flip(line, axis)), (end - stop, line))):
            if not width:
                continue
            if mode == "constant":
                assign(window(facing, axis, end - width, end), values[axis, side])
            elif start == stop:
                raise ValueError(f"pad: only mode 'constant' can extend the empty axis {axis}")
            else:
                _extend(facing, axis, end - width - (stop - start), end - width, mode)
    return result
