"""What all elementwise operations share: dtype rules, the planner and the public call forms."""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.conversion import as_operands, convert
from strida._core.dtype import (
    FOR_STORAGE,
    DType,
    bool_,
    float64,
    int8,
    int64,
    uint8,
    uint64,
    work_dtype,
)
from strida._core.plan import MAP, Launch, Plan, check_writable
from strida._core.primitive import PRIMITIVES, Primitive, spec_of_out
from strida._core.promotion import (
    check_cast,
    check_computable,
    common_dtype,
    float_dtype,
    promote_all,
)
from strida._core.shapes import broadcast, broadcasts_to
from strida._core.spec import WEAK, WEAK_SPECS, make_spec, scalar_spec, spec_like
from strida._core.tensor import Tensor
from strida._native import lib, run_cached
from strida._ops.partials import Partials

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._ops.partials import Partial
    from strida._types import BinaryFunction, DTypeLike, TensorLike, UnaryFunction

    # From the operands' specs, the dtype that they are brought to, or one for each.
    Typing = Callable[[Sequence[Spec]], DType | tuple[DType, ...]]


BINARY_FUNCTIONS: list[BinaryFunction] = []  # `strida._methods` gives them their methods


def to_number(specs: Sequence[Spec]) -> DType:
    """The common dtype, with booleans as int8."""
    dtype = common_dtype(specs)
    return int8 if dtype is bool_ else dtype


def to_float(specs: Sequence[Spec]) -> DType:
    """The common dtype, with integers as the smallest float that holds them."""
    dtype = common_dtype(specs)
    if dtype.kind in "fc":
        return dtype
    sized = [spec.dtype for spec in specs if not spec.flags & WEAK and spec.dtype is not bool_]
    return promote_all(map(float_dtype, sized or [dtype]))


def to_quotient(specs: Sequence[Spec]) -> DType:
    """The common dtype, with integers as float64."""
    dtype = common_dtype(specs)
    return dtype if dtype.kind in "fc" else float64


def to_comparable(specs: Sequence[Spec]) -> DType | tuple[DType, ...]:
    """The common dtype, unless it is a float that would round two integers."""
    dtype = common_dtype(specs)
    if dtype is float64 and all(spec.dtype.kind in "iu" for spec in specs):
        return tuple(uint64 if spec.dtype is uint64 else int64 for spec in specs)
    return dtype


def to_bool(specs: Sequence[Spec]) -> DType:
    """Truth values."""
    return bool_


def boolean(dtype: DType) -> DType:
    """The result dtype of a test."""
    return bool_


class Elementwise(Primitive):
    """A primitive that runs the C loop of its own name on broadcast operands.

    `typing` picks the operands' dtypes, and `result` maps the last of them to the result's if that
    differs. On dtypes of the kinds in `keeps` the operation is a copy. If C has no loop for a
    dtype, the operation is not defined for it. `partials.py` describes the `partials`.
    """

    def __init__(
        self,
        name: str,
        typing: Typing,
        *partials: Partial,
        result: Callable[[DType], DType] | None = None,
        keeps: str = "",
        listed: bool = True,
    ):
        super().__init__(name, self.make_plan, listed=listed, rule=Partials(*partials))
        self.typing = typing
        self.result = result
        self.keeps = keeps
        self.signatures: dict[Hashable, tuple[int, tuple[DType, ...], DType]] = new_cache()

    def signature(self, specs: Sequence[Spec]) -> tuple[int, tuple[DType, ...], DType]:
        """The address of the C loop (0 for a copy), the operands' dtypes and the result's."""
        check_computable(self.name, specs)
        chosen = self.typing(specs)
        dtypes = chosen if isinstance(chosen, tuple) else (chosen,) * len(specs)
        first, last, name = dtypes[0], dtypes[-1], self.name.encode()
        if last.kind in self.keeps:
            return 0, dtypes, last
        loop = lib.sd_find_loop(name, first._code, last._code)
        loop = loop or lib.sd_find_loop(name, work_dtype(first)._code, work_dtype(last)._code)
        if not loop:
            raise TypeError(
                f"{self.name}: not defined for {' and '.join(s.dtype.name for s in specs)}"
            )
        return loop, dtypes, self.result(last) if self.result else last

    def make_plan(self, name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
        """The planner."""
        kinds, shapes = [], []
        for spec in specs:
            kinds.append(spec if spec.flags & WEAK else spec.dtype)
            shapes.append(spec.shape)
        key = tuple(kinds)
        loop, dtypes, dtype = self.signatures.get(key) or remember(
            self.signatures, key, self.signature(specs)
        )
        specs = list(specs)
        for number, spec in enumerate(specs):
            if spec.flags & WEAK:
                specs[number] = scalar_spec(dtypes[number])
        shape = broadcast(name, shapes)
        if out is not None:
            if not broadcasts_to(shape, out.shape):
                raise ValueError(f"{name}: out has shape {out.shape}, but the result has {shape}")
            check_cast(name, dtype, out.dtype)
        # A kernel that wrote a 16-bit result straight to a wider `out` would skip a rounding.
        if out is None or (out.dtype is not dtype and work_dtype(dtype) is not dtype):
            out = spec_like(name, dtype, shape, specs)
        return Plan(out, Launch(name, MAP, (out, *specs), loop), dtypes)

    def apply(
        self,
        values: Sequence[TensorLike],
        out: Tensor | None = None,
        where: TensorLike = True,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """The public function in full, with NumPy's keywords."""
        name = self.name
        operands = as_operands(name, *values)
        if dtype is not None:
            operands = self._in_dtype(operands, DType(dtype))
        if where is True:
            return self(operands, (), out)
        if out is None:
            raise ValueError(f"{name}: where= needs out=, which holds the other elements")
        return assign_where(name, out, operands, where, self)

    def is_sensitive_to(self, number: int, x: Tensor) -> bool:
        """Whether an operand's elements can do harm where their results are not used.

        A derivative would get zero times their slope, which may be infinite.
        """
        return x._storage._trace is not None and x.dtype.kind in "fc"

    def _in_dtype(self, operands: Sequence[Any], dtype: DType) -> list[Any]:
        if self.result or self.typing is to_bool:  # then `dtype` is not that of the operands
            specs = [x._spec if isinstance(x, Tensor) else WEAK_SPECS[type(x)] for x in operands]
            if self.signature(specs)[2] is dtype:
                return list(operands)
        for x in operands:
            source = (
                x.dtype
                if isinstance(x, Tensor)
                else common_dtype([WEAK_SPECS[type(x)], scalar_spec(dtype)])
            )
            check_cast(self.name, source, dtype)
        if self.signature([scalar_spec(dtype)] * len(operands))[2] is not dtype:
            raise TypeError(f"{self.name}: cannot give a result of dtype {dtype}")
        return [convert(self.name, x, dtype) for x in operands]


def _choice_dtypes(specs: Sequence[Spec]) -> tuple[DType, ...]:
    dtype = common_dtype(specs[1:])
    return bool_, dtype, dtype


class _Choice(Elementwise):
    """Chooses among the elements of a storage dtype as bytes."""

    def make_plan(self, name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
        stored = [spec.dtype for spec in specs[1:] if spec.dtype in FOR_STORAGE]
        if not stored or common_dtype(specs[1:]) is not stored[0]:
            return super().make_plan(name, specs, out)
        dtype = stored[0]
        fits = out is not None and out.dtype is dtype
        as_bytes = [
            make_spec(name, uint8, spec.shape, spec.strides, spec.flags & ~WEAK)
            for spec in (*specs[1:], *([out] if out and fits else []))
        ]
        plan = super().make_plan(name, [specs[0], *as_bytes[:2]], as_bytes[2] if fits else None)
        result = plan.result
        plan.result = out if out and fits else make_spec(name, dtype, result.shape, result.strides)
        plan.scalar_dtypes = (bool_, dtype, dtype)
        return plan


choose: Elementwise = _Choice(
    "where", _choice_dtypes, None, lambda g, x: choose((x, g, 0)), lambda g, x: choose((x, 0, g))
)


def assign_where(
    name: str,
    target: Tensor,
    operands: Sequence[Any],
    mask: TensorLike,
    primitive: Elementwise | None = None,
) -> Tensor:
    """Writes the primitive's result, or else the one operand, wherever `mask` is true."""
    from strida._ops.slabs import write_by_slabs  # which is built on this module

    check_writable(name, spec_of_out(name, target))
    condition = as_mask(name, mask, target)
    shape = broadcast(name, [x.shape for x in operands if isinstance(x, Tensor)])
    if not broadcasts_to(shape, target.shape):
        raise ValueError(f"{name}: could not broadcast shape {shape} into shape {target.shape}")

    def write(target: Tensor, condition: Tensor, *operands: Any) -> None:
        value = primitive(operands) if primitive else operands[0]
        check_cast(name, value.dtype, target.dtype, "same_kind" if primitive else "unsafe")
        choose((condition, convert(name, value, target.dtype), target), (), target)

    in_one_piece = bool(choose.replacements or (primitive and primitive.replacements))
    operands = list(operands)
    for number, x in enumerate(operands):
        if primitive and isinstance(x, Tensor) and primitive.is_sensitive_to(number, x):
            operands[number], in_one_piece = choose((condition, x, 1)), True
    if in_one_piece:
        write(target, condition, *operands)
    else:
        write_by_slabs(write, target, (condition, *operands))
    return target


def as_mask(name: str, mask: TensorLike, x: Tensor) -> Tensor:
    """A `where` argument, which must be boolean and broadcast to `x`."""
    is_literal = isinstance(mask, (list, tuple, int))
    condition = convert(name, mask, bool_ if is_literal else None, x.device)
    if condition.dtype is not bool_:
        raise TypeError(f"{name}: where must be boolean, not {condition.dtype}")
    if not broadcasts_to(condition.shape, x.shape):
        raise ValueError(f"{name}: where has shape {condition.shape}, which does not fit {x.shape}")
    return condition


def _publish(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__module__ = "strida"
    function.__doc__ = doc
    return function


def unary(
    name: str,
    typing: Typing,
    doc: str,
    *partials: Partial,
    result: Callable[[DType], DType] | None = None,
    keeps: str = "",
    kind: type[Elementwise] = Elementwise,
) -> UnaryFunction:
    """Defines an elementwise primitive of one operand, and returns its public function."""
    primitive = kind(name, typing, *partials, result=result, keeps=keeps)
    plans = primitive.plans

    def function(
        x: TensorLike,
        /,
        out: Tensor | None = None,
        *,
        where: TensorLike = True,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        if where is True and dtype is None:
            result = run_cached(plans, (x,), (), out)
            if result is not None:
                return result
        return primitive.apply((x,), out, where, dtype)

    published: UnaryFunction = _publish(function, name, doc)
    return published


def binary(
    name: str,
    typing: Typing,
    doc: str,
    *partials: Partial,
    result: Callable[[DType], DType] | None = None,
    kind: type[Elementwise] = Elementwise,
) -> BinaryFunction:
    """Defines an elementwise primitive of two operands, and returns its public function."""
    primitive = kind(name, typing, *partials, result=result)
    plans = primitive.plans

    def function(
        x1: TensorLike,
        x2: TensorLike,
        /,
        out: Tensor | None = None,
        *,
        where: TensorLike = True,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        if where is True and dtype is None:
            result = run_cached(plans, (x1, x2), (), out)
            if result is not None:
                return result
        return primitive.apply((x1, x2), out, where, dtype)

    BINARY_FUNCTIONS.append(_publish(function, name, doc))
    return BINARY_FUNCTIONS[-1]


def primitive_of(function: BinaryFunction) -> Elementwise:
    """The primitive behind a public function."""
    primitive = PRIMITIVES[function.__name__]
    assert isinstance(primitive, Elementwise)
    return primitive
