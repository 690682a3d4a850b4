"""Names for annotations. The import of strida does not load this module, since `typing` is slow."""

from collections.abc import Mapping, Sequence
from typing import (
    Any,
    Literal,
    NamedTuple,
    ParamSpec,
    Protocol,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    overload,
)

from strida._core.dtype import DType
from strida._core.tensor import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", covariant=True)
Aux = TypeVar("Aux")
Tensors = TypeVar("Tensors", bound=Mapping[Any, Tensor] | Sequence[Tensor])

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
AxisLike: TypeAlias = ShapeLike
Order: TypeAlias = Literal["C", "F", "A", "K"] | Sequence[int]


class NumPyDType(Protocol):
    """A `numpy.dtype`."""

    @property
    def isnative(self) -> bool:
        """Whether the byte order is the machine's."""


class HasArrayInterface(Protocol):
    """An array of another library."""

    @property
    def __array_interface__(self) -> Any: ...


class HasArray(Protocol):
    """An object that NumPy can convert."""

    def __array__(self) -> Any: ...


DTypeLike: TypeAlias = DType | str | type | NumPyDType
Operand: TypeAlias = Tensor | complex
TensorLike: TypeAlias = Tensor | complex | Sequence[Any] | memoryview | HasArrayInterface | HasArray


class UnaryFunction(Protocol):
    """An elementwise function of one operand."""

    __name__: str

    def __call__(
        self,
        x: TensorLike,
        /,
        out: Tensor | None = None,
        *,
        where: TensorLike = True,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Applies the function; `where` keeps `out` as it is wherever it is false."""


class BinaryFunction(Protocol):
    """An elementwise function of two operands, which broadcast."""

    __name__: str

    def __call__(
        self,
        x1: TensorLike,
        x2: TensorLike,
        /,
        out: Tensor | None = None,
        *,
        where: TensorLike = True,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """Applies the function; `where` keeps `out` as it is wherever it is false."""

    def reduce(
        self,
        x: TensorLike,
        axis: AxisLike | None = 0,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
        keepdims: bool = False,
        initial: TensorLike | None = None,
        where: TensorLike = True,
    ) -> Tensor:
        """The function applied across `axis`."""

    def accumulate(
        self,
        x: TensorLike,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """The running result along `axis`."""

    def outer(self, a: TensorLike, b: TensorLike, /, **keywords: Any) -> Tensor:
        """The function of every element of `a` with every one of `b`."""

    def at(self, x: Tensor, index: Any, values: TensorLike, /) -> None:
        """`x[index] = function(x[index], values)`, one element at a time."""


class Derivative(Protocol):
    """What `grad` gives by default: its result nests as its first argument does."""

    @overload
    def __call__(self, x: Tensor | complex, /, *args: Any, **kwargs: Any) -> Tensor: ...
    @overload
    def __call__(self, x: Tensors, /, *args: Any, **kwargs: Any) -> Tensors: ...
    @overload
    def __call__(self, x: object, /, *args: Any, **kwargs: Any) -> Any: ...


class ValueAndDerivative(Protocol):
    """The same for `value_and_grad`."""

    @overload
    def __call__(
        self, x: Tensor | complex, /, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]: ...
    @overload
    def __call__(self, x: Tensors, /, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensors]: ...
    @overload
    def __call__(self, x: object, /, *args: Any, **kwargs: Any) -> tuple[Tensor, Any]: ...


class CacheInfo(NamedTuple):
    """How many calls of a jitted function were replayed, recorded, and run eagerly."""

    hits: int
    misses: int
    eager: int


class HasForward(Protocol[Arguments, Result]):
    """A module, whose call has the signature of its `forward`."""

    def forward(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """What a call computes."""


class JittedFunction(Protocol[Arguments, Result]):
    """What `jit` gives."""

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        """Gives what the function would."""

    def __get__(self, instance: object, owner: Any = None) -> "JittedFunction[..., Result]":
        """It binds as a method, like any function."""

    def cache_info(self) -> CacheInfo:
        """The counts of calls so far."""

    def cache_clear(self) -> None:
        """Forgets the recordings, and sets the counts to zero."""
