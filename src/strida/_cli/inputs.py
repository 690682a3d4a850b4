"""Turns an `Input` into the same values in any library, by exact arithmetic on random bytes."""

from functools import lru_cache
from math import prod
from random import Random
from typing import Any

from strida._cli.case import Input

_PERIOD = 4_194_301  # words after which long inputs repeat; a prime, so that rows still differ


def _converted(xp: Any, x: Any, dtype: str) -> Any:
    return xp.asarray(x, dtype=getattr(xp, dtype))


# Neighbouring cases share their inputs, which take far longer to make than to use.
@lru_cache(maxsize=6)
def _values(xp: Any, seed: str, count: int, dtype: str, low: float, high: float) -> Any:
    noise = bytearray(Random(seed).randbytes(4 * min(count, _PERIOD)))
    noise *= -(-count // _PERIOD)
    words = xp.frombuffer(noise, dtype=xp.int32, count=count)
    if dtype == "bool":
        return words < 0
    if dtype == "int64":
        return _converted(xp, words & 0x7FFFFFFF, dtype) % int(high - low) + int(low)
    if dtype.endswith("16"):
        return _converted(xp, _values(xp, seed, count, "float32", low, high), dtype)
    values = _converted(xp, words, dtype)
    values *= (high - low) / 2**32
    values += (high + low) / 2
    return values


def make_input(xp: Any, name: str, wanted: Input) -> Any:
    """A dense tensor in the library's own memory. Inputs of different names are independent."""
    size = prod(wanted.shape)
    count = 1 << (size - 1).bit_length()
    values = _values(xp, name, count, wanted.dtype, wanted.low, wanted.high)
    return values[:size].reshape(wanted.shape)
