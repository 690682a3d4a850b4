"""Whole Jacobians, as `vmap` over a basis."""

from __future__ import annotations

from strida._core.hints import overload
from strida._core.primitive import assign
from strida._core.tensor import dense
from strida._ops.creation import zeros
from strida._ops.views import moveaxis
from strida._ops.windows import writable_diagonal
from strida._transforms.batch import BatchTrace
from strida._transforms.functional import (
    Pullback,
    as_primals,
    of_some_arguments,
    per_argnums,
    push_forward,
)
from strida._transforms.trees import leaves, mapped, with_leaves
from strida._transforms.wrapping import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, Literal

    from strida._core.tensor import Tensor
    from strida._types import Derivative

__all__ = ["hessian", "jacfwd", "jacrev"]


def _over_basis(name: str, f: Callable[[list[Tensor]], Any], spaces: Sequence[Tensor]) -> Any:
    """`f` of each unit vector in the space of all the tensors, with the unit's number first."""
    size, start, basis = sum(x.size for x in spaces), 0, []
    for x in spaces:
        if x.dtype.kind != "f":
            side, other = ("results", "jacfwd") if name == "jacrev" else ("inputs", "jacrev")
            raise TypeError(f"{name}: the {side} must be real floats, not {x.dtype}; see {other}")
        units = zeros((size, x.size), x.dtype, device=x.device)
        assign(writable_diagonal(units, -start), 1)
        basis.append(units.reshape((size, *x.shape)))
        start += x.size
    with BatchTrace(name, size, draws_per_example=False) as trace:
        derivatives, aux = f([trace.track(units) for units in basis])
        batches = mapped(
            lambda x: trace.unwrap(dense(x)) if trace.owns(x) else trace.batch_of(x).copy(),
            derivatives,
        )
    return batches, aux


def _blocks(batch: Tensor, spaces: Sequence[Tensor], axis: int) -> list[Tensor]:
    """Cuts the units' axis, which is the first or the last, into the shapes of their tensors."""
    blocks, start = [], 0
    for x in spaces:
        part, rest = moveaxis(batch[start : start + x.size], 0, axis), batch.shape[1:]
        blocks.append(part.reshape((*rest, *x.shape) if axis else (*x.shape, *rest)))
        start += x.size
    return blocks


@overload
def jacrev(
    f: Callable[..., Tensor], argnums: Literal[0] = 0, has_aux: Literal[False] = False
) -> Derivative: ...
@overload
def jacrev(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]: ...
def jacrev(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian of `f` by reverse mode, which suits few results.

    It nests as the results do and then as the arguments, and each block has the axes of its result
    and then those of its argument.
    """

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        graph = Pullback("jacrev", *of_some_arguments("jacrev", f, argnums, args, kwargs), has_aux)

        def row(units: list[Tensor]) -> Any:
            return graph(with_leaves(graph.result, units), retain=False), None

        rows = per_argnums(argnums, _over_basis("jacrev", row, graph.outputs)[0])
        by_input = [_blocks(batch, graph.outputs, 0) for batch in leaves(rows)]
        by_output = [with_leaves(rows, [b[n] for b in by_input]) for n in range(len(graph.outputs))]
        result = with_leaves(graph.result, by_output)
        return (result, graph.aux) if has_aux else result

    return wrapping("jacrev", f, jacobian)


@overload
def jacfwd(
    f: Callable[..., Tensor], argnums: Literal[0] = 0, has_aux: Literal[False] = False
) -> Derivative: ...
@overload
def jacfwd(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]: ...
def jacfwd(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """What `jacrev` gives, by forward mode, which suits few inputs."""

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, chosen = of_some_arguments("jacfwd", f, argnums, args, kwargs)
        primals = as_primals("jacfwd", chosen)

        def column(units: list[Tensor]) -> Any:
            trees = with_leaves(chosen, primals), with_leaves(chosen, units)
            return push_forward("jacfwd", partial, *trees, has_aux)[1:]

        def by_input(batch: Tensor) -> Any:
            return per_argnums(argnums, with_leaves(chosen, _blocks(batch, primals, -1)))

        columns, aux = _over_basis("jacfwd", column, primals)
        result = mapped(by_input, columns)
        return (result, aux) if has_aux else result

    return wrapping("jacfwd", f, jacobian)


def hessian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The second derivatives of `f`: forward mode over reverse."""
    return jacfwd(jacrev(f, argnums, has_aux), argnums, has_aux)
