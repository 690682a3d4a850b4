"""Tensors over memory that belongs to someone else."""

from __future__ import annotations

from strida._core.dtype import DType, sized, uint8
from strida._core.primitive import assign
from strida._core.shapes import as_ints, as_shape, span
from strida._core.spec import READONLY, make_spec
from strida._core.tensor import new_tensor, tensor_at
from strida._native import buffer_storage, foreign_storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._native import Storage

_BUFFER_KINDS = {"b": ["?"], "i": [*"bhilqn"], "u": [*"BHILQNc"], "f": [*"efd"], "c": ["Zf", "Zd"]}


def _over(spec: Spec, storage: Storage, offset: int) -> Tensor:
    if storage._readonly:
        spec = spec.with_flags(READONLY)
    return tensor_at(spec, storage, storage._address + offset)


def strided_spec(name: str, dtype: DType, shape: Any, strides: Any) -> Spec:
    """A spec from a shape and byte strides that nobody has checked."""
    sizes = as_shape(name, shape)
    steps = None if strides is None else as_ints(name, strides, "a stride")
    if steps is not None and (len(steps) != len(sizes) or any(abs(s) >> 63 for s in steps)):
        raise ValueError(f"{name}: strides {steps} do not suit shape {sizes}")
    return make_spec(name, dtype, sizes, steps)


def _spec_and_span(name: str, dtype: DType, shape: Any, strides: Any) -> tuple[Spec, int, int]:
    spec = strided_spec(name, dtype, shape, strides)
    return spec, *span(spec.shape, spec.strides, dtype.itemsize)


def check_within(name: str, storage: Storage, spec: Spec, offset: int) -> None:
    """Raises unless a tensor that starts `offset` bytes into a storage lies within it."""
    low, high = span(spec.shape, spec.strides, spec.dtype.itemsize)
    if offset + low < 0 or offset + high > storage.nbytes:
        raise ValueError(
            f"{name}: shape {spec.shape} with strides {spec.strides} at offset {offset} "
            f"reaches outside the {storage.nbytes} bytes of memory"
        )


def at_address(
    name: str, dtype: DType, shape: Any, strides: Any, address: int, readonly: bool, owner: object
) -> Tensor:
    """A tensor over memory that lives as long as `owner` does."""
    spec, low, high = _spec_and_span(name, dtype, shape, strides)
    if not address and spec.size:
        raise ValueError(f"{name}: the data of shape {spec.shape} has a null address")
    if not address:
        return new_tensor(name, make_spec(name, dtype, spec.shape))
    return _over(spec, foreign_storage(address + low, high - low, readonly, owner), -low)


def byte_storage(name: str, buffer: Any) -> Storage:
    """All the bytes of a contiguous buffer."""
    try:
        view = memoryview(buffer)
    except TypeError:
        raise TypeError(f"{name}: a {type(buffer).__name__} is not a buffer") from None
    except BufferError as error:
        raise TypeError(f"{name}: {error}") from None
    if not view.c_contiguous:
        raise ValueError(f"{name}: the buffer is not contiguous")
    return buffer_storage(view, 0, view.nbytes)


def over_bytes(
    name: str, storage: Storage, dtype: DType, shape: Any, strides: Any, offset: int
) -> Tensor:
    """A tensor that starts `offset` bytes into a storage, and is checked to lie within it."""
    spec = strided_spec(name, dtype, shape, strides)
    check_within(name, storage, spec, offset)
    return _over(spec, storage, offset)


def byte_swapped(name: str, x: Tensor) -> Tensor:
    """A copy of `x` with the bytes of each number reversed."""
    spec = x._spec
    result = new_tensor(name, make_spec(name, spec.dtype, spec.shape))
    target = make_spec(name, uint8, spec.shape, result._spec.strides)
    source = make_spec(name, uint8, spec.shape, spec.strides)
    part = spec.dtype.itemsize // (2 if spec.dtype.kind == "c" else 1)
    for byte in range(spec.dtype.itemsize):
        mirrored = tensor_at(source, x._storage, x._address + (byte ^ (part - 1)))
        assign(tensor_at(target, result._storage, result._address + byte), mirrored)
    return result


def from_buffer(name: str, view: memoryview) -> tuple[Tensor, bool]:
    """A tensor for a typed buffer, and whether it is a copy: big-endian numbers need one."""
    code = view.format.lstrip("@=<>!")
    kind = next((kind for kind, codes in _BUFFER_KINDS.items() if code in codes), None)
    if kind is None or view.suboffsets:
        raise TypeError(f"{name}: a buffer of format {view.format!r} holds no plain numbers")
    spec, low, high = _spec_and_span(name, sized(kind, view.itemsize), view.shape, view.strides)
    tensor = _over(spec, buffer_storage(view, low, high), -low)
    return (byte_swapped(name, tensor), True) if view.format[0] in ">!" else (tensor, False)


def from_array_interface(name: str, source: Any, interface: dict[str, Any]) -> tuple[Tensor, bool]:
    """A tensor for NumPy's array interface, and whether it is a copy, as big-endian data is."""
    typestr = interface["typestr"]
    if interface.get("mask") is not None:
        raise TypeError(f"{name}: masked data is not supported")
    try:
        opaque = typestr[1] == "V" or typestr[1:] == "f1"  # how ml_dtypes' types appear
        dtype = DType(getattr(source, "dtype", typestr) if opaque else typestr[1:])
    except TypeError:
        raise TypeError(f"{name}: no dtype holds {getattr(source, 'dtype', typestr)!r}") from None
    data, shape, strides = interface.get("data"), interface["shape"], interface.get("strides")
    if isinstance(data, tuple):
        # A NumPy scalar's memory lives in the dict, not in the scalar.
        tensor = at_address(name, dtype, shape, strides, data[0], data[1], (source, interface))
    else:
        storage = byte_storage(name, source if data is None else data)
        tensor = over_bytes(name, storage, dtype, shape, strides, interface.get("offset", 0))
    return (byte_swapped(name, tensor), True) if typestr[0] == ">" else (tensor, False)
