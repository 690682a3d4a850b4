"""The dense layer."""

from __future__ import annotations

from strida._core.conversion import as_tensors
from strida._core.dtype import work_dtype
from strida._core.plan import Launch, Plan, result_spec
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable, promote
from strida._core.rule import Rule, total
from strida._core.shapes import broadcasts_to
from strida._core.spec import make_spec
from strida._core.tensor import Tensor
from strida._native import run_cached
from strida._ops.matmul import MATMUL, adjoint, product_like
from strida._transforms.fused import Fused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.dtype import DType
    from strida._core.rule import BatchedCall, Call
    from strida._core.spec import Spec
    from strida._types import TensorLike

__all__ = ["linear"]

_X, _WEIGHT, _BIAS = range(3)


def _result_dtype(operands: Sequence[Spec | Tensor]) -> DType:
    dtype = promote(operands[_X].dtype, operands[_WEIGHT].dtype)
    return promote(dtype, operands[_BIAS].dtype) if len(operands) > _BIAS else dtype


def _plan_linear(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    check_computable(name, specs)
    x, weight, *bias = specs
    if weight.ndim not in (1, 2):
        raise ValueError(f"{name}: weight must have shape (out, in) or (in,), not {weight.shape}")
    if x.shape[-1:] != weight.shape[-1:]:
        raise ValueError(
            f"{name}: a weight of shape {weight.shape} takes {weight.shape[-1]} features, "
            f"but the input has shape {x.shape}"
        )
    shape = x.shape[:-1] + weight.shape[:-1]
    if bias and not broadcasts_to(bias[0].shape, shape):
        raise ValueError(
            f"{name}: a bias of shape {bias[0].shape} does not fit the result's shape {shape}"
        )
    result = result_spec(name, out, _result_dtype(specs), shape)
    turned = make_spec(name, weight.dtype, weight.shape[::-1], weight.strides[::-1])
    return Plan(result, Launch(name, MATMUL, (result, x, turned, *bias)))


def _definition(operands: Sequence[Tensor]) -> Tensor:
    x, weight, *bias = operands
    if not bias:
        return x @ weight.T
    dtype = _result_dtype(operands)
    wide = work_dtype(dtype)
    return (x.astype(wide, copy=False) @ weight.T + bias[0]).astype(dtype, copy=False)


def _batch(call: BatchedCall) -> Tensor | None:
    if call.batched[_WEIGHT]:
        return None
    operands = [call.operand(_X, repeat=True), call.operands[_WEIGHT]]
    if len(call.operands) > _BIAS:
        operands.append(call.operand(_BIAS, call.result.ndim))
    return _linear(operands)


def _cotangent(call: Call, number: int, g: Tensor) -> Tensor:
    if number == _BIAS:
        return g
    x: Tensor = call.operands[_X]
    weight: Tensor = call.operands[_WEIGHT]
    if number == _X:
        weight = weight.conj() if weight.dtype.kind == "c" else weight
        return g @ weight if weight.ndim == 2 else g[..., None] * weight
    if x.ndim != 2:
        rows = 1
        for size in x.shape[:-1]:
            rows *= size
        x, g = x.reshape(rows, x.shape[-1]), g.reshape(rows, *weight.shape[:-1])
    if weight.ndim == 1:
        return adjoint(x) @ g
    own = weight._spec if isinstance(weight, Tensor) else call.operands[_WEIGHT]
    return product_like(own, g.T, x.conj() if x.dtype.kind == "c" else x)


def _tangent(call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
    (x, weight), (dx, dweight, *dbias) = call.operands[:_BIAS], tangents
    bias = [tangent for tangent in dbias if tangent is not None]
    if dweight is None:
        return bias[0] if dx is None else _linear((dx, weight, *bias))
    return total([None if dx is None else _linear((dx, weight)), _linear((x, dweight, *bias))])


_READS = ((_WEIGHT,), (_X,), ())
_rule = Rule(Fused(_definition, batch=_batch).batch, _cotangent, _tangent, _READS.__getitem__)
_linear = Primitive("linear", _plan_linear, rule=_rule)
_plans = _linear.plans


def linear(x: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`x @ weight.T + bias` in one pass, so that a 16-bit result is rounded once.

    `x` has shape (..., in), and `weight` (out, in) or (in,). The bias broadcasts to the result.
    The weight is read as it lies and in its own dtype: pass `w.T` for one stored as (in, out).
    """
    operands = (x, weight) if bias is None else (x, weight, bias)
    if bias is None or isinstance(bias, Tensor):
        result = run_cached(_plans, operands, (), None)
        if result is not None:
            return result
    return _linear(as_tensors("linear", *operands))
