"""The named tuples that some functions return.

Each class is made when it is first asked for, also by `pickle`: `collections` is slow to import.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NamedTuple

    from strida._core.tensor import Tensor

    class TopKResult(NamedTuple):
        """What `topk` gives."""

        values: Tensor
        indices: Tensor

    class UniqueAllResult(NamedTuple):
        """What `unique_all` gives."""

        values: Tensor
        indices: Tensor
        inverse_indices: Tensor
        counts: Tensor

    class UniqueCountsResult(NamedTuple):
        """What `unique_counts` gives."""

        values: Tensor
        counts: Tensor

    class UniqueInverseResult(NamedTuple):
        """What `unique_inverse` gives."""

        values: Tensor
        inverse_indices: Tensor


_FIELDS = {
    "TopKResult": "values indices",
    "UniqueAllResult": "values indices inverse_indices counts",
    "UniqueCountsResult": "values counts",
    "UniqueInverseResult": "values inverse_indices",
}


def __getattr__(name: str) -> Any:
    if name not in _FIELDS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from collections import namedtuple

    return globals().setdefault(name, namedtuple(name, _FIELDS[name], module=__name__))
