"""Exponentials, logarithms, and trigonometric and special functions."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._ops.arithmetic import rad2deg
from strida._ops.elementwise import binary, to_float, unary
from strida._ops.reinterpret import imag, real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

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

exp = unary("exp", to_float, "e to the power of each element.")
exp2 = unary("exp2", to_float, "2 to the power of each element.")
expm1 = unary("expm1", to_float, "`exp(x) - 1`, accurate near zero.")
log = unary("log", to_float, "The natural logarithm of each element.")
log2 = unary("log2", to_float, "The logarithm of each element to base 2.")
log10 = unary("log10", to_float, "The logarithm of each element to base 10.")
log1p = unary("log1p", to_float, "`log(1 + x)`, accurate near zero.")
logaddexp = binary("logaddexp", to_float, "`log(exp(x1) + exp(x2))`, without overflow on the way.")
cbrt = unary("cbrt", to_float, "The real cube root of each element.")
hypot = binary("hypot", to_float, "`sqrt(x1**2 + x2**2)`, without overflow on the way.")
erf = unary("erf", to_float, "The error function of each element.")

sin = unary("sin", to_float, "The sine of each element, in radians.")
cos = unary("cos", to_float, "The cosine of each element, in radians.")
tan = unary("tan", to_float, "The tangent of each element, in radians.")
asin = unary("asin", to_float, "The inverse sine of each element, in radians.")
acos = unary("acos", to_float, "The inverse cosine of each element, in radians.")
atan = unary("atan", to_float, "The inverse tangent of each element, in radians.")
atan2 = binary("atan2", to_float, "The angle of the point (x2, x1), from -pi to pi.")

sinh = unary("sinh", to_float, "The hyperbolic sine of each element.")
cosh = unary("cosh", to_float, "The hyperbolic cosine of each element.")
tanh = unary("tanh", to_float, "The hyperbolic tangent of each element.")
asinh = unary("asinh", to_float, "The inverse hyperbolic sine of each element.")
acosh = unary("acosh", to_float, "The inverse hyperbolic cosine of each element.")
atanh = unary("atanh", to_float, "The inverse hyperbolic tangent of each element.")


def angle(z: TensorLike, deg: bool = False) -> Tensor:
    """The angle of each element in the complex plane, from -pi to pi, or in degrees with `deg`."""
    z = as_tensor("angle", z)
    radians = atan2(imag(z), real(z)) if z.dtype.kind == "c" else atan2(0, z)
    return rad2deg(radians) if deg else radians
