"""Binary elementwise functions as Python's operators: plain, reflected and in place."""

from __future__ import annotations

from strida._core.conversion import UnconvertibleError, as_operands
from strida._core.primitive import Primitive
from strida._core.spec import ELEMENT_VIEW
from strida._core.tensor import Tensor
from strida._native import run_cached
from strida._ops.elementwise import primitive_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from strida._types import BinaryFunction, TensorLike

    Operator = Callable[[Tensor, TensorLike], Tensor]


def operator(function: BinaryFunction) -> Operator:
    """`function` as a method such as `__add__`, which leaves unknown operands to their own."""
    primitive = primitive_of(function)
    plans = primitive.plans

    def method(a: Any, b: Any) -> Any:
        result = run_cached(plans, (a, b), (), None)
        return _operate(primitive, a, b, None) if result is None else result

    return method


def _repeats_a_list(*pair: object) -> bool:
    """Whether a product is one such as `[0] * counts.max()`, which NumPy leaves to Python."""
    return any(isinstance(x, (list, tuple)) for x in pair) and any(
        isinstance(x, Tensor) and is_scalar(x) and x.dtype.kind in "iu" for x in pair
    )


def _operate(primitive: Primitive, a: object, b: object, out: Tensor | None) -> Any:
    if primitive.name == "multiply" and out is None and _repeats_a_list(a, b):
        return NotImplemented
    try:
        operands = as_operands(primitive.name, a, b)
    except UnconvertibleError:
        return NotImplemented
    return primitive(operands, (), out)


def reflected(forward: Operator) -> Operator:
    """The method such as `__radd__` for an operator."""

    def method(self: Tensor, other: Any) -> Tensor:
        return forward(other, self)

    return method


def is_scalar(x: Tensor) -> bool:
    """Whether `x` stands for a NumPy scalar, which augmented assignment rebinds."""
    is_leaf = getattr(x._storage._state, "is_leaf", False)  # which has to stay the same tensor
    return not x._spec.ndim and not x._spec.flags & ELEMENT_VIEW and not is_leaf


def in_place(function: BinaryFunction) -> Operator:
    """`function` as a method such as `__iadd__`."""
    primitive = primitive_of(function)
    plans, pure = primitive.plans, operator(function)

    def method(self: Tensor, other: Any) -> Any:
        if not self._spec.ndim and is_scalar(self):
            return pure(self, other)
        result = run_cached(plans, (self, other), (), self)
        return _operate(primitive, self, other, self) if result is None else result

    return method
