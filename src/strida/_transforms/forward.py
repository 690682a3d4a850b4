"""Forward mode. A storage's state is its tangent, which it alone owns, laid out like its base."""

from __future__ import annotations

from strida._core.primitive import assign
from strida._core.rule import Call
from strida._core.trace import detached_tensor, filled, lies_like, window
from strida._native import alias_storage
from strida._transforms.derivative import INEXACT, DerivativeTrace, as_base

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.primitive import Params, Primitive
    from strida._core.rule import Write
    from strida._core.tensor import Tensor
    from strida._native import Storage


class ForwardTrace(DerivativeTrace):
    """Carries a tangent along with each value."""

    def seed(self, x: Tensor, tangent: Tensor) -> None:
        """Gives a tracked input its tangent."""
        storage = x._storage
        if lies_like(x, storage._base._spec):
            storage._state = filled(storage._base._spec, tangent)
            return
        storage._state = filled(storage._base._spec, 0)
        assign(window(storage._state, x._spec, x._address - storage._base._address), tangent)

    def tangent_of(self, name: str, x: Any) -> Tensor | None:
        """A view of the tangent of `x`, or None if that is zero."""
        if not self.owns(x) or (offset := self.offset_of(name, x)) is None:
            return None
        return window(x._storage._state, x._spec, offset)

    def detached(self, storage: Storage, keeps_tangents: bool) -> Storage:
        """With `keeps_tangents`, the same values and tangent, both constants for reverse mode."""
        if not keeps_tangents:
            return super().detached(storage, keeps_tangents)
        base, tangent = (detached_tensor(x, True) for x in (storage._base, storage._state))
        return alias_storage(storage, storage._address, storage.nbytes, self, base, tangent)

    def compute(self, primitive: Primitive, operands: Sequence[Any], params: Params) -> Tensor:
        """The result, with its tangent."""
        inner = self.unwrapped(operands)
        result = as_base(primitive, primitive(inner, params))
        if result._spec.dtype not in INEXACT:
            return result
        tangents = [self.tangent_of(primitive.name, x) for x in operands]
        roots = [given._storage._root for given in tangents if given is not None]
        call = Call(primitive, inner, params, result)
        tangent = primitive.rule.pushforward(call, tangents) if roots else None
        if tangent is None:
            return result
        if tangent._storage._root in roots or not lies_like(tangent, result._spec):
            tangent = filled(result._spec, tangent)
        return self.track(result, tangent)

    def write(
        self,
        primitive: Primitive,
        rule: Write,
        operands: Sequence[Any],
        params: Params,
        out: Tensor,
    ) -> None:
        """Writes the values, and then their tangents to the same places."""
        name, storage = primitive.name, out._storage
        is_constant = self.tangent_of(name, operands[rule.values]) is None
        if not self.owns(out) and (is_constant or out.dtype not in INEXACT):
            primitive(self.unwrapped(operands), params, out)
            return
        rule.check(Call(primitive, operands, params, out))
        offset = self.admit_write(name, out)
        if storage._state is None:
            storage._state = filled(storage._base._spec, 0)
        inner, target = self.unwrapped(operands), window(storage._state, out._spec, offset)
        result, tangents = self.unwrap(out), [self.tangent_of(name, operands[rule.values])]
        if rule.values:  # then operand 0 is `out` itself
            inner[0], tangents = result, [target, *tangents]
        tangent_operands = rule.with_tangents(Call(primitive, inner, params, result), tangents)
        primitive(inner, params, result)
        primitive(tangent_operands, params, target)
