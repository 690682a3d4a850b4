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
from strida._ops.counted import Counted, as_counted
from strida._ops.elementwise import choose
from strida._ops.reduce import mask_of, masked, per_count, sum_of
from strida._ops.reducing import REDUCE, STD, VAR, as_axis, averaged, axes_of
from strida._ops.reinterpret import imag, real
from strida._ops.replacing import replaced
from strida._ops.settings import as_setting
from strida._ops.slabs import joined

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.spec import Spec
    from strida._ops.reducing import Axis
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
    code, bits = STD if name == "std" else VAR, sum([1 << number for number in axes])
    packed = float_bits(correction)
    return Plan(result, Launch(name, REDUCE, (result, source), code, work._code, bits, packed))


def _centred(x: Tensor, axis: Axis) -> Tensor:
    """`x` less its mean. The second step takes off what rounding left of that."""
    for _ in range(2):
        x = x - reduce.mean(x, axis, keepdims=True)
    return x


def _times_slopes(call: Call, t: Tensor) -> Tensor:
    x, axes = call.operands[0], reduce_rules.axes_of(call)
    x = convert("var", x, work_dtype(promote(x.dtype, t.dtype)))
    freedom = max(reduce_rules.count_of(call) - call.params[3], 0)
    return _centred(x, axes) * t / (freedom / 2)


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


def _finished(name: str, result: Tensor, target: DType) -> Tensor:
    """A variance in its final dtype, or its root if `name` ends in "std"."""
    if name.endswith("std"):
        varies = result > 0
        result = choose((varies, arithmetic.sqrt(choose((varies, result, 1))), result.detach()))
    return convert(name, result, target)


def _work_for(target: DType) -> DType:
    return work_dtype(real_dtype(averaged(target)))


def _by_deviations(
    name: str,
    x: Tensor,
    axes: tuple[int, ...],
    keepdims: bool,
    target: DType,
    correction: float,
    where: TensorLike,
    mean: TensorLike | None,
) -> Tensor:
    """`spread` of some of the elements, or around a given mean."""
    too_few = float("nan") if name.startswith("nan") and x.dtype.kind in "fc" else 0
    wide, counted = promote(_work_for(target), averaged(x.dtype)), as_counted(name, where, x)
    given = [] if mean is None else as_operands(name, x, mean)[1:]
    if given and not broadcasts_to(shape := getattr(given[0], "shape", ()), x.shape):
        raise ValueError(f"{name}: mean has shape {shape}, which does not fit {x.shape}")

    def deviations(x: Tensor, counted: Counted, *centres: Tensor) -> Tensor:
        x = convert(name, x, wide)
        for centre in centres:
            x = x - centre
        return masked(x, counted, 0)

    def of_whole_axes(*operands: Any) -> Tensor:
        count = sum_of(mask_of, operands[:2], axes)
        for _ in range(0 if given else 2):  # as in `_centred`
            centre = per_count(sum_of(deviations, operands, axes), count)
            operands += (convert(name, centre, wide),)
        total = sum_of(lambda *slabs: _squared(deviations(*slabs)), operands, axes)
        return _finished(name, per_count(total, count - correction, too_few), target)

    return joined(of_whole_axes, (x, counted, *given), axes, keepdims)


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
    axis = axes_of(name, x, axis)
    if name == primitive.name and primitive.replacements:
        keywords = dict(zip(_KEYWORDS, (axis, keepdims, target, correction), strict=True))
        if (result := replaced(primitive, x, **keywords, where=where, mean=mean)) is not None:
            return deliver(name, result, out)
    if is_simple:
        params = (axis, keepdims, _work_for(target), correction)
        result = _var.unary(real(x), params)
        if x.dtype.kind == "c":
            result = result + _var.unary(imag(x), params)
        return deliver(name, _finished(name, result, target), out)
    result = _by_deviations(name, x, axis, keepdims, target, correction, where, mean)
    return deliver(name, result, out)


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
