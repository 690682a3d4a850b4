"""Tensors in files. The formats load on first use."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from os import PathLike
    from typing import IO, Any, Literal

    from strida._types import TensorLike

    FileLike = str | bytes | PathLike[str] | PathLike[bytes] | IO[bytes]

__all__ = ["load", "save", "savez", "savez_compressed"]


def load(
    path: FileLike,
    mmap: bool | Literal["r", "c"] | None = False,
    *,
    mmap_mode: Literal["r", "c"] | None = None,
    allow_pickle: bool = False,
) -> Any:
    """The tensor of a .npy file, or the dict of a .npz or safetensors file, told by its content.

    `path` may be an open binary file; it is read from its position on and left open. A damaged
    file or another format raises a `ValueError` before any large allocation. Nothing is ever
    unpickled, so an object array raises one too, even with NumPy's `allow_pickle=True`.

    With `mmap=True` the file is mapped copy-on-write: pages are read when first touched, and writes
    never reach the file, which must not be changed in place while its tensors live. Compressed and
    big-endian data are read instead. NumPy's `mmap_mode="c"` is the same, and "r" is read-only.
    """
    from strida._interop import formats, source

    if mmap_mode is None and (mmap is None or isinstance(mmap, str)):  # NumPy's second argument
        mmap_mode = mmap
        mmap = False
    if getattr(mmap, "ndim", 0) or mmap not in (False, True):
        raise TypeError(f"load: mmap must be True or False, not {mmap!r}")
    if mmap_mode not in (None, "r", "c"):
        raise ValueError(
            f"load: mmap_mode must be 'r' or 'c', not {mmap_mode!r}: writes never reach the file"
        )
    with source.opened(path, mmap_mode or ("c" if mmap else None)) as file:
        return formats.read(file)


def save(
    path: FileLike,
    tensor_or_dict: TensorLike | Mapping[str, TensorLike],
    metadata: Mapping[str, str] | None = None,
    *,
    allow_pickle: bool = False,
) -> None:
    """Writes a tensor to a .npy file, or a dict of them to a .npz or .safetensors file, by suffix.

    With no suffix, a path gets ".npy" for a tensor and ".npz" for a dict, and an open binary file
    gets .npy or safetensors. Only safetensors holds `metadata`, which maps strings to strings.
    A path is replaced atomically: if the save fails, the old file is whole. Nothing is ever
    pickled, even with NumPy's `allow_pickle=True`.
    """
    from strida._interop import saving

    saving.save(path, tensor_or_dict, metadata)


def savez(
    file: FileLike, *args: TensorLike, allow_pickle: bool = False, **kwds: TensorLike
) -> None:
    """Writes a .npz file, as `save` does. Tensors without a keyword are "arr_0", "arr_1" and so on.

    A path gets the suffix ".npz" unless it has it.
    """
    from strida._interop import saving

    saving.savez("savez", file, args, kwds, compressed=False)


def savez_compressed(
    file: FileLike, *args: TensorLike, allow_pickle: bool = False, **kwds: TensorLike
) -> None:
    """`savez`, with each tensor deflated."""
    from strida._interop import saving

    saving.savez("savez_compressed", file, args, kwds, compressed=True)
