"""Arithmetic and rounding."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import float64, real_dtype, work_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import deliver
from strida._core.promotion import common_dtype
from strida._core.shapes import as_int
from strida._core.spec import WEAK, scalar_spec
from strida._ops.elementwise import (
    Elementwise,
    binary,
    choose,
    to_float,
    to_number,
    to_quotient,
    unary,
)
from strida._ops.logic import isfinite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = [
    "abs",
    "add",
    "ceil",
    "conj",
    "copysign",
    "deg2rad",
    "divide",
    "divmod",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "positive",
    "pow",
    "rad2deg",
    "reciprocal",
    "remainder",
    "rint",
    "round",
    "sign",
    "sqrt",
    "square",
    "subtract",
    "trunc",
    "trunc_divide",
]

_NONNEGATIVE = Kernel("nonnegative")


class _Power(Elementwise):
    """Checks integer exponents before anything is written."""

    def make_plan(self, name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
        plan = super().make_plan(name, specs, out)
        dtype, exponent = plan.scalar_dtypes[1], specs[1]
        if dtype.kind != "i" or exponent.dtype.kind != "i" or not plan.result.size:
            return plan
        check = Launch(
            name, _NONNEGATIVE, [scalar_spec(dtype) if exponent.flags & WEAK else exponent]
        )
        message = f"{name}: integers to negative integer powers are not allowed; use a float base"
        steps = [(check, ((2, 0),)), *plan.steps]
        return Plan(plan.result, steps, plan.scalar_dtypes, lambda operands: ValueError(message))


add = binary("add", common_dtype, "The sum of each pair of elements.")
subtract = binary("subtract", common_dtype, "The difference of each pair of elements.")
multiply = binary("multiply", common_dtype, "The product of each pair of elements.")
divide = binary("divide", to_quotient, "The quotient of each pair; integers give float64.")
floor_divide = binary(
    "floor_divide", to_number, "The quotient, rounded down; 0 for an integer over 0."
)
trunc_divide = binary("trunc_divide", to_number, "The quotient, rounded towards zero.")
remainder = binary("remainder", to_number, "What `floor_divide` leaves, with the sign of `x2`.")
fmod = binary("fmod", to_number, "What `trunc_divide` leaves, with the sign of `x1`.")
pow = binary("pow", to_number, "Each element of `x1` to the power `x2`.", kind=_Power)
maximum = binary("maximum", common_dtype, "The larger of each pair; NaN if either is.")
minimum = binary("minimum", common_dtype, "The smaller of each pair; NaN if either is.")
fmax = binary("fmax", common_dtype, "The larger of each pair; NaN only if both are.")
fmin = binary("fmin", common_dtype, "The smaller of each pair; NaN only if both are.")
copysign = binary("copysign", to_float, "The magnitude of `x1` with the sign of `x2`.")
nextafter = binary("nextafter", to_float, "The next float after `x1` in the direction of `x2`.")

negative = unary("negative", common_dtype, "The negative of each element.")
positive = unary("positive", common_dtype, "A copy of a numeric tensor.", keeps="iufc")
abs = unary("abs", common_dtype, "The magnitude of each element.", result=real_dtype, keeps="bu")
sign = unary("sign", common_dtype, "-1, 0 or 1 for each element; `x / abs(x)` for complex ones.")
square = unary("square", to_number, "The square of each element.")
sqrt = unary("sqrt", to_float, "The principal square root of each element.")
reciprocal = unary("reciprocal", to_number, "`1 / x`, which truncates for integers.")
conj = unary("conj", to_number, "The complex conjugate of each element.", keeps="iuf")
floor = unary("floor", common_dtype, "Each element, rounded down.", keeps="biu")
ceil = unary("ceil", common_dtype, "Each element, rounded up.", keeps="biu")
trunc = unary("trunc", common_dtype, "Each element, rounded towards zero.", keeps="biu")
rint = unary("rint", to_float, "Each element as the nearest whole float, ties to even.")
deg2rad = unary("deg2rad", to_float, "Degrees as radians.")
rad2deg = unary("rad2deg", to_float, "Radians as degrees.")


def divmod(
    x1: TensorLike, x2: TensorLike, /, out: tuple[Tensor | None, Tensor | None] = (None, None)
) -> tuple[Tensor, Tensor]:
    """`floor_divide` and `remainder` of each pair of elements."""
    quotient, rest = floor_divide(x1, x2), remainder(x1, x2)
    first, second = out
    return deliver("divmod", quotient, first), deliver("divmod", rest, second)


def round(x: TensorLike, /, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element, rounded to `decimals` places (negative: left of the point), ties to even."""
    x = as_tensor("round", x)
    places = as_int("round", decimals, "decimals")
    if x.dtype.kind in "iu" and places >= 0:
        return positive(x, out)
    if places == 0:
        return rint(x, out)
    if x.dtype.kind == "b":
        raise TypeError("round: decimals are not defined for bool")
    work = convert("round", x, float64 if x.dtype.kind in "iu" else work_dtype(x.dtype))
    scale = 10.0 ** min(max(places, -places), 308)
    if places > 0:
        scaled = multiply(work, scale)
        # What overflows when scaled has no digits that far right.
        rounded = choose((isfinite(scaled), divide(rint(scaled), scale), work))
    else:
        steps = rint(divide(work, scale))
        rounded = choose((steps, multiply(steps, scale), steps))  # 0 * inf would be NaN
    return deliver("round", convert("round", rounded, x.dtype), out)
