"""Einstein summation, as views, sums and products of two operands at a time."""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.conversion import as_tensors, convert
from strida._core.dtype import DType, work_dtype
from strida._core.primitive import deliver, spec_of_out
from strida._core.promotion import check_cast, check_computable, promote_all
from strida._core.shapes import as_ints
from strida._ops import reduce
from strida._ops.arithmetic import multiply
from strida._ops.copying import copied, in_order
from strida._ops.matmul import matmul
from strida._ops.products import size_of
from strida._ops.reshape import reshape
from strida._ops.subscripts import cheapest_order, greedy_order, parse, read_path, spell_sublist
from strida._ops.views import permuted, swapped
from strida._ops.windows import writable_diagonal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Hashable, Iterable, Mapping, Sequence
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._ops.subscripts import Labels
    from strida._types import DTypeLike, Order, Shape

    # The most operands for which every order is tried, or else the order to take.
    Strategy = int | tuple[tuple[int, ...], ...]

__all__ = ["einsum"]

_MAX_OPERANDS = 64
_LONG_SIDE = 64
_KEPT_TERMS_BYTES = 16 << 20
_SEARCH_LIMITS = {"greedy": 5, "optimal": 10}


class _Arrangement:
    """Takes axes in the order of `groups`, and makes one axis of each group.

    A label that the tensor lacks counts as size 1.
    """

    def __init__(self, labels: Labels, groups: Sequence[Labels], sizes: Mapping[int, int]):
        present = [[label for label in group if label in labels] for group in groups]
        order = [label for group in present for label in group]
        self.axes = None if order == list(labels) else tuple(map(labels.index, order))
        self.shape = tuple([size_of([sizes[label] for label in group]) for group in present])

    def apply(self, x: Tensor) -> Tensor:
        return _in_shape(x if self.axes is None else permuted(x, self.axes), self.shape)


def _in_shape(x: Tensor, shape: Shape) -> Tensor:
    return x if x._spec.shape == shape else reshape(x, shape)


def _singly(labels: Iterable[int]) -> list[Labels]:
    return [(label,) for label in labels]


class _Preparation:
    """What one operand needs alone: diagonals, the loss of axes of size 1, and sums."""

    def __init__(self, labels: Labels, shape: Shape, needed: set[int]):
        self.diagonals = []
        left = list(labels)
        for label in dict.fromkeys(labels):
            while left.count(label) > 1:
                first = left.index(label)
                second = left.index(label, first + 1)
                self.diagonals.append((first, second))
                del left[second], left[first]
                left.append(label)
        sizes = dict(zip(labels, shape, strict=True))
        left = [label for label in left if sizes[label] != 1]
        self.shape = tuple([sizes[label] for label in left])
        self.summed = tuple([axis for axis, label in enumerate(left) if label not in needed])
        self.labels = tuple([label for label in left if label in needed])

    def apply(self, x: Tensor, dtype: DType) -> Tensor:
        for first, second in self.diagonals:
            x = writable_diagonal(x, 0, first, second)
        x = _in_shape(x, self.shape)
        return reduce.sum(x, self.summed, dtype) if self.summed else x


def _split_free(own: Labels, other: Labels, sizes: Mapping[int, int]) -> tuple[Labels, Labels]:
    """The labels that only `own` has: those for batch axes, and those for one side of a matrix.

    Joining axes that are not neighbours takes a copy, which pays only if the side would be short.
    """
    free = tuple([label for label in own if label not in other])
    start = len(free) - 1
    while start > 0 and own.index(free[start - 1]) + 1 == own.index(free[start]):
        start -= 1
    if size_of([sizes[label] for label in free[start:]]) < _LONG_SIDE:
        return (), free
    return free[:start], free[start:]


class _Contraction:
    """The product of two operands, summed over the labels that are not `needed`.

    The result's axes follow the order of `output` as far as that costs nothing.
    """

    def __init__(
        self, a: Labels, b: Labels, needed: set[int], output: Labels, sizes: Mapping[int, int]
    ):
        kept = [label for label in dict.fromkeys((*output, *a, *b)) if label in needed]
        kept = [label for label in kept if label in a or label in b]
        summed = tuple([label for label in a if label not in needed])
        self.sums, self.swaps = bool(summed), False
        if summed:
            batch = [label for label in kept if label in a and label in b]
            self.swaps = next((label in b for label in kept if label not in batch), False)
            if self.swaps:
                a, b = b, a
            a_loops, rows = _split_free(a, b, sizes)
            b_loops, cols = _split_free(b, a, sizes)
            batch += [*a_loops, *b_loops]
            self.left = _Arrangement(a, [*_singly(batch), rows, summed], sizes)
            self.right = _Arrangement(b, [*_singly(batch), summed, cols], sizes)
            kept = [*batch, *rows, *cols]
        else:
            self.left, self.right = (_Arrangement(x, _singly(kept), sizes) for x in (a, b))
        self.labels = tuple(kept)
        self.shape = tuple([sizes[label] for label in kept])

    def apply(self, a: Tensor, b: Tensor) -> Tensor:
        if self.swaps:
            a, b = b, a
        a, b = self.left.apply(a), self.right.apply(b)
        if self.sums and _are_interleaved_dots(a._spec, b._spec):
            products = multiply(a, swapped(b, (-2, -1)))
            return _in_shape(reduce.sum(products, -1, products.dtype), self.shape)
        return _in_shape(matmul(a, b), self.shape) if self.sums else multiply(a, b)


def _are_interleaved_dots(a: Spec, b: Spec) -> bool:
    """Whether a batch of dot products lies across memory, and has few enough terms to keep.

    16-bit products would be rounded before they are added.
    """
    return (
        a.ndim > 2
        and a.shape[-2] == b.shape[-1] == 1
        and a.shape[:-2] == b.shape[:-2]
        and a.shape[-3] >= _LONG_SIDE
        and abs(a.strides[-3]) < abs(a.strides[-1])
        and a.dtype is b.dtype is work_dtype(a.dtype)
        and a.nbytes <= _KEPT_TERMS_BYTES
    )


class _Recipe:
    """All the work of one einsum that depends on subscripts and layouts alone."""

    def __init__(self, subscripts: str, shapes: Sequence[Shape], strategy: Strategy, turns: bool):
        inputs, output, sizes = parse(subscripts, shapes)
        self.turns = turns
        if turns:  # column-major operands are transposed, so that joining their axes is no copy
            inputs, shapes = [labels[::-1] for labels in inputs], [each[::-1] for each in shapes]
        varying = [
            {label for label, size in zip(labels, shape, strict=True) if size != 1}
            for labels, shape in zip(inputs, shapes, strict=True)
        ]
        self.preparations = [
            _Preparation(labels, shapes[i], set(output).union(*varying[:i], *varying[i + 1 :]))
            for i, labels in enumerate(inputs)
        ]
        terms = [preparation.labels for preparation in self.preparations]
        if isinstance(strategy, int):
            search = cheapest_order if len(terms) <= strategy else greedy_order
            order = search([set(term) for term in terms], set(output), sizes)
        else:
            order = read_path(strategy, len(terms))
        self.contractions = []
        for i, j in order:
            others = [term for number, term in enumerate(terms) if number not in (i, j)]
            step = _Contraction(terms[i], terms[j], set(output).union(*others), output, sizes)
            self.contractions.append((i, j, step))
            terms = [*others, step.labels]
        self.finish = _Arrangement(terms[0], _singly(output), sizes)
        self.roundings = len(order) + sum(bool(each.summed) for each in self.preparations)

    def apply(self, operands: Sequence[Tensor], dtype: DType) -> Tensor:
        work = work_dtype(dtype) if self.roundings > 1 else dtype
        if self.turns:
            operands = [permuted(x) for x in operands]
        terms = [each.apply(x, work) for each, x in zip(self.preparations, operands, strict=True)]
        for i, j, step in self.contractions:
            a, b = terms[i], terms[j]
            if a._spec.dtype is not work and b._spec.dtype is not work:
                a, b = convert("einsum", a, work), convert("einsum", b, work)
            del terms[max(i, j)], terms[min(i, j)]
            terms.append(step.apply(a, b))
        result = self.finish.apply(terms[0])
        if result._spec.dtype is not dtype:
            return convert("einsum", result, dtype)
        return result if result._spec.ndim else copied(result)  # a scalar is never a view


_recipes: dict[Hashable, _Recipe] = new_cache()


def _split_arguments(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if len(arguments) < 2:
        raise ValueError("einsum: needs subscripts and at least one operand")
    if isinstance(arguments[0], (str, bytes)):
        text = arguments[0]
        return text if isinstance(text, str) else text.decode("latin-1"), arguments[1:]
    subscripts = ",".join(map(spell_sublist, arguments[1::2]))
    if len(arguments) % 2:
        subscripts += "->" + spell_sublist(arguments[-1])
    return subscripts, arguments[:-1:2]


def _as_strategy(optimize: object) -> Strategy:
    if optimize is None or isinstance(optimize, bool):
        return _SEARCH_LIMITS["greedy"]
    if isinstance(optimize, str) and optimize in _SEARCH_LIMITS:
        return _SEARCH_LIMITS[optimize]
    if isinstance(optimize, (list, tuple)) and optimize and optimize[0] == "einsum_path":
        return tuple([as_ints("einsum", step, "a step of the path") for step in optimize[1:]])
    raise TypeError(
        f"einsum: optimize must be a boolean, 'greedy', 'optimal' or a path, not {optimize!r}"
    )


def einsum(
    *operands: Any,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    order: Order = "K",
    casting: str = "safe",
    optimize: bool | str | Sequence[Any] | None = False,
) -> Tensor:
    """Sums of products in Einstein's notation: `einsum("ij,jk->ik", a, b)`.

    Each operand may instead be followed by a list of integers, as in `einsum(a, [0, 1], b, [1, 2],
    [0, 2])`. Without an output, the result has the subscripts that occur once, in sorted order.
    If one operand is only rearranged, the result is a view.

    Operands are always multiplied in pairs, in a cheap order: the cheapest for up to five, or for
    up to ten with `optimize="optimal"`. `optimize` may also be a path from `numpy.einsum_path`.
    """
    subscripts, values = _split_arguments(operands)
    if len(values) > _MAX_OPERANDS:
        raise ValueError(f"einsum: {len(values)} operands are more than {_MAX_OPERANDS}")
    if order not in ("K", "C", "F", "A"):
        raise ValueError(f"einsum: order must be 'K', 'C', 'F' or 'A', not {order!r}")
    tensors = as_tensors("einsum", *values)
    specs = [x._spec for x in tensors]
    turns = not specs[0].is_c and all(spec.is_f for spec in specs)
    key = (subscripts, tuple([spec.shape for spec in specs]), _as_strategy(optimize), turns)
    recipe = _recipes.get(key) or remember(
        _recipes, key, _Recipe(*key), len(specs) + len(subscripts) // 1000
    )
    if recipe.roundings:
        check_computable("einsum", specs)

    dtypes = {spec.dtype for spec in specs}
    if dtype is None:
        target = promote_all(dtypes if out is None else {*dtypes, spec_of_out("einsum", out).dtype})
    else:
        target = DType(dtype)
    for source in dtypes:
        check_cast("einsum", source, target, casting)
    if dtype is not None:
        tensors = [convert("einsum", x, target) for x in tensors]
    result = recipe.apply(tensors, target)
    if out is not None:
        check_cast("einsum", target, wanted := spec_of_out("einsum", out).dtype, casting)
        return deliver("einsum", convert("einsum", result, wanted), out)
    if order == "A":
        order = "F" if all(spec.is_f for spec in specs) else "C"
    return result if order == "K" else in_order(result, order)
