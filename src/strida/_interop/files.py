"""Tensors in files. The formats load on first use."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike
    from typing import IO, Any

__all__ = ["load"]


def load(
    path: str | bytes | PathLike[str] | PathLike[bytes] | IO[bytes], mmap: bool = False
) -> Any:
    """The tensors of a safetensors file, as a dict by name. The content decides, not the suffix.

    `path` may be an open binary file that can seek; it is read from its position on and left open.
    Nothing is ever unpickled. A damaged file, another format, or a header of more than 100 MB
    raises a `ValueError` before any tensor is allocated.

    With `mmap=True` the file is mapped copy-on-write: pages are read when first touched, and writes
    never reach the file, which must not be changed in place while its tensors live. Mapped tensors
    lie wherever the file puts them; if that is misaligned, they are slower to compute with.
    """
    from strida._interop import formats, source

    if mmap not in (False, True):  # NumPy's second argument is a mode such as "r+"
        raise TypeError(f"load: mmap must be True or False, not {mmap!r}")
    with source.opened(path, mmap) as file:
        return formats.read(file)
