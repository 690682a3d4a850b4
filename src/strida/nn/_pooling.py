"""Pooling: the maximum or the mean of each window, of a given size or fitted to the output."""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.conversion import as_tensor
from strida._core.primitive import Primitive
from strida._core.shapes import as_int
from strida._native import literal_key
from strida.nn._maxima import indices_of_maxima, maxima_rule, plan_maxima
from strida.nn._separable import (
    ADAPTIVE,
    BY_INPUTS,
    BY_PADDED_INPUTS,
    Mapping,
    linear_rule,
    plan_sums,
    spatial_shape,
)
from strida.nn._window import as_window, for_all_axes, listed_axes, per_axis, window_counts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, SupportsIndex

    from strida._core.plan import Plan
    from strida._core.primitive import Params
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape, ShapeLike, TensorLike
    from strida.nn._separable import Describer
    from strida.nn._window import Window

    OutputSize = SupportsIndex | Sequence[SupportsIndex | None] | None
    Counts = tuple[int | None, ...]

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]

_windows: dict[bytes, Window] = new_cache()
_counts: dict[bytes, Counts] = new_cache()


def _as_window(name: str, rank: int, *arguments: Any) -> Window:
    """From size, stride, dilation and padding. As in PyTorch, one entry serves for every axis."""
    key = literal_key((rank, arguments))
    if key in _windows:
        return _windows[key]
    size, stride, dilation, padding = map(for_all_axes, arguments)
    if stride is None or listed_axes(stride) == 0:
        stride = size
    margins = per_axis(name, padding, rank, "padding", 0)
    window = as_window(name, rank, size, stride, dilation, margins)
    if any(2 * axis[3] > axis[0] for axis in window):
        raise ValueError(f"{name}: padding {padding} is more than half of kernel_size {size}")
    if any(axis[0] * axis[2] > 2**61 for axis in window):
        raise ValueError(
            f"{name}: kernel_size {size} with dilation {dilation} is too big to address"
        )
    return window if key is None else remember(_windows, key, window)


def _as_counts(name: str, rank: int, output_size: Any) -> Counts:
    key = literal_key((rank, output_size))
    if key in _counts:
        return _counts[key]
    entries = [output_size] * rank if listed_axes(output_size) is None else list(output_size)
    sizes = per_axis(name, [0 if n is None else n for n in entries], rank, "output_size", 0)
    counts = tuple([None if n is None else size for n, size in zip(entries, sizes, strict=True)])
    return counts if key is None else remember(_counts, key, counts)


def _window_counts(name: str, window: Window, lengths: Shape, ceil_mode: bool) -> Shape:
    """With `ceil_mode`, a last window may overhang the padding, but must not start in it."""
    if not ceil_mode:
        return window_counts(name, window, lengths)
    counts = []
    for length, (size, stride, dilation, padding, _) in zip(lengths, window, strict=True):
        count = 1 - ((size - 1) * dilation + 1 - length - 2 * padding) // stride
        counts.append(count - ((count - 1) * stride >= padding + length))
    return tuple(counts) if min(counts) > 0 else window_counts(name, window, lengths)


def _is_whole(window: Window, lengths: Shape) -> bool:
    return all(
        axis[0] == n and axis[2:4] == (1, 0) for axis, n in zip(window, lengths, strict=True)
    )


def _sliding(name: str, shape: Shape, window: Window, ceil_mode: bool) -> Mapping:
    mapping, lengths = Mapping(), spatial_shape(name, shape, len(window))
    for count, axis in zip(_window_counts(name, window, lengths, ceil_mode), window, strict=True):
        mapping.add_windows(count, axis)
    mapping.is_reduction = _is_whole(window, lengths)
    return mapping


def _sliding_means(
    name: str, shape: Shape, window: Window, ceil_mode: bool, with_pad: bool, divisor: int | None
) -> Mapping:
    if divisor is not None:
        mapping = _sliding(name, shape, window, ceil_mode)
        mapping.divisor, mapping.is_reduction = divisor, False
        return mapping
    mapping, lengths = Mapping(), spatial_shape(name, shape, len(window))
    counts = _window_counts(name, window, lengths, ceil_mode)
    for length, count, axis in zip(lengths, counts, window, strict=True):
        size, stride, _, padding, _ = axis
        overhangs = (count - 1) * stride + size > length + 2 * padding
        if overhangs or (padding and not with_pad):
            mapping.add_windows(count, axis, BY_PADDED_INPUTS if with_pad else BY_INPUTS)
        else:  # all such axes share one division, which rounds least
            mapping.add_windows(count, axis)
            mapping.divisor *= size
    mapping.is_reduction = _is_whole(window, lengths)
    return mapping


def _fitted(name: str, shape: Shape, counts: Counts) -> Mapping:
    mapping = Mapping()
    for length, wanted in zip(spatial_shape(name, shape, len(counts)), counts, strict=True):
        count = length if wanted is None else wanted
        if not count or length % count == 0:
            size = length // (count or 1)
            mapping.add_windows(count, (size, size, 1, 0))
            mapping.divisor *= size
        elif length * count >> 63:
            raise ValueError(f"{name}: output_size {counts} of shape {shape} is too big to address")
        else:
            mapping.add_scaled(count, ADAPTIVE, length / count, division=BY_INPUTS)
    mapping.is_reduction = mapping.lengths == (1,) * len(counts)
    return mapping


def _spell_max(kernel: Callable[..., Any], xs: Sequence[Tensor], window: Window, ceil: bool) -> Any:
    size, stride, dilation, padding, _ = zip(*window, strict=True)
    return kernel(*xs, size, stride, padding, dilation, ceil)


def _spell_avg(kernel: Callable[..., Any], xs: Sequence[Tensor], window: Window, *rest: Any) -> Any:
    size, stride, _, padding, _ = zip(*window, strict=True)
    return kernel(*xs, size, stride, padding, *(rest[:2] if len(window) == 1 else rest))


def _spell_fitted(kernel: Callable[..., Any], xs: Sequence[Tensor], counts: Counts) -> Any:
    return kernel(*xs, counts)


def _maxima(name: str, rank: int, describe: Describer, spell: Callable[..., Any]) -> Primitive:
    def planner(name: str, specs: Sequence[Spec], out: Spec | None, *params: Any) -> Plan:
        return plan_maxima(name, specs[0], describe(name, specs[0].shape, *params))

    return Primitive(name, planner, spell=spell, rule=maxima_rule(describe, rank))


def _means(name: str, rank: int, describe: Describer, spell: Callable[..., Any]) -> Primitive:
    def planner(name: str, specs: Sequence[Spec], out: Spec | None, *params: Any) -> Plan:
        return plan_sums(name, specs[0], describe(name, specs[0].shape, *params))

    return Primitive(name, planner, spell=spell, rule=linear_rule(describe, lambda _: rank))


_MAX = {n: _maxima(f"max_pool{n}d", n, _sliding, _spell_max) for n in (1, 2, 3)}
_AVG = {n: _means(f"avg_pool{n}d", n, _sliding_means, _spell_avg) for n in (1, 2, 3)}
_FITTED_MAX = {n: _maxima(f"adaptive_max_pool{n}d", n, _fitted, _spell_fitted) for n in (1, 2)}
_FITTED_AVG = {n: _means(f"adaptive_avg_pool{n}d", n, _fitted, _spell_fitted) for n in (1, 2)}


def _max_pool(
    rank: int, x: TensorLike, ceil_mode: bool, return_indices: bool, *window: Any
) -> Tensor | tuple[Tensor, Tensor]:
    primitive = _MAX[rank]
    x = as_tensor(primitive.name, x)
    params: Params = (_as_window(primitive.name, rank, *window), bool(ceil_mode))
    maxima = primitive.unary(x, params)
    return (maxima, indices_of_maxima(x, _sliding, rank, params)) if return_indices else maxima


def _avg_pool(
    rank: int, x: TensorLike, ceil_mode: bool, with_pad: bool, divisor: int | None, *window: Any
) -> Tensor:
    primitive = _AVG[rank]
    name = primitive.name
    if (
        divisor is not None
        and not 0 < abs(divisor := as_int(name, divisor, "divisor_override")) < 2**63
    ):
        raise ValueError(
            f"{name}: divisor_override must be a nonzero 64-bit integer, not {divisor}"
        )
    params = _as_window(name, rank, *window), bool(ceil_mode), bool(with_pad), divisor
    return primitive.unary(as_tensor(name, x), params)


def _adaptive_max_pool(
    rank: int, x: TensorLike, output_size: OutputSize, return_indices: bool
) -> Tensor | tuple[Tensor, Tensor]:
    primitive = _FITTED_MAX[rank]
    x, params = as_tensor(primitive.name, x), (_as_counts(primitive.name, rank, output_size),)
    maxima = primitive.unary(x, params)
    return (maxima, indices_of_maxima(x, _fitted, rank, params)) if return_indices else maxima


def _adaptive_avg_pool(rank: int, x: TensorLike, output_size: OutputSize) -> Tensor:
    primitive = _FITTED_AVG[rank]
    name = primitive.name
    return primitive.unary(as_tensor(name, x), (_as_counts(name, rank, output_size),))


def max_pool1d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of `([N,] C, L)`; see `max_pool2d`."""
    return _max_pool(1, input, ceil_mode, return_indices, kernel_size, stride, dilation, padding)


def max_pool2d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of `([N,] C, H, W)`.

    `stride` defaults to `kernel_size`, and padding never wins. `ceil_mode` keeps a last window that
    overhangs the end. `return_indices` also gives each maximum's place in its flattened plane. That
    is where its gradient goes: the first among equals, or the last NaN.
    """
    return _max_pool(2, input, ceil_mode, return_indices, kernel_size, stride, dilation, padding)


def max_pool3d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    dilation: ShapeLike = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window of `([N,] C, D, H, W)`; see `max_pool2d`."""
    return _max_pool(3, input, ceil_mode, return_indices, kernel_size, stride, dilation, padding)


def avg_pool1d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `([N,] C, L)`; see `avg_pool2d`."""
    window = kernel_size, stride, 1, padding
    return _avg_pool(1, input, ceil_mode, count_include_pad, None, *window)


def avg_pool2d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of `([N,] C, H, W)`.

    `stride` defaults to `kernel_size`. Padding is zeros, which count if `count_include_pad`; what a
    window overhangs under `ceil_mode` never does. `divisor_override` replaces the count.
    """
    window = kernel_size, stride, 1, padding
    return _avg_pool(2, input, ceil_mode, count_include_pad, divisor_override, *window)


def avg_pool3d(
    input: TensorLike,
    kernel_size: ShapeLike,
    stride: ShapeLike | None = None,
    padding: ShapeLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of `([N,] C, D, H, W)`; see `avg_pool2d`."""
    window = kernel_size, stride, 1, padding
    return _avg_pool(3, input, ceil_mode, count_include_pad, divisor_override, *window)


def adaptive_max_pool1d(
    input: TensorLike, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """The maxima of `output_size` windows that cover `([N,] C, L)`; see `adaptive_max_pool2d`."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: TensorLike, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """The maxima of `output_size` windows that cover `([N,] C, H, W)`.

    The windows are those of `adaptive_avg_pool2d`, and the indices as in `max_pool2d`.
    """
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_avg_pool1d(input: TensorLike, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover `([N,] C, L)`; see `adaptive_avg_pool2d`."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: TensorLike, output_size: OutputSize) -> Tensor:
    """The means of `output_size` windows that cover `([N,] C, H, W)`.

    Window `i` of `n` along an axis of `L` spans `floor(i * L / n)` up to `ceil((i + 1) * L / n)`.
    A size of None keeps the axis as it is.
    """
    return _adaptive_avg_pool(2, input, output_size)
