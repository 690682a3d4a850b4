"""The two primitives that all indexing by integer tensors comes down to.

`gather` reads the window of a table that indices select, and `scatter` writes it. Gathering and
scattering with "add" into zeros, at the same site, are each other's transposes.

A *site* says how the indices apply: `(name, axes, place, labels)`.

- `axes` are the table's indexed axes. There is an index operand for each, or else a single one
  whose first axis lists them. The indices broadcast together.
- With an integer `place`, the window has the table's other axes, and the indices' axes inserted at
  that position. With None, the indices have the table's rank, and broadcast against its other axes.
- `name` and `labels` are the function and the axis numbers that errors speak of.
"""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import int64
from strida._core.plan import Kernel, Launch, Plan, check_writable, copy_launch
from strida._core.primitive import Primitive, scalar_tensor
from strida._core.promotion import check_computable
from strida._core.rule import Linear, Write
from strida._core.shapes import MAX_AXES, broadcast, broadcasts_to
from strida._core.spec import META, WEAK_SPECS, make_spec, spec_like
from strida._core.tensor import Tensor
from strida._native import lib, run_cached
from strida._ops.copying import copied
from strida._ops.creation import empty
from strida._ops.elementwise import choose
from strida._ops.join import stack
from strida._ops.ranges import arange
from strida._ops.reinterpret import may_share_memory
from strida._ops.reshape import reshape
from strida._ops.views import broadcast_arrays, expanded, moveaxis

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import BatchedCall, Call, Update
    from strida._core.spec import Spec
    from strida._ops.elementwise import Elementwise
    from strida._types import Shape

    Site = tuple[str, tuple[int, ...], int | None, tuple[int, ...]]
    Selection = tuple[Tensor, Sequence[Tensor], Site]  # a table, its indices and their site
    Mode = str | Elementwise  # "set", "add", or a binary function of the old and the new value

_GATHER, _SCATTER = Kernel("gather"), Kernel("scatter")
_MOST_INDICES = lib.SD_MAX_OPERANDS - 2
_MODES = {"set": 0, "add": 1}


def on_device_of(x: Tensor, other: Tensor) -> Tensor:
    """`other`, which follows `x` to the meta device."""
    return other.to_device("meta") if x._spec.flags & META else other


def as_index_tensor(name: str, indices: object) -> Tensor:
    """`as_tensor`, for which an empty list holds integers."""
    try:
        found = as_tensor(name, indices)
    except OverflowError:
        raise IndexError(f"{name}: an index does not fit in 64 bits") from None
    is_empty_list = not found._spec.size and isinstance(indices, (list, tuple, range))
    return convert(name, found, int64) if is_empty_list else found


def as_indices(name: str, indices: object, x: Tensor, error: type[Exception] = TypeError) -> Tensor:
    """An argument as integer indices into `x`."""
    found = indices if isinstance(indices, Tensor) else as_index_tensor(name, indices)
    if found._spec.dtype.kind not in "iu":
        raise error(f"{name}: indices must be integers, not {found.dtype}")
    return on_device_of(x, found)


def as_values(name: str, values: Any, x: Tensor) -> Tensor:
    """An argument as values to write to `x`, cast as an assignment casts them."""
    dtype = x._spec.dtype
    if type(values) in WEAK_SPECS:
        return scalar_tensor(name, values, dtype)
    is_ready = isinstance(values, Tensor) and values._spec.dtype is dtype
    return on_device_of(x, values if is_ready else convert(name, values, dtype))


def _window(site: Site, table: Spec, indices: Sequence[Spec]) -> tuple[Shape, list[int]]:
    """The window's shape, and the parameters that csrc/kernels/index/window.h describes."""
    name, axes, place, _ = site
    shapes = [index.shape for index in indices]
    if len(shapes) < len(axes):
        shapes = [shapes[0][1:]]
    if place is None:
        shapes.append(tuple([1 if d in axes else size for d, size in enumerate(table.shape)]))
    try:
        shape = broadcast(name, shapes)
    except ValueError:
        listed = " ".join(str(index.shape) for index in indices)
        against = f" with shape {table.shape} off axis {axes[0]}" if place is None else " together"
        raise IndexError(f"{name}: indices of shapes {listed} do not broadcast{against}") from None
    if place is None:
        walks = [-1 if axis in axes else axis for axis in range(table.ndim)]
        return shape, [len(shape), *shape, 0, *walks]
    walks, others = [], list[int]()
    for axis, size in enumerate(table.shape):
        if axis in axes:
            walks.append(-1)
        else:
            walks.append(len(others) + (len(shape) if len(others) >= place else 0))
            others.append(size)
    shape = (*others[:place], *shape, *others[place:])
    if len(shape) > MAX_AXES:
        raise IndexError(f"{name}: {len(shape)} axes are more than the limit of {MAX_AXES}")
    return shape, [len(shape), *shape, len(others) - place, *walks]


def extreme_outside(indices: Tensor, low: int, high: int) -> int | None:
    """For an error message, one of the indices that are not in [low, high)."""
    wide = indices if indices.dtype.kind == "u" else convert("", indices, int64)
    for index in (int(wide.max()), int(wide.min())) if wide.size else ():
        if not low <= index < high:
            return index
    return None


def _out_of_bounds(site: Site, x: Tensor, indices: Sequence[Tensor]) -> IndexError:
    name, axes, _, labels = site
    each = indices if len(indices) == len(axes) else list(indices[0])
    for index, axis, label in zip(each, axes, labels, strict=True):
        size = x.shape[axis]
        if (bad := extreme_outside(index, -size, size)) is not None:
            return IndexError(
                f"{name}: index {bad} is out of bounds for axis {label} with size {size}"
            )
    return IndexError(f"{name}: an index was out of bounds, and has been changed since")


def plan_gather(_: str, specs: Sequence[Spec], out: None, site: Site) -> Plan:
    table, *indices = specs
    shape, params = _window(site, table, indices)
    result = make_spec(site[0], table.dtype, shape)
    launch = Launch(site[0], _GATHER, (result, *specs), *params)
    return Plan(result, launch, (), lambda xs: _out_of_bounds(site, xs[0], xs[1:]))


def fitted(name: str, values: Spec, shape: Shape) -> Spec:
    """`values` without the leading axes of size 1 that `shape` lacks. It must broadcast to it."""
    extra, fitting = values.ndim - len(shape), values
    if extra > 0 and values.shape[:extra] == (1,) * extra:
        fitting = make_spec(name, values.dtype, values.shape[extra:], values.strides[extra:])
    if not broadcasts_to(fitting.shape, shape):
        raise ValueError(f"{name}: could not broadcast shape {values.shape} into shape {shape}")
    return fitting


def plan_scatter(
    _: str, specs: Sequence[Spec], out: Spec | None, site: Site, mode: Mode, unique: bool
) -> Plan:
    name, (table, values, *indices) = site[0], specs
    shape, params = _window(site, table, indices)
    make_spec(name, table.dtype, shape)  # which refuses a window too big to count
    if mode == "add":
        check_computable(name, (table,))
    code = _MODES[mode] if isinstance(mode, str) else mode.signature((table, values))[0]
    result = out or spec_like(name, table.dtype, table.shape, (table,))
    operands = (result, fitted(name, values, shape), *indices)
    write = Launch(name, _SCATTER, operands, *params, code, unique, out is not None)
    steps = [
        (copy_launch(name, result, table), ((0, 0), (1, 0))),
        (write, ((0, 0), *[(number, 0) for number in range(2, len(specs) + 1)])),
    ]
    return Plan(result, steps, (), lambda xs: _out_of_bounds(site, xs[0], xs[2:]))


def _flat_positions(x: Tensor, indices: Sequence[Tensor], site: Site) -> Tensor:
    return _gather((reshape(arange(x.size, device=x.device), x.shape), *indices), (site,))


def _spell_gather(kernel: Callable[..., Any], operands: Sequence[Tensor], site: Site) -> Any:
    x, *indices = operands
    if site[0] == "gather":
        return kernel(x, site[1][0], indices[0])
    positions = _flat_positions(x, indices, site)
    picked = kernel(reshape(x, -1), 0, reshape(positions, -1))
    return reshape(picked, positions.shape)


def _spell_scatter(
    kernel: Callable[..., Any], operands: Sequence[Tensor], site: Site, mode: Mode, unique: bool
) -> Any:
    x, values, *indices = operands
    if mode not in _MODES:
        return _scatter(operands, (site, mode, unique))
    if site[0] == "scatter":
        return kernel(x, site[1][0], indices[0], values, mode=mode, unique_indices=unique)
    positions = _flat_positions(x, indices, site)
    values = reshape(values, fitted(site[0], values._spec, positions.shape).shape)
    flat = [reshape(part, -1) for part in (positions, expanded(values, positions.shape))]
    return reshape(kernel(reshape(x, -1), 0, *flat, mode=mode, unique_indices=unique), x.shape)


def _batched_site(call: BatchedCall, site: Site, first: int) -> tuple[Site, list[Tensor], int]:
    """The site and indices for a batch of tables, and where the window then has its batch axis."""
    name, axes, place, labels = site
    shifted, numbers = tuple([axis + 1 for axis in axes]), range(first, len(call.operands))
    if place is None:
        indices = [call.operand(number, repeat=True) for number in numbers]
        return (name, shifted, None, labels), indices, 0
    if not any(call.batched[first:]):
        return (name, shifted, place + 1, labels), list(call.operands[first:]), 0
    ndim = max(spec.ndim for spec in call.examples[first:])
    indices = [call.operand(number, ndim) for number in numbers]
    if len(indices) < len(axes):
        indices, ndim = list(moveaxis(indices[0], 1, 0)), ndim - 1
    examples = reshape(arange(call.size, device=indices[0].device), (call.size, *[1] * ndim))
    return (name, (0, *shifted), place, (0, *labels)), [examples, *indices], place


def _batch_gather(call: BatchedCall) -> Tensor:
    """A table that the examples share is not repeated, or its cotangent would be too."""
    table, (own,) = call.operands[0], call.params
    if call.batched[0] or own[2] is None:
        site, indices, axis = _batched_site(call, own, 1)
        tables = table if call.batched[0] else reshape(table, (1, *table.shape))
        return moveaxis(gathered(tables, indices, site), axis, 0)
    ndim = max(spec.ndim for spec in call.examples[1:])
    indices = [call.operand(number, ndim) for number in range(1, len(call.operands))]
    if len(indices) < len(own[1]):
        indices = [moveaxis(indices[0], 1, 0)]
    return moveaxis(gathered(table, indices, own), own[2], 0)


def _batch_scatter(call: BatchedCall) -> Tensor:
    own, mode, unique = call.params
    site, indices, axis = _batched_site(call, own, 2)
    ndim = len(_window(own, call.examples[0], call.examples[2:])[0])
    values = moveaxis(call.operand(1, ndim, repeat=True), 0, axis)
    return scattered(call.operands[0], values, indices, site, mode, unique=unique, in_place=True)


def _add_back(call: Call, number: int, g: Tensor) -> Update:
    return lambda total: scattered(
        total, g, call.operands[1:], call.params[0], "add", in_place=True
    )


def _pick_written(call: Call, number: int, g: Tensor) -> Tensor:
    """Of values that were set in one place, only the last has any effect."""
    (site, mode, unique), indices = call.params, call.operands[2:]
    picked = gathered(g, indices, site)
    if mode == "add" or unique or all(index.size == 1 for index in indices):
        return picked
    numbers = arange(picked.shape, device=g.device)
    last = scattered(empty(g.shape, int64, device=g.device), numbers, indices, site, in_place=True)
    return choose((gathered(last, indices, site) == numbers, picked, 0))


def _erase_written(call: Call, g: Tensor) -> None:
    site, mode, _ = call.params
    if mode == "set":
        scattered(g, as_values(site[0], 0, g), call.operands[2:], site, in_place=True)


def _check_linear(call: Call) -> None:
    site, mode, _ = call.params
    if mode not in _MODES:
        raise NotImplementedError(
            f"{site[0]}: there is no derivative; only add.at and subtract.at have one"
        )


_gather = Primitive(
    "gather", plan_gather, spell=_spell_gather, rule=Linear(_batch_gather, _add_back, 1)
)
_scatter = Primitive(
    "scatter",
    plan_scatter,
    spell=_spell_scatter,
    rule=Write(_batch_scatter, _pick_written, _erase_written, 2, _check_linear),
)


def _stacked(site: Site, x: Tensor, indices: Sequence[Tensor]) -> Sequence[Tensor]:
    """More indices than a launch has operands for, as one."""
    _window(site, x._spec, [index._spec for index in indices])
    signed = [i.clip(None, 2**63 - 1) if i.dtype.kind == "u" else i for i in indices]
    return [stack(broadcast_arrays(*signed), dtype=int64)]


def gathered(x: Tensor, indices: Sequence[Tensor], site: Site) -> Tensor:
    """The window, as a new tensor."""
    if len(indices) > _MOST_INDICES:
        indices = _stacked(site, x, indices)
    operands = (x, *indices)
    result = run_cached(_gather.plans, operands, (site,), None)
    return _gather(operands, (site,)) if result is None else result


def apart_from(x: Tensor, operands: Sequence[Tensor]) -> list[Tensor]:
    """The operands, with copies of those that a write to `x` might change."""
    start = x._storage._address
    return [
        copied(other)
        if -other._storage.nbytes < other._storage._address - start < x._storage.nbytes
        and may_share_memory(x, other)
        else other
        for other in operands
    ]


def scattered(
    x: Tensor,
    values: Tensor,
    indices: Sequence[Tensor],
    site: Site,
    mode: Mode = "set",
    *,
    unique: bool = False,
    in_place: bool = False,
) -> Tensor:
    """`x` with `values` written to the window: a new tensor, or else `x` itself."""
    if len(indices) > _MOST_INDICES:
        indices = _stacked(site, x, indices)
    operands, params = (x, values, *indices), (site, mode, unique)
    if not in_place:
        return _scatter(operands, params)
    if run_cached(_scatter.plans, operands, params, x) is not None:
        return x
    check_writable(site[0], x._spec)
    # An overlap would make the dispatcher write all of `x`, not only the window.
    return _scatter((x, *apart_from(x, operands[1:])), params, x)
