"""Traces: the one mechanism behind `backward`, `grad`, `jvp` and `vmap`.

What is tracked is a storage, so all views of it are tracked alike, whenever they were made, and
making a view is nothing that a transform sees. A tracked storage has a `_trace`, a `_base` (the
same elements one level down) and a `_state` (a graph node, a tangent, or a shift of addresses). A
view is a *window* on the base: a spec and an offset in bytes, which apply as well to any tensor
that is laid out like the base, such as its tangent or cotangent.

Traces have levels, and later ones are higher. The highest trace among a call's operands gets the
call, unwraps its own tensors, and calls the primitive again. A write of tracked values to a storage
that the trace does not have yet *promotes* it: what it was sinks one level, and becomes its base.
"""

from __future__ import annotations

from _thread import allocate_lock

from strida._core.dtype import real_dtype
from strida._core.primitive import assign, duplicate
from strida._core.recording import refuse_to_freeze
from strida._core.rule import Write
from strida._core.shapes import span
from strida._core.spec import META, READONLY, make_spec
from strida._core.tensor import Tensor, dense, new_tensor, tensor_at
from strida._core.thread import thread
from strida._native import alias_storage, raise_storage, sink_storage, spare_saved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Self

    from strida._core.primitive import Params, Primitive
    from strida._core.spec import Spec
    from strida._native import Storage


_MADE_UNDER_NO_GRAD = "made under no_grad"  # the state of a storage that is not tracked
_level_lock = allocate_lock()
_last_level = 0  # which is that of `requires_grad`


def highest_level() -> int:
    """A level that no trace so far exceeds."""
    return _last_level


class Trace:
    """One run of a transform, which lasts for a `with` block."""

    is_reverse = False

    def __init__(self, name: str):
        self.name = name
        self.level = 0
        self.is_alive = True
        self.has_failed = False
        self.held: dict[int, Tensor] = {}  # by identity: what must live as long as the trace does

    def __enter__(self) -> Self:
        global _last_level
        with _level_lock:
            self.level = _last_level = _last_level + 1
        thread.traces += (self,)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        thread.traces = thread.traces[:-1]
        self.is_alive, self.has_failed, self.held = False, error is not None, {}

    def unwrap(self, x: Tensor) -> Tensor:
        """One of this trace's tensors, one level down."""
        base: Tensor = x._storage._base
        if x._spec is base._spec and x._address == base._address:
            return base
        return tensor_at(x._spec, base._storage, x._address)

    def owns(self, x: object) -> bool:
        """Whether `x` is one of this trace's tensors."""
        return isinstance(x, Tensor) and x._storage._trace is self

    def unwrapped(self, values: Sequence[Any]) -> list[Any]:
        """The values, with this trace's tensors one level down."""
        return [self.unwrap(x) if self.owns(x) else x for x in values]

    def apply(
        self, primitive: Primitive, operands: Sequence[Any], params: Params, out: Tensor | None
    ) -> Tensor:
        """Takes over a call in which this is the highest trace; csrc/python/dispatch.c calls it."""
        if not self.is_alive:
            for x in (*operands, out):
                if isinstance(x, Tensor):
                    trace_of(primitive.name, x)
            return primitive(operands, params, out)
        rule = primitive.rule
        if out is None and not isinstance(rule, Write):
            return self.compute(primitive, operands, params)
        primitive.plan_for(operands, params, out)  # so that a bad call changes nothing
        if not isinstance(rule, Write):
            result = primitive(operands, params)
        elif out is not None and (not rule.values or operands[0] is out):
            spare_saved(out._storage)  # while their copies still get the history that they have
            self.write(primitive, rule, operands, params, out)
            return out
        else:
            result = duplicate(operands[0])
            primitive((result, *operands[1:]), params, result)
        return result if out is None else assign(out, result)

    def compute(self, primitive: Primitive, operands: Sequence[Any], params: Params) -> Tensor:
        """A call that gives a new tensor."""
        raise NotImplementedError

    def write(
        self,
        primitive: Primitive,
        rule: Write,
        operands: Sequence[Any],
        params: Params,
        out: Tensor,
    ) -> None:
        """A call of a primitive with a `Write` rule."""
        raise NotImplementedError

    def read(self, name: str, x: Tensor, exported: bool) -> Tensor:
        """One of this trace's tensors one level down, for its values to be read or exported."""
        if exported:
            raise RuntimeError(
                f"{name}: the tensor is tracked by {self.name}, and its derivative would be lost; "
                "call detach() first"
            )
        return self.unwrap(x)

    def records(self) -> bool:
        """Whether reverse mode would follow what this thread does now."""
        return False

    def detached(self, storage: Storage, keeps_tangents: bool) -> Storage:
        """What the function `detached` gives for one of this trace's storages."""
        return detached(storage._base._storage, keeps_tangents)

    def releases(self) -> bool:
        """Whether, now that the trace is over, a promoted storage can go back to what it was."""
        return True


def trace_of(name: str, x: Tensor) -> Trace | None:
    """The highest trace that tracks `x`."""
    return _live_trace(name, x._storage)


def _live_trace(name: str, storage: Storage) -> Trace | None:
    """Storages are freed of finished traces here, on use."""
    trace: Trace | None
    while (trace := storage._trace) is not None and not trace.is_alive:
        former = storage._former
        if former is None or not trace.releases():
            raise RuntimeError(
                f"{name}: this tensor has escaped from a {trace.name} that is over; "
                f"{'it was written to there' if former else 'it was made there'}, so return it "
                "from the transformed function"
            )
        raise_storage(storage)
    return trace


def highest_trace(name: str, values: Sequence[object]) -> Trace | None:
    """The highest trace that tracks any of the values."""
    traces = [trace for x in values if isinstance(x, Tensor) and (trace := trace_of(name, x))]
    return max(traces, key=lambda trace: trace.level, default=None)


def untracked(name: str, x: Tensor, exported: bool = False) -> Tensor:
    """`x` below all traces."""
    x = dense(x)
    while (trace := trace_of(name, x)) is not None:
        x = trace.read(name, x, exported)
    return x


def plain(name: str, x: Tensor, *, exported: bool = False) -> Tensor:
    """The same, for its values to be read, or `exported` beyond the library's sight."""
    x = untracked(name, x, exported)
    refuse_to_freeze(name, x)
    if exported and not x._spec.flags & READONLY:
        spare_saved(x._storage)  # since writes from outside go unseen
    return x


def detached(storage: Storage, keeps_tangents: bool = False) -> Storage:
    """Another storage for the same elements, through which no gradient passes."""
    if (trace := _live_trace("detach", storage)) is not None:
        return trace.detached(storage, keeps_tangents)
    root = storage._root
    return alias_storage(storage, root._address, root.nbytes)


def detached_tensor(x: Tensor, keeps_tangents: bool = False) -> Tensor:
    """The same window on such a storage."""
    return tensor_at(x._spec, detached(x._storage, keeps_tangents), x._address)


def lowest(storage: Storage) -> Storage:
    """The storage below all traces."""
    while storage._trace is not None:
        storage = storage._base._storage
    return storage


def for_a_view(storage: Storage) -> Storage:
    """The storage of a view that is made under `no_grad`: a constant, as any result there is."""
    below, is_paused = storage, False
    while (trace := _live_trace("view", below)) is not None:
        if trace.records():  # it began inside `no_grad`, so the view cannot outlast that
            return storage
        is_paused, below = is_paused or trace.is_reverse, below._base._storage
    if not is_paused:
        return storage
    constant = detached(storage, keeps_tangents=True)
    lowest(constant)._state = _MADE_UNDER_NO_GRAD
    return constant


def alias_over(x: Tensor, trace: Trace, base: Tensor | None, state: object) -> Storage:
    """A new, tracked storage over just the bytes that `x` spans."""
    low, high = span(x._spec.shape, x._spec.strides, x._spec.dtype.itemsize)
    return alias_storage(x._storage, x._address + low, high - low, trace, base, state)


def flat_base(storage: Storage, x: Tensor, within: Storage | None = None) -> Tensor:
    """All of `within` (by default `storage`) as a line of elements in step with those of `x`."""
    bounds, dtype = within or storage, x._spec.dtype
    if (x._address - bounds._address) % dtype.itemsize or bounds.nbytes % dtype.itemsize:
        dtype = real_dtype(dtype)  # whole complex numbers would leave a real one out at an end
    skipped = (x._address - bounds._address) % dtype.itemsize
    shape = (max(bounds.nbytes - skipped, 0) // dtype.itemsize,)
    spec = make_spec("", dtype, shape, None, x._spec.flags & META)
    return tensor_at(spec, storage, bounds._address + skipped)


def promote(name: str, x: Tensor) -> Tensor:
    """Sinks what the storage of `x` is, and gives that as a base. The caller sets the rest."""
    storage = x._storage
    if lowest(storage)._state is _MADE_UNDER_NO_GRAD:
        raise RuntimeError(
            f"{name}: a view that was made under no_grad cannot take tracked values, since its "
            "source would not know of them; make the view outside no_grad"
        )
    former = sink_storage(storage)
    return tensor_at(x._spec, former, x._address) if fills_storage(x) else flat_base(former, x)


def fills_storage(x: Tensor) -> bool:
    """Whether `x` is compact and has all the bytes of its storage."""
    return x._spec.nbytes == x._storage.nbytes and x._spec.is_compact


def window(like_base: Tensor, spec: Spec, offset: int) -> Tensor:
    """A window on a tensor that is laid out like a base. It is as writable as that tensor."""
    flags = like_base._spec.flags & META
    if spec.flags != flags:
        spec = spec.with_flags(flags)
    return tensor_at(spec, like_base._storage, like_base._address + offset)


def lies_like(x: Tensor, spec: Spec) -> bool:
    """Whether `x` has the dtype and shape of a dense spec, and its elements in the same places."""
    own = x._spec
    if own is spec:
        return True
    same = own.dtype is spec.dtype and own.shape == spec.shape and not hasattr(x, "_padding")
    if not same or own.strides == spec.strides or (own.is_c and spec.is_c):
        return same
    return all(
        n == 1 or a == b for n, a, b in zip(own.shape, own.strides, spec.strides, strict=True)
    )


def filled(spec: Spec, value: Tensor | int) -> Tensor:
    """A new, writable tensor that is laid out as a dense spec says."""
    flags = spec.flags & META
    return assign(
        new_tensor("copy", spec if spec.flags == flags else spec.with_flags(flags)), value
    )
