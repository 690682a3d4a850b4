"""The safetensors format.

A file is a 64-bit length, a JSON object of that length, and data. The object gives each tensor a
dtype, a shape and a range of the data, and the ranges cover the data exactly once. Numbers are
little-endian and tensors row-major, at any alignment.
"""

from __future__ import annotations

import json

from strida._core.dtype import ALL
from strida._core.spec import make_spec
from strida._interop.sink import pieces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._interop.source import Source

MAX_HEADER_BYTES = 100_000_000  # the limit of the format's own reader
_LENGTH_BYTES = 8
MIN_FILE_BYTES = _LENGTH_BYTES + len("{}")
_ALIGNMENT = 64
_METADATA = "__metadata__"

_CODES = {
    "bool": "BOOL",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "complex64": "C64",
}
_DTYPES = {_CODES[dtype.name]: dtype for dtype in ALL if dtype.name in _CODES}


def holds(dtype: DType) -> bool:
    """Whether the format has a name for this dtype."""
    return dtype.name in _CODES


def _check_length(label: str, length: int) -> None:
    if length > MAX_HEADER_BYTES:
        raise ValueError(
            f"{label}: a header of {length:,} bytes is over the limit of {MAX_HEADER_BYTES:,}"
        )


def header_length(opening: bytes) -> int | None:
    """The length that a file claims for its header, if it opens as this format does."""
    if not opening.startswith(b"{", _LENGTH_BYTES):
        return None
    return int.from_bytes(opening[:_LENGTH_BYTES], "little")


def _with_sound_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        key.encode()  # an escape can spell half of a surrogate pair, which is no text
        if key in members:
            raise ValueError(f"the key {key!r:.200} appears twice")
        members[key] = value
    return members


def _read_header(source: Source, length: int) -> dict[str, Any]:
    """The header's entries for tensors."""
    _check_length(source.label, length)
    source.read(_LENGTH_BYTES, "a length")
    text = source.read(length, "its header")
    try:
        header: dict[str, Any] = json.loads(text.decode(), object_pairs_hook=_with_sound_keys)
    except (ValueError, RecursionError) as error:
        raise source.error(f"the header is not valid JSON: {error}") from None
    metadata = header.pop(_METADATA, None)
    if metadata is not None and not (
        isinstance(metadata, dict) and all(isinstance(value, str) for value in metadata.values())
    ):
        raise source.error(f"__metadata__ must map strings to strings, but is {metadata!r:.200}")
    return header


def _are_sizes(value: Any) -> bool:
    return isinstance(value, list) and all(type(n) is int and 0 <= n < 1 << 64 for n in value)


def _parse_entry(label: str, entry: Any) -> tuple[int, Spec]:
    """Where a tensor starts in the data, and its spec."""
    if not isinstance(entry, dict) or not entry.keys() >= {"dtype", "shape", "data_offsets"}:
        raise ValueError(f"{label}: {entry!r:.200} lacks a dtype, a shape or data_offsets")
    code, shape, offsets = entry["dtype"], entry["shape"], entry["data_offsets"]
    if not isinstance(code, str) or code not in _DTYPES:
        raise ValueError(f"{label}: dtype {code!r:.200} is not one of {', '.join(_DTYPES)}")
    if not _are_sizes(shape):
        raise ValueError(f"{label}: shape {shape!r:.200} is not a list of sizes")
    if not _are_sizes(offsets) or len(offsets) != 2:
        raise ValueError(f"{label}: data_offsets {offsets!r:.200} are not a start and an end")
    spec = make_spec(label, _DTYPES[code], tuple(shape))
    if offsets[1] - offsets[0] != spec.nbytes:
        raise ValueError(
            f"{label}: {code} of shape {spec.shape} takes {spec.nbytes:,} bytes, "
            f"but data_offsets are {offsets}"
        )
    return offsets[0], spec


def read(source: Source, length: int) -> dict[str, Tensor]:
    """A file's tensors, in the order of its header. All is checked before any is allocated."""
    entries = {
        name: _parse_entry(f"{source.label}: tensor {name!r:.200}", entry)
        for name, entry in _read_header(source, length).items()
    }
    in_file_order = sorted((start, spec.nbytes, name) for name, (start, spec) in entries.items())
    end = 0
    for start, nbytes, name in in_file_order:
        if start != end:
            fault = "overlaps another" if start < end else "follows a gap"
            raise source.error(f"tensor {name!r:.200} {fault}: it starts at {start:,}, not {end:,}")
        end += nbytes
    source.expect(end, "its tensors")
    end += source.position
    surplus = f"the file goes on after its last tensor, which ends at {end:,} bytes"
    if source.size not in (None, end):
        raise source.error(surplus)
    loaded = {name: source.tensor(entries[name][1]) for _, _, name in in_file_order}
    if source.peek(1):
        raise source.error(surplus)
    return {name: loaded[name] for name in entries}


def encode(
    label: str, tensors: Mapping[str, Tensor], metadata: dict[str, str]
) -> Iterator[bytes | memoryview]:
    """A file's bytes. The header keeps the dict's order; the widest dtypes lead the data.

    The format allows no gaps, so that is the way to align every tensor to its elements.
    """
    if _METADATA in tensors:
        raise ValueError(f"{label}: this format reserves the key {_METADATA!r}; .npz does not")
    in_file_order = sorted(tensors, key=lambda name: -tensors[name].itemsize)
    offsets, end = {}, 0
    for name in in_file_order:
        offsets[name] = [end, end := end + tensors[name].nbytes]
    header: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    for name, x in tensors.items():
        code = _CODES[x.dtype.name]
        header[name] = {"dtype": code, "shape": x.shape, "data_offsets": offsets[name]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-(_LENGTH_BYTES + len(text)) % _ALIGNMENT)
    _check_length(label, len(text))
    yield len(text).to_bytes(_LENGTH_BYTES, "little") + text
    for name in in_file_order:
        yield from pieces(label, tensors[name])
