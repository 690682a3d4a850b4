"""What the derivatives of the factorizations share."""

from __future__ import annotations

from strida._core.plan import Plan, copy_launch
from strida._core.primitive import Primitive
from strida._core.rule import RESULT, Rule
from strida._core.spec import make_spec
from strida._core.tensor import dense
from strida._core.trace import detached_tensor, highest_trace
from strida._ops.creation import eye, full_like
from strida._ops.join import concat
from strida._ops.matmul import adjoint
from strida._ops.triangles import tril
from strida._ops.value_checks import refuse, spoiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor

    # Takes a call and its result's cotangent, or its operand's tangent.
    Derivative = Callable[[Call, Tensor], Tensor]


def over_more_matrices(call: BatchedCall) -> Tensor:
    """The batch rule of a primitive whose operands have the same batch axes."""
    operands = [call.operand(number, repeat=True) for number in range(len(call.operands))]
    return call.primitive(operands, call.params)


def matrix_rule(pull: Derivative, push: Derivative, reads: Sequence[int]) -> Rule:
    """The rule of a primitive that has a derivative by its first operand alone."""

    def pushforward(call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
        return None if tangents[0] is None else push(call, tangents[0])

    return Rule(over_more_matrices, lambda call, _, g: pull(call, g), pushforward, reads)


def constant(x: Tensor) -> Tensor:
    """`x`, with no derivative."""
    return detached_tensor(dense(x))


def _plan_copy(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    result = make_spec(name, specs[1].dtype, specs[1].shape)
    return Plan(result, [(copy_launch(name, result, specs[1]), ((0, 0), (2, 0)))])


def with_derivative(name: str, pull: Derivative, push: Derivative) -> Callable[..., Tensor]:
    """For a function whose derivative exists where those of its steps do not.

    It gives `attach(a, value)`, which is `value` as a function of `a`. That value must have been
    computed from `constant(a)`.
    """
    copy = Primitive(name, _plan_copy, listed=False, rule=matrix_rule(pull, push, (0, RESULT)))
    return lambda a, value: copy((a, value)) if highest_trace(name, (a,)) else value


def identity_for(x: Tensor) -> Tensor:
    """A real identity matrix with as many columns as `x`."""
    return eye(x.shape[-1], dtype=x.real.dtype, device=x.device)


def diagonal_of(x: Tensor) -> Tensor:
    """The diagonal of each matrix."""
    return x.diagonal(0, -2, -1)


def half_lower(x: Tensor) -> Tensor:
    """The lower triangle with its diagonal halved: a Hermitian matrix is that plus its adjoint."""
    return tril(x) * (1 - identity_for(x) / 2)


def from_lower(x: Tensor) -> Tensor:
    """The Hermitian matrix that LAPACK sees in the lower triangle of `x`."""
    half = half_lower(x)
    return half + adjoint(half)


def onto_lower(g: Tensor) -> Tensor:
    """The transpose of `from_lower`."""
    return half_lower(g + adjoint(g))


def without_extra_columns(name: str, g: Tensor, count: int) -> Tensor:
    """The first columns of a cotangent. The rest only complete a basis, and must be unused."""
    if g.shape[-1] == count:
        return g
    message = f"{name}: the vectors that complete a basis are arbitrary, and have no derivative"
    verdict = refuse(g[..., count:] != 0, RuntimeError, message)
    return spoiled(g[..., :count], verdict)


def with_extra_columns(tangent: Tensor, model: Tensor) -> Tensor:
    """A tangent for all of `model`, which is NaN in the columns that only complete a basis."""
    if tangent.shape[-1] == model.shape[-1]:
        return tangent
    return concat([tangent, full_like(model[..., tangent.shape[-1] :], float("nan"))], -1)
