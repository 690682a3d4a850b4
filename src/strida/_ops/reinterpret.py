"""Views that read the same bytes another way."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import ALL, DType, real_dtype
from strida._core.shapes import span
from strida._core.spec import META, PADDED, READONLY
from strida._core.view import View, view_spec
from strida._ops.creation import zeros_like

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike

__all__ = ["imag", "may_share_memory", "real"]


def _relayout_part(name: str, spec: Spec, part: int) -> tuple[Spec, int]:
    dtype = real_dtype(spec.dtype)
    view = view_spec(name, spec, dtype, spec.shape, spec.strides)
    if not spec.ndim:  # a part of a scalar is a scalar
        view = view.with_flags(spec.flags)
    return view, part * dtype.itemsize


def _relayout_dtype(name: str, spec: Spec, number: int) -> tuple[Spec, int]:
    dtype, old = ALL[number], spec.dtype.itemsize
    if dtype.itemsize == old:
        return view_spec(name, spec, dtype, spec.shape, spec.strides), 0
    if not spec.ndim or (spec.size and spec.shape[-1] != 1 and spec.strides[-1] != old):
        raise ValueError(
            f"{name}: to go from {spec.dtype} to {dtype}, the last axis must be contiguous"
        )
    length, rest = divmod(spec.shape[-1] * old, dtype.itemsize)
    if rest:
        raise ValueError(
            f"{name}: {spec.shape[-1]} {spec.dtype} elements are no whole number of {dtype}"
        )
    shape, strides = (*spec.shape[:-1], length), (*spec.strides[:-1], dtype.itemsize)
    return view_spec(name, spec, dtype, shape, strides), 0


_part = View("real", _relayout_part).apply
_as_dtype = View("view", _relayout_dtype).apply


def real(x: TensorLike, /) -> Tensor:
    """The real part of each element, as a view."""
    x = as_tensor("real", x)
    return _part(x, 0) if x.dtype.kind == "c" else x


def imag(x: TensorLike, /) -> Tensor:
    """The imaginary part of each element: a view, or read-only zeros for a real tensor."""
    x = as_tensor("imag", x)
    if x.dtype.kind == "c":
        return _part(x, 1)
    zeros = zeros_like(x)
    zeros._spec = zeros._spec.with_flags(zeros._spec.flags | READONLY)
    return zeros


def view(self: Tensor, /, dtype: DTypeLike | None = None) -> Tensor:
    """The same bytes as another dtype. If its size differs, so does the last axis."""
    return _as_dtype(self, ALL.index(self.dtype if dtype is None else DType(dtype)))


def may_share_memory(a: TensorLike, b: TensorLike, /) -> bool:
    """Whether the ranges of memory that two tensors span overlap."""
    ranges = []
    for x in (as_tensor("may_share_memory", a), as_tensor("may_share_memory", b)):
        core = x._padding.core if x._spec.flags & PADDED else x
        low, high = span(core.shape, core.strides, core.itemsize)
        space = core.storage if core._spec.flags & META else None  # each meta storage starts at 0
        ranges.append((space, core._address + low, core._address + high))
    (space, low, high), (other_space, other_low, other_high) = ranges
    return space is other_space and max(low, other_low) < min(high, other_high)
