"""Norms whose weights go by channel: batch norm and group norm."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida.nn._operands import widened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = ["batch_norm", "group_norm"]


def _affine(y: Tensor, weight: TensorLike | None, bias: TensorLike | None) -> Tensor:
    shape = (y.shape[1], *[1] * (y.ndim - 2))
    if weight is not None:
        y = y * as_tensor("weight", weight).reshape(shape)
    return y if bias is None else y + as_tensor("bias", bias).reshape(shape)


def batch_norm(
    input: TensorLike,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of `(N, C, *spatial)`."""
    (x,), dtype = widened([as_tensor("batch_norm", input)])
    axes, shape = (0, *range(2, x.ndim)), (x.shape[1], *[1] * (x.ndim - 2))
    if training:
        mean, var = x.mean(axes), x.var(axes)
        if running_mean is not None and running_var is not None:
            count = x.size // x.shape[1]
            running_mean += momentum * (mean.detach() - running_mean)
            running_var += momentum * (var.detach() * (count / (count - 1)) - running_var)
    elif running_mean is None or running_var is None:
        raise ValueError("batch_norm: running_mean and running_var are needed unless training")
    else:
        mean, var = running_mean, running_var
    y = (x - mean.reshape(shape)) * (var.reshape(shape) + eps) ** -0.5
    return _affine(y, weight, bias).astype(dtype, copy=False)


def group_norm(
    input: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each group of channels in each example of `(N, C, *spatial)`."""
    (x,), dtype = widened([as_tensor("group_norm", input)])
    rows = x.reshape(x.shape[0], num_groups, -1)
    y = (rows - rows.mean(-1, keepdims=True)) * (rows.var(-1, keepdims=True) + eps) ** -0.5
    return _affine(y.reshape(x.shape), weight, bias).astype(dtype, copy=False)
