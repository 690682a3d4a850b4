"""A finished recording: when it applies to a call, and what it leaves behind."""

from __future__ import annotations

from _thread import LockType

from strida._core.spec import scalar_spec
from strida._core.tensor import Tensor, tensor_at
from strida._core.trace import detached
from strida._transforms.trees import mapped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._native import Storage, Tape
    from strida._transforms.graph import Leaf

DOES_NOT_APPLY, IS_VOID, UNREAD = object(), object(), object()


class Outcome:
    """A tensor that a call leaves: a window on input or result number `place`.

    Without a spec it is the input itself. One that `is_detached` has a storage of its own.
    """

    __slots__ = ("is_detached", "is_input", "offset", "place", "spec")

    def __init__(self, is_input: bool, place: int, spec: Spec | None, offset: int):
        self.is_input, self.place, self.spec, self.offset = is_input, place, spec, offset
        self.is_detached = False

    def of(self, inputs: Sequence[Tensor], results: Sequence[Storage]) -> Tensor:
        """The tensor, in one call."""
        if self.spec is None:
            return inputs[self.place]
        holder: Any = (inputs if self.is_input else results)[self.place]
        storage = holder._storage if self.is_input else holder
        storage = detached(storage) if self.is_detached else storage
        return tensor_at(self.spec, storage, holder._address + self.offset)


def realized(tree: Any, inputs: Sequence[Tensor], results: Sequence[Storage]) -> Any:
    """A tree with a tensor for each outcome."""
    if type(tree) is Outcome:
        return tree.of(inputs, results)
    return mapped(lambda x: x.of(inputs, results) if type(x) is Outcome else x, tree)


def likeness(value: Any) -> Any:
    """All that a recording assumes about the value of a cell."""
    return (value._spec.packed, value._spec.flags) if isinstance(value, Tensor) else value


class Cell:
    """An attribute that the function uses: a leaf's gradient, or a module's training flag.

    The `owner` is an object, or the number of a leaf among the arguments. `found` is the likeness
    of the value that the function read before it set any; a tensor there is a further input.
    `stores` has each value that it set, after the number of calls that could have failed by then.
    """

    __slots__ = ("found", "name", "owner", "stores")

    def __init__(self, owner: Any, name: str):
        self.owner, self.name, self.found = owner, name, UNREAD
        self.stores: list[tuple[int, Any]] = []

    def owner_in(self, leaves: Sequence[Leaf]) -> Any:
        """The owner in one call."""
        return leaves[self.owner] if type(self.owner) is int else self.owner


def with_gradients_locked(
    cells: Iterable[Cell], leaves: Sequence[Leaf], f: Callable[..., Any], *args: Any
) -> Any:
    """Calls `f` while no other thread can add to the gradients among the cells."""
    locks = {cell.owner_in(leaves).lock for cell in cells if cell.name == "gradient"}
    held: list[LockType] = []
    # Both loops run in C, where a KeyboardInterrupt cannot strand a lock.
    releases = map(LockType.release, held)
    try:
        held += filter(LockType.acquire, sorted(locks, key=id))
        return f(*args)
    finally:
        _ = [*releases]


class Replay:
    """Runs a tape in place of a function. `known` are the leaves that the function closes over."""

    def __init__(
        self,
        tape: Tape,
        result: Any,
        cells: Sequence[Cell],
        known: frozenset[Leaf],
        leaves: Sequence[Leaf],
        lock: Callable[[], Any] | None,
    ):
        self.tape, self.result, self.known, self.lock = tape, result, known, lock
        self.read = [cell for cell in cells if cell.found is not UNREAD]
        self.written = [cell for cell in cells if cell.stores]
        self.reads_gradients = any(cell.name == "gradient" for cell in self.read)
        self.shared = self._known_among(leaves)

    def _known_among(self, leaves: Sequence[Leaf]) -> list[Leaf | None]:
        return [leaf if leaf in self.known else None for leaf in leaves]

    def run(self, inputs: list[Tensor], leaves: Sequence[Leaf]) -> Any:
        """The function's result; or DOES_NOT_APPLY, or IS_VOID if it never will again."""
        if leaves and self._known_among(leaves) != self.shared:
            return DOES_NOT_APPLY
        if self.reads_gradients:
            return with_gradients_locked(self.read, leaves, self._run, inputs, leaves)
        return self._run(inputs, leaves)

    def _run(self, inputs: list[Tensor], leaves: Sequence[Leaf]) -> Any:
        if self.read:
            inputs = inputs.copy()
            for cell in self.read:
                value = getattr(cell.owner_in(leaves), cell.name)
                if likeness(value) != cell.found:
                    return DOES_NOT_APPLY
                if isinstance(value, Tensor):
                    inputs.append(value)
        if self.lock is None:
            results = self.tape.replay(inputs)
        else:
            with self.lock():
                results = self.tape.replay(inputs)
        if type(results) is list:
            return self.conclude(inputs, leaves, results)
        if type(results) is tuple:
            raise self._failure(inputs, leaves, *results)
        return DOES_NOT_APPLY if results is None else IS_VOID

    def conclude(
        self, inputs: Sequence[Tensor], leaves: Sequence[Leaf], results: Sequence[Storage]
    ) -> Any:
        """Sets the cells, and gives the function's result."""
        for cell in self.written:
            value = cell.stores[-1][1]
            value = value.of(inputs, results) if type(value) is Outcome else value
            setattr(cell.owner_in(leaves), cell.name, value)
        return realized(self.result, inputs, results)

    def _failure(
        self,
        inputs: Sequence[Tensor],
        leaves: Sequence[Leaf],
        storages: Sequence[Storage],
        number: int,
        call: Sequence[Any],
        addresses: Sequence[int],
    ) -> Exception:
        """The error of call `number`, with the cells as the function would have left them."""
        for cell in self.written:
            for value in [value for calls, value in cell.stores if calls <= number][-1:]:
                setattr(cell.owner_in(leaves), cell.name, realized(value, inputs, storages))
        plan, *specs = call
        operands = [
            tensor_at(spec or scalar_spec(plan.scalar_dtypes[i]), storages[-1], addresses[i])
            for i, spec in enumerate(specs)
        ]
        error: Exception = plan.explain(operands)
        return error
