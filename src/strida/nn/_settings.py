"""The arguments that are no operands, and the form in which kernels get them."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

REDUCTIONS = ("none", "sum", "mean")  # csrc/kernels/rows/plan.h has the same order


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
