"""Primitives, their registry, and the way from a call to a kernel.

`Primitive.__call__` handles every case. The short dispatchers are for the common one, a new result
from plain CPU tensors: they keep caches with cheaper keys, which `quick_plan` fills only with such
plans. Whatever needs more care carries a flag in its spec, and so never hits those caches.
"""

from __future__ import annotations

from _thread import _local

from strida._core.cache import new_cache, remember
from strida._core.plan import Plan, check_writable, copy_launch, result_spec
from strida._core.shapes import broadcasts_to
from strida._core.spec import META, PADDED, WEAK, WEAK_SPECS, make_spec, scalar_spec, spec_like
from strida._core.tensor import Tensor, blank_tensor, dense, new_tensor, out_of_memory, tensor_at
from strida._native import allocate, lib, store_scalar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._types import Operand

    Params = tuple[Any, ...]
    UserKernel = Callable[..., Any]

_launch, _launch1, _launch2 = lib.sd_launch, lib.sd_launch1, lib.sd_launch2
_OVERLAP = lib.SD_OVERLAP

PRIMITIVES: dict[str, Primitive] = {}


class _ThreadState(_local):
    builtin: frozenset[str] = frozenset()  # ops whose replacements this thread is inside of


_thread = _ThreadState()


def call_with_builtin(name: str, function: UserKernel, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function`, during which the op `name` runs its built-in kernel on this thread."""
    before = _thread.builtin
    _thread.builtin = before | {name}
    try:
        return function(*args, **kwargs)
    finally:
        _thread.builtin = before


class Primitive:
    """An operation that has a kernel, registered under the name of its public function.

    `planner(name, specs, out, *params)` checks the operands' specs and makes a `Plan`. Params are
    hashable, and equal only if they mean the same. `keywords` names them as the public function
    does; if its arguments are not simply the operands and those keywords, `spell(kernel, operands,
    *params)` makes the call.
    """

    def __init__(
        self,
        name: str,
        planner: Callable[..., Plan],
        keywords: Sequence[str] = (),
        spell: UserKernel | None = None,
    ):
        self.name = name
        self.planner = planner
        self.keywords = keywords
        self.spell = spell
        self.replacements: dict[str, UserKernel] = {}  # by device
        self.plans: dict[Hashable, Plan] = new_cache()
        self.quick_plans: dict[Hashable, Plan | None] = new_cache()
        PRIMITIVES[name] = self

    def __call__(
        self, operands: Sequence[Operand], params: Params = (), out: Tensor | None = None
    ) -> Tensor:
        """Applies the primitive to tensors and Python scalars, writing to `out` if given."""
        specs = tuple([x._spec if isinstance(x, Tensor) else WEAK_SPECS[type(x)] for x in operands])
        flags = 0
        for spec in specs:
            flags |= spec.flags
        out_spec = None if out is None else spec_of_out(self.name, out)
        if flags & PADDED:
            return self([dense(x) if isinstance(x, Tensor) else x for x in operands], params, out)
        key = (specs, params, out_spec)
        plan = self.plans.get(key)
        if plan is None:
            plan = self._plan(specs, params, out_spec, flags & META)
            remember(self.plans, key, plan, len(plan.steps) + len(specs) // 8 or 1)
        if self.replacements and self.name not in _thread.builtin:
            kernel = self.replacements.get("meta" if plan.result.flags & META else "cpu")
            if kernel is not None:
                return self._run_replacement(kernel, operands, params, out, plan)

        tensors: Sequence[Any] = operands
        if flags & WEAK:
            tensors = [
                x if isinstance(x, Tensor) else scalar_tensor(self.name, x, dtype)
                for x, dtype in zip(tensors, plan.scalar_dtypes, strict=True)
            ]
        if out is not None and plan.result is out_spec:
            if self._run(plan, out, tensors):
                return out
            return assign(out, self(tensors, params))  # as if the operands had been copied
        result = new_tensor(self.name, plan.result)
        self._run(plan, result, tensors)
        return result if out is None else assign(out, result)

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
        return plan

    def _run(self, plan: Plan, result: Tensor, operands: Sequence[Tensor]) -> bool:
        """Launches the steps. False means that `result` overlaps an operand, and is untouched."""
        if plan.result.flags & META:
            return True
        addresses = [result._address]
        for operand in operands:
            addresses.append(operand._address)
        for launch, bindings in plan.steps:
            bound = addresses if bindings is None else [addresses[i] + at for i, at in bindings]
            if status := _launch(launch.handle, bound):
                if status == _OVERLAP:
                    return False
                if status == lib.SD_BAD_VALUE and plan.explain:
                    raise plan.explain(operands)
                raise out_of_scratch(self.name)
        return True

    def _run_replacement(
        self,
        kernel: UserKernel,
        operands: Sequence[Operand],
        params: Params,
        out: Tensor | None,
        plan: Plan,
    ) -> Tensor:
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

    def quick_plan(
        self, key: Hashable, specs: Sequence[Spec], params: Params = (), out: Spec | None = None
    ) -> Plan | None:
        """The plan for a short dispatcher that missed `key`, or None if it needs more care."""
        if self.replacements or key in self.quick_plans:
            return None
        for spec in specs:
            if spec.flags & (META | PADDED):
                return None
        plan = (
            self.planner(self.name, specs, None, *params)
            if out is None
            else self._plan(specs, params, out, 0)
        )
        suits = plan.handle and (out is None or (plan.result is out and not out.flags & META))
        return remember(self.quick_plans, key, plan if suits else None)

    def unary(self, x: Tensor, params: Params = ()) -> Tensor:
        """The short dispatcher for one tensor."""
        key = (x._spec, params)
        plan = self.quick_plans.get(key) or self.quick_plan(key, (x._spec,), params)
        return run1(self, plan, x._address) if plan else self((x,), params)

    def binary(self, a: Tensor, b: Tensor, params: Params = ()) -> Tensor:
        """The short dispatcher for two tensors."""
        key = (a._spec, b._spec, params)
        plan = self.quick_plans.get(key) or self.quick_plan(key, key[:2], params)
        return run2(self, plan, a._address, b._address) if plan else self((a, b), params)


def run1(primitive: Primitive, plan: Plan, a: int) -> Tensor:
    """Runs a quick plan on the operand at this address."""
    result = blank_tensor(Tensor)
    result._spec = spec = plan.result
    try:
        result._storage = storage = allocate(spec.nbytes)
    except MemoryError:
        raise out_of_memory(primitive.name, spec) from None
    result._address = address = storage._address
    if _launch1(plan.handle, address, a):
        raise out_of_scratch(primitive.name)
    return result


def run2(primitive: Primitive, plan: Plan, a: int, b: int) -> Tensor:
    """Runs a quick plan on the operands at these addresses."""
    result = blank_tensor(Tensor)
    result._spec = spec = plan.result
    try:
        result._storage = storage = allocate(spec.nbytes)
    except MemoryError:
        raise out_of_memory(primitive.name, spec) from None
    result._address = address = storage._address
    if _launch2(plan.handle, address, a, b):
        raise out_of_scratch(primitive.name)
    return result


def out_of_scratch(name: str) -> MemoryError:
    """The error for a kernel that found no memory to work in."""
    return MemoryError(f"{name}: unable to allocate working memory")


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


copyto = Primitive("copyto", _plan_copyto)


def assign(target: Tensor, value: Operand) -> Tensor:
    """Writes `value` into `target`, broadcasting and casting it, and returns `target`."""
    return copyto((value,), (), target)


def spec_of_out(name: str, out: object) -> Spec:
    """The spec of an `out` argument."""
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out must be a tensor, not {type(out).__name__}")
    spec: Spec = out._spec
    return spec


def deliver(name: str, result: Tensor, out: Tensor | None) -> Tensor:
    """Ends a composed function: gives `result`, or `out` with the result written to it."""
    if out is None:
        return result
    check_writable(name, spec_of_out(name, out))
    result_spec(name, out._spec, result.dtype, result.shape)
    return assign(out, result)
