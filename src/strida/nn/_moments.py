"""The statistics of all norms in plain operations, for the transforms that have no kernel."""

from __future__ import annotations

from strida._core.dtype import float32, float64
from strida._ops.arithmetic import sqrt
from strida._ops.choice import where
from strida._ops.creation import ones_like

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor

    Axis = int | tuple[int, ...]

# The size from which a sum of squares might overflow, and a factor that takes any number below it.
_RANGES = {float32: (2.0**48, 2.0**-80), float64: (2.0**480, 2.0**-544)}


def moments_of(x: Tensor, axis: Axis) -> tuple[Tensor, Tensor, Tensor]:
    """The deviations from the mean, the mean and the variance."""
    rough = x.detach().mean(axis, keepdims=True)  # its rounding error may exceed a small spread
    shifted = x - rough
    excess = shifted.mean(axis, keepdims=True)
    deviations = shifted - excess
    return deviations, rough + excess, (deviations * deviations).mean(axis, keepdims=True)


def standardized(x: Tensor, axis: Axis, eps: float, centres: bool = True) -> Tensor:
    """`x`, less its mean if it `centres`, over the root of its mean square plus `eps`."""
    limit, factor = _RANGES[x.dtype]
    peak = abs(x.detach()).max(axis, keepdims=True, initial=0)
    shrink = where(peak > limit, factor, ones_like(peak))
    x = x * shrink
    if centres:
        x, _, square = moments_of(x, axis)
    else:
        square = (x * x).mean(axis, keepdims=True)
    unit = where(square == 0, 1, shrink)  # in a constant row eps is all there is, and must stay
    return x / (sqrt(square + eps * unit * unit) * (shrink / unit))
