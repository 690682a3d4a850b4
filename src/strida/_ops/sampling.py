"""Random tensors. The work is done in `strida.random`, which loads on the first call."""

from __future__ import annotations

from strida._core.dtype import float32
from strida._ops.creation import as_leaf

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, ShapeLike, TensorLike
    from strida.random._generator import Seed

__all__ = ["he_normal", "rand", "randn"]


def rand(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    low: TensorLike = 0,
    high: TensorLike = 1,
    seed: Seed = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform on [low, high). Rounding never gives `high`, unless it equals `low`.

    With a `seed` this is the next draw of `random.default_rng(seed)`, and otherwise that of the
    global stream, which `random.seed` seeds.
    """
    import strida.random as random

    stream = random._generator.stream_for("rand", seed)
    drawn = random._distributions.uniform("rand", stream, low, high, shape, dtype, device)
    return as_leaf(drawn, requires_grad)


def randn(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    mean: TensorLike = 0,
    std: TensorLike = 1,
    seed: Seed = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal with this mean and standard deviation. `seed` is as in `rand`."""
    import strida.random as random

    stream = random._generator.stream_for("randn", seed)
    drawn = random._distributions.normal("randn", stream, mean, std, shape, dtype, device)
    return as_leaf(drawn, requires_grad)


def he_normal(
    shape: ShapeLike,
    dtype: DTypeLike = float32,
    seed: Seed = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Weights for a layer: normal, with a variance of 2 over the product of `shape[1:]`.

    `seed` is as in `rand`.
    """
    import strida.random as random

    stream = random._generator.stream_for("he_normal", seed)
    drawn = random._distributions.he_normal(stream, shape, dtype or float32, device)
    return as_leaf(drawn, requires_grad)
