"""NumPy's ways of adding axes to tensors of low rank, and of joining the results."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.spec import META
from strida._ops.join import concat, tensor_list
from strida._ops.views import expand_dims

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike

    # For each rank that is too low, where the new axes go.
    NewAxes = tuple[tuple[int, ...], ...]

_AS_VECTOR: NewAxes = ((0,),)
_AS_ROW: NewAxes = ((0, 1), (0,))
_AS_COLUMN: NewAxes = ((0, 1), (1,))
_AS_LAYER: NewAxes = ((0, 1, 2), (0, 2), (2,))


def _raised(x: Tensor, new_axes: NewAxes) -> Tensor:
    return expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x


def _at_least(name: str, values: Sequence[TensorLike], new_axes: NewAxes) -> Any:
    views = tuple([_raised(as_tensor(name, value), new_axes) for value in values])
    return views[0] if len(views) == 1 else views


def atleast_1d(*arrays: TensorLike) -> Any:
    """A view with at least one axis, or a tuple of them for several tensors."""
    return _at_least("atleast_1d", arrays, _AS_VECTOR)


def atleast_2d(*arrays: TensorLike) -> Any:
    """A view with at least two axes, or a tuple of them. A vector becomes a row."""
    return _at_least("atleast_2d", arrays, _AS_ROW)


def atleast_3d(*arrays: TensorLike) -> Any:
    """A view with at least three axes, or a tuple of them.

    Shape `(n,)` becomes `(1, n, 1)`, and `(m, n)` becomes `(m, n, 1)`.
    """
    return _at_least("atleast_3d", arrays, _AS_LAYER)


def scalars_following(tensors: Sequence[Tensor]) -> list[Tensor]:
    """0-d tensors mix with either device, but must follow meta ones before they are given axes."""
    is_meta = any(x._spec.flags & META for x in tensors)
    return [x.to_device("meta") if is_meta and not x.ndim else x for x in tensors]


def joined(name: str, tensors: Sequence[Tensor], axis: int | None, **options: Any) -> Tensor:
    """`concat`, with errors in the name of another operation."""
    try:
        return concat(tensors, axis, **options)
    except (TypeError, ValueError) as error:
        if str(error).startswith("concat:"):
            error.args = (name + str(error).removeprefix("concat"),)
        raise


def _parts(name: str, arrays: Sequence[TensorLike] | Tensor, new_axes: NewAxes) -> list[Tensor]:
    return [_raised(x, new_axes) for x in scalars_following(tensor_list(name, arrays))]


def hstack(
    tup: Sequence[TensorLike] | Tensor,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Tensor:
    """The tensors side by side: joined along axis 1, or end to end if they are vectors."""
    parts = _parts("hstack", tup, _AS_VECTOR)
    return joined("hstack", parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


def vstack(
    tup: Sequence[TensorLike] | Tensor,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Tensor:
    """The tensors one below the other: joined along axis 0, with vectors as rows."""
    parts = tensor_list("vstack", tup)
    shapes = {x._spec.shape for x in parts}
    if len(shapes) == 1 and parts[0].ndim == 1:  # a long list of rows needs no view of each
        rows = joined("vstack", parts, 0, dtype=dtype, casting=casting)
        return rows.reshape(len(parts), parts[0].size)
    return joined("vstack", _parts("vstack", parts, _AS_ROW), 0, dtype=dtype, casting=casting)


def dstack(tup: Sequence[TensorLike] | Tensor) -> Tensor:
    """The tensors joined along axis 2, after `atleast_3d`."""
    return joined("dstack", _parts("dstack", tup, _AS_LAYER), 2)


def column_stack(tup: Sequence[TensorLike] | Tensor) -> Tensor:
    """The tensors joined along axis 1, with vectors as columns."""
    return joined("column_stack", _parts("column_stack", tup, _AS_COLUMN), 1)
