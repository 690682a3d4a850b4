"""One call of a function under `jit`, which runs eagerly while its launches go onto a tape.

The function gets stand-ins for its tensor arguments: the same memory, on storages that the tape can
tell from any that the function closes over.
"""

from __future__ import annotations

from strida._core.dtype import bool_
from strida._core.plan import Plan
from strida._core.primitive import assign
from strida._core.recording import recorders
from strida._core.shapes import span
from strida._core.spec import META, PADDED, make_spec
from strida._core.tensor import Tensor, new_tensor, tensor_at
from strida._core.thread import thread
from strida._core.trace import lowest, trace_of
from strida._native import Tape, alias_storage, record_launches
from strida._transforms.imperative import leaf_of
from strida._transforms.replay import Cell, Outcome, Replay, likeness, with_gradients_locked
from strida._transforms.reverse import PERMANENT
from strida._transforms.signature import is_array
from strida._transforms.trees import is_branch, leaves, mapped, rebuilt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from strida._native import Storage
    from strida._transforms.graph import Leaf
    from strida._transforms.signature import Signature

_NO_LAUNCH = Plan(make_spec("jit", bool_, ()), ())


def _has_graph(x: Tensor) -> bool:
    """Whether a gradient could still pass through `x`."""
    return trace_of("jit", x) is not None and getattr(x._storage._state, "values", ()) is not None


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


class Recorder:
    """Listens to eager code; see `_core/recording.py`.

    After `run`, `replay` is None if the call cannot be replayed. Then `may_settle` says that a
    later one might be, as after one that sets up state.
    """

    def __init__(self, signature: Signature):
        self.tape, self.leaves = Tape(), signature.leaves
        self.replay: Replay | None = None
        self.may_settle = True
        self.lock: Callable[[], Any] | None = None  # for a replay to hold
        self.new_leaves: list[Leaf] = []
        self.tracked_targets: list[Tensor] = []
        self._arguments = iter(signature.tensors)
        self._inputs: list[Tensor] = []
        self._stand_ins: list[tuple[Tensor, Storage]] = []  # each with the storage that it began on
        self._twins: dict[int, Tensor] = {}  # by the argument's identity
        self._containers: list[tuple[Any, Any, list[Any]]] = []
        self._cells: dict[tuple[int, str], Cell] = {}
        self._last_seen: dict[Cell, int] = {}  # the identity of its value
        self._known: set[Leaf] = set()
        self._row_copies: dict[Storage, tuple[Tensor, int, Tensor]] = {}

    def _stand_in(self, x: Tensor) -> Tensor:
        low, high = span(x._spec.shape, x._spec.strides, x.itemsize)
        storage = alias_storage(x._storage, x._address + low, high - low, None, None, None)
        self.tape.add_input(storage, x._address, (leaf := leaf_of(x)) is not None)
        if leaf is not None:
            base = tensor_at(x._storage._base._spec, storage, x._storage._base._address)
            storage = alias_storage(storage, storage._address, high - low, PERMANENT, base, leaf)
        stand_in = self._twins.setdefault(id(x), tensor_at(x._spec, storage, x._address))
        self._inputs.append(x)
        self._stand_ins.append((stand_in, stand_in._storage))
        return stand_in

    def _substituted(self, value: Any) -> Any:
        if not is_branch(value):
            is_input = isinstance(value, Tensor) or is_array(value)
            return self._stand_in(next(self._arguments)) if is_input else value
        items = value.values() if isinstance(value, dict) else value
        copy = rebuilt(value, [self._substituted(item) for item in items])
        if not isinstance(value, tuple):
            self._containers.append((value, copy, _items(copy)))
        return copy

    def _cell(self, owner: Any, name: str) -> Cell:
        if (id(owner), name) not in self._cells:
            is_argument = any(owner is leaf for leaf in self.leaves)
            cell = Cell(self.leaves.index(owner) if is_argument else owner, name)
            self._cells[id(owner), name] = cell
        return self._cells[id(owner), name]

    def reads(self, owner: Any, name: str) -> None:
        """The function is about to read an attribute."""
        if (id(owner), name) not in self._cells:
            self._cell(owner, name).found = likeness(value := getattr(owner, name))
            if isinstance(value, Tensor):
                self.tape.is_spoiled |= bool(value._spec.flags & META)
                setattr(owner, name, self._stand_in(value))
        self._check_cell(self._cell(owner, name), owner)

    def _check_cell(self, cell: Cell, owner: Any) -> None:
        """Only another thread can have changed it unseen."""
        now = id(getattr(owner, cell.name))
        self.tape.is_spoiled |= self._last_seen.setdefault(cell, now) != now

    def sets(self, owner: Any, name: str) -> None:
        """The function has set an attribute."""
        value, cell = getattr(owner, name), self._cell(owner, name)
        self._last_seen[cell] = id(value)
        # Only its last tensor is kept, by `_conclude`; an earlier one is a temporary.
        cell.stores.append((self.tape.fallible_calls, None if isinstance(value, Tensor) else value))

    def watches(self, x: Tensor) -> None:
        """The function depends on whether `x` is a leaf, and which, though no launch may read it.

        A call with no launches has the tape capture `x`, so that `requires_grad_` voids it.
        """
        if not x._spec.flags & (META | PADDED):
            below = tensor_at(x._spec, lowest(x._storage), x._address)
            unused = new_tensor("jit", _NO_LAUNCH.result)
            record_launches(_NO_LAUNCH, _NO_LAUNCH.program, (unused, below))

    def follows(self, leaf: Leaf, through: Tensor | None) -> bool:
        """Whether the gradient of a leaf, perhaps reached `through` a tensor, is a cell."""
        if leaf in self.new_leaves:
            return False
        is_input = through is None or self.tape.is_input(through._storage)
        if not is_input or leaf not in self.leaves:
            self._known.add(leaf)
        return True

    def copied_row(self, copy: Tensor, source: Tensor) -> None:
        """Indexing has given a copy, where eager code would get a view of `source`."""
        self._row_copies[copy._storage] = (copy, copy.storage._writes, source)

    def stored_row(self, value: Tensor, target: Tensor) -> None:
        """Indexing has written `value`, which may be such a copy on its way back."""
        if (found := self._row_copies.get(value._storage)) and found[2].storage is target.storage:
            self.copied_row(value, target)

    def run(self, f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """The result of `f`."""
        from strida._transforms.bindings import bound_tensors  # whose imports are slow

        roots = f, *args, *kwargs.values()
        bound = bound_tensors(*roots)
        args, kwargs = self._substituted((args, kwargs))
        try:
            recorders.append(self)
            thread.recorder = self
            self.tape.start()
            held = [f(*args, **kwargs)]  # for `_conclude` to let go of
        finally:
            self.tape.stop()
            thread.recorder = None
            if self in recorders:  # or else there was no memory to list it
                recorders.remove(self)
            self._pass_on_changes()
        del args, kwargs
        self.tape.is_spoiled |= bound_tensors(*roots) != bound
        self._check_row_copies()
        return with_gradients_locked(self._cells.values(), self.leaves, self._conclude, held)

    def original(self, value: Any) -> Any:
        """The caller's tensor or container, if `value` stands for one, or else `value`."""
        pairs = zip(self._stand_ins, self._inputs, strict=True)
        originals = [x for (stand_in, _), x in pairs if stand_in is value]
        originals += [given for given, copy, _ in self._containers if copy is value]
        return originals[0] if originals else value

    def _pass_on_changes(self) -> None:
        """Does to the arguments what was done to their stand-ins, and was no launch."""
        for given, copy, before in self._containers:
            if [*map(id, _items(copy))] != [*map(id, before)]:
                self.tape.is_spoiled = True
                given.clear()
                if isinstance(given, dict):
                    given.update({key: self.original(value) for key, value in copy.items()})
                else:
                    given.extend(map(self.original, copy))
        for x, (stand_in, storage) in zip(self._inputs, self._stand_ins, strict=True):
            if stand_in._storage is not storage:
                self.tape.is_spoiled = True
            elif storage._former is not None and _has_graph(stand_in):
                self.tape.is_spoiled = True
                assign(x, stand_in)

    def _check_row_copies(self) -> None:
        copies, self._row_copies = self._row_copies, {}
        if any(copy.storage._writes != writes for copy, writes, _ in copies.values()):
            raise RuntimeError(
                "index: under jit, x[i] with a 0-d tensor i is a copy, so a write to it is lost; "
                "write x[i] = value or x[i] += value"
            )

    def _can_replay(self, result: Any) -> bool:
        new_leaves, targets = self.new_leaves, self.tracked_targets
        self.new_leaves, self.tracked_targets = [], []
        for cell, owner in self._owners():
            self._check_cell(cell, owner)
        tensors = [x for x in leaves(result) if isinstance(x, Tensor)]
        if self.tape.is_spoiled or any(x._spec.flags & (META | PADDED) for x in tensors):
            return False
        if any(map(_has_graph, tensors)) or any(map(_has_graph, targets)):
            return False
        is_plain = [isinstance(x, (Tensor, int, float, complex, str)) for x in leaves(result)]
        return all(is_plain) and all(leaf.tensor() is None for leaf in new_leaves)

    def _outcome(self, x: Any, storages: dict[tuple[bool, int], Storage]) -> Any:
        if not isinstance(x, Tensor) or (found := self.tape.keep(x._storage)) is None:
            return x
        is_input, place, address = found
        if is_input and x is self._stand_ins[place][0]:
            return Outcome(True, place, None, 0)
        outcome = Outcome(is_input, place, x._spec, x._address - address)
        first = self._stand_ins[place][1] if is_input else x._storage
        if (
            is_input and x.size
        ):  # `as_strided` can leave the part that the next input is sure to have
            low, high = span(x._spec.shape, x._spec.strides, x.itemsize)
            self.tape.is_spoiled |= not -low <= x._address - first._address <= first.nbytes - high
        outcome.is_detached = storages.setdefault((is_input, place), first) is not x._storage
        outcome.is_detached |= is_input and self._inputs[place]._storage._trace is not None
        return outcome

    def _outcomes(self, result: Any) -> Any:
        """Describes the result and the cells' tensors, and lets go of the latter."""
        storages: dict[tuple[bool, int], Storage] = {}
        for cell, owner in self._owners():
            value = self._outcome(getattr(owner, cell.name), storages)
            if cell.stores:
                cell.stores[-1] = (cell.stores[-1][0], value)
                setattr(owner, cell.name, None if type(value) is Outcome else value)
            elif type(value) is Outcome:
                setattr(owner, cell.name, self._inputs[value.place])
        return mapped(lambda x: self._outcome(x, storages), result)

    def _owners(self) -> Iterator[tuple[Cell, Any]]:
        return ((cell, cell.owner_in(self.leaves)) for cell in self._cells.values())

    def _is_self_contained(self) -> bool:
        """Garbage does not count. The call's own is young, and the old takes long to collect."""
        for generation in range(3):
            if self.tape.is_self_contained():
                return True
            __import__("gc").collect(generation)
        return self.tape.is_self_contained()

    def _conclude(self, held: list[Any]) -> Any:
        """Builds the replay, and has it make this call's tensors anew from their memory.

        In between nothing of ours holds them, so any that is still alive is held by the function.
        """
        if not self._can_replay(held[0]):
            return mapped(self.original, held[0])
        result = self._outcomes(held.pop())
        self._stand_ins, self._twins, self._containers = [], {}, []
        self.tape.is_spoiled |= not self._is_self_contained()
        cells, known = list(self._cells.values()), frozenset(self._known)
        replay = Replay(self.tape, result, cells, known, self.leaves, self.lock)
        storages = self.tape.finish()
        self.replay = None if self.tape.is_spoiled else replay
        return replay.conclude(self._inputs, self.leaves, storages)
