"""Transforms along several axes, one after another."""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.conversion import as_tensor, convert
from strida._core.dtype import real_dtype
from strida._core.plan import check_writable, result_spec
from strida._core.primitive import deliver, spec_of_out
from strida._core.shapes import as_ints, normalize_axis
from strida.fft._one_axis import length_of
from strida.fft._primitives import (
    FORWARD,
    INVERSE,
    REAL_FORWARD,
    REAL_INVERSE,
    forward_power,
    spectrum_dtype,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.primitive import Primitive
    from strida._core.tensor import Tensor
    from strida._types import Shape, TensorLike

    Steps = list[tuple[Primitive, int, int]]

_LAST_TWO = (-2, -1)
# Working them out takes as long as a small transform.
_default_steps: dict[tuple[Primitive, Shape, object], Steps] = new_cache()


def _steps(
    name: str, last: Primitive, shape: Shape, s: Sequence[int] | None, axes: Sequence[int] | None
) -> Steps:
    """The primitive, length and axis of each step, in order. `last` is that of the last axis."""
    sizes = None if s is None else as_ints(name, s, "a length")
    if axes is None:
        axes = range(-len(shape if sizes is None else sizes), 0)
    axes = [normalize_axis(name, axis, len(shape)) for axis in as_ints(name, axes, "an axis")]
    if sizes is not None and len(sizes) != len(axes):
        raise ValueError(f"{name}: s {sizes} and axes {tuple(axes)} have different lengths")
    others = INVERSE if last in (INVERSE, REAL_INVERSE) else FORWARD
    steps = []
    for number, axis in enumerate(axes):
        primitive = last if number == len(axes) - 1 else others
        n = None if sizes is None else shape[axis] if sizes[number] == -1 else sizes[number]
        steps.append((primitive, length_of(name, primitive, n, shape[axis]), axis))
    if not steps and last is not others:
        raise IndexError(f"{name}: a real transform needs at least one axis")
    return steps if last is REAL_INVERSE else steps[::-1]


def _transform(
    name: str,
    last: Primitive,
    a: TensorLike,
    s: Sequence[int] | None,
    axes: Sequence[int] | None,
    norm: str | None,
    out: Tensor | None,
) -> Tensor:
    x = as_tensor(name, a)
    dtype = spectrum_dtype(name, x._spec, must_be_real=last is REAL_FORWARD)
    power = forward_power(name, norm)
    if last in (INVERSE, REAL_INVERSE):
        power = 2 - power
    if s is None and (axes is None or axes is _LAST_TWO):
        key = (last, x._spec.shape, axes)
        steps = _default_steps.get(key) or remember(
            _default_steps, key, _steps(name, last, x.shape, s, axes)
        )
    else:
        steps = _steps(name, last, x.shape, s, axes)
    if not steps:
        return deliver(name, convert(name, x, dtype, copy=True), out)
    if out is not None:
        shape = list(x.shape)
        for primitive, n, axis in steps:
            shape[axis] = n // 2 + 1 if primitive is REAL_FORWARD else n
        check_writable(name, spec_of_out(name, out))
        result_spec(
            name, out._spec, real_dtype(dtype) if last is REAL_INVERSE else dtype, (*shape,)
        )
    for number, (primitive, n, axis) in enumerate(steps):
        is_in_place = number and primitive is not REAL_INVERSE and x.shape[axis] == n
        target = out if out is not None and number == len(steps) - 1 else x if is_in_place else None
        x = primitive((x,), (n, axis, power), target)
    return x


def fftn(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`fft` along each of `axes`, with the lengths `s`, in which -1 means the size of the axis.

    The axes are by default all of them, or the last `len(s)`.
    """
    return _transform("fftn", FORWARD, a, s, axes, norm, out)


def ifftn(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fftn`."""
    return _transform("ifftn", INVERSE, a, s, axes, norm, out)


def rfftn(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`fftn` of real input: `rfft` along the last of `axes`, and `fft` along the others."""
    return _transform("rfftn", REAL_FORWARD, a, s, axes, norm, out)


def irfftn(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfftn`. `s` has the sizes of the result."""
    return _transform("irfftn", REAL_INVERSE, a, s, axes, norm, out)


def fft2(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = _LAST_TWO,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return _transform("fft2", FORWARD, a, s, axes, norm, out)


def ifft2(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = _LAST_TWO,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`ifftn`, by default along the last two axes."""
    return _transform("ifft2", INVERSE, a, s, axes, norm, out)


def rfft2(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = _LAST_TWO,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return _transform("rfft2", REAL_FORWARD, a, s, axes, norm, out)


def irfft2(
    a: TensorLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = _LAST_TWO,
    norm: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`irfftn`, by default along the last two axes."""
    return _transform("irfft2", REAL_INVERSE, a, s, axes, norm, out)
