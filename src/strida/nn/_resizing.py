"""Resizing by interpolation."""

from __future__ import annotations

from math import inf

from strida._core.cache import new_cache, remember
from strida._core.conversion import as_tensor
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._native import literal_key
from strida._ops.settings import as_setting
from strida.nn._separable import (
    CUBIC,
    LINEAR,
    NEAREST,
    Mapping,
    image_spec,
    image_words,
    linear_rule,
    plan_sums,
    spatial_shape,
)
from strida.nn._window import listed_axes, per_axis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape, ShapeLike, TensorLike

    Factors = tuple[float, ...]

__all__ = ["interpolate"]

# The kind of each mode, and the numbers of spatial axes that it takes.
_MODES = {
    "nearest": (NEAREST, (1, 2, 3)),
    "linear": (LINEAR, (1,)),
    "bilinear": (LINEAR, (2,)),
    "trilinear": (LINEAR, (3,)),
    "bicubic": (CUBIC, (2,)),
}
_NEAREST = Kernel("nearest")

_sizes: dict[bytes, Shape] = new_cache()


def _ignores_factor(kind: int, rank: int, ratio: float) -> bool:
    """Whether PyTorch goes by the ratio of the rounded sizes, rather than by `scale_factor`."""
    if kind == NEAREST:
        return rank == 2 and ratio in (1, 2)
    return kind == LINEAR and ratio == 1


def _resized(
    name: str, shape: Shape, sizes: Shape | None, factors: Factors | None, mode: str, corners: bool
) -> Mapping:
    mapping, kind = Mapping(), _MODES[mode][0]
    lengths = spatial_shape(name, shape, len(shape) - 2)
    for axis, length in enumerate(lengths):
        wanted = sizes[axis] if sizes else length * factors[axis] if factors else length
        if not 1 <= wanted <= 2**60:
            raise ValueError(
                f"{name}: scale_factor {factors} takes spatial shape {lengths} "
                "to a size that is not from 1 to 2**60"
            )
        count = int(wanted)
        if corners:
            scale = (length - 1) / (count - 1) if count > 1 else 0.0
        elif not factors or _ignores_factor(kind, len(lengths), count / length):
            scale = length / count
        else:
            scale = 1 / factors[axis]
        if count == length and scale == 1:
            mapping.add_windows(count)
        else:
            mapping.add_scaled(count, kind, scale, corners)
    return mapping


def _plan_interpolate(name: str, specs: Sequence[Spec], out: Spec | None, *params: Any) -> Plan:
    (x,) = specs
    mapping = _resized(name, x.shape, *params)
    if params[2] != "nearest":
        return plan_sums(name, x, mapping)
    result = image_spec(name, x.dtype, x, mapping.lengths)
    return Plan(result, Launch(name, _NEAREST, (result, x), *image_words(result, x, mapping)))


_interpolate = Primitive(
    "interpolate",
    _plan_interpolate,
    ("size", "scale_factor", "mode", "align_corners"),
    rule=linear_rule(_resized, lambda x: x.ndim - 2),
)


def _as_sizes(size: ShapeLike, rank: int) -> Shape:
    key = literal_key((rank, size))
    if key in _sizes:
        return _sizes[key]
    sizes = per_axis("interpolate", size, rank, "size")
    return sizes if key is None else remember(_sizes, key, sizes)


def _as_factor(factor: Any) -> float:
    if isinstance(factor, bool):
        raise TypeError(f"interpolate: scale_factor must be a real number, not {factor!r}")
    number = as_setting("interpolate", factor, "scale_factor")
    if not 0 < number < inf:
        raise ValueError(f"interpolate: scale_factor must be positive and finite, not {factor}")
    return number


def _as_factors(scale_factor: Any, rank: int) -> Factors:
    count = listed_axes(scale_factor)
    if count is None:
        return (_as_factor(scale_factor),) * rank
    if count != rank:
        raise ValueError(
            f"interpolate: scale_factor must be one number or have an entry for each of {rank} "
            f"spatial axes, not {scale_factor!r}"
        )
    return tuple([_as_factor(factor) for factor in scale_factor])


def interpolate(
    x: TensorLike,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = False,
) -> Tensor:
    """`(N, C, *spatial)` resized to `size`, or by `scale_factor` with the sizes rounded down.

    `mode` is "nearest" (for 1 to 3 spatial axes, and keeping any dtype), "linear", "bilinear",
    "trilinear" or "bicubic". Elements are cells whose outer edges line up, or with `align_corners`
    points of which the first and last do. There is no smoothing before a reduction.
    """
    x = as_tensor("interpolate", x)
    rank = x._spec.ndim - 2
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"interpolate: mode must be one of {', '.join(_MODES)}, not {mode!r}")
    if rank not in _MODES[mode][1]:
        ranks = " or ".join(map(str, _MODES[mode][1]))
        raise ValueError(
            f"interpolate: mode {mode!r} takes a batch, channels and {ranks} spatial axes, "
            f"but the shape is {x.shape}"
        )
    if align_corners and mode == "nearest":
        raise ValueError("interpolate: align_corners does not apply to mode 'nearest'")
    if (size is None) == (scale_factor is None):
        raise ValueError(
            f"interpolate: give one of size and scale_factor, not {size} and {scale_factor}"
        )
    sizes = None if size is None else _as_sizes(size, rank)
    factors = _as_factors(scale_factor, rank) if size is None else None
    return _interpolate.unary(x, (sizes, factors, mode, bool(align_corners)))
