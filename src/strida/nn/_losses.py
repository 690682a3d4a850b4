"""Losses that compare a prediction with a target, element by element.

Their primitives give the unreduced losses in the work's dtype, so that 16-bit floats round once.
"""

from __future__ import annotations

from strida._core.conversion import as_tensors
from strida._core.dtype import work_dtype
from strida._core.primitive import Primitive
from strida._core.rule import broadcasting
from strida._core.shapes import broadcasts_to
from strida._core.tensor import Tensor
from strida._ops.partials import Partials
from strida._transforms.fused import Fused
from strida.nn._activations import sigmoid, softplus
from strida.nn._operands import real_result, widened
from strida.nn._pointwise import plan_loop
from strida.nn._settings import as_reduction

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.plan import Plan
    from strida._types import TensorLike

__all__ = ["binary_cross_entropy_with_logits", "mse_loss"]

_MSE, _BCE = "mse_loss", "binary_cross_entropy_with_logits"


def _planner(loop: str) -> Callable[..., Plan]:
    return lambda name, specs, out: plan_loop(name, loop, specs, None, rounds=False)


def _wide(operands: Sequence[Any]) -> list[Any]:
    """The tensors among the operands in the work's dtype, and the scalars as they are."""
    tensors = iter(widened([x for x in operands if isinstance(x, Tensor)])[0])
    return [next(tensors) if isinstance(x, Tensor) else x for x in operands]


def _define_squared_error_backward(operands: Sequence[Tensor]) -> Tensor:
    g, x, y = widened(operands)[0]
    return g * (2 * (x - y))


_squared_error_backward = Primitive(
    _MSE,
    _planner("squared_error_backward"),
    listed=False,
    rule=Fused(_define_squared_error_backward, batch=broadcasting),
)
_squared_error = Primitive(
    _MSE,
    _planner("squared_error"),
    spell=lambda kernel, operands: kernel(*_wide(operands), reduction="none"),
    rule=Partials(
        lambda g, x, y: _squared_error_backward((g, x, y)),
        lambda g, x, y: _squared_error_backward((g, y, x)),
    ),
)


def _define_logit_slope(operands: Sequence[Any]) -> Tensor:
    x, y, pos_weight = _wide(operands)
    slope: Tensor = (1 - y) * sigmoid(x) - pos_weight * y * sigmoid(-x)
    return slope


def _spell_logit_loss(kernel: Callable[..., Any], operands: Sequence[Any]) -> Any:
    x, y, pos_weight = _wide(operands)
    given = pos_weight if isinstance(pos_weight, Tensor) else None
    return kernel(x, y, reduction="none", pos_weight=given)


def _by_target(g: Tensor, x: Tensor, y: Tensor, z: Tensor | float) -> Tensor:
    x, y = widened((x, y))[0]
    if not isinstance(z, Tensor):  # then pos_weight is 1
        return -(g * x)
    slope: Tensor = z * _surprise(x) - _surprise(-x)
    return g * slope


def _by_pos_weight(g: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    x, y = widened((x, y))[0]
    return g * (y * _surprise(x))


def _surprise(x: Tensor) -> Tensor:
    """`-log(sigmoid(x))`"""
    return softplus(-x, threshold=float("inf"))


_logit_slope = Primitive(
    _BCE,
    _planner("logit_loss_slope"),
    listed=False,
    rule=Fused(_define_logit_slope, batch=broadcasting),
)
_logit_loss = Primitive(
    _BCE,
    _planner("logit_loss"),
    spell=_spell_logit_loss,
    rule=Partials(lambda g, x, y, z: g * _logit_slope((x, y, z)), _by_target, _by_pos_weight),
)


def _operands(name: str, *values: Any) -> tuple[list[Any], DType]:
    """The input, the target and the optional tensors that follow, and the result's dtype.

    Those that follow are brought to the work's dtype. So is the input, if they are what widens it.
    """
    x, y = values[:2]
    if isinstance(x, Tensor) and isinstance(y, Tensor) and values[2] is None is values[-1]:
        a, b = x._spec, y._spec
        if a.dtype is b.dtype and a.dtype.kind == "f" and a.shape == b.shape:
            return list(values), a.dtype  # the usual case, a few calls sooner
    given = [x for x in values[2:] if x is not None]
    x, y, *rest = as_tensors(name, *values[:2], *given)
    stretches = broadcasts_to(y.shape, x.shape) or broadcasts_to(x.shape, y.shape)
    if not (stretches if name == _MSE else x.shape == y.shape):
        raise ValueError(f"{name}: the input has shape {x.shape}, but the target has {y.shape}")
    strong = [w for w, value in zip(rest, given, strict=True) if type(value) not in (int, float)]
    dtype = real_result(name, [operand._spec for operand in (x, y, *strong)])
    if not rest:
        return [x, y, *values[2:]], dtype
    work = work_dtype(dtype)
    if work_dtype(real_result(name, (x._spec, y._spec))) is not work:
        x, y = x.astype(work), y.astype(work)
    wide = iter([operand.astype(work, copy=False) for operand in rest])
    return [x, y, *[None if value is None else next(wide) for value in values[2:]]], dtype


def _reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def mse_loss(
    input: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: TensorLike | None = None,
) -> Tensor:
    """`weight * (input - target) ** 2`, reduced by `"mean"`, `"sum"` or `"none"`.

    Either operand may broadcast to the other's shape, but not both to a third: `(N, 1)` against
    `(N,)` raises. `weight` has that shape, and with it `"mean"` divides by its sum.
    `size_average` and `reduce` are the older way to give `reduction`, and override it.
    """
    reduction = as_reduction(_MSE, size_average, reduce, reduction)
    (x, y, weights), dtype = _operands(_MSE, input, target, weight)
    losses = _squared_error.binary(x, y)
    if weights is not None and weights.shape != losses.shape:
        raise ValueError(
            f"{_MSE}: the losses have shape {losses.shape}, but weight has {weights.shape}"
        )
    if weights is None:
        losses = _reduced(losses, reduction)
    elif reduction == "mean":
        losses = (losses * weights).sum() / weights.sum()
    else:
        losses = _reduced(losses * weights, reduction)
    return losses if losses._spec.dtype is dtype else losses.astype(dtype)


def binary_cross_entropy_with_logits(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """`-weight * (pos_weight * target * log(p) + (1 - target) * log(1 - p))`, `p = sigmoid(input)`.

    `target` has the shape of `input`, and both weights broadcast to it. It is accurate for any
    logit. `"mean"` divides by the number of elements; the reductions are otherwise `mse_loss`'s.
    """
    reduction = as_reduction(_BCE, size_average, reduce, reduction)
    (x, y, weights, positive), dtype = _operands(_BCE, input, target, weight, pos_weight)
    for what, factor in (("weight", weights), ("pos_weight", positive)):
        if factor is not None and not broadcasts_to(factor.shape, x.shape):
            raise ValueError(
                f"{_BCE}: {what} of shape {factor.shape} does not broadcast to shape {x.shape}"
            )
    losses = _logit_loss((x, y, 1.0 if positive is None else positive))
    losses = _reduced(losses if weights is None else losses * weights, reduction)
    return losses if losses._spec.dtype is dtype else losses.astype(dtype)
