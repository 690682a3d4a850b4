"""Products of vectors and tensors, composed from `matmul` and `multiply`."""

from __future__ import annotations

from strida._core.conversion import as_tensors
from strida._core.dtype import work_dtype
from strida._core.primitive import as_result, deliver
from strida._core.promotion import check_computable, promote
from strida._core.shapes import as_int, as_ints, broadcast, normalize_axes, normalize_axis
from strida._ops.arithmetic import conj, multiply, negative, subtract
from strida._ops.copying import astype
from strida._ops.join import stack
from strida._ops.matmul import matmul
from strida._ops.reshape import reshape
from strida._ops.views import expand_dims, moveaxis, permuted, squeeze, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from strida._core.tensor import Tensor
    from strida._types import AxisLike, DTypeLike, TensorLike

__all__ = ["cross", "dot", "inner", "kron", "outer", "tensordot", "vecdot"]


def size_of(sizes: Iterable[int]) -> int:
    """The product of some sizes."""
    total = 1
    for size in sizes:
        total *= size
    return total


def _factors(name: str, a: TensorLike, b: TensorLike) -> list[Tensor]:
    x, y = factors = as_tensors(name, a, b)
    check_computable(name, (x._spec, y._spec))
    return factors


def _contract(
    name: str, a: Tensor, b: Tensor, a_axes: Sequence[int], b_axes: Sequence[int]
) -> Tensor:
    """Sums over pairs of axes. The other axes of `a` come first, and then those of `b`."""
    summed = [a.shape[axis] for axis in a_axes]
    if summed != [b.shape[axis] for axis in b_axes]:
        raise ValueError(
            f"{name}: axes {tuple(a_axes)} of shape {a.shape} do not match "
            f"axes {tuple(b_axes)} of shape {b.shape}"
        )
    a_kept = [axis for axis in range(a.ndim) if axis not in a_axes]
    b_kept = [axis for axis in range(b.ndim) if axis not in b_axes]
    rows, cols = [a.shape[axis] for axis in a_kept], [b.shape[axis] for axis in b_kept]
    left = reshape(permuted(a, (*a_kept, *a_axes)), (size_of(rows), size_of(summed)))
    right = reshape(permuted(b, (*b_axes, *b_kept)), (size_of(summed), size_of(cols)))
    return as_result(reshape(matmul(left, right), (*rows, *cols)))


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: int | Sequence[AxisLike] = 2) -> Tensor:
    """The sum of products over pairs of axes.

    `axes` lists those of `x1` and those of `x2`. A number n pairs the last n with the first n.
    """
    a, b = _factors("tensordot", x1, x2)
    if isinstance(axes, (tuple, list)) or getattr(axes, "ndim", False):
        pairs: list[AxisLike] = list(axes)  # type: ignore[arg-type]
        if len(pairs) != 2:
            raise ValueError(f"tensordot: axes must be a number or two sequences, not {axes}")
        a_axes = normalize_axes("tensordot", as_ints("tensordot", pairs[0], "an axis"), a.ndim)
        b_axes = normalize_axes("tensordot", as_ints("tensordot", pairs[1], "an axis"), b.ndim)
        return _contract("tensordot", a, b, a_axes, b_axes)
    count = as_int("tensordot", axes, "axes")
    if count < 0:
        raise ValueError(f"tensordot: the number of axes cannot be negative: {count}")
    if count:
        normalize_axis("tensordot", count - 1, min(a.ndim, b.ndim))
    return _contract("tensordot", a, b, range(a.ndim - count, a.ndim), range(count))


def dot(a: TensorLike, b: TensorLike, out: Tensor | None = None) -> Tensor:
    """The sum of products over the last axis of `a` and the second to last, or only, axis of `b`.

    With a scalar it is `a * b`.
    """
    x, y = _factors("dot", a, b)
    if not x.ndim or not y.ndim:
        product = multiply(x, y)
    elif y.ndim <= 2 and x.shape[-1] == y.shape[0]:
        product = matmul(x, y)
    else:
        product = _contract("dot", x, y, (x.ndim - 1,), (max(y.ndim - 2, 0),))
    return deliver("dot", product, out)


def inner(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The sum of products over the last axes of both. With a scalar it is `a * b`."""
    x, y = _factors("inner", a, b)
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    if y.ndim <= 2 and x.shape[-1] == y.shape[-1]:
        return matmul(x, y, transpose_b=True)
    return _contract("inner", x, y, (x.ndim - 1,), (y.ndim - 1,))


def outer(a: TensorLike, b: TensorLike, out: Tensor | None = None) -> Tensor:
    """The matrix of each element of `a` times each element of `b`."""
    x, y = _factors("outer", a, b)
    return deliver("outer", multiply(reshape(x, (x.size, 1)), reshape(y, (1, y.size))), out)


def _vectors_last(name: str, a: Tensor, a_axis: int, b: Tensor, b_axis: int) -> list[Tensor]:
    """Moves an axis of each to the end, and checks that the others broadcast."""
    x = moveaxis(a, normalize_axis(name, a_axis, a.ndim), -1)
    y = moveaxis(b, normalize_axis(name, b_axis, b.ndim), -1)
    broadcast(name, (x.shape[:-1], y.shape[:-1]))
    return [x, y]


def vecdot(
    x1: TensorLike,
    x2: TensorLike,
    /,
    out: Tensor | None = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The dot products of vectors along `axis`, with `x1` conjugated. The other axes broadcast."""
    a, b = _factors("vecdot", x1, x2)
    x, y = _vectors_last("vecdot", a, axis, b, axis)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot: sizes along axis {axis} differ: {a.shape} and {b.shape}")
    if x.dtype.kind == "c":
        x = conj(x)
    if x.ndim == y.ndim == 1:
        product = matmul(x, y, dtype=dtype)
    else:
        product = squeeze(matmul(expand_dims(x, -2), expand_dims(y, -1), dtype=dtype), (-2, -1))
    return deliver("vecdot", expand_dims(product, axis) if keepdims else product, out)


def _components(x: Tensor) -> list[Tensor]:
    return [squeeze(window(x, -1, i, i + 1), -1) for i in range(x.shape[-1])]


def cross(
    a: TensorLike,
    b: TensorLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """The cross products of vectors along `axis`, or along a separate axis for each tensor.

    A vector of size 2 lies in the plane z = 0. If both do, the result is just the z component.
    """
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = _factors("cross", a, b)
    dtype = promote(x.dtype, y.dtype)
    if dtype.kind == "b":
        raise TypeError("cross: not defined for bool and bool")
    x, y = _vectors_last("cross", x, axisa, y, axisb)
    if not {x.shape[-1], y.shape[-1]} <= {2, 3}:
        raise ValueError(
            f"cross: vectors have 2 or 3 elements, not {x.shape[-1]} and {y.shape[-1]}"
        )
    u, v = (_components(astype(factor, work_dtype(dtype), copy=False)) for factor in (x, y))

    def minor(i: int, j: int) -> Tensor:
        if i >= len(u) or j >= len(v):
            return negative(multiply(u[j], v[i]))
        if j >= len(u) or i >= len(v):
            return multiply(u[i], v[j])
        return subtract(multiply(u[i], v[j]), multiply(u[j], v[i]))

    product = minor(0, 1)
    if 3 in (len(u), len(v)):
        place = normalize_axis("cross", axisc, product.ndim + 1)
        product = stack([minor(1, 2), minor(2, 0), product], axis=place)
    return astype(product, dtype, copy=False)


def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product: for each element of `a`, a block that is `b` times that element."""
    x, y = _factors("kron", a, b)
    ndim = max(x.ndim, y.ndim)
    if not ndim:
        return multiply(x, y)
    outside, inside = (((1,) * ndim + factor.shape)[-ndim:] for factor in (x, y))
    # Each axis becomes two, less those of size 1, which would only count towards the limit.
    x_shape, y_shape = [], []
    for blocks, size in zip(outside, inside, strict=True):
        for pair in ((blocks, 1), (1, size)):
            if pair != (1, 1):
                x_shape.append(pair[0])
                y_shape.append(pair[1])
    product = multiply(reshape(x, x_shape), reshape(y, y_shape))
    return reshape(product, [blocks * size for blocks, size in zip(outside, inside, strict=True)])
