"""The moments of a batch, and the running statistics that follow them. All are constants."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import bfloat16, float16, float32, float64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.spec import META, READONLY, WEAK, make_spec, scalar_spec
from strida._core.tensor import Tensor
from strida._ops.join import stack
from strida._transforms.batch import BatchTrace
from strida._transforms.fused import Fused
from strida._transforms.imperative import detach
from strida._transforms.inspection import layers
from strida.nn._moments import moments_of
from strida.nn._operands import real_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.spec import Spec

_NAME = "batch_norm"
_FLOATS = frozenset((float16, bfloat16, float32, float64))
_MOMENTS, _AVERAGE = Kernel("channel_moments"), Kernel("running_average")


def check_channels(name: str, x: Spec) -> None:
    """Raises unless `x` has an axis of channels."""
    if x.ndim < 2:
        raise ValueError(f"{name}: the input must have shape (N, C, ...), not {x.shape}")


def check_vector(name: str, what: str, vector: Spec, x: Spec) -> None:
    """Raises unless `vector` has an element for each channel of `x`."""
    if vector.shape != x.shape[1:2]:
        raise ValueError(
            f"{name}: {what} has shape {vector.shape}, but the input of shape {x.shape} "
            f"has {x.shape[1]} channels"
        )


def _define_moments(operands: Sequence[Tensor]) -> Tensor:
    (x,) = operands
    _, *both = moments_of(x.astype(float64, copy=False), (0, *range(2, x.ndim)))
    return stack(both).reshape(2, x.shape[1])


def _plan_moments(name: str, specs: Sequence[Spec], out: None) -> Plan:
    (x,) = specs
    check_channels(name, x)
    real_result(name, specs)
    result = make_spec(name, float64, (2, x.shape[1]))
    return Plan(result, Launch(name, _MOMENTS, (result, x), 0, 0, 0))


def _define_average(operands: Sequence[Any], row: int, count: int, divisor: int) -> Tensor:
    running, moments, momentum = operands
    share = momentum.astype(float64) if isinstance(momentum, Tensor) else momentum
    moved = (1 - share) * running.astype(float64) + share * (count / divisor) * moments[row]
    result: Tensor = moved.astype(running.dtype)
    return result


def _plan_average(name: str, specs: Sequence[Spec], out: Spec | None, *params: int) -> Plan:
    running, moments, momentum = specs
    if momentum.ndim:
        raise ValueError(f"{name}: momentum must be one number, not of shape {momentum.shape}")
    real_result(name, specs)
    momentum = scalar_spec(float64) if momentum.flags & WEAK else momentum
    result = out or make_spec(name, running.dtype, running.shape)
    launch = Launch(name, _AVERAGE, (result, running, moments, momentum), *params)
    return Plan(result, launch, (float64,) * 3)


_moments = Primitive(_NAME, _plan_moments, listed=False, rule=Fused(_define_moments))
_average = Primitive(_NAME, _plan_average, listed=False, rule=Fused(_define_average))


def _constant(x: Tensor) -> Tensor:
    return x if x._storage._trace is None else detach(x)


def batch_moments(x: Tensor) -> Tensor:
    """The mean and the biased variance of each channel, as `(2, C)` of float64."""
    return _moments.unary(_constant(x))


def _batches(x: object) -> set[BatchTrace]:
    found = layers(_NAME, x) if isinstance(x, Tensor) else ()
    return {trace for trace, _ in found if isinstance(trace, BatchTrace)}


def _target(what: str, running: object, x: Spec, batches: set[BatchTrace] | None) -> Tensor:
    """A running statistic that is sure to take its update."""
    if not isinstance(running, Tensor):
        try:
            running = convert(_NAME, running, copy=False)
        except ValueError:
            raise TypeError(
                f"{_NAME}: training writes to {what}, so it must be a tensor or an array whose "
                f"memory one can share, not this {type(running).__name__}"
            ) from None
    spec = running._spec
    check_vector(_NAME, what, spec, x)
    if spec.dtype not in _FLOATS:
        raise TypeError(f"{_NAME}: training writes fractions to {what}, but it is {spec.dtype}")
    if spec.flags & READONLY:
        raise ValueError(f"{_NAME}: training writes to {what}, but it is read-only")
    if (spec.flags ^ x.flags) & META:
        raise ValueError(f"{_NAME}: {what} is on {running.device!r}, but the input is not")
    if batches and not batches <= _batches(running):
        raise RuntimeError(
            f"{_NAME}: under vmap each example has statistics of its own, which a shared {what} "
            "cannot take; map the running statistics too, pass None for them, or use group_norm"
        )
    return _constant(running)


def update_running(mean: object, var: object, moments: Tensor, momentum: Any, x: Spec) -> None:
    """Moves both statistics towards the `moments` of a batch with spec `x`, or else neither."""
    batches = None
    if type(momentum) is not float:
        if momentum is None:
            raise TypeError(f"{_NAME}: momentum must be a number; 1 / n averages n batches")
        momentum = _constant(as_tensor(_NAME, momentum))
        batches = _batches(momentum) if momentum._storage._trace else None
    if moments._storage._trace:
        batches = _batches(moments) | (batches or set())
    mean, var = _target("running_mean", mean, x, batches), _target("running_var", var, x, batches)
    if x.size:  # an empty batch tells nothing
        count = x.size // x.shape[1]
        _average((mean, moments, momentum), (0, 1, 1), mean)
        _average((var, moments, momentum), (1, count, count - 1), var)
