"""Derivatives in PyTorch's style: leaves, their gradients, and `backward`."""

from __future__ import annotations

from _thread import allocate_lock
from _weakref import ref

from strida._core.dtype import uint8
from strida._core.primitive import assign
from strida._core.recording import give_up_recording, recorder, recorders, void_recordings_of, watch
from strida._core.shapes import span
from strida._core.spec import META, PADDED, READONLY, spec_like
from strida._core.tensor import Tensor, dense, tensor_at
from strida._core.thread import thread
from strida._core.trace import detached_tensor, trace_of
from strida._native import foreign_storage, raise_storage, sink_storage, spare_saved
from strida._ops.arithmetic import add
from strida._ops.copying import copy
from strida._ops.creation import empty, ones_like
from strida._transforms.backward import Sweep
from strida._transforms.derivative import INEXACT, DerivativeTrace, may_overlap_itself
from strida._transforms.functional import as_direction
from strida._transforms.graph import Leaf
from strida._transforms.inspection import layers
from strida._transforms.pausing import no_grad
from strida._transforms.reverse import PERMANENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from strida._types import TensorLike

_NOT_A_LEAF = "requires_grad_: only a leaf can be set to False; use detach()"


def leaf_of(x: Tensor) -> Leaf | None:
    """The node of `x`, if it is a leaf that requires a gradient and not merely a view of one."""
    storage = x._storage
    if type(node := storage._state) is not Leaf:
        return None
    spec, offset = node.place
    is_same = x._address == storage._base._address + offset and x._spec.packed == spec.packed
    return node if is_same else None


def _spread_out(x: Tensor) -> Tensor:
    """A read-only copy for `x` to become, in which each element has a gradient of its own.

    A call on another thread may have read the old strides and go on to read the new address, so the
    memory reaches as far as those do. And an export of `x` counts on it to keep the old memory.
    """
    old, name = x._spec, "requires_grad_"
    spec = spec_like(name, old.dtype, old.shape, (old,), old.flags & META)
    low, high = (0, 0) if old.flags & PADDED else span(old.shape, old.strides, x.itemsize)
    before = -(low // 64) * 64  # which keeps the alignment
    room = empty(before + max(high, spec.nbytes), uint8, device=x.device)
    address = assign(tensor_at(spec, room._storage, room._address + before), x)._address
    held = foreign_storage(address, spec.nbytes, False, (room._storage, x._storage))
    return tensor_at(spec.with_flags(spec.flags | READONLY), held, address)


def _set_on_argument(stand_in: Tensor, given: Tensor, flag: bool) -> Tensor:
    """Under `jit`, changes the caller's own tensor, whose twin the stand-in then becomes."""
    if stand_in.requires_grad != bool(flag):
        give_up_recording()
        storage = stand_in._storage
        if storage._former is not None:  # it has taken tracked values, which `given` has yet to get
            raise RuntimeError(_NOT_A_LEAF)
        set_requires_grad(given, flag)
        if not flag:
            storage._trace = storage._base = storage._state = None
        stand_in._spec, stand_in._storage = given._spec, given._storage
        stand_in._address = given._address
    return stand_in


def set_requires_grad(self: Tensor, /, flag: bool = True) -> Tensor:
    """Makes the tensor a leaf that `backward` gives a `grad`, or no longer; returns the tensor."""
    trace = trace_of("requires_grad_", self)
    if trace is not None and trace is not PERMANENT:
        raise RuntimeError(f"requires_grad_: cannot be set inside {trace.name}; use grad or vjp")
    if recorders and thread.recorder and (given := thread.recorder.original(self)) is not self:
        return _set_on_argument(self, given, flag)
    if trace is not None:
        if not flag and not ((own := leaf_of(self)) and own.tensor() is self):
            raise RuntimeError(_NOT_A_LEAF)
        if not flag:
            storage = self._storage
            storage._trace = storage._base = storage._state = None
            void_recordings_of(self)
            give_up_recording()
        return self
    if not flag:
        return self
    if self.dtype not in INEXACT:
        raise RuntimeError(
            f"requires_grad_: only floating and complex tensors can, not {self.dtype}"
        )
    spec = self._spec
    x = _spread_out(self) if spec.flags & PADDED or may_overlap_itself(spec) else self
    storage = PERMANENT.track_input(x)._storage
    storage._state = leaf = Leaf(storage._base._spec)
    leaf.place, leaf.grad = (x._spec, x._address - storage._base._address), None
    leaf.lock, leaf.tensor, leaf.shown_grad = allocate_lock(), ref(self), None
    void_recordings_of(self)
    if recorders and (listener := recorder()):
        listener.new_leaves.append(leaf)
    if self._spec is spec:  # or else another thread has done all this meanwhile
        if spec.flags & PADDED:
            del self._padding
        self._spec, self._storage, self._address = x._spec, storage, x._address
    return self


def _before_reading(leaf: Leaf, through: Tensor | None) -> None:
    if (own := recorder()) and own.follows(leaf, through):
        own.reads(leaf, "gradient")


def _store(leaf: Leaf, gradient: Tensor | None, through: Tensor | None) -> None:
    leaf.grad, leaf.shown_grad = gradient, None
    if recorders and (own := recorder()) and own.follows(leaf, through):
        own.sets(leaf, "gradient")


def own_gradient(x: Tensor) -> Tensor | None:
    """The very tensor that the gradient of `x` is kept in, which no tracked value may be put in."""
    leaf = leaf_of(x)
    if recorders:
        watch(x)
        if leaf:
            _before_reading(leaf, x)
    return None if leaf is None else leaf.grad


def get_grad(self: Tensor, /) -> Tensor | None:
    """The sum of the gradients that `backward` has found for this leaf; None until there is one."""
    if (gradient := own_gradient(self)) is None:
        return None
    leaf = self._storage._state
    # An alias: a tracked write to the leaf's own tensor would make a cycle through the graph.
    shown: Tensor | None = leaf.shown_grad and leaf.shown_grad()
    if shown is None:
        leaf.shown_grad = ref(shown := detach(gradient))
    if thread.traces:  # whose derivatives a write leaves on the alias alone
        thread.traces[0].held[id(shown)] = shown
    return shown


def _is_differentiated(x: Tensor) -> bool:
    """Whether a functional transform follows the derivative of `x`."""
    traces = (trace for trace, _ in layers("grad", x))
    return any(isinstance(trace, DerivativeTrace) and trace is not PERMANENT for trace in traces)


def _constant_to_keep(x: Tensor) -> Tensor:
    """`detach(x)`, which does not hold a graph that `x` joins later: that would be a cycle."""
    storage = x._storage
    if storage._root is storage and not recorders:
        spare_saved(storage)
        sink_storage(storage)  # which hands the memory to a storage that no tensor has
        raise_storage(storage)
    return detach(x)


def set_grad(self: Tensor, value: TensorLike | None, /) -> None:
    """Replaces the gradient."""
    leaf = leaf_of(self)
    if recorders:
        watch(self)
    if value is None:
        if leaf:
            _store(leaf, None, self)
        return
    if leaf is None:
        raise RuntimeError("grad: only a leaf that requires a gradient has one")
    given = as_direction("grad", value, self._spec)
    if not thread.traces or not _is_differentiated(given):
        _store(leaf, _constant_to_keep(given), self)
    elif given is not (leaf.shown_grad and leaf.shown_grad()):
        _store(leaf, copy(detach(given)), self)
        assign(self.grad, given)  # type: ignore[arg-type]


def zero_grad(self: Tensor, /) -> None:
    """Sets `grad` back to None."""
    set_grad(self, None)


def writable_gradient(parameter: Tensor) -> Tensor | None:
    """The gradient of a parameter. One that was set to a read-only tensor is replaced by a copy."""
    gradient = own_gradient(parameter)
    if gradient is None or not gradient._spec.flags & READONLY:
        return gradient
    parameter.grad = gradient.copy()
    return own_gradient(parameter)


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """`zero_grad` of a module or an optimiser."""
    for parameter in parameters:
        if set_to_none:
            set_grad(parameter, None)
        elif (gradient := writable_gradient(parameter)) is not None:
            assign(gradient, 0)


def backward(
    self: Tensor, /, cotangent: TensorLike | None = None, retain_graph: bool = False
) -> None:
    """Adds the gradient of this tensor to the `grad` of each leaf that it was computed from.

    A tensor that is no real scalar needs a `cotangent`. The pass frees the graph as it goes, unless
    `retain_graph` is set.
    """
    x = dense(self)
    trace = trace_of("backward", x)
    if trace is not None and trace is not PERMANENT:
        raise RuntimeError(f"backward: cannot be called inside {trace.name}; use grad or vjp")
    edge = PERMANENT.edge_to("backward", x)
    if edge is None:
        raise RuntimeError("backward: the tensor depends on nothing that requires a gradient")
    if cotangent is None and (x.size != 1 or x.dtype.kind == "c"):
        raise RuntimeError(
            f"backward: a {x.dtype} tensor of shape {x.shape} is not a real scalar, "
            "so it needs a cotangent; or sum it first"
        )
    g = (
        ones_like(x)
        if cotangent is None
        else as_direction("backward: the cotangent", cotangent, x._spec)
    )
    if (trace := trace_of("backward", g)) not in (None, PERMANENT):
        raise RuntimeError("backward: the cotangent belongs to a transform; use vjp")
    with no_grad():
        sweep = Sweep("backward")
        sweep.add(edge, detach(g), False)
        sweep.run(retain=bool(retain_graph))
        for leaf in list(sweep.arrived):  # only now, so that a failure changes no gradient
            assert isinstance(leaf, Leaf)
            _accumulate(leaf, sweep.take(leaf, *leaf.place))


def _accumulate(leaf: Leaf, gradient: Tensor | None) -> None:
    with leaf.lock:  # threads may share parameters
        if recorders:
            _before_reading(leaf, None)
        if leaf.grad is None:
            _store(leaf, gradient, None)
        elif gradient is not None:
            if leaf.grad._spec.flags & READONLY:
                _store(leaf, copy(leaf.grad), None)
            add(leaf.grad, gradient, leaf.grad)


def detach(self: Tensor, /) -> Tensor:
    """The same memory, as a constant for all derivatives."""
    return detached_tensor(dense(self))


def shallow_copy(self: Tensor, /) -> Tensor:
    """What `copy.copy` gives: a copy, which for a leaf is a leaf of its own."""
    if leaf_of(self) is None:
        return copy(self)
    result = set_requires_grad(copy(detach(self)))
    set_grad(result, None if (gradient := own_gradient(self)) is None else copy(gradient))
    return result


def deep_copy(self: Tensor, memo: object, /) -> Tensor:
    """What `copy.deepcopy` gives: the same, and it keeps the name."""
    result = shallow_copy(self)
    result.name = self.name
    return result
