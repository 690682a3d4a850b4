"""NumPy's .npz format: a zip archive with a .npy file for each array, stored or deflated."""

from __future__ import annotations

import os
import struct
import zipfile
import zlib
from contextlib import contextmanager

from strida._interop import npy
from strida._interop.source import Source
from strida._interop.streams import seeks_freely

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

    from strida._core.tensor import Tensor

_SUFFIX = ".npy"
_MAX_NAME_BYTES = 0xFFFF
_MAX_DEFLATION = 1032  # two bits can stand for 258 bytes
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of a name and of extra fields
_DIRECTORY_ENTRY = b"PK\1\2"
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HHH")  # its tag, its length, and the alignment that it gives
_PADDING_TAG = 0xD935


@contextmanager
def _reporting(source: Source) -> Iterator[None]:
    """Gives the many errors of `zipfile` one class, and the file's name."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, UnicodeError) as error:
        raise source.error(f"the archive is truncated or damaged: {error}") from None


def _check_member(source: Source, member: zipfile.ZipInfo, end: int) -> None:
    """Checks the directory's entry for a member, whose data must be over by `end`."""
    name, stored, size = f"{member.filename!r:.200}", member.compress_size, member.file_size
    if _DIRECTORY_ENTRY in member.comment:  # which zipfile would drop in silence
        raise zipfile.BadZipFile(f"the entry of member {name} runs into the next")
    if member.flag_bits & 1:
        raise source.error(f"member {name} is encrypted")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise source.error(
            f"member {name} has compression method {member.compress_type}, "
            "but those of a .npz file are stored or deflated"
        )
    if member.header_offset + _LOCAL_HEADER.size + stored > end:
        raise source.error(f"member {name} claims {stored:,} bytes, more than it has room for")
    if size > stored * _MAX_DEFLATION if member.compress_type else size != stored:
        raise source.error(f"member {name} claims {size:,} bytes, which its {stored:,} cannot give")


def _members(source: Source, archive: zipfile.ZipFile, start: int) -> dict[str, zipfile.ZipInfo]:
    """The members by key, once the directory is found sound."""
    members: dict[str, zipfile.ZipInfo] = {}
    for member in archive.infolist():
        key = member.filename.removesuffix(_SUFFIX)
        if member.filename.endswith("/") and not member.file_size:
            continue
        if key == member.filename:
            raise source.error(f"a zip archive, but its member {key!r:.200} is not a .npy file")
        if members.setdefault(key, member) is not member:
            raise source.error(f"the key {key!r:.200} appears twice")
    end = archive.start_dir
    for member in sorted(archive.infolist(), key=lambda member: -member.header_offset):
        _check_member(source, member, end)
        end = member.header_offset
    if end != start:
        raise zipfile.BadZipFile("its directory is of another one")
    return members


@contextmanager
def _opened(
    source: Source, archive: zipfile.ZipFile, member: zipfile.ZipInfo, start: int
) -> Iterator[Source]:
    label = f"{source.label}: member {member.filename!r:.200}"
    with archive.open(member) as file:  # which checks the local header
        if member.compress_type:
            yield Source(label, file)
            return
        source.file.seek(member.header_offset)
        lengths = _LOCAL_HEADER.unpack(source.file.read(_LOCAL_HEADER.size))
        data = source.file.seek(sum(lengths), os.SEEK_CUR)
        if data + member.file_size > archive.start_dir:
            raise zipfile.BadZipFile(f"member {member.filename!r:.200} runs into the directory")
        if source.mapping is None:
            yield Source(label, file, member.file_size)
        else:
            yield Source(label, source.file, member.file_size, source.mapping[data - start :])


def _read_archive(source: Source, start: int) -> dict[str, Tensor]:
    with _reporting(source), zipfile.ZipFile(source.file) as archive:
        members, tensors = _members(source, archive, start), {}
        for member in members.values():
            with _opened(source, archive, member, start) as part:
                described = npy.read_header(part)[0].nbytes + part.position
                if described != member.file_size:
                    raise part.error(
                        f"it has {member.file_size:,} bytes, but its header describes {described:,}"
                    )
        for key, member in members.items():
            with _opened(source, archive, member, start) as part:
                tensors[key] = npy.read(part)
        return tensors


def read(source: Source) -> dict[str, Tensor]:
    """An archive's tensors, in its order. All headers are checked before any is allocated."""
    if seeks_freely(source.file) and source.size is not None:
        return _read_archive(source, source.file.seek(0, os.SEEK_END) - source.size)
    import tempfile

    with tempfile.SpooledTemporaryFile(1 << 24) as copy:  # since the directory comes last
        while chunk := source.peek(1 << 20):
            copy.write(source.read(len(chunk), "an archive"))
        return _read_archive(Source(source.label, copy), 0)


def check_key(label: str, key: str) -> None:
    """Raises unless a member's name can spell this key."""
    if "\0" in key or len((key + _SUFFIX).encode()) > _MAX_NAME_BYTES:
        raise ValueError(
            f"{label}: a .npz file cannot hold a key with a null character or of more than "
            f"{_MAX_NAME_BYTES - len(_SUFFIX):,} bytes, but .safetensors can"
        )


def _aligning_field(position: int, name: str) -> bytes:
    """An extra field that aligns the data of a member at `position`, for those who map it."""
    taken = _LOCAL_HEADER.size + len(name.encode()) + _PADDING_FIELD.size + _ZIP64_FIELD_BYTES
    padding = -(position + taken) % npy.ALIGNMENT
    return _PADDING_FIELD.pack(_PADDING_TAG, 2 + padding, npy.ALIGNMENT) + bytes(padding)


def write(label: str, sink: Any, tensors: Mapping[str, Tensor], compressed: bool) -> None:
    """Writes an archive. It has no dates, so the same tensors give the same bytes."""
    with zipfile.ZipFile(sink, "w") as archive:
        for key, x in tensors.items():
            member = zipfile.ZipInfo(key + _SUFFIX)
            if compressed:
                member.compress_type = zipfile.ZIP_DEFLATED
            else:
                member.extra = _aligning_field(archive.start_dir, member.filename)
            with archive.open(member, "w", force_zip64=True) as file:
                for piece in npy.encode(label, x):
                    file.write(piece)
