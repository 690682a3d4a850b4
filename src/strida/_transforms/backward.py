"""The backward pass: one sweep over a graph, from the youngest node to the oldest."""

from __future__ import annotations

from _heapq import heappop, heappush

from strida._core.dtype import real_dtype
from strida._core.spec import META, READONLY, make_spec, spec_like
from strida._core.tensor import Tensor, tensor_at
from strida._core.thread import thread
from strida._core.trace import filled, for_a_view, lies_like, window
from strida._ops import arithmetic
from strida._ops.indexing import apply_at
from strida._ops.ranges import arange
from strida._transforms.derivative import may_overlap_itself

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.spec import Spec
    from strida._transforms.graph import Edge, Node


def fitted(cotangent: Tensor, spec: Spec) -> Tensor:
    """A cotangent with the dtype and shape of its operand, which may have been broadcast."""
    if cotangent.dtype.kind == "c" and spec.dtype.kind != "c":
        cotangent = cotangent.real
    shape, extra = cotangent.shape, cotangent.ndim - spec.ndim
    if shape != spec.shape:
        sizes = (1,) * extra + spec.shape[max(-extra, 0) :]
        axes = tuple([axis for axis, size in enumerate(sizes) if size == 1 != shape[axis]])
        cotangent = cotangent.sum(axes, keepdims=True) if axes else cotangent
        cotangent = cotangent.reshape(cotangent.shape[max(extra, 0) :])
        if cotangent.shape != spec.shape:
            cotangent = cotangent.expand(spec.shape)
    return cotangent.astype(spec.dtype, copy=False)


def _add_where_elements_overlap(total: Tensor, spec: Spec, offset: int, cotangent: Tensor) -> None:
    """Adds to a window in which several elements lie in one place, by position in `total`."""
    part, device = real_dtype(spec.dtype), total.device
    size = part.itemsize
    line = make_spec("backward", part, (total.nbytes // size,))
    positions: Any = offset // size
    for axis, (length, stride) in enumerate(zip(spec.shape, spec.strides, strict=True)):
        steps = arange(length, device=device) * (stride // size)
        positions = positions + steps.reshape((length, *[1] * (spec.ndim - axis - 1)))
    apply_at(arithmetic.add, window(total, line, 0), positions, cotangent.real)
    if spec.dtype is not part:
        apply_at(arithmetic.add, window(total, line, 0), positions + 1, cotangent.imag)


def _axes_by_stride(spec: Spec) -> list[tuple[int, int, int]]:
    return sorted(zip(spec.strides, spec.shape, range(spec.ndim), strict=True))


class Sweep:
    """Cotangents on their way back. Those that reach inputs and leaves end up in `arrived`."""

    def __init__(self, name: str):
        self.name = name
        self.pending: dict[Node, tuple[Any, bool]] = {}  # the sum so far, and whether it is owned
        self.arrived: dict[Node, tuple[Any, bool]] = {}
        self._without_gaps: dict[Node, Tensor] = {}  # see `_add_to_strided_leaf`
        self._queue: list[tuple[int, Node]] = []

    def run(self, *, retain: bool) -> None:
        """Empties `pending`, and frees each node as it goes by unless told to retain it."""
        queue, pending = self._queue, self.pending
        while queue:
            node = heappop(queue)[1]
            if node.values is None:
                raise RuntimeError(
                    f"{self.name}: an earlier backward pass has freed this graph; compute the "
                    "result again, or pass retain_graph=True to the earlier one"
                )
            g, is_owned = pending.pop(node)
            if g is None:
                node.pass_zero(self)
            else:
                node.pull_back(self, g, is_owned)
            del g
            if not retain:
                node.free()
            elif node.recipe:
                node.recipe.forget()

    def put(self, node: Node, total: Any, is_owned: bool) -> None:
        """Sets a node's cotangent so far."""
        if node not in self.pending:
            heappush(self._queue, (node.age, node))
        self.pending[node] = (total, is_owned)

    def add_zero(self, node: Node) -> None:
        """Notes that a node is part of the graph. None stands for zero, and makes no NaN of inf."""
        if node not in self.pending:
            self.put(node, None, False)

    def add(self, edge: Edge, cotangent: Any, is_owned: bool) -> None:
        """Adds the cotangent of a window, a tensor or an `Update`, to that of its node."""
        _, node, spec, offset = edge
        if not isinstance(cotangent, Tensor):
            if not may_overlap_itself(spec):
                cotangent(window(self._total(node), spec, offset))
                return
            update, flags = cotangent, spec.flags & META
            cotangent = filled(make_spec(self.name, spec.dtype, spec.shape, None, flags), 0)
            update(cotangent)
        own = cotangent._spec
        if own is not spec and (own.shape != spec.shape or own.dtype is not spec.dtype):
            given, cotangent = cotangent, fitted(cotangent, spec)
            is_owned = is_owned or cotangent._storage is not given._storage
        if spec is not node.spec:
            if offset or spec.nbytes != node.spec.nbytes or not spec.is_compact:
                self._add_to_window(node, spec, offset, cotangent)
                return
            if not lies_like(cotangent, spec):
                cotangent, is_owned = filled(spec, cotangent), True
            is_owned = is_owned and not cotangent._spec.flags & READONLY
            cotangent = window(cotangent, node.spec, 0)
        if (earlier := self.pending.get(node)) is None:
            heappush(self._queue, (node.age, node))
        elif earlier[0] is None:
            pass
        elif earlier[1] and not earlier[0]._spec.flags & READONLY:
            cotangent, is_owned = arithmetic.add(earlier[0], cotangent, earlier[0]), True
        else:
            cotangent, is_owned = earlier[0] + cotangent, True
        self.pending[node] = (cotangent, is_owned)

    def add_given(self, edge: Edge, cotangent: Tensor) -> None:
        """Adds a tensor of the user's, which must not be written to."""
        if thread.paused >= 0:  # or else its views would get storages of their own, and seem new
            storage = for_a_view(cotangent._storage)
            cotangent = tensor_at(cotangent._spec, storage, cotangent._address)
        self.add(edge, cotangent, False)

    def _add_to_strided_leaf(self, leaf: Any, spec: Spec, offset: int, cotangent: Tensor) -> bool:
        """A window that is all of a leaf such as `big[:, :3]` needs no cotangent for its gaps."""
        own, start = leaf.place
        if own.nbytes == leaf.spec.nbytes or offset != start or spec.dtype is not own.dtype:
            return False
        mine, given = _axes_by_stride(own), _axes_by_stride(spec)
        if [axis[:2] for axis in mine] != [axis[:2] for axis in given]:
            return False
        if (total := self._without_gaps.get(leaf)) is None:
            compact = spec_like(self.name, own.dtype, own.shape, (own,), own.flags & META)
            total = self._without_gaps[leaf] = filled(compact, 0)
        total = total.transpose([axis[2] for axis in mine])
        arithmetic.add(total, cotangent.transpose([axis[2] for axis in given]), total)
        return True

    def _add_to_window(self, node: Node, spec: Spec, offset: int, cotangent: Tensor) -> None:
        if not spec.size or (
            node.is_leaf and self._add_to_strided_leaf(node, spec, offset, cotangent)
        ):
            self.add_zero(node)
            return
        if repeats := tuple([axis for axis, stride in enumerate(spec.strides) if not stride]):
            shape = tuple([1 if axis in repeats else size for axis, size in enumerate(spec.shape)])
            if shape != spec.shape:
                spec = make_spec(self.name, spec.dtype, shape, spec.strides, spec.flags)
                self.add((0, node, spec, offset), cotangent.sum(repeats, keepdims=True), True)
                return
        if may_overlap_itself(spec):
            _add_where_elements_overlap(self._total(node), spec, offset, cotangent)
        else:
            target = window(self._total(node), spec, offset)
            arithmetic.add(target, cotangent, target)

    def _total(self, node: Node) -> Tensor:
        """A node's cotangent so far, as a tensor that windows can be added to."""
        total = self.owned_copy(node, *self.pending.get(node, (None, False)))
        self.put(node, total, True)
        return total

    @staticmethod
    def owned_copy(node: Node, g: Any, is_owned: bool) -> Tensor:
        """A cotangent that may be written to, laid out like the node's base."""
        if is_owned and not g._spec.flags & READONLY and lies_like(g, node.spec):
            return g  # type: ignore[no-any-return]
        return filled(node.spec, 0 if g is None else g)

    def take(self, node: Node, spec: Spec, offset: int) -> Tensor | None:
        """What has arrived for a window on an input, as a tensor of its own."""
        if node not in self.arrived:
            return None
        g, is_owned = self.arrived.pop(node)
        if (compact := self._without_gaps.pop(node, None)) is not None:
            if g is not None:
                rest = window(self.owned_copy(node, g, is_owned), spec, offset)
                arithmetic.add(compact, rest, compact)
            return compact
        total = self.owned_copy(node, g, is_owned)
        if not offset and lies_like(total, spec):
            return total
        return window(total, spec, offset).copy("K")
