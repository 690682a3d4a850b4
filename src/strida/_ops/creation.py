"""New tensors: uninitialised, filled with one value, or with ones on a diagonal."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, convert
from strida._core.device import device_flags
from strida._core.dtype import DType
from strida._core.primitive import assign
from strida._core.promotion import get_default_dtype
from strida._core.shapes import as_int, as_shape
from strida._core.spec import make_spec, spec_in_order
from strida._core.tensor import new_tensor
from strida._ops.windows import writable_diagonal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, Order, ShapeLike, TensorLike

__all__ = [
    "empty",
    "empty_like",
    "eye",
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
    value = convert("full", fill_value, None if dtype is None else DType(dtype))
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
