"""Norms of vectors and matrices."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import real_dtype, work_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable
from strida._core.rule import RESULT
from strida._core.shapes import normalize_axes, reduced_shape
from strida._core.spec import make_spec
from strida._ops.choice import where
from strida._ops.products import size_of
from strida._ops.reducing import averaged
from strida._ops.settings import is_real
from strida._ops.views import moveaxis, permuted
from strida.linalg._lapack import as_inexact, rounded
from strida.linalg._rules import constant, matrix_rule
from strida.linalg._spectral import singular_values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import AxisLike, TensorLike

_INF = float("inf")
_MATRIX_ORDERS = ("fro", "f", "nuc", 1, -1, 2, -2, _INF, -_INF)
_LENGTH = Kernel("length")


def _plan_length(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    (x,) = specs
    result = make_spec(name, real_dtype(work_dtype(averaged(x.dtype))), x.shape[:-1])
    return Plan(result, Launch(name, _LENGTH, (result, x)))


def _direction(call: Call) -> Tensor:
    """Each row over its length; zero for a row of zeros."""
    direction: Tensor = call.operands[0] / where(call.result == 0, _INF, call.result)[..., None]
    return direction


_LENGTH_RULE = matrix_rule(
    lambda call, g: _direction(call) * g[..., None],
    lambda call, dx: (_direction(call).conj() * dx).real.sum(-1),
    (0, RESULT),
)
_length = Primitive("vector_norm", _plan_length, listed=False, rule=_LENGTH_RULE)


def _euclidean(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    if axes == (x.ndim - 1,):
        return _length.unary(x)
    # In the order of memory, the axes most often merge without a copy.
    steps = x._spec.strides
    others = [axis for axis in range(x.ndim) if axis not in axes]
    x = permuted(x, (*others, *sorted(axes, key=lambda axis: -abs(steps[axis]))))
    kept = len(others)
    return _length.unary(x.reshape((*x.shape[:kept], size_of(x.shape[kept:]))))


def _power_norm(sizes: Tensor, axes: tuple[int, ...], p: float) -> Tensor:
    """Relative to the size that dominates, no power overflows."""
    fixed = constant(sizes)
    unit = (
        fixed.max(axes, keepdims=True, initial=0)
        if p > 0
        else fixed.min(axes, keepdims=True, initial=_INF)
    )
    is_usual = (unit > 0) & (unit < _INF)
    counts = is_usual & (sizes != 0)  # which spares a zero the infinite slope of a root
    powers = where(counts, where(counts, sizes / where(is_usual, unit, 1), 1) ** p, 0)
    total = where(is_usual, powers.sum(axes, keepdims=True), 1)
    return (unit * total ** (1 / p)).sum(axes)  # over axes of size 1


def _vector_norm(name: str, x: Tensor, axes: tuple[int, ...], order: Any) -> Tensor:
    if not is_real(order) or (p := float(order)) != p:
        raise ValueError(f"{name}: {order!r} is no order of a vector norm")
    if p == 2:
        check_computable(name, (x._spec,))
        return rounded(_euclidean(x, axes), averaged(x.dtype))
    x, dtype = as_inexact(name, x)
    if p == 0:
        return (x != 0).sum(axes).astype(real_dtype(dtype))
    sizes = abs(x)
    if p == 1:
        return rounded(sizes.sum(axes), dtype)
    if abs(p) == _INF:
        return rounded(_extreme(name, sizes, axes, p), dtype)
    return rounded(_power_norm(sizes, axes, p), dtype)


def _extreme(name: str, sizes: Tensor, axes: tuple[int, ...], order: float) -> Tensor:
    """The largest size for a positive order, and the smallest for a negative one."""
    if all(sizes.shape[axis] for axis in axes):
        return sizes.max(axes) if order > 0 else sizes.min(axes)
    if order < 0:
        raise ValueError(f"{name}: the norm of order {order} of no elements is not defined")
    return sizes.sum(axes)


def _matrix_norm(name: str, x: Tensor, axes: tuple[int, ...], order: Any) -> Tensor:
    if not (isinstance(order, str) or is_real(order)) or order not in _MATRIX_ORDERS:
        raise ValueError(f"{name}: {order!r} is no order of a matrix norm")
    if order in ("fro", "f"):
        return _vector_norm(name, x, axes, 2)
    a, dtype = as_inexact(name, moveaxis(x, axes, (-2, -1)))
    if order in ("nuc", 2, -2):
        sizes = abs(singular_values(name, a))  # which gives a value of zero no slope
    else:
        sizes = abs(a).sum(-2 if order in (1, -1) else -1)
    return rounded(sizes.sum(-1) if order == "nuc" else _extreme(name, sizes, (-1,), order), dtype)


def _kept(result: Tensor, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    return result.reshape(reduced_shape(x.shape, axes, True)) if keepdims and axes else result


def vector_norm(
    x: TensorLike, /, *, axis: AxisLike | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over `axis`, by default all, with no overflow on the way.

    Order 0 counts what is not zero; inf and -inf give the largest and the smallest magnitude.
    """
    x = as_tensor("vector_norm", x)
    axes = normalize_axes("vector_norm", axis, x.ndim)
    return _kept(_vector_norm("vector_norm", x, axes, ord), x, axes, keepdims)


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """The norm of each matrix: "fro" (of its elements) or "nuc" (the sum of its singular values).

    Orders 1, 2 and inf give the largest column sum, singular value and row sum, and their
    negatives the smallest.
    """
    x = as_tensor("matrix_norm", x)
    axes = normalize_axes("matrix_norm", (-2, -1), x.ndim)
    return _kept(_matrix_norm("matrix_norm", x, axes, ord), x, axes, keepdims)


def norm(
    x: TensorLike,
    ord: float | str | None = None,
    axis: AxisLike | None = None,
    keepdims: bool = False,
) -> Tensor:
    """`vector_norm` over one axis, or `matrix_norm` over two; by default those that `x` has.

    With neither `ord` nor `axis`, it is the Euclidean norm of all elements.
    """
    x = as_tensor("norm", x)
    axes = normalize_axes("norm", axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(f"norm: expected one or two axes, not {axes} of shape {x.shape}")
    if ord is None or len(axes) == 1:
        return _kept(_vector_norm("norm", x, axes, 2 if ord is None else ord), x, axes, keepdims)
    return _kept(_matrix_norm("norm", x, axes, ord), x, axes, keepdims)
