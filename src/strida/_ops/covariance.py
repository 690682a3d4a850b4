"""Covariance and correlation matrices."""

from __future__ import annotations

from strida._core.conversion import as_tensors, convert
from strida._core.dtype import DType, float64, work_dtype
from strida._core.primitive import as_result
from strida._core.promotion import check_computable, promote_all
from strida._ops import reduce
from strida._ops.arithmetic import conj, maximum, rint, sqrt
from strida._ops.choice import clip, where
from strida._ops.creation import eye
from strida._ops.join import concat
from strida._ops.matmul import matmul
from strida._ops.reinterpret import imag, real
from strida._ops.reshape import reshape
from strida._ops.settings import as_setting
from strida._ops.value_checks import refuse, spoiled
from strida._ops.views import squeeze
from strida._ops.windows import diagonal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike


def _variables(
    name: str, x: TensorLike, y: TensorLike | None, rowvar: bool, dtype: DTypeLike | None
) -> tuple[Tensor, DType]:
    """A row for each variable, and the result's dtype."""
    parts = as_tensors(name, x) if y is None else as_tensors(name, x, y)
    check_computable(name, [part._spec for part in parts])
    target = promote_all([float64, *(p.dtype for p in parts)]) if dtype is None else DType(dtype)
    if target.kind not in "fc":
        raise TypeError(f"{name}: dtype must be a floating one, not {target}")
    blocks: list[Tensor] = []
    for part in parts:
        if part.ndim > 2:
            raise ValueError(f"{name}: shape {part.shape} has more than two axes")
        block = part if part.ndim == 2 else reshape(part, (1, part.size))
        by_rows = rowvar or part.ndim < 2 or (blocks and part.shape[0] == 1)
        blocks.append(convert(name, block if by_rows else block.T, work_dtype(target)))
    if blocks[0].shape[1] != blocks[-1].shape[1]:
        counts = " and ".join(str(block.shape[1]) for block in blocks)
        raise ValueError(f"{name}: the numbers of observations differ: {counts}")
    return blocks[0] if y is None else concat(blocks), target


def _as_weights(what: str, weights: TensorLike, rows: Tensor) -> Tensor:
    found = convert("cov", weights, float64)
    if found.shape != rows.shape[1:]:
        raise RuntimeError(f"cov: {what} of shape {found.shape} for {rows.shape[1]} observations")
    if what == "fweights":
        fractional = found != rint(found)
        found = spoiled(found, refuse(fractional, TypeError, "cov: fweights must be whole numbers"))
    message = f"cov: {what} cannot be negative: {{}}"
    found = spoiled(found, refuse(found < 0, ValueError, message, found.min(initial=0)))
    return convert("cov", found, real(rows).dtype, rows.device)


def _scatter_matrix(rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """The sums of products of deviations."""
    if weights is None:
        weighted = centred = rows - reduce.mean(rows, 1, keepdims=True)
    else:
        centred = rows - reduce.sum(rows * weights, 1, keepdims=True) / reduce.sum(weights)
        weighted = centred * weights
    return matmul(centred, (conj(weighted) if rows.dtype.kind == "c" else weighted).T)


def cov(
    m: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: TensorLike | None = None,
    aweights: TensorLike | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The covariance matrix of the variables in the rows (or else the columns) of `m` and `y`.

    Sums are divided by `count - ddof`, where `ddof` is 1 unless `bias`. `fweights` repeat
    observations, and `aweights` give their relative importance.
    """
    if ddof is not None and not as_setting("cov", ddof, "ddof").is_integer():
        raise ValueError(f"cov: ddof must be a whole number, not {ddof}")
    lost = int(not bias if ddof is None else ddof)
    rows, target = _variables("cov", m, y, rowvar, dtype)
    if fweights is None and aweights is None:
        result = _scatter_matrix(rows) / max(rows.shape[1] - lost, 0)
    else:
        repeats = 1 if fweights is None else _as_weights("fweights", fweights, rows)
        importance = 1 if aweights is None else _as_weights("aweights", aweights, rows)
        weights = convert("cov", repeats * importance)
        total = reduce.sum(weights)
        freedom = total - lost * (reduce.sum(weights * importance) / total)
        result = _scatter_matrix(rows, weights) / maximum(freedom, 0)
    return squeeze(convert("cov", result, target))


def corrcoef(
    x: TensorLike,
    y: TensorLike | None = None,
    rowvar: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Pearson's correlation of each pair of variables, which are given as in `cov`."""
    rows, target = _variables("corrcoef", x, y, rowvar, dtype)
    products = _scatter_matrix(rows) / max(rows.shape[1] - 1, 0)
    variances = real(diagonal(products))
    is_constant = variances == 0  # its NaNs must not reach the derivatives of the other pairs
    sizes = sqrt(where(is_constant, 1, variances))
    nan = complex("nan+nanj") if target.kind == "c" else float("nan")
    result = where(is_constant[:, None] | is_constant, nan, products / sizes[:, None] / sizes)
    # Only rounding goes beyond 1, so taking it off is no part of the derivative.
    values = result.detach()
    clipped = clip(real(values), -1, 1)
    if target.kind == "c":
        clipped = clipped + 1j * clip(imag(values), -1, 1)
    is_diagonal = eye(len(sizes), dtype=bool, device=result.device)
    result = where(is_diagonal, clipped, result + (clipped - values))
    return as_result(squeeze(convert("corrcoef", result, target)))
