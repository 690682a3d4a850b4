"""Reading a tensor's values into Python."""

from __future__ import annotations

from strida._core.conversion import UnconvertibleError, as_operands
from strida._core.recording import recorders
from strida._core.shapes import as_ints
from strida._core.spec import META
from strida._core.trace import plain
from strida._native import ffi, load_lists
from strida._ops import arithmetic
from strida._ops.logic import equal
from strida._ops.reshape import ravel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import ShapeLike


def readable(name: str, x: Tensor, *, exported: bool = False) -> Tensor:
    """The gate for everything that reads memory from Python: `x`, untracked and all in memory.

    Memory that is `exported` to another library must not leave a derivative behind.
    """
    if x._spec.flags & META:
        raise ValueError(f"{name}: a meta tensor has no values")
    return plain(name, x, exported=exported)


def _load(name: str, x: Tensor) -> Any:
    if x._spec.flags or x._storage._trace or recorders:
        x = readable(name, x)
    return load_lists(x._address, x._spec.packed)


def tolist(self: Tensor, /) -> Any:
    """The elements as nested lists of Python numbers."""
    return _load("tolist", self)


def item(self: Tensor, /, *index: ShapeLike) -> Any:
    """The only element as a Python number, or the one at a flat or a full index."""
    if index:
        position = as_ints("item", index[0] if len(index) == 1 else index, "an index")
        if len(position) == 1 and self.ndim != 1:
            position = _unravel(position[0], self)
        if len(position) != self.ndim:
            raise ValueError(f"item: index {position} does not match shape {self.shape}")
        return _load("item", self[position])
    if self._spec.size != 1:
        raise ValueError(f"item: a tensor of shape {self.shape} has more or less than one element")
    value = _load("item", self)
    for _ in self._spec.shape:
        (value,) = value
    return value


def _unravel(flat: int, x: Tensor) -> tuple[int, ...]:
    if not -x.size <= flat < x.size:
        raise IndexError(f"item: index {flat} is out of bounds for size {x.size}")
    position = []
    for size in reversed(x.shape):
        flat, rest = divmod(flat, size)
        position.append(rest)
    return tuple(position[::-1])


def tobytes(self: Tensor, /, order: str = "C") -> bytes:
    """The elements' bytes, in row-major order or, with "F", column-major."""
    flat = ravel(readable("tobytes", self), order)
    return bytes(ffi.buffer(ffi.cast("char *", flat._address), flat.nbytes))


def _scalar(name: str, x: Tensor) -> Any:
    if x._spec.ndim:
        raise TypeError(
            f"{name}: only a 0-d tensor is a number, not one of shape {x.shape}; see item()"
        )
    return _load(name, x)


def to_bool(self: Tensor, /) -> bool:
    """The truth of the only element."""
    if self._spec.size != 1:
        raise ValueError(
            f"bool: the truth value of a tensor of shape {self.shape} is ambiguous; "
            "use any() or all()"
        )
    return bool(item(readable("bool", self)))


def to_int(self: Tensor, /) -> int:
    """`int(x)` of a 0-d tensor."""
    return int(_scalar("int", self))


def to_float(self: Tensor, /) -> float:
    """`float(x)` of a 0-d tensor."""
    return float(_scalar("float", self))


def to_complex(self: Tensor, /) -> complex:
    """`complex(x)` of a 0-d tensor."""
    return complex(_scalar("complex", self))


def to_index(self: Tensor, /) -> int:
    """A 0-d integer tensor as an index."""
    if self._spec.dtype.kind not in "iu":
        raise TypeError(f"index: a {self.dtype} tensor is not an integer")
    return int(_scalar("index", self))


def to_hash(self: Tensor, /) -> int:
    """The hash of a 0-d tensor's value."""
    if self._spec.ndim:
        raise TypeError(f"unhashable type: a tensor of shape {self.shape}")
    value = _load("hash", self)
    return hash(value) if value == value else id(self)  # NaN hashes by identity


def to_rounded(self: Tensor, ndigits: int | None = None, /) -> Any:
    """`round(x)`: a Python integer for a real 0-d tensor without `ndigits`, or else a tensor."""
    if ndigits is None and not self.ndim and self.dtype.kind != "c" and self.device == "cpu":
        return round(_load("round", self))
    return arithmetic.round(self, ndigits or 0)


def contains(self: Tensor, value: Any, /) -> bool:
    """Whether any element equals `value`."""
    try:
        _, wanted = as_operands("in", self, value)
    except UnconvertibleError:
        return False
    return bool(equal(self, wanted).any())
