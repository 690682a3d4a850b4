"""Turning what users pass into tensors."""

from __future__ import annotations

from strida._core.device import device_flags
from strida._core.dlpack import import_dlpack
from strida._core.dtype import bool_, complex128, float64, int64, uint64
from strida._core.foreign import from_array_interface, from_buffer
from strida._core.primitive import assign, duplicate
from strida._core.promotion import default_for, promote_all
from strida._core.recording import recorders
from strida._core.spec import META, WEAK_SPECS, make_spec, spec_like
from strida._core.tensor import Tensor, new_tensor, tensor_at
from strida._native import mark_literal, store_lists, survey_lists

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._types import Operand, Shape

# What nested lists hold; csrc/python/lists.c has the same bits.
_BOOL, _INT, _UINT, _HUGE, _FLOAT, _COMPLEX, _OTHER = (1 << bit for bit in range(7))


class UnconvertibleError(TypeError):
    """No tensor can be made from the object, so an operator leaves the work to the object."""


def _dtype_of_numbers(name: str, kinds: int) -> DType:
    if kinds & _COMPLEX:
        return default_for("c")
    if kinds & _FLOAT or not kinds:
        return default_for("f")
    if kinds & _HUGE:
        raise OverflowError(
            f"{name}: a Python integer is too large for 64 bits; pass a float dtype"
        )
    if kinds & _UINT:
        return float64 if kinds & _INT else uint64
    return int64 if kinds & _INT else bool_


def _from_numbers(name: str, nested: object, shape: Shape, dtype: DType) -> Tensor:
    result = new_tensor(name, make_spec(name, dtype, shape))
    try:
        store_lists(result._address, result._spec.packed, nested)
    except (OverflowError, TypeError) as error:
        raise type(error)(f"{name}: {error}") from None
    if recorders:  # a replay copies the numbers from here
        mark_literal(result._storage)
        return duplicate(result)
    return result


def _is_hollow(item: object) -> bool:
    return isinstance(item, (list, tuple, range)) and all(map(_is_hollow, item))


def _from_parts(name: str, items: Sequence[Any], dtype: DType | None, depth: int) -> Tensor:
    """Stacks a sequence that holds more than numbers, or finds out how it is ragged."""
    if depth > 32:
        raise ValueError(f"{name}: sequences are nested more than 32 deep")
    parts = []
    for item in items:
        part = item if type(item) is Tensor else _wrap(name, item, dtype, depth + 1)[0]
        parts.append(part)
        if part._spec.shape != parts[0]._spec.shape:
            raise ValueError(
                f"{name}: the sequence is ragged (inhomogeneous): item {len(parts) - 1} at depth "
                f"{depth} has shape {part.shape}, but item 0 has {parts[0].shape}"
            )
    if not parts:
        return _from_numbers(name, (), (0,), dtype or default_for("f"))
    specs = {part._spec for part in parts}
    if dtype is None and not parts[0].size:  # empty lists have no say in it
        typed = [x.dtype for x, item in zip(parts, items, strict=True) if not _is_hollow(item)]
        dtype = promote_all(typed) if typed else None
    dtype = dtype or promote_all({spec.dtype for spec in specs})
    flags = max(spec.flags & META for spec in specs)
    row = make_spec(name, dtype, parts[0].shape, None, flags)
    result = new_tensor(name, make_spec(name, dtype, (len(parts), *row.shape), None, flags))
    for number, part in enumerate(parts):
        assign(tensor_at(row, result._storage, result._address + number * row.nbytes), part)
    return result


def is_numpy_scalar(data: object) -> bool:
    """Whether `data` is an instance of `numpy.generic`, which is not imported."""
    return any(
        (base.__module__, base.__name__) == ("numpy", "generic") for base in type(data).__mro__
    )


def _wrap(name: str, data: Any, dtype: DType | None, depth: int = 0) -> tuple[Tensor, bool]:
    """A tensor for `data`, and whether it is new. Only new ones are sure to have `dtype`."""
    if isinstance(data, Tensor):
        return data, False
    if isinstance(data, range):
        data = list(data)
    if type(data) not in WEAK_SPECS and not isinstance(data, (list, tuple)):
        if (interface := getattr(data, "__array_interface__", None)) is not None:
            found = from_array_interface(name, data, interface)
            if recorders and is_numpy_scalar(data):  # which no replay can find changed
                return _from_numbers(name, data.item(), (), found[0].dtype), True
            return found
        if hasattr(type(data), "__dlpack__"):
            return import_dlpack(name, data)
        if hasattr(data, "__array__") and hasattr(array := data.__array__(), "__array_interface__"):
            return from_array_interface(name, array, array.__array_interface__)
        if not isinstance(data, (int, float, complex)):
            return _wrap_buffer_or_sequence(name, data, dtype, depth)
    shape, kinds = survey_lists(data)
    if kinds & _OTHER:
        return _from_parts(name, data, dtype, depth), True
    return _from_numbers(name, data, shape, dtype or _dtype_of_numbers(name, kinds)), True


def _wrap_buffer_or_sequence(
    name: str, data: Any, dtype: DType | None, depth: int
) -> tuple[Tensor, bool]:
    try:
        view = memoryview(data)
    except TypeError:
        is_sequence = hasattr(data, "__len__") and hasattr(data, "__getitem__")
        if not is_sequence or isinstance(data, (str, type)) or hasattr(data, "keys"):
            raise UnconvertibleError(
                f"{name}: cannot make a tensor of a {type(data).__name__}"
            ) from None
        return _wrap(name, list(data), dtype, depth)
    return from_buffer(name, view)


def convert(
    name: str,
    data: object,
    dtype: DType | None = None,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """`asarray`, with errors in the name of another operation."""
    tensor, is_new = _wrap(name, data, dtype)
    spec = tensor._spec
    flags = device_flags(device, spec.flags)
    differs = (dtype or spec.dtype) is not spec.dtype or flags != spec.flags & META
    if copy is False and (is_new or differs):
        raise ValueError(f"{name}: a copy cannot be avoided, but copy=False")
    if not differs and (is_new or not copy):
        return tensor
    return assign(
        new_tensor(name, spec_like(name, dtype or spec.dtype, spec.shape, [spec], flags)), tensor
    )


def as_tensor(name: str, data: object) -> Tensor:
    """An argument as a tensor."""
    return data if isinstance(data, Tensor) else _wrap(name, data, None)[0]


def as_operands(name: str, *values: Any) -> list[Operand]:
    """Arguments for a primitive: Python scalars stay weak, and lists follow meta tensors."""
    operands, device = list(values), None
    for number, value in enumerate(values):
        if not isinstance(value, Tensor) and type(value) not in WEAK_SPECS:
            device = device or next((x.device for x in values if _is_meta(x)), "cpu")
            operands[number] = convert(name, value, device=None if device == "cpu" else device)
    return operands


def _is_meta(value: object) -> bool:
    return isinstance(value, Tensor) and value._spec.flags & META != 0


def as_tensors(name: str, *values: Any) -> list[Tensor]:
    """`as_operands`, for an operation that gives Python scalars their default dtypes.

    Whatever the default, a float is not rounded before it meets double precision.
    """
    operands = as_operands(name, *values)
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if len(tensors) == len(operands):
        return tensors
    device = "meta" if any(map(_is_meta, tensors)) else None
    is_double = any(x.dtype in (float64, complex128) for x in tensors)
    exact = {float: float64, complex: complex128} if is_double else {}
    return [
        x if isinstance(x, Tensor) else convert(name, x, exact.get(type(x)), device)
        for x in operands
    ]
