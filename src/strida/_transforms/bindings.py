"""Which tensors a function can reach by name, so that `jit` notices when a call rebinds them.

`u, v = v, u` launches nothing, and no tensor is made or dropped, so the tape cannot tell.
"""

from __future__ import annotations

from collections import deque
from gc import get_referents
from types import CodeType, FunctionType, ModuleType

from strida._core.tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# The search is paid for in every recording, so it stays near the function.
_MOST_OBJECTS, _MOST_ITEMS = 256, 256
_OPAQUE = (int, float, str, type(None), type, ModuleType)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _names_in(constant)


def _is_ours(module: object) -> bool:
    return type(module) is str and module.partition(".")[0] == "strida"


def _held_by(holder: Any) -> list[Any]:
    """What an object refers to, found without running any of its code."""
    if type(holder) is FunctionType:
        names = holder.__globals__
        if _is_ours(names.get("__name__")):
            return [holder.__dict__.get("__wrapped__")]
        own = *(holder.__closure__ or ()), holder.__defaults__, holder.__kwdefaults__
        return [*own, holder.__dict__, *map(names.get, _names_in(holder.__code__))]
    if _is_ours(type(holder).__module__):  # a module reports its own changes
        return []
    if type(holder) in (list, tuple, dict, set, deque) and len(holder) > _MOST_ITEMS:
        return []
    return get_referents(holder)


def bound_tensors(*roots: object) -> list[int]:
    """The identities of the tensors in the closures, globals, attributes and items of `roots`."""
    found, holders, seen = [], list(roots), set(map(id, roots))
    for holder in holders:  # which grows, so the nearest come first
        for value in _held_by(holder):
            if issubclass(type(value), Tensor):
                found.append(id(value))
            elif not issubclass(type(value), _OPAQUE) and id(value) not in seen:
                seen.add(id(value))
                if len(holders) < _MOST_OBJECTS:
                    holders.append(value)
    return found
