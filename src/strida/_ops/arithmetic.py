"""Arithmetic and rounding."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import float64, real_dtype, work_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import PRIMITIVES, check_delivery, deliver
from strida._core.promotion import check_computable, common_dtype, promote
from strida._core.shapes import as_int
from strida._core.spec import WEAK, scalar_spec
from strida._core.tensor import Tensor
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
from strida._ops.partials import ranged, unchanged

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._types import BinaryFunction, TensorLike, UnaryFunction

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

_PI = 3.141592653589793
_NONNEGATIVE = Kernel("nonnegative")


class _Power(Elementwise):
    """Checks integer exponents before anything is written."""

    def is_sensitive_to(self, number: int, x: Tensor) -> bool:
        return (number == 1 and x.dtype.kind == "i") or super().is_sensitive_to(number, x)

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


def _by_modulus(g: Tensor, x: Any, y: Any, out: Tensor) -> Tensor:
    return -g * rint((x - ranged(out)) / y)


def _by_base(g: Tensor, x: Tensor, y: Any) -> Any:
    """`y * x ** (y - 1)`, which is 0 for `y = 0` also where the power is infinite."""
    if not isinstance(y, Tensor):
        if y in (0, 1):
            return g if y else None
        return g * (y * (x if y == 2 else ranged(x) ** (y - 1)))
    y = ranged(convert("pow", y, promote(x.dtype, y.dtype)))
    is_steep = ~isfinite(divide(1, x, dtype=y.dtype))
    return g * (y * x ** choose(((y == 0) & is_steep, 1, y - 1)))


def _by_exponent(g: Tensor, x: Any, out: Tensor) -> Tensor:
    """`out * log(x)`, which is 0 where `x` is."""
    base = convert("pow", x, out.dtype, out.device)
    return g * (out * PRIMITIVES["log"]((choose((base == 0, 1, base)),)))


def _share(g: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    """The part of `g` for one side of a maximum or minimum: half of it at a tie."""
    return choose((loses, 0, choose((ties, g * 0.5, g))))


def _turn(g: Tensor, x: Tensor, out: Tensor) -> Tensor | None:
    """How the sign of a complex number changes: only what is at right angles to it counts."""
    if x.dtype.kind != "c":
        return None
    return (g - out * (out.conj() * g).real) / choose((x == 0, float("inf"), abs(x)))


_BY_WINNER = (
    lambda g, x, y, out: _share(g, out != x, x == y),
    lambda g, x, y, out: _share(g, out != y, x == y),
)

add = binary("add", common_dtype, "The sum of each pair of elements.", unchanged, unchanged)
subtract = binary(
    "subtract", common_dtype, "The difference of each pair of elements.", unchanged, lambda g: -g
)
multiply = binary(
    "multiply",
    common_dtype,
    "The product of each pair of elements.",
    lambda g, y: g * y,
    lambda g, x: g * x,
)
divide = binary(
    "divide",
    to_quotient,
    "The quotient of each pair; integers give float64.",
    lambda g, y: g / y,
    lambda g, y, out: -g * (ranged(out) / y),
)
floor_divide = binary(
    "floor_divide", to_number, "The quotient, rounded down; 0 for an integer over 0.", None, None
)
trunc_divide = binary("trunc_divide", to_number, "The quotient, rounded towards zero.", None, None)
remainder = binary(
    "remainder",
    to_number,
    "What `floor_divide` leaves, with the sign of `x2`.",
    unchanged,
    _by_modulus,
)
fmod = binary(
    "fmod", to_number, "What `trunc_divide` leaves, with the sign of `x1`.", unchanged, _by_modulus
)
pow = binary(
    "pow", to_number, "Each element of `x1` to the power `x2`.", _by_base, _by_exponent, kind=_Power
)
maximum = binary(
    "maximum",
    common_dtype,
    "The larger of each pair; NaN if either is.",
    lambda g, x, y: _share(g, x < y, x == y),
    lambda g, x, y: _share(g, y < x, x == y),
)
minimum = binary(
    "minimum",
    common_dtype,
    "The smaller of each pair; NaN if either is.",
    lambda g, x, y: _share(g, x > y, x == y),
    lambda g, x, y: _share(g, y > x, x == y),
)
fmax = binary("fmax", common_dtype, "The larger of each pair; NaN only if both are.", *_BY_WINNER)
fmin = binary("fmin", common_dtype, "The smaller of each pair; NaN only if both are.", *_BY_WINNER)
copysign: BinaryFunction = binary(
    "copysign",
    to_float,
    "The magnitude of `x1` with the sign of `x2`.",
    lambda g, x, out: g * sign(x) * copysign(1, out),
    None,
)
nextafter = binary(
    "nextafter", to_float, "The next float after `x1` in the direction of `x2`.", unchanged, None
)

negative = unary("negative", common_dtype, "The negative of each element.", lambda g: -g)
positive = unary("positive", common_dtype, "A copy of a numeric tensor.", unchanged, keeps="iufc")
abs = unary(
    "abs",
    common_dtype,
    "The magnitude of each element.",
    (lambda g, x: (g.conj() * sign(x)).real, lambda g, x: g * sign(x)),
    result=real_dtype,
    keeps="bu",
)
sign: UnaryFunction = unary(
    "sign",
    common_dtype,
    "-1, 0 or 1 for each element; `x / abs(x)` for complex ones.",
    (_turn, _turn),
)
square = unary("square", to_number, "The square of each element.", lambda g, x: g * (2 * x))
sqrt = unary(
    "sqrt", to_float, "The principal square root of each element.", lambda g, out: g / (2 * out)
)
reciprocal = unary(
    "reciprocal", to_number, "`1 / x`, which truncates for integers.", lambda g, out: -g * out * out
)
conj = unary(
    "conj",
    to_number,
    "The complex conjugate of each element.",
    (lambda g: g.conj(), lambda g: g.conj()),
    keeps="iuf",
)
floor = unary("floor", common_dtype, "Each element, rounded down.", None, keeps="biu")
ceil = unary("ceil", common_dtype, "Each element, rounded up.", None, keeps="biu")
trunc = unary("trunc", common_dtype, "Each element, rounded towards zero.", None, keeps="biu")
rint = unary("rint", to_float, "Each element as the nearest whole float, ties to even.", None)
deg2rad = unary("deg2rad", to_float, "Degrees as radians.", lambda g: g * (_PI / 180))
rad2deg = unary("rad2deg", to_float, "Radians as degrees.", lambda g: g * (180 / _PI))


_round_right = Elementwise("round_right", common_dtype, None, None, listed=False)
_round_left = Elementwise("round_left", common_dtype, None, None, listed=False)


def divmod(
    x1: TensorLike, x2: TensorLike, /, out: tuple[Tensor | None, Tensor | None] = (None, None)
) -> tuple[Tensor, Tensor]:
    """`floor_divide` and `remainder` of each pair of elements."""
    if not isinstance(out, (tuple, list)) or len(out) != 2:
        raise TypeError(f"divmod: out must be a pair of tensors, not {out!r}")
    quotient, rest = floor_divide(x1, x2), remainder(x1, x2)
    first, second = out
    if second is not None:
        check_delivery("divmod", rest, second)
    return deliver("divmod", quotient, first), deliver("divmod", rest, second)


def round(x: TensorLike, /, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element, rounded to `decimals` places (negative: left of the point), ties to even."""
    x = as_tensor("round", x)
    check_computable("round", (x._spec,))
    places = as_int("round", decimals, "decimals")
    if x.dtype.kind in "iu" and places >= 0:
        return positive(x, out)
    if places == 0:
        return rint(x, out)
    if x.dtype.kind == "b":
        raise TypeError("round: decimals are not defined for bool")
    work = convert("round", x, float64 if x.dtype.kind in "iu" else work_dtype(x.dtype))
    scale = 10.0 ** min(max(places, -places), 308)
    rounded = (_round_right if places > 0 else _round_left)((work, scale))
    return deliver("round", convert("round", rounded, x.dtype), out)
