"""The three products of a convolution, and their rules.

A convolution relates an image `(N, C, *pixels)`, features `(N, K, *windows)` and a weight
`(K, C / groups, *taps)`. Any two give the third, and each product is a transpose of the others.
"""

from __future__ import annotations

from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import Rule, total
from strida._core.spec import make_spec
from strida.nn._depthwise import depthwise_launch
from strida.nn._operands import real_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape
    from strida.nn._window import Window

FEATURES, IMAGE, WEIGHT = range(3)

# By what a product gives: its operands, which a bias may follow, and its depthwise name.
_TAKES = ((IMAGE, WEIGHT), (FEATURES, WEIGHT), (IMAGE, FEATURES))
_DEPTHWISE = ("forward", "input", "weight")
_BIAS = 2
_KERNEL = Kernel("convolution")


def plan_product(
    name: str, gives: int, specs: Sequence[Spec], window: Window, groups: int, shape: Shape
) -> Plan:
    """The plan for a result of this shape, from operands that are known to fit."""
    result = make_spec(name, real_result(name, specs), shape)
    launch = depthwise_launch(name, _DEPTHWISE[gives], result, specs, window)
    if launch is None:
        params = [number for axis in window for number in axis[1:4]]
        launch = Launch(name, _KERNEL, (result, *specs), gives, groups, *params)
    return Plan(result, launch)


def _into_groups(x: Tensor, role: int) -> Tensor:
    """Turns the examples along the first axis into further groups."""
    size, outer, inner, *rest = x.shape
    if role == WEIGHT:
        return x.reshape((size * outer, inner, *rest))
    return x.swapaxes(0, 1).reshape((outer, size * inner, *rest))


class ProductRule(Rule):
    """`geometry(specs, *params)` gives the window and the groups of a call."""

    def __init__(self, gives: int, geometry: Callable[..., tuple[Window, int]]):
        reads = ((1,), (0,), ())
        super().__init__(self._batch, self._pullback, self._pushforward, reads.__getitem__)
        self.gives = gives
        self.geometry = geometry

    def _pullback(self, call: Call, number: int, g: Tensor) -> Tensor:
        if number == _BIAS:
            return g.sum((0, *range(2, g.ndim)))
        takes = _TAKES[self.gives]
        known = {self.gives: g, takes[1 - number]: call.operands[1 - number]}
        first, second = _TAKES[takes[number]]
        params = (*self.geometry(call.operands, *call.params), call.operands[number].shape)
        return _PRODUCTS[takes[number]].binary(known[first], known[second], params)

    def _pushforward(self, call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
        (a, b), (da, db, *dbias) = call.operands[:_BIAS], tangents
        product = _PRODUCTS[self.gives].binary
        params = (*self.geometry(call.operands, *call.params), call.result.shape)
        terms = [None if da is None else product(da, b, params)]
        terms.append(None if db is None else product(a, db, params))
        terms += [x.reshape((x.size, *[1] * (a.ndim - 2))) for x in dbias if x is not None]
        return total(terms)

    def _batch(self, call: BatchedCall) -> Tensor:
        window, groups = self.geometry(call.examples, *call.params)
        product, size = _PRODUCTS[self.gives], call.size
        outer, inner, *rest = shape = call.result.shape
        if self.gives != WEIGHT and not any(call.batched[1:]):
            x, *others = call.operands
            x = x.reshape((size * outer, *x.shape[2:]))
            result = product((x, *others), (window, groups, (size * outer, inner, *rest)))
            return result.reshape((size, *shape))
        repeated = [call.operand(number, repeat=True) for number in range(len(call.operands))]
        operands = [*map(_into_groups, repeated, _TAKES[self.gives])]
        operands += [bias.reshape(bias.size) for bias in repeated[_BIAS:]]
        groups = max(size * groups, 1)
        if self.gives == WEIGHT:
            result = product(operands, (window, groups, (size * outer, inner, *rest)))
            return result.reshape((size, *shape))
        result = product(operands, (window, groups, (outer, size * inner, *rest)))
        return result.reshape((outer, size, inner, *rest)).swapaxes(0, 1)


def _product(gives: int) -> Primitive:
    return Primitive(
        "convolution",
        lambda name, specs, out, *params: plan_product(name, gives, specs, *params),
        listed=False,
        rule=ProductRule(gives, lambda specs, window, groups, shape: (window, groups)),
    )


_PRODUCTS = [_product(gives) for gives in (FEATURES, IMAGE, WEIGHT)]
