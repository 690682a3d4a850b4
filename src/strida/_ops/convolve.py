"""The convolution of two sequences."""

from __future__ import annotations

from strida._core.conversion import as_tensors, convert
from strida._core.dtype import float32, int64, work_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive, assign
from strida._core.promotion import check_computable, complex_dtype, promote
from strida._core.rule import Bilinear
from strida._core.shapes import broadcast
from strida._core.spec import make_spec
from strida._ops.copying import contiguous
from strida._ops.reinterpret import imag, real
from strida._ops.reshape import reshape
from strida._ops.views import flip

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

_CONVOLVE = Kernel("convolve")


def from_parts(real_part: Tensor, imaginary_part: Tensor) -> Tensor:
    """`real_part + 1j * imaginary_part`, in which an infinite part does not spoil the other."""
    result = real_part.astype(complex_dtype(real_part.dtype))
    assign(imag(result), imaginary_part)
    return result


def _windows(longer: int, shorter: int) -> dict[str, tuple[int, int]]:
    """For each mode, where its result starts in the full one, and its size."""
    return {
        "full": (0, longer + shorter - 1),
        "same": ((shorter - 1) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }


def _plan(name: str, specs: Sequence[Spec], out: None, first: int, size: int) -> Plan:
    shape = (*broadcast(name, [spec.shape[:-1] for spec in specs]), size)
    result = make_spec(name, specs[0].dtype, shape)
    return Plan(result, Launch(name, _CONVOLVE, (result, *specs), first))


def _window_of(a: Tensor, v: Tensor, first: int, size: int) -> Tensor:
    """`size` elements of the full convolution along the last axis. The other axes broadcast."""
    if a._spec.shape[-1] < v._spec.shape[-1]:
        a, v = v, a
    return _convolve.binary(contiguous(a), contiguous(v), (first, size))


def _spell(kernel: Callable[..., Any], operands: Sequence[Tensor], first: int, size: int) -> Any:
    a, v = operands
    for mode, place in _windows(a.size, v.size).items():
        if place == (first, size) and a.ndim == v.ndim == 1:
            return kernel(a, v, mode=mode)
    return _convolve(operands, (first, size))


def _batch(call: BatchedCall) -> Tensor:
    return _convolve([call.operand(number, call.result.ndim) for number in (0, 1)], call.params)


def _correlate(call: Call, number: int, g: Tensor) -> Tensor:
    other, size = call.operands[1 - number], call.operands[number].shape[-1]
    return _window_of(g, flip(other, -1), other.shape[-1] - 1 - call.params[0], size)


_convolve = Primitive("convolve", _plan, spell=_spell, rule=Bilinear(_batch, _correlate))


def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Tensor:
    """The discrete convolution of two sequences.

    "full" gives every position at which they overlap, "same" the middle ones, as many as the longer
    has, and "valid" those at which the shorter lies wholly inside the longer.
    """
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"convolve: mode must be 'full', 'same' or 'valid', not {mode!r}")
    a, v = as_tensors("convolve", a, v)
    check_computable("convolve", (a._spec, v._spec))
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise ValueError(f"convolve: needs two nonempty sequences, not shapes {a.shape}, {v.shape}")
    dtype = promote(a.dtype, v.dtype)
    # Booleans count in float32, which is quicker, and where a sum never wraps back to zero.
    work = {"b": float32, "i": int64, "u": int64}.get(dtype.kind) or work_dtype(dtype)
    a, v = (reshape(convert("convolve", x, work), -1) for x in (a, v))
    place = _windows(max(a.size, v.size), min(a.size, v.size))[mode]
    if dtype.kind != "c":
        return convert("convolve", _window_of(a, v, *place), dtype)
    p, q, r, s = (_window_of(f(a), g(v), *place) for f in (real, imag) for g in (real, imag))
    return from_parts(p - s, q + r)
