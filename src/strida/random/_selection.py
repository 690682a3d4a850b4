"""Drawing elements of a tensor: permutations, shuffles and choices."""

from __future__ import annotations

from _collections_abc import MutableSequence
from math import sqrt

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import float64, int64
from strida._core.plan import Kernel, Launch, Plan, check_writable, float_bits
from strida._core.primitive import Primitive, assign
from strida._core.recording import varies
from strida._core.rule import Rule
from strida._core.shapes import as_shape, normalize_axis
from strida._core.spec import META, make_spec
from strida._core.tensor import Tensor
from strida._core.trace import plain, trace_of
from strida._ops.dtypes import finfo
from strida._ops.gather import take
from strida._ops.values import readable
from strida.random._distributions import integers
from strida.random._rules import keys_of_examples, shared_key
from strida.random._sampler import as_parameters, key_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.rule import BatchedCall
    from strida._core.spec import Spec
    from strida._types import Shape, ShapeLike, TensorLike
    from strida.random._stream import Stream

_PERMUTATION, _CHOICE = Kernel("permutation"), Kernel("choice")


def _plan_permutation(
    name: str, specs: Sequence[Spec], out: Spec | None, shape: Shape, population: int
) -> Plan:
    """The start of a permutation of `population` numbers, in row-major order, for each key."""
    result = make_spec(name, int64, shape)
    return Plan(result, Launch(name, _PERMUTATION, (result, *specs), population))


def _plan_choice(
    name: str, specs: Sequence[Spec], out: Spec | None, shape: Shape, replace: bool
) -> Plan:
    """Indices, drawn with the probabilities that follow the key. Both may have several rows."""
    result, dtype = make_spec(name, int64, shape), specs[1].dtype
    tolerance = sqrt(finfo(dtype if dtype.kind == "f" else float64).eps)

    def explain(operands: Sequence[Tensor]) -> Exception:
        p = convert(name, operands[1], float64)
        if not (p >= 0).all():
            return ValueError(f"{name}: probabilities must not be negative or NaN: {p}")
        wanted, totals = result.size // (specs[0].size // 2), p.sum(-1).reshape(-1)
        if not replace and (possible := int((p > 0).sum(-1).min())) < wanted:
            return ValueError(
                f"{name}: cannot take {wanted} without replacement, "
                f"as only {possible} probabilities are above zero"
            )
        worst = float(totals[abs(totals - 1).argmax()])
        return ValueError(f"{name}: probabilities must sum to 1, not {worst}")

    launch = Launch(name, _CHOICE, (result, *specs), replace, float_bits(tolerance))
    return Plan(result, launch, explain=explain)


def _batch_permutation(call: BatchedCall) -> Tensor:
    shape, population = call.params
    return call.primitive((keys_of_examples(call),), ((call.size, *shape), population))


def _batch_choice(call: BatchedCall) -> Tensor:
    shape, replace = call.params
    params = ((call.size, *shape), replace)
    if replace and not call.batched[1] and call.examples[1].ndim == 1:  # one tree serves them all
        return call.primitive((shared_key(call), call.operands[1]), params)
    keys, chances = keys_of_examples(call), call.operand(1, repeat=True)
    return call.primitive((keys, chances.reshape(len(keys), chances.shape[-1])), params)


_permutation = Primitive(
    "permutation", _plan_permutation, listed=False, rule=Rule(_batch_permutation)
)
_choice = Primitive("choice", _plan_choice, listed=False, rule=Rule(_batch_choice))


def _shuffled(name: str, stream: Stream, x: Tensor, axis: int) -> Tensor:
    length = x.shape[normalize_axis(name, axis, x.ndim)]
    key = key_for(stream, x._spec.flags & META)
    return take(x, _permutation.unary(key, ((length,), length)), axis=axis)


def permutation(stream: Stream, x: TensorLike, axis: int) -> Tensor:
    """A shuffled copy of `x`, or of `arange(x)` for an integer."""
    if type(x) is not int:
        x = as_tensor("permutation", x)
        if x.ndim or x.dtype.kind not in "iu":
            return _shuffled("permutation", stream, x, axis)
        x = int(readable("permutation", x))
    normalize_axis("permutation", axis, 1)
    length = max(x, 0)
    return _permutation.unary(stream.next_key(), ((length,), length))


def shuffle(stream: Stream, x: Any, axis: int) -> None:
    """Shuffles a tensor, another library's array or a mutable sequence in place."""
    if isinstance(x, MutableSequence):
        if axis != 0:
            raise NotImplementedError(f"shuffle: a {type(x).__name__} has no axis {axis}")
        items = list(x)
        order = plain("shuffle", permutation(stream, len(items), 0))
        for place, source in enumerate(order.tolist()):
            x[place] = items[source]
        return
    try:
        tensor = convert("shuffle", x, copy=False)
    except ValueError:
        raise TypeError(f"shuffle: cannot change a {type(x).__name__} in place") from None
    if not tensor.ndim:
        raise TypeError("shuffle: a 0-d tensor has no axis to shuffle")
    check_writable("shuffle", tensor._spec)
    shuffled = _shuffled("shuffle", stream, tensor, axis)
    # Another library's array cannot hold an order for each example of a `vmap`.
    assign(tensor, shuffled if tensor is x else plain("shuffle", shuffled))


def _population(a: TensorLike, axis: int) -> tuple[Tensor | None, int]:
    """The tensor to choose from, if it is not a mere count, and the number of choices."""
    if type(a) is not int:
        a = as_tensor("choice", a)
        if a.ndim:
            return a, a.shape[normalize_axis("choice", axis, a.ndim)]
        if a.dtype.kind not in "iu":
            raise ValueError(f"choice: a must be a sequence or an integer, not {a}")
        a = int(readable("choice", a))
    if a >> 63 > 0:
        raise ValueError(f"choice: {a} choices are too many for int64")
    return None, max(a, 0)


def _is_opaque_count(a: TensorLike) -> bool:
    if not isinstance(a, Tensor) or a.ndim or a.dtype.kind not in "iu":
        return False
    return trace_of("choice", a) is not None or varies(a)


def choice(
    stream: Stream,
    a: TensorLike,
    size: ShapeLike | None,
    replace: bool,
    p: TensorLike | None,
    axis: int,
) -> Tensor:
    """Elements of `a` along `axis`, or of `arange(a)` for an integer."""
    shape = () if size is None else as_shape("choice", size)
    if replace and p is None and _is_opaque_count(a):
        return integers("choice", stream, 0, a, shape)
    source, count = _population(a, axis)
    wanted = make_spec("choice", int64, shape).size
    if wanted and not count:
        raise ValueError(f"choice: cannot take {wanted} from nothing: a is {a}")
    if wanted > count and not replace:
        raise ValueError(f"choice: cannot take {wanted} of {count} without replacement")
    is_meta = source is not None and source._spec.flags & META
    if p is not None:
        (chances,) = as_parameters("choice", p)
        chances = convert("choice", chances, device="meta" if is_meta else None)
        if chances.shape != (count,) or not count:
            raise ValueError(
                f"choice: p must have a probability for each of {count} choices, "
                f"not shape {chances.shape}"
            )
        key = key_for(stream, chances._spec.flags & META)
        indices = _choice((key, chances), (shape, bool(replace)))
    elif replace:
        indices = integers("choice", stream, 0, count, shape, device="meta" if is_meta else None)
    else:
        indices = _permutation.unary(key_for(stream, is_meta), (shape, count))
    return indices if source is None else take(source, indices, axis=axis)
