"""Checks and arithmetic on shapes, axes and strides. `name` is the operation, for errors."""

from __future__ import annotations

from _operator import index  # the `operator` wrapper would add a millisecond to the import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from strida._types import AxisLike, Shape, ShapeLike

MAX_AXES = 32
_MOST_BY_AXIS = 1024  # some axes may be repeated; far more is data, which would take long to read


class AxisError(ValueError, IndexError):
    """An axis is out of range."""

    __module__ = "strida"


def as_int(name: str, value: Any, what: str) -> int:
    """An integer argument. As in NumPy, a boolean will not do."""
    try:
        if type(value) is not bool:
            return index(value)
    except TypeError:
        pass
    except RuntimeError as error:  # from a tensor whose value a transform keeps from Python
        raise RuntimeError(f"{name}: {str(error).removeprefix('index: ')}") from None
    raise TypeError(f"{name}: {what} must be an integer, not {value!r}")


def as_ints(name: str, values: Any, what: str, *, by_axis: bool = True) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple. There are few if they go `by_axis`."""
    if not isinstance(values, (tuple, list)):
        if type(values) is not range and not getattr(values, "ndim", 0):
            values = (values,)
        elif by_axis and len(values[_MOST_BY_AXIS:][:1]):
            raise ValueError(
                f"{name}: {what} was expected for each of at most {MAX_AXES} axes, "
                f"but there are over {_MOST_BY_AXIS}"
            )
        elif type(values) is range:
            values = tuple(values)  # at once, which a vast one fails to do
    return tuple([value if type(value) is int else as_int(name, value, what) for value in values])


def as_shape(name: str, shape: ShapeLike) -> Shape:
    """A shape argument."""
    sizes = as_ints(name, shape, "a size")
    if sizes and min(sizes) < 0:
        raise ValueError(f"{name}: negative dimensions are not allowed: {sizes}")
    return sizes


def normalize_axis(name: str, axis: Any, ndim: int) -> int:
    """An axis in [0, ndim), where a negative one counts from the end."""
    number = axis if type(axis) is int else as_int(name, axis, "an axis")
    if not -ndim <= number < ndim:
        raise AxisError(f"{name}: axis {number} is out of bounds for a tensor of dimension {ndim}")
    return number + ndim if number < 0 else number


def normalize_axes(name: str, axes: AxisLike | None, ndim: int) -> tuple[int, ...]:
    """Distinct axes in the order given; None means all."""
    if axes is None:
        return tuple(range(ndim))
    numbers = tuple([normalize_axis(name, axis, ndim) for axis in as_ints(name, axes, "an axis")])
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name}: repeated axis in {axes}")
    return numbers


def reduced_axes(name: str, axis: int | tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    """The axes that `axis` means. As in NumPy, a 0-d tensor accepts 0 and -1."""
    if type(axis) is int:
        return () if not ndim and axis in (0, -1) else (normalize_axis(name, axis, ndim),)
    return normalize_axes(name, axis, ndim)


def reduced_shape(shape: Shape, axes: Sequence[int], keepdims: bool) -> Shape:
    """What a reduction leaves of `shape`."""
    if keepdims:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def broadcast(name: str, shapes: Sequence[Shape]) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    result: Shape = ()
    for shape in shapes:
        if shape == result or not shape:
            continue
        if not result:
            result = shape
            continue
        longer, shorter = (result, shape) if len(result) >= len(shape) else (shape, result)
        sizes = list(longer)
        for axis, size in enumerate(shorter, len(longer) - len(shorter)):
            if sizes[axis] == 1:
                sizes[axis] = size
            elif size != 1 and size != sizes[axis]:
                listed = " ".join(map(str, shapes))
                raise ValueError(f"{name}: shapes could not be broadcast together: {listed}")
        result = tuple(sizes)
    return result


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` can be stretched to exactly `target`."""
    extra = len(target) - len(shape)
    return extra >= 0 and all(
        size in (1, goal) for size, goal in zip(shape, target[extra:], strict=True)
    )


def dense_strides(shape: Shape, itemsize: int, order: Iterable[int]) -> tuple[int, ...]:
    """Strides with no gaps, for axes listed from the fastest to the slowest."""
    strides = [0] * len(shape)
    for axis in order:
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)


def is_dense(shape: Iterable[int], strides: Iterable[int], itemsize: int) -> bool:
    """Whether axes, given from the fastest to the slowest, leave no gaps."""
    for size, stride in zip(shape, strides, strict=True):
        if size != 1 and stride != itemsize:
            return False
        itemsize *= size
    return True


def span(shape: Shape, strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """The half-open range of bytes that a layout reaches, relative to its first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + itemsize
