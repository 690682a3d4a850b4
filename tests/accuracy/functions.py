"""The functions that are measured, each with its limit and its references."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np
import scipy.special

import strida as sd
from strida import nn
from table import nn_activations as activations

INF, ODD, EVEN = np.inf, 1 << 31, 0


class Function(NamedTuple):
    call: Callable
    wide: Callable  # the reference in float64 or long double
    exact: Callable  # and in mpmath
    limit: float = 2
    mirror: int | None = None  # the bits that should change in a float32 result with x's sign
    # Beyond these, the float32 result cannot change: it is NaN, or has reached its limit.
    varies: tuple[float, float] = (-INF, INF)


def erf(x):
    """SciPy has no long double version, so that one is summed from a series of positive terms."""
    if x.dtype != np.longdouble:
        return scipy.special.erf(x)
    x = np.clip(x, -7, 7)
    total, ratio = np.ones_like(x), 2 * x * x
    for odd in range(301, 1, -2):
        total = total * ratio / odd + 1
    return total * x * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


def sigmoid(x):
    return 1 / (1 + np.exp(-np.minimum(x, 99)))


def softplus(x):
    return np.where(x > 20, x, np.log1p(np.exp(np.minimum(x, 20))))


def gated(gate):
    """`x * gate(x)`. The gate is 0 or 1 long before these limits, and slow far beyond them."""
    return lambda x: np.maximum(x, -999) * gate(np.clip(x, -999, 999))


def normal_cdf(x):
    return activations.normal_cdf(x) if x.dtype == np.longdouble else scipy.special.ndtr(x)


def exact_logaddexp(a, b):
    return max(a, b) + mpmath.log1p(mpmath.exp(-min(abs(a - b), 9999)))


def exact_sigmoid(x):
    return 1 / (1 + mpmath.exp(-min(x, 9999)))


def exact_gelu_tanh(x):
    return x * exact_sigmoid(mpmath.sqrt(8 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3))


def named(name, exact=None, **facts):
    wide = erf if name == "erf" else getattr(np, name)
    return name, Function(getattr(sd, name), wide, exact or getattr(mpmath, name), **facts)


FAR, POSITIVE, UNIT = (-200, 200), (0, INF), (-1, 1)

UNARY = dict(
    [
        named("exp", varies=FAR),
        named("exp2", lambda x: 2**x, varies=FAR),
        named("expm1", varies=FAR),
        named("log", varies=POSITIVE),
        named("log2", lambda x: mpmath.log(x, 2), varies=POSITIVE),
        named("log10", varies=POSITIVE),
        named("log1p", varies=(-1, INF)),
        named("sin", mirror=ODD),
        named("cos", mirror=EVEN),
        named("tan", mirror=ODD),
        named("asin", mirror=ODD, varies=UNIT),
        named("acos", varies=UNIT),
        named("atan", mirror=ODD),
        named("sinh", mirror=ODD, varies=FAR),
        named("cosh", mirror=EVEN, varies=FAR),
        named("tanh", mirror=ODD, varies=FAR),
        named("asinh", mirror=ODD),
        named("acosh", varies=(1, INF)),
        named("atanh", mirror=ODD, varies=UNIT),
        named("cbrt", lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)), mirror=ODD),
        named("erf", mirror=ODD, varies=FAR),
    ]
)
BINARY = dict(
    [
        named("pow", mpmath.power),
        named("atan2"),
        named("hypot"),
        named("logaddexp", exact_logaddexp),
    ]
)
ARITHMETIC = dict(
    [
        named("sqrt", limit=0.5, varies=POSITIVE),
        named("reciprocal", lambda x: 1 / x, limit=0.5, mirror=ODD),
        named("square", lambda x: x * x, limit=0.5, mirror=EVEN),
        named("deg2rad", mpmath.radians, mirror=ODD),
        named("rad2deg", mpmath.degrees, mirror=ODD),
        named("floor", limit=0.5),
        named("ceil", limit=0.5),
        named("trunc", int, limit=0.5, mirror=ODD),
        named("rint", mpmath.nint, limit=0.5, mirror=ODD),
    ]
)
RAMP = (-200, INF)
ACTIVATIONS = {
    "nn.sigmoid": Function(nn.sigmoid, sigmoid, exact_sigmoid, varies=FAR),
    "nn.softplus": Function(
        nn.softplus,
        softplus,
        lambda x: x if x > 20 else mpmath.log1p(mpmath.exp(x)),
        varies=RAMP,
    ),
    "nn.silu": Function(nn.silu, gated(sigmoid), lambda x: x * exact_sigmoid(x), varies=RAMP),
    "nn.gelu": Function(
        nn.gelu, gated(normal_cdf), lambda x: x * mpmath.ncdf(min(x, 99)), 5, varies=RAMP
    ),
    "nn.gelu/tanh": Function(
        functools.partial(nn.gelu, approximate="tanh"),
        gated(lambda x: sigmoid(activations.gelu_gate(x))),
        exact_gelu_tanh,
        5,
        varies=RAMP,
    ),
}
FUNCTIONS = UNARY | BINARY | ARITHMETIC | ACTIVATIONS


def reference(name, *operands):
    wide = np.float64 if operands[0].dtype == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        return FUNCTIONS[name].wide(*(x.astype(wide) for x in operands))
