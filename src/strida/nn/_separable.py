"""What pooling and resizing share: each maps every spatial axis on its own, in one kernel."""

from __future__ import annotations

from strida._core.dtype import real_dtype, work_dtype
from strida._core.plan import Kernel, Launch, Plan, float_bits
from strida._core.primitive import Primitive
from strida._core.rule import Linear
from strida._core.shapes import dense_strides
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._native import lib
from strida._ops.reducing import REDUCE
from strida.nn._operands import has_channels_last, real_result

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.primitive import Params
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._types import Shape

    # Takes a name, the operand's shape and a primitive's params, and checks them.
    Describer = Callable[..., "Mapping"]

# As in csrc/kernels/pool/.
SUM, MAX, ARGMAX = range(3)
WINDOWS, ADAPTIVE, NEAREST, LINEAR, CUBIC = range(5)
UNDIVIDED, BY_INPUTS, BY_PADDED_INPUTS = range(3)

_SEPARABLE = Kernel("separable")


class Mapping:
    """How the spatial axes of a result come from an operand's.

    A sum is divided by `divisor`. It `is_reduction` if it takes the maximum or mean of a plane.
    """

    __slots__ = ("divisor", "is_reduction", "lengths", "words")

    def __init__(self) -> None:
        self.lengths: Shape = ()
        self.words: Shape = ()
        self.divisor = 1
        self.is_reduction = False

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
        self.words += (kind, division, 1, 1, 1, 0, corners, float_bits(scale))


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


def image_spec(
    name: str, dtype: DType, model: Spec, lengths: Shape, like: Spec | None = None
) -> Spec:
    """A dense spec with the model's leading axes. Its channels come last if they do in `like`."""
    rank = len(lengths)
    shape, channels = model.shape[:-rank] + lengths, model.ndim - rank - 1
    if not has_channels_last(like or model, rank):
        return make_spec(name, dtype, shape)
    order = (channels, *range(model.ndim - 1, channels, -1), *range(channels - 1, -1, -1))
    return make_spec(name, dtype, shape, dense_strides(shape, dtype.itemsize, order))


def image_words(result: Spec, x: Spec, mapping: Mapping, transposed: bool = False) -> Shape:
    """The parameters that csrc/kernels/pool/images.c reads."""
    rank = len(mapping.lengths)
    is_one_pixel = result.shape[-rank:] == (1,) * rank
    channels_last = has_channels_last(x, rank) if is_one_pixel else not result.is_c
    return (transposed, channels_last, rank, *mapping.words)


def separable_launch(
    name: str,
    operation: int,
    work: DType,
    result: Spec,
    x: Spec,
    mapping: Mapping,
) -> Launch:
    """The launch that applies a mapping to `x` converted to the dtype `work`."""
    rank = len(mapping.lengths)
    if mapping.is_reduction and operation != ARGMAX:
        code, axes = (
            lib.SD_MAX if operation == MAX else lib.SD_MEAN,
            2**x.ndim - 2 ** (x.ndim - rank),
        )
        return Launch(name, REDUCE, (result, x), code, work._code, axes)
    words = image_words(result, x, mapping)
    return Launch(
        name, _SEPARABLE, (result, x), *words, operation, work._code, float_bits(mapping.divisor)
    )


def plan_sums(name: str, x: Spec, mapping: Mapping) -> Plan:
    """The plan of a linear mapping."""
    result = image_spec(name, real_result(name, (x,)), x, mapping.lengths)
    return Plan(result, separable_launch(name, SUM, work_dtype(result.dtype), result, x, mapping))


def batch_images(call: BatchedCall, rank: int) -> Tensor:
    """The batch rule of a primitive on an image, or a batch of them, with `rank` spatial axes."""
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
    rank: int,
    params: Params,
    original: Spec,
) -> Plan:
    (g,) = specs
    result = image_spec(name, g.dtype, g, original.shape[-rank:], original)
    mapping = describe(forward.name, result.shape, *params)
    part = real_dtype(g.dtype)  # the two parts of complex numbers go one after the other
    parts = [make_spec(name, part, spec.shape, spec.strides) for spec in (result, g)]
    words = (
        *image_words(result, g, mapping, True),
        SUM,
        work_dtype(part)._code,
        float_bits(mapping.divisor),
    )
    launch = Launch(name, _SEPARABLE, parts, *words)
    offsets = range(0, g.dtype.itemsize, part.itemsize)
    return Plan(result, [(launch, ((0, offset), (1, offset))) for offset in offsets])


_transposed = Primitive(
    "separable_transpose",
    _plan_transposed,
    listed=False,
    rule=Linear(
        lambda call: batch_images(call, call.params[2]),
        lambda call, _, g: call.params[0].unary(g, call.params[3]),
    ),
)


def linear_rule(describe: Describer, rank_of: Callable[[Any], int]) -> Linear:
    """The rule of a primitive that applies the linear mapping which `describe` gives.

    `rank_of` takes one example of the operand, and gives its number of spatial axes.
    """

    def transpose(call: Call, number: int, g: Tensor) -> Tensor:
        (x,) = call.operands
        spec = x._spec if isinstance(x, Tensor) else x
        return _transposed.unary(g, (call.primitive, describe, rank_of(x), call.params, spec))

    return Linear(lambda call: batch_images(call, rank_of(call.examples[0])), transpose)
