"""Sampled curves: interpolation, convolution, derivatives, integrals and polynomials."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, as_tensors, convert
from strida._core.dtype import complex64, float64, int64, work_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable, promote
from strida._core.shapes import normalize_axes, normalize_axis
from strida._core.spec import make_spec
from strida._ops import reduce
from strida._ops.copying import contiguous
from strida._ops.creation import zeros_like
from strida._ops.dtypes import result_type
from strida._ops.gather import take
from strida._ops.join import concat, stack
from strida._ops.reduce import averaged
from strida._ops.reinterpret import imag, real, view
from strida._ops.reshape import reshape
from strida._ops.scan import diff
from strida._ops.sort import argsort
from strida._ops.views import window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import AxisLike, TensorLike

__all__ = ["convolve", "gradient", "interp", "polyval", "trapezoid"]

_CONVOLVE, _INTERP = Kernel("convolve"), Kernel("interp")


def _from_parts(real_part: Tensor, imaginary_part: Tensor) -> Tensor:
    """`real_part + 1j * imaginary_part`, in which an infinite part does not spoil the other."""
    dtype = promote(real_part.dtype, complex64)
    return reshape(view(stack((real_part, imaginary_part), -1), dtype), real_part.shape)


def _plan_interp(name: str, specs: Sequence[Spec], out: None) -> Plan:
    result = make_spec(name, float64, specs[0].shape)
    return Plan(result, Launch(name, _INTERP, (result, *specs)))


_interp = Primitive("interp", _plan_interp)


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
    x, xp, fp = tensors = as_tensors("interp", x, xp, fp)
    check_computable("interp", [tensor._spec for tensor in tensors])
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp: xp and fp need one axis of the same nonzero size: {xp.shape}, {fp.shape}"
        )
    if "c" in (x.dtype.kind, xp.dtype.kind):
        raise TypeError(f"interp: x and xp must be real, not {x.dtype} and {xp.dtype}")
    x, xp = convert("interp", x, float64, xp.device), convert("interp", xp, float64)
    fp = convert("interp", fp, promote(fp.dtype, float64))
    if period is not None:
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
        return _interp([contiguous(operand) for operand in (x, xp, *parts)])

    if fp.dtype.kind == "c":
        return _from_parts(of(map(real, values)), of(map(imag, values)))
    return of(values)


def _plan_convolve(name: str, specs: Sequence[Spec], out: None, mode: str) -> Plan:
    signal, taps = specs
    first, size = {
        "full": (0, signal.size + taps.size - 1),
        "same": ((taps.size - 1) // 2, signal.size),
        "valid": (taps.size - 1, signal.size - taps.size + 1),
    }[mode]
    result = make_spec(name, signal.dtype, (size,))
    return Plan(result, Launch(name, _CONVOLVE, (result, signal, taps), first))


_convolve = Primitive("convolve", _plan_convolve, ("mode",))


def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Tensor:
    """The discrete convolution of two sequences.

    "full" gives every position at which they overlap, "same" the middle ones, as many as the longer
    has, and "valid" those at which the shorter lies wholly inside the longer.
    """
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"convolve: mode must be 'full', 'same' or 'valid', not {mode!r}")
    a, v = as_tensors("convolve", a, v)
    check_computable("convolve", (a._spec, v._spec))
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise ValueError(f"convolve: needs two nonempty sequences, not shapes {a.shape}, {v.shape}")
    dtype = promote(a.dtype, v.dtype)
    work = work_dtype(dtype) if dtype.kind in "fc" else int64
    a, v = (
        reshape(convert("convolve", x, work), -1) for x in ((a, v) if a.size >= v.size else (v, a))
    )

    def of(signal: Tensor, taps: Tensor) -> Tensor:
        return _convolve.binary(contiguous(signal), contiguous(taps), (mode,))

    if dtype.kind != "c":
        return convert("convolve", of(a, v), dtype)
    return _from_parts(
        of(real(a), real(v)) - of(imag(a), imag(v)), of(real(a), imag(v)) + of(imag(a), real(v))
    )


def _along(values: Tensor, axis: int, ndim: int) -> Tensor:
    """A sequence, shaped to broadcast along one axis."""
    return reshape(values, (values.size, *[1] * (ndim - 1 - axis)))


def _derivative(f: Tensor, axis: int, spacing: Tensor, edge_order: int) -> Tensor:
    size = f.shape[axis]
    if size <= edge_order:
        raise ValueError(
            f"gradient: axis {axis} of shape {f.shape} needs {edge_order + 1} elements"
        )
    if spacing.shape not in ((), (size,)):
        raise ValueError(f"gradient: spacing of shape {spacing.shape} for an axis of size {size}")

    def cut(x: Tensor, start: int | None, stop: int | None) -> Tensor:
        return x[(..., slice(start, stop), *[slice(None)] * (f.ndim - 1 - axis))]

    if spacing.ndim:
        steps = _along(diff(convert("gradient", spacing, averaged(spacing.dtype))), axis, f.ndim)
        slopes = diff(f, axis=axis) / steps
        before, after = cut(steps, None, -1), cut(steps, 1, None)
        middle = (cut(slopes, None, -1) * after + cut(slopes, 1, None) * before) / (before + after)
        first, last = cut(slopes, 0, 1), cut(slopes, -1, None)
    else:
        step = convert("gradient", spacing, f.dtype)
        middle = (cut(f, 2, None) - cut(f, None, -2)) / (2 * step)
        first, last = (diff(cut(f, *end), axis=axis) / step for end in ((0, 2), (-2, None)))
    if edge_order == 2:  # on a parabola, a chord's slope is the mean of the slopes at its ends
        first, last = 2 * first - cut(middle, 0, 1), 2 * last - cut(middle, -1, None)
    return concat((first, middle, last), axis)


def gradient(
    f: TensorLike, /, *varargs: TensorLike, axis: AxisLike | None = None, edge_order: int = 1
) -> Any:
    """The derivative along each of `axis` (all by default), by central differences.

    `varargs` gives the spacing (1 by default): one step for all axes, or for each a step or the
    coordinates. The ends have one-sided differences of `edge_order` 1 or 2. Several axes give a
    tuple.
    """
    f = as_tensor("gradient", f)
    check_computable("gradient", (f._spec,))
    axes = normalize_axes("gradient", axis, f.ndim)
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order!r}")
    spacings = [convert("gradient", spacing, device=f.device) for spacing in varargs or (1.0,)]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: {len(spacings)} spacings for {len(axes)} axes")
    dtype = averaged(f.dtype)
    f = convert("gradient", f, work_dtype(dtype))
    results = tuple(
        convert("gradient", _derivative(f, number, spacing, edge_order), dtype)
        for number, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral along `axis` by the trapezoid rule, over the points `x` or steps of `dx`."""
    y = as_tensor("trapezoid", y)
    number = normalize_axis("trapezoid", axis, y.ndim)
    steps: Any = as_operands("trapezoid", y, dx if x is None else x)[1]
    if x is not None:
        points = as_tensor("trapezoid", steps)
        steps = _along(diff(points), number, y.ndim) if points.ndim == 1 else diff(points, 1, axis)
    size = y.shape[number]
    if y.dtype.kind in "biu":
        y = convert("trapezoid", y, averaged(result_type(y, steps)))
    pairs = window(y, number, min(size, 1), size) + window(y, number, 0, max(size - 1, 0))
    return reduce.sum(steps * pairs, axis) / 2


def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """The polynomial with coefficients `p`, highest power first, at `x`, by Horner's rule."""
    p, x = as_tensors("polyval", p, x)
    if not p.ndim:
        raise TypeError("polyval: the coefficients must be a sequence, not a scalar")
    result = zeros_like(x)
    for coefficient in p:
        result = result * x + coefficient
    return result
