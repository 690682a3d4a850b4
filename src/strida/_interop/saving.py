"""Choosing the format of a save, and checking all that it must hold before a byte is written."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import nullcontext

from strida._core.conversion import as_tensor
from strida._interop import npy, safetensors
from strida._interop.sink import Sink, created
from strida._interop.streams import as_path, file_name
from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from contextlib import AbstractContextManager
    from typing import Any

    from strida._core.tensor import Tensor

_NPY, _NPZ, _SAFETENSORS = ".npy", ".npz", ".safetensors"
_HOLDS = {_NPY: npy.holds, _NPZ: npy.holds, _SAFETENSORS: safetensors.holds}


class _Target:
    """A path or an open file, and the suffix of a format if its name has one."""

    def __init__(self, name: str, file: Any):
        self._name, self._file = name, file
        self.path = as_path(name, file, "write")
        lowered = self.label.lower()
        self.suffix = next((suffix for suffix in _HOLDS if lowered.endswith(suffix)), "")

    @property
    def label(self) -> str:
        return f"{self._name}: {file_name(self._file) if self.path is None else self.path}"

    def choose(self, suffix: str) -> None:
        """Takes a format that the name does not say, and adds it to a path."""
        self.suffix = suffix
        if self.path is not None:
            self.path += suffix

    def open(self) -> AbstractContextManager[Sink]:
        return nullcontext(Sink(self._file)) if self.path is None else created(self.path)

    def write(self, pieces: Iterable[bytes | memoryview]) -> None:
        with self.open() as sink:
            for piece in pieces:
                sink.write(piece)


def _checked_tensor(label: str, value: Any, suffix: str) -> Tensor:
    x = as_tensor(label, value)
    if not _HOLDS[suffix](x.dtype):
        others = " or ".join(other for other, holds in _HOLDS.items() if holds(x.dtype))
        way = f"{others} can" if others else "nor can another format; use astype(int8)"
        raise TypeError(f"{label}: a {suffix} file cannot hold {x.dtype}; {way}")
    readable(label, x[:0] if x.ndim else x)  # the gate, without making a padded view dense
    return x


def _check_text(label: str, text: Any, what: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{label}: {what} must be a string, not {text!r:.200}")
    try:
        text.encode()
    except UnicodeError:
        raise ValueError(f"{label}: {what} must be valid Unicode, not {text!r:.200}") from None


def _checked_tensors(target: _Target, values: Mapping[Any, Any]) -> dict[str, Tensor]:
    tensors, label = {}, target.label
    for key, value in values.items():
        _check_text(label, key, "a key")
        tensors[key] = _checked_tensor(f"{label}: tensor {key!r:.200}", value, target.suffix)
    return tensors


def _checked_metadata(target: _Target, metadata: Any) -> dict[str, str]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise TypeError(f"{target.label}: metadata must be a dict, not {metadata!r:.200}")
    if metadata and target.suffix != _SAFETENSORS:
        raise ValueError(
            f"{target.label}: a {target.suffix} file cannot hold metadata; {_SAFETENSORS} can"
        )
    for key, value in metadata.items():
        _check_text(target.label, key, "a key of metadata")
        _check_text(target.label, value, f"metadata {key!r:.200}")
    return dict(metadata)


def _save_archive(target: _Target, values: Mapping[Any, Any], compressed: bool) -> None:
    from strida._interop import npz  # since zipfile is slow to import

    tensors = _checked_tensors(target, values)
    for key in tensors:
        npz.check_key(f"{target.label}: tensor {key!r:.200}", key)
    with target.open() as sink:
        npz.write(target.label, sink, tensors, compressed)


def _default_suffix(target: _Target, is_dict: bool) -> str:
    if not is_dict:
        return _NPY
    if target.path is None:
        return _SAFETENSORS  # savez gives the other
    if suffix := os.path.splitext(target.path)[1]:
        raise ValueError(
            f"{target.label}: a dict needs the suffix {_SAFETENSORS} or {_NPZ}, not {suffix}"
        )
    return _NPZ


def save(file: Any, content: Any, metadata: Any) -> None:
    """Writes a tensor or a dict in the format that the file's name says."""
    target, is_dict = _Target("save", file), isinstance(content, Mapping)
    if not target.suffix:
        target.choose(_default_suffix(target, is_dict))
    metadata, label = _checked_metadata(target, metadata), target.label
    if target.suffix == _NPZ:
        _save_archive(target, content if is_dict else {"arr_0": content}, compressed=False)
    elif target.suffix == _SAFETENSORS:
        if not is_dict:
            raise TypeError(f"{label}: tensors in this format have names; pass a dict, or use .npy")
        tensors = _checked_tensors(target, content)
        target.write(safetensors.encode(label, tensors, metadata))
    elif is_dict:
        raise TypeError(f"{label}: a .npy file holds one tensor; .npz and .safetensors hold a dict")
    else:
        target.write(npy.encode(label, _checked_tensor(label, content, _NPY)))


def savez(
    name: str, file: Any, unnamed: Sequence[Any], named: dict[str, Any], compressed: bool
) -> None:
    """Writes a .npz archive, with NumPy's keys and in its order."""
    target, values = _Target(name, file), dict(named)
    if target.suffix != _NPZ:
        target.choose(_NPZ)
    for number, value in enumerate(unnamed):
        if (key := f"arr_{number}") in values:
            raise ValueError(f"{target.label}: the keyword {key} is the key of an unnamed tensor")
        values[key] = value
    _save_archive(target, values, compressed)
