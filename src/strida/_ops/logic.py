"""Comparisons, tests, and logical and bitwise operations."""

from __future__ import annotations

from strida._core.dtype import bool_
from strida._core.plan import Plan
from strida._core.promotion import common_dtype
from strida._core.spec import scalar_spec
from strida._core.tensor import Tensor
from strida._ops.elementwise import (
    Elementwise,
    binary,
    boolean,
    primitive_of,
    to_bool,
    to_comparable,
    to_float,
    to_number,
    unary,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._types import BinaryFunction, Operand, UnaryFunction

__all__ = [
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "equal",
    "greater",
    "greater_equal",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
    "signbit",
]


class _Comparison(Elementwise):
    """Compares integer tensors with Python integers of any size, as NumPy does."""

    def __call__(
        self, operands: Sequence[Operand], params: tuple[Any, ...] = (), out: Tensor | None = None
    ) -> Tensor:
        try:
            return super().__call__(operands, params, out)
        except OverflowError:
            if not any(isinstance(x, Tensor) and x.dtype.kind in "biu" for x in operands):
                raise
        # The scalar is beyond every element, and so is the infinity on its side.
        beyond = [float("inf" if x > 0 else "-inf") if type(x) is int else x for x in operands]
        return super().__call__(beyond, params, out)


class _Classification(Elementwise):
    """All integers give the same answer, so one byte is compared with itself, and broadcast."""

    def make_plan(self, name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
        plan, (x,) = super().make_plan(name, specs, out), specs
        if x.dtype.kind not in "biu" or not x.size or not x.ndim or out is not None:
            return plan
        same = primitive_of(equal if name == "isfinite" else not_equal)
        ((launch, _),) = same.make_plan(name, [scalar_spec(bool_)] * 2, plan.result).steps
        return Plan(plan.result, [(launch, ((0, 0), (1, 0), (1, 0)))])


def _classification(name: str, doc: str) -> UnaryFunction:
    return unary(name, to_float, doc, result=boolean, kind=_Classification)


def _comparison(name: str, symbol: str) -> BinaryFunction:
    doc = f"Whether `x1 {symbol} x2`, for each pair of elements."
    return binary(name, to_comparable, doc, result=boolean, kind=_Comparison)


equal = _comparison("equal", "==")
not_equal = _comparison("not_equal", "!=")
less = _comparison("less", "<")
less_equal = _comparison("less_equal", "<=")
greater = _comparison("greater", ">")
greater_equal = _comparison("greater_equal", ">=")

isnan = _classification("isnan", "Whether each element is NaN.")
isinf = _classification("isinf", "Whether each element is infinite.")
isfinite = _classification("isfinite", "Whether each element is neither infinite nor NaN.")
signbit = unary("signbit", to_float, "Whether each element's sign bit is set.", result=boolean)

logical_not = unary("logical_not", to_bool, "Whether each element is zero.")
logical_and = binary("logical_and", to_bool, "Whether both elements of each pair are nonzero.")
logical_or = binary("logical_or", to_bool, "Whether either element of each pair is nonzero.")
logical_xor = binary("logical_xor", to_bool, "Whether just one element of each pair is nonzero.")

bitwise_invert = unary(
    "bitwise_invert", common_dtype, "Each integer or boolean with its bits flipped."
)
bitwise_and = binary("bitwise_and", common_dtype, "The bits that are set in both of each pair.")
bitwise_or = binary("bitwise_or", common_dtype, "The bits that are set in either of each pair.")
bitwise_xor = binary("bitwise_xor", common_dtype, "The bits that are set in just one of each pair.")
bitwise_left_shift = binary("bitwise_left_shift", to_number, "`x1` shifted left by `x2` bits.")
bitwise_right_shift = binary(
    "bitwise_right_shift", to_number, "`x1` shifted right by `x2` bits, keeping its sign."
)
