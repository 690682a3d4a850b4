"""Transforms along one axis."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.primitive import deliver
from strida._core.shapes import as_int, normalize_axis
from strida._ops.arithmetic import conj
from strida.fft._primitives import (
    FORWARD,
    INVERSE,
    REAL_FORWARD,
    REAL_INVERSE,
    forward_power,
    spectrum_dtype,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.primitive import Primitive
    from strida._core.tensor import Tensor
    from strida._types import TensorLike


def length_of(name: str, primitive: Primitive, n: int | None, size: int) -> int:
    """The length of a transform along an axis of this size."""
    if n is None:
        n = 2 * (size - 1) if primitive is REAL_INVERSE else size
    elif type(n) is not int:
        n = as_int(name, n, "a length")
    if n < 1:
        raise ValueError(f"{name}: invalid number of data points ({n}) along an axis of {size}")
    return n


def _transform(
    name: str,
    primitive: Primitive,
    a: TensorLike,
    n: int | None,
    axis: int,
    power: int,
    out: Tensor | None = None,
) -> Tensor:
    x = as_tensor(name, a)
    shape = x._spec.shape
    axis = normalize_axis(name, axis, len(shape))
    params = (length_of(name, primitive, n, shape[axis]), axis, power)
    return primitive.unary(x, params) if out is None else primitive((x,), params, out)


def fft(
    a: TensorLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The discrete Fourier transform along `axis`, which is first cut or zero-padded to `n`.

    `norm` says which direction is divided by `n`: "backward" (the default), "forward", or "ortho"
    for both by its square root.
    """
    return _transform("fft", FORWARD, a, n, axis, forward_power("fft", norm), out)


def ifft(
    a: TensorLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fft`."""
    return _transform("ifft", INVERSE, a, n, axis, 2 - forward_power("ifft", norm), out)


def rfft(
    a: TensorLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The first `n // 2 + 1` elements of the `fft` of real input. The rest are their conjugates."""
    return _transform("rfft", REAL_FORWARD, a, n, axis, forward_power("rfft", norm), out)


def irfft(
    a: TensorLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfft`: `n` real numbers, by default `2 * (m - 1)` from `m` complex ones.

    The imaginary parts of element 0 and, if `n` is even, of element `n // 2` are ignored.
    """
    return _transform("irfft", REAL_INVERSE, a, n, axis, 2 - forward_power("irfft", norm), out)


def hfft(
    a: TensorLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The `fft`, which is real, of a Hermitian signal of length `n`, from its first half."""
    x = as_tensor("hfft", a)
    spectrum_dtype("hfft", x._spec)
    x = conj(x) if x.dtype.kind == "c" else x
    result = _transform("hfft", REAL_INVERSE, x, n, axis, forward_power("hfft", norm))
    return deliver("hfft", result, out)


def ihfft(
    a: TensorLike,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `hfft`."""
    x = as_tensor("ihfft", a)
    spectrum_dtype("ihfft", x._spec, must_be_real=True)
    result = _transform("ihfft", REAL_FORWARD, x, n, axis, 2 - forward_power("ihfft", norm))
    return deliver("ihfft", conj(result, out=result), out)
