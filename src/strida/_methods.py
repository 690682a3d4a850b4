"""The one place where methods call up into the operations; `_later/_methods.py` continues it.

Type checkers see this class as `Tensor`'s base. At run time its members are copied into `Tensor`,
so that `_core` imports nothing from above and a method call goes through no wrapper.
"""

from __future__ import annotations

from strida._core.conversion import UnconvertibleError
from strida._core.tensor import Tensor
from strida._interop import namespace, numpy_export
from strida._ops import (
    arithmetic,
    choice,
    copying,
    from_data,
    indexing,
    logic,
    masks,
    math as math,  # for its binary functions
    matmul,
    padded,
    printing,
    reduce,
    reinterpret,
    reshape as reshaping,
    values,
    views,
    windows,
)
from strida._ops.elementwise import BINARY_FUNCTIONS
from strida._ops.operators import in_place, operator, reflected

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Generic, TypeVar

    from strida._later._methods import LaterMethods
    from strida._types import BinaryFunction, TensorLike, UnaryFunction

    Value = TypeVar("Value")

    class Attribute(Generic[Value]):
        """A property, as type checkers see it."""

        def __get__(self, instance: Any, owner: Any = None) -> Value: ...
        def __set__(self, instance: Any, value: TensorLike | None) -> None: ...
else:
    LaterMethods = object


def attribute(get: Callable[[Tensor], Value], doc: str | None = None) -> Attribute[Value]:
    """A property from a function."""
    return property(get, doc=doc or get.__doc__)  # type: ignore[return-value]


def writable(
    get: Callable[[Tensor], Value], write: Callable[[Tensor, Any], object] | None = None
) -> Attribute[Value]:
    """A property that can be set, by default by a write to the view that `get` gives."""

    def write_to_view(self: Tensor, value: TensorLike) -> None:
        get(self)[...] = value  # type: ignore[index]

    return property(get, write or write_to_view)  # type: ignore[return-value, arg-type]


def method(function: UnaryFunction) -> Callable[[Tensor], Tensor]:
    """`function`, typed so that checkers bind it as Python does."""
    return function


def _divmod(a: Any, b: Any) -> Any:
    try:
        return arithmetic.divmod(a, b)
    except UnconvertibleError:
        return NotImplemented


def _eval(self: Tensor, /) -> Tensor:
    """The tensor itself: all work is eager."""
    return self


class TensorMethods(LaterMethods):
    """The members that `Tensor` gets from the operations."""

    __init__ = from_data.initialize

    # Arithmetic
    __add__ = operator(arithmetic.add)
    __sub__ = operator(arithmetic.subtract)
    __mul__ = operator(arithmetic.multiply)
    __truediv__ = operator(arithmetic.divide)
    __floordiv__ = operator(arithmetic.floor_divide)
    __mod__ = operator(arithmetic.remainder)
    __pow__ = operator(arithmetic.pow)
    __matmul__ = matmul.matmul_operator
    __divmod__ = _divmod
    __radd__ = reflected(__add__)
    __rsub__ = reflected(__sub__)
    __rmul__ = reflected(__mul__)
    __rtruediv__ = reflected(__truediv__)
    __rfloordiv__ = reflected(__floordiv__)
    __rmod__ = reflected(__mod__)
    __rpow__ = reflected(__pow__)
    __rmatmul__ = matmul.matmul_reflected
    __rdivmod__ = reflected(_divmod)
    __iadd__ = in_place(arithmetic.add)
    __isub__ = in_place(arithmetic.subtract)
    __imul__ = in_place(arithmetic.multiply)
    __itruediv__ = in_place(arithmetic.divide)
    __ifloordiv__ = in_place(arithmetic.floor_divide)
    __imod__ = in_place(arithmetic.remainder)
    __ipow__ = in_place(arithmetic.pow)
    __imatmul__ = matmul.matmul_in_place
    __neg__ = method(arithmetic.negative)
    __pos__ = method(arithmetic.positive)
    __abs__ = method(arithmetic.abs)
    __round__ = values.to_rounded
    conj = conjugate = method(arithmetic.conj)
    round = arithmetic.round
    clip = choice.clip

    # Bits
    __and__ = operator(logic.bitwise_and)
    __or__ = operator(logic.bitwise_or)
    __xor__ = operator(logic.bitwise_xor)
    __lshift__ = operator(logic.bitwise_left_shift)
    __rshift__ = operator(logic.bitwise_right_shift)
    __rand__ = reflected(__and__)
    __ror__ = reflected(__or__)
    __rxor__ = reflected(__xor__)
    __rlshift__ = reflected(__lshift__)
    __rrshift__ = reflected(__rshift__)
    __iand__ = in_place(logic.bitwise_and)
    __ior__ = in_place(logic.bitwise_or)
    __ixor__ = in_place(logic.bitwise_xor)
    __ilshift__ = in_place(logic.bitwise_left_shift)
    __irshift__ = in_place(logic.bitwise_right_shift)
    __invert__ = method(logic.bitwise_invert)

    # Comparisons
    __eq__ = operator(logic.equal)  # type: ignore[assignment]
    __ne__ = operator(logic.not_equal)  # type: ignore[assignment]
    __lt__ = operator(logic.less)
    __le__ = operator(logic.less_equal)
    __gt__ = operator(logic.greater)
    __ge__ = operator(logic.greater_equal)
    __contains__ = values.contains

    # Reductions
    sum = reduce.sum
    prod = reduce.prod
    mean = reduce.mean
    max = reduce.max
    min = reduce.min
    argmax = reduce.argmax
    argmin = reduce.argmin
    any = reduce.any
    all = reduce.all
    trace = windows.trace

    # Indexing
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __iter__ = indexing.iterate
    fill = copying.fill
    nonzero = masks.nonzero

    # Views
    reshape = reshaping.reshape_method
    try_reshape = reshaping.try_reshape
    ravel = reshaping.ravel
    flatten = reshaping.flatten
    permute = views.permute
    expand = views.expand
    shrink = views.shrink
    flip = views.flip
    pad = padded.pad_view
    transpose = views.transpose_method
    swapaxes = views.swapaxes
    squeeze = views.squeeze
    unsqueeze = views.expand_dims
    view = reinterpret.view
    diagonal = windows.diagonal
    T = attribute(views.permuted, "A view with the axes reversed.")
    mT = attribute(views.matrix_transpose)
    real = writable(reinterpret.real)
    imag = writable(reinterpret.imag)

    # Copies
    copy = copying.copy_method
    contiguous = copying.contiguous
    astype = copying.astype
    cast = copying.cast
    to_device = copying.to_device
    eval = _eval

    # Values in Python
    item = values.item
    tolist = values.tolist
    tobytes = values.tobytes
    __bool__ = values.to_bool
    __int__ = __trunc__ = values.to_int
    __float__ = values.to_float
    __complex__ = values.to_complex
    __index__ = values.to_index
    __hash__ = values.to_hash
    __repr__ = printing.to_repr
    __str__ = printing.to_str
    __format__ = printing.to_format

    # Other libraries
    __array_namespace__ = namespace.array_namespace
    numpy = numpy_export.numpy
    __array__ = numpy_export.to_array
    __array_interface__ = attribute(numpy_export.array_interface)
    base = attribute(numpy_export.base)
    __array_priority__ = 100.0  # which Dask and pandas go by


def install(methods: type) -> None:
    """Copies the members of a class into `Tensor`."""
    for name, member in vars(methods).items():
        if callable(member) or isinstance(member, (property, float)):
            setattr(Tensor, name, member)


class _Later:
    """Stands in for a member of `LaterMethods` until that is loaded."""

    def __init__(self, name: str):
        self.name = name

    def __get__(self, instance: Tensor | None, owner: type | None = None) -> Any:
        __import__("strida._later")
        return vars(Tensor)[self.name].__get__(instance, owner)

    def __set__(self, instance: Tensor, value: object) -> None:
        __import__("strida._later")
        setattr(instance, self.name, value)


class _LaterMethod:
    # The same for a method of a binary function. `help`, `inspect` and `pickle` see through it.

    def __init__(self, function: BinaryFunction, name: str):
        self.place = function, name

    @property
    def __wrapped__(self) -> Any:
        __import__("strida._later")
        return getattr(*self.place)

    @property
    def __doc__(self) -> Any:  # type: ignore[override]
        return self.__wrapped__.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> Any:
        return getattr, self.place


LATER = """
    dot var std sort argsort cumsum cumprod take repeat flat __copy__ __deepcopy__ __dlpack__
    __dlpack_device__ requires_grad requires_grad_ grad zero_grad backward detach
    tangent batch_dims checkpoint __array_ufunc__ __array_function__ __buffer__ __bytes__
    __sizeof__ __reduce_ex__ __getstate__ _repr_html_
""".split()  # noqa: SIM905

install(TensorMethods)
for _name in LATER:
    setattr(Tensor, _name, _Later(_name))
for _function in BINARY_FUNCTIONS:
    for _name in ("accumulate", "at", "outer", "reduce"):
        setattr(_function, _name, _LaterMethod(_function, _name))
