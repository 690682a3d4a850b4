"""Derivatives of functions, with JAX's conventions."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.hints import overload
from strida._core.primitive import assign
from strida._core.shapes import as_ints, span
from strida._core.spec import META, READONLY, WEAK_SPECS
from strida._core.tensor import Tensor, dense
from strida._core.trace import trace_of
from strida._ops.copying import copy
from strida._ops.creation import ones_like, zeros_like
from strida._ops.settings import check_callable
from strida._transforms.backward import Sweep
from strida._transforms.derivative import INEXACT, may_overlap_itself, suits_a_window
from strida._transforms.forward import ForwardTrace
from strida._transforms.graph import Input
from strida._transforms.reverse import ReverseTrace
from strida._transforms.trees import leaves, mapped, matching_leaves, with_leaves
from strida._transforms.wrapping import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, Literal

    from strida._core.spec import Spec
    from strida._transforms.derivative import DerivativeTrace
    from strida._types import Aux, Derivative, Result, ValueAndDerivative

__all__ = ["grad", "jvp", "value_and_grad", "vjp"]


def as_primals(name: str, tree: Any) -> list[Tensor]:
    """The leaves of what is to be differentiated, as tensors."""
    primals = [dense(as_tensor(name, leaf)) for leaf in leaves(tree)]
    for x in primals:
        trace_of(name, x)
        if x.dtype not in INEXACT:
            raise TypeError(
                f"{name}: only floating and complex inputs have derivatives, not {x.dtype}; "
                "convert it, as with astype(float)"
            )
    return primals


def _overlapping(primals: Sequence[Tensor]) -> set[int]:
    """The numbers of the primals that may share memory with another."""
    ranges = []
    for number, x in enumerate(primals):
        low, high = span(x.shape, x.strides, x.itemsize)
        if not x._spec.flags & META:
            ranges.append((x._address + low, x._address + high, number))
    found, end, widest = set(), 0, 0
    for low, high, number in sorted(ranges):
        if low < min(end, high):
            found |= {number, widest}
        if high > end:
            end, widest = high, number
    return found


class _Arguments:
    """The primals under a trace.

    They share the caller's memory, so `f` writes to them as it would without the transform. One
    that could not be a window on a small base of its own is a copy, which `finish` writes back.
    """

    def __init__(self, trace: DerivativeTrace, primals: Sequence[Tensor]):
        self.tracked: list[Tensor] = []
        self._copies, self._name = [], trace.name
        shared = _overlapping(primals)
        for number, x in enumerate(primals):
            trace.input_storages.append(x._storage)
            if number in shared or not suits_a_window(x._spec):
                original, x = x, copy(x)
                if original._spec.flags & READONLY:
                    x._spec = x._spec.with_flags(x._spec.flags | READONLY)
                self._copies.append((original, x, x.storage._writes, number in shared))
            self.tracked.append(trace.track_input(x))

    def finish(self) -> None:
        """Passes on the writes to copies."""
        for original, stand_in, writes, is_shared in self._copies:
            if stand_in.storage._writes == writes:
                continue
            if is_shared:
                raise RuntimeError(
                    f"{self._name}: the function wrote to an argument that may share memory with "
                    "another; pass a copy()"
                )
            assign(original, stand_in)


def _as_outputs(name: str, tree: Any) -> list[Tensor]:
    outputs = []
    for leaf in leaves(tree):
        if not isinstance(leaf, Tensor) and type(leaf) not in WEAK_SPECS:
            raise TypeError(f"{name}: the function must return tensors, not {type(leaf).__name__}")
        outputs.append(dense(as_tensor(name, leaf)))
        trace_of(name, outputs[-1])
    return outputs


def _split_aux(name: str, result: Any, trace: DerivativeTrace, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, (tuple, list)) or len(result) != 2:
        raise TypeError(f"{name}: with has_aux=True the function must return a pair")
    return result[0], mapped(lambda x: trace.unwrap(dense(x)) if trace.owns(x) else x, result[1])


def as_direction(what: str, value: Any, spec: Spec) -> Tensor:
    """A tangent or a cotangent for a tensor with this spec."""
    x = value if isinstance(value, Tensor) else convert(what, value, spec.dtype)
    if x.shape != spec.shape:
        raise ValueError(f"{what} has shape {x.shape}, but must have {spec.shape}")
    if x.dtype.kind == "c" != spec.dtype.kind:
        raise TypeError(f"{what} is {x.dtype}, but belongs to a {spec.dtype} tensor")
    return dense(convert(what, x, spec.dtype, "meta" if spec.flags & META else None))


class Pullback:
    """The graph of one call of `f`, whose `result` and `aux` are outside the trace."""

    def __init__(self, name: str, f: Callable[..., Any], args: Sequence[Any], has_aux: bool):
        primals = as_primals(name, args)
        with ReverseTrace(name) as trace:
            arguments = _Arguments(trace, primals)
            self._inputs = []
            for x in arguments.tracked:
                base = x._storage._base
                x._storage._state = node = Input(base._spec)
                self._inputs.append((node, x._spec, x._address - base._address))
            tree = f(*with_leaves(args, arguments.tracked))
            tree, self.aux = _split_aux(name, tree, trace, has_aux)
            outputs = _as_outputs(name, tree)
            self._edges = [trace.edge_to(name, x) for x in outputs]
            self.outputs: list[Tensor] = trace.unwrapped(outputs)
        arguments.finish()
        self.name, self.result = name, with_leaves(tree, self.outputs)
        self._primals = with_leaves(tuple(args), primals)

    def __call__(self, cotangent: Any, *, retain: bool = True) -> tuple[Any, ...]:
        """The cotangents of the arguments, from that of the result."""
        sweep, what = Sweep(self.name), f"{self.name}: the cotangent"
        given = matching_leaves(what, self.result, cotangent)
        for edge, output, value in zip(self._edges, self.outputs, given, strict=True):
            if value is not None and output.dtype in INEXACT:
                g = as_direction(what, value, output._spec)
                if edge:
                    sweep.add_given(edge, g)
        sweep.run(retain=retain)
        found = [sweep.take(*place) for place in self._inputs]
        pairs = zip(found, leaves(self._primals), strict=True)
        gradients = [zeros_like(x) if g is None else g for g, x in pairs]
        return tuple(with_leaves(self._primals, gradients))


@overload
def vjp(
    f: Callable[..., Result], *primals: Any, has_aux: Literal[False] = False
) -> tuple[Result, Callable[[Any], tuple[Any, ...]]]: ...
@overload
def vjp(
    f: Callable[..., tuple[Result, Aux]], *primals: Any, has_aux: Literal[True]
) -> tuple[Result, Callable[[Any], tuple[Any, ...]], Aux]: ...
@overload
def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool) -> tuple[Any, ...]: ...
def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function from its cotangent to a tuple of the primals' cotangents.

    That function can be called many times. With `has_aux`, `f` returns a pair, whose second item is
    not differentiated and comes third here.
    """
    check_callable("vjp", f)
    graph = Pullback("vjp", f, primals, has_aux)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        return graph(cotangent)

    return (graph.result, pullback, graph.aux)[: 2 + bool(has_aux)]


def push_forward(
    name: str, f: Callable[..., Any], args: Any, tangents: Any, has_aux: bool
) -> tuple[Any, Any, Any]:
    """The result of `f`, its tangent, and the auxiliary result."""
    check_callable(name, f)
    primals, what = as_primals(name, args), f"{name}: a tangent"
    given = matching_leaves(f"{name}: tangents", args, tangents)
    with ForwardTrace(name) as trace:
        arguments = _Arguments(trace, primals)
        for x, value in zip(arguments.tracked, given, strict=True):
            trace.seed(
                x,
                zeros_like(trace.unwrap(x))
                if value is None
                else as_direction(what, value, x._spec),
            )
        tree, aux = _split_aux(name, f(*with_leaves(args, arguments.tracked)), trace, has_aux)
        outputs = _as_outputs(name, tree)
        found = [trace.tangent_of(name, x) for x in outputs]
        outputs = trace.unwrapped(outputs)
    arguments.finish()
    found = [
        zeros_like(x) if t is None else copy(t) if may_overlap_itself(t._spec) else t
        for t, x in zip(found, outputs, strict=True)
    ]
    return with_leaves(tree, outputs), with_leaves(tree, found), aux


@overload
def jvp(
    f: Callable[..., Result],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: Literal[False] = False,
) -> tuple[Result, Result]: ...
@overload
def jvp(
    f: Callable[..., tuple[Result, Aux]],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: Literal[True],
) -> tuple[Result, Result, Aux]: ...
@overload
def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool
) -> tuple[Any, ...]: ...
def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)`, and its derivative in the direction of `tangents`, in one forward pass.

    With `has_aux`, `f` returns a pair, whose second item is not differentiated and comes third.
    """
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp: primals and tangents must be tuples, with one item per argument")
    return push_forward("jvp", f, primals, tangents, has_aux)[: 2 + bool(has_aux)]


def of_some_arguments(
    name: str, f: Callable[..., Any], argnums: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """`f` as a function of the arguments that `argnums` names, and those arguments."""
    numbers = as_ints(name, argnums, "argnums")
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise TypeError(f"{name}: argnums is {argnums}, but {len(args)} arguments are positional")
    numbers = tuple([number % len(args) for number in numbers])
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name}: argnums names an argument twice: {argnums}")

    def partial(*chosen: Any) -> Any:
        changed = dict(zip(numbers, chosen, strict=True))
        return f(*[changed.get(number, arg) for number, arg in enumerate(args)], **kwargs)

    return partial, tuple([args[number] for number in numbers])


def per_argnums(argnums: Any, derivatives: tuple[Any, ...]) -> Any:
    """One derivative for an integer, and the tuple for a sequence."""
    is_listed = isinstance(argnums, (tuple, list, range)) or getattr(argnums, "ndim", 0) > 0
    return derivatives if is_listed else derivatives[0]


def _value_and_grad(
    name: str, f: Callable[..., Any], argnums: Any, has_aux: bool, args: Any, kwargs: Any
) -> tuple[Any, Any, Any]:
    graph = Pullback(name, *of_some_arguments(name, f, argnums, args, kwargs), has_aux)
    value = graph.result
    if not isinstance(value, Tensor) or value.ndim or value.dtype.kind != "f":
        found = f"{value.dtype} of shape {value.shape}" if isinstance(value, Tensor) else value
        raise TypeError(
            f"{name}: the function must return a real floating scalar, not {found}; "
            "sum it, or use vjp or jacrev"
        )
    return value, graph.aux, per_argnums(argnums, graph(ones_like(value), retain=False))


@overload
def value_and_grad(
    f: Callable[..., Any], argnums: Literal[0] = 0, has_aux: Literal[False] = False
) -> ValueAndDerivative: ...
@overload
def value_and_grad(
    f: Callable[..., tuple[Any, Aux]], argnums: int | Sequence[int] = 0, *, has_aux: Literal[True]
) -> Callable[..., tuple[tuple[Tensor, Aux], Any]]: ...
@overload
def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]: ...
def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """Like `grad`, but gives `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""

    def both(*args: Any, **kwargs: Any) -> Any:
        value, aux, gradient = _value_and_grad("value_and_grad", f, argnums, has_aux, args, kwargs)
        return (value, aux) if has_aux else value, gradient

    return wrapping("value_and_grad", f, both)


@overload
def grad(
    f: Callable[..., Any], argnums: Literal[0] = 0, has_aux: Literal[False] = False
) -> Derivative: ...
@overload
def grad(
    f: Callable[..., tuple[Any, Aux]], argnums: int | Sequence[int] = 0, *, has_aux: Literal[True]
) -> Callable[..., tuple[Any, Aux]]: ...
@overload
def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]: ...
def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a function with a real scalar result, in the arguments that `argnums` names.

    Each may be nested tuples, lists and dicts of tensors. With `has_aux`, `f` returns a pair, and
    the new function gives `(gradient, aux)`.
    """

    def gradient_of(*args: Any, **kwargs: Any) -> Any:
        _, aux, gradient = _value_and_grad("grad", f, argnums, has_aux, args, kwargs)
        return (gradient, aux) if has_aux else gradient

    return wrapping("grad", f, gradient_of)
