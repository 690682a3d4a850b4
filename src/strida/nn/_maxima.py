"""The maximum over each window of a mapping, where it lies, and its derivatives."""

from __future__ import annotations

from math import prod

from strida._core.dtype import float32, float64, int32, int64, work_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable
from strida._core.rule import Linear, Rule
from strida._ops.choice import where
from strida._ops.gather import gather
from strida.nn._separable import ARGMAX, MAX, batch_images, image_spec, separable_launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.dtype import DType
    from strida._core.primitive import Params
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida.nn._separable import Describer, Mapping

_UNPOOL = Kernel("unpool")
_INT32_PLACES = 2**31 - 1


def _exact_dtype(name: str, x: Spec) -> DType:
    """A dtype that the kernel compares in, and that holds every value of `x`."""
    check_computable(name, (x,))
    dtype = x.dtype
    if dtype.kind == "c":
        raise TypeError(f"{name}: not defined for {dtype}")
    if dtype.itemsize <= 2:
        return float32
    return float64 if dtype.itemsize == 4 and dtype is not float32 else dtype


def plan_maxima(name: str, x: Spec, mapping: Mapping) -> Plan:
    """The plan of the maxima themselves."""
    result = image_spec(name, x.dtype, x, mapping.lengths)
    return Plan(result, separable_launch(name, MAX, _exact_dtype(name, x), result, x, mapping))


def _plan_indices(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    describe: Describer,
    rank: int,
    params: Params,
    dtype: DType,
) -> Plan:
    (x,) = specs
    mapping, work = describe(name, x.shape, *params), _exact_dtype(name, x)
    if prod(x.shape[-rank:]) > _INT32_PLACES:  # the kernel's indices are as wide as its values
        dtype, work = int64, float64 if work is float32 else work
    result = image_spec(name, dtype, x, mapping.lengths)
    return Plan(result, separable_launch(name, ARGMAX, work, result, x, mapping))


_indices = Primitive(
    "max_pool_indices",
    _plan_indices,
    listed=False,
    rule=Rule(lambda call: batch_images(call, call.params[1])),
)


def indices_of_maxima(
    x: Tensor, describe: Describer, rank: int, params: Params, dtype: DType = int64
) -> Tensor:
    """Where each maximum lies in its flattened plane, or -1 for a window with no input."""
    return _indices.unary(x, (describe, rank, params, dtype))


def _flat(x: Tensor, rank: int) -> Tensor:
    return x.reshape((*x.shape[:-rank], prod(x.shape[-rank:])))


def _picked(planes: Tensor, indices: Tensor, rank: int) -> Tensor:
    picked = gather(_flat(planes, rank), -1, _flat(indices, rank)).reshape(indices.shape)
    return where(indices < 0, 0, picked)


def _plan_unpool(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    describe: Describer,
    rank: int,
    params: Params,
    pooled: Spec,
) -> Plan:
    values, mapping = specs[0], describe(name, pooled.shape, *params)
    result = image_spec(name, work_dtype(values.dtype), values, pooled.shape[-rank:], pooled)
    return Plan(result, Launch(name, _UNPOOL, (result, *specs), rank, *mapping.words))


def _batch_unpool(call: BatchedCall) -> Tensor:
    return _unpool([call.operand(number, repeat=True) for number in (0, 1)], call.params)


_unpool = Primitive(
    "unpool",
    _plan_unpool,
    listed=False,
    rule=Linear(
        _batch_unpool, lambda call, _, g: _picked(g, call.operands[1], call.params[1]), inputs=1
    ),
)


def maxima_rule(describe: Describer, rank: int) -> Rule:
    """The rule of a primitive that takes maxima. It finds their indices anew, and saves none."""

    def indices(call: Call) -> Tensor:
        return indices_of_maxima(call.operands[0], describe, rank, call.params, int32)

    def pullback(call: Call, number: int, g: Tensor) -> Tensor:
        return _unpool.binary(
            g, indices(call), (describe, rank, call.params, call.operands[0]._spec)
        )

    def pushforward(call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
        (tangent,) = tangents
        return None if tangent is None else _picked(tangent, indices(call), rank)

    return Rule(lambda call: batch_images(call, rank), pullback, pushforward, (0,))
