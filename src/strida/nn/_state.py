"""Where a module keeps its tensors, and how others get into those places."""

from __future__ import annotations

from bisect import bisect_left
from collections import namedtuple
from itertools import accumulate

from strida._core.cache import replace_kernels
from strida._core.conversion import as_tensor
from strida._core.primitive import assign
from strida._core.recording import give_up_recording, void_recordings_of
from strida._core.tensor import Tensor
from strida._ops.creation import zeros_like
from strida._transforms.derivative import INEXACT
from strida._transforms.pausing import no_grad
from strida.nn._parameter import Parameter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any

    from strida._types import TensorLike
    from strida.nn._module import Module

PARAMETER, BUFFER, UNSAVED_BUFFER = "parameter", "buffer", "unsaved buffer"
_COUNT = "num_batches_tracked"

Mismatch = namedtuple("Mismatch", ["missing_keys", "unexpected_keys"])


class Place:
    """The attribute `name` of `module`, which holds `tensor`; `key` is its dotted name."""

    __slots__ = ("key", "module", "name", "role", "tensor")

    def __init__(self, prefix: str, module: Module, name: str):
        self.key, self.module, self.name = prefix + name, module, name
        self.role: str = module._roles[name]
        self.tensor: Tensor = vars(module)[name]


def places(module: Module, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[Place]:
    """Every name of every tensor, in PyTorch's order: parameters, buffers, and then children.

    A child may refer back to the modules `above` it, whose identities those are.
    """
    above += (id(module),)
    members, roles = vars(module), module._roles
    for name in sorted(roles, key=lambda name: roles[name] != PARAMETER):
        if members.get(name) is not None:
            yield Place(prefix, module, name)
    for name, child in module._children():
        if id(child) not in above:
            yield from places(child, f"{prefix}{name}.", above)


def void_member(module: Module, old: Any) -> None:
    """Has jitted functions look again at a module whose member `old` is giving way."""
    give_up_recording()
    if isinstance(old, Tensor):
        void_recordings_of(old)
        return
    found = (old is not None and list(places(old))) or list(places(module))
    for place in found:
        void_recordings_of(place.tensor)
    if not found:  # recordings know a module only by its tensors, so any might have used it
        replace_kernels()


def replace(found: Sequence[Place], values: Mapping[int, Tensor]) -> None:
    """Puts `values[id(tensor)]` wherever a tensor was, so that shared ones stay shared."""
    made: dict[int, Tensor] = {}
    for place in found:
        old = place.tensor
        if id(old) in values and id(old) not in made:
            made[id(old)] = new = values[id(old)]
            if place.role == PARAMETER:
                like = old if isinstance(old, Parameter) else Parameter(old, old.requires_grad)
                made[id(old)] = new = like._over(new)
                new.name = old.name
                if old.grad is not None and old.device == new.device:
                    new.grad = old.grad
    for place in found:
        if id(old := place.tensor) in made:
            vars(place.module)[place.name] = made[id(old)]
            void_recordings_of(old)
            if isinstance(old, Parameter):
                old._is_replaced, old.grad = True, None


def _fault(own: Tensor, given: Tensor, adopts: bool) -> str | None:
    if given.shape != own.shape:
        return f"has shape {given.shape}, but the module's has {own.shape}"
    if given.dtype.kind == "c" != own.dtype.kind:
        return f"is {given.dtype}, but the module's is {own.dtype}"
    if adopts:
        is_refused = own.requires_grad and given.dtype not in INEXACT
        return f"is {given.dtype}, which cannot be trained" if is_refused else None
    if given.device != own.device:
        return f"is on '{given.device}', but the module's is on '{own.device}'; pass assign=True"
    return None if own.flags.writeable else "is read-only in the module; pass assign=True"


def _overlap_test(tensors: Iterable[Tensor]) -> Callable[[Tensor], bool]:
    """Whether a tensor's storage meets one of theirs, by address: two can wrap one buffer."""

    def extent(x: Tensor) -> tuple[int, int]:
        return x.storage._address, x.storage._address + x.storage.nbytes

    extents = sorted(map(extent, tensors))
    reaches = [0, *accumulate([end for _, end in extents], max)]

    def overlaps(x: Tensor) -> bool:
        start, end = extent(x)
        return reaches[bisect_left(extents, (end,))] > start

    return overlaps


def load_state(
    module: Module, state: Mapping[str, TensorLike], strict: bool, adopts: bool
) -> Mismatch:
    """`Module.load_state_dict`: all checks come before the first write."""
    if not hasattr(state, "keys"):
        raise TypeError(f"load_state_dict: expected a dict, not a {type(state).__name__}")
    found = list(places(module))
    own = {place.key: place.tensor for place in found if place.role != UNSAVED_BUFFER}
    given = {
        key: as_tensor(f"load_state_dict: {key}", state[key]).detach()
        for key in own
        if key in state
    }
    # Published files hold a shared tensor once, and older ones have no count of batches.
    covered = {id(own[key]) for key in given}
    mismatch = Mismatch(
        [k for k in own if id(own[k]) not in covered and not k.endswith(_COUNT)],
        [key for key in state if key not in own],
    )
    faults = [f"{k} {fault}" for k, x in given.items() if (fault := _fault(own[k], x, adopts))]
    if strict:
        kinds = zip(("missing", "unexpected"), mismatch, strict=True)
        faults += [f"{kind} keys: {', '.join(map(str, keys))}" for kind, keys in kinds if keys]
    if faults:
        raise RuntimeError(f"load_state_dict: {'; '.join(faults)}")
    if adopts:
        for key, x in own.items():  # a count that is left out must not stay behind on "meta"
            mean = given.get(key.removesuffix(_COUNT) + "running_mean")
            if key.endswith(_COUNT) and mean is not None and x.device == "meta":
                given.setdefault(key, zeros_like(x, device=mean.device))
        replace(found, {id(own[key]): x for key, x in given.items()})
        return mismatch
    is_written = _overlap_test(own.values())
    given = {key: x.copy() if is_written(x) else x for key, x in given.items()}
    with no_grad():
        for key, x in given.items():
            assign(own[key], x)
    return mismatch
