"""A file that is being loaded: its bytes, read or mapped, whatever its format."""

from __future__ import annotations

import io
import os
from contextlib import contextmanager

from strida._core.foreign import byte_storage, over_bytes
from strida._core.tensor import new_tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor

_CHUNK_BYTES = 1 << 24  # bounds the temporary of a file that decompresses as it reads


class Source:
    """The rest of an open file. Offsets count from the position that it had."""

    def __init__(self, file: Any, mapped: bool):
        path = getattr(file, "name", None)
        named = isinstance(path, (str, bytes, os.PathLike)) and path
        self.label = f"load: {os.fsdecode(named) if named else f'<{type(file).__name__}>'}"
        if hasattr(file, "encoding"):
            raise TypeError(f"{self.label}: the file is open as text; open it with mode 'rb'")
        if not file.seekable():
            raise io.UnsupportedOperation(
                f"{self.label}: the file cannot seek; read it into an io.BytesIO first"
            )
        # A gzip file has a descriptor too, but of the compressed bytes.
        if mapped and not isinstance(getattr(file, "raw", file), io.FileIO):
            raise self.error("mmap=True needs a path, or a file that open() gave")
        self._file = file
        self._mapped = mapped
        self._mapping: memoryview | None = None
        self._start: int = file.tell()
        file.seek(0, os.SEEK_END)
        self.size: int = max(file.tell() - self._start, 0)

    def error(self, cause: str) -> ValueError:
        """The error for a file that cannot be loaded."""
        return ValueError(f"{self.label}: {cause}")

    def read(self, offset: int, count: int) -> bytearray:
        """`count` bytes, which the caller has checked against `size`."""
        data = bytearray(count)
        self._fill(memoryview(data), offset)
        return data

    def tensor(self, offset: int, spec: Spec) -> Tensor:
        """The dense tensor whose bytes start at `offset`, with a storage of its own."""
        if not self._mapped or not spec.nbytes:
            result = new_tensor(self.label, spec)
            if spec.nbytes:
                self._fill(memoryview(result.storage), offset)
            return result
        if self._mapping is None:
            import mmap

            whole = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)
            self._mapping = memoryview(whole)[self._start :]
        storage = byte_storage(self.label, self._mapping[offset : offset + spec.nbytes])
        return over_bytes(self.label, storage, spec.dtype, spec.shape, spec.strides, 0)

    def _fill(self, target: memoryview, offset: int) -> None:
        self._file.seek(self._start + offset)
        while target:
            count = self._file.readinto(target[:_CHUNK_BYTES])
            if not count:
                raise self.error("the file was truncated while it was being read")
            target = target[count:]


@contextmanager
def opened(path: Any, mapped: bool) -> Iterator[Source]:
    """A source for a path, which is closed afterwards, or for an open file, which is not."""
    if hasattr(path, "readinto") or hasattr(path, "encoding"):
        yield Source(path, mapped)
    elif isinstance(path, (str, bytes, os.PathLike)):
        if isinstance(path, bytes) and b"\0" in path:
            raise TypeError("load: these bytes are no path; wrap a file's content in io.BytesIO")
        with open(path, "rb", buffering=0) as file:
            yield Source(file, mapped)
    else:
        raise TypeError(f"load: a {type(path).__name__} is neither a path nor an open binary file")
