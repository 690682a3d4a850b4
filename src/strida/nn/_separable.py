"""What pooling and resizing share: each maps every spatial axis on its own, in one kernel."""

from __future__ import annotations

from _struct import pack, unpack

from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import Linear
from strida._core.shapes import dense_strides
from strida._core.spec import make_spec
from strida.nn._operands import real_result, work_dtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.primitive import Params
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape

    # Takes a name, the operand's shape and a primitive's params, and checks them.
    Describer = Callable[..., "Mapping"]

# As in csrc/kernels/pool/.
SUM, MAX, ARGMAX = range(3)
WINDOWS, ADAPTIVE, NEAREST, LINEAR, CUBIC = range(5)
UNDIVIDED, BY_INPUTS, BY_PADDED_INPUTS = range(3)

_SEPARABLE = Kernel("separable")


def _bits(number: float) -> int:
    word: int = unpack("q", pack("d", number))[0]
    return word


class Mapping:
    """How the spatial axes of a result come from an operand's. A sum is divided by `divisor`."""

    __slots__ = ("divisor", "lengths", "words")

    def __init__(self) -> None:
        self.lengths: Shape = ()
        self.words: Shape = ()
        self.divisor = 1

    def add_windows(
        self, count: int, window: Sequence[int] = (1, 1, 1, 0), division: int = UNDIVIDED
    ) -> None:
        """An axis of `count` windows with a size, stride, dilation and padding."""
        self.lengths += (count,)
        self.words += (WINDOWS, division, *window[:4], 0, 0)

    def add_scaled(
        self, count: int, kind: int, scale: float, corners: bool = False, division: int = UNDIVIDED
    ) -> None:
        """An axis of `count` elements that lie `scale` of the operand's apart."""
        self.lengths += (count,)
        self.words += (kind, division, 1, 1, 1, 0, corners, _bits(scale))


def spatial_shape(name: str, shape: Shape, rank: int) -> Shape:
    """The last `rank` axes, which follow the channels and perhaps a batch axis."""
    if not 1 <= len(shape) - rank <= 2:
        raise ValueError(
            f"{name}: expected {rank + 1} or {rank + 2} axes, that is an optional batch, channels "
            f"and {rank} spatial, but the shape is {shape}"
        )
    if 0 in shape[-rank:]:
        raise ValueError(f"{name}: the spatial axes of shape {shape} must not be empty")
    return shape[-rank:]


def has_channels_last(x: Spec, rank: int) -> bool:
    """Whether the channels lie closer together than the elements of any spatial axis."""
    if x.is_c:
        return x.shape[-rank:] == (1,) * rank
    step = abs(x.strides[-rank - 1])
    if x.shape[-rank - 1] == 1 or not step:
        return False
    spatial = zip(x.shape[-rank:], x.strides[-rank:], strict=True)
    return all(size == 1 or step < abs(stride) for size, stride in spatial)


def image_spec(name: str, dtype: DType, model: Spec, lengths: Shape) -> Spec:
    """A dense spec with the model's leading axes, whose channels come last if the model's do."""
    rank = len(lengths)
    shape, channels = model.shape[:-rank] + lengths, model.ndim - rank - 1
    if model.is_c or not has_channels_last(model, rank):
        return make_spec(name, dtype, shape)
    order = (channels, *range(model.ndim - 1, channels, -1), *range(channels - 1, -1, -1))
    return make_spec(name, dtype, shape, dense_strides(shape, dtype.itemsize, order))


def separable_launch(
    name: str,
    operation: int,
    work: DType,
    result: Spec,
    x: Spec,
    mapping: Mapping,
    transposed: bool = False,
) -> Launch:
    """The launch that applies a mapping, or its transpose, to `x` converted to the dtype `work`."""
    rank = len(mapping.lengths)
    channels_last = has_channels_last(result, rank) and has_channels_last(x, rank)
    settings = operation, work._code, transposed, channels_last, rank, _bits(mapping.divisor)
    return Launch(name, _SEPARABLE, (result, x), *settings, *mapping.words)


def plan_sums(name: str, x: Spec, mapping: Mapping, transposed_to: Shape | None = None) -> Plan:
    """The plan of a linear mapping, or of its transpose onto these spatial lengths."""
    dtype = real_result(name, (x,))
    result = image_spec(name, dtype, x, transposed_to or mapping.lengths)
    work, transposed = work_dtype(dtype), transposed_to is not None
    return Plan(result, separable_launch(name, SUM, work, result, x, mapping, transposed))


def batch_images(call: BatchedCall, rank: int) -> Tensor:
    """The batch rule of a primitive on one image, or one batch of them, with `rank` spatial axes."""
    (x,) = call.operands
    if x.ndim == rank + 2:
        return call.primitive.unary(x, call.params)
    merged = x.reshape((x.shape[0] * x.shape[1], *x.shape[2:]))
    return call.primitive.unary(merged, call.params).reshape((call.size, *call.result.shape))


def _plan_transposed(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    forward: Primitive,
    describe: Describer,
    lengths: Shape,
    params: Params,
) -> Plan:
    (g,) = specs
    mapping = describe(forward.name, g.shape[: -len(lengths)] + lengths, *params)
    return plan_sums(name, g, mapping, lengths)


_transposed = Primitive(
    "separable_transpose",
    _plan_transposed,
    listed=False,
    rule=Linear(
        lambda call: batch_images(call, len(call.params[2])),
        lambda call, _, g: call.params[0].unary(g, call.params[3]),
    ),
)


def linear_rule(describe: Describer, rank_of: Callable[[Any], int]) -> Linear:
    """The rule of a primitive that applies the linear mapping which `describe` gives.

    `rank_of` takes one example of the operand, and gives its number of spatial axes.
    """

    def transpose(call: Call, number: int, g: Tensor) -> Tensor:
        (x,) = call.operands
        lengths = x.shape[-rank_of(x) :]
        return _transposed.unary(g, (call.primitive, describe, lengths, call.params))

    return Linear(lambda call: batch_images(call, rank_of(call.examples[0])), transpose)
