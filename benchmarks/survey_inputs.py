"""The variables that the survey's statements use, in each dtype and layout."""

from functools import cache
from zlib import crc32

import numpy as np

# A dtype and a layout. The first is for the statements that no variant would change.
VARIANTS = (
    "float64",
    "float64/stepped",
    "float64/reversed",
    "float64/transposed",
    "float32",
    "float32/stepped",
    "int64",
    "int32/stepped",
    "int8",
    "bool",
    "float16",
    "complex128",
)


class Inputs:
    """Makes variables as NumPy arrays. Matrices have `side` rows, and vectors as many elements."""

    def __init__(self, side):
        n, order = side * side, max(side // 5, 4)
        self.numbers = {"side": side, "n": n}
        self.recipes = {
            # In the variant's dtype
            **dict.fromkeys("xyw", (_signed, (n,))),  # `w` and `W` are there to be written
            **dict.fromkeys(("a", "b", "W", "lines"), (_signed, (side, side))),
            **dict.fromkeys("rs", (_signed, (n // 4, 4))),
            **dict.fromkeys("uv", (_signed, (side,))),
            **dict.fromkeys("pq", (_positive, (n,))),
            "P": (_positive, (side, side)),
            "cube": (_signed, (side // 10, side // 10, 100)),
            "taps": (_signed, (7,)),
            "tiny": (_signed, (4, 4)),
            "ordered": (_ordered, (n,)),
            "knots": (_ordered, (side,)),
            "gaps": (_with_nans, (side, side)),
            "square": (_dominant, (order, order)),
            "definite": (_definite, (order, order)),
            "batch": (_dominant, (n // 100, 4, 4)),
            # In a dtype of their own
            "m": (_mask, (n,)),
            "M": (_mask, (side, side)),
            "rows": (_mask, (side,)),
            "i": (_below(n), (n,)),
            "j": (_below(side), (side,)),
            "k": (_below(side), (n,)),
            "J": (_below(side), (side, side)),
            "L": (_latin, (side, side)),
        }
        self._values = cache(self._values)

    def _values(self, name, dtype):
        make, shape = self.recipes[name]
        return make(np.random.default_rng(crc32(name.encode())), shape, np.dtype(dtype))

    def matters(self, variant, names):
        """Whether a statement with these variables differs in this variant from all before it."""
        dtype, _, layout = variant.partition("/")
        used = [self.recipes[name] for name in names if name in self.recipes]
        typed = "dtype" in names or any(make in _TYPED for make, _ in used)
        if dtype != "float64" and not typed:
            return False
        return not layout or any(len(shape) > (layout == "transposed") for _, shape in used)

    def variable(self, name, variant):
        """A new array in the variant's layout."""
        dtype, _, layout = variant.partition("/")
        values = self._values(name, dtype if self.recipes[name][0] in _TYPED else "int64")
        if layout == "stepped":
            return np.repeat(values, 2, -1)[..., ::2]
        if layout == "reversed":
            return np.flip(np.flip(values).copy())
        return values.copy("F" if layout == "transposed" else "C")


def _signed(rng, shape, dtype):
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "i":
        limit = 100 if dtype.itemsize == 1 else 10**6
        return rng.integers(-limit, limit, shape, dtype)
    values = rng.uniform(-1, 1, shape)
    return (values + 1j * rng.uniform(-1, 1, shape) if dtype.kind == "c" else values).astype(dtype)


def _positive(rng, shape, dtype):
    values = rng.uniform(1, 7, shape)
    return (values + 1j * rng.uniform(1, 7, shape) if dtype.kind == "c" else values).astype(dtype)


def _ordered(rng, shape, dtype):
    return np.sort(_signed(rng, shape, dtype))


def _with_nans(rng, shape, dtype):
    values = _signed(rng, shape, dtype)
    if dtype.kind in "fc":
        values[rng.random(shape) < 0.05] = np.nan
    return values


def _dominant(rng, shape, dtype):
    noise = rng.uniform(-2, 2, shape) * (1 + 1j if dtype.kind == "c" else 1)
    return (noise + 8 * shape[-1] ** 0.5 * np.eye(shape[-1])).astype(dtype)


def _definite(rng, shape, dtype):
    lower = np.tril(_dominant(rng, shape, dtype), -1)
    return (lower + lower.T.conj() + 8 * shape[-1] ** 0.5 * np.eye(shape[-1])).astype(dtype)


def _mask(rng, shape, _):
    return rng.random(shape) < 0.5


def _latin(rng, shape, _):
    """No index repeats in a row or a column."""
    side = shape[0]
    return rng.permutation(side)[np.add.outer(rng.permutation(side), rng.permutation(side)) % side]


def _below(limit):
    return lambda rng, shape, _: rng.integers(0, limit, shape)


_TYPED = (_signed, _positive, _ordered, _with_nans, _dominant, _definite)
