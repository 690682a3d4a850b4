"""NumPy 2's promotion and casting rules, and the default dtype."""

from __future__ import annotations

from strida._core.cache import clear_caches
from strida._core.dtype import (
    FOR_STORAGE,
    DType,
    bfloat16,
    complex128,
    float32,
    float64,
    real_dtype,
    sized,
)
from strida._core.recording import give_up_recording
from strida._core.spec import WEAK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from strida._core.spec import Spec
    from strida._types import DTypeLike

_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_KIND_ORDER = "buifc"  # a "same_kind" cast never goes back in this

_default_float = float64


def get_default_dtype() -> DType:
    """The dtype that Python floats and creation functions give."""
    return _default_float


def set_default_dtype(dtype: DTypeLike) -> None:
    """Sets the dtype that Python floats and creation functions give, for all threads."""
    global _default_float
    chosen = DType(dtype)
    if chosen.kind != "f" or chosen in FOR_STORAGE:
        raise TypeError(f"set_default_dtype: {chosen} is not a real floating dtype to compute in")
    _default_float = chosen
    give_up_recording()
    clear_caches()


def default_for(kind: str) -> DType:
    """The dtype of a Python number of this kind, with nothing else to go by."""
    if kind == "c":
        return complex_dtype(_default_float)
    return _default_float if kind == "f" else sized(kind, 1 if kind == "b" else 8)


def complex_dtype(dtype: DType) -> DType:
    """The smallest complex dtype that holds a floating dtype."""
    return sized("c", 2 * max(4, real_dtype(dtype).itemsize))


def float_dtype(dtype: DType) -> DType:
    """The smallest floating dtype that NumPy deems safe for `dtype`."""
    return dtype if dtype.kind in "fc" else sized("f", min(8, 2 * dtype.itemsize))


def promote(a: DType, b: DType) -> DType:
    """The smallest dtype that both can be cast to safely."""
    if _KIND_ORDER.index(a.kind) > _KIND_ORDER.index(b.kind):
        a, b = b, a
    if a is b:
        return b
    if a in FOR_STORAGE or b in FOR_STORAGE:
        raise TypeError(f"{a} and {b} have no common dtype: storage dtypes need an astype first")
    if a.kind == "b":
        return b
    if a.kind == b.kind:
        if a.itemsize == b.itemsize:  # the two 16-bit floats
            return float32
        return a if a.itemsize > b.itemsize else b
    if b.kind == "i":
        return float64 if a.itemsize == 8 else sized("i", max(2 * a.itemsize, b.itemsize))
    if b.kind == "c":
        return complex128 if float_dtype(a) is float64 else b
    return b if b is bfloat16 and a.itemsize == 1 else promote(float_dtype(a), b)


def promote_all(dtypes: Iterable[DType]) -> DType:
    """`promote` over at least one dtype. The highest kinds go first, so any order will do."""
    result, *others = sorted(dtypes, key=lambda dtype: -_CATEGORY[dtype.kind])
    for dtype in others:
        result = promote(result, dtype)
    return result


def common_dtype(specs: Iterable[Spec]) -> DType:
    """The dtype that operands meet in. Python scalars are weak: they bring a kind but no size."""
    strong, weak = set(), "b"
    for spec in specs:
        if not spec.flags & WEAK:
            strong.add(spec.dtype)
        elif _CATEGORY[spec.dtype.kind] > _CATEGORY[weak]:
            weak = spec.dtype.kind
    if not strong:
        return default_for(weak)
    dtype = strong.pop() if len(strong) == 1 else promote_all(strong)
    if _CATEGORY[weak] <= _CATEGORY[dtype.kind]:
        return dtype
    return complex_dtype(dtype) if dtype.kind == "f" else default_for(weak)


def is_castable(source: DType, target: DType, casting: str) -> bool:
    """Whether NumPy's rule `casting` allows the cast."""
    if casting == "same_kind":
        return _KIND_ORDER.index(source.kind) <= _KIND_ORDER.index(target.kind)
    if casting == "safe" and (source in FOR_STORAGE or target in FOR_STORAGE):
        holder = sized("i", 1) if source.kind == "i" else sized("f", 2)  # of all its values
        widens = source in FOR_STORAGE and target not in FOR_STORAGE
        exact = widens and (target is bfloat16 or is_castable(holder, target, casting))
        return exact or source is target or source.kind == "b"
    if casting == "safe":
        return promote(source, target) is target
    if casting not in ("no", "equiv", "unsafe"):
        raise ValueError(
            f"casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', not {casting!r}"
        )
    return casting == "unsafe" or source is target


def check_cast(name: str, source: DType, target: DType, casting: str = "same_kind") -> None:
    """Raises unless `is_castable`."""
    if not is_castable(source, target, casting):
        raise TypeError(f"{name}: cannot cast {source} to {target} under the rule {casting!r}")


def check_computable(name: str, specs: Iterable[Spec]) -> None:
    """Raises if an operand has a dtype that is for storage only."""
    for spec in specs:
        if spec.dtype in FOR_STORAGE:
            raise TypeError(f"{name}: {spec.dtype} is for storage; use astype or dequantize first")
