"""The elements that a reduction counts: those of its `where`, perhaps less the NaNs."""

from __future__ import annotations

from strida._ops.elementwise import as_mask
from strida._ops.logic import equal, logical_and

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import TensorLike


class Counted:
    """A `mask` or True, less the NaNs of any `values`. It is cut into slabs before it is made."""

    __slots__ = ("mask", "values")

    def __init__(self, mask: Any, values: Tensor | None = None):
        self.mask, self.values = mask, values

    def made(self) -> Any:
        """The same as a boolean tensor, or as True."""
        if self.values is not None:
            is_number = equal(self.values, self.values)
            self.mask = is_number if self.mask is True else logical_and(is_number, self.mask)
            self.values = None
        return self.mask


def as_counted(name: str, where: TensorLike | Counted, x: Tensor) -> Counted:
    """A `where` argument."""
    if isinstance(where, Counted):
        return where
    return Counted(where if where is True else as_mask(name, where, x))


def without_nan(name: str, x: Tensor, where: TensorLike) -> Any:
    """What to pass on as `where`, to leave out the NaNs too."""
    return Counted(as_counted(name, where, x).mask, x) if x.dtype.kind in "fc" else where
