"""Softmax and its logarithm."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import RESULT, Rule
from strida._core.shapes import as_int, reduced_axes
from strida._core.spec import spec_like
from strida._ops.choice import where
from strida._ops.math import exp, expm1
from strida._transforms.fused import Fused
from strida.nn._operands import real_result, widened
from strida.nn._settings import axis_bits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = ["log_softmax", "softmax"]

_SOFTMAX = Kernel("softmax")


def _plan(name: str, specs: Sequence[Spec], out: Spec | None, axis: int, is_log: bool) -> Plan:
    """Of the forward pass on `x`, or of the backward pass on a cotangent and the result."""
    x = specs[-1]
    axes = reduced_axes(name, axis, x.ndim)
    result = spec_like(name, real_result(name, specs), x.shape, (x,))
    return Plan(result, Launch(name, _SOFTMAX, (result, *specs), axis_bits(axes), is_log))


def _batch(call: BatchedCall) -> Tensor:
    axis, is_log = call.params
    operands = [call.operand(number, repeat=True) for number in range(len(call.operands))]
    if not call.result.ndim:
        return call.primitive([x[:, None] for x in operands], (1, is_log))[:, 0]
    return call.primitive(operands, (call.axis(axis), is_log))


def _define_backward(operands: Sequence[Tensor], axis: int, is_log: bool) -> Tensor:
    (g, y), dtype = widened(operands)
    if is_log:
        total = g.sum(axis, keepdims=True)
        # A probability near 1 would round away what the other classes leave to it.
        gradient = where(y > -0.5, (g - total) - expm1(y) * total, g - exp(y) * total)
        return gradient.astype(dtype, copy=False)
    return (y * (g - (g * y).sum(axis, keepdims=True))).astype(dtype, copy=False)


_backward = Primitive(
    "softmax_backward", _plan, listed=False, rule=Fused(_define_backward, batch=_batch)
)


def _pullback(call: Call, number: int, g: Tensor) -> Tensor:
    return _backward.binary(g, call.result, call.params)


def _pushforward(call: Call, tangents: Sequence[Tensor | None]) -> Tensor:
    (tangent,), (axis, is_log) = tangents, call.params
    assert tangent is not None
    if not is_log:  # its Jacobian is symmetric
        return _backward.binary(tangent, call.result, call.params)
    (tangent, x), _ = widened((tangent, call.operands[0]))
    shares = softmax(x, axis)
    # Taken from the tangent of a class that dominates, so that its own result does not cancel.
    relative = tangent - where(shares > 0.75, tangent, 0).sum(axis, keepdims=True)
    return relative - (shares * relative).sum(axis, keepdims=True)


def _primitive(name: str) -> Primitive:
    rule = Rule(_batch, _pullback, _pushforward, (RESULT,))
    return Primitive(name, _plan, spell=lambda kernel, xs, axis, _: kernel(*xs, axis), rule=rule)


_softmax, _log_softmax = _primitive("softmax"), _primitive("log_softmax")


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """`exp(x)`, divided by its sum along `axis`, without overflow on the way.

    An element of `-inf` gives 0. A row that is all `-inf`, or holds `inf` or NaN, is all NaN.
    """
    if type(axis) is not int:
        axis = as_int("softmax", axis, "an axis")
    return _softmax.unary(as_tensor("softmax", x), (axis, False))


def log_softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, which is accurate also where that rounds to 0 or to 1."""
    if type(axis) is not int:
        axis = as_int("log_softmax", axis, "an axis")
    return _log_softmax.unary(as_tensor("log_softmax", x), (axis, True))
