"""How draws are batched and differentiated.

Operand 0 of a draw is its key. A `vmap` batches that only to see the call, so all of its examples
hold the same key, and it is for the rule to give them different numbers.
"""

from __future__ import annotations

from strida._core.dtype import uint32, uint64
from strida._core.rule import Rule, total
from strida._ops.creation import zeros
from strida._ops.ranges import arange
from strida.random._threefry import threefry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.rule import BatchedCall, Call
    from strida._core.tensor import Tensor

_FIRST_EXAMPLE = 2**63 + 2**62  # past the counters of a draw's own numbers and further streams


def shared_key(call: BatchedCall) -> Tensor:
    """The key with which to make one draw that has the batch as its first axis."""
    key: Tensor = call.operands[0]
    if not call.batched[0]:
        return key
    return key[0] if call.size else zeros(2, uint32, device=key.device)


def keys_of_examples(call: BatchedCall) -> Tensor:
    """A row with a key for each example, where the elements of a draw depend on each other.

    An inner `vmap` has left several rows already, and each example then gets as many.
    """
    keys: Tensor = call.operand(0, 2, repeat=True)
    if call.batched[0]:
        counters = arange(call.size, dtype=uint64) + _FIRST_EXAMPLE
        keys = threefry(keys, counters.view(uint32).reshape(call.size, 1, 2))
    return keys.reshape(call.size * keys.shape[1], 2)


def _batch_sampler(call: BatchedCall) -> Tensor:
    caller, shape, *rest = call.params
    parameters = [call.operand(number, len(shape)) for number in range(1, len(call.operands))]
    return call.primitive((shared_key(call), *parameters), (caller, (call.size, *shape), *rest))


DISCRETE = Rule(_batch_sampler)


def reparameterised(slope: Callable[[Call, int, Tensor], Tensor], *reads: int) -> Rule:
    """The rule of a sampler that is a smooth function of its parameters, once the key is fixed.

    `slope(call, number, t)` is `t` times the partial by that operand. It reads the key and `reads`.
    """

    def pushforward(call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
        return total([slope(call, n, t) for n, t in enumerate(tangents) if t is not None])

    return Rule(_batch_sampler, slope, pushforward, (0, *reads))
