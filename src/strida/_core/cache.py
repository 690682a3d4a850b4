"""One budget for every cache of specs, plans and view layouts.

The caches are plain dicts, since a lookup is on the path of every operation. When their entries
together pass the budget all are emptied: a miss is cheap, and nothing depends on a hit.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    Key = TypeVar("Key")
    Value = TypeVar("Value")

BUDGET = 8192  # a plan, the largest entry, takes about 5 KB

_caches: list[dict[Any, Any]] = []
_spent = 0

generation = 0  # of the kernels. Recordings keep their plans through `clear_caches`, but not this.


def new_cache(cache: dict[Any, Any] | None = None) -> dict[Any, Any]:
    """An empty cache, or the one given. Read it directly, and write it with `remember`."""
    _caches.append({} if cache is None else cache)
    return _caches[-1]


def remember(cache: dict[Key, Value], key: Key, value: Value, weight: int = 1) -> Value:
    """Stores and returns `value`, which counts as `weight` entries."""
    global _spent
    if weight > BUDGET // 2:
        return value
    if _spent + weight > BUDGET:
        clear_caches()
    _spent += weight
    cache[key] = value
    return value


def replace_kernels() -> None:
    """Voids all that was planned or recorded, since operations now run other kernels."""
    global generation
    generation += 1
    clear_caches()


def clear_caches() -> None:
    """Empties every cache, as a change to anything that plans depend on must."""
    global _spent
    _spent = 0
    for cache in _caches:
        cache.clear()
