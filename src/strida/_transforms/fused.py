"""The rule of a fused kernel, from a definition of the same function in plain operations.

The kernel always gives the value. The definition gives whatever has no kernel of its own: tangents,
batches and cotangents. A backward kernel is a fused primitive too, whose definition `pulled_back`
derives, so derivatives of any order need no further formula.
"""

from __future__ import annotations

from strida._core.rule import Rule
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._ops.join import concat
from strida._transforms.batch import BatchTrace
from strida._transforms.functional import Pullback, push_forward

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec

    # Takes a primitive's operands, as one sequence, and then its params.
    Definition = Callable[..., Tensor]
    Cotangents = Callable[[Call, Tensor], Sequence[Tensor | None]]

_EVERY_OPERAND = range(8)


def _of_some(
    definition: Definition, operands: Sequence[Any], numbers: Sequence[int], params: Sequence[Any]
) -> Callable[..., Tensor]:
    def partial(*chosen: Tensor) -> Tensor:
        changed = dict(zip(numbers, chosen, strict=True))
        return definition([changed.get(n, x) for n, x in enumerate(operands)], *params)

    return partial


def _cotangents(
    name: str,
    definition: Definition,
    operands: Sequence[Any],
    params: Sequence[Any],
    wanted: Sequence[int],
    g: Tensor,
) -> Sequence[Tensor]:
    partial = _of_some(definition, operands, wanted, params)
    return Pullback(name, partial, [operands[n] for n in wanted], False)(g, retain=False)


class Fused(Rule):
    """`definition(operands, *params)` gives the primitive's result, in its dtype.

    `backward(call, g)` gives the cotangents of the operands numbered `call.wanted`, in that order,
    from the tensors that `reads` lists; by default those are the operands. `batch` is as in `Rule`,
    but may give None to leave a case to the definition.
    """

    def __init__(
        self,
        definition: Definition,
        backward: Cotangents | None = None,
        reads: Sequence[int] | Callable[[int], Sequence[int]] = _EVERY_OPERAND,
        batch: Callable[[BatchedCall], Tensor | None] = lambda call: None,
    ):
        super().__init__(self._batch, self._pullback, self._pushforward, reads)
        self.definition = definition
        self._backward = backward or self._backward_by_definition
        self._own_batch = batch

    def _backward_by_definition(self, call: Call, g: Tensor) -> Sequence[Tensor]:
        name = call.primitive.name
        return _cotangents(name, self.definition, call.operands, call.params, call.wanted, g)

    def _pullback(self, call: Call, number: int, g: Tensor) -> Tensor | None:
        if call.memo is None:
            call.memo = dict(zip(call.wanted, self._backward(call, g), strict=True))
        cotangent: Tensor | None = call.memo.pop(number)
        return cotangent

    def _pushforward(self, call: Call, tangents: Sequence[Tensor | None]) -> Tensor:
        numbers = [n for n, tangent in enumerate(tangents) if tangent is not None]
        partial = _of_some(self.definition, call.operands, numbers, call.params)
        primals, given = [call.operands[n] for n in numbers], [tangents[n] for n in numbers]
        tangent: Tensor = push_forward(call.primitive.name, partial, primals, given, False)[1]
        return tangent

    def _batch(self, call: BatchedCall) -> Tensor:
        if (result := self._own_batch(call)) is not None:
            return result
        with BatchTrace("vmap", call.size) as trace:
            pairs = zip(call.operands, call.batched, strict=True)
            examples = [trace.track(x) if is_batched else x for x, is_batched in pairs]
            return trace.batch_of(self.definition(examples, *call.params))


def pulled_back(definition: Definition, *, saves_result: bool = False) -> Definition:
    """The definition of a backward kernel, given that of the forward one.

    The kernel's operands are the cotangent, the forward operands, and the forward result if it
    `saves_result`. Its params are the numbers of the operands that it gives cotangents for, and
    then the forward params. Its result is as `packed_spec` says.
    """

    def backward(operands: Sequence[Any], wanted: Sequence[int], *params: Any) -> Tensor:
        g, *inputs = operands[:-1] if saves_result else operands
        # In the cotangent's dtype, which is at least as wide as those of the operands.
        inputs = [x.astype(g.dtype, copy=False) if n in wanted else x for n, x in enumerate(inputs)]
        found = _cotangents("backward", definition, inputs, params, wanted, g)
        return found[0] if len(found) == 1 else concat([x.reshape(-1) for x in found])

    return backward


def packed_spec(name: str, dtype: DType, models: Sequence[Spec]) -> Spec:
    """The result of a kernel that has one part per model, each C-contiguous in that shape.

    One part is the result itself. Several lie one after the other in a line.
    """
    shape = models[0].shape if len(models) == 1 else (sum([model.size for model in models]),)
    return make_spec(name, dtype, shape)


def unpacked(result: Tensor, models: Sequence[Spec | Tensor]) -> list[Tensor]:
    """The parts of such a result. Small ones are copies, which do not keep the rest alive."""
    if len(models) == 1:
        return [result]
    parts, start = [], 0
    for model in models:
        part = result[start : start + model.size].reshape(model.shape)
        parts.append(part.copy() if 8 * model.size < result.size else part)
        start += model.size
    return parts
