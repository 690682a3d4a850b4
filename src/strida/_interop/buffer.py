"""A tensor's bytes, for Python's own protocols."""

from __future__ import annotations

from strida._core.recording import refuse_to_freeze
from strida._core.spec import META, PADDED, READONLY
from strida._native import strided_buffer
from strida._ops.values import readable, tobytes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor

# NumPy's letters. It would read "q" as its `longlong`, which is not its `int64`.
_FORMATS = {
    "bool": b"?",
    "int8": b"b",
    "int16": b"h",
    "int32": b"i",
    "int64": b"l",
    "uint8": b"B",
    "uint16": b"H",
    "uint32": b"I",
    "uint64": b"L",
    "float16": b"e",
    "float32": b"f",
    "float64": b"d",
    "complex64": b"Zf",
    "complex128": b"Zd",
}


def to_buffer(self: Tensor, flags: int, /) -> memoryview:
    """The buffer protocol. The caller checks the `flags` against the result."""
    if self._spec.flags & META:
        raise BufferError("__buffer__: a meta tensor has no memory")
    if self.dtype.name not in _FORMATS:
        raise BufferError(f"__buffer__: no format stands for {self.dtype}; use view or astype")
    refuse_to_freeze("__buffer__")
    x = readable("__buffer__", self, exported=True)
    is_read_only = bool(self._spec.flags & READONLY)
    code = _FORMATS[x.dtype.name]
    return strided_buffer(x._storage, x._address, x._spec.packed, code, is_read_only)


def to_bytes(self: Tensor, /) -> bytes:
    """`bytes(x)` as in NumPy: the raw bytes, or for an integer scalar that many zeros."""
    return bytes(int(self)) if not self.ndim and self.dtype.kind in "iu" else tobytes(self)


def size_of(self: Tensor, /) -> int:
    """The bytes of the object, and of the elements that it has in memory.

    A view counts its own and not all of its storage, or Dask would count an array once per chunk.
    """
    spec = (self._padding.core if self._spec.flags & PADDED else self)._spec
    count, reach = spec.dtype.itemsize, spec.dtype.itemsize
    for size, stride in zip(spec.shape, spec.strides, strict=True):
        count *= size if stride else 1
        reach += (size - 1) * abs(stride)
    held = 0 if spec.flags & META or not spec.size else min(count, reach)
    return object.__sizeof__(self) + held
