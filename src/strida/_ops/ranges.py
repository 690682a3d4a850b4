"""New tensors of evenly spaced numbers."""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.device import device_flags
from strida._core.dtype import DType, float64, int64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive, assign
from strida._core.promotion import promote
from strida._core.shapes import as_int, as_shape, normalize_axis
from strida._core.spec import make_spec, scalar_spec
from strida._core.tensor import Tensor, new_tensor
from strida._core.trace import plain
from strida._ops.arithmetic import floor, pow
from strida._ops.creation import as_leaf, dtype_or, empty
from strida._ops.dtypes import iinfo, result_type
from strida._ops.views import broadcast_arrays, expand_dims, moveaxis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._types import DTypeLike, ShapeLike, TensorLike

__all__ = ["arange", "iota", "linspace", "logspace"]

_ARANGE = Kernel("arange")


def _plan_arange(name: str, specs: Sequence[Spec], out: Spec, length: int, dtype: DType) -> Plan:
    scalar = scalar_spec(specs[0].dtype)
    return Plan(out, Launch(name, _ARANGE, (out, scalar, scalar)), (scalar.dtype,) * 2)


def _spell_arange(
    kernel: Callable[..., Any], operands: Sequence[Any], length: int, dtype: DType
) -> Any:
    start, step = operands
    slack = step / 2 if isinstance(step, float) else 0  # so that rounding cannot add an element
    return kernel(start, start + length * step - slack, step, dtype=dtype)


_arange = Primitive("arange", _plan_arange, spell=_spell_arange)


def _count(
    name: str, length: int, dtype: DType, device: str | None, start: float = 0, step: float = 1
) -> Tensor:
    """`start + i * step`, where the two are both floats or both integers."""
    result = new_tensor(name, make_spec(name, dtype, (length,), None, device_flags(device)))
    return _arange((start, step), (length, dtype), result)


def _real_number(value: Any) -> float:
    if type(value) is int or type(value) is float:
        return value
    number = as_tensor("arange", value)
    if number.ndim or number.dtype.kind == "c":
        raise TypeError(f"arange: start, stop and step must be real numbers, not {value!r}")
    number = plain("arange", number, exported=True)
    return float(number) if number.dtype.kind == "f" else int(number)


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Numbers from `start` (0 if only one is given) up to but not including `stop`, `step` apart.

    `arange(shape)`, with a tuple, counts from 0 through a tensor of that shape.
    """
    if isinstance(start, (tuple, list)) and stop is None and step == 1:
        shape = as_shape("arange", start)
        item = dtype_or(dtype, int64)
        return as_leaf(
            _count("arange", make_spec("arange", item, shape).size, item, device).reshape(shape),
            requires_grad,
        )
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise TypeError("arange: stop is missing")
    first, end, delta = map(
        _real_number, (0 if start is None else start, stop, 1 if step is None else step)
    )
    if delta == 0:
        raise ZeroDivisionError("arange: step is zero")
    whole = isinstance(first + end + delta, int)
    item = dtype_or(dtype, int64 if whole else None)
    steps = -((first - end) // delta) if whole else (end - first) / delta
    if not steps < 2**63:
        raise ValueError(f"arange: there is no counting from {first} to {end} in steps of {delta}")
    length = -int(-max(steps, 0) // 1) or int(steps == 0 and (end - first) * delta > 0)
    if item.kind == "b" and length > 2:
        raise TypeError(f"arange: bool has no {length} values")
    if item.kind in "iu":
        first, delta = int(first), int(first + delta) - int(first) if length > 1 else 1
        limits = iinfo(item)
        for value in (first, first + delta)[:length]:
            if not limits.min <= value <= limits.max:
                raise OverflowError(f"arange: Python integer {value} out of bounds for {item}")
        return as_leaf(
            _count("arange", length, item, device, _wrapped(first), _wrapped(delta)), requires_grad
        )
    # NumPy steps by the difference of the first two elements.
    return as_leaf(
        _count(
            "arange",
            length,
            item,
            device,
            float(first),
            float(first + delta - first) if length > 1 else 1.0,
        ),
        requires_grad,
    )


def iota(
    shape: ShapeLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor in which each element is its own index along `axis`; int64 by default."""
    result = empty(shape, dtype_or(dtype, int64), device=device)
    line = moveaxis(result, normalize_axis("iota", axis, result.ndim), -1)
    if result.size:
        assign(line, _count("iota", line.shape[-1], result.dtype, device))
    return as_leaf(result, requires_grad)


def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, which is left out unless `endpoint`.

    If the ends are tensors, the numbers run along a new `axis`. With `retstep` the result is a pair
    of the numbers and their spacing.
    """
    count = as_int("linspace", num, "num")
    if count < 0:
        raise ValueError(f"linspace: the number of samples cannot be negative: {count}")
    ends = [
        end if isinstance(end, (int, float, complex)) else as_tensor("linspace", end)
        for end in (start, stop)
    ]
    natural = result_type(*ends, 1.0)
    work = promote(natural, float64)
    if device is None and any(isinstance(end, Tensor) and end.device == "meta" for end in ends):
        device = "meta"
    # From the arguments themselves, or lists would be rounded to the default dtype.
    first, last = (convert("linspace", end, work, device) for end in (start, stop))
    gaps, width = count - bool(endpoint), last - first
    positions = _count("linspace", count, float64, width.device, 0.0, 1.0)
    positions = expand_dims(positions, range(1, 1 + width.ndim))
    step = width / (gaps if gaps > 0 else float("nan"))
    result = positions * (step if gaps > 0 else width)
    result += first
    if endpoint and count > 1:
        result[-1] = last
    item = dtype_or(dtype, natural)
    result = convert("linspace", floor(result) if item.kind in "iu" else result, item)
    result = moveaxis(result, 0, axis)
    result = as_leaf(result, requires_grad)
    if not retstep:
        return result
    is_weak = item is float64 and not any(isinstance(end, Tensor) for end in ends)
    return result, step.astype(work if is_weak else natural)


def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    base: TensorLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the power of each number that `linspace` gives."""
    if not isinstance(base, (int, float)):
        first, last, base = broadcast_arrays(start, stop, base)
        start, stop, base = first, last, expand_dims(base, axis)
    # The power magnifies any rounding of the exponents to a narrow default dtype.
    work = float64 if type(start) in (int, float) and type(stop) in (int, float) else None
    powers = pow(base, linspace(start, stop, num, endpoint, False, work, axis, device=device))
    item = dtype_or(dtype, None if work else powers.dtype)
    return as_leaf(convert("logspace", powers, item), requires_grad)
