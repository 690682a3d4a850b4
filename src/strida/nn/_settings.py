"""The arguments that are no operands, and the form in which kernels get them."""

from __future__ import annotations

from strida._core.tensor import Tensor
from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

REDUCTIONS = ("none", "sum", "mean")  # csrc/kernels/rows/plan.h has the same order


def as_setting(name: str, value: Any, what: str) -> float:
    """A real number that has no derivative. A tensor whose derivative would be lost is refused."""
    if type(value) is float:
        return value
    is_real = (
        hasattr(value, "__float__")
        and not getattr(value, "ndim", 0)
        and getattr(getattr(value, "dtype", None), "kind", "f") not in "cSU"
    )
    if not is_real:
        raise TypeError(f"{name}: {what} must be a real number, not {value!r}")
    if isinstance(value, Tensor):
        value = readable(name, value, exported=True)
    try:
        return float(value)
    except OverflowError:
        raise OverflowError(f"{name}: {what} is too large for a float") from None


def as_reduction(name: str, size_average: object, reduce: object, reduction: str) -> str:
    """A loss's checked `reduction`. The other two are the older way to give it, and override it."""
    if size_average is not None or reduce is not None:
        averages, reduces = size_average is None or size_average, reduce is None or reduce
        return "none" if not reduces else "mean" if averages else "sum"
    if not isinstance(reduction, str) or reduction not in REDUCTIONS:
        raise ValueError(f"{name}: reduction must be 'none', 'mean' or 'sum', not {reduction!r}")
    return reduction


def axis_bits(axes: Iterable[int]) -> int:
    """A set of axes, as a kernel's parameter."""
    return sum([1 << axis for axis in axes])
