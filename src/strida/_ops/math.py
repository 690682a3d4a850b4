"""Exponentials, logarithms, and trigonometric and special functions."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.primitive import deliver
from strida._ops.arithmetic import rad2deg, sqrt
from strida._ops.elementwise import binary, choose, to_float, unary
from strida._ops.partials import ranged
from strida._ops.reinterpret import imag, real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import TensorLike, UnaryFunction

__all__ = [
    "acos",
    "acosh",
    "angle",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cbrt",
    "cos",
    "cosh",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "sin",
    "sinh",
    "tan",
    "tanh",
]

_LN2, _LN10, _TWO_BY_ROOT_PI = 0.6931471805599453, 2.302585092994046, 1.1283791670955126


def _weight(own: Any, other: Any) -> Tensor:
    """`exp(own) / (exp(own) + exp(other))`, which is a half for two equal infinities too."""
    gap = other - own
    return exp(-logaddexp(0, choose(((gap != gap) & (own == other), 0, gap))))


def _unless_zero(length: Tensor) -> Tensor:
    """A divisor that makes the derivative at the origin 0."""
    return choose((length == 0, float("inf"), length))


def _by_square(x: Any, y: Any) -> Any:
    """`x / (x**2 + y**2)`."""
    divisor = _unless_zero(hypot(ranged(x), ranged(y)))
    return x / divisor / divisor


exp = unary("exp", to_float, "e to the power of each element.", lambda g, out: g * out)
exp2 = unary("exp2", to_float, "2 to the power of each element.", lambda g, out: g * (out * _LN2))
expm1 = unary("expm1", to_float, "`exp(x) - 1`, accurate near zero.", lambda g, x: g * exp(x))
log = unary("log", to_float, "The natural logarithm of each element.", lambda g, x: g / x)
log2 = unary(
    "log2", to_float, "The logarithm of each element to base 2.", lambda g, x: g / (x * _LN2)
)
log10 = unary(
    "log10", to_float, "The logarithm of each element to base 10.", lambda g, x: g / _LN10 / x
)
log1p = unary("log1p", to_float, "`log(1 + x)`, accurate near zero.", lambda g, x: g / (1 + x))
logaddexp = binary(
    "logaddexp",
    to_float,
    "`log(exp(x1) + exp(x2))`, without overflow on the way.",
    lambda g, x, y: g * _weight(x, y),
    lambda g, x, y: g * _weight(y, x),
)
cbrt = unary(
    "cbrt", to_float, "The real cube root of each element.", lambda g, out: g / (3 * out * out)
)
hypot = binary(
    "hypot",
    to_float,
    "`sqrt(x1**2 + x2**2)`, without overflow on the way.",
    lambda g, x, out: g * (x / _unless_zero(out)),
    lambda g, y, out: g * (y / _unless_zero(out)),
)
erf = unary(
    "erf",
    to_float,
    "The error function of each element.",
    lambda g, x: g * _TWO_BY_ROOT_PI * exp(-x * x),
)

sin = unary("sin", to_float, "The sine of each element, in radians.", lambda g, x: g * cos(x))
cos: UnaryFunction = unary(
    "cos", to_float, "The cosine of each element, in radians.", lambda g, x: -g * sin(x)
)
tan = unary(
    "tan", to_float, "The tangent of each element, in radians.", lambda g, out: g * (1 + out * out)
)
asin = unary(
    "asin",
    to_float,
    "The inverse sine of each element, in radians.",
    lambda g, x: g / sqrt((1 - x) * (1 + x)),
)
acos = unary(
    "acos",
    to_float,
    "The inverse cosine of each element, in radians.",
    lambda g, x: -g / sqrt((1 - x) * (1 + x)),
)
atan = unary(
    "atan",
    to_float,
    "The inverse tangent of each element, in radians.",
    lambda g, x: g / (1 + ranged(x) * x),
)
atan2 = binary(
    "atan2",
    to_float,
    "The angle of the point (x2, x1), from -pi to pi.",
    lambda g, x, y: g * _by_square(y, x),
    lambda g, x, y: -g * _by_square(x, y),
)

sinh = unary("sinh", to_float, "The hyperbolic sine of each element.", lambda g, x: g * cosh(x))
cosh: UnaryFunction = unary(
    "cosh", to_float, "The hyperbolic cosine of each element.", lambda g, x: g * sinh(x)
)
tanh = unary(
    "tanh", to_float, "The hyperbolic tangent of each element.", lambda g, out: g * (1 - out * out)
)
asinh = unary(
    "asinh",
    to_float,
    "The inverse hyperbolic sine of each element.",
    lambda g, x: g / (sqrt(1 + x * x) if x.dtype.kind == "c" else hypot(x, 1)),
)
acosh = unary(
    "acosh",
    to_float,
    "The inverse hyperbolic cosine of each element.",
    lambda g, x: g / sqrt(x - 1) / sqrt(x + 1),
)
atanh = unary(
    "atanh",
    to_float,
    "The inverse hyperbolic tangent of each element.",
    lambda g, x: g / ((1 - x) * (1 + x)),
)


def angle(z: TensorLike, deg: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The angle of each element in the complex plane, from -pi to pi, or in degrees with `deg`."""
    z = as_tensor("angle", z)
    radians = atan2(imag(z), real(z)) if z.dtype.kind == "c" else atan2(0, z)
    return deliver("angle", rad2deg(radians) if deg else radians, out)
