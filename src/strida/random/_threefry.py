"""The block function that all random numbers come from."""

from __future__ import annotations

from strida._core.conversion import as_tensors, convert
from strida._core.dtype import uint32
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import Rule, broadcasting
from strida._core.shapes import broadcast
from strida._core.spec import make_spec
from strida._core.tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.spec import Spec
    from strida._types import TensorLike

_THREEFRY = Kernel("threefry")


def _plan_threefry(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    for spec, what in zip(specs, ("key", "counter"), strict=True):
        if spec.dtype is not uint32:
            raise TypeError(f"{name}: the {what} must be uint32, not {spec.dtype}")
        if spec.shape[-1:] != (2,):
            raise ValueError(
                f"{name}: the {what} must have pairs along its last axis, not shape {spec.shape}"
            )
    result = make_spec(name, uint32, broadcast(name, [spec.shape for spec in specs]))
    return Plan(result, Launch(name, _THREEFRY, (result, *specs)))


_threefry = Primitive("threefry", _plan_threefry, rule=Rule(broadcasting))


def _as_pairs(pairs: TensorLike, other: TensorLike) -> TensorLike:
    if not isinstance(pairs, (list, tuple)):
        return pairs
    if (natural := convert("threefry", pairs)).dtype.kind not in "iu":
        return natural
    return convert("threefry", pairs, uint32, other.device if isinstance(other, Tensor) else None)


def threefry(key: TensorLike, counter: TensorLike) -> Tensor:
    """Threefry-2x32 with 20 rounds: a pair of random words for each key and counter.

    Both are uint32 (or lists of integers) with pairs along the last axis. The others broadcast.
    """
    if not isinstance(key, Tensor) or not isinstance(counter, Tensor):
        key, counter = as_tensors("threefry", _as_pairs(key, counter), _as_pairs(counter, key))
    return _threefry.binary(key, counter)
