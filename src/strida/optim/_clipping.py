"""Clipping gradients by their joint norm."""

from __future__ import annotations

from strida._core.dtype import complex128, float32, float64
from strida._core.promotion import get_default_dtype
from strida._core.tensor import Tensor
from strida._ops.choice import where
from strida._ops.creation import zeros
from strida._ops.join import stack
from strida._ops.settings import as_setting
from strida._transforms.imperative import writable_gradient
from strida.optim import _kernels
from strida.optim._optimizer import as_amount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Literal

_NAME, _INF = "clip_grad_norm", float("inf")


def _norm(x: Tensor, order: float) -> Tensor:
    """In float64. The powers are those of sizes relative to the one that counts most."""
    if not order:
        return (x != 0).sum(dtype=float64)
    sizes = abs(x)
    peak = (sizes.max() if order > 0 else sizes.min()).astype(float64)
    if abs(order) == _INF:
        return peak
    unit = where((peak > 0) & (peak < _INF), peak, 1)
    return ((sizes / unit) ** order).sum() ** (1 / order) * unit


def _joint_norm(gradients: Sequence[Tensor], order: float) -> Tensor:
    if order != 2 and (norms := [_norm(g, order) for g in gradients if g.size]):
        return _norm(stack(norms), order)
    total = zeros((), float64, device=gradients[0].device)
    for gradient in gradients:
        _kernels.running_norm((total, gradient), (), total)
    return total


def clip_grad_norm(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | Literal["inf"] = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients in place, so that their norm as one vector is at most `max_norm`.

    Returns the norm that they had, in float32 unless one is of double precision. The factor is
    `max_norm / (norm + 1e-6)`, if that is under 1. Only `error_if_nonfinite` reads a value.
    """
    max_norm = as_amount(_NAME, max_norm, "max_norm")
    is_named = isinstance(norm_type, str) and norm_type == "inf"
    order = _INF if is_named else as_setting(_NAME, norm_type, "norm_type")
    if not hasattr(type(parameters), "__iter__") or (
        not isinstance(parameters, Tensor) and getattr(parameters, "ndim", 1) == 0
    ):
        raise TypeError(f"{_NAME}: parameters must be tensors, not {type(parameters).__name__}")
    gradients = []
    for parameter in [parameters] if isinstance(parameters, Tensor) else parameters:
        if not isinstance(parameter, Tensor):
            raise TypeError(
                f"{_NAME}: a parameter must be a tensor, not {type(parameter).__name__}"
            )
        if (gradient := writable_gradient(parameter)) is not None:
            gradients.append(gradient)
    if not gradients:
        return zeros((), get_default_dtype())
    total = _joint_norm(gradients, order)
    if error_if_nonfinite and not (found := total.item()) < _INF:
        raise RuntimeError(f"{_NAME}: the gradients' norm of order {order} is {found}")
    for gradient in gradients:
        _kernels.clip((gradient, max_norm, total), (), gradient)
    is_double = any(g._spec.dtype in (float64, complex128) for g in gradients)
    return total if is_double else total.astype(float32)
