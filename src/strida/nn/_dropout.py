"""Dropout. Its mask is a pure function of a key, so the backward pass draws it again."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import bool_, float64, uint32
from strida._core.plan import Kernel, Launch, Plan, copy_launch
from strida._core.primitive import Primitive
from strida._core.rule import Rule
from strida._core.spec import META, make_spec, scalar_spec
from strida._ops.choice import where
from strida._ops.creation import ones_like
from strida._ops.settings import as_setting
from strida.nn._operands import real_result, widened
from strida.random._generator import stream_for
from strida.random._rules import shared_key
from strida.random._sampler import key_for
from strida.random._stream import Redraw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape, TensorLike
    from strida.random._generator import Seed

__all__ = ["dropout"]

_KERNEL = Kernel("dropout")


def _plan_mask(name: str, specs: Sequence[Spec], out: Spec | None, shape: Shape) -> Plan:
    result = make_spec(name, bool_, shape)
    launch = Launch(name, _KERNEL, (result, specs[0], scalar_spec(float64)))
    return Plan(result, launch, (uint32, float64))


def _plan_dropout(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    key, _, x = specs
    result = make_spec(name, real_result(name, [x]), x.shape)
    launch = Launch(name, _KERNEL, (result, key, scalar_spec(float64), result))
    dtypes = (uint32, float64, x.dtype)
    if x.is_c and x.dtype is result.dtype:
        return Plan(result, launch, dtypes)
    # The draw goes in row-major order, and a tiled copy gets there faster than strided reads.
    copy = (copy_launch(name, result, x), ((0, 0), (3, 0)))
    return Plan(result, [copy, (launch, ((0, 0), (1, 0), (2, 0), (0, 0)))], dtypes)


def _batch_mask(call: BatchedCall) -> Tensor:
    return _mask((shared_key(call), call.operands[1]), ((call.size, *call.result.shape),))


def _batch_dropout(call: BatchedCall) -> Tensor:
    key, p, x = call.operands
    if call.batched[0]:
        return call.primitive((shared_key(call), p, call.operand(2, repeat=True)))
    # These are tangents or cotangents of one draw, as in a Jacobian, and so share its mask.
    (wide,), dtype = widened([x])
    scaled = wide * (1 / (1 - p)) if p < 1 else wide
    return where(_mask((key, p), (call.result.shape,)), scaled, 0).astype(dtype, copy=False)


def _drop_again(call: Call, x: Any) -> Tensor:
    return _derivative((call.operands[0], call.operands[1], x))


def _spell(kernel: Callable[..., Any], operands: Sequence[Any]) -> Any:
    key, p, x = operands
    return kernel(x, p, seed=Redraw(key) if key.device == "cpu" else None)


_mask: Primitive = Primitive("dropout", _plan_mask, listed=False, rule=Rule(_batch_mask))
_RULE = Rule(
    _batch_dropout,
    lambda call, _, g: _drop_again(call, g),
    lambda call, tangents: _drop_again(call, tangents[2]),
    (0,),
)
_dropout: Primitive = Primitive("dropout", _plan_dropout, spell=_spell, rule=_RULE)
# The same, but out of a registered kernel's reach.
_derivative: Primitive = Primitive("dropout", _plan_dropout, listed=False, rule=_RULE)


def dropout(
    x: TensorLike,
    p: float = 0.5,
    training: bool = True,
    *,
    seed: Seed = None,
    return_mask: bool = False,
) -> Any:
    """Sets each element to 0 with probability `p`, and scales the others by `1 / (1 - p)`.

    `seed` is an integer or a generator; by default the global stream is used. Which elements are
    kept depends on the draw and on their row-major numbers alone. `return_mask` adds a boolean
    tensor that is true for them. Unless `training`, or if `p` is 0, the result is `x` itself and
    nothing is drawn.
    """
    x = as_tensor("dropout", x)
    if type(p) is not float:
        p = as_setting("dropout", p, "p")
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be between 0 and 1, not {p}")
    stream = stream_for("dropout", seed)
    if not training or not p:
        return (x, ones_like(x, dtype=bool_)) if return_mask else x
    key = key_for(stream, x._spec.flags & META)
    result = _dropout((key, p, x))
    return (result, _mask((key, p), (x.shape,))) if return_mask else result
