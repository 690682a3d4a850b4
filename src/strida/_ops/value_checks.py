"""Checks on values in composed functions, which must also run where values cannot be read."""

from __future__ import annotations

from strida._core.dtype import int8
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._core.trace import untracked
from strida._ops import reduce
from strida._ops.elementwise import choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.spec import Spec

_NONNEGATIVE = Kernel("nonnegative")


def _plan_check(
    name: str, specs: Sequence[Spec], out: Spec | None, kind: type[Exception], message: str
) -> Plan:
    def explain(operands: Sequence[Tensor]) -> Exception:
        return kind(message.format(*[x.tolist() for x in operands[1:]]))

    check = Launch(name, _NONNEGATIVE, specs[:1])
    return Plan(make_spec(name, int8, (0,)), [(check, ((1, 0),))], (), explain)


# A launch rather than a test in Python, so that a replay makes it too.
_check = Primitive("check", _plan_check, listed=False)


def refuse(wrong: Tensor, kind: type[Exception], message: str, *shown: Tensor) -> Tensor | None:
    """Raises if any of `wrong` is true, with the values of `shown` in the message's braces.

    On the meta device and under `vmap` there is no telling, so it gives the verdict for `spoiled`.
    """
    verdict = reduce.any(wrong)
    if verdict.device == "meta":
        return verdict
    try:
        flag, *values = (untracked("check", x) for x in (verdict, *shown))
    except RuntimeError:
        return verdict
    _check((-flag.astype(int8), *values), (kind, message))
    return None


def spoiled(x: Tensor, verdict: Tensor | None, mark: float = float("nan")) -> Tensor:
    """`x`, or `mark` throughout if a check that could not raise has failed."""
    return x if verdict is None else choose((verdict.to_device(x.device), mark, x))
