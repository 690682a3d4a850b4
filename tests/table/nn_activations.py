"""References work in long double, from formulas that do not cancel in the tails."""

import numpy as np
import scipy.special

from support.arrays import FLOATS, extremes, is_inexact, sample
from table import Case, Row

LENGTHS = ((), 0, 1, 15, 17, 65, 2049)
PI = 4 * np.arctan(np.longdouble(1))
CUBIC = np.longdouble("0.044715")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def times(x, factor):
    """A factor that has vanished wins over an infinite `x`."""
    return np.where(np.isinf(x) & (factor == 0), np.copysign(0, x), x * factor)


def normal_density(x):
    return np.exp(-x * x / 2) / np.sqrt(2 * PI)


def normal_cdf(x):
    """A series of positive terms near 0, and Laplace's continued fraction further out."""
    t = np.abs(x)
    near, series, fraction = np.minimum(t, 2), np.ones_like(t), t
    for odd in range(81, 1, -2):
        series = series * near * near / odd + 1
    for k in range(160, 0, -1):
        fraction = t + k / fraction
    tail = np.where(t < 2, 0.5 - near * series * normal_density(near), normal_density(t) / fraction)
    return np.where(x < 0, tail, 1 - tail)


def gelu_gate(x):
    rate, cubic = map(x.dtype.type, (np.sqrt(8 / PI), CUBIC))
    return rate * x * (1 + cubic * x * x)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return times(x, sigmoid(gelu_gate(x)))
    return times(x, normal_cdf(x) if x.dtype == np.longdouble else scipy.special.ndtr(x))


def silu(x):
    return times(x, sigmoid(x))


def softplus(x, beta=1, threshold=20):
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def relu(x):
    return np.where(x < 0, 0, x).astype(x.dtype)


def leaky_relu(x, negative_slope=0.01):
    return np.where(x > 0, x, times(x, np.float64(negative_slope)))


def glu(x, axis=-1):
    value, gate = np.split(x, 2, axis)
    return value * sigmoid(gate)


def rounded(function):
    def reference(x, *args, **kwargs):
        wide = np.longdouble if x.itemsize == 8 else float
        found = np.asarray(function(x.astype(wide), *args, **kwargs))
        return found.astype(float).astype(x.dtype if is_inexact(x.dtype) else float)

    return reference


def activation(name, reference, ulp, *settings):
    """Each of the `settings` is a dict of keywords to try beside the defaults."""

    def cases(rng):
        for keywords in ({}, *settings):
            yield Case(sample(rng, (3, 5), "i8"), **keywords)
            for dtype in FLOATS:
                yield Case(extremes(dtype), **keywords)
                yield Case(sample(rng, (3, 2, 23), dtype), **keywords)
                yield Case(sample(rng, 70, dtype, -30, 30), **keywords)
        yield from (Case(sample(rng, n, dtype)) for n in LENGTHS for dtype in FLOATS[2:])

    def large(rng):
        for keywords in ({}, *settings[:1]):
            yield from (Case(sample(rng, (67, 173), dtype), **keywords) for dtype in FLOATS[1:3])

    return Row(f"nn.{name}", reference, cases, large, ulp=ulp)


def glu_cases(rng):
    for dtype in [*FLOATS, "i8"]:
        yield Case(sample(rng, (3, 74), dtype))
        yield from (Case(sample(rng, (4, 2, 6), dtype), axis) for axis in (0, 1, -1))
    yield from (Case(sample(rng, shape, "f4")) for shape in (2, (0, 4), (3, 0)))


def large_glu_cases(rng):
    return (Case(sample(rng, (134, 346), "f4"), axis) for axis in (0, 1))


ROWS = [
    activation("relu", relu, 0),
    activation("leaky_relu", rounded(leaky_relu), 1, {"negative_slope": -2}, {"negative_slope": 0}),
    activation("sigmoid", rounded(sigmoid), 2),
    activation("tanh", rounded(np.tanh), 2),
    activation("silu", rounded(silu), 2),
    activation("softplus", rounded(softplus), 3, {"beta": 2, "threshold": 5.1}, {"beta": -0.5}),
    activation("gelu", rounded(gelu), 5, {"approximate": "tanh"}),
    Row("nn.glu", rounded(glu), glu_cases, large_glu_cases, ulp=4),
]
