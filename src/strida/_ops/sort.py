"""Sorting and selecting by rank.

There is one order: NaN is the largest value, the two zeros are equal, and complex numbers go by
their real and then their imaginary parts. Equal elements always stay as they came, so `sort` is
exactly `argsort` followed by `take_along_axis`, and `partition` is that of `argpartition`.
"""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors
from strida._core.dtype import int64
from strida._core.plan import Kernel, Launch, Plan, check_writable
from strida._core.primitive import Primitive, assign
from strida._core.promotion import check_computable
from strida._core.rule import Rule, zero_like
from strida._core.shapes import as_int, normalize_axis
from strida._core.spec import make_spec, spec_like
from strida._core.tensor import Tensor
from strida._ops import results
from strida._ops.creation import zeros
from strida._ops.gather import scatter, take_along_axis
from strida._ops.reshape import reshape
from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Batcher, Call
    from strida._core.spec import Spec
    from strida._types import ShapeLike, TensorLike

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "topk"]

_KERNELS = {name: Kernel(name) for name in ("sort", "argsort", "partition", "argpartition", "topk")}


def _plan_order(
    name: str, source: Spec, axis: int, descending: bool, first: int, last: int
) -> Plan:
    """The plan that puts ranks `first` to `last` in their places."""
    check_computable(name, (source,))
    shape = source.shape
    if name == "topk":
        shape = (*shape[:axis], last + 1, *shape[axis + 1 :])
    if name in ("sort", "partition"):
        result = spec_like(name, source.dtype, shape, (source,))
    else:
        result = make_spec(name, int64, shape)
    launch = Launch(name, _KERNELS[name], (result, source), axis, int(descending), first, last)
    return Plan(result, launch)


def _plan_sort(
    name: str, specs: Sequence[Spec], out: Spec | None, axis: int, descending: bool
) -> Plan:
    (source,) = specs
    axis = normalize_axis(name, axis, source.ndim)
    return _plan_order(name, source, axis, descending, 0, source.shape[axis] - 1)


def _plan_partition(
    name: str, specs: Sequence[Spec], out: Spec | None, kth: tuple[int, ...], axis: int
) -> Plan:
    (source,) = specs
    axis = normalize_axis(name, axis, source.ndim)
    length = source.shape[axis]
    for rank in kth:
        if source.size and not -length <= rank < length:
            raise ValueError(
                f"{name}: kth {rank} is out of bounds for axis {axis} of size {length}"
            )
    ranks = [rank % (length or 1) for rank in kth] or [0]
    return _plan_order(name, source, axis, False, min(ranks), max(ranks))


def _plan_topk(
    name: str, specs: Sequence[Spec], out: Spec | None, k: int, axis: int, largest: bool
) -> Plan:
    (source,) = specs
    axis = normalize_axis(name, axis, source.ndim)
    if not 0 <= k <= source.shape[axis]:
        raise ValueError(
            f"{name}: k {k} is out of bounds for axis {axis} of size {source.shape[axis]}"
        )
    return _plan_order(name, source, axis, largest, 0, k - 1)


def _spell_topk(kernel: Callable[..., Any], operands: Sequence[Tensor], *params: int) -> Any:
    return kernel(*operands, *params)[1]


def _batch_along(position: int) -> Batcher:
    """The batch rule of a primitive whose axis is the param at this position."""

    def batch(call: BatchedCall) -> Tensor:
        params = list(call.params)
        params[position] = call.axis(params[position])
        return call.primitive(call.operands, tuple(params))

    return batch


def _permuting(indices: Primitive, position: int) -> Rule:
    """The rule of a primitive that moves elements as `indices` says, given the same params."""

    def pullback(call: Call, number: int, g: Tensor) -> Tensor:
        order = indices(call.operands, call.params)
        return scatter(zero_like(g), call.params[position], order, g, unique_indices=True)

    def pushforward(call: Call, tangents: Sequence[Tensor | None]) -> Tensor:
        (tangent,) = tangents
        assert tangent is not None
        return take_along_axis(tangent, indices(call.operands, call.params), call.params[position])

    return Rule(_batch_along(position), pullback, pushforward, (0,))


_argsort = Primitive("argsort", _plan_sort, ("axis", "descending"), rule=Rule(_batch_along(0)))
_sort = Primitive("sort", _plan_sort, ("axis", "descending"), rule=_permuting(_argsort, 0))
_argpartition = Primitive(
    "argpartition", _plan_partition, ("kth", "axis"), rule=Rule(_batch_along(1))
)
_partition = Primitive(
    "partition", _plan_partition, ("kth", "axis"), rule=_permuting(_argpartition, 1)
)
_topk = Primitive("topk", _plan_topk, spell=_spell_topk, rule=Rule(_batch_along(1)))


def _check_method(name: str, kind: object, order: object, kinds: Sequence[str]) -> None:
    """Every `kind` of NumPy's gives the same result here. It reads only the first letter."""
    if order is not None:
        raise ValueError(f"{name}: order {order!r} names fields, and tensors have none")
    if kind is not None and not isinstance(kind, str):
        raise TypeError(f"{name}: kind must be a string, not {kind!r}")
    if kind is not None and not any(kind[:1].lower() == known[0] for known in kinds):
        raise ValueError(f"{name}: kind must be one of {', '.join(kinds)}, not {kind!r}")


_SORTS = ("quicksort", "mergesort", "heapsort", "stable")


def _along(primitive: Primitive, x: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    """The operand and the axis. NumPy's index functions take a 0-d tensor as one element."""
    x = as_tensor(primitive.name, x)
    if axis is None or (not x._spec.ndim and primitive in (_argsort, _argpartition)):
        x = reshape(x, -1)
    return x, axis if type(axis) is int else 0 if axis is None else as_int(
        primitive.name, axis, "an axis"
    )


def sort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """A copy sorted along `axis`, or flattened and sorted if that is None.

    NaN is the largest value. The sort is stable whatever `kind` and `stable` say. `order` names
    fields in NumPy, and must be None here.
    """
    if kind is not None or order is not None:
        _check_method("sort", kind, order, _SORTS)
    if not isinstance(x, Tensor) or type(axis) is not int or not x._spec.ndim:
        x, axis = _along(_sort, x, axis)
    return _sort.unary(x, (axis, bool(descending)))


def argsort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The indices that sort `x` along `axis`. Those of equal elements ascend, in either order."""
    if kind is not None or order is not None:
        _check_method("argsort", kind, order, _SORTS)
    if not isinstance(x, Tensor) or type(axis) is not int or not x._spec.ndim:
        x, axis = _along(_argsort, x, axis)
    return _argsort.unary(x, (axis, bool(descending)))


def sort_in_place(
    self: Tensor,
    /,
    axis: int = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> None:
    """Sorts the tensor in place along `axis`, with the arguments of `strida.sort`."""
    check_writable("sort", self._spec)
    assign(self, sort(self, as_int("sort", axis, "an axis"), kind, order, descending=descending))


def _partitioned(
    primitive: Primitive, x: TensorLike, kth: Any, axis: int | None, kind: str, order: None
) -> Tensor:
    name = primitive.name
    _check_method(name, kind, order, ("introselect",))
    x, axis = _along(primitive, x, axis)
    if type(kth) is not int:
        kth = readable(name, as_tensor(name, kth))
        if kth.ndim > 1 or kth.dtype.kind == "b":
            raise ValueError(
                f"{name}: kth must be one integer or a list, not {kth.dtype}{kth.shape}"
            )
        if kth.dtype.kind not in "iu":
            raise TypeError(f"{name}: kth must be integers, not {kth.dtype}")
    ranks = (kth,) if type(kth) is int else tuple(reshape(kth, -1).tolist())
    return primitive.unary(x, (ranks, axis))


def partition(
    x: TensorLike,
    /,
    kth: ShapeLike | Tensor,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> Tensor:
    """A copy in which each position of `kth` holds what `sort` would put there.

    Nothing before such a position is larger, and nothing after it is smaller. The time is linear,
    plus that of sorting what lies between the least and the greatest of `kth`.
    """
    return _partitioned(_partition, x, kth, axis, kind, order)


def argpartition(
    x: TensorLike,
    /,
    kth: ShapeLike | Tensor,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
) -> Tensor:
    """The indices that arrange `x` as `partition` does."""
    return _partitioned(_argpartition, x, kth, axis, kind, order)


def topk(
    x: TensorLike, /, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
) -> results.TopKResult:
    """The `k` largest or smallest elements along `axis`, best first, as `(values, indices)`.

    Ties go to the lower index, and NaN is the largest value. `sorted=False` allows any order.
    """
    x = as_tensor("topk", x)
    axis = as_int("topk", axis, "an axis")
    indices = _topk.unary(x, (as_int("topk", k, "k"), axis, bool(largest)))
    return results.TopKResult(take_along_axis(x, indices, axis), indices)


def lexsort(keys: Sequence[TensorLike] | TensorLike, axis: int = -1) -> Tensor:
    """The indices that sort by the last of `keys`, its ties by the one before, and so on."""
    if isinstance(keys, (list, tuple)):
        columns = as_tensors("lexsort", *keys)
    else:
        stacked = as_tensor("lexsort", keys)
        columns = list(stacked) if stacked.ndim else []
    if not columns:
        raise TypeError("lexsort: keys must be a sequence of at least one tensor")
    first = columns[0]
    for column in columns:
        check_computable("lexsort", (column._spec,))
        if column.shape != first.shape:
            raise ValueError(f"lexsort: keys differ in shape: {first.shape} and {column.shape}")
    axis = normalize_axis("lexsort", axis, first.ndim or 1)
    if not first.ndim:
        return zeros((), int64, device=first.device)
    indices = argsort(first, axis)
    for column in columns[1:]:
        by_column = argsort(take_along_axis(column, indices, axis), axis)
        indices = take_along_axis(indices, by_column, axis)
    return indices
