"""Layers without parameters."""

from __future__ import annotations

from math import prod

from strida._core.conversion import as_tensor
from strida._core.shapes import normalize_axis
from strida._ops.settings import as_setting
from strida.nn._activations import gelu, relu, silu, tanh
from strida.nn._dropout import dropout
from strida.nn._module import Module
from strida.nn._pooling import adaptive_avg_pool2d, max_pool2d

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import ShapeLike, TensorLike

__all__ = [
    "GELU",
    "AdaptiveAvgPool2d",
    "Dropout",
    "Flatten",
    "Identity",
    "MaxPool2d",
    "ReLU",
    "SiLU",
    "Tanh",
]


class Identity(Module):
    """Gives its input back. It takes any arguments, so that it can stand in for any layer."""

    __module__ = "strida.nn"

    def __init__(self, *args: Any, **kwargs: Any):
        pass

    def forward(self, x: Any) -> Any:
        """`x`."""
        return x


class ReLU(Module):
    """`relu` as a layer."""

    __module__ = "strida.nn"

    def __init__(self, inplace: bool = False):
        self.inplace = inplace

    def forward(self, x: TensorLike) -> Tensor:
        """`max(x, 0)`."""
        return relu(x, self.inplace)


class SiLU(Module):
    """`silu` as a layer."""

    __module__ = "strida.nn"

    def __init__(self, inplace: bool = False):
        self.inplace = inplace

    def forward(self, x: TensorLike) -> Tensor:
        """`x * sigmoid(x)`."""
        return silu(x, self.inplace)


class GELU(Module):
    """`gelu` as a layer."""

    __module__ = "strida.nn"

    def __init__(self, approximate: str = "none"):
        self.approximate = approximate

    def forward(self, x: TensorLike) -> Tensor:
        """`x` times the probability that a standard normal number is below it."""
        return gelu(x, self.approximate)


class Tanh(Module):
    """`tanh` as a layer."""

    __module__ = "strida.nn"

    def forward(self, x: TensorLike) -> Tensor:
        """`tanh(x)`."""
        return tanh(x)


class Dropout(Module):
    """`dropout` from the global stream, while the module is training."""

    __module__ = "strida.nn"

    def __init__(self, p: float = 0.5, inplace: bool = False):
        if not 0 <= as_setting("Dropout", p, "p") <= 1:
            raise ValueError(f"Dropout: p must be from 0 to 1, not {p}")
        self.p, self.inplace = p, inplace

    def forward(self, x: TensorLike) -> Tensor:
        """Zeroes each element with probability `p`, and scales up the rest."""
        x = as_tensor("Dropout", x)
        result = dropout(x, self.p, self.training)
        if self.inplace and result is not x:
            x[...] = result
        return x if self.inplace else result


class Flatten(Module):
    """Merges the axes from `start_axis` to `end_axis`, without a copy if their layout allows."""

    __module__ = "strida.nn"

    def __init__(self, start_axis: int = 1, end_axis: int = -1):
        self.start_axis, self.end_axis = start_axis, end_axis

    def forward(self, x: TensorLike) -> Tensor:
        """The same elements, with fewer axes."""
        x = as_tensor("Flatten", x)
        first, last = (
            normalize_axis("Flatten", a, x.ndim) for a in (self.start_axis, self.end_axis)
        )
        if first > last:
            raise ValueError(f"Flatten: start_axis {first} is after end_axis {last}")
        return x.reshape((*x.shape[:first], prod(x.shape[first : last + 1]), *x.shape[last + 1 :]))


class MaxPool2d(Module):
    """`max_pool2d` as a layer."""

    __module__ = "strida.nn"

    def __init__(
        self,
        kernel_size: ShapeLike,
        stride: ShapeLike | None = None,
        padding: ShapeLike = 0,
        dilation: ShapeLike = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ):
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, x: TensorLike) -> Any:
        """The largest element of each window."""
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return max_pool2d(x, *window, ceil_mode=self.ceil_mode, return_indices=self.return_indices)


class AdaptiveAvgPool2d(Module):
    """`adaptive_avg_pool2d` as a layer."""

    __module__ = "strida.nn"

    def __init__(self, output_size: Any):
        self.output_size = output_size

    def forward(self, x: TensorLike) -> Tensor:
        """The means over a grid of `output_size` windows."""
        return adaptive_avg_pool2d(x, self.output_size)
