"""Convolution, plain and transposed: its arguments and their checks."""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.primitive import Primitive
from strida._native import literal_key, run_cached
from strida.nn._conv_products import FEATURES, IMAGE, ProductRule, plan_product
from strida.nn._operands import tensors_of
from strida.nn._window import as_window, for_all_axes, listed_axes, per_axis, window_counts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, SupportsIndex

    from strida._core.plan import Plan
    from strida._core.primitive import Params, UserKernel
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape, ShapeLike, TensorLike
    from strida.nn._window import PaddingLike, Window

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"]

_params: dict[bytes, Params] = new_cache()


def _parse(name: str, rank: int, groups: Any, *arguments: Any) -> Params:
    """A window of one tap, whether its padding is "same", the groups, and any output padding."""
    stride, padding, dilation, *output_padding = map(for_all_axes, arguments)
    is_same = False
    if isinstance(padding, str):
        if output_padding or padding not in ("same", "valid"):
            names = "" if output_padding else ", 'same' or 'valid'"
            raise ValueError(f"{name}: padding must be given in integers{names}, not {padding!r}")
        is_same, padding = padding == "same", 0
    window = as_window(name, rank, 1, stride, dilation, padding)
    if is_same and any(axis[1] != 1 for axis in window):
        raise ValueError(f"{name}: padding='same' needs a stride of 1, not {stride!r}")
    if listed_axes(groups) is not None:
        raise TypeError(f"{name}: groups must be an integer, not {groups!r}")
    params: Params = (window, is_same, *per_axis(name, groups, 1, "groups"))
    if not output_padding:
        return params
    extra = per_axis(name, output_padding[0], rank, "output_padding", 0)
    if any(more >= max(axis[1:3]) for more, axis in zip(extra, window, strict=True)):
        raise ValueError(
            f"{name}: output_padding {extra} must be smaller than either stride {stride!r} "
            f"or dilation {dilation!r}"
        )
    return (*params, extra)


def _geometry(
    specs: Sequence[Spec], window: Window, is_same: bool, groups: int, *_: Shape
) -> tuple[Window, int]:
    """The window with the weight's taps, and the groups."""
    axes = []
    for size, (_one, stride, dilation, before, after) in zip(specs[1].shape[2:], window):  # noqa: B905
        reach = (size - 1) * dilation
        margins = (reach // 2, reach - reach // 2) if is_same else (before, after)
        axes.append((size, stride, dilation, *margins))
    return tuple(axes), groups


def _check_operands(name: str, specs: Sequence[Spec], rank: int, groups: int, gives: int) -> int:
    """Gives the channels of the result."""
    x, weight, *bias = specs
    if x.ndim != rank + 2:
        raise ValueError(
            f"{name}: the input must have {rank + 2} axes, or {rank + 1} without a batch, "
            f"but has shape {x.shape}"
        )
    if weight.ndim != rank + 2 or 0 in weight.shape[2:]:
        raise ValueError(
            f"{name}: the weight must have {rank + 2} axes and a kernel that is not empty, "
            f"but has shape {weight.shape}"
        )
    if weight.shape[0] % groups:
        raise ValueError(
            f"{name}: the {weight.shape[0]} channels along the first axis of a weight of shape "
            f"{weight.shape} do not divide into {groups} groups"
        )
    made, taken = weight.shape[0], weight.shape[1] * groups
    if gives == IMAGE:
        made, taken = taken, made
    if x.shape[1] != taken:
        raise ValueError(
            f"{name}: a weight of shape {weight.shape} with groups={groups} takes {taken} "
            f"channels, but the input has {x.shape[1]}"
        )
    if bias and bias[0].shape != (made,):
        raise ValueError(f"{name}: the bias must have shape {(made,)}, not {bias[0].shape}")
    return made


def _check_reach(name: str, window: Window) -> None:
    for size, _, dilation, _, _ in window:
        if (size - 1) * dilation > 2**60:
            raise ValueError(f"{name}: {size} taps at dilation {dilation} span more than 2**60")


def _plan_conv(name: str, specs: Sequence[Spec], out: Spec | None, *params: Any) -> Plan:
    channels = _check_operands(name, specs, len(params[0]), params[2], FEATURES)
    window, groups = _geometry(specs, *params)
    counts = window_counts(name, window, specs[0].shape[2:])
    _check_reach(name, window)
    shape = (specs[0].shape[0], channels, *counts)
    return plan_product(name, FEATURES, specs, window, groups, shape)


def _plan_transposed(name: str, specs: Sequence[Spec], out: Spec | None, *params: Any) -> Plan:
    channels = _check_operands(name, specs, len(params[0]), params[2], IMAGE)
    window, groups = _geometry(specs, *params)
    _check_reach(name, window)
    counts = specs[0].shape[2:]
    lengths = tuple(
        (count - 1) * stride + (size - 1) * dilation + 1 + extra - before - after
        for count, (size, stride, dilation, before, after), extra in zip(
            counts, window, params[3], strict=True
        )
    )
    if min(lengths) < 1 or 0 in counts:
        raise ValueError(
            f"{name}: spatial shape {counts} and a kernel of {specs[1].shape[2:]} leave no result "
            f"inside the padding {tuple(axis[3:] for axis in window)}"
        )
    shape = (specs[0].shape[0], channels, *lengths)
    return plan_product(name, IMAGE, specs, window, groups, shape)


def _spell(
    kernel: UserKernel,
    operands: Sequence[Tensor],
    window: Window,
    is_same: bool,
    groups: int,
    *extra: Shape,
) -> Any:
    _, stride, dilation, before, after = zip(*window, strict=True)
    padding = before if before == after else tuple(zip(before, after, strict=True))
    keywords = {"output_padding": extra[0]} if extra else {}
    return kernel(
        *operands,
        stride=stride,
        padding="same" if is_same else padding,
        dilation=dilation,
        groups=groups,
        **keywords,
    )


_PLAIN, _TRANSPOSED = ProductRule(FEATURES, _geometry), ProductRule(IMAGE, _geometry)
_conv1d, _conv2d, _conv3d = (
    Primitive(f"conv{rank}d", _plan_conv, spell=_spell, rule=_PLAIN) for rank in (1, 2, 3)
)
_conv_transpose1d, _conv_transpose2d = (
    Primitive(f"conv_transpose{rank}d", _plan_transposed, spell=_spell, rule=_TRANSPOSED)
    for rank in (1, 2)
)


def _apply(
    primitive: Primitive, x: Any, weight: Any, bias: Any, arguments: tuple[Any, ...]
) -> Tensor:
    """`arguments` are those of `_parse`, from the rank on."""
    name, key = primitive.name, literal_key(arguments)
    params = _params.get(key)  # type: ignore[arg-type]
    if params is None:
        params = _parse(name, *arguments)
        if key is not None:
            remember(_params, key, params)
    operands = tensors_of(name, (x, weight) if bias is None else (x, weight, bias))
    if operands[0]._spec.ndim == arguments[0] + 1:
        return primitive((operands[0][None], *operands[1:]), params)[0]
    result = run_cached(primitive.plans, operands, params, None)
    return primitive(operands, params) if result is None else result


def conv1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: PaddingLike | str = 0,
    dilation: ShapeLike = 1,
    groups: SupportsIndex = 1,
) -> Tensor:
    """`conv2d` along one axis, of an input of shape `(N, C, L)` or `(C, L)`.

    `padding=[(before, after)]` pads the two ends differently.
    """
    return _apply(_conv1d, input, weight, bias, (1, groups, stride, padding, dilation))


def conv2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: PaddingLike | str = 0,
    dilation: ShapeLike = 1,
    groups: SupportsIndex = 1,
) -> Tensor:
    """Slides `weight` over `input`, of shape `(N, C, H, W)` or `(C, H, W)`, without flipping it.

    `weight` has shape `(K, C / groups, height, width)`, and `bias` `(K,)`. `padding` adds zeros: it
    is "valid", "same", an integer, or for each axis an integer or a `(before, after)` pair. The
    result is C-contiguous. 16-bit floats are summed in float32 and rounded once.
    """
    return _apply(_conv2d, input, weight, bias, (2, groups, stride, padding, dilation))


def conv3d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: PaddingLike | str = 0,
    dilation: ShapeLike = 1,
    groups: SupportsIndex = 1,
) -> Tensor:
    """`conv2d` along three axes, of an input of shape `(N, C, D, H, W)` or `(C, D, H, W)`."""
    return _apply(_conv3d, input, weight, bias, (3, groups, stride, padding, dilation))


def conv_transpose1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: PaddingLike = 0,
    output_padding: ShapeLike = 0,
    groups: SupportsIndex = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """`conv_transpose2d` along one axis, of an input of shape `(N, K, L)` or `(K, L)`."""
    arguments = (1, groups, stride, padding, dilation, output_padding)
    return _apply(_conv_transpose1d, input, weight, bias, arguments)


def conv_transpose2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: ShapeLike = 1,
    padding: PaddingLike = 0,
    output_padding: ShapeLike = 0,
    groups: SupportsIndex = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    """The transpose of `conv2d` with the same arguments, on `(N, K, H, W)` or `(K, H, W)`.

    `weight` has shape `(K, C / groups, height, width)`, and `bias` `(C,)`. `padding` crops the
    result, and `output_padding` lengthens it at the end, to choose among the sizes that `conv2d`
    takes to that of the input.
    """
    arguments = (2, groups, stride, padding, dilation, output_padding)
    return _apply(_conv_transpose2d, input, weight, bias, arguments)
