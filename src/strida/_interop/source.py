"""A file that is being loaded: its bytes, read or mapped, whatever its format."""

from __future__ import annotations

import mmap
import os
from contextlib import contextmanager

from strida._core.foreign import byte_storage, over_bytes
from strida._core.tensor import new_tensor
from strida._interop.streams import as_path, file_name, is_on_disk, seeks_freely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from strida._core.spec import Spec
    from strida._core.tensor import Tensor

_CHUNK_BYTES = 1 << 20  # bounds the temporary of a file that decompresses as it reads
# A size that cannot be checked is believed once this part of it has arrived.
_PROOF = 8


class Source:
    """The rest of an open file, read forwards, so that it need not seek.

    `size` is its length if that is known, and `mapping` its bytes if tensors are to share them.
    """

    def __init__(
        self, label: str, file: Any, size: int | None = None, mapping: memoryview | None = None
    ):
        self.label, self.file, self.size, self.mapping = label, file, size, mapping
        self.position = 0
        self._ahead = b""

    def error(self, cause: str) -> ValueError:
        """The error for a file that cannot be loaded."""
        return ValueError(f"{self.label}: {cause}")

    def peek(self, count: int) -> bytes:
        """The next `count` bytes, or all that are left, which remain to be read."""
        while len(self._ahead) < count and (more := self._fetch(count - len(self._ahead))):
            self._ahead += more
        return self._ahead[:count]

    def expect(self, count: int, what: str) -> None:
        """Raises if the file is known to end within the next `count` bytes."""
        if self.size is not None and self.position + count > self.size:
            raise self.error(
                f"the file is truncated: it has {self.size:,} bytes, "
                f"but needs {self.position + count:,} for {what}"
            )

    def read(self, count: int, what: str) -> bytearray:
        """The next `count` bytes. Memory is taken as they arrive."""
        self.expect(count, what)
        data = bytearray()
        while len(data) < count:
            self._fill(memoryview(chunk := bytearray(min(count - len(data), _CHUNK_BYTES))))
            data += chunk
        return data

    def tensor(self, spec: Spec, may_map: bool = True) -> Tensor:
        """The tensor whose dense bytes come next, with a storage of its own."""
        nbytes = spec.nbytes
        self.expect(nbytes, f"{spec.dtype} of shape {spec.shape}")
        if self.mapping is not None and may_map and nbytes:
            storage = byte_storage(self.label, self.mapping[self.position : self.position + nbytes])
            self.file.seek(nbytes - len(self._ahead), os.SEEK_CUR)
            self.position, self._ahead = self.position + nbytes, b""
            return over_bytes(self.label, storage, spec.dtype, spec.shape, spec.strides, 0)
        is_doubtful = self.size is None and nbytes > _CHUNK_BYTES
        proof = self.read(nbytes // _PROOF if is_doubtful else 0, "a tensor")
        result = new_tensor(self.label, spec)
        if nbytes:
            target = memoryview(result.storage)
            target[: len(proof)] = proof
            target = target[len(proof) :]
            del proof
            self._fill(target)
        return result

    def _fetch(self, count: int) -> bytes:
        try:
            data: bytes | None = self.file.read(count)
        except EOFError:  # how a decompressor says that its own input is cut short
            raise self._ended() from None
        if data is None:
            raise BlockingIOError(f"{self.label}: the file is non-blocking, and has no data ready")
        return data

    def _fill(self, target: memoryview) -> None:
        while target:
            if self.size is not None and not self._ahead:
                count = self.file.readinto(target[:_CHUNK_BYTES])
            else:
                data = self._ahead[: len(target)] or self._fetch(min(len(target), _CHUNK_BYTES))
                count = len(data)
                target[:count], self._ahead = data, self._ahead[count:]
            if not count:
                raise self._ended()
            target, self.position = target[count:], self.position + count

    def _ended(self) -> ValueError:
        if self.size is not None:
            return self.error("the file was truncated while it was being read")
        return self.error(f"the file is truncated: it ends after {self.position:,} bytes")


def _source_of(file: Any, mmap_mode: str | None) -> Source:
    source = Source(f"load: {file_name(file)}", file)
    if mmap_mode and not is_on_disk(file):
        raise source.error("mmap=True needs a path, or a file that open() gave, and not a pipe")
    if seeks_freely(file):
        start = file.tell()
        source.size = max(file.seek(0, os.SEEK_END) - start, 0)
        file.seek(start)
        if mmap_mode and source.size:
            access = mmap.ACCESS_READ if mmap_mode == "r" else mmap.ACCESS_COPY
            source.mapping = memoryview(mmap.mmap(file.fileno(), 0, access=access))[start:]
    return source


@contextmanager
def opened(path: Any, mmap_mode: str | None) -> Iterator[Source]:
    """A source for a path, which is closed afterwards, or for an open file, which is not."""
    if (name := as_path("load", path, "read")) is None:
        yield _source_of(path, mmap_mode)
    else:
        with open(name, "rb") as file:
            yield _source_of(file, mmap_mode)
