"""Linear interpolation in a table.

The primitive's operands are `x, xp, fp, left, right`, all contiguous float64. The axes of `left`,
which only `vmap` gives it, come first in all five and list separate tables.
"""

from __future__ import annotations

from strida._core.conversion import as_tensors, convert
from strida._core.dtype import float64, int64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable, promote
from strida._core.rule import Rule, total
from strida._core.spec import make_spec
from strida._ops.choice import clip, where
from strida._ops.convolve import from_parts
from strida._ops.copying import contiguous
from strida._ops.creation import zeros
from strida._ops.gather import gather, scatter, take
from strida._ops.join import concat
from strida._ops.reinterpret import imag, real
from strida._ops.reshape import reshape
from strida._ops.settings import is_real
from strida._ops.sort import argsort

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import TensorLike

_INTERP = Kernel("interp")
_X, _XP, _FP, _LEFT, _RIGHT = range(5)


def _plan(name: str, specs: Sequence[Spec], out: None, locates: bool) -> Plan:
    result = make_spec(name, int64 if locates else float64, specs[_X].shape)
    return Plan(result, Launch(name, _INTERP, (result, *specs), locates))


def _spell(kernel: Callable[..., Any], operands: Sequence[Tensor], locates: bool) -> Any:
    return _interp(operands, (locates,)) if locates or operands[_LEFT].ndim else kernel(*operands)


def _batch(call: BatchedCall) -> Tensor:
    one_table = not any(call.batched[_XP:]) and not call.examples[_LEFT].ndim
    operands = [contiguous(call.operand(number, repeat=not one_table)) for number in range(5)]
    return _interp(operands, call.params)


class _Segments:
    """The part of the line that each `x` lies on, with a row for each table.

    At a point of the table that is the segment after it, or before it for the last point.
    """

    def __init__(self, call: Call):
        x, xp, fp, left, _ = call.operands
        self.tables, points = left.size, xp.shape[-1]
        place = self.rows(_interp((x, xp, xp, left, left), (True,)))
        self.beyond = {_LEFT: place < 0, _RIGHT: place == points}
        self.inside = (place >= 0) & (place < points) & self.rows(x == x)  # NaN is on no segment
        self.start = clip(place, 0, max(points - 2, 0))
        self.end = self.start + int(points > 1)
        (x0, x1), (f0, f1) = self.ends(xp), self.ends(fp)
        is_flat = ~self.inside | (x1 == x0) | (x0 == float("-inf"))
        width = where(is_flat, 1, x1 - x0)
        self.slope = where(is_flat, 0, f1 - f0) / width
        self.share = where(is_flat, 1, self.rows(x) - x0) / width

    def rows(self, x: Tensor) -> Tensor:
        """An operand, or something of its shape, with a row for each table."""
        return reshape(x, (self.tables, x.size // self.tables))

    def ends(self, table: Tensor) -> list[Tensor]:
        """The entries at both ends of each segment."""
        return [gather(self.rows(table), 1, index) for index in (self.start, self.end)]


def _pullback(call: Call, number: int, g: Tensor) -> Tensor | None:
    if not g.size:
        return None
    if call.memo is None:
        call.memo = _Segments(call)
    on: _Segments = call.memo
    g, shape = on.rows(g), call.operands[number].shape
    if number in on.beyond:
        return reshape(where(on.beyond[number], g, 0).sum(1), shape)
    if number == _X:
        return reshape(g * on.slope, shape)
    g = where(on.inside, g, 0) if number == _FP else -g * on.slope
    sums = zeros((on.tables, shape[-1]), float64, device=g.device)
    sums = scatter(sums, 1, on.start, g * (1 - on.share), "add")
    return reshape(scatter(sums, 1, on.end, g * on.share, "add"), shape)


def _pushforward(call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
    if not call.result.size:
        return None
    on, terms = _Segments(call), []
    for number, tangent in enumerate(tangents):
        if tangent is None:
            continue
        if number in on.beyond:
            terms.append(where(on.beyond[number], on.rows(tangent), 0))
        elif number == _X:
            terms.append(on.rows(tangent) * on.slope)
        else:
            first, second = on.ends(tangent)
            moved = first * (1 - on.share) + second * on.share
            terms.append(where(on.inside, moved, 0) if number == _FP else -moved * on.slope)
    result = total(terms)
    return None if result is None else reshape(result, call.result.shape)


_interp = Primitive(
    "interp",
    _plan,
    spell=_spell,
    rule=Rule(_batch, _pullback, _pushforward, (_X, _XP, _FP, _LEFT)),
)


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
    period: float | None = None,
) -> Tensor:
    """The polyline through the points `(xp, fp)` at `x`. `xp` must increase.

    Beyond its ends the values are `left` and `right`, by default the end values. With a `period`
    the curve repeats instead, and `xp` may be in any order.
    """
    given = x, xp, fp
    x, xp, fp = tensors = as_tensors("interp", *given)
    check_computable("interp", [tensor._spec for tensor in tensors])
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp: xp and fp need one axis of the same nonzero size: {xp.shape}, {fp.shape}"
        )
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise TypeError(f"interp: x and xp must be real, not {x.dtype} and {xp.dtype}")
    # From the arguments themselves, or Python floats would be rounded to the default dtype.
    device, dtypes = xp.device, (float64, float64, promote(fp.dtype, float64))
    x, xp, fp = (
        convert("interp", value, dtype, "meta" if tensor.device == "meta" else device)
        for value, tensor, dtype in zip(given, tensors, dtypes, strict=True)
    )
    if period is not None:
        if not is_real(period):
            raise TypeError(f"interp: the period must be a real number, not {period!r}")
        if period == 0:
            raise ValueError("interp: the period cannot be 0")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = argsort(xp)
        xp, fp = take(xp, order), take(fp, order)
        xp, fp = concat((xp[-1:] - period, xp, xp[:1] + period)), concat((fp[-1:], fp, fp[:1]))
    values = [fp]
    for value, end in ((left, 0), (right, -1)):
        values.append(fp[end, ...] if value is None else convert("interp", value, fp.dtype))
        if values[-1].ndim:
            raise TypeError(f"interp: left and right must be scalars, not {values[-1].shape}")

    def of(parts: Iterable[Tensor]) -> Tensor:
        return _interp([contiguous(operand) for operand in (x, xp, *parts)], (False,))

    if fp.dtype.kind == "c":
        return from_parts(of(map(real, values)), of(map(imag, values)))
    return of(values)
