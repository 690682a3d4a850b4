"""Choosing among elements: `where`, `clip`, and functions built on them."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, convert
from strida._core.dtype import float64
from strida._core.hints import overload
from strida._core.primitive import check_delivery, deliver
from strida._core.promotion import check_computable, common_dtype
from strida._core.tensor import Tensor
from strida._native import run_cached
from strida._ops.arithmetic import abs, add, maximum, minimum, multiply, subtract
from strida._ops.dtypes import finfo, iinfo
from strida._ops.elementwise import Elementwise, choose
from strida._ops.logic import equal, greater, isfinite, isnan, less_equal, logical_and, logical_or
from strida._ops.masks import nonzero
from strida._ops.reinterpret import imag, real
from strida._ops.replacing import replaced

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._types import TensorLike

__all__ = ["clip", "isclose", "nan_to_num", "where"]


def _are_crossed(low: Any, high: Any) -> Any:
    """`low > high`. Python has no order for its complex numbers."""
    return greater(low, high) if complex in (type(low), type(high)) else low > high


_clip = Elementwise(
    "clip",
    common_dtype,
    lambda g, x, y, z: choose(((x < y) | (x > z), 0, choose((_are_crossed(y, z), 0, g)))),
    lambda g, x, y, z: choose(((x < y) & (y <= z), g, 0)),
    lambda g, x, y, z: choose(((x > z) | (y > z), g, 0)),
)
_INFINITY = float("inf")


@overload
def where(condition: TensorLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: TensorLike, x1: TensorLike, x2: TensorLike, /, *, out: Tensor | None = None
) -> Tensor: ...
def where(
    condition: TensorLike,
    x1: TensorLike | None = None,
    x2: TensorLike | None = None,
    /,
    *,
    out: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """Elements of `x1` where `condition` is true, and of `x2` elsewhere; alone, `nonzero`."""
    result = run_cached(choose.plans, (condition, x1, x2), (), out)
    if result is not None:
        return result
    if x1 is None and x2 is None and out is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: pass both of x1 and x2, or only the condition")
    return choose(as_operands("where", condition, x1, x2), (), out)


def clip(
    x: TensorLike,
    /,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
    out: Tensor | None = None,
    *,
    a_min: TensorLike | None = None,
    a_max: TensorLike | None = None,
) -> Tensor:
    """Each element, kept between `min` and `max` (or `a_min` and `a_max`); None is no limit."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: pass min and max, or a_min and a_max, but not both")
    x = as_tensor("clip", x)
    low, high = a_min if min is None else min, a_max if max is None else max
    if x.dtype.kind in "iu":  # a Python integer beyond the dtype clips nothing
        limits = iinfo(x.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    elif x.dtype.kind == "f":  # so that an element at the limit keeps all its derivative
        low, high = -_INFINITY if low is None else low, _INFINITY if high is None else high
    if low is not None and high is not None:
        return _clip(as_operands("clip", x, low, high), (), out)
    check_computable("clip", (x._spec,))
    if (result := replaced(_clip, x, low, high)) is not None:
        return deliver("clip", result, out)
    if low is not None:
        return maximum(x, low, out)
    if high is not None:
        return minimum(x, high, out)
    return deliver("clip", convert("clip", x, copy=True), out)


def nan_to_num(
    x: TensorLike,
    /,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`x` with NaN and the infinities replaced, by default with 0 and the extreme finite values."""
    result = convert("nan_to_num", x, copy=copy or None)
    check_computable("nan_to_num", (result._spec,))
    if result.dtype.kind not in "fc":
        return deliver("nan_to_num", result, out)
    is_plain = all(value is None or type(value) is float for value in (posinf, neginf))
    if not copy and not (is_plain and out is None and type(nan) is float):
        # Whatever may be refused comes before the first write.
        changed = nan_to_num(result, True, nan, posinf, neginf)
        if out is not None:
            check_delivery("nan_to_num", changed, result)
            deliver("nan_to_num", changed, out)
        deliver("nan_to_num", changed, result)
        return result if out is None else out
    limits = finfo(result.dtype)
    for part in (real(result), imag(result)) if result.dtype.kind == "c" else (result,):
        replacements = [
            (isnan(part), nan),
            (equal(part, _INFINITY), limits.max if posinf is None else posinf),
            (equal(part, -_INFINITY), limits.min if neginf is None else neginf),
        ]
        for found, value in replacements:
            where(found, value, part, out=part)
    return deliver("nan_to_num", result, out)


def isclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-5,
    atol: TensorLike = 1e-8,
    equal_nan: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are the same infinity."""
    x, y, rtol, atol = as_operands("isclose", a, b, rtol, atol)
    check_computable("isclose", [side._spec for side in (x, y) if isinstance(side, Tensor)])
    if isinstance(y, Tensor):
        y = y if y.dtype.kind in "fc" else convert("isclose", y, float64)
        tolerance: TensorLike = add(atol, multiply(rtol, abs(y)))
    else:
        y = y * 1.0
        tolerance = atol + rtol * y.__abs__()  # scalars stay weak
    near = logical_and(less_equal(abs(subtract(x, y)), tolerance), isfinite(y))
    close = logical_or(near, equal(x, y))
    if equal_nan:
        close = logical_or(close, logical_and(isnan(x), isnan(y)))
    return deliver("isclose", close, out)
