"""The four transforms along one axis, with their plans and rules.

Their params are the length `n`, an axis that is not negative, and the power of `sqrt(n)` that the
result is divided by.
"""

from __future__ import annotations

from strida._core.dtype import complex128, real_dtype
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import Primitive, duplicate
from strida._core.promotion import check_computable, complex_dtype
from strida._core.rule import Linear
from strida._core.spec import spec_like
from strida._core.tensor import dense

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor

_FFT = Kernel("fft")
_KINDS = ("fft", "ifft", "rfft", "irfft")  # as csrc/kernels/fft/problem.h numbers them
_FORWARD_NORMS = ("backward", "ortho", "forward")  # by power


def forward_power(name: str, norm: str | None) -> int:
    """The power for a forward transform. That for an inverse is 2 less this."""
    if norm is None:
        return 0
    if not isinstance(norm, str) or norm not in _FORWARD_NORMS:
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return _FORWARD_NORMS.index(norm)


def spectrum_dtype(name: str, x: Spec, *, must_be_real: bool = False) -> DType:
    """The complex dtype that a transform of `x` is computed in."""
    check_computable(name, (x,))
    if must_be_real and x.dtype.kind == "c":
        raise TypeError(f"{name}: the input must be real, not {x.dtype}")
    return complex_dtype(x.dtype) if x.dtype.kind in "fc" else complex128


def _plan(name: str, specs: Sequence[Spec], out: Spec | None, *params: int) -> Plan:
    (x,), (n, axis, power) = specs, params
    dtype = spectrum_dtype(name, x, must_be_real=name == "rfft")
    if name == "irfft":
        dtype = real_dtype(dtype)
    shape = (*x.shape[:axis], n // 2 + 1 if name == "rfft" else n, *x.shape[axis + 1 :])
    result = result_spec(name, out, dtype, shape)
    if result is not out:
        result = spec_like(name, dtype, shape, specs)
    return Plan(result, Launch(name, _FFT, (result, x), _KINDS.index(name), axis, n, power))


def _batch(call: BatchedCall) -> Tensor:
    n, axis, power = call.params
    return call.primitive.unary(call.operands[0], (n, axis + 1, power))


def _window(x: Tensor, axis: int, start: int, stop: int) -> Tensor:
    return x.shrink([(start, stop) if other == axis else None for other in range(x.ndim)])


def _weigh_pairs(half: Tensor, n: int, axis: int, weight: float) -> Tensor:
    """Scales, in place, the elements of half a spectrum that also stand for their conjugates."""
    pairs = _window(half, axis, 1, (n + 1) // 2)
    pairs *= weight
    return half


def _transpose(call: Call, number: int, g: Tensor) -> Tensor:
    n, axis, _ = params = call.params
    if call.primitive is REAL_FORWARD:
        g = REAL_INVERSE.unary(_weigh_pairs(duplicate(g), n, axis, 0.5), params)
    elif call.primitive is REAL_INVERSE:
        g = _weigh_pairs(REAL_FORWARD.unary(g, params), n, axis, 2.0)
    else:
        g = (INVERSE if call.primitive is FORWARD else FORWARD).unary(g, params)
    size = call.operands[0].shape[axis]
    unused = size - g.shape[axis]
    if unused <= 0:
        return _window(g, axis, 0, size) if unused else g
    return dense(g.pad([(0, unused * (other == axis)) for other in range(g.ndim)]))


def _primitive(name: str, *, is_inverse: bool) -> Primitive:
    def spell(kernel: Callable[..., Any], operands: Sequence[Tensor], *params: int) -> Any:
        n, axis, power = params
        norm = _FORWARD_NORMS[2 - power if is_inverse else power]
        return kernel(*operands, n=n, axis=axis, norm=norm)

    return Primitive(name, _plan, spell=spell, rule=Linear(_batch, _transpose))


FORWARD = _primitive("fft", is_inverse=False)
INVERSE = _primitive("ifft", is_inverse=True)
REAL_FORWARD = _primitive("rfft", is_inverse=False)
REAL_INVERSE = _primitive("irfft", is_inverse=True)
