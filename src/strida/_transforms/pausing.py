"""`no_grad`: pausing reverse mode on one thread."""

from __future__ import annotations

from strida._core.thread import thread
from strida._core.trace import highest_level
from strida._transforms.wrapping import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from strida._types import Arguments, Result


__all__ = ["no_grad"]

_CO_GENERATOR = 0x20  # as in `inspect`, which is slow to import


class no_grad:
    """Within `with no_grad():`, or a function decorated with it, this thread records no gradients.

    A `grad` or `vjp` that starts inside still works, and `jvp` is not affected.
    """

    __module__ = "strida"

    def __enter__(self) -> None:
        thread.outer_pauses += (thread.paused,)
        thread.paused = highest_level()

    def __exit__(self, *_: object) -> None:
        *earlier, thread.paused = thread.outer_pauses
        thread.outer_pauses = tuple(earlier)

    def __call__(self, f: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """Decorates `f`. A generator records nothing while it runs, and its caller is free to."""

        def unrecorded(*args: Any, **kwargs: Any) -> Any:
            with self:
                return f(*args, **kwargs)

        def in_steps(*args: Any, **kwargs: Any) -> Any:
            steps: Any = f(*args, **kwargs)
            resume, sent = steps.send, None
            pauses: tuple[int, ...] = ()  # of `with no_grad():` blocks that are open at a `yield`
            while True:
                callers = thread.paused, thread.outer_pauses
                try:
                    thread.paused, thread.outer_pauses = highest_level(), pauses
                    item = resume(sent)
                except StopIteration as end:
                    return end.value
                finally:
                    pauses = thread.outer_pauses
                    thread.paused, thread.outer_pauses = callers
                try:
                    resume, sent = steps.send, (yield item)
                except BaseException as error:
                    resume, sent = steps.throw, error

        flags = getattr(getattr(f, "__code__", None), "co_flags", 0)
        return wrapping("no_grad", f, in_steps if flags & _CO_GENERATOR else unrecorded)
