"""NumPy's functions and ufuncs, called on tensors.

strida's function of the same name gets the call. If there is none, or it refuses the arguments,
NumPy's own runs on arrays that share the tensors' memory, and its results become tensors. A refusal
leaves no trace, since no operation writes before it raises.
"""

from __future__ import annotations

import sys

from strida._core.cache import new_cache, remember
from strida._core.conversion import convert
from strida._core.dtype import DType
from strida._core.spec import READONLY
from strida._core.tensor import Tensor
from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence
    from typing import Any

    Function = Callable[..., Any]

_SUBMODULES = {"numpy.fft": "fft", "numpy.linalg": "linalg"}
_TOP_LEVEL = ("numpy", "numpy.lib.stride_tricks")
_RENAMED = {"around": "round", "asanyarray": "asarray", "degrees": "rad2deg", "radians": "deg2rad"}
# These have other suffixes and arguments in strida.
_FILE_WRITERS = ("save", "savez", "savez_compressed")
# These look at no values, and their callers expect NumPy's dtypes.
_ABOUT_DTYPES = ("can_cast", "common_type", "iscomplexobj", "isrealobj", "result_type")
# These may have run the caller's code by the time that they raise.
_CALLING_BACK = ("apply_along_axis", "apply_over_axes", "fromfunction", "fromiter")
_UFUNC_DEFAULTS = {"casting": "same_kind", "order": "K"}

_counterparts: dict[Function, tuple[Function | None]] = new_cache()


def _find_counterpart(numpy: Any, theirs: Function) -> Function | None:
    name, space = theirs.__name__, sys.modules["strida"]
    if isinstance(theirs, numpy.ufunc):
        home = "numpy" if vars(numpy).get(name) is theirs else ""  # SciPy has a `round` too
    else:
        home = theirs.__module__
    if home in _SUBMODULES:
        return getattr(getattr(space, _SUBMODULES[home]), name, None)
    if home not in _TOP_LEVEL or name in _FILE_WRITERS or name in _ABOUT_DTYPES:
        return None
    return getattr(space, _RENAMED.get(name, name), None)


def _counterpart(numpy: Any, theirs: Function) -> Function | None:
    """strida's function with the meaning of one of NumPy's."""
    found = _counterparts.get(theirs)
    return (found or remember(_counterparts, theirs, (_find_counterpart(numpy, theirs),)))[0]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Nested lists and tuples, with each leaf changed."""
    if not isinstance(value, (list, tuple)):
        return change(value)
    items = [_mapped(change, item) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return getattr(value, "_make", list if isinstance(value, list) else tuple)(items)


class _Loan:
    """One call's arguments with arrays in place of the tensors, and the way back for its result."""

    def __init__(self, numpy: Any, name: str, args: Sequence[Any], keywords: dict[str, Any]):
        self.numpy, self.name = numpy, name
        self.arrays: dict[int, Any] = {}  # by the id of their tensors
        self.given: dict[int, Any] = {}  # what the caller passed, by the id of what NumPy gets
        self.args = _mapped(self._lend, args)
        self.keywords = {key: _mapped(self._lend, value) for key, value in keywords.items()}

    def _lend(self, value: Any) -> Any:
        if isinstance(value, self.numpy.ndarray):
            self.given[id(value)] = value
        if not isinstance(value, Tensor):
            return value
        if id(value) not in self.arrays:
            self.arrays[id(value)] = array = self._array_for(value)
            self.given[id(array)] = value
        return self.arrays[id(value)]

    def _array_for(self, x: Tensor) -> Any:
        if self.name in _ABOUT_DTYPES:
            return self.numpy.empty((), x.dtype.dtype)
        array = readable(self.name, x, exported=True).numpy()
        if x._spec.flags & READONLY:  # a write to the copy of a padded view would be lost
            array.flags.writeable = False
        return array

    def take_back(self, value: Any) -> Any:
        """A part of the result: an argument as it was given, and other numbers as a tensor."""
        if id(value) in self.given:
            return self.given[id(value)]
        is_scalar = isinstance(value, self.numpy.generic)
        if not is_scalar and type(value) is not self.numpy.ndarray:
            return value
        try:
            DType(value.dtype)
        except TypeError:
            return value
        return convert(self.name, value, copy=is_scalar or None)


def _is_final(name: str, keywords: dict[str, Any]) -> bool:
    """Whether NumPy gets no try at a call that strida has refused."""
    # Dask asks like this whether chunks can be records, and would go on with arrays if they could.
    asks_for_records = name == "empty_like" and isinstance(keywords.get("dtype"), list)
    return asks_for_records or name in _CALLING_BACK


def _call(
    numpy: Any,
    name: str,
    own: Function | None,
    theirs: Function,
    args: Sequence[Any],
    keywords: dict[str, Any],
) -> Any:
    refusal = None
    if own is not None:
        stated = keywords and {
            key: value
            for key, value in keywords.items()
            if value is not numpy._NoValue and (key != "subok" or name in _CALLING_BACK)
        }
        try:
            return own(*args, **stated)
        except (TypeError, ValueError) as error:
            if _is_final(name, keywords):
                raise
            refusal = error
    try:
        try:
            loan = _Loan(numpy, name, args, keywords)
        except (RuntimeError, TypeError, ValueError) as obstacle:
            if refusal is None:
                obstacle.add_note(f"NumPy would compute {name} itself, outside strida's sight.")
                raise
            refusal.add_note(f"NumPy cannot take over: {obstacle}")
            raise refusal from None
    finally:
        del refusal  # whose traceback would keep the operands in a cycle
    return _mapped(loan.take_back, theirs(*loan.args, **loan.keywords))


def _has_other_arrays(numpy: Any, types: Iterable[type], protocol: str) -> bool:
    """Whether there is a masked array, a pandas or Dask one, or the like, which has its own way."""
    for kind in types:
        is_plain = kind is numpy.ndarray or issubclass(kind, Tensor) or kind is numpy.memmap
        if not is_plain and hasattr(kind, protocol):
            return True
    return False


def _leave_to_others(
    numpy: Any, name: str, theirs: Function, args: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """Such arrays know NumPy's, but pandas and Dask would refuse a type that they do not know."""
    loan = _Loan(numpy, name, args, keywords)
    if not loan.arrays:
        return NotImplemented
    result = theirs(*loan.args, **loan.keywords)
    return loan.given.get(id(result), result)


def array_ufunc(self: Tensor, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
    """NumPy's protocol for ufuncs, and so for the operators of its arrays and scalars."""
    numpy, name = sys.modules["numpy"], ufunc.__name__
    own, theirs, outs = _counterpart(numpy, ufunc), ufunc, keywords.get("out", ())
    if method != "__call__":
        own, theirs, name = getattr(own, method, None), getattr(ufunc, method), f"{name}.{method}"
    if _has_other_arrays(numpy, map(type, inputs + outs), "__array_ufunc__"):
        return _leave_to_others(numpy, name, theirs, inputs, keywords)
    if keywords:
        keywords = {
            key: value
            for key, value in keywords.items()
            if not (isinstance(value, str) and value == _UFUNC_DEFAULTS.get(key))
        }
        if len(outs) == 1:
            keywords["out"] = outs[0]
        if len(outs) > 1 or (outs and not isinstance(outs[0], Tensor)):
            own = None
    return _call(numpy, name, own, theirs, inputs, keywords)


def array_function(
    self: Tensor,
    function: Function,
    types: Collection[type],
    args: Sequence[Any],
    keywords: dict[str, Any],
    /,
) -> Any:
    """NumPy's protocol for its other functions, and for `like=`."""
    numpy, name = sys.modules["numpy"], function.__name__
    if _has_other_arrays(numpy, types, "__array_function__"):
        return _leave_to_others(numpy, name, function, args, keywords)
    # This one does not dispatch again, as it would without end for tensors in a deque.
    undispatched = getattr(function, "_implementation", function)
    return _call(numpy, name, _counterpart(numpy, function), undispatched, args, keywords)
