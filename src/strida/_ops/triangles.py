"""Diagonals and triangles of matrices."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.device import device_flags
from strida._core.dtype import bool_, int64
from strida._core.plan import check_writable
from strida._core.primitive import assign
from strida._core.shapes import as_int
from strida._core.spec import META
from strida._core.tensor import Tensor
from strida._ops.creation import empty, full, zeros
from strida._ops.flat import flat
from strida._ops.masks import masked_fill, true_indices
from strida._ops.selection import as_values
from strida._ops.views import flip
from strida._ops.windows import diagonal, sliding_window_view, writable_diagonal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._types import TensorLike


def _side_of(rows: int, columns: int, k: int, above: bool, device: str | None) -> Tensor:
    """A mask of what lies above diagonal `k`, or else of the rest.

    It is constant along each diagonal, so its rows are windows on one short vector.
    """
    line = full(rows + columns, above, bool_, device=device)
    line[: max(rows + k + 1, 0)] = not above
    return flip(sliding_window_view(line, columns)[1:], 0)


def _zeroed(name: str, x: TensorLike, k: int, above: bool) -> Tensor:
    x = as_tensor(name, x)
    if not x.ndim:
        raise TypeError(f"{name}: a 0-d tensor has no triangles")
    rows, columns = x.shape[-2:] if x.ndim > 1 else x.shape * 2
    return masked_fill(x, _side_of(rows, columns, k, above, x.device), 0)


def tril(x: TensorLike, /, k: int = 0) -> Tensor:
    """A copy with zeros above diagonal `k` of the last two axes (positive: above the main one)."""
    return _zeroed("tril", x, as_int("tril", k, "k"), above=True)


def triu(x: TensorLike, /, k: int = 0) -> Tensor:
    """A copy with zeros below diagonal `k` of the last two axes (positive: above the main one)."""
    return _zeroed("triu", x, as_int("triu", k, "k") - 1, above=False)


def _count_up_to(rows: int, columns: int, k: int) -> int:
    """The elements on and below diagonal `k`: a triangle, less the corners that stick out."""
    whole, top, right, both = (
        max(side, 0) * (side + 1) // 2 for side in (rows + k, k, rows + k - columns, k - columns)
    )
    return whole - top - right + both


def _indices_of(
    name: str, n: int, m: int | None, k: int, above: bool, device: str | None
) -> tuple[Tensor, ...]:
    rows = max(as_int(name, n, "n"), 0)
    columns = rows if m is None else max(as_int(name, m, "m"), 0)
    if not device_flags(device) & META:
        return true_indices(name, _side_of(rows, columns, k, above, device))
    below = _count_up_to(rows, columns, k)
    return tuple(empty((2, rows * columns - below if above else below), int64, device=device))


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: str | None = None
) -> tuple[Tensor, ...]:
    """The rows and the columns of the elements on and below diagonal `k` of an n by m matrix."""
    return _indices_of("tril_indices", n, m, as_int("tril_indices", k, "k"), False, device)


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: str | None = None
) -> tuple[Tensor, ...]:
    """The rows and the columns of the elements on and above diagonal `k` of an n by m matrix."""
    return _indices_of("triu_indices", n, m, as_int("triu_indices", k, "k") - 1, True, device)


def diag(x: TensorLike, /, k: int = 0) -> Tensor:
    """A new matrix with a vector on its diagonal `k`, or a read-only view of a matrix's."""
    x, k = as_tensor("diag", x), as_int("diag", k, "k")
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag: expected a vector or a matrix, not shape {x.shape}")
    result = zeros((x.size + abs(k),) * 2, x.dtype, device=x.device)
    assign(writable_diagonal(result, k), x)
    return result


def fill_diagonal(x: Tensor, /, val: TensorLike, wrap: bool = False) -> None:
    """Writes `val`, flattened and repeated or cut short to fit, where all indices are equal.

    With `wrap`, the diagonal of a tall matrix skips a row and starts again.
    """
    name = "fill_diagonal"
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: can only write to a tensor, not to a {type(x).__name__}")
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"{name}: expected a matrix or more axes of one size, not {x.shape}")
    check_writable(name, x._spec)
    values, size = as_values(name, val, x), x.shape[-1]
    if x.ndim == 2 and not wrap and not values.ndim:
        assign(writable_diagonal(x), values)
        return
    step = sum(size**axis for axis in range(x.ndim))
    flat(x)[: None if wrap else size**x.ndim : step] = values
