"""Normalising layers."""

from __future__ import annotations

from strida._core.dtype import float64, int64
from strida._core.shapes import as_ints
from strida._ops.arithmetic import add
from strida._ops.creation import ones, zeros
from strida.nn._channel_norms import batch_norm, group_norm
from strida.nn._module import Module
from strida.nn._norms import layer_norm, rms_norm
from strida.nn._weights import as_size, input_for, scale_and_shift, weight_dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, Shape, ShapeLike, TensorLike

__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm", "RMSNorm"]


def _last_axes(layer: Module, x: Tensor, shape: Shape) -> int | Shape:
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"{type(layer).__name__}: input of shape {x.shape} must end in {shape}")
    return -1 if len(shape) == 1 else tuple(range(-len(shape), 0))


class LayerNorm(Module):
    """`layer_norm` over last axes of `normalized_shape`, with a `weight` and a `bias`."""

    __module__ = "strida.nn"

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ):
        self.normalized_shape = shape = as_ints("LayerNorm", normalized_shape, "normalized_shape")
        self.eps, self.elementwise_affine = eps, elementwise_affine
        dtype = weight_dtype(self, dtype)
        self.weight, self.bias = scale_and_shift(shape, elementwise_affine, bias, dtype, device)

    def forward(self, x: TensorLike) -> Tensor:
        """Mean 0 and variance 1 over those axes, and then the learned scale and shift."""
        x = input_for(self, x, self.weight)
        axis = _last_axes(self, x, self.normalized_shape)
        return layer_norm(x, self.weight, self.bias, axis=axis, eps=self.eps)


class RMSNorm(Module):
    """`rms_norm` over last axes of `normalized_shape`, with a `weight`.

    As in PyTorch, `eps` is by default the epsilon of the dtype that the work is done in.
    """

    __module__ = "strida.nn"

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ):
        self.normalized_shape = shape = as_ints("RMSNorm", normalized_shape, "normalized_shape")
        self.eps, self.elementwise_affine = eps, elementwise_affine
        dtype = weight_dtype(self, dtype)
        self.weight, _ = scale_and_shift(shape, elementwise_affine, False, dtype, device)

    def forward(self, x: TensorLike) -> Tensor:
        """A mean square of 1 over those axes, and then the learned scale."""
        x, eps = input_for(self, x, self.weight), self.eps
        if eps is None:
            eps = 2.0**-52 if x.dtype is float64 else 2.0**-23
        return rms_norm(x, self.weight, axis=_last_axes(self, x, self.normalized_shape), eps=eps)


class GroupNorm(Module):
    """`group_norm` with a `weight` and a `bias` for each channel."""

    __module__ = "strida.nn"

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ):
        self.num_groups = groups = as_size(self, "num_groups", num_groups, 1)
        self.num_channels = channels = as_size(self, "num_channels", num_channels)
        if channels % groups:
            raise ValueError(f"GroupNorm: {groups} groups do not divide {channels} channels")
        self.eps, self.affine, dtype = eps, affine, weight_dtype(self, dtype)
        self.weight, self.bias = scale_and_shift((channels,), affine, bias, dtype, device)

    def forward(self, x: TensorLike) -> Tensor:
        """Mean 0 and variance 1 within each example's groups, and then the scale and shift."""
        x = input_for(self, x, self.weight)
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(Module):
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ):
        self.num_features = size = as_size(self, "num_features", num_features)
        self.eps, self.momentum, self.affine = eps, momentum, affine
        self.track_running_stats, dtype = track_running_stats, weight_dtype(self, dtype)
        self.weight, self.bias = scale_and_shift((size,), affine, bias, dtype, device)
        for name, value in (
            ("running_mean", zeros(size, dtype, device=device)),
            ("running_var", ones(size, dtype, device=device)),
            ("num_batches_tracked", zeros((), int64, device=device)),
        ):
            self.register_buffer(name, value if track_running_stats else None)

    def forward(self, x: TensorLike) -> Tensor:
        """Normalises each channel: by the batch while training, or else by running statistics."""
        mean, variance, count = self.running_mean, self.running_var, self.num_batches_tracked
        x = input_for(self, x, mean if self.weight is None else self.weight)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__}: input of shape {x.shape} must have "
                f"{' or '.join(map(str, self._ranks))} axes, "
                f"and {self.num_features} channels second"
            )
        if mean is not None and not self.training:
            return batch_norm(x, mean, variance, self.weight, self.bias, False, 0.0, self.eps)
        if mean is None or not self.track_running_stats:
            return batch_norm(x, None, None, self.weight, self.bias, True, 0.0, self.eps)
        momentum: Any = 1 / (count + 1) if self.momentum is None else self.momentum
        result = batch_norm(x, mean, variance, self.weight, self.bias, True, momentum, self.eps)
        add(count, 1, count)
        return result


class BatchNorm1d(_BatchNorm):
    """`batch_norm` of `(N, C)` or `(N, C, L)`. With `momentum=None` all batches weigh the same."""

    __module__ = "strida.nn"
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`batch_norm` of `(N, C, H, W)`. With `momentum=None` all batches weigh the same."""

    __module__ = "strida.nn"
    _ranks = (4,)
