"""What a benchmark is made of. Cases are plain data, so that they travel to the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

OURS = "strida"
PEERS = ("numpy", "torch")

FLOATS = {"f32": "float32", "f64": "float64"}  # as case names spell them
ITEM_BYTES = {"bool": 1, "int64": 8, "bfloat16": 2, "float16": 2, "float32": 4, "float64": 8}

# Python source: one text for all libraries, or one for each. `xp` names the library.
Source = str | Mapping[str, str]


def spelled(usual: str, **others: str) -> Source:
    """Source that the libraries named in `others` spell in their own way."""
    return dict.fromkeys((OURS, *PEERS), usual) | others


def source_for(library: str, source: Source) -> str:
    """One library's spelling."""
    return source if isinstance(source, str) else source[library]


@dataclass(frozen=True)
class Input:
    """Pseudo-random values, uniform from `low` up to `high`, and the same in every library."""

    shape: tuple[int, ...]
    dtype: str
    low: float = -1
    high: float = 1

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements."""
        return prod(self.shape) * ITEM_BYTES[self.dtype]


@dataclass(frozen=True)
class Budget:
    """Our time may be `at_most` times that of `library` on the case named `case`."""

    at_most: float
    library: str
    case: str


@dataclass(frozen=True)
class Case:
    """One expression to time, in which `inputs` and whatever `setup` defines are variables.

    Its rate comes from `flops`, done in `dtype`, or else from `traffic`, the bytes that it must
    read and write. `checked` turns its `result` into the tensor that the libraries must agree on,
    within `slack` times the usual tolerance. The value of a `self_timed` expression is its time in
    seconds, and is not checked.
    """

    name: str
    statement: Source
    inputs: Mapping[str, Input] = field(default_factory=dict)
    setup: Source = ""
    traffic: int = 0
    flops: int = 0
    dtype: str = "float32"
    checked: Source = "result"
    slack: float = 1
    self_timed: bool = False
    budget: Budget | None = None
    peers: tuple[str, ...] = PEERS  # those that can run it


@dataclass(frozen=True)
class Target:
    """The geometric mean of a suite's ratios to reach, and the ratio that no case may be under."""

    mean: float
    worst: float


@dataclass(frozen=True)
class Suite:
    """Cases, each named `suite/...`, whose ratios are taken to the fastest of `rivals`."""

    name: str
    cases: Sequence[Case]
    target: Target | None = None
    rivals: tuple[str, ...] = PEERS
