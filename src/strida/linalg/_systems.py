"""Square systems of equations, and inverses."""

from __future__ import annotations

from strida._core.conversion import as_tensors, convert
from strida._core.dtype import work_dtype
from strida._core.promotion import check_computable, promote
from strida._core.rule import RESULT, Rule, total
from strida._ops.matmul import adjoint
from strida._ops.products import size_of
from strida._ops.reducing import averaged
from strida._ops.views import moveaxis
from strida.linalg._lapack import (
    INVERSE,
    NONE,
    SOLVE,
    SOLVE_LOWER,
    SOLVE_UPPER,
    Factorization,
    as_inexact,
    check_matrices,
    rounded,
)
from strida.linalg._rules import matrix_rule

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.dtype import DType
    from strida._core.primitive import Primitive
    from strida._core.rule import BatchedCall, Call
    from strida._core.tensor import Tensor
    from strida._types import TensorLike


def _solved(solver: Primitive, name: str, a: Tensor, b: Tensor) -> Tensor:
    """Batch axes that only `b` has become more columns, so that each matrix is factored once."""
    extra = b._spec.ndim - a._spec.ndim
    if extra <= 0:
        return solver.binary(a, b, (name, NONE))
    first, last = range(extra), range(-1 - extra, -1)
    b = moveaxis(b, first, last)
    sides = b.reshape((*b.shape[: a.ndim - 1], size_of(b.shape[a.ndim - 1 :])))
    x = solver.binary(a, sides, (name, NONE))
    return moveaxis(x.reshape(x.shape[:-1] + b.shape[a.ndim - 1 :]), last, first)


def _batch_solve(call: BatchedCall) -> Tensor:
    a, b = (call.operand(number, call.result.ndim) for number in (0, 1))
    return _solved(call.primitive, call.params[0], a, b)


def _pull_solve(call: Call, number: int, g: Tensor) -> Tensor:
    if call.memo is None:
        solver = _OF_ADJOINT[call.primitive]
        call.memo = _solved(solver, call.params[0], adjoint(call.operands[0]), g)
    by_b: Tensor = call.memo
    return by_b if number else -by_b @ adjoint(call.result)


def _push_solve(call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
    da, db = tangents
    change = total([db, None if da is None else da @ -call.result])
    assert change is not None
    return _solved(call.primitive, call.params[0], call.operands[0], change)


# It serves triangular matrices too, as long as they and their tangents are zero in the other half.
_RULE = Rule(_batch_solve, _pull_solve, _push_solve, lambda number: (0,) if number else (0, RESULT))
_solve = Factorization("solve", SOLVE, _RULE, lambda kernel, operands, *_: kernel(*operands))
_solve_lower = Factorization("solve_lower", SOLVE_LOWER, _RULE)
_solve_upper = Factorization("solve_upper", SOLVE_UPPER, _RULE)
_OF_ADJOINT: dict[Primitive, Primitive] = {
    _solve: _solve,
    _solve_lower: _solve_upper,
    _solve_upper: _solve_lower,
}


def solve_triangular(name: str, a: Tensor, b: Tensor, *, lower: bool) -> Tensor:
    """`inv(a) @ b` for a triangular `a`. A zero on its diagonal gives infinities."""
    return _solved(_solve_lower if lower else _solve_upper, name, a, b)


def as_system(name: str, a: TensorLike, b: TensorLike) -> tuple[Tensor, Tensor, DType]:
    """What `as_inexact` does, for a matrix and the right-hand sides of its equations."""
    a, b = as_tensors(name, a, b)
    check_matrices(name, a.shape)
    if not b.ndim or b.shape[-2 if b.ndim > 1 else 0] != a.shape[-2]:
        raise ValueError(f"{name}: right-hand sides of shape {b.shape} do not fit shape {a.shape}")
    if a.dtype is b.dtype:
        a, dtype = as_inexact(name, a)
    else:
        check_computable(name, (a._spec, b._spec))
        dtype = promote(averaged(a.dtype), averaged(b.dtype))
        a = convert(name, a, work_dtype(dtype))
    return a, b if b.dtype is a.dtype else convert(name, b, a.dtype), dtype


def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The x for which `x1 @ x` is `x2`, by LU factorization with partial pivoting.

    `x2` is a vector if it has one axis, and otherwise matrices whose batch axes broadcast.
    """
    a, b, dtype = as_system("solve", x1, x2)
    if b._spec.ndim == 1:
        return rounded(_solve.binary(a, b[:, None], ("solve", NONE))[..., 0], dtype)
    return rounded(_solved(_solve, "solve", a, b), dtype)


def _pull_inverse(call: Call, g: Tensor) -> Tensor:
    turned = adjoint(call.result)
    return -(turned @ g @ turned)


_INVERSE_RULE = matrix_rule(
    _pull_inverse, lambda call, da: -(call.result @ da @ call.result), (RESULT,)
)
inverse = Factorization("inv", INVERSE, _INVERSE_RULE, lambda kernel, xs, *_: kernel(*xs))
inverse_or_nan = Factorization("inv", INVERSE, _INVERSE_RULE, refuses=False)


def inv(x: TensorLike, /) -> Tensor:
    """The inverse of each matrix."""
    a, dtype = as_inexact("inv", x)
    return rounded(inverse.unary(a, ("inv", NONE)), dtype)
