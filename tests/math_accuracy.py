"""Measures the worst errors of the real math functions, on every instruction set of this CPU.

    python tests/math_accuracy.py [FUNCTION ...] [--stride N] [--between A B] [--samples N]

One-argument float32 functions get every `stride`-th bit pattern, so `--stride 1` is exhaustive.
All functions get random inputs, drawn where errors peak. The reference is NumPy in float64 for
float32, and in long double for float64. The exit status is 1 if anything is out of bounds.
"""

import argparse
import itertools
import sys

import numpy as np
import scipy.special

import strida as sd
from support.arrays import bits
from support.machine import ISAS, using_isa

LIMIT = 2
CHUNK = 1 << 16
UNARY = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "cbrt", "erf"),
]
BINARY = ["pow", "atan2", "hypot", "logaddexp"]
SIMPLE_EXPONENTS = [2, 0.5, 3, -1, -0.5, -2, 1.5, 4, 1, 0]


def erf(x):
    """SciPy has no long double version, so that one is summed from a series of positive terms."""
    if x.dtype != np.longdouble:
        return scipy.special.erf(x)
    x = np.clip(x, -7, 7)
    total, ratio = np.ones_like(x), 2 * x * x
    for odd in range(301, 1, -2):
        total = total * ratio / odd + 1
    return total * x * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


def reference(name, *operands):
    wide = np.float64 if operands[0].dtype == np.float32 else np.longdouble
    with np.errstate(all="ignore"):
        return (erf if name == "erf" else getattr(np, name))(*(x.astype(wide) for x in operands))


def unit_of(name, operands, exact):
    """The last place that errors are measured in."""
    limits, size = np.finfo(operands[0].dtype), np.abs(exact)
    if name == "logaddexp":  # the result may cancel to nothing
        size = np.fmax(size, np.abs(np.maximum(*operands)))
    exponent = np.frexp(np.clip(size, limits.tiny, limits.max))[1]
    return np.ldexp(exact.dtype.type(limits.eps), exponent - 1)


def errors(found, exact, unit):
    """In ULP. A wrong sign, or a wrong NaN, counts as infinite."""
    with np.errstate(all="ignore"):
        beyond = 2 * exact.dtype.type(2.0 ** (np.finfo(found.dtype).maxexp - 1))
        gap = np.clip(found.astype(exact.dtype), -beyond, beyond) - np.clip(exact, -beyond, beyond)
        error = (np.abs(gap) / unit).astype(float)
    error[(gap == 0) & (np.signbit(found) != np.signbit(exact))] = np.inf
    error[np.isnan(error) | (np.isinf(exact) & np.isfinite(found))] = np.inf
    error[np.isnan(found) & np.isnan(exact)] = 0
    return error


def any_bits(rng, count, dtype):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def sizes_between(rng, count, low, high):
    """Either sign, with the binary logarithm of the size uniform in [low, high]."""
    return np.exp2(rng.uniform(low, high, count)) * rng.choice([-1, 1], count)


def unary_draws(rng, count, dtype):
    limits = np.finfo(dtype)
    yield any_bits(rng, count, dtype)
    yield any_bits(rng, count, dtype) % (4 * limits.tiny)
    for reach in (0.6, 1.2, 7, limits.maxexp + limits.nmant + 2):
        yield rng.uniform(-reach, reach, count)
    yield sizes_between(rng, count, -limits.nmant - 4, 0)
    yield sizes_between(rng, count, -3, 40)
    yield rng.choice([-1, 1], count) + sizes_between(rng, count, -limits.nmant, 0)
    yield np.rint(sizes_between(rng, count, 0, 40)) * (np.pi / 2)


def pow_draws(rng, count, dtype):
    limits = np.finfo(dtype)
    anything = any_bits(rng, count, dtype)
    near_one = 1 + sizes_between(rng, count, -limits.nmant, -1)
    for base in (anything, near_one, rng.uniform(0.9, 1.1, count), rng.uniform(0, 4, count)):
        base = np.abs(base).astype(dtype)
        doublings = rng.uniform(limits.minexp - limits.nmant - 2, limits.maxexp + 1, count)
        yield base, doublings / np.log2(base)
    yield rng.uniform(-9, 9, count), rng.integers(-40, 40, count)
    for base in (anything, rng.uniform(-4, 4, count)):
        yield base, rng.choice(SIMPLE_EXPONENTS, count)


def binary_draws(rng, count, dtype):
    yield any_bits(rng, count, dtype), any_bits(rng, count, dtype)
    for first in unary_draws(rng, count, dtype):
        yield first, first * sizes_between(rng, count, -2, 2)
    yield 1 + sizes_between(rng, count, -9, -1), 1 + sizes_between(rng, count, -9, -1)
    yield np.finfo(dtype).max * rng.uniform(-1, 1, (2, count))
    yield sizes_between(rng, count, -60, 0), rng.uniform(-50, 5, count)
    yield sizes_between(rng, count, -8, 1), rng.uniform(-4, 1, count)


def draws(name, rng, count, dtype):
    """Tuples of operands, `count` elements each."""
    with np.errstate(all="ignore"):
        if name in UNARY:
            found = [(x,) for x in unary_draws(rng, count, dtype)]
        else:
            found = list((pow_draws if name == "pow" else binary_draws)(rng, count, dtype))
        return [tuple(x.astype(dtype) for x in operands) for operands in found]


def bit_patterns(stride, between=None):
    """Float32 values: of all there are, or of those between two of one sign."""
    first, last = sorted(np.array(between, "f4").view("u4").tolist()) if between else (0, 2**32 - 1)
    for start in range(first, last + 1, stride * CHUNK):
        stop = min(start + stride * CHUNK, last + 1)
        yield (np.arange(start, stop, stride, np.int64).astype(np.uint32).view(np.float32),)


def worst_errors(name, batches):
    """(error, operands) with FMA and without. The builds with FMA must agree in every bit."""
    worst = {}
    for operands in batches:
        exact = reference(name, *operands)
        with np.errstate(all="ignore"):
            unit = unit_of(name, operands, exact)
        results = {}
        for isa in ISAS:
            with using_isa(isa):
                found = getattr(sd, name)(*map(sd.asarray, operands)).numpy()
            first = results.setdefault("generic" if isa == "generic" else "fma", found)
            assert first is found or bits(first) == bits(found), f"{name} differs on {isa}"
        for build, found in results.items():
            error = errors(found, exact, unit)
            at = error.argmax()
            peak = error[at], [float(x[at]).hex() for x in operands]
            worst[build] = max(worst.get(build, peak), peak)
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", default=UNARY + BINARY)
    parser.add_argument("--stride", type=int, default=1021)
    parser.add_argument("--between", type=float, nargs=2, help="limits the stride to an interval")
    parser.add_argument("--samples", type=int, default=1 << 16, help="for each kind of input")
    parser.add_argument("--dtype", choices=["float32", "float64"])
    options = parser.parse_args()
    dtypes = [options.dtype] if options.dtype else ["float32", "float64"]
    failed = False
    for name, dtype in itertools.product(options.functions, dtypes):
        rng = np.random.default_rng(0)
        batches = itertools.chain.from_iterable(
            draws(name, rng, min(CHUNK, options.samples - done), dtype)
            for done in range(0, options.samples, CHUNK)
        )
        if name in UNARY and dtype == "float32":
            batches = itertools.chain(batches, bit_patterns(options.stride, options.between))
        worst = worst_errors(name, batches)
        failed |= any(error > LIMIT for error, _ in worst.values())
        cells = (f"{build} {error:.3f} at {', '.join(at)}" for build, (error, at) in worst.items())
        print(f"{name:10}{dtype}", *(f"{cell:42}" for cell in cells), sep="  ", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
