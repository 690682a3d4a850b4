"""Rules: what transforms need to know of a primitive. Each family defines its own beside it.

Rules are written in ordinary operations, so transforms nest through them. Only floating and complex
values have derivatives, so a primitive with an integer or boolean result needs `batch` alone.
"""

from __future__ import annotations

from strida._core.tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.primitive import Params, Primitive
    from strida._core.spec import Spec

    # Adds a cotangent to the tensor that it is given, at the cost of the elements that it touches.
    Update = Callable[[Tensor], object]
    Pullback = Callable[["Call", int, Tensor], Tensor | Update | None]
    Pushforward = Callable[["Call", Sequence[Tensor | None]], Tensor | None]
    Batcher = Callable[["BatchedCall"], Tensor]

RESULT = -1  # stands for the result among the numbers of operands


class Call:
    """A call of a primitive, as its derivative sees it.

    In a pullback, a tensor that the rule has not said it reads is replaced by its spec, which still
    has `shape`, `ndim` and `dtype`.
    """

    __slots__ = ("edges", "memo", "operands", "params", "primitive", "result")

    edges: Sequence[tuple[Any, ...]]  # of the node, in a pullback

    def __init__(self, primitive: Primitive, operands: Sequence[Any], params: Params, result: Any):
        self.primitive = primitive
        self.operands = operands
        self.params = params
        self.result = result
        self.memo: Any = None  # for what the pullbacks of several operands share

    @property
    def wanted(self) -> tuple[int, ...]:
        """In a pullback, the numbers of all the operands whose cotangents will be asked for."""
        return tuple([edge[0] for edge in self.edges])


class BatchedCall:
    """A call of a primitive under `vmap`, which has passed the checks for one example.

    An operand that is `batched` has a first axis of `size` examples. `examples` has the specs of
    the operands of one example, and `result` that of its result. `out` is for `Write` rules, and is
    then batched.
    """

    __slots__ = ("batched", "examples", "operands", "out", "params", "primitive", "result", "size")

    primitive: Primitive
    operands: Sequence[Any]
    params: Params
    batched: Sequence[bool]
    examples: Sequence[Spec]
    result: Spec
    size: int
    out: Tensor | None

    def operand(self, number: int, ndim: int | None = None, *, repeat: bool = False) -> Any:
        """An operand with `ndim` axes after its batch axis, so that it broadcasts as it did.

        One that is not batched stays as it is, unless `repeat` asks for a view with a batch axis.
        """
        x, shape = self.operands[number], self.examples[number].shape
        if not self.batched[number] and not repeat:
            return x
        if ndim is not None:  # assignment takes more axes than its target has, if their size is 1
            shape = (1,) * (ndim - len(shape)) + shape[max(len(shape) - ndim, 0) :]
        if not self.batched[number]:
            return x.expand((self.size, *shape))
        return x if x.ndim == 1 + len(shape) else x.reshape((self.size, *shape))

    def axis(self, axis: int, number: int = 0) -> int:
        """Where an axis of one example of an operand lies, once there is a batch axis."""
        return axis + 1 if axis >= 0 else axis + 1 + self.examples[number].ndim


def broadcasting(call: BatchedCall) -> Tensor:
    """The batch rule of a primitive whose operands all broadcast to its result."""
    operands = [call.operand(number, call.result.ndim) for number in range(len(call.operands))]
    return call.primitive(operands, call.params, call.out)


class Rule:
    """How to batch a primitive and, if its result is inexact, how to differentiate it.

    `batch(call)` gives the results of all examples, along the first axis.

    `pullback(call, number, g)` gives the cotangent of one operand from the result's: a tensor, an
    `Update`, or None for zero. The engine sums away broadcast axes and casts. The tensor is a new
    one or a view of `g`, never a view of an operand. For complex values it is the conjugate
    transpose that acts on `g`. `reads` lists the tensors to save, for all operands alike or as a
    function of the number.

    `pushforward(call, tangents)` gives the result's tangent, where None stands for zero in both.
    The engine broadcasts and casts it.
    """

    def __init__(
        self,
        batch: Batcher | None = None,
        pullback: Pullback | None = None,
        pushforward: Pushforward | None = None,
        reads: Sequence[int] | Callable[[int], Sequence[int]] = (),
    ):
        self.batch = batch or _no_batching
        self.pullback = pullback or _no_derivative
        self.pushforward = pushforward or _no_derivative
        self.reads = reads if callable(reads) else lambda number: reads


def _no_batching(call: BatchedCall) -> Tensor:
    raise NotImplementedError(f"{call.primitive.name}: cannot run under vmap")


def _no_derivative(call: Call, *_: object) -> Tensor:
    raise NotImplementedError(f"{call.primitive.name}: there is no derivative; detach its input")


def total(terms: Sequence[Tensor | None]) -> Tensor | None:
    """The sum of the terms that are not None."""
    result = None
    for term in terms:
        if term is not None:
            result = term if result is None else result + term
    return result


def zero_like(x: Tensor) -> Tensor:
    """Read-only zeros with the shape, dtype and device of `x`, in the memory of one element."""
    zero: Tensor = x.dtype(0)
    return zero.to_device(x.device).expand(x.shape)


class Linear(Rule):
    """For a primitive that is linear in its inexact operands taken together.

    `transpose` is its pullback. The operands from number `inputs` on, such as indices, are no part
    of that, and are saved for it.
    """

    def __init__(self, batch: Batcher | None, transpose: Pullback, inputs: int | None = None):
        rest = () if inputs is None else range(inputs, 8)
        super().__init__(batch, transpose, self._apply_to_tangents, rest)
        self.inputs = inputs

    def with_tangents(self, call: Call, tangents: Sequence[Tensor | None]) -> list[Any]:
        """The operands, with their tangents in place of the inputs."""
        operands = list(call.operands)
        for number, tangent in enumerate(tangents[: self.inputs]):
            x = operands[number]
            operands[number] = (
                tangent if tangent is not None else zero_like(x) if isinstance(x, Tensor) else 0
            )
        return operands

    def _apply_to_tangents(self, call: Call, tangents: Sequence[Tensor | None]) -> Tensor:
        return call.primitive(self.with_tangents(call, tangents), call.params)


class Bilinear(Rule):
    """For a primitive that is linear in each of two operands. `transpose` reads the other one."""

    def __init__(self, batch: Batcher, transpose: Pullback):
        super().__init__(batch, transpose, self._product_rule, lambda number: (1 - number,))

    @staticmethod
    def _product_rule(call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
        (a, b), (da, db) = call.operands, tangents
        first = None if da is None else call.primitive((da, b), call.params)
        return total([first, None if db is None else call.primitive((a, db), call.params)])


class Write(Linear):
    """For a primitive that writes values to a window of `out`, and costs no more than that window.

    If `inputs` is 1, operand 0 holds the values. If it is 2, operand 0 is `out` itself and the
    values follow; a call with another `out`, or none, is taken as a copy and then this one.

    `transpose` gives the values' cotangent from `g`, the cotangent of `out`, as a new tensor. Then
    `erase(call, g)` changes `g` in place into the cotangent of what `out` held before.
    `check(call)` raises if the call is not linear after all.
    """

    def __init__(
        self,
        batch: Batcher,
        transpose: Pullback,
        erase: Callable[[Call, Tensor], object],
        inputs: int,
        check: Callable[[Call], object] = lambda call: None,
    ):
        super().__init__(batch, transpose, inputs)
        self.erase = erase
        self.values = inputs - 1
        self.check = check
