"""The matrix product."""

from __future__ import annotations

from strida._core.conversion import UnconvertibleError, as_tensors, convert
from strida._core.dtype import DType
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import Primitive
from strida._core.promotion import check_cast, check_computable, promote
from strida._core.rule import Bilinear
from strida._core.shapes import broadcast
from strida._core.tensor import Tensor
from strida._native import run_cached
from strida._ops.views import permuted, swapped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._types import DTypeLike, Shape, TensorLike

__all__ = ["matmul"]

MATMUL = Kernel("matmul")


def _product_shape(name: str, a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise ValueError(f"{name}: an operand has no axes: {a} @ {b}; use * to scale")
    if a[-1] != b[-2 if len(b) > 1 else 0]:
        raise ValueError(f"{name}: inner sizes differ: {a} @ {b}")
    try:
        batch = broadcast(name, (a[:-2], b[:-2]))
    except ValueError:
        raise ValueError(f"{name}: the batch axes do not broadcast: {a} @ {b}") from None
    return batch + a[-2:-1] + b[1:][-1:]


def _plan_matmul(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    check_computable(name, specs)
    a, b = specs
    shape = _product_shape(name, a.shape, b.shape)
    result = result_spec(name, out, promote(a.dtype, b.dtype), shape)
    return Plan(result, Launch(name, MATMUL, (result, a, b)))


def _batch_matmul(call: BatchedCall) -> Tensor:
    (a, b), (left, right) = call.operands, [spec.ndim for spec in call.examples]
    if not call.batched[1] and right <= 2:
        return _matmul((a, b))
    if not call.batched[0] and left <= 2 and right == 1:  # one product, not a batch of thin ones
        return _matmul((b, a.T))
    a, b = a if left > 1 else a[..., None, :], b if right > 1 else b[..., None]
    extra = max(left, right, 2)
    if call.batched[0]:
        a = a[(slice(None), *[None] * (extra + 1 - a.ndim))]
    if call.batched[1]:
        b = b[(slice(None), *[None] * (extra + 1 - b.ndim))]
    return _matmul((a, b)).reshape((call.size, *call.result.shape))


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of the last two axes."""
    x = x.conj() if x._spec.dtype.kind == "c" else x
    return permuted(x) if x._spec.ndim == 2 else swapped(x, (-2, -1))


def product_like(model: Spec, a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, in column-major order if the model is, as the `w.T` of a layer's weights is."""
    if model.is_c or model.ndim < 2 or abs(model.strides[-2]) >= abs(model.strides[-1]):
        return a @ b
    return swapped(swapped(b, (-2, -1)) @ swapped(a, (-2, -1)), (-2, -1))


def _transpose_matmul(call: Call, number: int, g: Tensor) -> Tensor:
    a, b = call.operands
    own = call.operands[number]
    own = own._spec if isinstance(own, Tensor) else own  # saved too if both operands are tracked
    if own.is_c and a.ndim == b.ndim == 2:
        return adjoint(a) @ g if number else g @ adjoint(b)
    if b.ndim == 1:
        g = g[..., None]
    if a.ndim == 1:
        g = g[..., None, :]
    if number == 0:
        result = product_like(own, g, adjoint(b if b.ndim > 1 else b[:, None]))
        return result if a.ndim > 1 else result[..., 0, :]
    if a.ndim > 2 >= b.ndim and a.size and g.size:  # the sum over the batch is part of one product
        a, g = a.reshape(-1, a.shape[-1]), g.reshape(-1, g.shape[-1])
    result = product_like(own, adjoint(a if a.ndim > 1 else a[None]), g)
    return result if b.ndim > 1 else result[..., 0]


_matmul = Primitive("matmul", _plan_matmul, rule=Bilinear(_batch_matmul, _transpose_matmul))
_plans = _matmul.plans


def matmul_operator(self: Tensor, other: TensorLike, /) -> Tensor:
    """`self @ other`."""
    result = run_cached(_plans, (self, other), (), None)
    return _apply_operator(self, other) if result is None else result


def matmul_reflected(self: Tensor, other: TensorLike, /) -> Tensor:
    """`other @ self`."""
    return _apply_operator(other, self)


def matmul_in_place(self: Tensor, other: TensorLike, /) -> Tensor:
    """`self @= other`, for a product that has the shape of `self`."""
    return _apply_operator(self, other, self)


def _apply_operator(a: TensorLike, b: TensorLike, out: Tensor | None = None) -> Tensor:
    try:
        operands = as_tensors("matmul", a, b)
    except UnconvertibleError:
        return NotImplemented  # type: ignore[no-any-return]
    return _matmul(operands, (), out)


def matmul(
    a: TensorLike,
    b: TensorLike,
    /,
    out: Tensor | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The matrix product over the last two axes. The other axes broadcast.

    A vector stands for a row on the left and a column on the right, and its axis is then dropped.
    `transpose_a` and `transpose_b` swap an operand's last two axes first, and leave a vector as it
    is. 16-bit floats accumulate in float32.
    """
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        a, b = as_tensors("matmul", a, b)
    if transpose_a and a._spec.ndim > 1:
        a = swapped(a, (-2, -1))
    if transpose_b and b._spec.ndim > 1:
        b = swapped(b, (-2, -1))
    if dtype is not None:
        target = DType(dtype)
        check_cast("matmul", a.dtype, target)
        check_cast("matmul", b.dtype, target)
        a, b = convert("matmul", a, target), convert("matmul", b, target)
    return _matmul((a, b), (), out)
