"""The frequencies of a spectrum's elements, and their order."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import float64
from strida._core.shapes import as_int, as_ints, normalize_axis
from strida._ops.arrange import roll
from strida._ops.creation import dtype_or
from strida._ops.ranges import arange

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import AxisLike, DTypeLike, TensorLike


def _frequencies(
    name: str, n: int, d: float, device: str | None, dtype: DTypeLike | None
) -> Tensor:
    try:
        n = as_int(name, n, "n")
    except TypeError as error:
        raise ValueError(*error.args) from None  # as in NumPy
    if n < 0:
        raise ValueError(f"{name}: n must not be negative, not {n}")
    wanted = dtype_or(dtype)
    if wanted.kind != "f":
        raise TypeError(f"{name}: dtype must be a real floating one, not {wanted}")
    if not hasattr(type(d), "__truediv__"):  # `n * d` would repeat a sequence
        raise TypeError(f"{name}: d must be a number, not {d!r}")
    try:
        step = 1.0 / (n * d)
    except ZeroDivisionError:
        raise ZeroDivisionError(f"{name}: {n} samples that are {d} apart span nothing") from None
    cycles = arange(n // 2 + 1 if name == "rfftfreq" else n, dtype=float64, device=device)
    if name == "fftfreq":
        cycles[(n + 1) // 2 :] -= n
    return convert(name, cycles * step, wanted)


def fftfreq(
    n: int, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The frequency of each element of the `fft` of `n` samples that are `d` apart."""
    return _frequencies("fftfreq", n, d, device, dtype)


def rfftfreq(
    n: int, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The frequency of each element of the `rfft` of `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", n, d, device, dtype)


def _shift(name: str, x: TensorLike, axes: AxisLike | None, direction: int) -> Tensor:
    x = as_tensor(name, x)
    listed = range(x.ndim) if axes is None else as_ints(name, axes, "an axis")
    axes = tuple([normalize_axis(name, axis, x.ndim) for axis in listed])
    return roll(x, tuple([x.shape[axis] // 2 * direction for axis in axes]), axes)


def fftshift(x: TensorLike, axes: AxisLike | None = None) -> Tensor:
    """A copy with frequency zero moved to the middle of each of `axes`, by default all."""
    return _shift("fftshift", x, axes, 1)


def ifftshift(x: TensorLike, axes: AxisLike | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shift("ifftshift", x, axes, -1)
