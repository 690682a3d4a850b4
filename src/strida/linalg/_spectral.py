"""Eigenvalues and singular values.

In the basis of its own vectors a matrix is diagonal. There the diagonal of a change moves the
values, and each other element turns two vectors, by an angle that divides by their values' gap.
"""

from __future__ import annotations

from strida._core.rule import RESULT, Rule
from strida._ops.choice import where
from strida._ops.matmul import adjoint
from strida._ops.value_checks import refuse, spoiled
from strida.linalg._lapack import (
    EIG,
    EIGH,
    FULL,
    NONE,
    SVD,
    THIN,
    Factorization,
    as_inexact,
    check_matrices,
    pack,
    rounded,
)
from strida.linalg._results import EighResult, EigResult, SVDResult
from strida.linalg._rules import (
    diagonal_of,
    from_lower,
    identity_for,
    matrix_rule,
    onto_lower,
    over_more_matrices,
    with_extra_columns,
    without_extra_columns,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.tensor import Tensor
    from strida._types import TensorLike


def _unused_pairs(*cotangents: Tensor) -> Tensor:
    """The pairs of vectors of which neither has a cotangent."""
    unused = (cotangents[0] == 0).all(-2)
    for other in cotangents[1:]:
        unused = unused & (other == 0).all(-2)
    return unused[..., None] & unused[..., None, :]


def _spared(divisor: Tensor, unused: Tensor | bool) -> Tensor:
    """Values that coincide do no harm as long as their vectors are unused."""
    return where((divisor == 0) & unused, float("inf"), divisor)


def _gaps(values: Tensor, unused: Tensor | bool = False) -> Tensor:
    return _spared(values[..., None, :] - values[..., None], (identity_for(values) != 0) | unused)


def _free_of_phase(name: str, turns: Tensor) -> Tensor:
    """Refuses a cotangent, in the vectors' own basis, that depends on their arbitrary phases."""
    if turns.dtype.kind != "c":
        return turns
    depends = abs(diagonal_of(turns).imag) > 0.01 * (1 + abs(turns).sum(-2))
    message = f"{name}: the function depends on the phase of a complex vector, which is arbitrary"
    return spoiled(turns, refuse(depends, RuntimeError, message))


def _pull_eigh(call: Call, g: Tensor) -> Tensor:
    shape = call.operands[0].shape
    (w, v), (by_w, by_v) = (_eigh.unpack(x, shape, THIN) for x in (call.result, g))
    turns = _free_of_phase("eigh", adjoint(v) @ by_v)
    inner = turns / _gaps(w.real, _unused_pairs(by_v)) + identity_for(w) * by_w.real[..., None]
    return onto_lower(v @ inner @ adjoint(v))


def _push_eigh(call: Call, da: Tensor) -> Tensor:
    w, v = _eigh.unpack(call.result, da.shape, THIN)
    change = adjoint(v) @ from_lower(da) @ v
    return pack(da.shape[:-2], diagonal_of(change).real, v @ (change / _gaps(w.real)))


def _pull_eigvalsh(call: Call, g: Tensor) -> Tensor:
    v = _eigh.parts(call.params[0], call.operands[0])[1]
    return onto_lower((v * g.real[..., None, :]) @ adjoint(v))


def _push_eigvalsh(call: Call, da: Tensor) -> Tensor:
    v = _eigh.parts(call.params[0], call.operands[0])[1]
    return (v.conj() * (from_lower(da) @ v)).real.sum(-2)


def _spell_values(kernel: Callable[..., Any], xs: Sequence[Tensor], *_: object) -> Tensor:
    values: Tensor = kernel(*xs)
    return values


def _spell_pair(kernel: Callable[..., Any], xs: Sequence[Tensor], *_: object) -> Tensor:
    return pack(xs[0].shape[:-2], *kernel(*xs))


_eigh = Factorization("eigh", EIGH, matrix_rule(_pull_eigh, _push_eigh, (RESULT,)), _spell_pair)
_eigvalsh = Factorization(
    "eigvalsh", EIGH, matrix_rule(_pull_eigvalsh, _push_eigvalsh, (0,)), _spell_values
)
_eig = Factorization("eig", EIG, Rule(over_more_matrices), _spell_pair)
_eigvals = Factorization("eigvals", EIG, Rule(over_more_matrices), _spell_values)


def _real_values(values: Tensor) -> Tensor:
    return values.real.copy() if values.dtype.kind == "c" else values


def _as_lower(name: str, a: Tensor, triangle: str) -> Tensor:
    if triangle in ("L", "l"):
        return a
    if triangle not in ("U", "u"):
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {triangle!r}")
    check_matrices(name, a.shape, square=True)
    return adjoint(a)


def eigh(x: TensorLike, /, UPLO: str = "L") -> EighResult:
    """A named tuple of each Hermitian matrix's ascending `eigenvalues`, and its `eigenvectors`.

    The vectors are orthonormal columns. Only the lower triangle is read, or the upper one if `UPLO`
    is "U".
    """
    a, dtype = as_inexact("eigh", x)
    w, v = _eigh.parts("eigh", _as_lower("eigh", a, UPLO))
    return EighResult(rounded(w.real.copy(), dtype), rounded(v, dtype))


def eigvalsh(x: TensorLike, /, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh` alone, which takes less time."""
    a, dtype = as_inexact("eigvalsh", x)
    values = _eigvalsh.unary(_as_lower("eigvalsh", a, UPLO), ("eigvalsh", NONE))
    return rounded(_real_values(values), dtype)


def eig(x: TensorLike, /) -> EigResult:
    """A named tuple of each matrix's `eigenvalues`, in no order, and unit `eigenvectors`.

    The vectors are columns. Both results are always complex.
    """
    w, v = _eig.parts("eig", as_inexact("eig", x)[0])
    return EigResult(w.copy(), v)


def eigvals(x: TensorLike, /) -> Tensor:
    """The eigenvalues of `eig` alone, which takes less time."""
    return _eigvals.unary(as_inexact("eigvals", x)[0], ("eigvals", NONE))


def _angles(s: Tensor, both: Tensor, opposed: Tensor, unused: Tensor | bool) -> list[Tensor]:
    """What turns left and right vectors the same way, and what turns them against each other."""
    is_fixed = (identity_for(s) != 0) & (both.dtype.kind != "c")
    sums = _spared(s[..., None, :] + s[..., None], is_fixed | unused)
    return [both / (2 * _gaps(s, unused)), opposed / (2 * sums)]


def _pull_svd(call: Call, g: Tensor) -> Tensor:
    shape, (name, vectors) = call.operands[0].shape, call.params
    (s, u, vh), (by_s, by_u, by_vh) = (_svd.unpack(x, shape, vectors) for x in (call.result, g))
    k = s.shape[-1]
    s, u, vh = s.real, u[..., :k], vh[..., :k, :]
    by_u, by_v = (without_extra_columns(name, x, k) for x in (by_u, adjoint(by_vh)))
    left, right, unused = adjoint(u) @ by_u, vh @ by_v, _unused_pairs(by_u, by_v)
    both, opposed = _angles(s, _free_of_phase(name, left + right), left - right, unused)
    inner = both + adjoint(both) + opposed - adjoint(opposed)
    inner = inner + identity_for(s) * by_s.real[..., None]
    sizes = _spared(s, diagonal_of(unused))[..., None, :]
    if shape[-1] > k:  # the longer vectors can also leave the space that they span
        return u @ (inner @ vh + adjoint((by_v - adjoint(vh) @ right) / sizes))
    return (u @ inner + (by_u - u @ left) / sizes if shape[-2] > k else u @ inner) @ vh


def _push_svd(call: Call, da: Tensor) -> Tensor:
    s, whole_u, whole_vh = _svd.unpack(call.result, da.shape, call.params[1])
    k, whole_v = s.shape[-1], adjoint(whole_vh)
    s, u, v = s.real, whole_u[..., :k], whole_v[..., :k]
    moved = da @ v
    change = adjoint(u) @ moved
    both, opposed = _angles(s, change + adjoint(change), change - adjoint(change), False)
    du, dv = u @ (both + opposed), v @ (both - opposed)
    if da.shape[-2] > k:
        du = du + (moved - u @ change) / s[..., None, :]
    if da.shape[-1] > k:
        dv = dv + (adjoint(da) @ u - v @ adjoint(change)) / s[..., None, :]
    du, dv = with_extra_columns(du, whole_u), with_extra_columns(dv, whole_v)
    return pack(da.shape[:-2], diagonal_of(change).real, du, adjoint(dv))


def _pull_svdvals(call: Call, g: Tensor) -> Tensor:
    u, _, vh = singular_parts(call.params[0], call.operands[0])
    return (u * g.real[..., None, :]) @ vh


def _push_svdvals(call: Call, da: Tensor) -> Tensor:
    u, _, vh = singular_parts(call.params[0], call.operands[0])
    return (u.conj() * (da @ adjoint(vh))).real.sum(-2)


def _spell_svd(kernel: Callable[..., Any], xs: Sequence[Tensor], _: str, vectors: int) -> Tensor:
    u, s, vh = kernel(*xs, full_matrices=vectors == FULL)
    return pack(xs[0].shape[:-2], s, u, vh)


_svd = Factorization("svd", SVD, matrix_rule(_pull_svd, _push_svd, (RESULT,)), _spell_svd)
_svdvals = Factorization(
    "svdvals", SVD, matrix_rule(_pull_svdvals, _push_svdvals, (0,)), _spell_values
)


def singular_parts(name: str, a: Tensor, vectors: int = THIN) -> tuple[Tensor, Tensor, Tensor]:
    """`svd`, for a tensor in one of LAPACK's dtypes."""
    s, u, vh = _svd.parts(name, a, vectors)
    return u, s.real.copy(), vh


def singular_values(name: str, a: Tensor) -> Tensor:
    """`svdvals`, likewise."""
    return _real_values(_svdvals.unary(a, (name, NONE)))


def as_hermitian(name: str, a: Tensor) -> Tensor:
    """The matrices that an argument stands for under `hermitian=True`."""
    check_matrices(name, a.shape, square=True)
    return from_lower(a)


def svd(
    x: TensorLike, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Unitary U and Vh and descending values S, for which each matrix is `U @ diag(S) @ Vh`.

    Without `full_matrices`, U and Vh have only min(m, n) vectors. Without `compute_uv` the result
    is S alone. With `hermitian`, only the lower triangle is read.
    """
    a, dtype = as_inexact("svd", x)
    a = as_hermitian("svd", a) if hermitian else a
    if not compute_uv:
        return rounded(singular_values("svd", a), dtype)
    u, s, vh = singular_parts("svd", a, FULL if full_matrices else THIN)
    return SVDResult(rounded(u, dtype), rounded(s, dtype), rounded(vh, dtype))


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values of each matrix, in descending order."""
    a, dtype = as_inexact("svdvals", x)
    return rounded(singular_values("svdvals", a), dtype)
