"""The extension module. `ffi` and `lib` come from csrc/strida.h, the rest from csrc/python/."""

from typing import Any, final

ffi: Any
lib: Any

@final
class Storage:
    """The memory behind a tensor and its views."""

    @property
    def nbytes(self) -> int: ...
    @property
    def _address(self) -> int: ...
    @property
    def _readonly(self) -> bool: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

def allocate(nbytes: int, /) -> Storage:
    """Uninitialised memory from the pool."""

def foreign_storage(address: int, nbytes: int, readonly: bool, owner: object, /) -> Storage:
    """Memory that lives as long as `owner` does. Address 0 stands for the meta device."""

def buffer_storage(exporter: object, low: int, high: int, /) -> Storage:
    """Bytes [low, high) from the first element of a buffer. The caller checks the range."""

def store_scalar(value: complex, dtype_code: int, /) -> Storage:
    """One element. An integer out of range, or a complex number for a real dtype, raises."""

def survey_lists(nested: object, /) -> tuple[tuple[int, ...], int]:
    """The shape of nested lists and tuples, and a bit for each kind of leaf."""

def store_lists(address: int, packed_layout: bytes, nested: object, /) -> None:
    """Writes nested lists of numbers to memory."""

def load_lists(address: int, packed_layout: bytes, /) -> Any:
    """Reads memory as nested lists, or as one number."""

def literal_key(value: object, /) -> bytes | None:
    """A cache key for integers, booleans, None, `...` and slices, tuples and lists of them.

    Anything else, or anything long, gives None.
    """
