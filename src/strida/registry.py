"""The kernels by operation and device.

An op is named after its public function, and a kernel is a callable with that function's
signature. Functions that are not listed are views, or are composed of listed ops.
"""

from __future__ import annotations

import strida as _strida
from strida._core import cache as _cache, device as _device, primitive as _primitive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Kernel = Callable[..., Any]

__all__ = ["devices", "get", "is_available", "ops", "register"]

_builtins: dict[str, Kernel] = {}


def _find(op: str) -> _primitive.Primitive:
    if op not in _primitive.PRIMITIVES:
        raise KeyError(f"registry: there is no op {op!r}; ops() lists them")
    return _primitive.PRIMITIVES[op]


def _builtin(op: str) -> Kernel:
    """The public function, made to pass over any replacement of its own op."""
    from functools import partial, update_wrapper

    if op not in _builtins:
        namespaces = (_strida, getattr(_strida, "nn", None), getattr(_strida, "random", None))
        function = next(getattr(space, op) for space in namespaces if hasattr(space, op))
        _builtins[op] = update_wrapper(
            partial(_primitive.call_with_builtin, op, function), function
        )
    return _builtins[op]


def ops() -> list[str]:
    """The names of all ops, sorted."""
    return sorted(_primitive.PRIMITIVES)


def devices(op: str) -> list[str]:
    """The devices that `op` has a kernel for."""
    _find(op)
    return list(_device.NAMES)


def is_available(op: str, device: str) -> bool:
    """Whether there is such an op, with a kernel for such a device."""
    return op in _primitive.PRIMITIVES and device in devices(op)


def get(op: str, device: str) -> Kernel:
    """The kernel that `op` now runs on `device`."""
    return _find(op).replacements.get(_device.Device(device)) or _builtin(op)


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
    _cache.clear_caches()
    return previous
