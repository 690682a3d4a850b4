"""Convolutional layers."""

from __future__ import annotations

from strida._ops.pad import pad
from strida.nn._convolution import conv1d, conv2d, conv_transpose2d
from strida.nn._module import Module
from strida.nn._weights import as_size, input_for, weight_and_bias, weight_dtype
from strida.nn._window import as_window, for_all_axes, per_axis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, ShapeLike, TensorLike
    from strida.nn._window import PaddingLike

__all__ = ["Conv1d", "Conv2d", "ConvTranspose2d"]

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Convolution(Module):
    _rank: int
    _function: Callable[..., Tensor]
    _is_transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: ShapeLike,
        stride: ShapeLike = 1,
        padding: PaddingLike | str = 0,
        dilation: ShapeLike = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ):
        name, rank = type(self).__name__, self._rank
        stride, padding, dilation = map(for_all_axes, (stride, padding, dilation))
        self.in_channels = inputs = as_size(self, "in_channels", in_channels)
        self.out_channels = outputs = as_size(self, "out_channels", out_channels)
        self.kernel_size = per_axis(name, kernel_size, rank, "kernel_size")
        self.stride = per_axis(name, stride, rank, "stride")
        self.padding: Any = padding
        self.dilation = per_axis(name, dilation, rank, "dilation")
        self.groups = groups = as_size(self, "groups", groups, 1)
        self.padding_mode = padding_mode
        if inputs % groups or outputs % groups:
            raise ValueError(
                f"{name}: {groups} groups do not divide {inputs} input "
                f"and {outputs} output channels"
            )
        if padding_mode not in (modes := ["zeros"] if self._is_transposed else list(_PAD_MODES)):
            raise ValueError(f"{name}: padding_mode must be one of {modes}, not {padding_mode!r}")
        margins = self._margins()
        if not isinstance(padding, str):
            self.padding = tuple([a if a == b else (a, b) for a, b in margins])
        first, second = (inputs, outputs) if self._is_transposed else (outputs, inputs)
        shape, dtype = (first, second // groups, *self.kernel_size), weight_dtype(self, dtype)
        self.weight, self.bias = weight_and_bias(shape, outputs if bias else None, dtype, device)

    def _margins(self) -> Sequence[tuple[int, ...]]:
        name, padding = type(self).__name__, self.padding
        if isinstance(padding, str):
            if padding == "same" and set(self.stride) == {1} and not self._is_transposed:
                extras = [(k - 1) * d for k, d in zip(self.kernel_size, self.dilation, strict=True)]
                return [(extra // 2, extra - extra // 2) for extra in extras]
            if padding != "valid" or self._is_transposed:
                raise ValueError(
                    f"{name}: padding={padding!r} does not apply; a convolution that is not "
                    "transposed takes 'valid', or 'same' if its stride is 1"
                )
            padding = 0
        return [axis[3:] for axis in as_window(name, self._rank, 1, 1, 1, padding)]

    def forward(self, x: TensorLike) -> Tensor:
        """The convolution of `x`, whose channels come first, or after a batch axis."""
        x, padding = input_for(self, x, self.weight), self.padding
        if self.padding_mode != "zeros" and x.ndim > self._rank:
            widths = [*[(0, 0)] * (x.ndim - self._rank), *self._margins()]
            x, padding = pad(x, widths, _PAD_MODES[self.padding_mode]), 0
        settings = self.stride, padding, self.dilation, self.groups
        return type(self)._function(x, self.weight, self.bias, *settings)


class Conv1d(_Convolution):
    """`conv1d` with a `weight` and a `bias`. `padding_mode` is as in `Conv2d`."""

    __module__ = "strida.nn"
    _rank, _function = 1, conv1d


class Conv2d(_Convolution):
    """`conv2d` with a `weight` and a `bias`.

    `padding_mode` is "zeros", "reflect", "replicate" or "circular".
    """

    __module__ = "strida.nn"
    _rank, _function = 2, conv2d


class ConvTranspose2d(_Convolution):
    """`conv_transpose2d` with a `weight`, whose input channels come first, and a `bias`."""

    __module__ = "strida.nn"
    _rank, _is_transposed = 2, True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: ShapeLike,
        stride: ShapeLike = 1,
        padding: PaddingLike = 0,
        output_padding: ShapeLike = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: ShapeLike = 1,
        padding_mode: str = "zeros",
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ):
        window = kernel_size, stride, padding, dilation
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )
        extra = for_all_axes(output_padding)
        self.output_padding = per_axis("ConvTranspose2d", extra, 2, "output_padding", 0)

    def _padding_to(self, size: Sequence[int], x: Tensor) -> list[int]:
        axes = zip(
            x.shape[-2:], self.stride, self.kernel_size, self.dilation, self._margins(), strict=True
        )
        least = [(n - 1) * s + (k - 1) * d + 1 - sum(margins) for n, s, k, d, margins in axes]
        wanted = per_axis("ConvTranspose2d", size[-2:], 2, "output_size")
        extra = [a - b for a, b in zip(wanted, least, strict=True)]
        if not all(0 <= more < step for more, step in zip(extra, self.stride, strict=True)):
            raise ValueError(
                f"ConvTranspose2d: output_size {wanted} must be from {tuple(least)} up to less "
                f"than a stride of {self.stride} more"
            )
        return extra

    def forward(self, x: TensorLike, output_size: Sequence[int] | None = None) -> Tensor:
        """The transposed convolution. `output_size` picks among the sizes that a stride allows."""
        x = input_for(self, x, self.weight)
        extra = self.output_padding if output_size is None else self._padding_to(output_size, x)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return conv_transpose2d(x, self.weight, self.bias, *settings)
