"""What eager code tells `jit`, beyond its launches. `_transforms/recorder.py` listens."""

from __future__ import annotations

from strida._core.thread import thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._transforms.recorder import Recorder

# Those of all threads. Hot paths test this list first, which is quicker than asking the thread.
recorders: list[Recorder] = []


def recorder() -> Recorder | None:
    """What is recording this thread's work, if that may yet be replayed."""
    found: Recorder | None = thread.recorder
    return None if found is None or found.tape.is_spoiled else found


def varies(x: Tensor) -> bool:
    """Whether this thread is recording, and a replay might find other values in `x`."""
    return bool(recorders) and (own := recorder()) is not None and own.tape.varies(x._storage)


def refuse_to_freeze(name: str, x: Tensor | None = None) -> None:
    """Raises if Python is to act on what a replay would not see again: `x`, or anything at all."""
    if recorders and recorder() and (x is None or varies(x)):
        raise RuntimeError(
            f"{name}: under jit, values can neither be read in Python nor decide a shape, since "
            "later calls would keep the first one's; use where, or return the tensor"
        )


def give_up_recording(*, for_good: bool = False) -> None:
    """Says that what this thread does cannot be replayed; `for_good` if no later call may be."""
    if recorders and (own := recorder()):
        own.tape.is_spoiled, own.may_settle = True, not for_good


def watch(x: Tensor) -> None:
    """Says that what this thread does depends on whether `x` requires a gradient."""
    if own := recorder():
        own.watches(x)


def void_recordings_of(x: Tensor) -> None:
    """Has the functions that closed over `x` record anew, since its part in them has changed."""
    x._storage._root._changes += 1
