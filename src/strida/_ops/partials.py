"""The rule of elementwise operations, from one partial derivative per operand.

A partial is a function such as `lambda g, x: g * cos(x)`, which applies the derivative to `g`. Its
further parameters say by name what it reads, and only that is saved: `x`, `y` and `z` are the
operands, and `out` is the result. Operands may be Python scalars. None, given or
returned, stands for zero. A complex function is taken to be holomorphic, unless it gives a pair of
such functions: the pushforward and the pullback.
"""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.dtype import float16, float32
from strida._core.rule import RESULT, Rule, broadcasting, total

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.tensor import Tensor

    Derivative = Callable[..., Any]
    Partial = Derivative | tuple[Derivative, Derivative] | None

_NUMBERS = {"x": 0, "y": 1, "z": 2, "out": RESULT}


def unchanged(g: Tensor) -> Tensor:
    """The partial of a function with slope 1."""
    return g


def ranged(x: Any) -> Any:
    """An operand in float32 if it is float16, for a slope whose steps could overflow that."""
    return convert("", x, float32) if getattr(x, "dtype", None) is float16 else x


def _read_by(derivative: Derivative) -> tuple[int, ...]:
    code = derivative.__code__
    return tuple([_NUMBERS[name] for name in code.co_varnames[1 : code.co_argcount]])


class Partials(Rule):
    """The rule. Without partials it can only batch."""

    def __init__(self, *partials: Partial):
        if not partials:
            super().__init__(broadcasting)
            return
        pairs = [p if isinstance(p, tuple) else (p, p) for p in partials]
        self._forward = [(first, _read_by(first)) if first else None for first, _ in pairs]
        self._backward = [(last, _read_by(last)) if last else None for _, last in pairs]
        reads = [entry[1] if entry else () for entry in self._backward]
        self._is_holomorphic = [not isinstance(partial, tuple) for partial in partials]
        super().__init__(broadcasting, self._pullback, self._pushforward, reads.__getitem__)

    def _pullback(self, call: Call, number: int, g: Tensor) -> Any:
        if (entry := self._backward[number]) is None:
            return None
        derivative, reads = entry
        if not reads:  # a constant factor, and every such one is real
            return derivative(g)
        read = []
        for place in reads:
            read.append(call.result if place == RESULT else call.operands[place])
        if g._spec.dtype.kind == "c" and self._is_holomorphic[number]:
            found = derivative(g.conj(), *read)
            return None if found is None else found.conj()
        return derivative(g, *read)

    def _pushforward(self, call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
        values = (*call.operands, call.result)
        return total(
            [
                entry[0](tangent, *[values[place] for place in entry[1]])
                for entry, tangent in zip(self._forward, tangents, strict=True)
                if entry and tangent is not None
            ]
        )
