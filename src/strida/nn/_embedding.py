"""Embeddings and one-hot rows: a `gather` and a `scatter` that refuse negative indices."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import int64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.rule import Rule
from strida._core.shapes import as_int
from strida._core.spec import make_spec, scalar_spec
from strida._core.tensor import Tensor
from strida._ops.creation import zeros
from strida._ops.elementwise import choose
from strida._ops.ranges import arange
from strida._ops.selection import (
    as_index_tensor,
    as_indices,
    extreme_outside,
    gathered,
    plan_gather,
    plan_scatter,
    scattered,
)
from strida._ops.values import readable
from strida.nn._operands import tensors_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import SupportsIndex

    from strida._core.rule import BatchedCall, Call, Update
    from strida._core.spec import Spec
    from strida._ops.selection import Site
    from strida._types import TensorLike

__all__ = ["embedding", "one_hot"]

_NONNEGATIVE = Kernel("nonnegative")
_ROWS: Site = ("embedding", (0,), 0, (0,))
_ROWS_OF_EACH: Site = ("embedding", (0, 1), 0, (0, 0))


def _refusing_negatives(
    name: str, plan: Plan, specs: Sequence[Spec], count: int, what: str
) -> Plan:
    """The plan, after a check of its last operand, which holds indices into `count` things."""

    def explain(operands: Sequence[Tensor]) -> IndexError:
        bad = extreme_outside(operands[-1], 0, count)
        which = "an index that has been changed since" if bad is None else f"index {bad}"
        return IndexError(f"{name}: {which} is out of range for {count} {what}")

    steps, indices = list(plan.steps), specs[-1]
    if indices.dtype.kind == "i" and indices.size:
        steps.insert(0, (Launch(name, _NONNEGATIVE, (indices,)), ((len(specs), 0),)))
    return Plan(plan.result, steps, (int64,) * len(specs), explain)


def _plan_embedding(name: str, specs: Sequence[Spec], out: None, padding_idx: int | None) -> Plan:
    table = specs[0]
    if table.ndim != 2:
        raise ValueError(f"{name}: weight must have 2 axes, not shape {table.shape}")
    count = table.shape[0]
    if padding_idx is not None and not -count <= padding_idx < count:
        raise IndexError(f"{name}: padding_idx {padding_idx} is out of range for {count} rows")
    return _refusing_negatives(name, plan_gather(name, specs, None, _ROWS), specs, count, "rows")


def _plan_one_hot(name: str, specs: Sequence[Spec], out: None, count: int) -> Plan:
    """The operands are 0, 1 and the labels."""
    labels, last = specs[2], specs[2].ndim
    blank = make_spec(name, int64, (*labels.shape, count), (0,) * (last + 1))
    column = make_spec(name, labels.dtype, (*labels.shape, 1), (*labels.strides, 0))
    site = (name, (last,), None, (last,))
    plan = plan_scatter(name, (blank, scalar_spec(int64), column), None, site, "set", True)
    return _refusing_negatives(name, plan, specs, count, "classes")


def _is_padding(indices: Tensor, padding_idx: int, count: int) -> Tensor:
    return (indices == padding_idx % count)[..., None]


def _batch(call: BatchedCall) -> Tensor:
    if not call.batched[0]:
        return _lookup(call.operands, call.params)
    (padding_idx,), tables = call.params, call.operands[0]
    indices, count = call.operand(1, repeat=True), tables.shape[1]
    column = zeros((), device=indices.device).expand(count, 1)
    _lookup((column, indices), (None,))  # only to check the indices
    examples = arange(call.size, device=indices.device).reshape(-1, *[1] * (indices.ndim - 1))
    rows = gathered(tables, (examples, indices), _ROWS_OF_EACH)
    if padding_idx is None:
        return rows
    return choose((_is_padding(indices, padding_idx, count), rows.detach(), rows))


def _add_back(call: Call, number: int, g: Tensor) -> Update:
    indices, padding_idx = call.operands[1], call.params[0]

    def update(total: Tensor) -> None:
        kept = None if padding_idx is None else total[padding_idx].copy()
        scattered(total, g, (indices,), _ROWS, "add", in_place=True)
        if kept is not None:  # a row is cheaper to put back than all of `g` is to mask
            total[padding_idx] = kept

    return update


def _look_up_tangents(call: Call, tangents: Sequence[Tensor | None]) -> Tensor:
    (table, indices), padding_idx = call.operands, call.params[0]
    assert tangents[0] is not None
    rows = gathered(tangents[0], (indices,), _ROWS)
    if padding_idx is None:
        return rows
    return choose((_is_padding(indices, padding_idx, table.shape[0]), 0, rows))


_lookup = Primitive(
    "embedding",
    _plan_embedding,
    spell=lambda kernel, xs, padding_idx: kernel(xs[1], xs[0], padding_idx),
    rule=Rule(_batch, _add_back, _look_up_tangents, (1,)),
)
_one_hot = Primitive(
    "one_hot",
    _plan_one_hot,
    spell=lambda kernel, xs, count: kernel(xs[2], count),
    rule=Rule(lambda call: call.primitive(call.operands, call.params)),
)


def embedding(
    indices: TensorLike, weight: TensorLike, padding_idx: SupportsIndex | None = None
) -> Tensor:
    """The rows of `weight` at `indices`, in shape `(*indices.shape, weight.shape[1])`.

    An index outside `[0, len(weight))` raises, a negative one too. The row `padding_idx` is read
    like any other, but is a constant for derivatives.
    """
    if isinstance(indices, Tensor):  # then a list follows them to their device
        table = tensors_of("embedding", (weight, indices))[0]
    else:
        table = as_tensor("embedding", weight)
    padding = None if padding_idx is None else as_int("embedding", padding_idx, "padding_idx")
    return _lookup.binary(table, as_indices("embedding", indices, table), (padding,))


def one_hot(tensor: TensorLike, num_classes: SupportsIndex = -1) -> Tensor:
    """For each label, a last axis of `num_classes` int64 zeros with a 1 at that label.

    With -1, there are as many classes as the largest label needs. One out of range raises.
    """
    labels = tensor if isinstance(tensor, Tensor) else as_index_tensor("one_hot", tensor)
    labels = as_indices("one_hot", labels, labels)
    count = as_int("one_hot", num_classes, "num_classes")
    if count == -1:
        if not labels.size:
            raise ValueError("one_hot: there are no labels to tell the classes; give num_classes")
        count = max(int(readable("one_hot", labels.max())), 0) + 1
    if count < 1:
        raise ValueError(f"one_hot: num_classes must be positive or -1, not {count}")
    return _one_hot((0, 1, labels), (count,))
