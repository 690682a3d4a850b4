"""Calling a Python function on every element, or on every subtensor, of broadcast tensors."""

from __future__ import annotations

from strida._core.conversion import as_tensor, as_tensors, convert
from strida._core.dtype import FOR_STORAGE, DType, bool_, complex128, float64, int64
from strida._core.shapes import as_int, as_ints, broadcast
from strida._core.spec import META, make_spec
from strida._core.trace import trace_of
from strida._ops.creation import empty
from strida._ops.reshape import reshape
from strida._ops.settings import as_iterator, check_callable
from strida._ops.values import readable
from strida._ops.views import expanded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, Shape, TensorLike

    Function = Callable[..., Any]
    CoreAxes = list[tuple[str, ...]]  # for each operand, the names of its last axes

# Computing with Python numbers loses nothing of these dtypes, or else is the only way.
_PYTHON_DTYPES = {bool_, int64, float64, complex128, *FOR_STORAGE}


def _several(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _one_or_all(results: Sequence[Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _check_count(name: str, found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(f"{name}: expected {expected} results from each call, but got {found}")


def _numbers(name: str, tensors: Sequence[Tensor], shape: Shape) -> list[list[Any]]:
    """For each tensor, its broadcast elements as Python numbers, which carry no derivative."""
    untracked = [readable(name, x, exported=True) for x in tensors]
    return [reshape(expanded(x, shape), -1).tolist() for x in untracked]


def _called(function: Function, columns: Sequence[list[Any]]) -> list[Any]:
    results = list(map(function, *columns))
    if len(results) < len(columns[0]):
        raise StopIteration  # the function's own, which `list` took for the end of the elements
    return results


def _collected(
    name: str, results: list[Any], shape: Shape, dtypes: Sequence[DType | None] | None
) -> Any:
    """A tensor of the results, or one for each place if they are tuples."""
    columns: list[Sequence[Any]] = [results]
    if results and isinstance(results[0], tuple):
        for result in results:
            _check_count(name, len(_several(result)), len(results[0]))
        columns = list(zip(*map(_several, results), strict=True))
    dtypes = dtypes or [None] * len(columns)
    _check_count(name, len(columns), len(dtypes))
    vectors = [convert(name, column, dtype) for column, dtype in zip(columns, dtypes, strict=True)]
    for vector in vectors:
        if vector.ndim != 1:
            raise ValueError(
                f"{name}: the function must return numbers, not shape {vector.shape[1:]}"
            )
    return _one_or_all([reshape(vector, shape) if shape else vector[0] for vector in vectors])


def apply(fn: Function, /, *tensors: TensorLike) -> Any:
    """`fn` of the broadcast elements, which it gets as Python numbers in row-major order.

    The dtype is the one that `asarray` finds for all the results. Tuples give a tuple of tensors.
    Python numbers carry no derivative, so tracked tensors are refused.
    """
    check_callable("apply", fn)
    if not tensors:
        raise TypeError("apply: need at least one tensor")
    operands = as_tensors("apply", *tensors)
    shape = broadcast("apply", [x.shape for x in operands])
    return _collected("apply", _called(fn, _numbers("apply", operands, shape)), shape, None)


def _unevaluated(shapes: Sequence[Shape], dtypes: Sequence[DType] | None, x: Tensor) -> Any:
    """The results for operands that have no values to call the function on."""
    if dtypes is None:
        raise ValueError("vectorize: empty and meta tensors need otypes, as no call shows a dtype")
    pairs = zip(shapes, dtypes, strict=True)
    return _one_or_all([empty(shape, dtype, device=x.device) for shape, dtype in pairs])


def _on_elements(
    function: Function, operands: Sequence[Tensor], dtypes: Sequence[DType] | None, cache: bool
) -> Any:
    name = "vectorize"
    shape = broadcast(name, [x.shape for x in operands])
    meta = [x for x in operands if x._spec.flags & META]
    if meta or 0 in shape:
        return _unevaluated([shape] * len(dtypes or ()), dtypes, (meta or operands)[0])
    columns, results = _numbers(name, operands, shape), []
    if dtypes is None:
        # Python numbers would hide a narrower dtype, which NumPy's result keeps.
        is_plain = all(x.dtype in _PYTHON_DTYPES for x in operands)
        first = function(*[x.item(0) if is_plain else x[(0,) * x.ndim] for x in operands])
        # Beside the operands, so that double precision survives a narrow default dtype.
        firsts = [as_tensors(name, part, *operands)[0] for part in _several(first)]
        dtypes = [part.dtype for part in firsts]
        if is_plain or cache:
            parts = [_as_number(name, part) for part in firsts]
            results.append(tuple(parts) if isinstance(first, tuple) else parts[0])
            for column in columns:
                del column[0]
    results += _called(function, columns)
    return _collected(name, results, shape, dtypes)


def _as_number(name: str, tensor: Tensor) -> Any:
    """One tensor among the results would make the conversion of them all slow."""
    return tensor if trace_of(name, tensor) else tensor.tolist()


def _subtensors(x: Tensor, depth: int) -> Iterable[Tensor]:
    """The subtensors at each index into the first `depth` axes, in row-major order."""
    if depth <= 1:
        return x if depth else (x[()],)
    return (part for row in x for part in _subtensors(row, depth - 1))


def _room_for(
    name: str,
    parts: Sequence[Any],
    operands: Sequence[Tensor],
    count: int,
    dtypes: Sequence[DType] | None,
) -> list[Tensor]:
    """For each result of a first call, a tensor with a row for each of `count` calls."""
    _check_count(name, len(parts), len(dtypes or parts))
    firsts = [as_tensor(name, part) for part in parts]
    device = "meta" if any(x._spec.flags & META for x in (*firsts, *operands)) else None
    pairs = zip(firsts, dtypes or [first.dtype for first in firsts], strict=True)
    return [empty((count, *first.shape), dtype, device=device) for first, dtype in pairs]


def map_subtensors(
    name: str,
    function: Function,
    operands: Sequence[Tensor],
    outer: Shape,
    dtypes: Sequence[DType] | None = None,
) -> list[Tensor]:
    """Calls `function` at each index into `outer`, the leading axes of all the operands.

    It returns a tuple. The first one sets the shapes, and the dtypes unless they are given. Each is
    stored at once, as the function may use its memory again.
    """
    results: list[Tensor] = []
    calls = zip(*[_subtensors(x, len(outer)) for x in operands], strict=True)
    for number, arguments in enumerate(calls):
        parts = function(*arguments)
        if not number:
            results = _room_for(name, parts, operands, make_spec(name, bool_, outer).size, dtypes)
        if len(parts) != len(results):
            _check_count(name, len(parts), len(results))
        for place, part in enumerate(parts):
            try:
                results[place][number] = part
            except ValueError as error:
                raise ValueError(f"{name}: result {number} is unlike the first: {error}") from None
    return [reshape(result, outer + result.shape[1:]) for result in results]


def _parse_signature(signature: str) -> tuple[CoreAxes, CoreAxes]:
    if not isinstance(signature, str):
        raise TypeError(f"vectorize: signature must be a string, not {signature!r}")
    sides = []
    for side in "".join(signature.split()).split("->"):
        groups = [tuple(group.split(",")) if group else () for group in side[1:-1].split("),(")]
        names_are_words = all(f"_{axis}".isidentifier() and axis for g in groups for axis in g)
        sides.append(groups if side[:1] + side[-1:] == "()" and names_are_words else [])
    if len(sides) != 2 or not all(sides):
        raise ValueError(f"vectorize: {signature!r} is not a signature such as '(m,n),(n)->(m)'")
    return sides[0], sides[1]


def _bind_axes(sizes: dict[str, int], names: tuple[str, ...], shape: Shape) -> None:
    """Notes the size of each named axis, which must be the same wherever the name is used."""
    if len(shape) != len(names):
        raise ValueError(f"vectorize: shape {shape} does not fit the core axes {names}")
    for axis, size in zip(names, shape, strict=True):
        if sizes.setdefault(axis, size) != size:
            raise ValueError(f"vectorize: core axis {axis!r} has sizes {sizes[axis]} and {size}")


def _on_subtensors(
    function: Function,
    operands: Sequence[Tensor],
    dtypes: Sequence[DType] | None,
    inputs: CoreAxes,
    outputs: CoreAxes,
) -> Any:
    name = "vectorize"
    if len(operands) != len(inputs):
        raise TypeError(f"{name}: the signature has {len(inputs)} arguments, not {len(operands)}")
    sizes: dict[str, int] = {}
    outers, cores = [], []
    for x, names in zip(operands, inputs, strict=True):
        cut = max(x.ndim - len(names), 0)
        outers.append(x.shape[:cut])
        cores.append(x.shape[cut:])
        _bind_axes(sizes, names, cores[-1])
    outer = broadcast(name, outers)
    if 0 in outer:
        if unknown := [axis for names in outputs for axis in names if axis not in sizes]:
            raise ValueError(f"{name}: with empty operands, no call shows the sizes of {unknown}")
        shapes = [(*outer, *[sizes[axis] for axis in names]) for names in outputs]
        _check_count(name, len(shapes), len(dtypes or shapes))
        return _unevaluated(shapes, dtypes, operands[0])
    operands = [expanded(x, outer + core) for x, core in zip(operands, cores, strict=True)]
    results = map_subtensors(name, lambda *xs: _several(function(*xs)), operands, outer, dtypes)
    _check_count(name, len(results), len(outputs))
    for result, names in zip(results, outputs, strict=True):
        _bind_axes(sizes, names, result.shape[len(outer) :])
    return _one_or_all(results)


def _as_otypes(otypes: str | Sequence[DTypeLike] | None) -> list[DType] | None:
    if otypes is None:
        return None
    is_listed = hasattr(type(otypes), "__iter__") and getattr(otypes, "ndim", 1) > 0
    if not is_listed or not (dtypes := [DType(spec) for spec in otypes]):
        raise ValueError(f"vectorize: otypes must list a dtype for each result, not {otypes!r}")
    return dtypes


def _as_excluded(excluded: Collection[int | str] | None) -> set[int | str]:
    if isinstance(excluded, range):
        return set(as_ints("vectorize", excluded, "a position"))
    keys = () if excluded is None else as_iterator("vectorize", excluded, "excluded")
    return {x if isinstance(x, str) else as_int("vectorize", x, "a position") for x in keys}


def vectorize(
    pyfunc: Function | None = None,
    otypes: str | Sequence[DTypeLike] | None = None,
    doc: str | None = None,
    excluded: Collection[int | str] | None = None,
    cache: bool = False,
    signature: str | None = None,
) -> Function:
    """A function that calls `pyfunc` on each element of its broadcast arguments; also a decorator.

    As in NumPy, the first result sets the dtype unless `otypes` does, so a first result of 0
    truncates later floats. If an argument's dtype is narrower than Python's numbers, that takes one
    more call, on 0-d tensors, which `cache` saves. Arguments whose positions or names are
    `excluded` are passed as they are. With a `signature` such as "(m,n),(n)->(m)", `pyfunc` gets
    subtensors instead of numbers; only then may the arguments be tracked or batched.
    """
    from functools import wraps

    dtypes, kept = _as_otypes(otypes), _as_excluded(excluded)
    core_axes = None if signature is None else _parse_signature(signature)
    if pyfunc is None:
        return lambda pyfunc: vectorize(pyfunc, otypes, doc, excluded, cache, signature)
    check_callable("vectorize", pyfunc)

    @wraps(pyfunc, updated=())
    def vectorized(*args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        mapped = [key for key in given if key not in kept]
        if not mapped:
            return pyfunc(*args, **kwargs)

        positional, named = list(args), dict(kwargs)
        slots: list[tuple[Any, Any, int]] = [
            (named if key in named else positional, key, number)
            for number, key in enumerate(mapped)
        ]

        def with_the_rest(*values: Any) -> Any:
            for holder, key, number in slots:
                holder[key] = values[number]
            return pyfunc(*positional, **named)

        function = with_the_rest if kept or kwargs else pyfunc
        operands = as_tensors("vectorize", *[given[key] for key in mapped])
        if core_axes:
            return _on_subtensors(function, operands, dtypes, *core_axes)
        return _on_elements(function, operands, dtypes, cache)

    if doc is not None:
        vectorized.__doc__ = doc
    return vectorized
