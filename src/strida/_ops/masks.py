"""Finding, selecting and filling the elements that a mask marks."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors, convert
from strida._core.dtype import bool_, complex128, int64, sized
from strida._core.plan import Kernel, Launch, Plan, check_writable, copy_launch
from strida._core.primitive import Primitive, deliver
from strida._core.recording import recorders
from strida._core.rule import Linear, Rule, Write, broadcasting
from strida._core.shapes import broadcast, reduced_axes
from strida._core.spec import make_spec, scalar_spec, spec_like
from strida._native import run_cached
from strida._ops.creation import zeros
from strida._ops.elementwise import choose
from strida._ops.partials import Partials
from strida._ops.reduce import sum
from strida._ops.reducing import as_axis
from strida._ops.replacing import replaced
from strida._ops.reshape import reshape
from strida._ops.selection import apart_from, as_values, on_device_of, scattered
from strida._ops.slicing import basic_view
from strida._ops.values import readable, tolist
from strida._ops.views import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import AxisLike, TensorLike

__all__ = ["argwhere", "count_nonzero", "flatnonzero", "masked_fill", "masked_select", "nonzero"]

_COUNT, _ARGWHERE = Kernel("count_nonzero"), Kernel("argwhere")
_POSITIONS = Kernel("flatnonzero")
_SELECT, _FILL = Kernel("masked_select"), Kernel("masked_fill")
_ALL = slice(None)


def _plan_count(name: str, specs: Sequence[Spec], out: None) -> Plan:
    result = scalar_spec(int64)
    return Plan(result, Launch(name, _COUNT, (result, *specs)))


def _plan_argwhere(name: str, specs: Sequence[Spec], out: None, count: int) -> Plan:
    result = make_spec(name, int64, (count, specs[0].ndim), (8, 8 * (count or 1)))
    return Plan(result, Launch(name, _ARGWHERE, (result, *specs)))


def _plan_positions(name: str, specs: Sequence[Spec], out: None, count: int) -> Plan:
    result = make_spec(name, int64, (count,))
    return Plan(result, Launch(name, _POSITIONS, (result, *specs)))


def _plan_select(name: str, specs: Sequence[Spec], out: None, count: int) -> Plan:
    x, mask = specs
    result = make_spec(name, x.dtype, (count,))
    return Plan(result, [(Launch(name, _SELECT, (result, mask, x)), ((0, 0), (2, 0), (1, 0)))])


def _as_bits(spec: Spec) -> Spec:
    size = spec.dtype.itemsize
    return make_spec("", sized("u", size) if size < 16 else complex128, spec.shape, spec.strides)


def _plan_fill(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    """In place, only the marked elements are touched. A new result takes one pass of `where`."""
    x, values, mask = specs
    if out is not None:
        copy, fill = copy_launch(name, out, x), Launch(name, _FILL, (out, values, mask))
        return Plan(out, [(copy, ((0, 0), (1, 0))), (fill, ((0, 0), (2, 0), (3, 0)))])
    result = spec_like(
        name, x.dtype, broadcast(name, (x.shape, mask.shape, values.shape)), (x, mask)
    )
    plan = choose.make_plan(name, (mask, _as_bits(values), _as_bits(x)), _as_bits(result))
    return Plan(result, [(plan.steps[0][0], ((0, 0), (3, 0), (2, 0), (1, 0)))])


def _spell_uncounted(kernel: Callable[..., Any], operands: Sequence[Tensor], count: int) -> Any:
    return kernel(*operands)


def _spell_fill(kernel: Callable[..., Any], operands: Sequence[Tensor]) -> Any:
    x, values, mask = operands
    return kernel(x, mask, values)


def _batch_count(call: BatchedCall) -> Tensor:
    (x,) = call.operands
    return count_nonzero(x, tuple(range(1, x.ndim)))


def _batch_select(call: BatchedCall) -> Tensor:
    """The mask has been read, so all examples share it."""
    (x, mask), (count,) = call.operands, call.params
    picked = _select.binary(x, expanded(mask, x.shape), (call.size * count,))
    return reshape(picked, (call.size, count))


def _put_back(call: Call, number: int, g: Tensor) -> Tensor:
    mask = call.operands[1]
    line, positions = (
        zeros(mask.size, g.dtype, device=g.device),
        _positions.unary(mask, call.params),
    )
    site = ("masked_select", (0,), 0, (0,))
    return reshape(scattered(line, g, (positions,), site, unique=True, in_place=True), mask.shape)


def _pick_filled(call: Call, number: int, g: Tensor) -> Tensor:
    return choose((call.operands[2], g, 0))


def _erase_filled(call: Call, g: Tensor) -> None:
    fill_in_place("masked_fill", g, call.operands[2], as_values("masked_fill", 0, g))


_count = Primitive("count_nonzero", _plan_count, rule=Rule(_batch_count))
_argwhere = Primitive("argwhere", _plan_argwhere, spell=_spell_uncounted)
_positions = Primitive("flatnonzero", _plan_positions, spell=_spell_uncounted)
_select = Primitive(
    "masked_select", _plan_select, spell=_spell_uncounted, rule=Linear(_batch_select, _put_back, 1)
)
_fill = Primitive(
    "masked_fill",
    _plan_fill,
    spell=_spell_fill,
    rule=Partials(lambda g, z: choose((z, 0, g)), lambda g, z: choose((z, g, 0)), None),
)
# The same op to the registry. Transforms see a write, whose target does not broadcast.
_fill_in_place = Primitive(
    "masked_fill",
    _plan_fill,
    spell=_spell_fill,
    listed=False,
    rule=Write(broadcasting, _pick_filled, _erase_filled, 2),
)
_fill_in_place.replacements = _fill.replacements


def _truth(name: str, x: Tensor) -> Tensor:
    return x if x._spec.dtype is bool_ else convert(name, x, bool_)


def count_nonzero(
    x: TensorLike,
    /,
    axis: AxisLike | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """How many elements over `axis` (all by default) are not zero. NaN is not."""
    x = as_tensor("count_nonzero", x)
    if axis is None:
        count = reshape(_count.unary(x), (1,) * x.ndim) if keepdims else _count.unary(x)
        return deliver("count_nonzero", count, out)
    axes = reduced_axes("count_nonzero", as_axis("count_nonzero", axis), x.ndim)
    counts = replaced(_count, x, axis=axes, keepdims=keepdims)
    if counts is None:
        counts = sum(_truth("count_nonzero", x), axes, keepdims=keepdims)
    return deliver("count_nonzero", counts, out)


def _listed(name: str, primitive: Primitive, x: Tensor) -> Tensor:
    is_ready = x._spec.dtype is bool_ and not x._spec.flags and not x._storage._trace
    mask = x if is_ready and not recorders else _truth(name, readable(name, x))
    return primitive.unary(mask, (tolist(_count.unary(mask)),))


def argwhere(x: TensorLike, /) -> Tensor:
    """The index of each nonzero element as a row, in row-major order."""
    return _listed("argwhere", _argwhere, as_tensor("argwhere", x))


def true_positions(name: str, x: Tensor) -> Tensor:
    """`flatnonzero`, with errors in the name of another operation."""
    return _listed(name, _positions, x)


def true_indices(name: str, x: Tensor) -> tuple[Tensor, ...]:
    """`nonzero`, with errors in the name of another operation."""
    if x._spec.ndim == 1:
        return (_listed(name, _positions, x),)
    rows = _listed(name, _argwhere, x)
    return tuple([basic_view(rows, (_ALL, axis)) for axis in range(x._spec.ndim)])


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, where along it the nonzero elements lie, in row-major order."""
    x = as_tensor("nonzero", x)
    if not x._spec.ndim:
        raise ValueError("nonzero: a 0-d tensor has no axes to list indices for; use atleast_1d")
    return true_indices("nonzero", x)


def flatnonzero(x: TensorLike, /) -> Tensor:
    """The positions of the nonzero elements in flattened `x`."""
    return true_positions("flatnonzero", as_tensor("flatnonzero", x))


def _as_mask(name: str, mask: Tensor) -> Tensor:
    if mask._spec.dtype is not bool_ and mask._spec.size:
        raise TypeError(f"{name}: the mask must be boolean, not {mask.dtype}")
    return _truth(name, mask)


def selected(name: str, x: Tensor, mask: Tensor) -> Tensor:
    """`masked_select` for a boolean mask of the same shape."""
    mask = readable(name, mask)
    count = tolist(_count.unary(mask))
    return _select.binary(x, on_device_of(x, mask), (count,))


def masked_select(x: TensorLike, /, mask: TensorLike) -> Tensor:
    """The elements of `x` where `mask` is true, in row-major order. The two broadcast."""
    name = "masked_select"
    x, mask = as_tensor(name, x), _as_mask(name, as_tensor(name, mask))
    if x._spec.shape != mask._spec.shape:
        shape = broadcast(name, (x.shape, mask.shape))
        x, mask = expanded(x, shape), expanded(mask, shape)
    return selected(name, x, mask)


def masked_fill(x: TensorLike, /, mask: TensorLike, value: TensorLike) -> Tensor:
    """A copy of `x` with `value`, cast to its dtype, where `mask` is true. All three broadcast."""
    x, mask = as_tensors("masked_fill", x, mask)
    mask = _as_mask("masked_fill", mask)
    return _fill((x, as_values("masked_fill", value, x), mask))


def fill_in_place(name: str, x: Tensor, mask: Tensor, values: Tensor) -> None:
    """Writes `values` where `mask` is true. Both must broadcast to `x`."""
    operands = (x, values, on_device_of(x, mask))
    if run_cached(_fill_in_place.plans, operands, (), x) is None:
        check_writable(name, x._spec)
        _fill_in_place((x, *apart_from(x, operands[1:])), (), x)
