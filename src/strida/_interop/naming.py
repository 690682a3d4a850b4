"""Pickles name a function by its module, which therefore has to be one that never moves."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def adopt(namespace: dict[str, Any]) -> None:
    """Makes a public module, given by its globals, the home of the functions that it imports."""
    home = namespace["__name__"]
    for name, member in namespace.items():
        is_own_name = name[0] != "_" and getattr(member, "__qualname__", None) == name
        if is_own_name and member.__module__.startswith("strida.") and "._" in member.__module__:
            member.__module__ = home
