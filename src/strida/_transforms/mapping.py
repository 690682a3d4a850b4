"""`vmap`."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.shapes import normalize_axis
from strida._core.spec import WEAK_SPECS
from strida._core.tensor import Tensor
from strida._core.trace import trace_of
from strida._ops.views import moveaxis
from strida._transforms.batch import BatchTrace
from strida._transforms.trees import leaves, matching_leaves, with_leaves
from strida._transforms.wrapping import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from strida._types import Result

__all__ = ["vmap"]


def _batches(values: list[Any], axes: list[Any]) -> dict[int, Tensor]:
    """The mapped arguments by number, each with its batch axis first."""
    batches = {}
    for number, (value, axis) in enumerate(zip(values, axes, strict=True)):
        if axis is not None:
            x = as_tensor("vmap", value)
            trace_of("vmap", x)
            if not x.ndim:
                raise ValueError(f"vmap: argument {number} is 0-d, so its in_axes must be None")
            batches[number] = moveaxis(x, normalize_axis("vmap", axis, x.ndim), 0)
    if not batches:
        raise ValueError("vmap: no argument is mapped, so there is no batch size")
    if len({len(batch) for batch in batches.values()}) > 1:
        sizes = ", ".join(f"{len(batch)} in argument {n}" for n, batch in batches.items())
        raise ValueError(f"vmap: the mapped axes differ in size: {sizes}")
    return batches


def _output(trace: BatchTrace, value: Any, axis: Any) -> Any:
    if axis is None:
        if trace.owns(value):
            raise ValueError("vmap: out_axes is None for a result that differs between examples")
        return value
    if not isinstance(value, Tensor) and type(value) not in WEAK_SPECS:
        raise TypeError(f"vmap: a result must be a tensor or a number, not {type(value).__name__}")
    x = as_tensor("vmap", value)
    trace_of("vmap", x)
    batch = trace.batch_of(x) if trace.owns(x) else trace.batch_of(x).copy()
    return moveaxis(batch, 0, normalize_axis("vmap", axis, batch.ndim))


def vmap(f: Callable[..., Result], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Result]:
    """`f`, applied to each example along an axis of its arguments, with each operation run once.

    `in_axes` is an axis, None for an argument that all examples share, or a tuple with one of those
    per positional argument, nested as deeply as needed. Keyword arguments are mapped along axis 0.
    `out_axes` says likewise where the examples go in the results.
    """

    def mapped(*args: Any, **kwargs: Any) -> Any:
        values = leaves((args, kwargs))
        axes = matching_leaves("vmap: in_axes", (args, kwargs), (in_axes, 0), prefix=True)
        batches = _batches(values, axes)
        with BatchTrace("vmap", len(next(iter(batches.values())))) as trace:
            for number, batch in batches.items():
                values[number] = trace.track(batch)
            args, kwargs = with_leaves((args, kwargs), values)
            result = f(*args, **kwargs)
            axes = matching_leaves("vmap: out_axes", result, out_axes, prefix=True)
            pairs = zip(leaves(result), axes, strict=True)
            return with_leaves(result, [_output(trace, value, axis) for value, axis in pairs])

    return wrapping("vmap", f, mapped)
