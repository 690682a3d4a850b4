"""The distributions. `name` is the public function that draws, for errors."""

from __future__ import annotations

from math import inf, isfinite, prod, sqrt

from strida._core.conversion import convert
from strida._core.dtype import FOR_STORAGE, DType, bool_, float64, int64, sized, uint64, work_dtype
from strida._core.plan import Kernel
from strida._core.primitive import call_with_builtin
from strida._core.promotion import get_default_dtype
from strida._core.rule import RESULT
from strida._core.shapes import as_shape
from strida._core.tensor import Tensor
from strida._ops.creation import dtype_or
from strida._ops.value_checks import refuse, spoiled
from strida.random._rules import reparameterised
from strida.random._sampler import Sampler, as_parameters
from strida.random._stream import Redraw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._types import DTypeLike, Operand, Shape, ShapeLike, TensorLike
    from strida.random._stream import Stream

_MAX_POISSON_MEAN = 9.223372006484771e18  # as in the kernel
_INTEGER_RANGES = {
    bool_: range(2),
    **{sized("u", n): range(256**n) for n in (1, 2, 4, 8)},
    **{sized("i", n): range(-(256**n) // 2, 256**n // 2) for n in (1, 2, 4, 8)},
}


def _spell_seeded(
    kernel: Callable[..., Any], operands: Sequence[Any], caller: str, shape: Shape, dtype: DType
) -> Any:
    key, *parameters = operands
    device = {} if key.device == "cpu" else {"device": key.device}
    seed = None if device else Redraw(key)
    return kernel(shape, dtype, *(parameters or (0, 1)), seed=seed, **device)


def _refuse_interval(name: str, dtype: DType, low: Any, high: Any) -> Exception:
    if convert(name, (high < low) & (low < inf) & (high > -inf)).any():
        return ValueError(f"{name}: high must not be below low: low is {low} and high is {high}")
    return OverflowError(f"{name}: the range from {low} to {high} is not finite in {dtype}")


def _refuse_scale(name: str, dtype: DType, *parameters: Operand) -> Exception:
    return ValueError(f"{name}: the scale must not be negative: {parameters[-1]}")


def _accepts_scale(*parameters: float) -> bool:
    return not parameters[-1] < 0


def _refuse_bounds(
    name: str, dtype: DType, low: Operand, high: Operand, endpoint: int
) -> Exception:
    return ValueError(
        f"{name}: the range from low to high must hold an integer, and only values of {dtype}, "
        f"but it is [{low}, {high}{']' if endpoint else ')'}"
    )


def _standard(call: Call, *parameters: float) -> Tensor:
    """The same draw with standard parameters. Dividing the result would fail at a scale of 0."""
    if call.memo is None:
        caller, shape, dtype = call.params
        operands = (call.operands[0], *parameters)
        call.memo = call.primitive(operands, (caller, shape, work_dtype(dtype)))
    drawn: Tensor = call.memo
    return drawn


def _uniform_slope(call: Call, number: int, t: Tensor) -> Tensor:
    return t * (1 - _standard(call) if number == 1 else _standard(call))


def _normal_slope(call: Call, number: int, t: Tensor) -> Tensor:
    return t if number == 1 else t * _standard(call)


def _exponential_slope(call: Call, number: int, t: Tensor) -> Tensor:
    return t * _standard(call, 1.0)


def _lognormal_slope(call: Call, number: int, t: Tensor) -> Tensor:
    scaled: Tensor = t * call.result
    if number == 1:
        return scaled
    params = (*call.params[:2], float64)  # the kernel's own normal numbers, whatever is registered
    standard: Tensor = call_with_builtin("randn", _normal, call.operands[:1], params)
    return scaled * standard


_uniform = Sampler(
    "rand",
    Kernel("uniform"),
    lambda dtype: (dtype, dtype),
    lambda low, high: low <= high and isfinite(high - low),
    _refuse_interval,
    _spell_seeded,
    reparameterised(_uniform_slope),
)
_normal = Sampler(
    "randn",
    Kernel("normal"),
    lambda dtype: (work_dtype(dtype),) * 2,
    _accepts_scale,
    _refuse_scale,
    _spell_seeded,
    reparameterised(_normal_slope),
)
_exponential = Sampler(
    "exponential",
    Kernel("exponential"),
    lambda dtype: (float64,),
    _accepts_scale,
    _refuse_scale,
    rule=reparameterised(_exponential_slope),
)
_lognormal = Sampler(
    "lognormal",
    Kernel("lognormal"),
    lambda dtype: (float64,) * 2,
    _accepts_scale,
    _refuse_scale,
    rule=reparameterised(_lognormal_slope, RESULT),
)
_integers = Sampler(
    "integers",
    Kernel("integers"),
    lambda dtype: (uint64 if dtype is uint64 else int64,) * 2,
    lambda low, last: True,  # `integers` has checked them
    _refuse_bounds,
)
_binomial = Sampler(
    "binomial",
    Kernel("binomial"),
    lambda dtype: (int64, float64),
    lambda n, p: n >= 0 and 0 <= p <= 1,
    lambda name, dtype, n, p: ValueError(
        f"{name}: n must not be negative and p must be in [0, 1]: n is {n} and p is {p}"
    ),
)
_poisson = Sampler(
    "poisson",
    Kernel("poisson"),
    lambda dtype: (float64,),
    lambda lam: 0 <= lam <= _MAX_POISSON_MEAN,
    lambda name, dtype, lam: ValueError(f"{name}: lam must be in [0, {_MAX_POISSON_MEAN}]: {lam}"),
)


def _float_dtype(name: str, dtype: DTypeLike | None) -> DType:
    found = dtype_or(dtype)
    if found.kind != "f" or found in FOR_STORAGE:
        raise TypeError(f"{name}: dtype must be float16, bfloat16, float32 or float64, not {found}")
    return found


def _are_standard(first: object, second: object) -> bool:
    plain = (int, float)
    return type(first) in plain and type(second) in plain and first == 0 and second == 1


def uniform(
    name: str,
    stream: Stream,
    low: TensorLike,
    high: TensorLike,
    size: ShapeLike | None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Uniform on [low, high), with both bounds rounded to the dtype."""
    item = _float_dtype(name, dtype)
    bounds: Sequence[Operand] = ()
    if item.itemsize == 2 or not _are_standard(low, high):  # 16 bits could round up to 1
        bounds = [
            convert(name, x, item) if isinstance(x, Tensor) else x
            for x in as_parameters(name, low, high)
        ]
    return _uniform.draw(name, stream, bounds, size, item, (), device, out)


def normal(
    name: str,
    stream: Stream,
    mean: TensorLike,
    std: TensorLike,
    size: ShapeLike | None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`mean + std * z` for standard normal `z`."""
    parameters = () if _are_standard(mean, std) else as_parameters(name, mean, std)
    return _normal.draw(name, stream, parameters, size, _float_dtype(name, dtype), (), device, out)


def he_normal(stream: Stream, shape: ShapeLike, dtype: DTypeLike, device: str | None) -> Tensor:
    """Normal with a variance of 2 over the product of `shape[1:]`."""
    sizes = as_shape("he_normal", shape)
    return normal("he_normal", stream, 0, sqrt(2 / (prod(sizes[1:]) or 1)), sizes, dtype, device)


def exponential(stream: Stream, scale: TensorLike, size: ShapeLike | None) -> Tensor:
    """Exponential with mean `scale`."""
    parameters = as_parameters("exponential", scale)
    return _exponential.draw("exponential", stream, parameters, size, get_default_dtype())


def lognormal(
    stream: Stream, mean: TensorLike, sigma: TensorLike, size: ShapeLike | None
) -> Tensor:
    """The exponential of a normal number."""
    parameters = as_parameters("lognormal", mean, sigma)
    return _lognormal.draw("lognormal", stream, parameters, size, get_default_dtype())


def _truncated(name: str, value: Any, refused: float) -> Any:
    """A Python number as an integer, which NumPy allows. Kernels do the same to tensors.

    Where a check cannot raise, a tensor that is not finite becomes `refused`, so the kernel does.
    """
    if type(value) is int:
        return value
    if isinstance(value, Tensor):
        if value.dtype.kind != "f":
            return value
        message = f"{name}: NaN and infinity are not integers: {{}}"
        return spoiled(value, refuse(~(abs(value) < inf), ValueError, message, value), refused)
    if not isfinite(value):
        raise ValueError(f"{name}: {value} is not an integer")
    return int(value)


def _unrounded(name: str, bound: TensorLike) -> TensorLike:
    """A uint64 bound. Left to itself, a list with numbers on both sides of 2**63 becomes floats."""
    if isinstance(bound, (list, tuple)) and convert(name, bound).dtype.kind == "f":
        return convert(name, bound, uint64)
    return bound


def integers(
    name: str,
    stream: Stream,
    low: TensorLike,
    high: TensorLike | None,
    size: ShapeLike | None,
    dtype: DTypeLike | None = None,
    endpoint: bool = False,
    device: str | None = None,
) -> Tensor:
    """Uniform on [low, high), or on [0, low) if there is no `high`."""
    item, closed = dtype_or(dtype, int64), int(bool(endpoint))
    if (allowed := _INTEGER_RANGES.get(item)) is None:
        raise TypeError(f"{name}: dtype must be bool or an integer of 8 to 64 bits, not {item}")
    given = [0, low] if high is None else [low, high]
    if item is uint64:
        given = [_unrounded(name, x) for x in given]
    bounds = as_parameters(name, *given)
    first, end = _truncated(name, bounds[0], inf), _truncated(name, bounds[1], -inf)
    # One past the last value of a dtype may fit no dtype, so a number is passed as the last value.
    last, includes_last = (end, closed) if isinstance(end, Tensor) else (end - 1 + closed, 1)
    numbers = [x for x in (first, last) if type(x) is int]
    if numbers and not allowed.start <= numbers[0] <= numbers[-1] < allowed.stop:
        if size is None or 0 not in as_shape(name, size):
            raise _refuse_bounds(name, item, first, end, closed)
        first = last = 0  # as in NumPy, nothing may be drawn from any range
    return _integers.draw(name, stream, (first, last), size, item, (includes_last,), device)


def binomial(stream: Stream, n: TensorLike, p: TensorLike, size: ShapeLike | None) -> Tensor:
    """Successes in `n` trials of probability `p`."""
    trials, chance = as_parameters("binomial", n, p)
    trials = _truncated("binomial", trials, -1)
    return _binomial.draw("binomial", stream, (trials, chance), size, int64)


def poisson(stream: Stream, lam: TensorLike, size: ShapeLike | None) -> Tensor:
    """Poisson with mean `lam`."""
    return _poisson.draw("poisson", stream, as_parameters("poisson", lam), size, int64)
