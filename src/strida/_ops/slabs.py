"""Composed operations go over a large operand in slabs, which bounds their temporaries.

The operands are `x` and whatever broadcasts to it. The slabs depend on the layout of `x` alone, so
the order of the arithmetic does too.
"""

from __future__ import annotations

from strida._core.shapes import reduced_shape
from strida._core.spec import META, PADDED
from strida._core.tensor import Tensor
from strida._ops.counted import Counted
from strida._ops.creation import empty
from strida._ops.reinterpret import may_share_memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Index = tuple[slice, ...]

MOST_ELEMENTS = 1 << 18


def is_large(x: Tensor) -> bool:
    """Whether `x` is worth cutting."""
    return x.size > 2 * MOST_ELEMENTS and not x._spec.flags & META


def _cuts(x: Tensor, axes: tuple[int, ...], *, of_reduced: bool) -> list[Index]:
    """Cuts the reduced `axes`, or the others. Those of the shortest strides stay whole."""
    spec, room = x._spec, MOST_ELEMENTS
    results = MOST_ELEMENTS // 4  # of which a variance has many at once
    slices = [[slice(None)]] * spec.ndim
    for axis in sorted(range(spec.ndim), key=lambda axis: abs(spec.strides[axis])):
        step = min(spec.shape[axis], room)
        if axis not in axes:
            step = min(step, results)
            results //= step
        room //= step
        if (axis in axes) == of_reduced:
            slices[axis] = [slice(at, at + step) for at in range(0, spec.shape[axis], step)]
    cuts: list[Index] = [()]
    for choices in slices:
        cuts = [(*index, choice) for index in cuts for choice in choices]
    return cuts


def _slab(x: Any, index: Index) -> Any:
    if isinstance(x, Counted):
        return Counted(_slab(x.mask, index), _slab(x.values, index))
    if not isinstance(x, Tensor) or not x.ndim:
        return x
    own = zip(index[-x.ndim :], x.shape, strict=True)
    return x[tuple([part if size > 1 else slice(None) for part, size in own])]


def _is_safe_from(target: Tensor, x: Tensor) -> bool:
    """Whether a write to a slab of `target` leaves the other slabs of `x` as they are."""
    spec, own = target._spec, x._spec
    is_target = (x._address, own.shape, own.strides) == (target._address, spec.shape, spec.strides)
    if is_target and not own.flags & PADDED and own.dtype is spec.dtype:
        return spec.is_compact
    return not may_share_memory(target, x)


def write_by_slabs(write: Callable[..., None], target: Tensor, operands: Sequence[Any]) -> None:
    """`write(target, *operands)`, which goes by elements, in slabs if that gives the same."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if (
        not is_large(target)
        or any(x._storage._trace for x in (target, *tensors))
        or not all(_is_safe_from(target, x) for x in tensors)
    ):
        write(target, *operands)
        return
    for index in _cuts(target, tuple(range(target.ndim)), of_reduced=True):
        write(*[_slab(x, index) for x in (target, *operands)])


def joined(
    reduce: Callable[..., Tensor], operands: Sequence[Any], axes: tuple[int, ...], keepdims: bool
) -> Tensor:
    """`reduce(*operands)`, which keeps its reduced `axes`, for a slab of the others at a time."""
    x = operands[0]
    cuts = _cuts(x, axes, of_reduced=False) if is_large(x) else []
    if len(cuts) < 2:
        result = reduce(*operands)
    else:
        for index in cuts:
            part = reduce(*[_slab(operand, index) for operand in operands])
            if index is cuts[0]:
                result = empty(reduced_shape(x.shape, axes, True), part.dtype)
            result[index] = part
    return result if keepdims else result.reshape(reduced_shape(x.shape, axes, False))


def merged(
    reduce: Callable[..., Tensor],
    combine: Callable[[Tensor, Tensor], Tensor],
    operands: Sequence[Any],
    axes: tuple[int, ...],
) -> Tensor:
    """`reduce(*operands)`, from the results for slabs of its reduced `axes`, combined pairwise."""
    if not is_large(operands[0]):
        return reduce(*operands)
    return _pairwise(reduce, combine, operands, _cuts(operands[0], axes, of_reduced=True))


def carried(
    reduce: Callable[..., Tensor],
    start: Tensor | None,
    operands: Sequence[Any],
    axes: tuple[int, ...],
) -> Tensor:
    """`reduce(start, *operands)`, by slabs in the order of memory. Each gets the result so far."""
    x = operands[0]
    if not is_large(x):
        return reduce(start, *operands)
    slowest_first = sorted(axes, key=lambda axis: -abs(x._spec.strides[axis]))
    first, *rest = sorted(
        _cuts(x, axes, of_reduced=True), key=lambda cut: [cut[a].start for a in slowest_first]
    )
    result = reduce(start, *[_slab(operand, first) for operand in operands])
    for index in rest:
        result = reduce(result, *[_slab(operand, index) for operand in operands])
    return result


def _pairwise(
    reduce: Callable[..., Tensor],
    combine: Callable[[Tensor, Tensor], Tensor],
    operands: Sequence[Any],
    cuts: Sequence[Index],
) -> Tensor:
    if len(cuts) == 1:
        return reduce(*[_slab(operand, cuts[0]) for operand in operands])
    halves = cuts[: len(cuts) // 2], cuts[len(cuts) // 2 :]
    return combine(*[_pairwise(reduce, combine, operands, half) for half in halves])
