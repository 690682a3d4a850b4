"""Making one function stand for another."""

from __future__ import annotations

from strida._ops.settings import check_callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def wrapping(name: str, f: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """`wrapper`, with the name, documentation and signature of `f`."""
    from functools import update_wrapper

    check_callable(name, f)
    return update_wrapper(wrapper, f, updated=())
