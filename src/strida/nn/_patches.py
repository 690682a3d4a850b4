"""Copying sliding windows out of a tensor, and summing them back: each is the other's transpose."""

from __future__ import annotations

from math import prod

from strida._core.conversion import as_tensor
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable
from strida._core.rule import Linear
from strida._core.spec import make_spec
from strida.nn._window import as_window, listed_axes, per_axis, window_counts, window_keywords

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape, ShapeLike, TensorLike
    from strida.nn._window import PaddingLike, Window

__all__ = ["fold", "unfold"]

_UNFOLD, _FOLD = Kernel("unfold"), Kernel("fold")


def _geometry(name: str, window: Window, lengths: Shape) -> tuple[int, int, list[int]]:
    """The elements of a window, the number of windows, and the kernels' parameters."""
    counts, params = window_counts(name, window, lengths), []
    for count, axis in zip(counts, window, strict=True):
        params += [count, *axis[:4]]
    return prod([axis[0] for axis in window]), prod(counts), params


def _plan_unfold(name: str, specs: Sequence[Spec], out: Spec | None, window: Window) -> Plan:
    (image,), rank = specs, len(window)
    if image.ndim <= rank:
        raise ValueError(
            f"{name}: shape {image.shape} has no room for channels and {rank} spatial axes"
        )
    *batch, channels = image.shape[:-rank]
    taps, windows, params = _geometry(name, window, image.shape[-rank:])
    result = make_spec(name, image.dtype, (*batch, channels * taps, windows))
    return Plan(result, Launch(name, _UNFOLD, (result, image), *params))


def _plan_fold(
    name: str, specs: Sequence[Spec], out: Spec | None, lengths: Shape, window: Window
) -> Plan:
    check_computable(name, specs)
    (patches,) = specs
    taps, windows, params = _geometry(name, window, lengths)
    if patches.ndim < 2 or patches.shape[-2] % taps or patches.shape[-1] != windows:
        raise ValueError(
            f"{name}: output_size {lengths} takes patches of shape "
            f"(*batch, channels * {taps}, {windows}), not {patches.shape}"
        )
    shape = (*patches.shape[:-2], patches.shape[-2] // taps, *lengths)
    result = make_spec(name, patches.dtype, shape)
    return Plan(result, Launch(name, _FOLD, (result, patches), *params))


def _batch(call: BatchedCall) -> Tensor:
    """Both primitives take any number of leading axes."""
    return call.primitive(call.operands, call.params)


def _fold_back(call: Call, number: int, g: Tensor) -> Tensor:
    (window,) = call.params
    return _fold.unary(g, (call.operands[0].shape[-len(window) :], window))


def _unfold_back(call: Call, number: int, g: Tensor) -> Tensor:
    return _unfold.unary(g, call.params[1:])


_unfold = Primitive(
    "unfold",
    _plan_unfold,
    spell=lambda kernel, xs, window: kernel(*xs, **window_keywords(window)),
    rule=Linear(_batch, _fold_back),
)
_fold = Primitive(
    "fold",
    _plan_fold,
    spell=lambda kernel, xs, lengths, window: kernel(*xs, lengths, **window_keywords(window)),
    rule=Linear(_batch, _unfold_back),
)


def unfold(
    x: TensorLike,
    kernel_size: ShapeLike,
    *,
    stride: ShapeLike = 1,
    dilation: ShapeLike = 1,
    padding: PaddingLike = 0,
) -> Tensor:
    """The `L` windows of `K` elements in `(*batch, C, *spatial)`, as `(*batch, C * K, L)`.

    There is a spatial axis for each entry of `kernel_size`; if it is an integer, all axes after the
    first two are spatial. `padding` adds zeros; an axis's entry may be a `(before, after)` pair.
    """
    x, rank = as_tensor("unfold", x), listed_axes(kernel_size)
    if rank is None:
        rank = x.ndim - 2
        if rank < 1:
            raise ValueError(
                f"unfold: shape {x.shape} has no spatial axes after the first two; "
                "give kernel_size an entry for each"
            )
    return _unfold.unary(x, (as_window("unfold", rank, kernel_size, stride, dilation, padding),))


def fold(
    x: TensorLike,
    output_size: ShapeLike,
    kernel_size: ShapeLike,
    *,
    stride: ShapeLike = 1,
    dilation: ShapeLike = 1,
    padding: PaddingLike = 0,
) -> Tensor:
    """Sums the windows in `(*batch, C * K, L)` into `(*batch, C, *output_size)`.

    The arguments are those of `unfold`. If all are integers there are two spatial axes, as in
    PyTorch. Overlaps are added in the order of the `K` axis, and 16-bit floats in float32.
    """
    rank = 2
    for argument in (output_size, kernel_size, stride, dilation, padding):
        if (listed := listed_axes(argument)) is not None:
            rank = listed
            break
    window = as_window("fold", rank, kernel_size, stride, dilation, padding)
    lengths = per_axis("fold", output_size, rank, "output_size", 0)
    return _fold.unary(as_tensor("fold", x), (lengths, window))
