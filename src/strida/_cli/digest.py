"""Compares results that live in different processes, through a digest of each."""

from dataclasses import dataclass
from math import fsum, gcd, isfinite, prod
from typing import Any

_SAMPLES = 2000
# Other dtypes must agree exactly.
_TOLERANCES = {"bfloat16": 2e-2, "float16": 2e-3, "float32": 1e-4, "float64": 1e-11}


@dataclass(frozen=True)
class Digest:
    """A tensor's dtype and shape, every `step`th element, and the sum of all."""

    dtype: str
    shape: tuple[int, ...]
    step: int
    samples: list[float]
    total: float


def digest_of(xp: Any, result: Any) -> Digest:
    """The digest of a tensor of the library `xp`."""
    shape = tuple(result.shape)
    size = prod(shape)
    step = max(1, size // _SAMPLES)
    while size and gcd(step, size) > 1:  # or the samples would keep to a few columns
        step += 1
    flat = result.reshape(-1)
    dtype = str(result.dtype).rpartition(".")[2]
    return Digest(dtype, shape, step, flat[::step].tolist(), float(flat.sum(dtype=xp.float64)))


def difference(ours: Digest, theirs: Digest, slack: float) -> str | None:
    """How two results differ by more than rounding, if they do."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype} {ours.shape} against {theirs.dtype} {theirs.shape}"
    tolerance = slack * _TOLERANCES.get(ours.dtype, 0)
    # A sum that cancels is only as accurate as its terms, so small elements get the typical error.
    typical = fsum(abs(x) for x in theirs.samples if isfinite(x)) / max(len(theirs.samples), 1)

    def agree(a: float, b: float, scale: float) -> bool:
        return a == b or (isfinite(b) and abs(a - b) <= tolerance * max(abs(b), scale))

    for i, (a, b) in enumerate(zip(ours.samples, theirs.samples, strict=True)):
        if not agree(a, b, typical):
            return f"element {i * ours.step} is {a} against {b}"
    if not agree(ours.total, theirs.total, typical * prod(ours.shape)):
        return f"the elements sum to {ours.total} against {theirs.total}"
    return None
