"""Tensors from numbers, sequences, buffers and other libraries' arrays."""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.dtype import DType
from strida._core.foreign import byte_storage, over_bytes
from strida._core.shapes import as_int
from strida._core.spec import PADDED
from strida._ops.copying import in_order
from strida._ops.creation import as_leaf, dtype_or
from strida._ops.views import expand_dims

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, Order, TensorLike


__all__ = ["array", "asarray", "ascontiguousarray", "asfortranarray", "frombuffer"]


def _converted(
    name: str,
    data: TensorLike,
    dtype: DTypeLike | None,
    order: Order | None,
    device: str | None,
    copy: bool | None,
) -> Tensor:
    tensor = convert(name, data, None if dtype is None else DType(dtype), device, copy)
    ordered = tensor if order is None else in_order(tensor, order)
    if copy is False and ordered is not tensor:
        raise ValueError(f"{name}: order {order!r} takes a copy, but copy=False")
    return ordered


def asarray(
    obj: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`obj` as a tensor, sharing its memory where it can.

    `obj` is a number, nested sequences (of tensors too), a buffer, or an array of another library.
    `copy=True` always copies, and `copy=False` raises rather than copy.
    """
    return as_leaf(_converted("asarray", obj, dtype, order, device, copy), requires_grad)


def array(
    object: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Order | None = None,
    ndmin: int = 0,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new tensor that holds a copy of `object`, with at least `ndmin` axes."""
    tensor = _converted("array", object, dtype, order, device, copy)
    missing = min(as_int("array", ndmin, "ndmin"), 64) - tensor.ndim
    return as_leaf(expand_dims(tensor, range(missing)) if missing > 0 else tensor, requires_grad)


def ascontiguousarray(x: TensorLike, /, dtype: DTypeLike | None = None) -> Tensor:
    """`x` in row-major order with at least one axis, copied only if need be."""
    return array(x, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(x: TensorLike, /, dtype: DTypeLike | None = None) -> Tensor:
    """`x` in column-major order with at least one axis, copied only if need be."""
    return array(x, dtype, copy=None, order="F", ndmin=1)


def initialize(
    self: Tensor,
    data: TensorLike,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    name: str | None = None,
    requires_grad: bool = False,
) -> None:
    """Makes a tensor of `data`, sharing its memory where it can."""
    if hasattr(self, "_spec"):  # exports count on a tensor keeping its memory
        raise TypeError("Tensor: a tensor cannot be initialised twice")
    source = _converted("Tensor", data, dtype, None, device, None)
    source = source.detach() if requires_grad else source
    self.name = name
    self._storage, self._address = source._storage, source._address
    if source._spec.flags & PADDED:
        self._padding = source._padding
    self._spec = source._spec
    if requires_grad:
        self.requires_grad_()


def frombuffer(
    buffer: object, dtype: DTypeLike | None = None, count: int = -1, offset: int = 0
) -> Tensor:
    """A 1-d tensor over a buffer's bytes, from byte `offset` on; read-only if the buffer is."""
    storage, item = byte_storage("frombuffer", buffer), dtype_or(dtype)
    start, length = as_int("frombuffer", offset, "offset"), as_int("frombuffer", count, "count")
    if not 0 <= start <= storage.nbytes:
        raise ValueError(
            f"frombuffer: offset {start} is outside the buffer's {storage.nbytes} bytes"
        )
    if length < 0:
        length, rest = divmod(storage.nbytes - start, item.itemsize)
        if rest:
            raise ValueError(
                f"frombuffer: {storage.nbytes - start} bytes are no whole number of {item}"
            )
    return over_bytes("frombuffer", storage, item, (length,), None, start)
