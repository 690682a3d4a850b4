"""NumPy's functions on the global stream."""

from __future__ import annotations

from strida.random import _distributions, _selection
from strida.random._stream import GLOBAL, key_from_seed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import MutableSequence
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, ShapeLike, TensorLike


def seed(seed: ShapeLike | None = None) -> None:
    """Restarts the global stream, which then draws what `default_rng(seed)` would."""
    GLOBAL.restore(key_from_seed("seed", seed))


def rand(*shape: int) -> Tensor:
    """Uniform on [0, 1), with each size of the shape as an argument."""
    return _distributions.uniform("rand", GLOBAL, 0, 1, shape)


def randn(*shape: int) -> Tensor:
    """Standard normal, with each size of the shape as an argument."""
    return _distributions.normal("randn", GLOBAL, 0, 1, shape)


def randint(
    low: TensorLike,
    high: TensorLike | None = None,
    size: ShapeLike | None = None,
    dtype: DTypeLike = int,
) -> Tensor:
    """Integers in [low, high), or in [0, low) without `high`."""
    return _distributions.integers("randint", GLOBAL, low, high, size, dtype)


def random(size: ShapeLike | None = None) -> Tensor:
    """Uniform on [0, 1)."""
    return _distributions.uniform("random", GLOBAL, 0, 1, size)


def uniform(low: TensorLike = 0.0, high: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
    """Uniform on [low, high)."""
    return _distributions.uniform("uniform", GLOBAL, low, high, size)


def normal(loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
    """Normal with mean `loc` and standard deviation `scale`."""
    return _distributions.normal("normal", GLOBAL, loc, scale, size)


def choice(
    a: TensorLike, size: ShapeLike | None = None, replace: bool = True, p: TensorLike | None = None
) -> Tensor:
    """Elements of `a` (of `arange(a)` for an integer), with probabilities `p`."""
    return _selection.choice(GLOBAL, a, size, replace, p, 0)


def permutation(x: TensorLike) -> Tensor:
    """A copy of `x` in random order along its first axis; for an integer, of `arange(x)`."""
    return _selection.permutation(GLOBAL, x, 0)


def shuffle(x: TensorLike | MutableSequence[Any]) -> None:
    """Puts a tensor or a list in random order along its first axis, in place."""
    _selection.shuffle(GLOBAL, x, 0)
