"""Activation functions: one pass forward, and one backward."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.plan import Plan
from strida._core.primitive import PRIMITIVES, Primitive
from strida._core.shapes import normalize_axis
from strida._core.spec import make_spec, spec_like
from strida._core.tensor import Tensor
from strida._native import run_cached
from strida._ops import math
from strida._ops.arithmetic import maximum
from strida._ops.choice import clip, where
from strida._ops.join import concat
from strida._ops.settings import as_setting
from strida._transforms.fused import Fused
from strida.nn._operands import real_result, widened
from strida.nn._pointwise import Activation, loop_launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.rule import BatchedCall
    from strida._core.spec import Spec
    from strida._types import TensorLike

__all__ = ["gelu", "glu", "leaky_relu", "relu", "sigmoid", "silu", "softplus", "tanh"]

_ROOT_2_BY_PI, _CUBIC = 0.7978845608028654, 0.044715
_GELU_LOOPS = {"none": "gelu", "tanh": "gelu_tanh"}


def _tamed(x: Tensor) -> Tensor:
    """No curvature is left this far out, and its polynomial factor would overflow further on."""
    return clip(x, -1000, 1000)


def _sigmoid_slope(x: Tensor) -> Tensor:
    return _sigmoid.backward((1.0, x))


def _gated_curvature(x: Tensor, z: Tensor, slope: Tensor | int, bend: Tensor | int) -> Tensor:
    """That of `x * sigmoid(z)`, from the first and second derivatives of `z`."""
    return _sigmoid_slope(z) * (2 * slope + x * (bend - slope * slope * math.tanh(z / 2)))


def _silu_curvature(x: Tensor) -> Tensor:
    x = _tamed(x)
    return _gated_curvature(x, x, 1, 0)


def _gelu_curvature(x: Tensor, approximate: str) -> Tensor:
    x, rate = _tamed(x), 2 * _ROOT_2_BY_PI
    square = x * x
    if approximate == "none":
        return math.exp(square / -2) * (2 - square) * (_ROOT_2_BY_PI / 2)
    z, slope = rate * x * (1 + _CUBIC * square), rate * (1 + 3 * _CUBIC * square)
    return _gated_curvature(x, z, slope, 6 * rate * _CUBIC * x)


def _softplus_curvature(x: Tensor, beta: float, threshold: float) -> Tensor:
    z = x * beta
    return where(z > threshold, 0, beta * _sigmoid_slope(z))


_relu = Activation("relu", None, reads_result=True)
_leaky_relu = Activation("leaky_relu", None)
_sigmoid: Activation = Activation("sigmoid", lambda x: _sigmoid_slope(x) * math.tanh(x / -2))
_silu = Activation("silu", _silu_curvature)
_softplus = Activation("softplus", _softplus_curvature)
_gelu = Activation("gelu", _gelu_curvature, loop=_GELU_LOOPS.__getitem__, keywords=("approximate",))
# The registry has one op of this name, and this is that op with a fused derivative.
_tanh = Activation("tanh", lambda x: -8 * _sigmoid_slope(2 * x) * math.tanh(x), listed=False)
_tanh.replacements = PRIMITIVES["tanh"].replacements


def relu(input: TensorLike, inplace: bool = False) -> Tensor:
    """`max(input, 0)`. NaN stays NaN, integers keep their dtype, and the slope at 0 is 0."""
    if not isinstance(input, Tensor):
        input = as_tensor("relu", input)
    out = input if inplace else None
    if input._spec.dtype.kind in "iu":
        return maximum(input, 0, out)
    result = run_cached(_relu.plans, (input,), (), out)
    return _relu((input,), (), out) if result is None else result


def leaky_relu(input: TensorLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and elsewhere `negative_slope * input`."""
    input = as_tensor("leaky_relu", input)
    if type(negative_slope) is not float:
        negative_slope = as_setting("leaky_relu", negative_slope, "negative_slope")
    return _leaky_relu((input, negative_slope), (), input if inplace else None)


def sigmoid(input: TensorLike) -> Tensor:
    """The logistic function, `1 / (1 + exp(-input))`."""
    return _sigmoid.unary(as_tensor("sigmoid", input))


def tanh(input: TensorLike) -> Tensor:
    """The hyperbolic tangent. Its slope stays accurate where the result has rounded to 1."""
    input = as_tensor("tanh", input)
    return math.tanh(input) if input._spec.dtype.kind == "c" else _tanh.unary(input)


def silu(input: TensorLike, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`, also called swish."""
    input = as_tensor("silu", input)
    return _silu((input,), (), input if inplace else None)


def softplus(input: TensorLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(z)) / beta` for `z = beta * input`, or `input` where `z` exceeds `threshold`."""
    if type(beta) is not float or type(threshold) is not float:
        beta = as_setting("softplus", beta, "beta")
        threshold = as_setting("softplus", threshold, "threshold")
    return _softplus((as_tensor("softplus", input), beta, threshold))


def gelu(x: TensorLike, approximate: str = "none") -> Tensor:
    """`x` times the standard normal distribution function of `x`.

    With `approximate="tanh"` that is `(1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`.
    """
    if not isinstance(approximate, str) or approximate not in _GELU_LOOPS:
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return _gelu.unary(as_tensor("gelu", x), (approximate,))


def _halved(name: str, spec: Spec, axis: int) -> tuple[Spec, int]:
    """The first half along an axis, and the offset of the second."""
    size, odd = divmod(spec.shape[axis], 2)
    if odd:
        raise ValueError(f"{name}: axis {axis} of shape {spec.shape} must have an even size")
    shape = (*spec.shape[:axis], size, *spec.shape[axis + 1 :])
    return make_spec(name, spec.dtype, shape, spec.strides), size * spec.strides[axis]


def _plan_glu(name: str, specs: Sequence[Spec], out: Spec | None, axis: int) -> Plan:
    half, gate = _halved(name, specs[0], axis)
    result = spec_like(name, real_result(name, specs), half.shape, [half])
    return Plan(
        result, [(loop_launch(name, "glu", (result, half, half)), ((0, 0), (1, 0), (1, gate)))]
    )


def _plan_glu_backward(name: str, specs: Sequence[Spec], out: Spec | None, axis: int) -> Plan:
    g, x = specs
    result = spec_like(name, real_result(name, specs), x.shape, [x])
    (half, gate), (target, second) = _halved(name, x, axis), _halved(name, result, axis)
    to_values = loop_launch(name, "glu", (target, g, half))
    to_gates = loop_launch(name, "glu_gate_backward", (target, g, half, half))
    return Plan(
        result,
        [
            (to_values, ((0, 0), (1, 0), (2, gate))),
            (to_gates, ((0, second), (1, 0), (2, 0), (2, gate))),
        ],
    )


def _halves(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    before, size = (slice(None),) * axis, x.shape[axis] // 2
    return x[(*before, slice(size))], x[(*before, slice(size, None))]


def _define_glu(operands: Sequence[Tensor], axis: int) -> Tensor:
    (x,), dtype = widened(operands)
    value, gate = _halves(x, axis)
    return (value * sigmoid(gate)).astype(dtype, copy=False)


def _define_glu_backward(operands: Sequence[Tensor], axis: int) -> Tensor:
    (g, x), dtype = widened(operands)
    value, gate = _halves(x, axis)
    parts = [g * sigmoid(gate), _sigmoid.backward((g * value, gate))]
    return concat(parts, axis=axis).astype(dtype, copy=False)


def _batch_glu(call: BatchedCall) -> Tensor:
    operands = [call.operand(number, repeat=True) for number in range(len(call.operands))]
    return call.primitive(operands, (call.params[0] + 1,))


_glu_backward = Primitive(
    "glu", _plan_glu_backward, listed=False, rule=Fused(_define_glu_backward, batch=_batch_glu)
)
_glu = Primitive(
    "glu",
    _plan_glu,
    ("axis",),
    rule=Fused(
        _define_glu,
        lambda call, g: [_glu_backward.binary(g, call.operands[0], call.params)],
        batch=_batch_glu,
    ),
)


def glu(x: TensorLike, axis: int = -1) -> Tensor:
    """Gated linear unit: the first half of `x` along `axis`, times the sigmoid of the second."""
    x = as_tensor("glu", x)
    return _glu.unary(x, (normalize_axis("glu", axis, x._spec.ndim),))
