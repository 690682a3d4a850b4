"""`custom_vjp`: a function with a derivative of the user's own."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import bool_
from strida._core.primitive import duplicate
from strida._core.spec import META, Spec, scalar_spec
from strida._core.tensor import Tensor, dense
from strida._core.trace import filled, highest_trace
from strida._native import Saved
from strida._ops.copying import copy
from strida._ops.creation import zeros
from strida._ops.settings import check_callable
from strida._transforms.batch import BatchTrace
from strida._transforms.derivative import INEXACT
from strida._transforms.forward import ForwardTrace
from strida._transforms.functional import Pullback, as_direction
from strida._transforms.graph import Node
from strida._transforms.reverse import ReverseTrace
from strida._transforms.trees import leaves, mapped, matching_leaves, with_leaves
from strida._transforms.wrapping import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.trace import Trace
    from strida._transforms.backward import Sweep

__all__ = ["custom_vjp"]

_NAME = "custom_vjp"


def _spec_of(leaf: Any) -> Any:
    return leaf._spec if isinstance(leaf, Tensor) else leaf


def _is_inexact(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and leaf.dtype in INEXACT


def _as_result(leaf: Any) -> Any:
    """Floats and arrays of other libraries have derivatives too, and so become tensors."""
    is_numeric = isinstance(leaf, (float, complex)) or hasattr(type(leaf), "__array__")
    return as_tensor(_NAME, leaf) if is_numeric else leaf


def _as_gradient(given: Any, spec: Any) -> Tensor | None:
    """What `backward` gave for an argument, which may be a number or an array."""
    if given is None or type(spec) is not Spec or spec.dtype not in INEXACT:
        return None
    if type(given) in (int, float) and not given:  # which suits any shape
        return None
    return given if isinstance(given, Tensor) else convert(_NAME, given, spec.dtype)


def _zeros(spec: Spec) -> Tensor:
    return zeros(spec.shape, spec.dtype, device="meta" if spec.flags & META else "cpu")


class _Custom:
    """The three functions, applied under whatever traces the arguments have."""

    def __init__(
        self, f: Callable[..., Any], forward: Callable[..., Any], backward: Callable[..., Any]
    ):
        self.f, self.forward, self.backward = f, forward, backward
        self.most = 0  # the number of the arguments of `forward`, if `f` has defaults

    def __call__(self, *args: Any) -> Any:
        args = mapped(lambda x: dense(x) if isinstance(x, Tensor) else x, args)
        trace = highest_trace(_NAME, leaves(args))
        if trace is None:
            return mapped(_as_result, self.f(*args))
        inner = with_leaves(args, trace.unwrapped(leaves(args)))
        if isinstance(trace, BatchTrace):
            result = self._batched(trace, [trace.owns(x) for x in leaves(args)])(*inner)
            return mapped(lambda x: trace.track(x) if isinstance(x, Tensor) else x, result)
        if isinstance(trace, ForwardTrace):
            return self._push_forward(trace, args, inner)
        assert isinstance(trace, ReverseTrace)
        return self._record(trace, args, inner) if trace.records() else self(*inner)

    def _run_forward(self, trace: Trace, inner: Any) -> tuple[Any, Any]:
        tensors = [x for x in leaves(inner) if _is_inexact(x)]
        writes = [x.storage._writes for x in tensors]
        pair = self.forward(*inner)
        if writes != [x.storage._writes for x in tensors]:
            raise RuntimeError(f"{_NAME}: forward wrote to an argument, which backward cannot undo")
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"{_NAME}: forward must return a pair, (out, saved)")
        highest = highest_trace(_NAME, leaves(pair))
        if highest is not None and highest.level >= trace.level:
            raise RuntimeError(
                f"{_NAME}: forward closes over a tensor that {highest.name} tracks, for which "
                "backward gives no gradient; pass it as an argument, or detach it"
            )
        # Copies, since a tracked result must not share memory with an argument or a saved value.
        result = mapped(_as_result, pair[0])
        return mapped(lambda x: copy(x) if _is_inexact(x) else x, result), pair[1]

    def cotangents(self, args: Any, saved: Any, cotangent: Any) -> list[Any]:
        """What `backward` gives for each leaf of the arguments."""
        found = self.backward(saved, cotangent)
        if not isinstance(found, (tuple, list)):
            raise TypeError(f"{_NAME}: backward must return a tuple, with one item per argument")
        if len(args) < len(found) == self.most:  # the rest are for defaults that were left out
            found = found[: len(args)]
        return matching_leaves(f"{_NAME}: the result of backward", args, found)

    def _record(self, trace: ReverseTrace, args: Any, inner: Any) -> Any:
        result, saved = self._run_forward(trace, inner)
        numbered = enumerate(leaves(args))
        edges = [edge for number, x in numbered if (edge := trace.edge_to(_NAME, x, number))]
        kept = mapped(lambda x: Saved(dense(x)) if isinstance(x, Tensor) else x, saved)
        joint = _Joint(
            scalar_spec(bool_),
            edges,
            self,
            (),
            (mapped(_spec_of, args), kept, mapped(_spec_of, result)),
        )
        outputs = [
            trace.track(x, _Output(x._spec, (), None, (), (joint, number))) if _is_inexact(x) else x
            for number, x in enumerate(leaves(result))
        ]
        return with_leaves(result, outputs)

    def _push_forward(self, trace: ForwardTrace, args: Any, inner: Any) -> Any:
        """`backward` is linear in its cotangent, so its own pullback is the pushforward."""
        result, saved = self._run_forward(trace, inner)
        outputs, tangents = leaves(result), [trace.tangent_of(_NAME, x) for x in leaves(args)]
        moving = [number for number, x in enumerate(outputs) if _is_inexact(x)]

        def linear(*cotangents: Tensor) -> list[Tensor]:
            given = dict(zip(moving, cotangents, strict=True))
            tree = with_leaves(result, [given.get(number) for number in range(len(outputs))])
            pairs = zip(self.cotangents(inner, saved, tree), tangents, strict=True)
            found = []
            for c, t in ((c, t) for c, t in pairs if t is not None):
                if c is not None and highest_trace(_NAME, [c]) is not highest_trace(
                    _NAME, cotangents
                ):
                    raise RuntimeError(
                        f"{_NAME}: forward mode needs a backward that is made of strida operations "
                        "on its cotangent, and that returns None for a gradient of zero"
                    )
                found.append(
                    _zeros(t._spec)
                    if c is None
                    else as_direction(f"{_NAME}: a gradient", c, t._spec)
                )
            return found

        graph = Pullback(_NAME, linear, [_zeros(outputs[n]._spec) for n in moving], False)
        found = graph([t for t in tangents if t is not None], retain=False)
        for number, tangent in zip(moving, found, strict=True):
            outputs[number] = trace.track(outputs[number], filled(outputs[number]._spec, tangent))
        return with_leaves(result, outputs)

    def _batched(self, trace: BatchTrace, batched: Sequence[bool]) -> _Custom:
        """The same function of whole batches, so that a trace below still meets `backward`."""
        layout: dict[str, Any] = {}

        def hide(within: BatchTrace, tree: Any, flags: Sequence[bool]) -> Any:
            pairs = zip(leaves(tree), flags, strict=True)
            return with_leaves(tree, [within.track(x) if flag else x for x, flag in pairs])

        def show(tree: Any) -> Any:
            return mapped(lambda x: copy(trace.batch_of(x)) if isinstance(x, Tensor) else x, tree)

        def forward(*args: Any) -> tuple[Any, Any]:
            result, saved = self.forward(*hide(trace, args, batched))
            values = [dense(x) if isinstance(x, Tensor) else x for x in leaves(saved)]
            layout.update(args=mapped(_spec_of, args), saved=[trace.owns(x) for x in values])
            return show(mapped(_as_result, result)), with_leaves(saved, trace.unwrapped(values))

        def backward(saved: Any, cotangent: Any) -> Any:
            with BatchTrace(trace.name, trace.size) as later:
                examples = hide(later, cotangent, [True] * len(leaves(cotangent)))
                found = self.cotangents(
                    layout["args"], hide(later, saved, layout["saved"]), examples
                )
                found = [
                    _as_gradient(*pair) for pair in zip(found, leaves(layout["args"]), strict=True)
                ]
                batches = [None if x is None else later.batch_of(x) for x in found]
            pairs = zip(batches, batched, strict=True)
            sums = [x if x is None or flag else x.sum(0) for x, flag in pairs]
            return with_leaves(layout["args"], sums)

        return _Custom(lambda *args: show(self.f(*hide(trace, args, batched))), forward, backward)


class _Joint(Node):
    """A call with any number of results, whose cotangent is a dict of theirs by number."""

    __slots__ = ()

    def pull_back(self, sweep: Sweep, g: Any, is_owned: bool) -> None:
        args, kept, result = self.values
        given = [
            g[n]
            if n in g
            else _zeros(spec)
            if type(spec) is Spec and spec.dtype in INEXACT
            else None
            for n, spec in enumerate(leaves(result))
        ]
        saved = mapped(lambda x: x.tensor if type(x) is Saved else x, kept)
        found = self.primitive.cotangents(args, saved, with_leaves(result, given))
        for edge in self.edges:
            if (cotangent := found[edge[0]]) is not None:
                what = f"{_NAME}: the gradient of argument {edge[0]}"
                # A copy, since `backward` may give a buffer that its next call fills again.
                sweep.add(edge, duplicate(as_direction(what, cotangent, edge[2])), True)


class _Output(Node):
    """One result of a `_Joint`."""

    __slots__ = ()

    def pull_back(self, sweep: Sweep, g: Any, is_owned: bool) -> None:
        joint, number = self.values
        earlier = sweep.pending.get(joint, (None,))[0] or {}
        own = sweep.owned_copy(self, g, is_owned)  # since `backward` may write to it
        sweep.put(joint, {**earlier, number: own}, True)

    def pass_zero(self, sweep: Sweep) -> None:
        sweep.add_zero(self.values[0])


def _counts_of_arguments(f: Callable[..., Any]) -> tuple[int, int]:
    """How many positional arguments `f` needs, and how many it has names for."""
    from inspect import signature

    try:
        named = [p for p in signature(f).parameters.values() if p.kind < p.VAR_POSITIONAL]
    except ValueError:  # as for some functions that are written in C
        return 0, 0
    return sum(p.default is p.empty for p in named), len(named)


def custom_vjp(
    f: Callable[..., Any], forward: Callable[..., Any], backward: Callable[..., Any]
) -> Callable[..., Any]:
    """`f`, with a derivative of your own.

    When one is wanted, `forward(*args)` runs instead and gives `(out, saved)`. Later
    `backward(saved, cotangent)` gives a tuple with the gradient of each argument, or None for zero.
    Forward mode takes the transpose of `backward`, and higher derivatives differentiate both.
    """
    for function in (forward, backward):
        check_callable(_NAME, function)
    custom, least = _Custom(f, forward, backward), 0
    if getattr(f, "__defaults__", None):
        least, custom.most = _counts_of_arguments(forward)

    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) < least:
            from inspect import signature

            bound = signature(f).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"{_NAME}: {list(bound.kwargs)} cannot be passed on by position")
            args = bound.args
        return custom(*args)

    return wrapping(_NAME, f, call)
