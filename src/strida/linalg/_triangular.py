"""The factorizations with a triangular factor: Cholesky and QR."""

from __future__ import annotations

from strida._core.rule import RESULT, Rule
from strida._ops.join import concat
from strida._ops.matmul import adjoint
from strida._ops.triangles import tril, triu
from strida.linalg._lapack import (
    CHOLESKY,
    FULL,
    NONE,
    QR,
    QR_RAW,
    THIN,
    Factorization,
    as_inexact,
    check_matrices,
    pack,
    rounded,
)
from strida.linalg._results import QRResult
from strida.linalg._rules import (
    from_lower,
    half_lower,
    matrix_rule,
    onto_lower,
    over_more_matrices,
    with_extra_columns,
    without_extra_columns,
)
from strida.linalg._systems import solve_triangular

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.tensor import Tensor
    from strida._types import TensorLike


def _on_both_sides(factor: Tensor, x: Tensor, *, lower: bool) -> Tensor:
    """`inv(factor) @ x @ inv(adjoint(factor))`, for a Hermitian `x`."""
    once = solve_triangular("cholesky", factor, x, lower=lower)
    return solve_triangular("cholesky", factor, adjoint(once), lower=lower)


def _pull_cholesky(call: Call, g: Tensor) -> Tensor:
    upper = adjoint(call.result)
    g = tril(g)  # the other half is constant, and its cotangent may be NaN, as after `log`
    return half_lower(_on_both_sides(upper, from_lower(upper @ g), lower=False))


def _push_cholesky(call: Call, da: Tensor) -> Tensor:
    lower: Tensor = call.result
    return lower @ half_lower(_on_both_sides(lower, from_lower(da), lower=True))


_cholesky = Factorization(
    "cholesky",
    CHOLESKY,
    matrix_rule(_pull_cholesky, _push_cholesky, (RESULT,)),
    lambda kernel, operands, *_: kernel(*operands),
)


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular L for which each positive definite matrix is `L @ L.mT.conj()`.

    Only the lower triangle is read. With `upper` it reads the upper one, and gives `L.mT.conj()`.
    """
    a, dtype = as_inexact("cholesky", x)
    if not upper:
        return rounded(_cholesky.unary(a, ("cholesky", NONE)), dtype)
    check_matrices("cholesky", a.shape, square=True)
    return rounded(_cholesky.unary(a.mT, ("cholesky", NONE)).mT, dtype)


def _thin_factors(call: Call) -> tuple[Tensor, Tensor, int]:
    (a,), (name, vectors) = call.operands, call.params
    r, q = _qr.unpack(call.result, a.shape, vectors) if vectors else _qr.parts(name, a)
    k = min(a.shape[-2:])
    return q[..., :k], r[..., :k, :], k


def _pull_qr(call: Call, g: Tensor) -> Tensor:
    (q, r, k), shape = _thin_factors(call), call.operands[0].shape
    by_r, *others = _qr.unpack(g, shape, call.params[1])
    by_r = triu(by_r[..., :k, :])
    by_q = without_extra_columns("qr", others[0], k) if others else q * 0
    if k < shape[-1]:  # the columns after the first square are only multiplied by q's adjoint
        by_q = by_q + q @ (r[..., k:] @ adjoint(by_r[..., k:]))
    square = r[..., :k]
    inner = from_lower(square @ adjoint(by_r[..., :k]) - adjoint(by_q) @ q)
    by_a = adjoint(solve_triangular("qr", square, adjoint(by_q + q @ inner), lower=False))
    return concat([by_a, q @ by_r[..., k:]], -1) if k < shape[-1] else by_a


def _push_qr(call: Call, da: Tensor) -> Tensor:
    (q, r, k), vectors = _thin_factors(call), call.params[1]
    scaled = solve_triangular("qr", r[..., :k].mT, da[..., :k].mT, lower=True).mT
    stretch = adjoint(onto_lower(adjoint(q) @ scaled))
    dq, dr = scaled - q @ stretch, triu(stretch @ r[..., :k])
    if k < da.shape[-1]:
        dr = concat([dr, adjoint(dq) @ q @ r[..., k:] + adjoint(q) @ da[..., k:]], -1)
    if not vectors:
        return pack(da.shape[:-2], dr)
    whole_r, whole_q = _qr.unpack(call.result, da.shape, vectors)
    dr = concat([dr, whole_r[..., k:, :]], -2)  # those rows are always zero
    return pack(da.shape[:-2], dr, with_extra_columns(dq, whole_q))


_MODES = {"r": NONE, "reduced": THIN, "complete": FULL}


def _spell_qr(kernel: Callable[..., Any], xs: Sequence[Tensor], _: str, vectors: int) -> Tensor:
    factors = kernel(*xs, mode=list(_MODES)[vectors])
    return pack(xs[0].shape[:-2], *(factors[::-1] if vectors else [factors]))


_qr = Factorization("qr", QR, matrix_rule(_pull_qr, _push_qr, (0, RESULT)), _spell_qr)
_raw_qr = Factorization("qr in mode 'raw'", QR_RAW, Rule(over_more_matrices))


def qr(x: TensorLike, /, mode: str = "reduced") -> Any:
    """Orthonormal columns Q and an upper triangular R, for which each matrix is `Q @ R`.

    Q has min(m, n) columns in mode "reduced" and m in mode "complete". Mode "r" gives R alone, and
    "raw" the transpose of LAPACK's reflectors, with their factors.
    """
    a, dtype = as_inexact("qr", x)
    if mode == "raw":
        reflectors, factors = _raw_qr.parts("qr", a, NONE)
        return rounded(reflectors.mT, dtype), rounded(factors, dtype)
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"qr: mode must be 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    r, *q = _qr.parts("qr", a, _MODES[mode])
    return QRResult(rounded(q[0], dtype), rounded(r, dtype)) if q else rounded(r, dtype)
