"""A file that is being saved, whatever its format."""

from __future__ import annotations

import errno
import fcntl
import io
import os
import stat
from contextlib import contextmanager, suppress

from strida._interop.streams import is_on_disk, seeks_freely
from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from strida._core.tensor import Tensor

_PIECE_BYTES = 1 << 22


class Sink:
    """An open file that takes all it is given, and seeks only if it can write where it goes."""

    def __init__(self, file: Any):
        self._file = file
        # The file's `mode` would not show a shell's `>>`.
        appends = is_on_disk(file) and fcntl.fcntl(file.fileno(), fcntl.F_GETFL) & os.O_APPEND
        self._seeks = seeks_freely(file) and not appends

    def write(self, data: bytes | memoryview) -> int:
        """Writes all of `data`, which an unbuffered file may take in parts."""
        rest = memoryview(data)
        while rest:
            count = self._file.write(rest)
            if not isinstance(self._file, io.RawIOBase):
                break
            if not count:
                raise BlockingIOError(errno.EAGAIN, "the file takes no more data for now")
            rest = rest[count:]
        return len(data)

    def flush(self) -> None:
        """Passes on what the file has buffered."""
        if hasattr(self._file, "flush"):
            self._file.flush()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves within the file, or raises `io.UnsupportedOperation`."""
        if not self._seeks:
            raise io.UnsupportedOperation("seek")
        return int(self._file.seek(offset, whence))

    def tell(self) -> int:
        """The position, if the file seeks."""
        return self.seek(0, os.SEEK_CUR)


def pieces(label: str, x: Tensor) -> Iterator[memoryview]:
    """The bytes of `x` in row-major order. Of a view, one piece at a time is made dense."""
    if x.nbytes > _PIECE_BYTES:
        rows = _PIECE_BYTES // (x.nbytes // len(x))
        for start in range(0, len(x), rows or 1):
            yield from pieces(label, x[start : start + rows] if rows else x[start])
    elif x.nbytes:
        x = readable(label, x)
        x = x if x._spec.is_c else x.copy()
        start = x.byte_offset()
        yield memoryview(x.storage)[start : start + x.nbytes].toreadonly()


@contextmanager
def _replacing(path: str, old: os.stat_result | None) -> Iterator[Sink]:
    """A new file beside `path`, which takes its place once it is whole."""
    temporary = os.path.join(os.path.dirname(path), f".strida-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                # Each may be beyond this user's rights, or unknown to the file system.
                for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                    with suppress(OSError):
                        os.fchown(file.fileno(), owner, group)
                with suppress(OSError):
                    os.fchmod(file.fileno(), old.st_mode & 0o777)
            yield Sink(file)
            if old:  # or a crash could lose both files
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


@contextmanager
def created(path: str) -> Iterator[Sink]:
    """A sink for a path. Links are followed, and a pipe or a device is written in place."""
    try:
        old = None
        with suppress(FileNotFoundError):
            old = os.stat(path)
        if old and not stat.S_ISREG(old.st_mode):
            with open(path, "wb") as file:
                yield Sink(file)
        elif old and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        else:
            with _replacing(os.path.realpath(path), old) as sink:
                yield sink
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None  # not the temporary's name
