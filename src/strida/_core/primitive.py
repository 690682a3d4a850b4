"""Primitives, their registry, and the way from a call to a kernel.

`Primitive.__call__` handles every case. Once it has planned a call on plain CPU tensors, the plan
has a shortcut, and `run_cached` does the same call again without Python.
"""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.plan import Plan, check_writable, copy_launch, result_spec
from strida._core.recording import give_up_recording, recorders
from strida._core.rule import Rule, Write, broadcasting
from strida._core.shapes import broadcasts_to
from strida._core.spec import (
    ELEMENT_VIEW,
    META,
    PADDED,
    WEAK,
    WEAK_SPECS,
    make_spec,
    scalar_spec,
    spec_like,
)
from strida._core.tensor import Tensor, dense, new_tensor, tensor_at
from strida._core.thread import thread
from strida._native import lib, record_launches, run_cached, set_up_dispatch, store_scalar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._types import Operand

    Params = tuple[Any, ...]
    UserKernel = Callable[..., Any]

PRIMITIVES: dict[str, Primitive] = {}


def call_with_builtin(name: str, function: UserKernel, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function`, during which the op `name` runs its built-in kernel on this thread."""
    before = thread.builtin
    thread.builtin = before | {name}
    try:
        return function(*args, **kwargs)
    finally:
        thread.builtin = before


class _Plans(dict):  # type: ignore[type-arg]
    """A primitive's cache, by which `run_cached` also finds the primitive to hand to a trace."""

    __slots__ = ("primitive",)
    primitive: Primitive


class Primitive:
    """An operation that has a kernel, registered under the name of its public function.

    `planner(name, specs, out, *params)` checks the operands' specs and makes a `Plan`. Params are
    hashable, and equal only if they mean the same. `keywords` names them as the public function
    does; if its arguments are not simply the operands and those keywords, `spell(kernel, operands,
    *params)` makes the call. One that no public function stands for is not `listed`. The `rule`
    tells transforms how to batch and differentiate it.
    """

    function: UserKernel | None = None  # the public one, if no module has it under that name

    def __init__(
        self,
        name: str,
        planner: Callable[..., Plan],
        keywords: Sequence[str] = (),
        spell: UserKernel | None = None,
        *,
        listed: bool = True,
        rule: Rule | None = None,
    ):
        self.name = name
        self.planner = planner
        self.keywords = keywords
        self.spell = spell
        self.replacements: dict[str, UserKernel] = {}  # by device
        self.rule = rule or Rule()
        plans = _Plans()
        plans.primitive = self
        self.plans: dict[Hashable, Plan] = new_cache(plans)
        if listed:
            PRIMITIVES[name] = self

    def __call__(
        self, operands: Sequence[Operand], params: Params = (), out: Tensor | None = None
    ) -> Tensor:
        """Applies the primitive to tensors and Python scalars, writing to `out` if given."""
        result = run_cached(self.plans, operands, params, out)
        if result is not None:
            return result
        plan = self.plan_for(operands, params, out)
        if plan is None:
            return self([dense(x) if isinstance(x, Tensor) else x for x in operands], params, out)
        if plan.shortcut and (result := run_cached(self.plans, operands, params, out)) is not None:
            return result
        if self.replacements and self.name not in thread.builtin:
            kernel = self.replacements.get("meta" if plan.result.flags & META else "cpu")
            if kernel is not None:
                return self._run_replacement(kernel, operands, params, out)

        tensors: Sequence[Any] = operands
        if plan.scalar_dtypes and not all(isinstance(x, Tensor) for x in operands):
            tensors = [
                x if isinstance(x, Tensor) else scalar_tensor(self.name, x, dtype)
                for x, dtype in zip(tensors, plan.scalar_dtypes, strict=True)
            ]
        if out is not None and plan.result is out._spec:
            if self._run(plan, out, tensors):
                return out
            return assign(out, self(tensors, params))  # as if the operands had been copied
        result = new_tensor(self.name, plan.result)
        self._run(plan, result, tensors)
        return result if out is None else assign(out, result)

    def plan_for(self, operands: Sequence[Operand], params: Params, out: Tensor | None) -> Any:
        """The plan of a call, which is then known to be valid; None if an operand is padded."""
        specs, flags = [], 0
        for x in operands:
            specs.append(spec := x._spec if isinstance(x, Tensor) else WEAK_SPECS[type(x)])
            flags |= spec.flags
        out_spec = None if out is None else spec_of_out(self.name, out)
        if flags & PADDED:
            return None
        key = (params, out_spec, *specs)
        plan = self.plans.get(key)
        if plan is None:
            plan = self._plan(specs, params, out_spec, flags & META)
            launches = len(plan.steps)
            if launches > 1:  # the steps of a long concat share a few
                launches = len({launch for launch, _ in plan.steps})
            remember(self.plans, key, plan, launches + len(specs) // 8 or 1)
        return plan

    def _plan(self, specs: Sequence[Spec], params: Params, out: Spec | None, meta: int) -> Plan:
        if out is not None:
            check_writable(self.name, out)
            if meta and not out.flags & META:
                raise ValueError(f"{self.name}: a meta tensor has no values to write to the cpu")
            meta |= out.flags & META
        if (
            meta
            and any(spec.ndim and not spec.flags & META for spec in specs)
            and self is not copyto
        ):
            raise ValueError(f"{self.name}: operands are on both 'cpu' and 'meta'; use to_device")
        plan = self.planner(self.name, specs, out, *params)
        if meta and plan.result is not out:
            plan.result = plan.result.with_flags(META)
        result = plan.result
        if not (self.replacements or result.flags & META) and (out is None or result is out):
            plan.shortcut = (plan.program, result, result.nbytes, tuple(plan.scalar_dtypes))
        return plan

    def _run(self, plan: Plan, result: Tensor, operands: Sequence[Tensor]) -> bool:
        """Launches the steps. False means that `result` overlaps an operand, and is untouched."""
        if plan.result.flags & META:
            return True
        status = lib.sd_run_program(plan.program, [x._address for x in (result, *operands)])
        if recorders and not status:
            record_launches(plan, plan.program, (result, *operands))
        elif recorders and status != lib.SD_OVERLAP:
            give_up_recording(for_good=True)  # the function may catch this, which a replay cannot
        if status == lib.SD_BAD_VALUE and plan.explain:
            raise plan.explain(operands)
        if status not in (lib.SD_OK, lib.SD_OVERLAP):
            raise MemoryError(f"{self.name}: unable to allocate working memory")
        return not status

    def _run_replacement(
        self, kernel: UserKernel, operands: Sequence[Operand], params: Params, out: Tensor | None
    ) -> Tensor:
        give_up_recording()  # a registered kernel is Python, which must run in every call
        if self is copyto and out is not None:
            call_with_builtin(self.name, kernel, out, *operands, casting="unsafe")
            return out
        if self.spell:
            result = call_with_builtin(self.name, self.spell, kernel, operands, *params)
        else:
            keywords = dict(zip(self.keywords, params, strict=True))
            result = call_with_builtin(self.name, kernel, *operands, **keywords)
        if not isinstance(result, Tensor):
            from strida._core.conversion import convert  # which is built on this module

            result = convert(f"{self.name}: the registered kernel's result", result)
        return result if out is None else assign(out, result)

    def unary(self, x: Tensor, params: Params = ()) -> Tensor:
        """A call on one tensor, which is quicker than calling the primitive itself."""
        result = run_cached(self.plans, (x,), params, None)
        return self((x,), params) if result is None else result

    def binary(self, a: Tensor, b: Tensor, params: Params = ()) -> Tensor:
        """The same for two tensors."""
        result = run_cached(self.plans, (a, b), params, None)
        return self((a, b), params) if result is None else result


def scalar_tensor(name: str, value: complex, dtype: DType) -> Tensor:
    """A Python scalar as a 0-d tensor."""
    try:
        storage = store_scalar(value, dtype._code)
    except (OverflowError, TypeError) as error:
        raise type(error)(f"{name}: {error}") from None
    return tensor_at(scalar_spec(dtype), storage, storage._address)


def _plan_copyto(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    (source,) = specs
    if source.flags & WEAK:
        source = scalar_spec((out or source).dtype)
    target = out or spec_like(name, source.dtype, source.shape, specs)
    extra = source.ndim - target.ndim
    if extra > 0 and source.shape[:extra] == (1,) * extra:
        source = make_spec(name, source.dtype, source.shape[extra:], source.strides[extra:])
    if not broadcasts_to(source.shape, target.shape):
        raise ValueError(
            f"{name}: could not broadcast shape {specs[0].shape} into shape {target.shape}"
        )
    return Plan(target, copy_launch(name, target, source), (source.dtype,))


copyto = Primitive(
    "copyto",
    _plan_copyto,
    rule=Write(broadcasting, lambda call, _, g: duplicate(g), lambda call, g: assign(g, 0), 1),
)


def assign(target: Tensor, value: Operand) -> Tensor:
    """Writes `value` into `target`, broadcasting and casting it, and returns `target`."""
    result = run_cached(copyto.plans, (value,), (), target)
    return copyto((value,), (), target) if result is None else result


def duplicate(x: Tensor) -> Tensor:
    """A writable copy, with its axes in the same order in memory."""
    spec = x._spec
    like = spec_like("copy", spec.dtype, spec.shape, (spec,), spec.flags & META)
    return assign(new_tensor("copy", like), x)


def _copy_out(x: Tensor) -> Tensor:
    """What a saved tensor is replaced with when its memory is about to be written."""
    storage = x._storage
    while storage._trace is not None:
        if not storage._trace.is_alive and storage._former is None:
            return x  # it has escaped from its transform, and whoever reads it will be told
        storage = storage._base._storage
    before = thread.paused, thread.region
    thread.paused, thread.region = -1, None  # the copy must carry all that the original does
    try:
        once = [
            (0, min(n, 1)) if not step else None for n, step in zip(x.shape, x.strides, strict=True)
        ]
        return duplicate(x.shrink(once)).expand(x.shape) if any(once) else duplicate(x)
    finally:
        thread.paused, thread.region = before


set_up_dispatch(Tensor, tuple(WEAK_SPECS[t] for t in (float, int, bool, complex)), _copy_out)


def spec_of_out(name: str, out: Tensor) -> Spec:
    """The spec of an `out` argument."""
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out must be a tensor, not {type(out).__name__}")
    spec: Spec = out._spec
    return spec


def _check_out(name: str, result: Tensor, out: Tensor) -> None:
    check_writable(name, spec := spec_of_out(name, out))
    result_spec(name, spec, result.dtype, result.shape)
    if result._spec.flags & META and not spec.flags & META:
        raise ValueError(f"{name}: a meta tensor has no values to write to the cpu")


def as_result(x: Tensor) -> Tensor:
    """A view of a temporary as a result. If 0-d, it becomes a scalar, which `+=` rebinds."""
    flags = x._spec.flags
    if not flags & ELEMENT_VIEW or flags & PADDED:
        return x
    return tensor_at(x._spec.with_flags(flags & ~ELEMENT_VIEW), x._storage, x._address)


def deliver(name: str, result: Tensor, out: Tensor | None) -> Tensor:
    """Ends a composed function: gives `result`, or `out` with the result written to it."""
    if out is None:
        return as_result(result)
    _check_out(name, result, out)
    return assign(out, result)


def check_delivery(name: str, result: Tensor, out: Tensor) -> None:
    """Raises what `deliver` would, for a function that first writes to something else."""
    _check_out(name, result, out)
    if out._storage._trace is not None:
        assign(out, out)  # which changes nothing, but lets the trace refuse
