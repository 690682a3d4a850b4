"""Norms whose weights go by channel: batch norm and group norm.

Their primitives take the input and then whichever vectors there are, and have the params
`(groups, present, eps)`. `groups` is 0 for batch norm, and `present` has a bit for each vector.
Without a mean and a variance, the statistics are those of the input.
"""

from __future__ import annotations

from strida._core.dtype import work_dtype
from strida._core.plan import Kernel, Launch, Plan, float_bits
from strida._core.primitive import Primitive
from strida._core.shapes import as_int, dense_strides
from strida._core.spec import make_spec, spec_like
from strida._ops.settings import as_setting
from strida._ops.views import moveaxis
from strida._transforms.fused import Fused, packed_spec, pulled_back, unpacked
from strida.nn._moments import standardized
from strida.nn._operands import has_channels_last, real_result, tensors_of, widened
from strida.nn._running import batch_moments, check_channels, check_vector, update_running

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, SupportsIndex

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = ["batch_norm", "group_norm"]

_FORWARD, _BACKWARD = Kernel("channel_norm"), Kernel("channel_norm_backward")
_VECTORS = ("running_mean", "running_var", "weight", "bias")
_GIVEN, _WEIGHT, _BIAS = 3, 4, 8
# A last operand holds the input's own moments. It only spares the kernel from measuring them again.
_MOMENTS = 16


def _vectors(operands: Sequence[Any], present: int) -> list[Any]:
    """The four that `_VECTORS` names, with None for those that are absent."""
    rest = iter(operands[1:])
    return [next(rest) if present >> bit & 1 else None for bit in range(4)]


def _definition(operands: Sequence[Tensor], groups: int, present: int, eps: float) -> Tensor:
    mean, var, weight, bias = _vectors(operands, present)
    (x, *_), dtype = widened([x for x in (operands[0], weight, bias) if x is not None])
    count, channels, *spatial = x.shape

    def by_channel(vector: Tensor) -> Tensor:
        return vector.astype(x.dtype, copy=False).reshape(channels, *[1] * len(spatial))

    if mean is not None:
        y = (x - by_channel(mean)) * (by_channel(var) + eps) ** -0.5
    else:
        grouped = x.reshape(count, groups, x.size // (count * groups or 1)) if groups else x
        y = standardized(grouped, (2,) if groups else (0, *range(2, x.ndim)), eps).reshape(x.shape)
    y = y if weight is None else y * by_channel(weight)
    y = y if bias is None else y + by_channel(bias)
    return y.astype(dtype, copy=False)


def _check(name: str, x: Spec, vectors: Sequence[Spec | None], groups: int, eps: float) -> None:
    check_channels(name, x)
    channels = x.shape[1]
    for what, vector in zip(_VECTORS, vectors, strict=True):
        if vector is not None:
            check_vector(name, what, vector, x)
    if groups and channels % groups:
        raise ValueError(
            f"{name}: the {channels} channels of shape {x.shape} do not divide into {groups} groups"
        )
    if not eps >= 0:
        raise ValueError(f"{name}: eps must not be negative, but is {eps}")
    if not groups and vectors[0] is None:
        if x.size == channels > 0:
            raise ValueError(
                f"{name}: training needs more than 1 value per channel, but the shape is {x.shape}"
            )
        if not eps:
            raise ValueError(f"{name}: eps must be positive in training, but is {eps}")


def _plan(
    name: str, specs: Sequence[Spec], out: None, groups: int, present: int, eps: float
) -> Plan:
    x, vectors = specs[0], _vectors(specs, present)
    _check(name, x, vectors, groups, eps)
    real_result(name, specs)
    dtype = real_result(name, [spec for spec in (x, *vectors[2:]) if spec is not None])
    result = spec_like(name, dtype, x.shape, (x,))
    if not present & _MOMENTS:
        return Plan(
            result, Launch(name, _FORWARD, (result, *specs), groups, present, float_bits(eps))
        )
    *affine, moments = specs[1:]
    row, last = make_spec(name, moments.dtype, moments.shape[1:], moments.strides[1:]), len(specs)
    launch = Launch(
        name, _FORWARD, (result, x, row, row, *affine), 0, present | _GIVEN, float_bits(eps)
    )
    rows = ((last, 0), (last, moments.strides[0]))
    return Plan(result, [(launch, ((0, 0), (1, 0), *rows, *[(n, 0) for n in range(2, last)]))])


def _parts(specs: Sequence[Spec], wanted: Sequence[int], channels_last: bool) -> list[Spec]:
    """The shapes in the backward kernel's result. The input's gradient keeps its channels last."""
    parts = [specs[number] for number in wanted]
    if channels_last and wanted[0] == 0:
        count, channels, *spatial = specs[0].shape
        parts[0] = make_spec("", specs[0].dtype, (count, *spatial, channels))
    return parts


def _plan_backward(
    name: str,
    specs: Sequence[Spec],
    out: None,
    wanted: tuple[int, ...],
    channels_last: bool,
    groups: int,
    present: int,
    eps: float,
) -> Plan:
    g, x, *_ = specs
    result = packed_spec(name, g.dtype, _parts(specs[1:], wanted, channels_last))
    weight, bias = _vectors(range(len(specs)), present)[2:]
    spatial = range(x.ndim - 1, 1, -1)
    order = (1, *spatial, 0) if channels_last else (*spatial, 1, 0)
    params = (groups, present, float_bits(eps), 0 in wanted, weight in wanted, bias in wanted)
    strides = dense_strides(x.shape, g.dtype.itemsize, order)
    return Plan(result, Launch(name, _BACKWARD, (result, *specs), *params, *strides))


def _definition_from_channels_last(operands: Sequence[Tensor], *params: Any) -> Tensor:
    return _definition([moveaxis(operands[0], -1, 1), *operands[1:]], *params)


def _backward_definition(
    operands: Sequence[Tensor], wanted: tuple[int, ...], channels_last: bool, *params: Any
) -> Tensor:
    if not channels_last:
        return pulled_back(_definition)(operands, wanted, *params)
    g, x, *vectors = operands
    moved = (g, moveaxis(x, 1, -1), *vectors)
    return pulled_back(_definition_from_channels_last)(moved, wanted, *params)


_gradients = Primitive(
    "channel_norm_backward", _plan_backward, listed=False, rule=Fused(_backward_definition)
)


def _backward(call: Call, g: Tensor) -> Sequence[Tensor]:
    (groups, present, eps), wanted = call.params, call.wanted
    operands = call.operands[:-1] if present & _MOMENTS else call.operands
    specs = [x._spec for x in operands]
    channels_last = has_channels_last(specs[0], specs[0].ndim - 2)
    # The kernel has no gradients for given statistics, which hardly anyone asks for.
    by_definition = present & _GIVEN and (1 in wanted or 2 in wanted)
    params = (wanted, channels_last, groups, present & ~_MOMENTS, eps)
    if by_definition:  # which gives them the cotangent's dtype, and 16 bits may not hold them
        wide = g.astype(work_dtype(g.dtype), copy=False)
        packed = _backward_definition((wide, *operands), *params)
    else:
        packed = _gradients((g, *operands), params)
    found = unpacked(packed, _parts(specs, wanted, channels_last))
    if channels_last and wanted[0] == 0:
        found[0] = moveaxis(found[0], -1, 1)
    return found


def _batch(call: BatchedCall) -> Tensor | None:
    """Where no statistic spans the first axis, more examples only make it longer."""
    (groups, present, _), (x, *vectors) = call.params, call.operands
    if any(call.batched[1:]) or not (groups or present & _GIVEN):
        return None
    folded = x.reshape(x.shape[0] * x.shape[1], *x.shape[2:])
    return call.primitive((folded, *vectors), call.params).reshape(x.shape)


def _spell(
    kernel: Callable[..., Any], operands: Sequence[Tensor], groups: int, present: int, eps: float
) -> Any:
    mean, var, weight, bias = _vectors(operands, present)
    if groups:
        return kernel(operands[0], groups, weight, bias, eps)
    return kernel(operands[0], mean, var, weight, bias, training=mean is None, eps=eps)


_RULE = Fused(_definition, _backward, batch=_batch)
_batch_norm = Primitive("batch_norm", _plan, spell=_spell, rule=_RULE)
_group_norm = Primitive("group_norm", _plan, spell=_spell, rule=_RULE)


def _with_affine(
    name: str, operands: list[Any], weight: Any, bias: Any
) -> tuple[Sequence[Tensor], int]:
    """The operands and then those of the two that there are, as tensors, and the bits of those."""
    present = 0
    if weight is not None:
        operands.append(weight)
        present = _WEIGHT
    if bias is not None:
        operands.append(bias)
        present |= _BIAS
    return tensors_of(name, operands), present


def batch_norm(
    input: TensorLike,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`(input - mean) / sqrt(var + eps) * weight + bias` for each channel of `(N, C, ...)`.

    In `training`, the mean and variance are those of the batch, and the running ones, if given, are
    moved in place by `momentum` of the way to them, with the unbiased variance. No derivative
    follows that update. Otherwise the running ones are used; they never widen the result's dtype.
    """
    name = "batch_norm"
    eps = eps if type(eps) is float else as_setting(name, eps, "eps")
    if running_mean is None or running_var is None:
        if not training:
            raise ValueError(f"{name}: running_mean and running_var are needed unless training")
        if running_mean is not running_var:
            raise ValueError(f"{name}: give both running_mean and running_var, or neither")
    if not training:
        operands, present = _with_affine(name, [input, running_mean, running_var], weight, bias)
        return _batch_norm(operands, (0, present | _GIVEN, eps))
    operands, present = _with_affine(name, [input], weight, bias)
    if running_mean is None:
        return _batch_norm(operands, (0, present, eps))
    moments = batch_moments(operands[0])
    result = _batch_norm((*operands, moments), (0, present | _MOMENTS, eps))
    update_running(running_mean, running_var, moments, momentum, operands[0]._spec)
    return result


def group_norm(
    input: TensorLike,
    num_groups: SupportsIndex,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each of `num_groups` runs of channels in each example of `(N, C, ...)`.

    The mean and variance are over the group's channels and all later axes. `weight` and `bias`
    have an element for each channel.
    """
    name = "group_norm"
    groups = num_groups if type(num_groups) is int else as_int(name, num_groups, "num_groups")
    if not 0 < groups < 2**63:
        raise ValueError(f"{name}: num_groups must be from 1 to 2**63 - 1, not {groups}")
    eps = eps if type(eps) is float else as_setting(name, eps, "eps")
    operands, present = _with_affine(name, [input], weight, bias)
    return _group_norm(operands, (groups, present, eps))
