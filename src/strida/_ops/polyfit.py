"""Fitting polynomials."""

from __future__ import annotations

from strida._core.conversion import as_tensors, convert
from strida._core.dtype import float64, work_dtype
from strida._core.promotion import check_computable, promote_all
from strida._core.shapes import as_int
from strida._core.spec import make_spec
from strida._ops.choice import where
from strida._ops.dtypes import finfo
from strida._ops.reducing import averaged
from strida._ops.scan import cumulative_prod
from strida._ops.settings import is_real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._types import TensorLike

__all__ = ["polyfit"]


def _check_samples(x: Tensor, y: Tensor, *weights: Tensor) -> None:
    check_computable("polyfit", [given._spec for given in (x, y, *weights)])
    if x.ndim != 1 or not x.size:
        raise TypeError(f"polyfit: x must be a vector that is not empty, not shape {x.shape}")
    if y.ndim > 2 or y.shape[:1] != x.shape:
        raise TypeError(f"polyfit: y must be a vector or matrix of {x.size} rows, not {y.shape}")
    if weights and weights[0].shape != x.shape:
        raise TypeError(f"polyfit: w must have shape {x.shape}, not {weights[0].shape}")


def polyfit(
    x: TensorLike,
    y: TensorLike,
    deg: float,
    rcond: float | None = None,
    full: bool = False,
    w: TensorLike | None = None,
    cov: bool | str = False,
) -> Any:
    """The polynomial of degree `deg` that is nearest to `y` at `x`, highest power first.

    Each column of `y` is a fit of its own, and `w` multiplies the errors. With `full`, there
    follow the residuals, rank and singular values of `linalg.lstsq`, and `rcond`. Otherwise `cov`
    adds the coefficients' covariance, which is scaled by the residuals unless it is "unscaled".
    """
    # Here, so that the other functions that load with this one do not wait for all of linalg.
    from strida.linalg._lapack import NONE
    from strida.linalg._least_squares import least_squares, residuals, squared_errors
    from strida.linalg._norms import vector_norm
    from strida.linalg._systems import inverse

    if isinstance(deg, float) and deg.is_integer():
        deg = int(deg)
    name, count = "polyfit", as_int("polyfit", deg, "deg") + 1
    if count < 1:
        raise ValueError(f"polyfit: deg cannot be negative: {deg}")
    x, y, *weights = given = as_tensors(name, x, y, *([] if w is None else [w]))
    _check_samples(*given)
    if rcond is not None and not is_real(rcond):
        raise TypeError(f"polyfit: rcond must be a real number, not {rcond!r}")
    rtol = x.size * finfo(work_dtype(averaged(x.dtype))).eps if rcond is None else rcond
    dtype = promote_all([float64, *(tensor.dtype for tensor in given)])
    x, b = convert(name, x, dtype), convert(name, y if y.ndim > 1 else y[:, None], dtype)
    make_spec(name, dtype, (count, x.size))  # which refuses a vast degree in this name
    a = cumulative_prod(x.expand(count - 1, -1), axis=0, include_initial=True)[::-1].mT
    if weights:
        a, b = a * weights[0][:, None], b * weights[0][:, None]
    sizes = vector_norm(a, axis=0)  # columns of one length are far better conditioned
    sizes = where(sizes == 0, 1, sizes)
    a = a / sizes
    scaled, rank, s = least_squares(name, a, b, rtol if rtol >= 0 else finfo(dtype).eps)
    coefficients = (scaled / sizes[:, None]).reshape((count, *y.shape[1:]))
    if full:
        errors = residuals(name, a, scaled, b, rank)
        return coefficients, errors, rank, s, convert(name, rtol, float64, s.device)
    if not cov:
        return coefficients
    if x.size <= count and cov != "unscaled":
        raise ValueError(f"polyfit: scaling the covariance takes over {count} points, not {x.size}")
    covariance = inverse.unary(a.mT @ a, (name, NONE)) / (sizes[:, None] * sizes)
    covariance = covariance if y.ndim == 1 else covariance[..., None]
    if cov == "unscaled":
        return coefficients, covariance
    return coefficients, covariance * (squared_errors(a, scaled, b) / (x.size - count))
