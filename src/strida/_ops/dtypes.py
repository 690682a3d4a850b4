"""Questions about dtypes."""

from __future__ import annotations

from strida._core.dtype import (
    DType,
    bfloat16,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int4,
    real_dtype,
)
from strida._core.promotion import common_dtype, is_castable, promote
from strida._core.spec import WEAK_SPECS, scalar_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._types import DTypeLike, TensorLike

__all__ = [
    "can_cast",
    "complexfloating",
    "finfo",
    "floating",
    "generic",
    "iinfo",
    "inexact",
    "integer",
    "isdtype",
    "issubdtype",
    "number",
    "promote_types",
    "result_type",
    "signedinteger",
    "unsignedinteger",
]

_FLOAT_BITS = {  # of the exponent and of the fraction
    float8_e4m3fn: (4, 3),
    float8_e5m2: (5, 2),
    float16: (5, 10),
    bfloat16: (8, 7),
    float32: (8, 23),
    float64: (11, 52),
}
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def _dtype_of(value: Any) -> DType:
    """The dtype that `value` is, names or has."""
    return DType(value if isinstance(value, (type, DType)) else getattr(value, "dtype", value))


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """The smallest dtype that both can be cast to safely."""
    return promote(DType(type1), DType(type2))


def result_type(*arrays_and_dtypes: TensorLike | DTypeLike) -> DType:
    """The dtype that the arguments promote to. Python scalars bring a kind but no size."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: at least one tensor or dtype is needed")
    return common_dtype(
        WEAK_SPECS.get(type(x)) or scalar_spec(_dtype_of(x)) for x in arrays_and_dtypes
    )


def can_cast(from_: TensorLike | DTypeLike, to: DTypeLike, /, casting: str = "safe") -> bool:
    """Whether the rule `casting` allows the cast.

    "no" and "equiv" allow no change, "safe" one to a dtype that the source promotes to, "same_kind"
    also one to a narrower dtype of the same kind, and "unsafe" any.
    """
    return is_castable(_dtype_of(from_), DType(to), casting)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is of this kind, or of any in a tuple.

    A kind is a dtype, "bool", "signed integer", "unsigned integer", "integral", "real floating",
    "complex floating" or "numeric".
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return DType(dtype) is DType(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: kind must be one of {list(_KINDS)}, not {kind!r}")
    return DType(dtype).kind in _KINDS[kind]


class _Family:
    """A family of dtypes for `issubdtype`. `isinstance` tests a 0-d tensor against one."""

    __module__ = "strida"

    def __init__(self, name: str, kinds: str):
        self._name, self._kinds = name, set(kinds)

    def __instancecheck__(self, value: object) -> bool:
        dtype = getattr(value, "dtype", None)
        return type(dtype) is DType and dtype.kind in self._kinds and dtype.__instancecheck__(value)

    def __reduce__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"strida.{self._name}"


generic = _Family("generic", "biufc")
number = _Family("number", "iufc")
integer = _Family("integer", "iu")
signedinteger = _Family("signedinteger", "i")
unsignedinteger = _Family("unsignedinteger", "u")
inexact = _Family("inexact", "fc")
floating = _Family("floating", "f")
complexfloating = _Family("complexfloating", "c")
_FAMILIES = {
    family._name: family
    for family in (
        generic,
        number,
        integer,
        signedinteger,
        unsignedinteger,
        inexact,
        floating,
        complexfloating,
    )
}


def _family_or_dtype(spec: Any) -> _Family | DType:
    if isinstance(spec, type) and spec.__module__ == "numpy":
        spec = _FAMILIES.get(spec.__name__, spec)
    return spec if isinstance(spec, _Family) else DType(spec)


def issubdtype(arg1: DTypeLike | _Family, arg2: DTypeLike | _Family, /) -> bool:
    """Whether `arg1` is `arg2`, or belongs to a family such as `floating` or `integer`."""
    inner, outer = _family_or_dtype(arg1), _family_or_dtype(arg2)
    if isinstance(outer, DType):
        return inner is outer
    return ({inner.kind} if isinstance(inner, DType) else inner._kinds) <= outer._kinds


class finfo:
    """The limits of a floating dtype, or of a complex dtype's parts, as Python numbers.

    The attributes are NumPy's: `dtype`, `bits`, `min`, `max`, `eps`, `epsneg`, `smallest_normal`
    (also `tiny`), `smallest_subnormal`, `precision`, `resolution`, `nmant`, `nexp`, `minexp` and
    `maxexp`.
    """

    def __init__(self, type: TensorLike | DTypeLike, /):
        self.dtype = real_dtype(_dtype_of(type))
        if self.dtype not in _FLOAT_BITS:
            raise ValueError(f"finfo: {self.dtype} is not a floating dtype; use iinfo")
        self.nexp, self.nmant = _FLOAT_BITS[self.dtype]
        self.bits = 1 + self.nexp + self.nmant
        self.maxexp = 1 << self.nexp - 1
        self.minexp = 2 - self.maxexp
        self.eps: float = 2.0**-self.nmant
        self.epsneg = self.eps / 2
        self.max: float = (2 - self.eps) * 2.0 ** (self.maxexp - 1)
        if self.dtype is float8_e4m3fn:  # it has no infinity, and numbers take that exponent
            self.maxexp, self.max = 9, 448.0
        self.min = -self.max
        self.smallest_normal: float = 2.0**self.minexp
        self.tiny = self.smallest_normal
        self.smallest_subnormal = self.tiny * self.eps
        self.precision = len(str(1 << self.nmant)) - 1
        self.resolution: float = 10.0**-self.precision

    def __repr__(self) -> str:
        return f"finfo(eps={self.eps}, min={self.min}, max={self.max}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype, as the attributes `dtype`, `bits`, `min` and `max`."""

    def __init__(self, type: TensorLike | DTypeLike, /):
        self.dtype = _dtype_of(type)
        if self.dtype.kind not in "iu":
            raise ValueError(f"iinfo: {self.dtype} is not an integer dtype; use finfo")
        self.bits = 4 if self.dtype is int4 else 8 * self.dtype.itemsize
        self.min = -(1 << self.bits - 1) if self.dtype.kind == "i" else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
