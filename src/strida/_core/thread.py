"""What each thread is inside of."""

from __future__ import annotations

from _thread import _local

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.trace import Trace


class _ThreadState(_local):
    builtin: frozenset[str] = frozenset()  # ops whose registered kernels are running
    traces: tuple[Trace, ...] = ()  # that are running, the lowest first
    paused = -1  # by `no_grad`: reverse traces up to this level record nothing
    outer_pauses: tuple[int, ...] = ()
    region: Any = None  # of `remat`
    recorder: Any = None  # of `jit`
    swaps = 0  # by `functional_call`, which has modules hold other tensors for a while


thread = _ThreadState()
