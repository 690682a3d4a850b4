"""Streams of keys. Every draw takes one key, and is a pure function of it."""

from __future__ import annotations

import os
from _blake2 import blake2b  # hashlib would load OpenSSL
from _thread import RLock

from strida._core.conversion import convert
from strida._core.dtype import uint32, uint64
from strida._core.primitive import assign
from strida._core.recording import give_up_recording, recorder, recorders
from strida._core.shapes import as_ints
from strida._core.tensor import Tensor
from strida._core.thread import thread
from strida._core.trace import plain
from strida._ops.creation import zeros
from strida._ops.ranges import arange
from strida._transforms.batch import for_each_example
from strida.random._threefry import threefry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._types import ShapeLike

_FIRST_CHILD = 2**63  # counters from here on make children's keys; no stream draws so often

# Held only while a counter is read and advanced, so one serves all streams.
_lock = RLock()


def _replace_lock() -> None:
    """The thread that held the lock may not exist in a forked child."""
    global _lock
    _lock = RLock()


os.register_at_fork(after_in_child=_replace_lock)


def _lock_in_replays() -> None:
    if own := recorder():
        own.lock = lambda: _lock


def key_from_seed(name: str, seed: ShapeLike | None) -> int:
    """The 64-bit key for one integer, for several, or for None: the system's entropy."""
    if seed is None:
        give_up_recording()
        return int.from_bytes(os.urandom(8), "little")
    numbers = as_ints(
        name, plain(name, seed) if isinstance(seed, Tensor) else seed, "a seed", by_axis=False
    )
    if numbers and min(numbers) < 0:
        raise ValueError(f"{name}: a seed must not be negative: {seed}")
    text = ",".join(map(hex, numbers)).encode()
    return int.from_bytes(blake2b(text, digest_size=8).digest(), "little")


class Stream:
    """A key, and counts of the draws made and the children spawned, each in a tensor.

    The tensors stay for life and change only by launches, so that a recording can replay a draw.
    """

    __slots__ = ("children", "draws", "draws_pair", "key", "key_pair")

    def __init__(self, key: Tensor | int):
        self.key, self.draws, self.children = (zeros(1, uint64) for _ in range(3))
        self.key_pair, self.draws_pair = self.key.view(uint32), self.draws.view(uint32)
        assign(self.key, key)

    def next_key(self) -> Tensor:
        """The key of one draw, as a uint32 pair. Inside `vmap` it is batched."""
        if recorders:
            _lock_in_replays()
        with _lock:
            key = threefry(self.key_pair, self.draws_pair)
            self.draws += 1
        return for_each_example(key) if thread.traces else key

    def spawn(self, count: int) -> list[Stream]:
        """New independent streams. This one's draws stay as they were."""
        _lock_in_replays()
        numbers = arange(count, dtype=uint64) + _FIRST_CHILD
        with _lock:
            counters = (numbers + self.children).view(uint32).reshape(count, 2)
            keys = threefry(self.key_pair, counters)
            self.children += count
        return [Stream(key) for key in keys.view(uint64)]

    def state(self) -> tuple[int, ...]:
        """The key and the two counts."""
        with _lock:
            return tuple(int(part.item()) for part in (self.key, self.draws, self.children))

    def restore(self, key: int, draws: int = 0, children: int = 0) -> None:
        """Takes on a state."""
        values = convert("random", [key, draws, children], uint64)
        with _lock:
            for part, value in zip((self.key, self.draws, self.children), values, strict=True):
                assign(part, value)


class Redraw(Stream):
    """The seed that a registered kernel gets: its first key is that of the draw it stands for."""

    __slots__ = ("taken",)

    def __init__(self, key: Tensor):
        super().__init__(key.view(uint64))
        self.taken = [key]

    def next_key(self) -> Tensor:
        """That key, and then others that follow from it. A kernel runs below every `vmap`."""
        return self.taken.pop() if self.taken else self.spawn(1)[0].key_pair


GLOBAL = Stream(key_from_seed("random", None))
