"""What the transforms that track a tensor can tell of it."""

from __future__ import annotations

from strida._core.recording import recorders, watch
from strida._core.spec import PADDED
from strida._core.tensor import Tensor, dense
from strida._core.trace import trace_of
from strida._transforms.batch import BatchTrace
from strida._transforms.derivative import INEXACT
from strida._transforms.forward import ForwardTrace
from strida._transforms.reverse import ReverseTrace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from strida._core.trace import Trace


def layers(name: str, x: Tensor) -> Iterator[tuple[Trace, Tensor]]:
    """Each trace that tracks `x`, from the highest down, with `x` as that trace has it."""
    if x._spec.flags & PADDED:
        x = x._padding.core
    while (trace := trace_of(name, x)) is not None:
        yield trace, x
        x = trace.unwrap(x)


def requires_grad(self: Tensor, /) -> bool:
    """Whether reverse mode tracks the tensor."""
    if recorders:
        watch(self)
    traces = (trace for trace, _ in layers("requires_grad", self))
    return self.dtype in INEXACT and any(isinstance(trace, ReverseTrace) for trace in traces)


def tangent(self: Tensor, /) -> Tensor | None:
    """The tensor's tangent in the innermost `jvp` that it depends on, or else None."""
    batches: list[BatchTrace] = []
    for trace, x in layers("tangent", dense(self)):
        if isinstance(trace, ForwardTrace):
            found = trace.tangent_of("tangent", x)
            while batches and found is not None:
                found = batches.pop().track(found)
            return found
        if isinstance(trace, BatchTrace):
            batches.append(trace)
    return None


def batch_dims(self: Tensor, /) -> int:
    """How many axes `vmap` hides."""
    return sum(isinstance(trace, BatchTrace) for trace, _ in layers("batch_dims", self))
