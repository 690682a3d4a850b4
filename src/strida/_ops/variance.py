"""Variances and standard deviations."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, convert
from strida._core.dtype import DType, real_dtype, work_dtype
from strida._core.plan import Launch, Plan, float_bits, result_spec
from strida._core.primitive import Primitive, deliver, spec_of_out
from strida._core.promotion import check_computable, promote
from strida._core.rule import RESULT
from strida._core.shapes import broadcasts_to, reduced_axes, reduced_shape
from strida._core.spec import scalar_spec
from strida._core.tensor import Tensor
from strida._ops import arithmetic, reduce, reduce_rules
from strida._ops.elementwise import as_mask, choose
from strida._ops.reduce import REDUCE, as_axis, averaged, axes_of
from strida._ops.reinterpret import imag, real
from strida._ops.replacing import replaced
from strida._ops.settings import as_setting
from strida._ops.views import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.spec import Spec
    from strida._ops.reduce import Axis
    from strida._types import AxisLike, DTypeLike, TensorLike


def _plan(
    name: str,
    specs: Sequence[Spec],
    out: Spec | None,
    axis: Axis,
    keepdims: bool,
    dtype: DType,
    correction: float,
) -> Plan:
    check_computable(name, specs)
    (source,) = specs
    axes = reduced_axes(name, axis, source.ndim)
    result = result_spec(name, out, dtype, reduced_shape(source.shape, axes, keepdims))
    work = work_dtype(promote(dtype, averaged(source.dtype)))
    code, bits = reduce.STD if name == "std" else reduce.VAR, sum([1 << number for number in axes])
    packed = float_bits(correction)
    return Plan(result, Launch(name, REDUCE, (result, source), code, work._code, bits, packed))


def _centred(x: Tensor, axis: Axis, where: TensorLike) -> Tensor:
    """`x` less its mean. The second step takes off what rounding left of that."""
    for _ in range(2):
        x = x - reduce.mean(x, axis, keepdims=True, where=where)
    return x


def _times_slopes(call: Call, t: Tensor) -> Tensor:
    x, axes = call.operands[0], reduce_rules.axes_of(call)
    x = convert("var", x, work_dtype(promote(x.dtype, t.dtype)))
    freedom = max(reduce_rules.count_of(call) - call.params[3], 0)
    return _centred(x, axes, True) * t / (freedom / 2)


def _times_root_slopes(call: Call, t: Tensor) -> Tensor:
    """Equal elements are a minimum, and get 0."""
    root = reduce_rules.kept(call, call.result)
    root = convert("std", root, work_dtype(root.dtype))
    return _times_slopes(call, t) / choose((root == 0, float("inf"), 2 * root))


_KEYWORDS = ("axis", "keepdims", "dtype", "correction")
_var = Primitive(
    "var",
    _plan,
    _KEYWORDS,
    rule=reduce_rules.weighted(_times_slopes, (0,)),
)
_std = Primitive(
    "std", _plan, _KEYWORDS, rule=reduce_rules.weighted(_times_root_slopes, (0, RESULT))
)


def as_correction(name: str, ddof: Any, correction: Any) -> float:
    """What to take off the count, from NumPy's spelling or the standard's."""
    if correction is not None:
        if ddof != 0:
            raise ValueError(f"{name}: pass ddof or correction, but not both")
        ddof = correction
    return as_setting(name, ddof, "ddof")


def _result_dtype(name: str, x: Tensor, dtype: DTypeLike | None, out: Tensor | None) -> DType:
    if dtype is not None:
        check_computable(name, (scalar_spec(target := DType(dtype)),))
        return target
    natural = real_dtype(averaged(x.dtype))
    return natural if out is None else promote(natural, spec_of_out(name, out).dtype)


def _squared(x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return arithmetic.square(real(x)) + arithmetic.square(imag(x))
    return arithmetic.square(x)


def _by_deviations(
    name: str,
    x: Tensor,
    axis: Axis,
    keepdims: bool,
    work: DType,
    correction: float,
    where: TensorLike,
    mean: TensorLike | None,
) -> Tensor:
    """The variance of some of the elements, or around a given mean."""
    x_is_inexact = x.dtype.kind in "fc"
    x = convert(name, x, promote(work, averaged(x.dtype)))
    mask = expanded(as_mask(name, where, x), x.shape)
    if mean is None:
        deviations = _centred(x, axis, mask)
    else:
        centre = as_operands(name, x, mean)[1]
        if not broadcasts_to(shape := getattr(centre, "shape", ()), x.shape):
            raise ValueError(f"{name}: mean has shape {shape}, which does not fit {x.shape}")
        deviations = x - centre
    if where is not True:
        deviations = choose((mask, deviations, 0))
    count = reduce.sum(mask, axis, keepdims=keepdims) - correction
    total = reduce.sum(_squared(deviations), axis, keepdims=keepdims)
    too_few = float("nan") if name.startswith("nan") and x_is_inexact else 0
    return reduce.per_count(total, count, too_few)


def spread(
    name: str,
    x: TensorLike,
    axis: AxisLike | None,
    dtype: DTypeLike | None,
    out: Tensor | None,
    correction: float,
    keepdims: bool,
    where: TensorLike,
    mean: TensorLike | None,
) -> Tensor:
    """The variance, or its root if `name` ends in "std"."""
    x, axis, keepdims = as_tensor(name, x), as_axis(name, axis), bool(keepdims)
    target, is_root = _result_dtype(name, x, dtype, out), name.endswith("std")
    is_simple = where is True and mean is None
    primitive = _std if is_root else _var
    if is_simple and target.kind == "f" and x._spec.dtype.kind != "c":
        params = (axis, keepdims, target, correction)
        return primitive.unary(x, params) if out is None else primitive((x,), params, out)
    axis, work = axes_of(name, x, axis), work_dtype(real_dtype(averaged(target)))
    if name == primitive.name and primitive.replacements:
        keywords = dict(zip(_KEYWORDS, (axis, keepdims, target, correction), strict=True))
        if (result := replaced(primitive, x, **keywords, where=where, mean=mean)) is not None:
            return deliver(name, result, out)
    if is_simple:
        params = (axis, keepdims, work, correction)
        result = _var.unary(real(x), params)
        if x.dtype.kind == "c":
            result = result + _var.unary(imag(x), params)
    else:
        result = _by_deviations(name, x, axis, keepdims, work, correction, where, mean)
    if is_root:
        varies = result > 0
        result = choose((varies, arithmetic.sqrt(choose((varies, result, 1))), result.detach()))
    return deliver(name, convert(name, result, target), out)


def var(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """The variance over `axis` (all by default): squared deviations over `count - ddof`.

    `correction` is the standard's name for `ddof`. A known `mean` has its reduced axes kept.
    """
    correction = as_correction("var", ddof, correction)
    return spread("var", x, axis, dtype, out, correction, keepdims, where, mean)


def std(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    mean: TensorLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation: the square root of `var`, with the same arguments."""
    correction = as_correction("std", ddof, correction)
    return spread("std", x, axis, dtype, out, correction, keepdims, where, mean)
