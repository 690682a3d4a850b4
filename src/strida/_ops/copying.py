"""Copies and casts."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, convert
from strida._core.device import device_flags
from strida._core.dtype import DType
from strida._core.plan import Plan, copy_launch
from strida._core.primitive import Primitive, assign, spec_of_out
from strida._core.promotion import check_cast, common_dtype
from strida._core.rule import Linear
from strida._core.shapes import as_ints
from strida._core.spec import META, PADDED, WEAK_SPECS, scalar_spec, spec_in_order
from strida._core.tensor import Tensor, dense, new_tensor
from strida._native import run_cached
from strida._ops.elementwise import assign_where

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.rule import BatchedCall
    from strida._core.spec import Spec
    from strida._types import DTypeLike, Order, TensorLike

__all__ = ["astype", "cast", "copy", "copyto"]


def _plan_cast(
    name: str, specs: Sequence[Spec], out: None, order: Order, dtype: DType | None = None
) -> Plan:
    (source,) = specs
    result = spec_in_order(name, dtype or source.dtype, source.shape, order, source)
    return Plan(result, copy_launch(name, result, source))


def _batch_cast(call: BatchedCall) -> Tensor:
    """Each example gets the order that it would by itself."""
    strides = call.result.strides
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return call.primitive(call.operands, ((0, *[axis + 1 for axis in order]), *call.params[1:]))


_CAST = Linear(_batch_cast, lambda call, number, g: g)
_copy = Primitive("copy", _plan_cast, ("order",), rule=_CAST)
_astype = Primitive(
    "astype", _plan_cast, spell=lambda kernel, xs, order, dtype: kernel(*xs, dtype), rule=_CAST
)


def _as_order(name: str, order: Order | None, default: Order = "K") -> Order:
    if isinstance(order, str):
        return order
    return default if order is None else as_ints(name, order, "an axis")


def _moves(x: Tensor, device: str | None) -> bool:
    return device is not None and device_flags(device) != x._spec.flags & META


def _moved(name: str, x: Tensor, dtype: DType, order: Order, device: str | None) -> Tensor:
    spec = spec_in_order(name, dtype, x.shape, order, x._spec, device_flags(device))
    if not spec.flags & META:
        raise ValueError(f"{name}: a meta tensor has no values to bring to the cpu; use empty_like")
    return new_tensor(name, spec)


def copied(x: Tensor) -> Tensor:
    """A C-contiguous copy."""
    return _copy.unary(x, ("C",))


def copy(x: TensorLike, /, order: Order = "K") -> Tensor:
    """A writable copy, by default with its axes in the same order in memory."""
    return _copy.unary(as_tensor("copy", x), (_as_order("copy", order),))


def copy_method(self: Tensor, /, order: Order = "C", *, device: str | None = None) -> Tensor:
    """A writable copy, in order "C", "F", "A", "K" or that of the axes given."""
    if device is not None and _moves(self, device):
        return _moved("copy", self, self.dtype, order, device)
    params = (order if type(order) is str else _as_order("copy", order, "C"),)
    result = run_cached(_copy.plans, (self,), params, None)
    return _copy((self,), params) if result is None else result


def to_device(self: Tensor, device: str, /, *, stream: None = None) -> Tensor:
    """The tensor itself if it is on `device`, or else its counterpart there.

    A meta tensor has no values, so it cannot go to the CPU. `stream` must be None.
    """
    if stream is not None:
        raise ValueError("to_device: there are no streams")
    return _moved("to_device", self, self.dtype, "K", device) if _moves(self, device) else self


def _is_in_order(x: Tensor, order: Order) -> bool:
    spec = x._spec
    if order == "K" or spec.flags & PADDED:
        return order == "K"
    return (order in ("C", "A") and spec.is_c) or (order in ("F", "A") and spec.is_f)


def in_order(x: Tensor, order: Order) -> Tensor:
    """`x` if it lies in memory in this order, or else a copy that does."""
    if order == "C" and x._spec.flags & PADDED:
        return dense(x)
    return x if _is_in_order(x, order) else copy(x, order)


def contiguous(self: Tensor, /) -> Tensor:
    """The tensor itself if it is C-contiguous, or else a copy that is."""
    return in_order(self, "C")


def astype(
    x: TensorLike,
    /,
    dtype: DTypeLike,
    order: Order = "K",
    casting: str = "unsafe",
    *,
    copy: bool = True,
    device: str | None = None,
) -> Tensor:
    """A copy in another dtype; with `copy=False`, `x` itself if it needs no change.

    Integers wrap. Floats saturate into integers, with NaN as 0. Complex numbers lose their
    imaginary part.
    """
    x, target = as_tensor("astype", x), DType(dtype)
    if casting != "unsafe":
        check_cast("astype", x.dtype, target, casting)
    if device is not None and _moves(x, device):
        return _moved("astype", x, target, order, device)
    if not copy and target is x.dtype and _is_in_order(x, order):
        return x
    return _astype.unary(x, (_as_order("astype", order), target))


def cast(x: TensorLike, /, dtype: DTypeLike) -> Tensor:
    """A copy in another dtype, as `astype` makes it."""
    return astype(x, dtype)


def copyto(
    dst: Tensor, src: TensorLike, casting: str = "same_kind", where: TensorLike = True
) -> None:
    """Writes `src` into `dst`, broadcasting it, wherever `where` is true."""
    dtype = spec_of_out("copyto", dst).dtype
    _, value = as_operands("copyto", dst, src)
    source = (
        value.dtype
        if isinstance(value, Tensor)
        else common_dtype([WEAK_SPECS[type(value)], scalar_spec(dtype)])
    )
    check_cast("copyto", source, dtype, casting)
    if where is True:
        assign(dst, value)
    else:
        operand = value if isinstance(value, Tensor) else convert("copyto", value, dtype)
        extra = operand.ndim - dst.ndim
        if extra > 0 and operand.shape[:extra] == (1,) * extra:  # as in any assignment
            operand = operand.reshape(operand.shape[extra:])
        assign_where("copyto", dst, (operand,), where)


def fill(self: Tensor, /, value: TensorLike) -> None:
    """Sets every element to one value."""
    (operand,) = as_operands("fill", value)
    if isinstance(operand, Tensor) and operand.ndim:
        raise ValueError(f"fill: the value must be a scalar, not of shape {operand.shape}")
    assign(self, operand)
