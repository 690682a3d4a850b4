"""What layers with parameters share: their first values, and the dtype of their input."""

from __future__ import annotations

from math import prod

from strida._core.conversion import as_tensor
from strida._core.dtype import FOR_STORAGE, DType, float32
from strida._core.shapes import as_int
from strida._ops.creation import full
from strida._ops.sampling import rand
from strida.nn._parameter import Parameter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, Shape, TensorLike


def as_size(layer: object, what: str, value: int, least: int = 0) -> int:
    """A checked number of features, channels or groups."""
    name = type(layer).__name__
    if (size := as_int(name, value, what)) < least:
        raise ValueError(f"{name}: {what} must be at least {least}, not {size}")
    return size


def weight_dtype(layer: object, dtype: DTypeLike | None) -> DType:
    """float32 unless another is asked for."""
    chosen = float32 if dtype is None else DType(dtype)
    if chosen.kind != "f" or chosen in FOR_STORAGE:
        raise TypeError(f"{type(layer).__name__}: cannot train weights of dtype {chosen}")
    return chosen


def weight_and_bias(
    shape: Shape, outputs: int | None, dtype: DType, device: str | None
) -> tuple[Parameter, Parameter | None]:
    """Both uniform within 1 / sqrt(fan-in), as in PyTorch. No `outputs` means no bias."""
    bound = max(prod(shape[1:]), 1) ** -0.5
    weight = Parameter(rand(shape, dtype, -bound, bound, device=device))
    if outputs is None:
        return weight, None
    return weight, Parameter(rand(outputs, dtype, -bound, bound, device=device))


def scale_and_shift(
    shape: Shape, scales: bool, shifts: bool, dtype: DType, device: str | None
) -> tuple[Parameter | None, Parameter | None]:
    """Ones and zeros, as far as they are asked for; there is no shift without a scale."""
    weight = Parameter(full(shape, 1, dtype, device=device)) if scales else None
    return weight, Parameter(full(shape, 0, dtype, device=device)) if scales and shifts else None


def input_for(layer: object, x: TensorLike, weight: Tensor | None) -> Tensor:
    """The input, in the dtype of the weights if both are floating."""
    x = as_tensor(type(layer).__name__, x)
    if weight is None or (dtype := weight._spec.dtype) is x._spec.dtype:
        return x
    return x.astype(dtype) if x._spec.dtype.kind == "f" == dtype.kind else x
