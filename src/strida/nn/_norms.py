"""Norms that scale each row by statistics of its own."""

from __future__ import annotations

from strida._core.plan import Kernel, Launch, Plan, float_bits
from strida._core.primitive import Primitive
from strida._core.shapes import as_ints, normalize_axes
from strida._core.spec import spec_like
from strida._ops.settings import as_setting
from strida._transforms.fused import Fused, packed_spec, pulled_back, unpacked
from strida.nn._moments import standardized
from strida.nn._operands import real_result, tensors_of, widened
from strida.nn._settings import axis_bits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import AxisLike, TensorLike
    from strida.nn._moments import Axis

    Parts = tuple[str, ...]  # the names of the operands after `x`

__all__ = ["layer_norm", "rms_norm"]

_NORM = Kernel("row_norm")
_WANTED_BITS = {"weight": 2, "bias": 4}


def _launch(
    name: str,
    specs: Sequence[Spec],
    axes: Sequence[int],
    eps: float,
    centres: bool,
    parts: Parts,
    wanted: int = 0,
) -> Launch:
    given = "weight" in parts, "bias" in parts
    return Launch(name, _NORM, specs, axis_bits(axes), centres, float_bits(eps), *given, wanted)


def _plan(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    axis: Axis,
    eps: float,
    centres: bool,
    parts: Parts,
) -> Plan:
    x = specs[0]
    axes = normalize_axes(name, axis, x.ndim)
    if not eps >= 0:
        raise ValueError(f"{name}: eps must be at least 0, not {eps}")
    shape = tuple([x.shape[number] for number in sorted(axes)])
    for part, spec in zip(parts, specs[1:], strict=True):
        if spec.shape != shape:
            raise ValueError(
                f"{name}: {part} has shape {spec.shape}, but axis={axis} of shape {x.shape} "
                f"calls for {shape}"
            )
    result = spec_like(name, real_result(name, specs), x.shape, (x,))
    return Plan(result, _launch(name, (result, *specs), axes, eps, centres, parts))


def _plan_backward(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    wanted: Sequence[int],
    axis: Axis,
    eps: float,
    centres: bool,
    parts: Parts,
) -> Plan:
    g, *inputs = specs
    result = packed_spec(name, g.dtype, [inputs[number] for number in wanted])
    bits = sum([_WANTED_BITS[parts[number - 1]] if number else 1 for number in wanted])
    axes = normalize_axes(name, axis, g.ndim)
    return Plan(result, _launch(name, (result, *specs), axes, eps, centres, parts, bits))


def _with_parameters(y: Tensor, given: Sequence[Tensor], axis: Axis, parts: Parts) -> Tensor:
    axes = normalize_axes("", axis, y.ndim)
    shape = [size if number in axes else 1 for number, size in enumerate(y.shape)]
    for part, values in zip(parts, given, strict=True):
        y = y * values.reshape(shape) if part == "weight" else y + values.reshape(shape)
    return y


def _define(
    operands: Sequence[Tensor], axis: Axis, eps: float, centres: bool, parts: Parts
) -> Tensor:
    (x, *given), dtype = widened(operands)
    y = standardized(x, axis, eps, centres)
    return _with_parameters(y, given, axis, parts).astype(dtype, copy=False)


def _batch(call: BatchedCall) -> Tensor | None:
    if any(call.batched[1:]):
        return None
    axis, *settings = call.params
    axes = tuple([call.axis(number) for number in as_ints("", axis, "")])
    return call.primitive(call.operands, (axes, *settings))


_backward = Primitive(
    "norm_backward", _plan_backward, listed=False, rule=Fused(pulled_back(_define))
)


def _cotangents(call: Call, g: Tensor) -> Sequence[Tensor]:
    wanted = call.wanted
    packed = _backward((g, *call.operands), (wanted, *call.params))
    return unpacked(packed, [call.operands[number] for number in wanted])


def _spell(
    kernel: Callable[..., Any],
    operands: Sequence[Tensor],
    axis: Axis,
    eps: float,
    centres: bool,
    parts: Parts,
) -> Any:
    given = dict(zip(parts, operands[1:], strict=True))
    parameters = (given.get("weight"), given.get("bias"))[: 1 + centres]
    return kernel(operands[0], *parameters, axis=axis, eps=eps)


_RULE = Fused(_define, _cotangents, batch=_batch)
_layer_norm = Primitive("layer_norm", _plan, spell=_spell, rule=_RULE)
_rms_norm = Primitive("rms_norm", _plan, spell=_spell, rule=_RULE)


def _apply(norm: Primitive, operands: Sequence[Any], parts: Parts, axis: Any, eps: Any) -> Tensor:
    if type(axis) is not int:
        axis = as_ints(norm.name, axis, "an axis")
    if type(eps) is not float:
        eps = as_setting(norm.name, eps, "eps")
    return norm(tensors_of(norm.name, operands), (axis, eps, norm is _layer_norm, parts))


def layer_norm(
    x: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    axis: AxisLike = -1,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with both statistics over `axis`.

    `axis` may be a tuple. `weight` and `bias` have the shape of those axes, in the order that they
    have in `x`. The variance is the biased one.
    """
    if bias is None:
        if weight is None:
            return _apply(_layer_norm, (x,), (), axis, eps)
        return _apply(_layer_norm, (x, weight), ("weight",), axis, eps)
    if weight is None:
        return _apply(_layer_norm, (x, bias), ("bias",), axis, eps)
    return _apply(_layer_norm, (x, weight, bias), ("weight", "bias"), axis, eps)


def rms_norm(
    x: TensorLike, weight: TensorLike | None = None, *, axis: AxisLike = -1, eps: float = 1e-5
) -> Tensor:
    """`x / sqrt(mean(x * x) + eps) * weight`, with `axis` and `weight` as in `layer_norm`."""
    if weight is None:
        return _apply(_rms_norm, (x,), (), axis, eps)
    return _apply(_rms_norm, (x, weight), ("weight",), axis, eps)
