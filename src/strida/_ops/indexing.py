"""NumPy's indexing: getting, setting, iterating, and applying a function at an index."""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.dtype import FOR_STORAGE, bool_, float64
from strida._core.plan import check_writable
from strida._core.primitive import assign
from strida._core.promotion import is_castable
from strida._core.recording import recorder, recorders
from strida._core.spec import META, PADDED, WEAK_SPECS
from strida._core.tensor import Tensor, tensor_at
from strida._ops import arithmetic
from strida._ops.advanced import get_advanced, normalized, parsed, set_advanced
from strida._ops.copying import copied
from strida._ops.elementwise import primitive_of
from strida._ops.masks import fill_in_place, selected
from strida._ops.selection import as_values, fitted, gathered, on_device_of, scattered
from strida._ops.slicing import basic_view, view_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from strida._core.dtype import DType
    from strida._ops.selection import Selection
    from strida._types import BinaryFunction, TensorLike

_GET_ROWS, _SET_ROWS = ("index", (0,), 0, (0,)), ("setitem", (0,), 0, (0,))


def _picks_rows(x: Tensor, index: Tensor) -> bool:
    spec = index._spec
    return spec.dtype.kind in "iu" and spec.ndim > 0 < x._spec.ndim and not x._spec.flags & META


def _marks_elements(x: Tensor, index: Tensor) -> bool:
    return index._spec.dtype is bool_ and index._spec.shape == x._spec.shape


def _is_element(index: Any) -> bool:
    """Whether a basic index that leaves no axes means an element, and not a view of one."""
    return ... not in index if type(index) is tuple else index is not ...


def getitem(self: Tensor, index: Any, /) -> Tensor:
    """NumPy's `x[index]`.

    Integers, slices, None and `...` give a view, or a 0-d copy if integers pick one element.
    Integer and boolean tensors and lists give a copy, and so does an integer that `vmap` batches.
    """
    if type(index) is Tensor:
        if _picks_rows(self, index):
            return gathered(self, (index,), _GET_ROWS)
        if _marks_elements(self, index):
            return selected("index", self, index)
    elif (view := view_at(self, index)) is not None:
        return view if view._spec.ndim or not _is_element(index) else copied(view)
    items, is_advanced = normalized(index)
    result = (get_advanced if is_advanced else getitem)(self, items)
    if recorders and is_advanced and result.ndim and (own := recorder()):
        tensors = [item for item in items if isinstance(item, Tensor)]
        if not any(item.ndim or item.dtype is bool_ for item in tensors):
            own.copied_row(result, self)
    return result


def setitem(self: Tensor, index: Any, value: TensorLike, /) -> None:
    """Writes `value`, broadcast and cast, to the elements that `index` selects.

    If an element is selected several times, the last value wins.
    """
    source: Any = value
    if type(index) is Tensor:
        if _picks_rows(self, index):
            scattered(self, as_values("setitem", value, self), (index,), _SET_ROWS, in_place=True)
            return
        if type(value) in WEAK_SPECS and _marks_elements(self, index):
            fill_in_place("setitem", self, index, as_values("setitem", value, self))
            return
    elif (view := view_at(self, index)) is not None:
        if type(value) not in WEAK_SPECS:
            if not isinstance(value, Tensor):
                source = convert("setitem", value, view.dtype)
            if not view._spec.ndim and source._spec.ndim and _is_element(index):
                raise ValueError(
                    f"setitem: cannot set one element to a sequence of shape {source.shape}"
                )
        try:
            assign(view, source)
        except (OverflowError, TypeError, ValueError) as error:
            raise type(error)(str(error).replace("copyto:", "setitem:", 1)) from None
        return
    items, is_advanced = normalized(index)
    (set_advanced if is_advanced else setitem)(self, items, value)
    if recorders and isinstance(value, Tensor) and (own := recorder()):
        own.stored_row(value, self)


def iterate(self: Tensor, /) -> Iterator[Tensor]:
    """The subtensors along the first axis."""
    if not self._spec.ndim:
        raise TypeError("iter: a 0-d tensor has no axis to iterate over")
    return _subtensors(self)


def _subtensors(x: Tensor) -> Iterator[Tensor]:
    """Plain views differ from the first in their addresses alone."""
    spec, row = x._spec, None
    are_views = spec.ndim > 1 and spec.size and not spec.flags & PADDED
    for position in range(spec.shape[0]):
        if row is None or not are_views or x._storage._trace is not None:
            first = getitem(x, position)
            row = first._spec
            yield first
        else:
            yield tensor_at(row, x._storage, x._address + position * spec.strides[0])


def _can_add_as(dtype: DType, target: DType) -> bool:
    """Whether it is the same, but for rounding, to cast the values as to cast each sum."""
    if dtype is target or (dtype.kind in "iu" and target.kind in "iu"):
        return True
    return is_castable(dtype, target, "same_kind")


def apply_at(function: BinaryFunction, x: Tensor, index: Any, values: TensorLike, /) -> None:
    """NumPy's `ufunc.at`: `x[index] = function(x[index], values)`, one element at a time.

    So an element that is selected several times takes part each time. Results are cast to the dtype
    of `x` whatever theirs is.
    """
    name = f"{function.__name__}.at"
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: can only write to a tensor, not to a {type(x).__name__}")
    operand = on_device_of(x, convert(name, values, float64 if type(values) is float else None))
    if type(index) is Tensor and _picks_rows(x, index):
        selection: Selection = x, (index,), (name, (0,), 0, (0,))
    else:
        items, is_advanced = normalized(index)
        if not is_advanced:
            view = basic_view(x, items)
            check_writable(name, view._spec)
            fitted(name, operand._spec, view.shape)
            assign(view, function(view, operand))
            return
        pattern, view, tensors = parsed(x, items)
        selection = pattern.selection(name, view, tensors)
    table, indices, site = selection
    dtype = x._spec.dtype
    # Only adding has a derivative, so inexact values are subtracted by adding their negatives.
    negates = function is arithmetic.subtract and dtype.kind in "fc" and dtype not in FOR_STORAGE
    if (negates or function is arithmetic.add) and _can_add_as(operand._spec.dtype, dtype):
        terms = as_values(name, operand, x)
        scattered(table, -terms if negates else terms, indices, site, "add", in_place=True)
        return
    if function is arithmetic.pow:
        function(x.dtype(1), operand)  # which refuses negative integer exponents
    scattered(table, operand, indices, site, primitive_of(function), in_place=True)
