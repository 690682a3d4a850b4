"""`remat` and `checkpoint`: trading a second computation for memory."""

from __future__ import annotations

from strida._core.hints import overload
from strida._core.tensor import Tensor
from strida._core.thread import thread
from strida._transforms.inspection import layers
from strida._transforms.reverse import ReverseTrace
from strida._transforms.trees import leaves
from strida._transforms.wrapping import wrapping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from strida._types import Arguments, Result

__all__ = ["remat"]


class _Region:
    """Each time that it is entered, a new region begins."""

    def __enter__(self) -> None:
        thread.region = [thread.region]  # a new identity, which holds the way back

    def __exit__(self, *_: object) -> None:
        (thread.region,) = thread.region

    def __call__(self, f: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        def recomputed(*args: Any, **kwargs: Any) -> Any:
            with self:
                result = f(*args, **kwargs)
            for leaf in leaves(result):
                if isinstance(leaf, Tensor):
                    checkpoint(leaf)
            return result

        return wrapping("remat", f, recomputed)


@overload
def remat(f: None = None) -> _Region: ...
@overload
def remat(f: Callable[Arguments, Result]) -> Callable[Arguments, Result]: ...
def remat(f: Callable[..., Any] | None = None) -> Any:
    """Drops intermediate results, and computes them again when the backward pass needs them.

    `with remat():` does so for its block, and `remat(f)` for each call of `f`, whose results are
    kept. The recorded operations run again, never your code or its random draws.
    """
    return _Region() if f is None else _Region()(f)


def checkpoint(self: Tensor, /, keep: bool = True) -> Tensor:
    """Has `remat` keep this tensor rather than compute it again, and returns it."""
    for trace, x in layers("checkpoint", self) if keep else ():
        node = x._storage._state
        if isinstance(trace, ReverseTrace) and node and node.recipe and node.recipe.describes(x):
            node.recipe.keep(x._storage._base)
    return self
