"""Powers of matrices, and the functions that take other arguments here than at the top level."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors
from strida._core.dtype import work_dtype
from strida._core.shapes import as_int, normalize_axis
from strida._ops import products, windows
from strida._ops.creation import eye
from strida.linalg._lapack import NONE, as_inexact, check_matrices
from strida.linalg._systems import inverse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """Each matrix to an integer power, by repeated squaring. A negative one inverts it first."""
    name = "matrix_power"
    a, count = as_tensor(name, x), as_int(name, n, "the exponent")
    check_matrices(name, a.shape, square=True)
    dtype = a.dtype
    if count == 0:
        return eye(a.shape[-1], dtype=dtype, device=a.device).expand(a.shape).copy()
    if count < 0:
        a, dtype = as_inexact(name, a)
        a = inverse.unary(a, (name, NONE))
    result = a = a.astype(work_dtype(dtype), copy=False)
    for bit in f"{abs(count):b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ a
    return result.astype(dtype, copy=count == 1)


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross products of vectors of size 3 along `axis`. The other axes broadcast."""
    a, b = as_tensors("cross", x1, x2)
    if any(x.shape[normalize_axis("cross", axis, x.ndim)] != 3 for x in (a, b)):
        raise ValueError(f"cross: axis {axis} must have size 3 in shapes {a.shape} and {b.shape}")
    return products.cross(a, b, axis=axis)


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The matrix of each element of the vector `x1` times each element of the vector `x2`."""
    a, b = as_tensors("outer", x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer: expected two vectors, not shapes {a.shape} and {b.shape}")
    return products.outer(a, b)


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """A read-only view of a diagonal of each matrix (a positive `offset`: above the main one)."""
    return windows.diagonal(x, offset, -2, -1)


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum along a diagonal of each matrix."""
    return windows.trace(x, offset, -2, -1, dtype)
