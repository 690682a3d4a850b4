"""Determinants."""

from __future__ import annotations

from strida._core.rule import RESULT
from strida._ops.choice import where
from strida._ops.creation import ones_like, zeros_like
from strida._ops.dtypes import finfo
from strida._ops.join import concat
from strida._ops.logic import isfinite
from strida._ops.matmul import adjoint
from strida.linalg._lapack import DET, NONE, SLOGDET, Factorization, as_inexact, pack, rounded
from strida.linalg._results import SlogdetResult
from strida.linalg._rules import constant, diagonal_of, identity_for, matrix_rule, with_derivative
from strida.linalg._spectral import singular_parts
from strida.linalg._systems import inverse_or_nan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.rule import Call
    from strida._core.tensor import Tensor
    from strida._types import TensorLike


def _product_of_others(x: Tensor) -> Tensor:
    """Along the last axis. It halves the axis and never divides, so zeros need no special care."""
    length = x.shape[-1]
    if length <= 1:
        return ones_like(x)
    if length % 2:
        return _product_of_others(concat([x, ones_like(x[..., :1])], -1))[..., :-1]
    first, second = x[..., : length // 2], x[..., length // 2 :]
    outer = _product_of_others(first * second)
    return concat([outer * second, outer * first], -1)


def _rotations(a: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The SVD of `a`, and the determinant of its rotations, which is NaN unless `a` is finite."""
    finite = isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = singular_parts("det", where(finite, a, 0))
    return u, s, vh, where(finite, det(u @ vh)[..., None, None], float("nan"))


def _change_of_cofactors(call: Call, da: Tensor) -> Tensor:
    """Worked out for the diagonal matrix of singular values, where minors are plain products."""
    u, s, vh, phase = _rotations(call.operands[0])
    one = identity_for(s)
    minors = _product_of_others(where(one != 0, 1, s[..., None, :])) * (1 - one)
    turned = adjoint(u) @ da @ adjoint(vh)
    change = one * (minors @ diagonal_of(turned)[..., None]) - minors * turned.mT
    return phase * (u.conj() @ change @ vh.conj())


_as_cofactors = with_derivative(
    "det", lambda call, g: _change_of_cofactors(call, g.conj()).conj(), _change_of_cofactors
)


def _cofactors(a: Tensor) -> Tensor:
    """The derivative of the determinant: that times the inverse, or else from the SVD.

    The first is accurate even near a singular matrix, since both come from the same LU factors.
    The SVD loses small values to rounding, as when rows or columns differ much in scale.
    """
    fixed = constant(a)
    value = det(fixed)[..., None, None]
    direct = value * inverse_or_nan.unary(fixed, ("det", NONE)).mT
    is_normal = abs(value) >= finfo(a.dtype).smallest_normal
    is_direct = is_normal & isfinite(direct).all((-2, -1), keepdims=True)
    u, s, vh, phase = _rotations(where(is_direct, 0, fixed))  # zeros take the least time
    by_svd = phase * ((u * _product_of_others(s)[..., None, :]) @ vh).conj()
    return _as_cofactors(a, where(is_direct, direct, by_svd))


_DET_RULE = matrix_rule(
    lambda call, g: g[..., None, None] * _cofactors(call.operands[0]).conj(),
    lambda call, da: (_cofactors(call.operands[0]) * da).sum((-2, -1)),
    (0,),
)
_det = Factorization("det", DET, _DET_RULE, lambda kernel, operands, *_: kernel(*operands))


def det(x: TensorLike, /) -> Tensor:
    """The determinant of each matrix."""
    a, dtype = as_inexact("det", x)
    return rounded(_det.unary(a, ("det", NONE)), dtype)


def _pull_slogdet(call: Call, g: Tensor) -> Tensor:
    weight = g[..., 1].real
    if g.dtype.kind == "c":
        weight = weight + 1j * (g[..., 0] * call.result[..., 0].conj()).imag
    return weight[..., None, None] * adjoint(inverse_or_nan.unary(call.operands[0], call.params))


def _push_slogdet(call: Call, da: Tensor) -> Tensor:
    change = (inverse_or_nan.unary(call.operands[0], call.params).mT * da).sum((-2, -1))
    sign = call.result[..., 0]
    turn = 1j * change.imag * sign if da.dtype.kind == "c" else zeros_like(sign)
    return pack(sign.shape, turn, change.real)


_slogdet = Factorization(
    "slogdet",
    SLOGDET,
    matrix_rule(_pull_slogdet, _push_slogdet, (0, RESULT)),
    lambda kernel, operands, *_: pack(operands[0].shape[:-2], *kernel(*operands)),
)


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """A named tuple of each determinant's `sign` and the logarithm of its magnitude, `logabsdet`.

    Neither overflows. A singular matrix gives 0 and -inf. A complex sign has magnitude 1.
    """
    a, dtype = as_inexact("slogdet", x)
    sign, logarithm = _slogdet.parts("slogdet", a, NONE)
    return SlogdetResult(rounded(sign.copy(), dtype), rounded(logarithm.real.copy(), dtype))
