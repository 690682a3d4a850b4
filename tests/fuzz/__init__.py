"""Random and damaged input for the parsers and every public function; see `python -m fuzz --help`.

A *target* draws *cases* from a seeded generator. A case prints as what it does, and its `check`
gives an `Outcome`, or raises a `Fault` if it is neither a right result nor a clear exception.
"""

import enum
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


class Outcome(enum.IntEnum):
    REFUSED = 0
    RIGHT = 1
    TAKEN = 2  # with no reference that could judge the values


class Fault(Exception):
    """An outcome that is not allowed. Those with one `kind` are reported together."""

    def __init__(self, kind, detail=""):
        super().__init__(kind, detail)
        self.kind, self.detail = kind, detail


class Disagreement(Fault):
    """Only one of strida and its reference took the input. That is allowed, but worth a look."""


@dataclass(frozen=True)
class Target:
    name: str
    draw: Callable  # a case, from a generator
    count: int  # of cases in a run with a budget of 1

    def case(self, seed, number):
        return self.draw(np.random.default_rng([seed, zlib.crc32(self.name.encode()), number]))


def pick(rng, items):
    """Unlike `rng.choice`, this does not make an array of the items."""
    return items[rng.integers(len(items))]


def between(rng, low, high):
    """A Python integer; both ends are possible."""
    return int(rng.integers(low, high, endpoint=True))
