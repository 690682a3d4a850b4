"""Random numbers from Threefry. A seed gives the same ones with any thread count and on any CPU."""

from strida._interop.naming import adopt as _adopt
from strida.random._generator import Generator, default_rng
from strida.random._global import (
    choice,
    normal,
    permutation,
    rand,
    randint,
    randn,
    random,
    seed,
    shuffle,
    uniform,
)
from strida.random._threefry import threefry

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "threefry",
    "uniform",
]

_adopt(globals())
