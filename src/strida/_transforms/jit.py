"""`jit`: a cache of replays, by signature."""

from __future__ import annotations

from _thread import allocate_lock

from strida._core import cache
from strida._core.promotion import get_default_dtype
from strida._core.thread import thread
from strida._transforms.recorder import Recorder
from strida._transforms.replay import DOES_NOT_APPLY, IS_VOID
from strida._transforms.signature import Signature
from strida._transforms.wrapping import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from strida._transforms.replay import Replay
    from strida._types import Arguments, CacheInfo, JittedFunction, Result

__all__ = ["jit"]

_MOST_SIGNATURES = 64
_MOST_REPLAYS = 4  # of one signature: they differ in overlap, in gradients or in training flags
_MOST_TRIES = 3  # for a function that sets up state to be done with that


class _Entry:
    """What is known of one signature. Once it has no `tries` left, it is not recorded again."""

    __slots__ = ("last_call", "replays", "tries")

    def __init__(self) -> None:
        self.replays: list[Replay] = []  # replaced and never changed, as other threads read it
        self.tries, self.last_call = _MOST_TRIES, 0


class _Cache:
    def __init__(self, f: Callable[..., Any]):
        self.f, self.lock = f, allocate_lock()
        self.clear()

    def clear(self) -> None:
        """Forgets the recordings, and sets the counts to zero."""
        self.entries: dict[tuple[Any, ...], _Entry] = {}
        self.generation, self.hits, self.misses, self.eager = cache.generation, 0, 0, 0

    def info(self) -> CacheInfo:
        """How many calls were replayed (`hits`), recorded (`misses`) and run `eager`ly."""
        from strida._types import CacheInfo

        return CacheInfo(self.hits, self.misses, self.eager)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not (thread.traces or thread.recorder or thread.region or thread.swaps):
            settings = [thread.paused < 0, get_default_dtype(), thread.builtin]
            signature = Signature(args, kwargs, settings)
            if self.generation != cache.generation:
                self.entries, self.generation = {}, cache.generation
            if signature.can_replay:
                entry = self.entries.get(key := tuple(signature.key)) or self._new_entry(key)
                entry.last_call = self.hits + self.misses + self.eager
                for replay in entry.replays:
                    result = replay.run(signature.tensors, signature.leaves)
                    if result is IS_VOID:
                        entry.replays = [other for other in entry.replays if other is not replay]
                    elif result is not DOES_NOT_APPLY:
                        self.hits += 1
                        return result
                if entry.tries:
                    return self._record(entry, signature, args, kwargs)
        self.eager += 1
        return self.f(*args, **kwargs)

    def _new_entry(self, key: tuple[Any, ...]) -> _Entry:
        with self.lock:
            entries = self.entries
            if len(entries) >= _MOST_SIGNATURES:
                del entries[min(entries.items(), key=lambda item: item[1].last_call)[0]]
            return entries.setdefault(key, _Entry())

    def _record(self, entry: _Entry, signature: Signature, args: Any, kwargs: Any) -> Any:
        __import__("strida.random")  # whose tensors must not be taken for the function's
        recorder = Recorder(signature)
        result = recorder.run(self.f, args, kwargs)
        if recorder.replay is None:
            self.eager += 1
            entry.tries = max(entry.tries - 1, 0) if recorder.may_settle else 0
        else:
            self.misses += 1
            entry.replays = [recorder.replay, *entry.replays[: _MOST_REPLAYS - 1]]
            entry.tries = _MOST_TRIES
        return result


def jit(f: Callable[Arguments, Result]) -> JittedFunction[Arguments, Result]:
    """`f`, whose kernel launches are recorded once and from then on replayed, fused, in one call.

    It gives the same bits as `f`, and has its effects on tensors and their gradients. The Python in
    `f` runs only while recording: once for each layout of the tensor arguments and each value of
    the others. Where a gradient would be lost, or `f` keeps tensors between calls, it runs eagerly.
    `cache_info()` counts all three kinds of call, and `cache_clear()` forgets the recordings.
    """
    recordings = _Cache(f)
    call = recordings.call

    def jitted(*args: Any, **kwargs: Any) -> Any:
        return call(args, kwargs)

    function: Any = wrapping("jit", f, jitted)
    function.cache_info, function.cache_clear = recordings.info, recordings.clear
    return function  # type: ignore[no-any-return]
