"""How reductions are batched and differentiated. Their params start with `axis` and `keepdims`."""

from __future__ import annotations

from strida._core.rule import RESULT, Linear, Rule
from strida._core.shapes import reduced_axes, reduced_shape
from strida._ops.elementwise import choose
from strida._ops.views import moveaxis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.rule import BatchedCall, Call
    from strida._core.tensor import Tensor


def batch_reduction(call: BatchedCall) -> Tensor:
    """The same axes of each example."""
    axes = reduced_axes("vmap", call.params[0], call.examples[0].ndim)
    return call.primitive(call.operands, (tuple([axis + 1 for axis in axes]), *call.params[1:]))


def axes_of(call: Call) -> tuple[int, ...]:
    """The reduced axes."""
    return reduced_axes(call.primitive.name, call.params[0], call.operands[0].ndim)


def count_of(call: Call) -> int:
    """How many elements go into each result."""
    count = 1
    for axis in axes_of(call):
        count *= call.operands[0].shape[axis]
    return count


def kept(call: Call, like_result: Tensor) -> Tensor:
    """A tensor in the result's shape, with the reduced axes back so that it broadcasts."""
    if call.params[1] or not like_result.ndim:
        return like_result
    return like_result.reshape(reduced_shape(call.operands[0].shape, axes_of(call), True))


def _spread(call: Call, number: int, g: Tensor) -> Tensor:
    return kept(call, g).expand(call.operands[0].shape)


def _spread_evenly(call: Call, number: int, g: Tensor) -> Tensor:
    share = 1 / max(count_of(call), 1)
    if g.itemsize == 2:  # 16 bits may hold neither the count nor its inverse
        return _spread(call, number, (g.astype("float32") * share).astype(call.operands[0].dtype))
    return _spread(call, number, g * share)


def weighted(scaled: Callable[[Call, Tensor], Tensor], reads: Sequence[int]) -> Rule:
    """The rule of a holomorphic reduction. `scaled(call, t)` is `t` times each element's slope."""

    def pullback(call: Call, number: int, g: Tensor) -> Tensor:
        g = _spread(call, number, g)
        return scaled(call, g.conj()).conj() if g.dtype.kind == "c" else scaled(call, g)

    def pushforward(call: Call, tangents: Sequence[Tensor | None]) -> Tensor:
        (tangent,) = tangents
        assert tangent is not None
        return scaled(call, tangent).sum(axes_of(call), keepdims=call.params[1])

    return Rule(batch_reduction, pullback, pushforward, reads)


def _shared_by_ties(call: Call, t: Tensor) -> Tensor:
    x, extreme = call.operands[0], kept(call, call.result)
    wins = x == extreme
    if call.primitive.name not in ("nanmax", "nanmin"):
        wins = wins | ((x != x) & (extreme != extreme))
    ties = wins.sum(axes_of(call), keepdims=True)
    ties = choose((ties, ties, 1))
    return choose((wins, t / ties.astype("float32" if t.itemsize == 2 else t.real.dtype), 0))


def _times_others(call: Call, t: Tensor) -> Tensor:
    """Factors keep their order, as in the product itself, since regrouped ones can overflow."""
    from strida._ops.scan_rules import others_in_order  # which loads on first use

    axes = axes_of(call)
    last = range(-len(axes), 0)
    x = moveaxis(call.operands[0], axes, last)
    rows = x.reshape((*x.shape[: x.ndim - len(axes)], count_of(call)))
    return t * moveaxis(others_in_order(rows).reshape(x.shape), last, axes)


INDEX = Rule(batch_reduction)
SUM = Linear(batch_reduction, _spread)
MEAN = Linear(batch_reduction, _spread_evenly)
PRODUCT = weighted(_times_others, (0,))
EXTREME = weighted(_shared_by_ties, (0, RESULT))
