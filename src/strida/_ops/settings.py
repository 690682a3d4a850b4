"""Checks of the arguments that are no operands. `name` is the operation, for errors."""

from __future__ import annotations

from strida._core.tensor import Tensor
from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def is_real(value: Any) -> bool:
    """Whether `value` is one real number, of Python or of any array library."""
    return (
        hasattr(type(value), "__float__")
        and not getattr(value, "ndim", 0)
        and getattr(getattr(value, "dtype", None), "kind", "f") not in "cSU"
    )


def as_setting(name: str, value: Any, what: str) -> float:
    """A real number that has no derivative. A tensor whose derivative would be lost is refused."""
    if type(value) is float:
        return value
    if not is_real(value):
        raise TypeError(f"{name}: {what} must be a real number, not {value!r}")
    if isinstance(value, Tensor):
        value = readable(name, value, exported=True)
    try:
        return float(value)
    except OverflowError:
        raise OverflowError(f"{name}: {what} is too large for a float") from None


def as_iterator(name: str, items: Any, what: str) -> Iterator[Any]:
    """An iterator over an argument."""
    try:
        return iter(items)  # type: ignore[no-any-return]
    except TypeError:
        raise TypeError(f"{name}: {what} must be iterable, not {items!r}") from None


def check_callable(name: str, function: object) -> None:
    """Raises unless `function` can be called."""
    if not callable(function):
        raise TypeError(f"{name}: expected a function, not a {type(function).__name__}")
