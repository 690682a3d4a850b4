"""What `strida.registry` offers."""

from __future__ import annotations

import strida
from strida._core.cache import replace_kernels
from strida._core.device import NAMES, Device
from strida._core.primitive import PRIMITIVES, Primitive, call_with_builtin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Kernel = Callable[..., Any]

_builtins: dict[str, Kernel] = {}


def _namespaces() -> tuple[object, ...]:
    return strida, strida.nn, strida.random, strida.linalg, strida.fft


def _primitives() -> dict[str, Primitive]:
    for space in _namespaces():
        dir(space)  # which loads whatever waits for its first use, and the ops that come with it
    return PRIMITIVES


def _find(op: str) -> Primitive:
    if not isinstance(op, str):
        raise TypeError(f"registry: an op is given by its name, not by a {type(op).__name__}")
    if op not in _primitives():
        raise KeyError(f"registry: there is no op {op!r}; ops() lists them")
    return _primitives()[op]


def _builtin(op: str) -> Kernel:
    """The public function, made to pass over any replacement of its own op."""
    from functools import partial, update_wrapper

    if op not in _builtins:
        named = (
            getattr(space, op) for space in _namespaces() if callable(getattr(space, op, None))
        )
        function = _find(op).function or next(named)
        _builtins[op] = update_wrapper(partial(call_with_builtin, op, function), function)
    return _builtins[op]


def ops() -> list[str]:
    """The names of all ops, sorted."""
    return sorted(_primitives())


def devices(op: str) -> list[str]:
    """The devices that `op` has a kernel for."""
    _find(op)
    return list(NAMES)


def is_available(op: str, device: str) -> bool:
    """Whether there is such an op, with a kernel for such a device."""
    return isinstance(op, str) and op in _primitives() and device in devices(op)


def get(op: str, device: str) -> Kernel:
    """The kernel that `op` now runs on `device`."""
    return _find(op).replacements.get(Device(device)) or _builtin(op)


def register(op: str, device: str, kernel: Kernel) -> Kernel:
    """Makes `op` run `kernel` on `device` from the next call on, and returns the one it replaced.

    Operands arrive checked, as tensors or Python scalars, and strida writes the result to `out`.
    Inside `kernel`, calls of the same op run the built-in one. To undo, register what was returned.
    """
    if not callable(kernel):
        raise TypeError(f"registry: a kernel must be callable, not {type(kernel).__name__}")
    previous, replacements = get(op, device), _find(op).replacements
    if kernel is _builtin(op):
        replacements.pop(device, None)
    else:
        replacements[device] = kernel
    replace_kernels()
    return previous
