"""How scans are batched and differentiated.

The tangent of any scan obeys `t[i] = a[i] * t[i - 1] + b[i]`, and its cotangent the same from the
other end. That recurrence is a primitive whose own derivatives are again of its kind, so all orders
cost O(n) and nothing is ever divided.
"""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.dtype import float64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import promote_all
from strida._core.rule import RESULT, Call, Linear, Rule, total, zero_like
from strida._core.shapes import reduced_shape
from strida._core.spec import make_spec
from strida._ops.editing import is_opaque
from strida._ops.elementwise import choose
from strida._ops.join import concat
from strida._ops.logic import isfinite, isinf
from strida._ops.views import broadcast_arrays, flip, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.rule import BatchedCall
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor

    Tangents = Sequence[Tensor | None]

_AFFINE = Kernel("affine")


def _conj(x: Tensor) -> Tensor:
    return x.conj() if x.dtype.kind == "c" else x


def _filled(like: Tensor, value: int) -> Tensor:
    return convert("scan", value, like.dtype, like.device).expand(like.shape)


def _previous(y: Tensor, axis: int, first: int) -> Tensor:
    """`y` moved one step on, with `first` in front."""
    if not (length := y.shape[axis]):
        return y
    return concat((_filled(window(y, axis, 0, 1), first), window(y, axis, 0, length - 1)), axis)


def _forwards(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """The solution of the recurrence. `a[0]` plays no part."""
    dtype = promote_all((a.dtype, b.dtype, float64))
    return _affine(broadcast_arrays(convert("scan", a, dtype), convert("scan", b, dtype)), (axis,))


def _backwards(a: Tensor, g: Tensor, axis: int) -> Tensor:
    """The conjugate transpose of `_forwards`, as a function of `b`."""
    return flip(_forwards(_previous(flip(_conj(a), axis), axis, 0), flip(g, axis), axis), axis)


def _times(carried: Tensor, factor: Tensor) -> Tensor:
    """The product, which is 0 for a zero factor also where `carried` has overflowed."""
    return choose(((factor == 0) & isinf(carried), 0, carried)) * factor


def _batch(call: BatchedCall) -> Tensor:
    operands = [call.operand(number, repeat=True) for number in range(len(call.operands))]
    return call.primitive(operands, (call.params[0] + 1, *call.params[1:]))


def _plan_affine(name: str, specs: Sequence[Spec], out: None, axis: int) -> Plan:
    result = make_spec(name, specs[0].dtype, specs[0].shape)
    return Plan(result, Launch(name, _AFFINE, (result, *specs), axis))


def _affine_pullback(call: Call, number: int, g: Tensor) -> Tensor:
    (axis,) = call.params
    if call.memo is None:
        call.memo = _backwards(call.operands[0], g, axis)
    return call.memo.copy() if number else _times(call.memo, _conj(_previous(call.result, axis, 0)))


def _affine_pushforward(call: Call, tangents: Tangents) -> Tensor:
    (axis,), (da, db) = call.params, tangents
    forcing = total([None if da is None else _times(_previous(call.result, axis, 0), da), db])
    assert forcing is not None
    return _forwards(call.operands[0], forcing, axis)


_affine = Primitive(
    "affine_scan",
    _plan_affine,
    listed=False,
    rule=Rule(_batch, _affine_pullback, _affine_pushforward, lambda n: (0,) if n else (0, RESULT)),
)


def _sum_from_the_end(call: Call, number: int, g: Tensor) -> Tensor:
    axis = call.params[0]
    return flip(call.primitive((flip(g, axis),), (axis, None)), axis)


def _may_be_infinite(x: Tensor) -> bool:
    is_finite = isfinite(x).all()
    return is_opaque("cumprod", is_finite) or not is_finite


def _product_pullback(call: Call, number: int, g: Tensor) -> Tensor:
    axis, x = call.params[0], call.operands[0]
    before = _previous(call.result, axis, 1)
    if x.size and _may_be_infinite(window(call.result, axis, x.shape[axis] - 1, x.shape[axis])):
        # What follows the last product that is used, such as padding of NaN, plays no part.
        is_used = flip(flip(g != 0, axis).cumsum(axis), axis) > 0
        x, before = (choose((is_used | isfinite(part), part, 0)) for part in (x, before))
    return _times(_backwards(x, g, axis), _conj(before))


def _product_pushforward(call: Call, tangents: Tangents) -> Tensor:
    axis, tangent = call.params[0], tangents[0]
    assert tangent is not None
    return _forwards(call.operands[0], _times(_previous(call.result, axis, 1), tangent), axis)


def others_in_order(x: Tensor) -> Tensor:
    """Along the last axis, the product of what comes before each element and of what follows it."""
    axis, x = x.ndim - 1, convert("prod", x, promote_all((x.dtype, float64)))
    only_last = flip(_previous(_filled(x, 0), axis, 1), axis)
    return _times(_conj(_backwards(x, only_last, axis)), _previous(x.cumprod(axis), axis, 1))


RUNNING_SUM = Linear(_batch, _sum_from_the_end)
RUNNING_PRODUCT = Rule(_batch, _product_pullback, _product_pushforward, (0, RESULT))


def _batch_recurrence(call: BatchedCall) -> Tensor:
    ndim = call.examples[0].ndim
    operands = [call.operand(number, ndim, repeat=True) for number in range(len(call.operands))]
    return call.primitive(operands, (call.params[0] + 1, *call.params[1:]))


def _with_start(call: Call, start: Tensor, rest: Tensor) -> Tensor:
    axis = call.params[0]
    return concat((start.expand(reduced_shape(rest.shape, (axis,), True)), rest), axis)


def _slopes(call: Call) -> list[Tensor]:
    """Of each step, by the result before it and by its own element. A start counts as step 0."""
    (axis, function, _), (x, *start_and_mask) = call.params, call.operands
    steps = call.result if call.params[2] else call.primitive(call.operands, (axis, function, True))
    if start_and_mask:
        x, steps = (_with_start(call, start_and_mask[0], part) for part in (x, steps))
    length = x.shape[axis]
    before, element = window(steps, axis, 0, length - 1), window(x, axis, 1, length)
    step = Call(function, (before, element), (), window(steps, axis, 1, length))
    slopes, ones = [], _filled(element, 1)
    for number, tangents in enumerate(((ones, None), (None, ones))):
        slope = function.rule.pushforward(step, tangents)
        slope = zero_like(ones) if slope is None else slope
        if start_and_mask:
            slope = choose((start_and_mask[1], slope, 1 - number))
        slopes.append(concat((_filled(window(x, axis, 0, 1), number), slope), axis))
    return slopes


def _recurrence_pullback(call: Call, number: int, g: Tensor) -> Tensor | None:
    axis, x = call.params[0], call.operands[0]
    if not g.size:
        return None
    has_start = len(call.operands) > 1
    length = x.shape[axis] + has_start
    a, b = _slopes(call)
    if missing := length - g.shape[axis]:  # the steps that are not in the result
        g = concat((zero_like(window(a, axis, 0, missing)), g), axis)
    cotangent = _times(_backwards(a, g, axis), _conj(b))
    return window(cotangent, axis, *((0, 1) if number else (int(has_start), length)))


def _recurrence_pushforward(call: Call, tangents: Tangents) -> Tensor | None:
    axis, x = call.params[0], call.operands[0]
    if not call.result.size:
        return None
    tangent = zero_like(x) if tangents[0] is None else tangents[0]
    if len(call.operands) > 1:
        start = zero_like(call.operands[1]) if tangents[1] is None else tangents[1]
        tangent = _with_start(call, start, tangent)
    a, b = _slopes(call)
    length = tangent.shape[axis]
    steps = _forwards(a, _times(b, tangent), axis)
    return window(steps, axis, length - call.result.shape[axis], length)


RECURRENCE = Rule(
    _batch_recurrence, _recurrence_pullback, _recurrence_pushforward, (0, 1, 2, RESULT)
)
