"""DLPack's codes, and tensors over the memory in its capsules."""

from __future__ import annotations

from strida._core.dtype import ALL, bfloat16, float8_e4m3fn, float8_e5m2, int4
from strida._core.foreign import at_address
from strida._native import take_dlpack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor

_HOST_DEVICES = (1, 3, 11, 13)  # the CPU, and pinned or managed memory that it can read
READ_ONLY, IS_COPIED = 1, 2
_KIND_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
CODES = {dtype: _KIND_CODES[dtype.kind] for dtype in ALL if dtype is not int4}
CODES |= {bfloat16: 4, float8_e4m3fn: 10, float8_e5m2: 12}
_DTYPES = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in CODES.items()}


def import_dlpack(name: str, source: Any, copy: bool | None = None) -> tuple[Tensor, bool]:
    """A tensor over the memory that `source` exports, and whether that is a copy."""
    try:
        capsule = source.__dlpack__(max_version=(1, 1), copy=False if copy is False else None)
    except TypeError:  # the protocol's way to tell an older producer
        capsule = source.__dlpack__()
    owner, address, device, element, shape, strides, flags = take_dlpack(capsule)
    if device not in _HOST_DEVICES:
        raise BufferError(f"{name}: the data is on DLPack device {device}; move it to the CPU")
    dtype = _DTYPES.get(element)
    if dtype is None:
        raise BufferError(f"{name}: no dtype holds DLPack's (code, bits, lanes) = {element}")
    steps = strides and [stride * dtype.itemsize for stride in strides]
    tensor = at_address(name, dtype, shape, steps, address, bool(flags & READ_ONLY), owner)
    return tensor, bool(flags & IS_COPIED)
