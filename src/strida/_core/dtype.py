"""The table of dtypes."""

from __future__ import annotations

import sys

from strida._native import lib

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike

_by_name: dict[str, DType] = {}
_by_python_type: dict[type, str] = {
    bool: "bool",
    int: "int64",
    float: "float64",
    complex: "complex128",
}


class DType:
    """The type of a tensor's elements. `dtype(spec)` finds one; calling one converts a value.

    `spec` is a dtype, a name such as "float32" or "f4", a Python number type, or a NumPy type.
    """

    __slots__ = {
        "_code": "Its value in C's enum sd_dtype.",
        "_typestr": "Its spelling in the array interface, if it has one.",
        "c_type": "The C type that stores an element.",
        "itemsize": "The bytes of one element.",
        "kind": 'NumPy\'s letter for the kind: "b", "i", "u", "f" or "c".',
        "name": 'The name, such as "float32".',
    }

    name: str
    kind: str
    itemsize: int
    c_type: str
    _code: int
    _typestr: str | None

    def __new__(cls, spec: DTypeLike) -> DType:
        """Finds the dtype that `spec` names."""
        if type(spec) is DType:
            return spec
        found = _lookup(spec)
        if found is None and isinstance(spec, int):  # as from `zeros(2, 3)`
            raise TypeError(f"dtype: {spec} is not a dtype; give a shape as one tuple, like (2, 3)")
        if found is None:
            raise TypeError(f"dtype: {spec!r} is not one of {', '.join(d.name for d in ALL)}")
        return found

    def __call__(self, value: TensorLike = 0) -> Tensor:
        """A new tensor of this dtype that holds `value`."""
        from strida._core.conversion import convert  # which is built on this module

        return convert(self.name, value, self, copy=True)

    @property
    def dtype(self) -> Any:
        """NumPy's dtype, if NumPy is loaded. Through this, NumPy takes a dtype of strida's."""
        numpy = sys.modules.get("numpy")
        if numpy is None:
            raise AttributeError(f"{self!r} has a counterpart in NumPy only once that is imported")
        if self._typestr is not None:
            return numpy.dtype(self._typestr)
        try:
            import ml_dtypes
        except ImportError:
            raise AttributeError(
                f"NumPy has no {self}; install ml_dtypes, or use astype(float32)"
            ) from None
        return numpy.dtype(getattr(ml_dtypes, self.name))

    @property
    def type(self) -> Any:
        """NumPy's scalar type, if NumPy is loaded."""
        return self.dtype.type

    @property
    def hasobject(self) -> bool:
        """False: no dtype holds Python objects."""
        return False

    def __instancecheck__(self, value: object) -> bool:
        """A 0-d tensor stands for a scalar of its dtype."""
        return getattr(value, "ndim", None) == 0 and getattr(value, "dtype", None) is self

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is not DType and self is _lookup(other))

    __hash__ = object.__hash__

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a dtype cannot be changed")

    def __reduce__(self) -> tuple[builtins.type[DType], tuple[str]]:
        return DType, (self.name,)

    def __repr__(self) -> str:
        return f"strida.{self.name}"

    def __str__(self) -> str:
        return self.name


# Pickles name the class by its public spelling, which never moves.
DType.__module__, DType.__name__, DType.__qualname__ = "strida", "dtype", "dtype"


def _lookup(spec: object) -> DType | None:
    if isinstance(spec, str):
        return _by_name.get(spec)
    if isinstance(spec, type):
        from_numpy = spec.__module__ in ("numpy", "ml_dtypes")
        return _by_name.get(spec.__name__ if from_numpy else _by_python_type.get(spec, ""))
    if getattr(spec, "isnative", False):  # a NumPy dtype
        return _by_name.get(getattr(spec, "name", ""))
    return None


def _define(
    name: str, kind: str, itemsize: int, c_type: str, *aliases: str, standard: bool = True
) -> DType:
    """`standard` says that NumPy has the dtype, and so that its kind and size name it."""
    dtype = object.__new__(DType)
    short = f"{kind}{itemsize}"
    fields = {
        "name": name,
        "kind": kind,
        "itemsize": itemsize,
        "c_type": c_type,
        "_code": getattr(lib, "SD_boolean" if kind == "b" else f"SD_{name}"),
        "_typestr": ("|" if itemsize == 1 else "<") + short if standard else None,
    }
    for field, value in fields.items():
        object.__setattr__(dtype, field, value)
    spellings = [order + short for order in ("", "<", "=", "|")] if standard else []
    _by_name.update(dict.fromkeys((name, *aliases, *spellings), dtype))
    return dtype


bool_: DType = _define("bool", "b", 1, "bool", "?", "bool_")
int8: DType = _define("int8", "i", 1, "int8_t", "b", "byte")
int16: DType = _define("int16", "i", 2, "int16_t", "h", "short")
int32: DType = _define("int32", "i", 4, "int32_t", "i", "intc")
int64: DType = _define(
    "int64", "i", 8, "int64_t", "l", "q", "n", "int", "int_", "intp", "long", "longlong"
)
uint8: DType = _define("uint8", "u", 1, "uint8_t", "B", "ubyte")
uint16: DType = _define("uint16", "u", 2, "uint16_t", "H", "ushort")
uint32: DType = _define("uint32", "u", 4, "uint32_t", "I", "uintc")
uint64: DType = _define(
    "uint64", "u", 8, "uint64_t", "L", "Q", "N", "uint", "uintp", "ulong", "ulonglong"
)
float16: DType = _define("float16", "f", 2, "_Float16", "e", "half")
bfloat16: DType = _define("bfloat16", "f", 2, "__bf16", standard=False)
float32: DType = _define("float32", "f", 4, "float", "f", "single")
float64: DType = _define("float64", "f", 8, "double", "d", "float", "double")
complex64: DType = _define("complex64", "c", 8, "float _Complex", "F", "csingle")
complex128: DType = _define("complex128", "c", 16, "double _Complex", "D", "complex", "cdouble")
float8_e4m3fn: DType = _define("float8_e4m3fn", "f", 1, "uint8_t", "float8", standard=False)
float8_e5m2: DType = _define("float8_e5m2", "f", 1, "uint8_t", standard=False)
int4: DType = _define("int4", "i", 1, "int8_t", standard=False)

ALL = tuple(dict.fromkeys(_by_name.values()))
FOR_STORAGE = frozenset((float8_e4m3fn, float8_e5m2, int4))  # cast and moved, never computed in


def sized(kind: str, itemsize: int) -> DType:
    """NumPy's dtype of this kind and size."""
    return _by_name[f"{kind}{itemsize}"]


def real_dtype(dtype: DType) -> DType:
    """The dtype of a complex dtype's parts, and any other dtype itself."""
    return sized("f", dtype.itemsize // 2) if dtype.kind == "c" else dtype


def work_dtype(dtype: DType) -> DType:
    """The dtype that kernels compute `dtype` in."""
    return float32 if dtype is float16 or dtype is bfloat16 else dtype
