"""Cutting a tensor into views."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.dtype import int64
from strida._core.shapes import MAX_AXES, as_int, as_ints, normalize_axis
from strida._core.spec import PADDED, make_spec
from strida._core.tensor import Tensor, new_tensor
from strida._ops.reshape import reshape
from strida._ops.slicing import basic_view
from strida._ops.values import readable
from strida._ops.views import moveaxis, window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._types import ShapeLike, TensorLike


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """The subtensors along `axis`, as iteration gives them: views, or 0-d copies from a vector."""
    x = as_tensor("unstack", x)
    if not x.ndim:
        raise ValueError("unstack: a 0-d tensor has no axis to be split along")
    return tuple(moveaxis(x, normalize_axis("unstack", axis, x.ndim), 0))


def _equal_parts(x: Tensor, axis: int, start: int, count: int, length: int) -> list[Tensor]:
    """`count` views of `length`, one after the other from `start`."""
    if count < 4 or x.ndim == MAX_AXES or x._spec.flags & PADDED:
        return [window(x, axis, start + n * length, start + (n + 1) * length) for n in range(count)]
    # As the subtensors along a new axis they share one layout, which is worked out once.
    run = window(x, axis, start, start + count * length)
    parts = reshape(run, (*x.shape[:axis], count, length, *x.shape[axis + 1 :]))
    return list(moveaxis(parts, axis, 0))


def _split(name: str, x: Tensor, where: Any, axis: int, exact: bool) -> list[Tensor]:
    axis = normalize_axis(name, axis, x.ndim)
    if isinstance(where, Tensor):
        where = readable(name, where)
    if isinstance(where, (tuple, list, range)) or getattr(where, "shape", None):
        cuts = as_ints(
            name, where.tolist() if hasattr(where, "tolist") else where, "an index", by_axis=False
        )
        before = (slice(None),) * axis
        ends = zip((0, *cuts), (*cuts, None), strict=True)
        return [basic_view(x, (*before, slice(start, stop))) for start, stop in ends]
    if hasattr(where, "item"):
        where = where.item()
    is_whole_float = isinstance(where, float) and where.is_integer()  # such as `len(x) / 2`
    count = int(where) if is_whole_float else as_int(name, where, "the number of sections")
    if count <= 0:
        error = ZeroDivisionError if exact and not count else ValueError
        raise error(f"{name}: the number of sections must be positive, not {count}")
    length, longer = divmod(x.shape[axis], count)
    if exact and longer:
        raise ValueError(
            f"{name}: axis {axis} of shape {x.shape} does not divide into {count} equal sections; "
            "use array_split"
        )
    if count > x.size:  # fails at once if not even the list of the sections would fit in memory
        new_tensor(name, make_spec(name, int64, (count,)))
    return [
        *_equal_parts(x, axis, 0, longer, length + 1),
        *_equal_parts(x, axis, longer * (length + 1), count - longer, length),
    ]


def split(x: TensorLike, /, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """Views of that many equal sections along `axis`, or of the slices between these indices."""
    return _split("split", as_tensor("split", x), indices_or_sections, axis, exact=True)


def array_split(x: TensorLike, /, indices_or_sections: ShapeLike, axis: int = 0) -> list[Tensor]:
    """`split`, in which the first sections are longer by one if the axis does not divide evenly."""
    return _split(
        "array_split", as_tensor("array_split", x), indices_or_sections, axis, exact=False
    )
