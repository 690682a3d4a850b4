"""NumPy's .npy format.

A file is a signature, a version, a length, a Python dict literal of that length, and the data of
one array. The dict gives its dtype, its shape, and whether it is column-major.
"""

from __future__ import annotations

import ast
import re

from strida._core.dtype import ALL
from strida._core.foreign import byte_swapped, over_bytes
from strida._core.primitive import assign
from strida._core.spec import spec_in_order
from strida._interop.sink import pieces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._interop.source import Source

SIGNATURE = b"\x93NUMPY"
ALIGNMENT = 64
_MAX_HEADER_BYTES = 10_000  # NumPy's limit; Python's parser is not safe on long input
_LENGTH_BYTES = {(1, 0): 2, (2, 0): 4, (3, 0): 4}  # by version
_SWAPPED_AT_ONCE = 1 << 15

_DTYPES = {dtype._typestr[1:]: dtype for dtype in ALL if dtype._typestr}
_OTHER_KINDS = {
    "O": "an object array, which is a pickle; pickles can run code and are never loaded",
    "V": "raw bytes, as NumPy saves bfloat16 and float8; only safetensors records those dtypes",
    **dict.fromkeys("SU", "strings, which no dtype holds"),
    **dict.fromkeys("Mm", "dates or durations, which no dtype holds"),
}


def holds(dtype: DType) -> bool:
    """Whether the format has a name for this dtype."""
    return dtype._typestr is not None


def _read_fields(source: Source) -> dict[str, Any]:
    *signature, major, minor = source.read(len(SIGNATURE) + 2, "a signature")
    if bytes(signature) != SIGNATURE:
        raise source.error(f"not a .npy file: it starts with {bytes(signature)!r}")
    if (major, minor) not in _LENGTH_BYTES:
        raise source.error(f".npy version {major}.{minor} is not one of 1.0, 2.0 and 3.0")
    length = int.from_bytes(source.read(_LENGTH_BYTES[major, minor], "a header"), "little")
    if length > _MAX_HEADER_BYTES:
        raise source.error(
            f"a header of {length:,} bytes is over the limit of {_MAX_HEADER_BYTES:,}"
        )
    # Version 3 is UTF-8, but only the names in a structured dtype are ever beyond ASCII.
    text = source.read(length, "its header").decode("latin-1")
    try:
        fields = ast.literal_eval(re.sub(r"(?<=\d)L(?=\s*[,)])", "", text))  # Python 2 wrote 3L
    except (SyntaxError, ValueError, TypeError, ArithmeticError, MemoryError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or fields.keys() != {"descr", "fortran_order", "shape"}:
        raise source.error(
            f"the header is not a dict of descr, fortran_order and shape: {text.strip()!r:.200}"
        )
    return fields


def _parse_dtype(source: Source, descr: Any) -> DType:
    if not isinstance(descr, str):
        raise source.error("it holds a structured array, which no dtype does; save its fields")
    code = descr[1:] if descr.startswith(("<", ">", "=", "|")) else descr
    if code not in _DTYPES:
        what = _OTHER_KINDS.get(code[:1], f"not one of {', '.join(_DTYPES)}")
        raise source.error(f"dtype {descr!r:.200} is {what}")
    return _DTYPES[code]


def read_header(source: Source) -> tuple[Spec, bool]:
    """The spec of the data that follow, and whether they are big-endian."""
    fields = _read_fields(source)
    dtype, shape = _parse_dtype(source, fields["descr"]), fields["shape"]
    if type(shape) is not tuple or not all(type(n) is int and 0 <= n < 1 << 64 for n in shape):
        raise source.error("the header's shape is not a tuple of sizes")
    if type(fields["fortran_order"]) is not bool:
        raise source.error("the header's fortran_order is neither True nor False")
    spec = spec_in_order(source.label, dtype, shape, "F" if fields["fortran_order"] else "C")
    return spec, fields["descr"].startswith(">") and dtype.itemsize > 1


def read(source: Source) -> Tensor:
    """The next array. Nothing beyond it is read, since another may follow."""
    spec, is_swapped = read_header(source)
    x = source.tensor(spec, may_map=not is_swapped)
    if is_swapped:
        flat = over_bytes(source.label, x.storage, spec.dtype, (spec.size,), None, 0)
        for start in range(0, spec.size, _SWAPPED_AT_ONCE):
            part = flat[start : start + _SWAPPED_AT_ONCE]
            assign(part, byte_swapped(source.label, part))
    return x


def encode(label: str, x: Tensor) -> Iterator[bytes | memoryview]:
    """A file's bytes. Version 1.0 has room for any shape."""
    is_fortran = x.flags.f_contiguous and not x.flags.c_contiguous
    text = f"{{'descr': '{x.dtype._typestr}', 'fortran_order': {is_fortran}, 'shape': {x.shape}, }}"
    opening = SIGNATURE + b"\1\0"
    text += " " * (-(len(opening) + 2 + len(text) + 1) % ALIGNMENT) + "\n"
    yield opening + len(text).to_bytes(2, "little") + text.encode()
    yield from pieces(label, x.permute(*reversed(range(x.ndim))) if is_fortran else x)
