"""Registered kernels, for those forms of an op that are composed of other operations."""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.primitive import call_with_builtin
from strida._core.thread import thread
from strida._core.trace import highest_trace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.primitive import Primitive
    from strida._core.tensor import Tensor


def replaced(op: Primitive, x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor | None:
    """What the kernel that replaces `op` gives for this call; None if the composition is to run.

    It does run for operands that a transform tracks, which get their derivatives from its parts.
    """
    if not op.replacements or op.name in thread.builtin:
        return None
    kernel = op.replacements.get(x.device)
    if kernel is None or highest_trace(op.name, (x, *args, *kwargs.values())):
        return None
    result = call_with_builtin(op.name, kernel, x, *args, **kwargs)
    return convert(f"{op.name}: the registered kernel's result", result)
