"""Reverse mode: recording the graph. A storage's state is the node that last made or wrote it."""

from __future__ import annotations

from strida._core.recording import recorder, recorders
from strida._core.rule import Call, Write
from strida._core.tensor import Tensor, tensor_at
from strida._core.thread import thread
from strida._core.trace import fills_storage
from strida._native import Saved, raise_storage, run_cached, track
from strida._transforms.derivative import INEXACT, DerivativeTrace, as_base
from strida._transforms.graph import Node, WriteNode
from strida._transforms.recompute import Recipe, overwritten, recalled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.primitive import Params, Primitive
    from strida._transforms.graph import Edge


class ReverseTrace(DerivativeTrace):
    """Records each call as a node."""

    is_reverse = True

    def records(self) -> bool:
        """Unless this thread is inside a `no_grad` that began after the trace did."""
        return self.level > thread.paused

    def edge_to(self, name: str, x: Tensor, number: int = 0) -> Edge | None:
        """The way back from `x`, as operand `number` of some node; None if it is a constant."""
        if not self.owns(x) or (offset := self.offset_of(name, x)) is None:
            return None
        node = x._storage._state
        return node and (number, node, x._spec, offset)

    def apply(
        self, primitive: Primitive, operands: Sequence[Any], params: Params, out: Tensor | None
    ) -> Tensor:
        """Under `no_grad`, passes the call down unrecorded."""
        if self.level > thread.paused or not self.is_alive:
            if out is None and self.is_alive and not isinstance(primitive.rule, Write):
                return self.compute(primitive, operands, params)  # the usual case, a call sooner
            return super().apply(primitive, operands, params, out)
        inner = self.unwrapped(operands)
        if out is None:
            return primitive(inner, params)
        (target,) = self.unwrapped((out,))
        if operands and operands[0] is out:
            inner[0] = target
        primitive(inner, params, target)
        return out

    def compute(self, primitive: Primitive, operands: Sequence[Any], params: Params) -> Tensor:
        """The result, with a node that holds what its rule will read."""
        values: list[Any]
        inner, values, edges, number = [], [], [], 0
        for x in operands:
            if isinstance(x, Tensor):
                values.append(spec := x._spec)
                storage = x._storage
                if storage._trace is self:
                    base = storage._base
                    if spec is base._spec and x._address == base._address and storage._state:
                        edges.append((number, storage._state, spec, 0))
                        x = base
                    else:
                        if edge := self.edge_to(primitive.name, x, number):
                            edges.append(edge)
                        x = self.unwrap(x)
            else:
                values.append(x)
            inner.append(x)
            number += 1
        result = run_cached(primitive.plans, inner, params, None)
        if result is None:
            result = as_base(primitive, primitive(inner, params))
        spec = result._spec
        if not edges or spec.dtype not in INEXACT:
            return result
        values.append(spec)
        node = Node(spec, edges, primitive, params, values)
        tracked = track(result, spec.nbytes, self, node)
        inner.append(result)
        if thread.region is not None:
            self._record_for_recomputing(node, (*operands, tracked), inner)
            return tracked
        for edge in edges:
            for place in primitive.rule.reads(edge[0]):
                if place < number and isinstance(inner[place], Tensor):
                    values[place] = Saved(inner[place])
        return tracked

    def _record_for_recomputing(
        self, node: Node, outer: Sequence[Any], inner: Sequence[Any]
    ) -> None:
        sources = [self._source(x, below) for x, below in zip(outer[:-1], inner, strict=False)]
        node.recipe = Recipe(node.primitive, sources, node.params, inner[-1])
        sources = [*sources, self._source(outer[-1], inner[-1])]
        for edge in node.edges:
            for place in node.primitive.rule.reads(edge[0]):
                if place < len(outer) - 1:
                    node.values[place] = recalled(sources[place])

    def _source(self, x: Any, inner: Any) -> Any:
        """How to get an operand's value again: by its recipe if that is of this region."""
        if not isinstance(x, Tensor):
            return x
        recipe = self.owns(x) and x._storage._state and x._storage._state.recipe
        if recipe and recipe.region is thread.region and recipe.describes(inner):
            return recipe.window(x._spec, x._address - x._storage._base._address)
        return Saved(inner)

    def write(
        self,
        primitive: Primitive,
        rule: Write,
        operands: Sequence[Any],
        params: Params,
        out: Tensor,
    ) -> None:
        """Writes the values, and makes a new node the storage's state."""
        name, storage = primitive.name, out._storage
        value = operands[rule.values]
        edge = self.edge_to(name, value, rule.values)
        if not self.owns(out) and (edge is None or out.dtype not in INEXACT):
            primitive(self.unwrapped(operands), params, out)
            return
        if self.owns(out) and storage._state and storage._state.is_leaf:
            raise RuntimeError(
                f"{name}: a leaf that requires a gradient, or a view of one, cannot be written "
                "while gradients are recorded; use `with no_grad():`, or write to a copy()"
            )
        rule.check(Call(primitive, operands, params, out))
        offset = self.admit_write(name, out)
        inner, target = self.unwrapped(operands), self.unwrap(out)
        if rule.values:  # then operand 0 is `out` itself
            inner[0] = target
        values = [x._spec if isinstance(x, Tensor) else x for x in (*inner, target)]
        values[rule.values + 1 : -1] = [Saved(x) for x in inner[rule.values + 1 :]]
        base, before = storage._base._spec, storage._state
        is_total = not rule.values and fills_storage(out)
        sources = []
        # A recipe makes the whole storage anew, which must not cost much more than the write did.
        work = max([x._spec.size for x in operands[1:] if isinstance(x, Tensor)] or [out.size])
        if thread.region is not None and 4 * work >= base.size:
            whole = tensor_at(base, storage, storage._base._address)
            sources.append(None if is_total else self._source(whole, storage._base))
            sources += map(self._source, operands[rule.values :], inner[rule.values :])
        try:
            primitive(inner, params, target)
        except BaseException:
            if before is None and storage._former is not None:  # it was promoted for this write
                raise_storage(storage)
            raise
        node = WriteNode(base, [edge] if edge else [], primitive, params, values)
        node.before, node.offset = None if is_total else before, offset
        if sources:
            write = (primitive, params, rule.values, base, out._spec, offset)
            node.recipe = Recipe(overwritten, sources, write, storage._base)
        storage._state = node
        if (
            recorders
            and (own := recorder())
            and self is PERMANENT
            and not own.tape.is_allocated(storage)
        ):
            own.tracked_targets.append(out)

    def read(self, name: str, x: Tensor, exported: bool) -> Tensor:
        """Under `no_grad` there is no derivative to lose."""
        return super().read(name, x, exported and self.records() and x.dtype in INEXACT)


PERMANENT = ReverseTrace("requires_grad")
