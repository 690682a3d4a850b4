"""NumPy's `ufunc.reduce`, `accumulate` and `outer`, for any binary elementwise function."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors, convert
from strida._core.dtype import DType, bool_, uint8
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import Primitive, deliver, spec_of_out
from strida._core.promotion import check_computable, promote
from strida._core.shapes import as_ints, normalize_axis, reduced_shape
from strida._core.spec import scalar_spec
from strida._ops import arithmetic, reduce, scan
from strida._ops.creation import full
from strida._ops.elementwise import as_mask, choose, primitive_of
from strida._ops.join import concat
from strida._ops.reduce_rules import EXTREME, INDEX
from strida._ops.reducing import AND, NANMAX, NANMIN, OR, XOR, as_initial, axes_of, reduction
from strida._ops.reshape import reshape
from strida._ops.scan_rules import RECURRENCE
from strida._ops.views import expand_dims, expanded, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Rule
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._ops.elementwise import Elementwise
    from strida._types import AxisLike, BinaryFunction, DTypeLike, TensorLike

_RECUR = Kernel("recur")

_IDENTITIES: dict[str, Any] = {
    "logical_and": True,
    "logical_or": False,
    "logical_xor": False,
    "bitwise_and": -1,
    "bitwise_or": 0,
    "bitwise_xor": 0,
    "hypot": 0,
    "logaddexp": float("-inf"),
}
_LONG_AXIS = 64


def _reduction(kind: str, code: int, rule: Rule) -> Callable[..., Tensor]:
    primitive = reduction(f"{kind}.reduce", code, rule, lambda dtype: dtype, listed=False)
    return lambda x, axes, keepdims: primitive.unary(x, (axes, bool(keepdims)))


def _parity(x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    return _REDUCTIONS["bitwise_xor"](x.astype(uint8), axes, keepdims).astype(bool_)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "maximum": reduce.max,
    "minimum": reduce.min,
    "logical_or": reduce.max,
    "logical_and": reduce.min,
    "logical_xor": _parity,
    "fmax": _reduction("fmax", NANMAX, EXTREME),
    "fmin": _reduction("fmin", NANMIN, EXTREME),
    "bitwise_and": _reduction("bitwise_and", AND, INDEX),
    "bitwise_or": _reduction("bitwise_or", OR, INDEX),
    "bitwise_xor": _reduction("bitwise_xor", XOR, INDEX),
}
_WITHOUT_NAN = {"fmax": "maximum", "fmin": "minimum"}
_ON_BOOLEANS = _WITHOUT_NAN | {
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "not_equal": "logical_xor",
}
_SCANS = {"maximum": scan.MAX, "minimum": scan.MIN, "logical_or": scan.MAX, "logical_and": scan.MIN}


def _simplest(kind: str, dtype: DType) -> str:
    """The function that has the best kernels, among those that equal `kind` on a dtype."""
    alike = _ON_BOOLEANS if dtype is bool_ else _WITHOUT_NAN if dtype.kind in "iu" else {}
    return alike.get(kind, kind)


def _plan_recurrence(
    _: str,
    specs: Sequence[Spec],
    out: Spec | None,
    axis: int,
    function: Elementwise,
    keeps_steps: bool,
) -> Plan:
    name, source = f"{function.name}.{'accumulate' if keeps_steps else 'reduce'}", specs[0]
    if keeps_steps and (kind := _simplest(function.name, source.dtype)) in _SCANS:
        return scan.plan_scan(name, _SCANS[kind], source, out, axis, source.dtype)
    shape = source.shape if keeps_steps else reduced_shape(source.shape, (axis,), True)
    result = result_spec(name, out, source.dtype, shape)
    loop = function.signature((source, source))[0]
    return Plan(result, Launch(name, _RECUR, (result, *specs), loop, axis, keeps_steps))


# `function` applied step by step along an axis. Operands: x, and optionally a start and a mask.
_recurrence = Primitive("recurrence", _plan_recurrence, listed=False, rule=RECURRENCE)


def _operand(
    name: str, function: BinaryFunction, x: TensorLike, dtype: DTypeLike | None, out: Tensor | None
) -> Tensor:
    """`x` in a dtype that the function both takes and gives."""
    x = as_tensor(name, x)
    check_computable(name, (x._spec,))
    asked = x.dtype if dtype is None else DType(dtype)
    if dtype is None and out is not None:
        asked = promote(asked, spec_of_out(name, out).dtype)
    _, (taken, _), given = primitive_of(function).signature([scalar_spec(asked)] * 2)
    if taken is not given or (dtype is not None and given is not asked):
        raise TypeError(f"{name}: cannot carry a result of dtype {asked} from step to step")
    return convert(name, x, given)


def _check_exponents(function: BinaryFunction, x: Tensor, axis: int, first: int) -> None:
    if function is arithmetic.pow and x.dtype.kind == "i" and x.shape[axis] > first:
        function(1, reduce.min(window(x, axis, first, x.shape[axis]), initial=0))


def accumulate_with(
    function: BinaryFunction,
    x: TensorLike,
    axis: int = 0,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running result of the function along `axis`: `add.accumulate` is `cumsum`."""
    kind, name = function.__name__, f"{function.__name__}.accumulate"
    x = as_tensor(name, x)
    if not x.ndim:
        raise TypeError(f"{name}: a 0-d tensor has no axis to accumulate along")
    axes = range(x.ndim) if axis is None else as_ints(name, axis, "an axis")
    if len(axes) != 1:
        raise ValueError(f"{name}: only one axis can be accumulated along, not {axis}")
    axis = normalize_axis(name, axes[0], x.ndim)
    if kind in ("add", "multiply"):
        return (scan.cumsum if kind == "add" else scan.cumprod)(x, axis, dtype, out)
    x = _operand(name, function, x, dtype, out)
    if _simplest(kind, x.dtype) == "logical_xor":
        return deliver(name, convert(name, scan.cumsum(x, axis, uint8) & 1, bool_), out)
    _check_exponents(function, x, axis, 1)
    return _recurrence((x,), (axis, primitive_of(function), True), out)


def _by_halves(function: BinaryFunction, x: Tensor, axis: int) -> Tensor:
    """Reduces a nonempty axis to size 1, for a function that does not mind the order."""
    odd = []
    while (length := x.shape[axis]) > 1:
        half = length // 2
        if length % 2:
            odd.append(window(x, axis, length - 1, length).copy())
        x = function(window(x, axis, 0, half), window(x, axis, half, 2 * half))
    return _by_halves(function, concat([x, *odd], axis), axis) if odd else x


def reduce_in_any_order(
    name: str,
    function: BinaryFunction,
    x: Tensor,
    axis: AxisLike | None,
    keepdims: bool,
    initial: TensorLike | None,
    where: TensorLike,
) -> Tensor:
    """`reduce_with`, for a function that is associative and commutative."""
    kind, axes = function.__name__, axes_of(name, x, axis)
    is_complex_fmax = kind in _WITHOUT_NAN and x.dtype.kind == "c"
    reduction = None if is_complex_fmax else _REDUCTIONS.get(_simplest(kind, x.dtype))
    if reduction and initial is None and where is True and x.size:
        return reduction(x, axes, keepdims=keepdims)
    shape = reduced_shape(x.shape, axes, keepdims)
    identity = convert(name, _IDENTITIES[kind]).astype(x.dtype) if kind in _IDENTITIES else None
    start = identity if initial is None else as_initial(name, initial, x.dtype)
    _check_start(name, x, axes, start, where)
    if start is not None and not x.size:
        return full(shape, start, device=x.device)
    if start is not None and where is not True:
        other = reduce.loser(function, start) if identity is None else identity
        x = choose((as_mask(name, where, x), x, other))
    if reduction:
        result = reduction(x, axes, keepdims=True)
    else:
        result = x
        for number in sorted(axes):
            result = _by_halves(function, result, number)
    if start is not None:
        result = function(start, result)
    return reshape(result.copy() if result is x else result, shape)


def _check_start(
    name: str, x: Tensor, axes: Sequence[int], start: Tensor | None, where: TensorLike
) -> None:
    if start is None and where is not True:
        raise ValueError(f"{name}: where= needs initial=, since there is no identity")
    if start is None and 0 in [x.shape[axis] for axis in axes]:
        raise ValueError(f"{name}: an axis of shape {x.shape} is empty, and there is no identity")


def reduce_with(
    function: BinaryFunction,
    x: TensorLike,
    axis: AxisLike | None = 0,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: TensorLike | None = None,
    where: TensorLike = True,
) -> Tensor:
    """The function applied across `axis`, from the first element (or `initial`) to the last.

    Only a function that does not mind the order of its operands takes several axes.
    """
    kind, name = function.__name__, f"{function.__name__}.reduce"
    if kind in ("add", "multiply"):
        total = reduce.sum if kind == "add" else reduce.prod
        return total(x, axis, dtype, out, keepdims, initial, where)
    x = _operand(name, function, x, dtype, out)
    if kind in _IDENTITIES or kind in ("maximum", "minimum", "fmax", "fmin"):
        result = reduce_in_any_order(name, function, x, axis, keepdims, initial, where)
        return deliver(name, result, out)
    axes = axes_of(name, x, axis)
    if len(axes) > 1:
        raise ValueError(f"{name}: the order matters, so only one axis can be reduced, not {axes}")
    start = None if initial is None else as_initial(name, initial, x.dtype)
    _check_start(name, x, axes, start, where)
    if axes and start is None and x.shape[axes[0]] >= _LONG_AXIS:
        if kind == "subtract" and x.dtype.kind in "iu":  # which wraps, so the order is free
            first = reshape(window(x, axes[0], 0, 1), reduced_shape(x.shape, axes, keepdims))
            return deliver(name, first + first - reduce.sum(x, axes, x.dtype, None, keepdims), out)
        if _simplest(kind, x.dtype) == "logical_xor":
            return deliver(name, _parity(x, axes, keepdims), out)
    shape, mask = reduced_shape(x.shape, axes, keepdims), as_mask(name, where, x)
    if not axes:
        x, axes = expand_dims(x, 0), (0,)
    _check_exponents(
        function, x if where is True else choose((mask, x, 0)), axes[0], int(start is None)
    )
    operands = (x,) if start is None else (x, start, expanded(mask, x.shape))
    result = _recurrence(operands, (axes[0], primitive_of(function), False))
    return deliver(name, reshape(result, shape), out)


def outer_with(
    function: BinaryFunction, a: TensorLike, b: TensorLike, /, **keywords: Any
) -> Tensor:
    """The function of each element of `a` with each of `b`, in shape `a.shape + b.shape`."""
    a, b = as_tensors(f"{function.__name__}.outer", a, b)
    return function(expand_dims(a, tuple(range(a.ndim, a.ndim + b.ndim))), b, **keywords)
