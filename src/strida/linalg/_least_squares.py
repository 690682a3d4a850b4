"""Ranks, pseudo-inverses and least squares, which all count small singular values as zero."""

from __future__ import annotations

from strida._core.conversion import convert
from strida._core.recording import varies
from strida._core.trace import highest_trace
from strida._ops.choice import where
from strida._ops.creation import empty
from strida._ops.dtypes import finfo
from strida._ops.matmul import adjoint
from strida._ops.settings import is_real
from strida._ops.value_checks import refuse
from strida.linalg._lapack import LinAlgError, as_inexact, rounded
from strida.linalg._rules import constant, with_derivative
from strida.linalg._spectral import as_hermitian, singular_parts, singular_values
from strida.linalg._systems import as_system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.rule import Call
    from strida._core.tensor import Tensor
    from strida._types import TensorLike


def _per_matrix(name: str, tolerance: TensorLike, s: Tensor) -> Tensor:
    return convert(name, tolerance, s.dtype, s.device)[..., None]


def _are_kept(name: str, a: Tensor, s: Tensor, rtol: TensorLike | None) -> Tensor:
    """Which singular values of `a` count."""
    if rtol is None:
        return s > s[..., :1] * (max(a.shape[-2:]) * finfo(s.dtype).eps)
    return s > s[..., :1] * _per_matrix(name, rtol, s)


def _either(name: str, other: str, given: TensorLike | None, rtol: TensorLike | None) -> None:
    if given is not None and rtol is not None:
        raise ValueError(f"{name}: {other} and rtol cannot both be given")


def matrix_rank(
    x: TensorLike,
    /,
    tol: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """How many singular values of each matrix exceed `tol`, or `rtol` times the largest.

    By default `rtol` is max(m, n) times epsilon. With `hermitian`, only the lower triangle is read.
    """
    name = "matrix_rank"
    _either(name, "tol", tol, rtol)
    a = constant(as_inexact(name, x)[0])
    if a.ndim < 2:
        return (a != 0).any().astype("int64")
    s = singular_values(name, as_hermitian(name, a) if hermitian else a)
    return (_are_kept(name, a, s, rtol) if tol is None else s > _per_matrix(name, tol, s)).sum(-1)


def _out_of_range(a: Tensor, p: Tensor, x: Tensor) -> Tensor:
    """`(1 - a @ p) @ x @ p @ adjoint(p)`, with no product larger than a tall or wide `a`."""
    if a.shape[-2] < a.shape[-1]:
        y = x @ p
        return (y - a @ p @ y) @ adjoint(p)
    # Two factors of `p` could leave the dtype's range, so `x` and `a` take the scale of one.
    size = abs(constant(p)).max((-2, -1), keepdims=True, initial=finfo(p.dtype).tiny)
    unit = p / size
    y = (x * size) @ (unit @ adjoint(p))
    return y - (a * size) @ (unit @ y)


def _between(p: Tensor, x: Tensor) -> Tensor:
    """`p @ x @ p`, likewise."""
    return p @ x @ p if p.shape[-2] < p.shape[-1] else p @ (x @ p)


def _turning_ranges(a: Tensor, p: Tensor, x: Tensor) -> Tensor:
    """The part of the derivative that an inverse lacks, as its adjoint. It is its own transpose."""
    return _out_of_range(a, p, x) + adjoint(_out_of_range(adjoint(a), adjoint(p), adjoint(x)))


def _pull_pinv(call: Call, g: Tensor) -> Tensor:
    a, p = call.operands[0], call.result
    return _turning_ranges(a, p, adjoint(g)) - _between(adjoint(p), g)


def _push_pinv(call: Call, da: Tensor) -> Tensor:
    a, p = call.operands[0], call.result
    return adjoint(_turning_ranges(a, p, da)) - _between(p, da)


# Golub and Pereyra's derivative, which holds at any constant rank and for repeated values too.
_as_pinv = with_derivative("pinv", _pull_pinv, _push_pinv)


class _Truncated:
    """The SVD of `a`, less its small values. The pseudo-inverse is `right @ left`."""

    def __init__(self, name: str, a: Tensor, rtol: TensorLike | None):
        u, self.values, vh = singular_parts(name, constant(a))
        self.kept = _are_kept(name, a, self.values, rtol)
        self.left = adjoint(u)
        self.right = adjoint(vh) / where(self.kept, self.values, float("inf"))[..., None, :]
        self.a = a.expand(self.kept.shape[:-1] + a.shape[-2:])  # tolerances may add batch axes

    def pinv(self) -> Tensor:
        return _as_pinv(self.a, self.right @ self.left)


def pinv(
    x: TensorLike,
    /,
    rcond: TensorLike | None = None,
    hermitian: bool = False,
    *,
    rtol: TensorLike | None = None,
) -> Tensor:
    """The pseudo-inverse of each matrix.

    Singular values up to `rtol` (also called `rcond`) times the largest count as zero; by default
    it is max(m, n) times epsilon. With `hermitian`, only the lower triangle is read.
    """
    _either("pinv", "rcond", rcond, rtol)
    a, dtype = as_inexact("pinv", x)
    a = as_hermitian("pinv", a) if hermitian else a
    return rounded(_Truncated("pinv", a, rtol if rcond is None else rcond).pinv(), dtype)


def least_squares(name: str, a: Tensor, b: Tensor, rtol: TensorLike | None) -> list[Tensor]:
    """The solutions for the columns of `b`, the rank, and the singular values."""
    svd = _Truncated(name, a, rtol)
    x, s = svd.right @ (svd.left @ constant(b)), svd.values
    if highest_trace(name, (a, b)):
        # The factors give the better value, and the pseudo-inverse gives the derivative.
        product, values = svd.pinv() @ b, singular_values(name, a)
        x, s = x + (product - constant(product)), s + (values - constant(values))
    return [x, svd.kept.sum(-1), s]


def squared_errors(a: Tensor, x: Tensor, b: Tensor) -> Tensor:
    """The sum for each column of `b`."""
    errors = a @ x - b
    return (errors * errors.conj()).real.sum(-2)


def _counts_as_full(name: str, is_deficient: Tensor) -> bool:
    """Where no value may decide a shape, it is that of full rank. `jit` has to match eager code."""
    if is_deficient.device == "meta" or is_deficient.batch_dims:
        return True
    if not varies(is_deficient):
        return not is_deficient
    message = f"{name}: under jit, a tall matrix must have full rank; use pinv(a) @ b"
    refuse(is_deficient, RuntimeError, message)
    return True


def residuals(name: str, a: Tensor, x: Tensor, b: Tensor, rank: Tensor) -> Tensor:
    """The squared errors, or nothing unless every matrix is tall and has full rank."""
    m, n = a.shape[-2:]
    if m > n and _counts_as_full(name, (rank < n).any()):
        return squared_errors(a, x, b)
    return empty(0, a.real.dtype, device=a.device)


def lstsq(
    a: TensorLike, b: TensorLike, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Least squares: the shortest x that brings `a @ x` nearest to `b`.

    The result is a tuple of x, the residuals, the rank of `a` and its singular values. Those up to
    `rcond` times the largest count as zero: by default max(m, n) times epsilon, and epsilon if it
    is negative. The residuals are the sums of squared errors for each column of `b`, and are empty
    unless `a` is tall and has full rank. Under `vmap` and on the meta device a tall `a` always has
    them, and under `jit` it raises `RuntimeError` if it lacks full rank.
    """
    try:
        a, b, dtype = as_system("lstsq", a, b)
    except ValueError as error:
        raise LinAlgError(*error.args) from None
    if rcond is not None and not is_real(rcond):
        raise TypeError(f"lstsq: rcond must be a real number, not {rcond!r}")
    sides = b if b.ndim > 1 else b[:, None]
    rtol = finfo(a.dtype).eps if rcond is not None and rcond < 0 else rcond
    x, rank, s = least_squares("lstsq", a, sides, rtol)
    errors = rounded(residuals("lstsq", a, x, sides, rank), dtype)
    return rounded(x if b.ndim > 1 else x[..., 0], dtype), errors, rank, rounded(s, dtype)
