"""Checks on values in composed functions, which must also run where values cannot be read."""

from __future__ import annotations

from strida._ops import reduce
from strida._ops.elementwise import choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from strida._core.tensor import Tensor


def refuse(wrong: Tensor, error: Callable[[], Exception]) -> Tensor | None:
    """Raises `error()` if any of `wrong` is true.

    On the meta device and under `vmap` there is no telling, so it gives the verdict for `spoiled`.
    """
    verdict = reduce.any(wrong)
    if verdict.device == "meta":
        return verdict
    try:
        is_wrong = bool(verdict)
    except RuntimeError:
        return verdict
    if is_wrong:
        raise error()
    return None


def spoiled(x: Tensor, verdict: Tensor | None, mark: float = float("nan")) -> Tensor:
    """`x`, or `mark` throughout if a check that could not raise has failed."""
    return x if verdict is None else choose((verdict.to_device(x.device), mark, x))
