"""Attention, whose kernels never hold all the scores. See csrc/kernels/attention/."""

from __future__ import annotations

from math import inf

from strida._core.cache import new_cache, remember
from strida._core.conversion import as_tensors
from strida._core.dtype import bool_, int64, work_dtype
from strida._core.plan import Kernel, Launch, Plan, float_bits
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable
from strida._core.rule import RESULT
from strida._core.shapes import as_int, broadcast, dense_strides
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._native import run_cached
from strida._ops.choice import where
from strida._ops.math import exp
from strida._ops.ranges import arange
from strida._ops.settings import as_setting
from strida._transforms.fused import Fused, packed_spec, pulled_back, unpacked
from strida.nn._operands import real_result, widened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._types import Shape, TensorLike

__all__ = ["scaled_dot_product_attention"]

# The operands are q, k, v, the mask if there is one, and the offset if attention is causal. The
# params are the scale or None, and whether each of those two is there.
_NAME = "scaled_dot_product_attention"
_MASK = 3
_FORWARD, _BACKWARD = Kernel("attention"), Kernel("attention_backward")

# These stay the same while a generator's keys grow, and make a new plan on each step.
_batch_shapes: dict[tuple[Shape, ...], Shape] = new_cache()


def _mismatch(name: str, problem: str, specs: Sequence[Spec]) -> ValueError:
    names = ("q", "k", "v", "mask")
    shapes = ", ".join([f"{word} {x.shape}" for word, x in zip(names, specs, strict=False)])
    return ValueError(f"{name}: {problem}: {shapes}")


def _batch_shape(name: str, specs: Sequence[Spec]) -> Shape:
    """The result's axes before the last two, from q, k, v and any mask."""
    key = tuple([x.shape[:-2] for x in specs])
    if (known := _batch_shapes.get(key)) is not None:
        return known
    q, k, v, *mask = key
    try:
        asking, shared = broadcast(name, (q, *mask)), broadcast(name, (k, v))
        if asking and shared and 1 < shared[-1] < asking[-1] and not asking[-1] % shared[-1]:
            shared = (*shared[:-1], 1)
        return remember(_batch_shapes, key, broadcast(name, (asking, shared)))
    except ValueError:
        problem = "batch axes must broadcast, and the heads of k and v must divide those of q"
        raise _mismatch(name, problem, specs) from None


def _result_like(name: str, q: Spec, dtype: DType, shape: Shape) -> Spec:
    """Heads lie side by side if those of `q` do, so that joining them again needs no copy."""
    if q.is_c or q.ndim < 3 or not 0 < q.strides[-3] < q.strides[-2]:
        return make_spec(name, dtype, shape)
    order = (-1, -3, -2, *range(-4, -len(shape) - 1, -1))
    return make_spec(name, dtype, shape, dense_strides(shape, dtype.itemsize, order))


def _scale_for(scale: float | None, key_size: int) -> float:
    return float((key_size or 1) ** -0.5) if scale is None else scale


def _scale_bits(scale: float | None, q: Spec) -> int:
    return float_bits(_scale_for(scale, q.shape[-1]))


def _plan(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    scale: float | None,
    masked: bool,
    causal: bool,
) -> Plan:
    q, k, v = specs[:_MASK]
    tensors = specs[: _MASK + masked]
    dtype = real_result(name, (q, k, v))
    if q.ndim < 2 or k.ndim < 2 or v.ndim < 2:
        raise _mismatch(name, "q, k and v need an axis of tokens and one of features", tensors)
    if q.shape[-1] != k.shape[-1]:
        raise _mismatch(name, "q and k differ in their number of features", tensors)
    if k.shape[-2] != v.shape[-2]:
        raise _mismatch(name, "k and v differ in their number of tokens", tensors)
    if masked:
        mask = specs[_MASK]
        check_computable(name, (mask,))
        if mask.dtype.kind not in "bf":
            raise TypeError(f"{name}: the mask must be boolean or floating, not {mask.dtype}")
        rows, cols = (1, 1, *mask.shape)[-2:]
        if rows not in (1, q.shape[-2]) or cols not in (1, k.shape[-2]):
            raise _mismatch(name, "the mask does not broadcast to (queries, keys)", tensors)
    result = _result_like(name, q, dtype, (*_batch_shape(name, tensors), q.shape[-2], v.shape[-1]))
    launch = Launch(name, _FORWARD, (result, *specs), _scale_bits(scale, q), masked, causal)
    return Plan(result, launch, (int64,) * len(specs))


def _plan_backward(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    wanted: Sequence[int],
    scale: float | None,
    masked: bool,
    causal: bool,
) -> Plan:
    """The operands that are `wanted` have the shapes that `_unshared` gives them."""
    result = packed_spec(name, specs[-1].dtype, [specs[1 + number] for number in wanted])
    params = (_scale_bits(scale, specs[1]), masked, causal, sum([1 << n for n in wanted]))
    return Plan(result, Launch(name, _BACKWARD, (result, *specs), *params), (int64,) * len(specs))


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    """Keys or values, with each head repeated for the heads of queries that share it."""
    if x.ndim < 3 or not 1 < x.shape[-3] < heads:
        return x
    *batch, own, tokens, size = x.shape
    repeated = x[..., None, :, :].expand((*batch, own, heads // own, tokens, size))
    return repeated.reshape((*batch, heads, tokens, size))


def _definition(operands: Sequence[Any], scale: float | None, masked: bool, causal: bool) -> Tensor:
    (q, k, v), dtype = widened(operands[:_MASK])
    heads = (1, *_batch_shape(_NAME, operands[: _MASK + masked]))[-1]
    scores = (q * _scale_for(scale, q.shape[-1])) @ _for_each_head(k, heads).mT
    if masked:
        mask = operands[_MASK]
        if mask.dtype is not bool_:
            bias = mask.astype(q.dtype, copy=False)
            scores, mask = scores + bias, bias != -inf
        scores = where(mask, scores, -inf)
    if causal:
        queries, keys = (arange(x.shape[-2], device=q.device) for x in (q, k))
        scores = where(keys - queries[:, None] <= operands[-1], scores, -inf)
    top = scores.detach().max(-1, keepdims=True, initial=-inf)
    weights = exp(scores - where(top == -inf, 0, top))
    total = weights.sum(-1, keepdims=True)
    result = (weights / where(total == 0, 1, total)) @ _for_each_head(v, heads)
    return where(total == 0, 0, result).astype(dtype, copy=False)


def _backward_definition(operands: Sequence[Any], *params: Any) -> Tensor:
    """Operands take the cotangent's dtype, and one of 16 bits would round a wider mask."""
    g, *rest = operands
    wide = g.astype(work_dtype(g.dtype), copy=False)
    packed = pulled_back(_definition, saves_result=True)((wide, *rest), *params)
    return packed.astype(g.dtype, copy=False)


def _unshared(operands: Sequence[Any], number: int, batch: Shape) -> Tensor:
    """An operand with all the batch axes, for a gradient that examples do not add to together."""
    x: Tensor = operands[number]
    if number in (1, 2) and batch:
        k, v = [(1, *y.shape)[-3] for y in operands[1:_MASK]]
        batch = (*batch[:-1], v if k == 1 else k)
    shape = (*batch, *(1, 1, *x.shape)[-2:])
    return x if x.shape == shape else x.expand(shape)


def _backward(call: Call, g: Tensor) -> Sequence[Tensor | None]:
    operands, wanted = list(call.operands), call.wanted
    if _MASK in wanted and (1, *operands[_MASK].shape)[-1] != operands[1].shape[-2]:
        wanted = tuple([n for n in wanted if n != _MASK])  # softmax ignores a shift of a whole row
    if not wanted:
        return [None]
    batch = g.shape[:-2]
    for number in wanted:
        operands[number] = _unshared(operands, number, batch)
    packed = _attention_backward((g, *operands, call.result), (wanted, *call.params))
    found = unpacked(packed, [operands[number] for number in wanted])
    return [*found, None][: len(call.wanted)]


def _batch(call: BatchedCall) -> Tensor | None:
    _, masked, causal = call.params
    if causal and call.batched[-1]:
        return None
    operands = [call.operand(n, call.result.ndim) for n in range(_MASK + masked)]
    return call.primitive([*operands, *call.operands[_MASK + masked :]], call.params)


def _spell(
    kernel: Callable[..., Any], xs: Sequence[Any], scale: float | None, masked: bool, causal: bool
) -> Any:
    offset = xs[-1] if causal else 0
    return kernel(*xs[: _MASK + masked], scale=scale, is_causal=causal, query_offset=offset)


_attention = Primitive(
    _NAME, _plan, spell=_spell, rule=Fused(_definition, _backward, (*range(5), RESULT), _batch)
)
_attention_backward = Primitive(
    _NAME, _plan_backward, listed=False, rule=Fused(_backward_definition)
)


def _as_offset(value: Any) -> Tensor | int:
    if isinstance(value, Tensor) and not value.ndim and value.dtype.kind == "i":
        offset: Tensor = value.astype(int64, copy=False)
        return offset
    return as_int(_NAME, value, "query_offset")


def scaled_dot_product_attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    mask: TensorLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_offset: int | Tensor = 0,
) -> Tensor:
    """`softmax(scale * q @ k.mT + mask) @ v`, in memory that grows linearly with the tokens.

    The shapes are `(*batch, heads, tokens, features)`; all but the last two axes are optional, and
    broadcast. `k` and `v` may have fewer heads than `q`: each then serves a run of its heads.
    `scale` defaults to `features ** -0.5`.

    The mask broadcasts to `(*batch, heads, queries, keys)`. A boolean one is true where a query
    attends. A floating one is added, and has no say in the result's dtype. With `is_causal`, query
    `i` also sees only the keys up to `i + query_offset`. A query that sees no key gives 0.

    Hidden keys are skipped in blocks, so a NaN or an infinity among their values may or may not
    reach the result.
    """
    operands: list[Any] = [q, k, v] if mask is None else [q, k, v, mask]
    if not (type(q) is type(k) is type(v) is type(operands[-1]) is Tensor):
        operands = as_tensors(_NAME, *operands)
    if type(query_offset) is not int:
        query_offset = _as_offset(query_offset)
    if scale is not None and type(scale) is not float:
        scale = as_setting(_NAME, scale, "scale")
    if is_causal:
        operands.append(query_offset)
    params = (scale, mask is not None, bool(is_causal))
    result = run_cached(_attention.plans, operands, params, None)
    return _attention(operands, params) if result is None else result
