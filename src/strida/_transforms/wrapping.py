"""Making one function stand for another."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def wrapping(name: str, f: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """`wrapper`, with the name, documentation and signature of `f`."""
    from functools import update_wrapper

    if not callable(f):
        raise TypeError(f"{name}: expected a function, not a {type(f).__name__}")
    return update_wrapper(wrapper, f, updated=())
