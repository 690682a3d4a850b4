"""Symmetric quantization."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, convert
from strida._core.dtype import FOR_STORAGE, DType, float64, work_dtype
from strida._core.promotion import common_dtype, default_for
from strida._core.shapes import normalize_axis
from strida._core.tensor import Tensor
from strida._ops.arithmetic import divide, multiply, rint
from strida._ops.choice import clip, where
from strida._ops.copying import astype
from strida._ops.dtypes import finfo
from strida._ops.reshape import reshape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._types import DTypeLike, TensorLike

__all__ = ["dequantize", "quantize"]


def _aligned(name: str, x: Tensor, scale: Tensor, axis: int | None) -> tuple[Tensor, Tensor]:
    """`x` and `scale` in shapes that broadcast: each axis of blocks is split in two."""
    if scale.dtype.kind == "c":
        raise TypeError(f"{name}: the scale must be real, not {scale.dtype}")
    if axis is not None:
        axis = normalize_axis(name, axis, x.ndim)
        if scale.shape == (x.shape[axis],):
            return x, reshape(scale, (x.shape[axis], *[1] * (x.ndim - axis - 1)))
    if scale.size == 1 and scale.ndim <= max(x.ndim, 1):
        return x, reshape(scale, ())
    pairs = list(zip(x.shape, scale.shape, strict=False))
    if scale.ndim != x.ndim or any(size % count if count else size for size, count in pairs):
        raise ValueError(
            f"{name}: a scale of shape {scale.shape} does not suit shape {x.shape} with "
            f"axis={axis}; pass one scale, one per index of `axis`, or one per block"
        )
    blocks = [n for size, count in pairs for n in (count, size // max(count, 1))]
    return reshape(x, blocks), reshape(scale, [n for count in scale.shape for n in (count, 1)])


def quantize(x: TensorLike, scale: TensorLike, dtype: DTypeLike, axis: int | None = None) -> Tensor:
    """`x / scale` in `dtype`, rounded to nearest even and saturated.

    There is one scale, one per index of `axis`, or one per block: then `scale` has the rank of `x`,
    and sizes that divide those of `x`. Zeros stay zeros even with a scale of 0.
    """
    x, target = as_tensor("quantize", x), DType(dtype)
    if x.dtype.kind == "c" or target.kind in "bc":
        raise TypeError(f"quantize: cannot quantize {x.dtype} to {target}")
    _, factor = as_operands("quantize", x, scale)
    if x.dtype in FOR_STORAGE:
        x = astype(x, "float32")
    work = common_dtype([t._spec for t in (x, factor) if isinstance(t, Tensor)])
    work = work_dtype(work if work.kind == "f" else float64)
    if not isinstance(factor, Tensor):
        factor = convert("quantize", factor, work)
    blocks, factor = _aligned("quantize", x, factor, axis)
    if target.kind == "f":  # a block of zeros has a scale of 0, and must not become NaN
        factor = where(factor == 0, finfo(work).tiny, convert("quantize", factor, work))
    ratio = divide(convert("quantize", blocks, work), factor)
    if target.kind in "iu" and target not in FOR_STORAGE:  # a cast to these truncates
        ratio = rint(ratio, ratio)
    elif target not in FOR_STORAGE:  # and one to these overflows
        ratio = clip(ratio, finfo(target).min, finfo(target).max)
    return reshape(astype(ratio, target), x.shape)


def dequantize(q: TensorLike, scale: TensorLike, axis: int | None = None) -> Tensor:
    """`q * scale` in the dtype of `scale`, which is laid out as for `quantize`."""
    q = as_tensor("dequantize", q)
    if q.dtype.kind == "c":
        raise TypeError(f"dequantize: not defined for {q.dtype}")
    factor = as_tensor("dequantize", as_operands("dequantize", q, scale)[1])
    blocks, factor = _aligned("dequantize", q, factor, axis)
    dtype = factor.dtype if factor.dtype.kind == "f" else default_for("f")
    values = astype(blocks, work_dtype(dtype))
    values = multiply(values, factor, values)
    return reshape(astype(values, dtype, copy=False), q.shape)
