"""Telling a file's format from its first bytes."""

from __future__ import annotations

from strida._interop import safetensors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._interop.source import Source

_OPENING_BYTES = 512
_CONVERT = "; pickles can run code and are never loaded, so convert it to safetensors"
_SIGNATURES = {
    b"\x93NUMPY": "a NumPy .npy file",
    b"GGUF": "a GGUF file",
    b"\x89HDF": "an HDF5 file",
    b"\x1f\x8b": "compressed with gzip; pass gzip.open(path)",
    b"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the real file",
    **{
        bytes([0x80, protocol]): "a pickle, such as an old PyTorch checkpoint" + _CONVERT
        for protocol in range(2, 6)
    },
}


def _identify_zip(opening: bytes) -> str:
    first_member = opening[30 : 30 + int.from_bytes(opening[26:28], "little")]
    if first_member.endswith(b".npy"):
        return "a NumPy .npz archive"
    if first_member.endswith(b".pkl"):
        return "a PyTorch checkpoint" + _CONVERT
    return "a zip archive"


def _identify(opening: bytes) -> str | None:
    """What a file is, if it is one that people often take for weights."""
    if opening.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _identify_zip(opening)
    text = opening.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<") and (b"<html" in text or b"<!doctype html" in text):
        return "an HTML page, probably saved in place of the download"
    if text.startswith(b"{") and text[1:].lstrip().startswith(b'"') and b"\0" not in text:
        return "JSON text, such as a config or the index of a sharded model"
    return next((what for magic, what in _SIGNATURES.items() if opening.startswith(magic)), None)


def read(source: Source) -> dict[str, Tensor]:
    """The content of a file in any format that can be loaded."""
    if not source.size:
        raise source.error("the file is empty")
    opening = bytes(source.read(0, min(source.size, _OPENING_BYTES)))
    # Safetensors has no signature, and the length that it opens with can spell a short one.
    length = safetensors.header_length(opening)
    if (length is None or length > safetensors.MAX_HEADER_BYTES) and (what := _identify(opening)):
        raise source.error(f"not a safetensors file: it is {what}")
    if length is not None:
        return safetensors.read(source, length)
    if source.size < safetensors.MIN_FILE_BYTES:
        raise source.error(f"truncated, or not a safetensors file: it has only {source.size} bytes")
    raise source.error(f"not a safetensors file: it starts with {opening[:16]!r}")
