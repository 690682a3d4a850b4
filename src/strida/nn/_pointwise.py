"""The primitives of activations and elementwise losses, which run on the map engine."""

from __future__ import annotations

from strida._core.dtype import work_dtype
from strida._core.plan import MAP, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_cast
from strida._core.rule import RESULT, Rule, broadcasting, total
from strida._core.shapes import broadcast
from strida._core.spec import WEAK, scalar_spec, spec_like
from strida._native import lib
from strida.nn._operands import real_result, widened

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor


def loop_launch(name: str, loop: str, specs: Sequence[Spec]) -> Launch:
    """A launch of the elementwise loop of this name. The first spec is the result's."""
    own, work, key = specs[0].dtype._code, work_dtype(specs[0].dtype)._code, loop.encode()
    return Launch(
        name, MAP, specs, lib.sd_find_loop(key, own, own) or lib.sd_find_loop(key, work, work)
    )


def plan_loop(
    name: str, loop: str, specs: Sequence[Spec], out: Spec | None, *, rounds: bool = True
) -> Plan:
    """The plan of such a loop. Unless it `rounds`, the result stays in the work's dtype."""
    tensors = [spec for spec in specs if not spec.flags & WEAK]
    dtype = real_result(name, tensors)
    work = work_dtype(dtype)
    if out is not None:
        check_cast(name, dtype, out.dtype)
    if out is None or out.dtype is not dtype:
        shape = broadcast(name, [spec.shape for spec in tensors])
        out = spec_like(name, dtype if rounds else work, shape, tensors)
    specs = [scalar_spec(work) if spec.flags & WEAK else spec for spec in specs]
    return Plan(out, loop_launch(name, loop, (out, *specs)), (work,) * len(specs))


class Activation(Primitive):
    """A function of one tensor and of settings, which are Python floats and operands too.

    It runs the C loop of its name, or the one that `loop(*params)` names. Its `backward` primitive
    takes a cotangent or tangent before the same operands, and multiplies it by the slope.
    `curvature(x, *settings, *params)` is the second derivative in plain operations, None for zero.
    With `reads_result`, the slope at the result is that at the operand, which need not be kept.
    """

    def __init__(
        self,
        name: str,
        curvature: Callable[..., Tensor] | None,
        *,
        loop: Callable[..., str] | None = None,
        keywords: Sequence[str] = (),
        reads_result: bool = False,
        listed: bool = True,
    ):
        self._read = RESULT if reads_result else 0
        rule = Rule(broadcasting, self._pullback, self._pushforward, (self._read,))
        super().__init__(name, self._plan_forward, keywords, listed=listed, rule=rule)
        self._loop = loop or (lambda: name)
        self._curvature = curvature
        rule = Rule(broadcasting, self._pull_again, self._push_again, (0, 1))
        self.backward = Primitive(name, self._plan_backward, listed=False, rule=rule)

    def _plan_forward(self, name: str, specs: Sequence[Spec], out: Any, *params: Any) -> Plan:
        return plan_loop(name, self._loop(*params), specs, out)

    def _plan_backward(self, name: str, specs: Sequence[Spec], out: Any, *params: Any) -> Plan:
        return plan_loop(name, self._loop(*params) + "_backward", specs, out)

    def _pullback(self, call: Call, number: int, g: Any) -> Tensor:
        x = call.result if self._read else call.operands[0]
        return self.backward((g, x, *call.operands[1:]), call.params)

    def _pushforward(self, call: Call, tangents: Sequence[Tensor | None]) -> Tensor:
        return self._pullback(call, 0, tangents[0])

    def _pull_again(self, call: Call, number: int, outer: Tensor) -> Tensor | None:
        g, x, *settings = call.operands
        if number == 0:
            return self.backward((outer, x, *settings), call.params)
        if self._curvature is None:
            return None
        (wide,), _ = widened([x])
        bent: Tensor = g * self._curvature(wide, *settings, *call.params)
        return outer * bent

    def _push_again(self, call: Call, tangents: Sequence[Tensor | None]) -> Tensor | None:
        return total(
            [self._pull_again(call, n, t) for n, t in enumerate(tangents) if t is not None]
        )
