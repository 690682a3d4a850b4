"""New tensors from data, or filled with one value."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, convert
from strida._core.device import device_flags
from strida._core.dtype import DType
from strida._core.foreign import byte_storage, over_bytes
from strida._core.primitive import assign
from strida._core.promotion import get_default_dtype
from strida._core.shapes import as_int, as_shape
from strida._core.spec import PADDED, make_spec, spec_in_order
from strida._core.tensor import new_tensor
from strida._ops.copying import in_order
from strida._ops.views import expand_dims
from strida._ops.windows import writable_diagonal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, Order, ShapeLike, TensorLike

__all__ = [
    "array",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "empty",
    "empty_like",
    "eye",
    "frombuffer",
    "full",
    "full_like",
    "identity",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def dtype_or(dtype: DTypeLike | None, default: DType | None = None) -> DType:
    """A `dtype` argument, for which None means `default` or else the default float."""
    return default or get_default_dtype() if dtype is None else DType(dtype)


def as_leaf(x: Tensor, requires_grad: bool) -> Tensor:
    """`x`, or if `requires_grad` a new leaf over its memory."""
    return x.detach().requires_grad_() if requires_grad else x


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


def _empty(
    name: str, shape: ShapeLike, dtype: DTypeLike | None, order: Order, device: str | None
) -> Tensor:
    return new_tensor(
        name,
        spec_in_order(
            name, dtype_or(dtype), as_shape(name, shape), order, None, device_flags(device)
        ),
    )


def _empty_like(
    name: str,
    x: TensorLike,
    dtype: DTypeLike | None,
    order: Order,
    shape: ShapeLike | None,
    device: str | None,
) -> Tensor:
    model = as_tensor(name, x)._spec
    sizes = model.shape if shape is None else as_shape(name, shape)
    like = model if sizes == model.shape or order != "K" else make_spec(name, model.dtype, ())
    return new_tensor(
        name,
        spec_in_order(
            name,
            dtype_or(dtype, model.dtype),
            sizes,
            order,
            like,
            device_flags(device, model.flags),
        ),
    )


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """An uninitialised tensor. `order` is "C", "F", or the axes from slowest to fastest."""
    return as_leaf(_empty("empty", shape, dtype, order, device), requires_grad)


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros. `order` is "C", "F", or the axes from slowest to fastest."""
    return as_leaf(assign(_empty("zeros", shape, dtype, order, device), 0), requires_grad)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones. `order` is "C", "F", or the axes from slowest to fastest."""
    return as_leaf(assign(_empty("ones", shape, dtype, order, device), 1), requires_grad)


def full(
    shape: ShapeLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor filled with `fill_value`, which broadcasts. By default it has that value's dtype."""
    value = _converted("full", fill_value, dtype, None, None, None)
    return as_leaf(
        assign(_empty("full", shape, value.dtype, order, device or value.device), value),
        requires_grad,
    )


def empty_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    *,
    shape: ShapeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """An uninitialised tensor with the shape, dtype, order and device of `x`, unless given."""
    return as_leaf(_empty_like("empty_like", x, dtype, order, shape, device), requires_grad)


def zeros_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    *,
    shape: ShapeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Zeros with the shape, dtype, order and device of `x`, unless given."""
    return as_leaf(
        assign(_empty_like("zeros_like", x, dtype, order, shape, device), 0), requires_grad
    )


def ones_like(
    x: TensorLike,
    /,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    *,
    shape: ShapeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Ones with the shape, dtype, order and device of `x`, unless given."""
    return as_leaf(
        assign(_empty_like("ones_like", x, dtype, order, shape, device), 1), requires_grad
    )


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    *,
    shape: ShapeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`fill_value` with the shape, dtype, order and device of `x`, unless given."""
    return as_leaf(
        assign(
            _empty_like("full_like", x, dtype, order, shape, device),
            *as_operands("full_like", fill_value),
        ),
        requires_grad,
    )


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """An `N` by `M` matrix of zeros, with ones on its diagonal `k` (positive: above the main)."""
    result = assign(_empty("eye", (N, N if M is None else M), dtype, order, device), 0)
    assign(writable_diagonal(result, as_int("eye", k, "k")), 1)
    return as_leaf(result, requires_grad)


def identity(
    n: int,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The identity matrix of size `n`."""
    return as_leaf(eye(n, dtype=dtype, device=device), requires_grad)
