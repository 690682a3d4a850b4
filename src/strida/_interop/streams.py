"""What loading and saving both need to know of a path or an open file."""

from __future__ import annotations

import io
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def as_path(name: str, path: Any, method: str) -> str | None:
    """A path as a string, or None for an open binary file that has this method."""
    if isinstance(path, (str, bytes, os.PathLike)):
        if isinstance(path, bytes) and b"\0" in path:
            raise TypeError(f"{name}: these bytes are no path; wrap a file's content in io.BytesIO")
        return os.fsdecode(path)
    if not hasattr(path, method):
        raise TypeError(
            f"{name}: a {type(path).__name__} is neither a path nor an open binary file"
        )
    if hasattr(path, "encoding"):
        raise TypeError(
            f"{name}: {file_name(path)}: the file is open as text; open it with mode '{method[0]}b'"
        )
    return None


def file_name(file: Any) -> str:
    """What to call an open file."""
    path = getattr(file, "name", None)
    is_named = isinstance(path, (str, bytes, os.PathLike)) and path
    return os.fsdecode(is_named) if is_named else f"<{type(file).__name__}>"


def is_on_disk(file: Any) -> bool:
    """Whether the file's bytes are its descriptor's. Those of a gzip file, for one, are not."""
    return isinstance(getattr(file, "raw", file), io.FileIO) and file.seekable()


def seeks_freely(file: Any) -> bool:
    """Whether seeking costs nothing. A file that decompresses would start over."""
    return is_on_disk(file) or (isinstance(file, io.BytesIO) and file.seekable())
