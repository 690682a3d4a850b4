"""Questions about any tensor-like value, and NumPy's `errstate`."""

from __future__ import annotations

from strida._core.conversion import as_tensor, is_numpy_scalar
from strida._core.shapes import as_shape, broadcast, normalize_axes
from strida._core.tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    from strida._types import AxisLike, Shape, ShapeLike, TensorLike

    Function = TypeVar("Function")

__all__ = ["are_broadcastable", "errstate", "isscalar", "ndim", "shape", "size"]


def isscalar(element: object) -> bool:
    """Whether `element` is a number, a string, or a 0-d tensor (as NumPy's scalars are here)."""
    if isinstance(element, Tensor):
        return not element._spec.ndim
    if isinstance(element, (int, float, complex, str, bytes)):
        return True
    from numbers import Number  # too slow to import with the package

    return isinstance(element, Number) or is_numpy_scalar(element)


def _shape(name: str, x: TensorLike) -> Shape:
    return () if x is None or isscalar(x) else as_tensor(name, x).shape


def shape(x: TensorLike, /) -> Shape:
    """The size of each axis of anything that `asarray` takes."""
    return _shape("shape", x)


def ndim(x: TensorLike, /) -> int:
    """The number of axes of anything that `asarray` takes."""
    return len(_shape("ndim", x))


def size(x: TensorLike, /, axis: AxisLike | None = None) -> int:
    """The number of elements along one axis, several, or by default all."""
    sizes, count = _shape("size", x), 1
    for number in normalize_axes("size", axis, len(sizes)):
        count *= sizes[number]
    return count


def are_broadcastable(shape1: ShapeLike, shape2: ShapeLike, /) -> bool:
    """Whether tensors of these two shapes broadcast together."""
    shapes = [as_shape("are_broadcastable", given) for given in (shape1, shape2)]
    try:
        broadcast("are_broadcastable", shapes)
    except ValueError:
        return False
    return True


class errstate:
    """NumPy's context manager and decorator, for code that silences floating-point warnings.

    There are no such warnings here, so "ignore" is the only setting, and it changes nothing.
    """

    __module__ = "strida"
    __slots__ = ()

    def __init__(
        self,
        *,
        call: None = None,
        all: str | None = None,
        divide: str | None = None,
        over: str | None = None,
        under: str | None = None,
        invalid: str | None = None,
    ):
        settings = {"all": all, "divide": divide, "over": over, "under": under, "invalid": invalid}
        for keyword, setting in settings.items():
            if setting not in (None, "ignore"):
                raise ValueError(
                    f"errstate: {keyword}={setting!r} is not supported, only 'ignore': "
                    "floating-point errors are never reported; test results with isfinite"
                )
        if call is not None:
            raise ValueError("errstate: call is not supported: no error would ever reach it")

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        return None

    def __call__(self, function: Function) -> Function:
        """The function itself."""
        return function
