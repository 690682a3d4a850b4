"""Set functions. They sort, so their results ascend; and the sizes of those depend on values.

Of equal elements the first stands for all, and it alone gets the derivative.
"""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import bool_, int64
from strida._core.primitive import assign
from strida._core.promotion import check_computable
from strida._core.shapes import normalize_axis
from strida._ops import reduce, results
from strida._ops.creation import empty
from strida._ops.gather import put_along_axis, take
from strida._ops.join import concat
from strida._ops.logic import not_equal
from strida._ops.masks import selected, true_positions
from strida._ops.ranges import arange
from strida._ops.reshape import reshape
from strida._ops.scan import cumsum
from strida._ops.search import isin
from strida._ops.sort import argsort, lexsort, sort
from strida._ops.values import readable
from strida._ops.views import moveaxis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = [
    "intersect1d",
    "setdiff1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


def _operand(name: str, x: TensorLike) -> Tensor:
    x = as_tensor(name, x)
    readable(name, x)  # a check only: what it gives has lost its derivative
    check_computable(name, (x._spec,))
    return x


def _flat(x: Tensor) -> Tensor:
    return x if x._spec.ndim == 1 else reshape(x, -1)


class _Groups:
    """The runs of equal items, once a vector's elements or a matrix's rows are sorted."""

    def __init__(self, name: str, items: Tensor, equal_nan: bool, with_order: bool):
        self.name = name
        is_matrix = items.ndim == 2
        if is_matrix:
            self.order = lexsort(items.T[::-1]) if items.shape[1] else arange(len(items))
        elif with_order:
            self.order = argsort(items)
        self.ordered = ordered = (
            take(items, self.order, 0) if is_matrix or with_order else sort(items)
        )
        self.opens = empty(len(items), bool_)  # whether an item is the first of its group
        assign(self.opens[:1], True)
        differs, earlier, later = self.opens[1:], ordered[:-1], ordered[1:]
        if is_matrix:
            reduce.any(later != earlier, 1, differs)
            return
        not_equal(later, earlier, differs)
        if equal_nan and items.dtype.kind in "fc":
            differs &= earlier == earlier  # only NaNs follow a NaN

    def values(self) -> Tensor:
        """The first item of each group."""
        if self.ordered.ndim == 1:
            return selected(self.name, self.ordered, self.opens)
        return take(self.ordered, true_positions(self.name, self.opens), 0)

    def indices(self) -> Tensor:
        """Where those stood before sorting."""
        return selected(self.name, self.order, self.opens)

    def inverse(self) -> Tensor:
        """The number of each item's group, in the order before sorting."""
        numbers = cumsum(self.opens)
        numbers -= 1
        inverse = empty(numbers.shape, int64)
        put_along_axis(inverse, self.order, numbers, 0)
        return inverse

    def counts(self) -> Tensor:
        """The size of each group."""
        starts = true_positions(self.name, self.opens)
        ends = empty(starts.shape, int64)
        assign(ends[:-1], starts[1:])
        assign(ends[-1:], self.opens.size)
        ends -= starts
        return ends


def _distinct(name: str, x: Tensor, equal_nan: bool = True) -> Tensor:
    return _Groups(name, _flat(x), equal_nan, False).values()


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct elements, sorted. Each NaN is distinct."""
    return _distinct("unique_values", _operand("unique_values", x), equal_nan=False)


def unique_counts(x: TensorLike, /) -> results.UniqueCountsResult:
    """A named tuple of the distinct `values`, sorted, and the `counts` of each."""
    groups = _Groups("unique_counts", _flat(_operand("unique_counts", x)), False, False)
    return results.UniqueCountsResult(groups.values(), groups.counts())


def unique_inverse(x: TensorLike, /) -> results.UniqueInverseResult:
    """A named tuple of the distinct `values`, sorted, and `inverse_indices` that rebuild `x`."""
    x = _operand("unique_inverse", x)
    groups = _Groups("unique_inverse", _flat(x), False, True)
    return results.UniqueInverseResult(groups.values(), reshape(groups.inverse(), x.shape))


def unique_all(x: TensorLike, /) -> results.UniqueAllResult:
    """A named tuple of `unique_values` and three more tensors.

    After `values` come the flat `indices` where each first occurs, the `inverse_indices` into them
    that rebuild `x`, and their `counts`.
    """
    x = _operand("unique_all", x)
    groups = _Groups("unique_all", _flat(x), False, True)
    inverse = reshape(groups.inverse(), x.shape)
    return results.UniqueAllResult(groups.values(), groups.indices(), inverse, groups.counts())


def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or the distinct slices along `axis`, sorted.

    Each `return_` flag adds a result, as in `unique_all`. `equal_nan` makes all NaN elements one;
    slices that hold a NaN stay distinct, as in NumPy. `sorted=False` allows any order.
    """
    x = _operand("unique", x)
    if axis is not None:
        axis = normalize_axis("unique", axis, x.ndim)
    if axis is None or x.ndim == 1:
        groups = _Groups("unique", _flat(x), equal_nan, return_index or return_inverse)
        found, inverse_shape = [groups.values()], x.shape
    else:
        slices = moveaxis(x, axis, 0)
        groups = _Groups("unique", reshape(slices, (len(slices), -1 if x.size else 0)), False, True)
        rows = groups.values()
        found = [moveaxis(reshape(rows, (len(rows), *slices.shape[1:])), 0, axis)]
        inverse_shape = slices.shape[:1]
    if return_index:
        found.append(groups.indices())
    if return_inverse:
        found.append(reshape(groups.inverse(), inverse_shape))
    if return_counts:
        found.append(groups.counts())
    return found[0] if len(found) == 1 else tuple(found)


def union1d(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The distinct elements that are in either operand, sorted."""
    return _distinct("union1d", concat([_flat(_operand("union1d", x)) for x in (x1, x2)]))


def setdiff1d(x1: TensorLike, x2: TensorLike, /, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `x1` that are not in `x2`: sorted, unless `assume_unique`."""
    x1, x2 = _operand("setdiff1d", x1), _operand("setdiff1d", x2)
    x1 = _flat(x1) if assume_unique else _distinct("setdiff1d", x1)
    return selected("setdiff1d", x1, isin(x1, x2, invert=True))


def intersect1d(
    x1: TensorLike, x2: TensorLike, /, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct elements that are in both operands, sorted.

    `return_indices` adds, for each operand, the flat indices where they first occur.
    """
    name = "intersect1d"
    sets, firsts = [_flat(_operand(name, x)) for x in (x1, x2)], []
    if not assume_unique:
        groups = [_Groups(name, x, True, return_indices) for x in sets]
        sets = [group.values() for group in groups]
        firsts = [group.indices() for group in groups if return_indices]
    # A shared element makes a group of two, in which the one from x1 comes first.
    both = _Groups(name, concat(sets), False, return_indices)
    paired = ~both.opens[1:]
    shared = selected(name, both.ordered[:-1], paired)
    if not return_indices:
        return shared
    places = [
        selected(name, both.order[:-1], paired),
        selected(name, both.order[1:], paired) - sets[0].size,
    ]
    return shared, *(map(take, firsts, places) if firsts else places)
