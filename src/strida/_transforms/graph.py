"""The nodes of a reverse-mode graph, and how each hands its cotangent back."""

from __future__ import annotations

from itertools import count

from strida._core.rule import Call
from strida._core.tensor import Tensor
from strida._core.trace import window
from strida._native import Saved
from strida._transforms.recompute import Recollection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.primitive import Params
    from strida._core.spec import Spec
    from strida._transforms.backward import Sweep
    from strida._transforms.recompute import Recipe

    # The number of an operand, the node of its storage, and its window on that: spec and offset.
    Edge = tuple[int, "Node", Spec, int]

# A node is younger than all that it was made from, so going by age is a topological order.
_next_age = count(0, -1).__next__
_KEPT = {Saved, Recollection}


class Node:
    """One version of a storage: the result of a call, laid out as `spec` says.

    `values` are the call's operands and then its result, each a spec, a scalar or a kept tensor.
    """

    __slots__ = ("age", "edges", "params", "primitive", "recipe", "spec", "values")
    is_leaf = False

    def __init__(
        self,
        spec: Spec,
        edges: Sequence[Edge] = (),
        primitive: Any = None,
        params: Params = (),
        values: Any = (),
    ):
        self.age = _next_age()
        self.spec = spec
        self.edges = edges
        self.primitive = primitive
        self.params = params
        self.values = values
        self.recipe: Recipe | None = None

    def call(self) -> Call:
        """The call, with the kept tensors in their places."""
        values = []
        for x in self.values:
            values.append(x.tensor if type(x) in _KEPT else x)
        return Call(self.primitive, values, self.params, values.pop())

    def pull_back(self, sweep: Sweep, g: Any, is_owned: bool) -> None:
        """Hands the cotangent `g` to the operands. If it `is_owned`, nobody else has its memory."""
        call, pullback = self.call(), self.primitive.rule.pullback
        edges = call.edges = self.edges
        for edge in edges:
            cotangent = pullback(call, edge[0], g)
            if cotangent is None:
                sweep.add_zero(edge[1])
            else:
                is_new = type(cotangent) is Tensor and cotangent._storage is not g._storage
                sweep.add(edge, cotangent, is_new or (is_owned and len(edges) == 1))

    def pass_zero(self, sweep: Sweep) -> None:
        """`pull_back` for a cotangent of zero."""
        for edge in self.edges:
            sweep.add_zero(edge[1])

    def free(self) -> None:
        """Lets go of the saved tensors and of the rest of the graph."""
        self.values = self.recipe = None
        self.edges = ()


class Input(Node):
    """An argument of a transform, at which a sweep ends."""

    __slots__ = ()

    def pull_back(self, sweep: Sweep, g: Any, is_owned: bool) -> None:
        """Leaves the cotangent with the sweep."""
        sweep.arrived[self] = (g, is_owned)

    def pass_zero(self, sweep: Sweep) -> None:
        """The gradient is zero, which is not the same as none."""
        self.pull_back(sweep, None, False)

    def free(self) -> None:
        """An input serves any number of graphs."""


class Leaf(Input):
    """The storage of a tensor that requires a gradient, which is the window `place` on it."""

    __slots__ = ("grad", "lock", "place", "shown_grad", "tensor")
    is_leaf = True

    place: tuple[Spec, int]
    grad: Tensor | None
    lock: Any
    tensor: Any  # a weak reference to the leaf itself, as against its views
    shown_grad: Any  # and one to the alias of `grad` that users have

    @property
    def gradient(self) -> Tensor | None:
        """`grad`, for those who set it."""
        return self.grad

    @gradient.setter
    def gradient(self, value: Tensor | None) -> None:
        self.grad, self.shown_grad = value, None


class WriteNode(Node):
    """A storage after a write to the window at `offset`. `before` is its node until then."""

    __slots__ = ("before", "offset")

    before: Node | None
    offset: int

    def pull_back(self, sweep: Sweep, g: Any, is_owned: bool) -> None:
        """Takes the window's part out of `g`, and passes the rest on without a copy."""
        call, rule = self.call(), self.primitive.rule
        g = sweep.owned_copy(self, g, is_owned)
        written = window(g, call.result, self.offset)
        cotangents = [rule.pullback(call, edge[0], written) for edge in self.edges]
        if self.before is not None:
            rule.erase(call, written)
            sweep.add((0, self.before, self.spec, 0), g, True)
        for edge, cotangent in zip(self.edges, cotangents, strict=True):
            sweep.add(edge, cotangent, True)

    def pass_zero(self, sweep: Sweep) -> None:
        """The earlier version is part of the graph too."""
        super().pass_zero(sweep)
        if self.before is not None:
            sweep.add_zero(self.before)

    def free(self) -> None:
        """Lets go of the earlier version too."""
        super().free()
        self.before = None
