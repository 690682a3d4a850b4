"""Telling a file's format from its first bytes."""

from __future__ import annotations

from strida._interop import npy, safetensors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._interop.source import Source

_OPENING_BYTES = 512
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_UNKNOWN = "not a .npy, .npz or safetensors file"
_CONVERT = "; pickles can run code and are never loaded, so convert it to safetensors"
_SIGNATURES = {
    b"GGUF": "a GGUF file",
    b"\x89HDF": "an HDF5 file",
    b"\x1f\x8b": "compressed with gzip; pass gzip.open(path)",
    b"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the real file",
    **{
        bytes([0x80, protocol]): "a pickle, such as an old PyTorch checkpoint" + _CONVERT
        for protocol in range(2, 6)
    },
}


class NoDataError(EOFError, ValueError):
    """A bad file like any other, and NumPy's sign that a stream of arrays is over."""


def _identify(opening: bytes) -> str | None:
    """What a file is, if it is one that people often take for weights."""
    if opening.startswith(_ZIP):
        first_member = opening[30 : 30 + int.from_bytes(opening[26:28], "little")]
        return "a PyTorch checkpoint" + _CONVERT if first_member.endswith(b".pkl") else None
    text = opening.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"<") and (b"<html" in text or b"<!doctype html" in text):
        return "an HTML page, probably saved in place of the download"
    if text.startswith(b"{") and text[1:].lstrip().startswith(b'"') and b"\0" not in text:
        return "JSON text, such as a config or the index of a sharded model"
    return next((what for magic, what in _SIGNATURES.items() if opening.startswith(magic)), None)


def read(source: Source) -> Tensor | dict[str, Tensor]:
    """The content of a file in any format that can be loaded."""
    # Looking further ahead could take bytes of the next array in a stream.
    if source.peek(len(npy.SIGNATURE)) == npy.SIGNATURE:
        return npy.read(source)
    opening = source.peek(_OPENING_BYTES)
    if not opening:
        raise NoDataError(f"{source.label}: the file is empty, or has been read to its end")
    # Safetensors has no signature, and the length that it opens with can spell a short one.
    length = safetensors.header_length(opening)
    if length is None or length > safetensors.MAX_HEADER_BYTES:
        if what := _identify(opening):
            raise source.error(f"{_UNKNOWN}: it is {what}")
        if opening.startswith(_ZIP):
            from strida._interop import npz  # since zipfile is slow to import

            return npz.read(source)
    if length is not None:
        return safetensors.read(source, length)
    if len(opening) < safetensors.MIN_FILE_BYTES:
        raise source.error(f"truncated, or {_UNKNOWN}: it has only {len(opening)} bytes")
    raise source.error(f"{_UNKNOWN}: it starts with {opening[:16]!r}")
