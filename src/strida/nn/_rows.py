"""What the operations on the row kernels of csrc/kernels/rows/ share."""

from __future__ import annotations

from _struct import pack, unpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


def axis_bits(axes: Iterable[int]) -> int:
    """The axes of a row, as a kernel's parameter."""
    return sum([1 << axis for axis in axes])


def float_bits(value: float) -> int:
    """A number as a kernel's parameter."""
    bits: int = unpack("q", pack("d", value))[0]
    return bits


def as_setting(name: str, value: Any, what: str) -> float:
    """A real argument that is part of a plan."""
    if not hasattr(value, "__float__") or getattr(value, "requires_grad", False):
        raise TypeError(f"{name}: {what} must be a constant real number, not {value!r}")
    return float(value)
