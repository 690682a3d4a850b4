"""The DLPack protocol, and `from_dlpack`."""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.dlpack import CODES, IS_COPIED, READ_ONLY, import_dlpack
from strida._core.recording import refuse_to_freeze
from strida._core.spec import META, PADDED, READONLY
from strida._core.trace import plain
from strida._native import make_dlpack
from strida._ops.copying import copy as make_copy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor

__all__ = ["from_dlpack"]

_CPU = (1, 0)


def dlpack_device(self: Tensor, /) -> tuple[int, int]:
    """DLPack's device type and number."""
    if self._spec.flags & META:
        raise BufferError("__dlpack__: a meta tensor has no memory")
    return _CPU


def _obstacle(x: Tensor, versioned: bool) -> str | None:
    """What keeps the tensor's own memory from being exported."""
    spec = x._spec
    if spec.flags & PADDED:
        return "its margins are not in memory"
    if spec.flags & READONLY and not versioned:
        return "a legacy capsule cannot say that it is read-only"
    strides = [stride for size, stride in zip(spec.shape, spec.strides, strict=True) if size > 1]
    if spec.size and min(strides, default=0) < 0:
        return "it has negative strides, on which PyTorch aborts"
    if spec.size and (any(s % x.itemsize for s in strides) or x._address % x.real.itemsize):
        return "its elements are not aligned"
    return None


def to_dlpack(
    self: Tensor,
    /,
    *,
    stream: None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule. It holds a copy if consumers could not safely take the tensor's memory."""
    own = dlpack_device(self)
    if stream is not None:
        raise ValueError(f"__dlpack__: the CPU has no streams, but stream={stream!r}")
    if dl_device is not None and tuple(dl_device) != own:
        raise BufferError(f"__dlpack__: cannot export to device {dl_device}, only to {own}")
    if self.dtype not in CODES:
        raise BufferError(f"__dlpack__: DLPack has no one-byte {self.dtype}; use astype(int8)")
    versioned = max_version is not None and max_version[0] >= 1
    obstacle = _obstacle(self, versioned)
    if obstacle and copy is not None and not copy:
        raise BufferError(f"__dlpack__: copy=False, but the tensor needs a copy: {obstacle}")
    refuse_to_freeze("__dlpack__")
    x = plain("__dlpack__", self, exported=True)
    x = make_copy(x) if copy or obstacle else x
    flags = (IS_COPIED if copy or obstacle else 0) | (READ_ONLY if x._spec.flags & READONLY else 0)
    return make_dlpack(x._storage, x._address, x._spec.packed, CODES[x.dtype], versioned, flags)


def from_dlpack(x: object, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of any object with `__dlpack__`; `copy=True` copies it."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: a {type(x).__name__} has no __dlpack__; try asarray")
    tensor, is_copy = import_dlpack("from_dlpack", x, copy)
    return convert("from_dlpack", tensor, None, device, None if is_copy and copy else copy)
