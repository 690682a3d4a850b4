"""Random operands, drawn where errors peak."""

import numpy as np

from accuracy.functions import BINARY

SIMPLE_EXPONENTS = [2, 0.5, 3, -1, -0.5, -2, 1.5, 4, 1, 0]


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
        if name not in BINARY:
            found = [(x,) for x in unary_draws(rng, count, dtype)]
        else:
            found = list((pow_draws if name == "pow" else binary_draws)(rng, count, dtype))
        return [tuple(x.astype(dtype) for x in operands) for operands in found]
