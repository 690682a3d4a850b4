"""Cross entropy of logits, against class labels or probabilities."""

from __future__ import annotations

from strida._core.dtype import int64, uint64
from strida._core.plan import Kernel, Launch, Plan, float_bits
from strida._core.primitive import Primitive
from strida._core.shapes import as_int
from strida._core.spec import make_spec, spec_like
from strida._ops.choice import where
from strida._ops.gather import gather
from strida._ops.settings import as_setting
from strida._transforms.fused import Fused, pulled_back, unpacked
from strida.nn._operands import real_result, tensors_of, widened
from strida.nn._settings import REDUCTIONS, as_reduction
from strida.nn._softmax import log_softmax

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = ["cross_entropy"]

_CROSS_ENTROPY = Kernel("cross_entropy")
_INFINITY = float("inf")


def _class_axis(x: Spec | Tensor) -> int:
    return min(x.ndim - 1, 1)


def _has_labels(x: Spec | Tensor, target: Spec | Tensor) -> bool:
    return target.ndim < x.ndim


def _may_hold(labels: Spec | Tensor, value: int) -> bool:
    """Whether these labels can equal `value`, which the kernel compares as an int64."""
    return 0 <= value < 2**64 if labels.dtype is uint64 else -(2**63) <= value < 2**63


def _check(name: str, specs: Sequence[Spec], ignore_index: int, smoothing: float) -> None:
    x, target, *weight = specs
    if not x.ndim:
        raise ValueError(f"{name}: the logits must have an axis of classes, but have shape ()")
    axis = _class_axis(x)
    rows = x.shape[:axis] + x.shape[axis + 1 :]
    if target.shape not in (rows, x.shape):
        raise ValueError(
            f"{name}: logits of shape {x.shape} take labels of shape {rows} or probabilities of "
            f"shape {x.shape}, not {target.shape}"
        )
    if _has_labels(x, target):
        if target.dtype.kind not in "iu":
            raise TypeError(f"{name}: labels must be integers, not {target.dtype}")
    elif target.dtype.kind != "f":
        raise TypeError(
            f"{name}: a target with the logits' shape {x.shape} holds probabilities, which must be "
            f"floating, not {target.dtype}"
        )
    elif ignore_index >= 0:
        raise ValueError(f"{name}: ignore_index={ignore_index} needs labels, not probabilities")
    if weight and weight[0].shape != (x.shape[axis],):
        raise ValueError(
            f"{name}: weight has shape {weight[0].shape}, but there are {x.shape[axis]} classes"
        )
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{name}: label_smoothing must be from 0 to 1, not {smoothing}")


def _make_plan(
    result: Spec,
    specs: Sequence[Spec],
    is_backward: bool,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Plan:
    name, (x, target) = "cross_entropy", specs[is_backward : is_backward + 2]
    axis = _class_axis(x)

    def explain(operands: Sequence[Tensor]) -> Exception:
        labels, classes = operands[is_backward + 1], x.shape[axis]
        wrong = labels[((labels < 0) | (labels >= classes)) & (labels != ignore_index)]
        label = f"label {wrong[0].item()}" if wrong.size else "a label"
        return IndexError(f"{name}: {label} is out of bounds for {classes} classes")

    params = (
        1 << axis,
        is_backward,
        REDUCTIONS.index(reduction),
        _may_hold(target, ignore_index),
        (ignore_index + 2**63) % 2**64 - 2**63,
        float_bits(smoothing),
    )
    return Plan(result, Launch(name, _CROSS_ENTROPY, (result, *specs), *params), explain=explain)


def _plan(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Plan:
    _check(name, specs, ignore_index, smoothing)
    x, target, *weight = specs
    axis = _class_axis(x)
    dtype = real_result(name, [x, *weight] if _has_labels(x, target) else specs)
    shape = x.shape[:axis] + x.shape[axis + 1 :] if reduction == "none" else ()
    return _make_plan(
        make_spec(name, dtype, shape), specs, False, ignore_index, reduction, smoothing
    )


def _plan_backward(
    name: str, specs: Sequence[Spec], out: Spec | None, wanted: Sequence[int], *params: Any
) -> Plan:
    """Gives the gradient of the logits alone."""
    g, x = specs[:2]
    return _make_plan(spec_like(name, g.dtype, x.shape, (x,)), specs, True, *params)


def _weighted(mass: Tensor, logs: Tensor) -> Tensor:
    """`mass * logs`, where no mass costs nothing even at a logit of `-inf`."""
    return mass * where((mass == 0) & (logs == -_INFINITY), 0, logs)


def _define(
    operands: Sequence[Tensor], ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    x, target, *weight = operands
    axis, has_labels = _class_axis(x), _has_labels(x, target)
    classes = x.shape[axis]
    (x, *floats), dtype = widened([x, *weight] if has_labels else operands)
    weights: Any = floats.pop() if weight else x.dtype(1).to_device(x.device).expand(classes)
    spread = weights.reshape([classes if number == axis else 1 for number in range(x.ndim)])
    count: Any
    if has_labels:
        kept = target != ignore_index
        labels = where(kept, target.astype(int64, copy=False), 0)
        logs = log_softmax(where(kept.unsqueeze(axis), x, 0), axis)
        masses = where(kept, weights[labels], 0)
        picked = gather(logs, axis, labels.unsqueeze(axis)).squeeze(axis)
        losses = _weighted(masses * (1 - smoothing), picked)
        if smoothing:
            smooth = _weighted(spread, logs).sum(axis) * (smoothing / classes)
            losses = losses + where(kept, smooth, 0)
        count = masses.sum()
    else:
        masses = spread * (floats[0] * (1 - smoothing) + smoothing / max(classes, 1))
        losses = _weighted(masses, log_softmax(x, axis)).sum(axis)
        count = losses.size
    if reduction != "none":
        losses = losses.sum() if reduction == "sum" else losses.sum() / count
    return (0 - losses).astype(dtype, copy=False)


def _batch(call: BatchedCall) -> Tensor | None:
    """Leaves all to the definition but the check of the labels, which needs only their shape."""
    x, target = call.examples[:2]
    if _has_labels(x, target):
        labels = call.operand(1).reshape(-1)
        logits = call.result.dtype(0).to_device(labels.device).expand(labels.size, 1)
        classes = x.shape[_class_axis(x)]
        _cross_entropy((logits.expand(labels.size, classes), labels), (call.params[0], "sum", 0.0))
    return None


_define_backward = pulled_back(_define)
_backward = Primitive(
    "cross_entropy_backward", _plan_backward, listed=False, rule=Fused(_define_backward)
)


def _cotangents(call: Call, g: Tensor) -> Sequence[Tensor]:
    operands, wanted = (g, *call.operands), call.wanted
    if wanted == (0,):
        return [_backward(operands, (wanted, *call.params))]
    packed = _define_backward(operands, wanted, *call.params)
    return unpacked(packed, [call.operands[number] for number in wanted])


def _spell(
    kernel: Callable[..., Any],
    operands: Sequence[Tensor],
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Any:
    return kernel(
        *operands, ignore_index=ignore_index, reduction=reduction, label_smoothing=smoothing
    )


_RULE = Fused(_define, _cotangents, batch=_batch)
_cross_entropy = Primitive("cross_entropy", _plan, spell=_spell, rule=_RULE)


def cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy between `softmax(input)` and `target`, with PyTorch's arguments.

    `input` has shape `(C,)`, `(N, C)` or `(N, C, *rest)`. `target` holds probabilities in the same
    shape, or integer labels in that shape less the axis of classes. `weight` has an entry for each
    class. A label of `ignore_index` adds nothing to the loss or the gradient, and any other outside
    `[0, C)` raises `IndexError`. With labels, `"mean"` divides by the sum of their weights.
    `size_average` and `reduce` are the older way to give `reduction`, and override it.
    """
    name = "cross_entropy"
    operands = tensors_of(name, (input, target) if weight is None else (input, target, weight))
    reduction = as_reduction(name, size_average, reduce, reduction)
    if type(ignore_index) is not int:
        ignore_index = as_int(name, ignore_index, "ignore_index")
    if type(label_smoothing) is not float:
        label_smoothing = as_setting(name, label_smoothing, "label_smoothing")
    return _cross_entropy(operands, (ignore_index, reduction, label_smoothing))
