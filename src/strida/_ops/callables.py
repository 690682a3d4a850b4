"""Functions that take Python callables and iterables."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import DType
from strida._core.shapes import as_int, as_ints, normalize_axis
from strida._core.spec import make_spec
from strida._ops.creation import as_leaf
from strida._ops.grids import indices
from strida._ops.join import concat
from strida._ops.settings import as_iterator, check_callable
from strida._ops.vectorize import apply, map_subtensors, vectorize
from strida._ops.views import expand_dims, moveaxis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import AxisLike, DTypeLike, ShapeLike, TensorLike

__all__ = [
    "apply",
    "apply_along_axis",
    "apply_over_axes",
    "fromfunc",
    "fromfunction",
    "fromiter",
    "vectorize",
]

fromfunc = vectorize

_CHUNK = 8192  # how many Python numbers `fromiter` holds at a time


def fromfunction(
    function: Callable[..., Any],
    shape: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    **kwargs: Any,
) -> Any:
    """What `function` gives for the tensors of `indices(shape, dtype)`, in one call."""
    check_callable("fromfunction", function)
    return function(*indices(shape, dtype, device=device), **kwargs)


def fromiter(
    iter: Iterable[Any],
    dtype: DTypeLike,
    count: int = -1,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A vector of the first `count` numbers of an iterable, or by default of all."""
    from itertools import islice

    item, count = DType(dtype), as_int("fromiter", count, "count")
    make_spec("fromiter", item, (max(count, 0),))  # which refuses a count that no tensor can have
    numbers = islice(as_iterator("fromiter", iter, "iter"), count if count >= 0 else None)
    chunks: list[Tensor] = []
    while not chunks or chunks[-1].size == _CHUNK:
        chunks.append(chunk := convert("fromiter", list(islice(numbers, _CHUNK)), item, device))
        if chunk.ndim != 1:
            raise ValueError(f"fromiter: items must be numbers, not of shape {chunk.shape[1:]}")
    result = concat(chunks) if len(chunks) > 1 else chunks[0]
    if result.size < count:
        raise ValueError(f"fromiter: count is {count}, but there are only {result.size} items")
    return as_leaf(result, requires_grad)


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: TensorLike, *args: Any, **kwargs: Any
) -> Tensor:
    """`func1d(vector, *args, **kwargs)` for each vector of `arr` along `axis`.

    The axes of its results take the place of `axis`. The first result sets their shape and dtype.
    """
    name = "apply_along_axis"
    check_callable(name, func1d)
    x = as_tensor(name, arr)
    axis = normalize_axis(name, axis, x.ndim)
    vectors = moveaxis(x, axis, -1)
    outer = vectors.shape[:-1]
    if 0 in outer:
        raise ValueError(f"{name}: shape {x.shape} has no vectors along axis {axis}")
    (result,) = map_subtensors(name, lambda v: (func1d(v, *args, **kwargs),), [vectors], outer)
    added = range(result.ndim - len(outer))
    return moveaxis(result, [len(outer) + n for n in added], [axis + n for n in added])


def apply_over_axes(func: Callable[[Tensor, int], Any], a: TensorLike, axes: AxisLike) -> Tensor:
    """`func(a, axis)` for each axis in turn, with an axis that it removes put back at size 1."""
    name = "apply_over_axes"
    check_callable(name, func)
    x = as_tensor(name, a)
    for axis in as_ints(name, axes, "an axis"):
        axis = normalize_axis(name, axis, x.ndim)
        result = as_tensor(name, func(x, axis))
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(
                f"{name}: the function may remove one axis, "
                f"but it turned shape {x.shape} into {result.shape}"
            )
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x
