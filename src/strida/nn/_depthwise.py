"""The path of convolutions in which each group has one input channel."""

from __future__ import annotations

from strida._core.plan import Kernel, Launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.spec import Spec
    from strida.nn._window import Window

_KERNEL = Kernel("depthwise")
_PRODUCTS = {"forward": 0, "input": 1, "weight": 2}

# The first two are limits of csrc/kernels/conv/depthwise.h. The third bounds its scratch: the least
# tile has the pixels under a few neighbouring windows.
_MAX_TAPS, _MAX_PHASES, _MAX_PIXELS = 1024, 256, 12288
# Beyond so many filters of one channel, the general path's matrix products are faster.
_MAX_MULTIPLIER = {"forward": 16, "input": 32, "weight": 16}


def depthwise_launch(
    name: str, product: str, result: Spec, specs: Sequence[Spec], window: Window
) -> Launch | None:
    """A launch on `(result, *specs)`, or None if the case is one for the general path.

    A convolution takes `x` of shape `(N, C, *lengths)` and `w` of `(C * M, 1, *sizes)` to `y` of
    `(N, C * M, *counts)`. The caller has checked the shapes; strides and real dtypes are free.

    | `product` | `result` | `specs` |
    |---|---|---|
    | `"forward"` | `y` | `x`, `w`, and perhaps a bias of `C * M` |
    | `"input"` | `x` | `y`, `w`, and perhaps a bias of `C` |
    | `"weight"` | `w` | `x`, `y` |
    """
    weight = result if product == "weight" else specs[1]
    if weight.shape[1] != 1 or len(window) > 2 or not (result.size and specs[0].size):
        return None
    channels = (result if product == "input" else specs[0]).shape[1]
    if weight.shape[0] > _MAX_MULTIPLIER[product] * channels:
        return None
    taps = phases = pixels = 1
    params = [_PRODUCTS[product]]
    for size, stride, dilation, before, _ in window:
        taps *= size
        phases *= stride
        pixels *= (size - 1) * dilation + 4 * stride
        params += (stride, dilation, before)
    if taps > _MAX_TAPS or phases > _MAX_PHASES or pixels > _MAX_PIXELS:
        return None
    return Launch(name, _KERNEL, (result, *specs), *params)
