"""Looking values up in sorted vectors, in the order that `sort` gives."""

from __future__ import annotations

from strida._core.conversion import as_operands, as_tensor, as_tensors, convert
from strida._core.dtype import bool_, float64, int64
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable, common_dtype, promote
from strida._core.rule import Rule
from strida._core.spec import WEAK, make_spec, scalar_spec
from strida._core.tensor import Tensor
from strida._ops.logic import logical_and, logical_not
from strida._ops.reshape import ravel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.rule import BatchedCall
    from strida._core.spec import Spec
    from strida._types import TensorLike

__all__ = ["digitize", "isin", "searchsorted"]

_KERNELS = {name: Kernel(name) for name in ("searchsorted", "digitize", "isin")}


def _bad_sorter(operands: Sequence[Tensor]) -> Exception:
    return ValueError(f"searchsorted: sorter has an index outside [0, {operands[0].shape[-1]})")


def _bad_bins(operands: Sequence[Tensor]) -> Exception:
    return ValueError(f"digitize: bins must increase or decrease monotonically: {operands[0]}")


def _compared_in(vector: Spec, values: Spec) -> DType:
    """A Python float must not round a vector of integers to a narrow default dtype."""
    dtype = common_dtype((vector, values))
    return promote(dtype, vector.dtype) if values.flags & WEAK else dtype


def _plan_search(
    name: str, specs: Sequence[Spec], out: Spec | None, flag: bool, batch_axes: int = 0
) -> Plan:
    """The operands are the vector, the values and perhaps a sorter, with the same batch axes."""
    check_computable(name, specs)
    vector, values, *sorter = specs
    if vector.ndim != 1 + batch_axes:
        raise ValueError(f"{name}: can only search one axis, not shape {vector.shape}")
    if sorter and sorter[0].shape != vector.shape:
        raise ValueError(f"{name}: sorter has shape {sorter[0].shape}, not {vector.shape}")
    dtype = _compared_in(vector, values)
    if name == "digitize" and dtype.kind == "c":
        raise TypeError(f"{name}: not defined for {values.dtype}, {vector.dtype}")
    if values.flags & WEAK:
        values = scalar_spec(dtype)
    result = make_spec(name, bool_ if name == "isin" else int64, values.shape)
    launch = Launch(name, _KERNELS[name], (result, vector, values, *sorter), dtype._code, int(flag))
    explain = _bad_sorter if sorter else _bad_bins if name == "digitize" else None
    return Plan(result, launch, (dtype,) * len(specs), explain)


def _search(name: str, spell: Callable[..., Any]) -> Primitive:
    """A search of one vector. Under vmap a second primitive may search one for each example."""

    def batch(call: BatchedCall) -> Tensor:
        vector, values, *_ = call.operands
        if call.primitive is not of_each and not any(call.batched[::2]):
            return call.primitive(call.operands, call.params)
        if not isinstance(values, Tensor):
            values = convert(name, values, _compared_in(*call.examples[:2]))
        if not call.batched[1]:
            call.operands = [vector, values.to_device(vector.device), *call.operands[2:]]
        operands = [call.operand(number, repeat=True) for number in range(len(call.operands))]
        return of_each(operands, (call.params[0], call.examples[0].ndim))

    of_each = Primitive(name, _plan_search, listed=False, rule=Rule(batch))
    return Primitive(name, _plan_search, spell=spell, rule=of_each.rule)


def _spell_searchsorted(kernel: Callable[..., Any], operands: Sequence[Tensor], right: bool) -> Any:
    vector, values, sorter = (*operands, None)[:3]
    return kernel(vector, values, side="right" if right else "left", sorter=sorter)


_searchsorted = _search("searchsorted", _spell_searchsorted)
_digitize = _search("digitize", lambda kernel, pair, after: kernel(*pair[::-1], right=not after))
_isin = _search("isin", lambda kernel, pair, invert: kernel(*pair[::-1], invert=invert))


def _one_of(name: str, x2: TensorLike | None, keyword: str, other: TensorLike | None) -> Any:
    if (x2 is None) == (other is None):
        raise TypeError(f"{name}: pass either a second operand or {keyword}")
    return other if x2 is None else x2


def searchsorted(
    x1: TensorLike,
    x2: TensorLike | None = None,
    /,
    side: str = "left",
    sorter: TensorLike | None = None,
    *,
    v: TensorLike | None = None,
) -> Tensor:
    """For each of `x2`, where to insert it in the ascending vector `x1` to keep that sorted.

    Among equal elements that is the leftmost or the rightmost place, as `side` says. `sorter`
    holds the indices that sort `x1`, if it is not sorted itself. `v` is NumPy's name for `x2`.
    """
    name = "searchsorted"
    if x2 is None or v is not None:
        x2 = _one_of(name, x2, "v", v)
    if side not in ("left", "right"):
        raise ValueError(f"{name}: side must be 'left' or 'right', not {side!r}")
    operands: list[Any] = [x1, x2] if sorter is None else [x1, x2, sorter]
    if sorter is not None or not isinstance(x1, Tensor) or type(x2) not in (Tensor, int, float):
        operands = as_operands(name, *operands)
        operands[0] = as_tensor(name, operands[0])
    if sorter is not None:
        sorter = as_tensor(name, operands[2])
        if sorter.dtype.kind not in "iu":
            raise TypeError(f"{name}: sorter must hold integers, not {sorter.dtype}")
        operands[2] = convert(name, sorter, int64)
    try:
        return _searchsorted(operands, (side == "right",))
    except OverflowError:  # a Python integer beyond the vector's dtype still has a place in it
        operands[1] = convert(name, float("inf" if operands[1] > 0 else "-inf"), float64)
        return _searchsorted(operands, (side == "right",))


def digitize(x: TensorLike, bins: TensorLike, right: bool = False) -> Tensor:
    """The number of the bin that each element falls in. `bins` are edges that ascend or descend.

    A bin includes its lesser edge, or if `right` its greater one.
    """
    x, bins = as_tensors("digitize", x, bins)
    return _digitize.binary(bins, x, (not right,))


def isin(
    x1: TensorLike,
    x2: TensorLike | None = None,
    /,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
    test_elements: TensorLike | None = None,
) -> Tensor:
    """Whether each element of `x1` equals some element of `x2`; NaN equals none.

    `test_elements` is NumPy's name for `x2`. `assume_unique` and `kind` are its hints, and do not
    change the result.
    """
    x1, x2 = as_tensors("isin", x1, _one_of("isin", x2, "test_elements", test_elements))
    check_computable("isin", (x1._spec, x2._spec))
    integers = x1.dtype.kind in "biu" and x2.dtype.kind in "biu"
    if kind not in (None, "sort", "table"):
        raise ValueError(f"isin: kind must be None, 'sort' or 'table', not {kind!r}")
    if kind == "table" and not integers:
        raise ValueError(f"isin: kind 'table' is for integers, not {x1.dtype} and {x2.dtype}")
    if integers and promote(x1.dtype, x2.dtype) is float64:
        # uint64 and a signed dtype: floats would round, and what both hold is a natural int64.
        x1, x2 = convert("isin", x1, int64), convert("isin", x2, int64)
        found = logical_and(isin(x1, x2), x1 >= 0)
        return logical_not(found) if invert else found
    members = x2 if x2._spec.ndim == 1 and x2._spec.is_c else ravel(x2)
    return _isin.binary(members, x1, (bool(invert),))
