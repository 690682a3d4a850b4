"""Generators: NumPy's methods on a stream of their own."""

from __future__ import annotations

from strida._core.dtype import DType, int64
from strida._core.plan import check_writable
from strida._core.primitive import spec_of_out
from strida._core.shapes import as_int, as_shape
from strida.random import _distributions, _selection
from strida.random._stream import GLOBAL, Stream, key_from_seed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, MutableSequence
    from typing import Any, TypeAlias

    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, Shape, ShapeLike, TensorLike

    Seed: TypeAlias = "ShapeLike | Tensor | Generator | Stream | None"

_STATE_VERSION = 1


def _as_stream(name: str, seed: Any) -> Stream:
    if isinstance(seed, Generator):
        return seed._stream
    return seed if isinstance(seed, Stream) else Stream(key_from_seed(name, seed))


def stream_for(name: str, seed: Seed) -> Stream:
    """The stream that a function's `seed` argument stands for; None is the global one."""
    return GLOBAL if seed is None else _as_stream(name, seed)


def _fit(
    name: str, out: Tensor, size: ShapeLike | None, dtype: DTypeLike | None
) -> tuple[Shape, DType]:
    """The shape and dtype of `out`, which the other arguments must agree with."""
    spec = spec_of_out(name, out)
    check_writable(name, spec)
    if dtype is not None and DType(dtype) is not spec.dtype:
        raise TypeError(f"{name}: out is {spec.dtype}, but dtype is {DType(dtype)}")
    if size is not None and as_shape(name, size) != spec.shape:
        raise ValueError(f"{name}: out has shape {spec.shape}, but size is {size}")
    return spec.shape, spec.dtype


class Generator:
    """A source of random numbers, as `default_rng` makes it. Threads may share one.

    Parameters broadcast against each other and against `size`, which is by default their shape.
    Floats have the default dtype, unless a method takes another.
    """

    __slots__ = ("__weakref__", "_stream")

    def __init__(self, seed: Seed = None):
        self._stream = _as_stream("default_rng", seed)

    def __repr__(self) -> str:
        return f"Generator(Threefry) at {id(self):#x}"

    def __reduce__(self) -> tuple[Callable[..., Generator], tuple[int], tuple[int, ...]]:
        return default_rng, (0,), (_STATE_VERSION, *self._stream.state())

    def __setstate__(self, state: tuple[int, ...]) -> None:
        if state[0] != _STATE_VERSION:
            raise ValueError(f"default_rng: a state of version {state[0]} needs a newer strida")
        self._stream.restore(*state[1:])

    def spawn(self, n_children: int) -> list[Generator]:
        """New generators, independent of each other, of this one and of those it spawned before."""
        count = as_int("spawn", n_children, "n_children")
        if count < 0:
            raise ValueError(f"spawn: n_children must not be negative: {count}")
        return [Generator(stream) for stream in self._stream.spawn(count)]

    def random(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Uniform on [0, 1)."""
        if out is not None:
            size, dtype = _fit("random", out, size, dtype)
        return _distributions.uniform("random", self._stream, 0, 1, size, dtype, None, out)

    def uniform(
        self, low: TensorLike = 0.0, high: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Uniform on [low, high). Rounding never gives `high`, unless it equals `low`."""
        return _distributions.uniform("uniform", self._stream, low, high, size)

    def standard_normal(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Normal with mean 0 and standard deviation 1."""
        if out is not None:
            size, dtype = _fit("standard_normal", out, size, dtype)
        return _distributions.normal("standard_normal", self._stream, 0, 1, size, dtype, None, out)

    def normal(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Normal with mean `loc` and standard deviation `scale`."""
        return _distributions.normal("normal", self._stream, loc, scale, size)

    def exponential(self, scale: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Exponential with mean `scale`."""
        return _distributions.exponential(self._stream, scale, size)

    def lognormal(
        self, mean: TensorLike = 0.0, sigma: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Numbers whose logarithm is normal, with this mean and standard deviation."""
        return _distributions.lognormal(self._stream, mean, sigma, size)

    def integers(
        self,
        low: TensorLike,
        high: TensorLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
    ) -> Tensor:
        """Integers in [low, high), or in [0, low) without `high`; `endpoint` includes the end."""
        return _distributions.integers("integers", self._stream, low, high, size, dtype, endpoint)

    def binomial(self, n: TensorLike, p: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """The number of successes in `n` trials of probability `p`, as int64."""
        return _distributions.binomial(self._stream, n, p, size)

    def poisson(self, lam: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Poisson counts with mean `lam`, as int64."""
        return _distributions.poisson(self._stream, lam, size)

    def choice(
        self,
        a: TensorLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: TensorLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Tensor:
        """Elements of `a` along `axis` (of `arange(a)` for an integer), with probabilities `p`.

        `shuffle=False` permits any order. The order of drawing costs nothing here, and is kept.
        """
        return _selection.choice(self._stream, a, size, replace, p, axis)

    def permutation(self, x: TensorLike, axis: int = 0) -> Tensor:
        """A copy of `x` in random order along `axis`; for an integer, of `arange(x)`."""
        return _selection.permutation(self._stream, x, axis)

    def shuffle(self, x: TensorLike | MutableSequence[Any], axis: int = 0) -> None:
        """Puts a tensor or a list in random order along `axis`, in place."""
        _selection.shuffle(self._stream, x, axis)


def default_rng(seed: Seed = None) -> Generator:
    """A generator seeded with one or several integers of any size, or by the system for None.

    A generator is returned as it is.
    """
    return seed if isinstance(seed, Generator) else Generator(seed)
