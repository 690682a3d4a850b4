"""What the primitives that draw numbers share."""

from __future__ import annotations

from strida._core.conversion import as_operands, convert
from strida._core.device import device_flags
from strida._core.dtype import uint32
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable
from strida._core.shapes import as_shape, broadcast, broadcasts_to
from strida._core.spec import META, WEAK, scalar_spec
from strida._core.tensor import Tensor
from strida._native import run_cached
from strida._ops.creation import empty
from strida.random._rules import DISCRETE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.rule import Rule
    from strida._core.spec import Spec
    from strida._types import Operand, Shape, ShapeLike
    from strida.random._stream import Stream

_META_KEY = empty(2, uint32, device="meta")


def key_for(stream: Stream, is_meta: int) -> Tensor:
    """The key of a draw. One on the meta device leaves the stream as it is."""
    return _META_KEY if is_meta else stream.next_key()


def as_parameters(name: str, *values: Any) -> Sequence[Operand]:
    """A distribution's parameters, as real Python numbers or tensors."""
    for value in values:
        if type(value) is not float and type(value) is not int:
            break
    else:
        return values
    operands = as_operands(name, *values)
    for operand in operands:
        if isinstance(operand, Tensor):
            check_computable(name, (operand._spec,))
        if operand.dtype.kind == "c" if isinstance(operand, Tensor) else type(operand) is complex:
            raise TypeError(f"{name}: the parameters must be real, not {operand}")
    return operands


def _align(
    name: str, parameters: Sequence[Operand], shape: Shape | None, device: str | None
) -> tuple[Sequence[Operand], Shape, str]:
    """The parameters on the result's device, the result's shape, and that device."""
    tensors = [x for x in parameters if isinstance(x, Tensor)]
    common = broadcast(name, [x.shape for x in tensors])
    if shape is not None and not broadcasts_to(common, shape):
        raise ValueError(f"{name}: parameters of shape {common} do not broadcast to size {shape}")
    if device is None:
        device = "meta" if any(x._spec.flags & META for x in tensors) else "cpu"
    else:
        parameters = [
            convert(name, x, device=device) if isinstance(x, Tensor) else x for x in parameters
        ]
    return parameters, common if shape is None else shape, device


class Sampler(Primitive):
    """A distribution whose parameters broadcast against the result, one value to each element.

    Its operands are a key and the parameters; its params are the caller's name, the result's shape
    and dtype, and the kernel's options. `scalar_dtypes(dtype)` says how parameters that are Python
    numbers are stored. `accepts` checks them if all are, and otherwise the kernel does; the error
    is `refusal(name, dtype, *parameters, *options)`.

    Without a `spell` it is not in the registry: it has no public function that takes a seed, so a
    replacement could not be told which numbers to draw.
    """

    def __init__(
        self,
        name: str,
        kernel: Kernel,
        scalar_dtypes: Callable[[DType], tuple[DType, ...]],
        accepts: Callable[..., bool],
        refusal: Callable[..., Exception],
        spell: Callable[..., Any] | None = None,
        rule: Rule = DISCRETE,
    ):
        super().__init__(name, self.make_plan, spell=spell, listed=spell is not None, rule=rule)
        self.kernel = kernel
        self.scalar_dtypes = scalar_dtypes
        self.accepts = accepts
        self.refusal = refusal

    def make_plan(
        self,
        name: str,
        specs: Sequence[Spec],
        out: Spec | None,
        caller: str,
        shape: Shape,
        dtype: DType,
        *options: int,
    ) -> Plan:
        """The planner."""
        result = result_spec(caller, out, dtype, shape)
        dtypes = (uint32, *self.scalar_dtypes(dtype))[: len(specs)]
        specs = [
            scalar_spec(d) if s.flags & WEAK else s for s, d in zip(specs, dtypes, strict=True)
        ]

        def explain(operands: Sequence[Tensor]) -> Exception:
            return self.refusal(caller, dtype, *operands[1:], *options)

        launch = Launch(caller, self.kernel, (result, *specs), *options)
        return Plan(result, launch, dtypes, explain if len(specs) > 1 else None)

    def draw(
        self,
        name: str,
        stream: Stream,
        parameters: Sequence[Operand],
        size: ShapeLike | None,
        dtype: DType,
        options: tuple[int, ...] = (),
        device: str | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Draws a tensor of shape `size`, which is by default that of the parameters."""
        shape = None if size is None else as_shape(name, size)
        for parameter in parameters:
            if isinstance(parameter, Tensor):
                parameters, shape, device = _align(name, parameters, shape, device)
                break
        else:
            if parameters and not self.accepts(*parameters):
                raise self.refusal(name, dtype, *parameters, *options)
        if out is not None:
            device = out.device
        key = stream.next_key() if device is None else key_for(stream, device_flags(device))
        operands, params = (key, *parameters), (name, shape or (), dtype, *options)
        result = run_cached(self.plans, operands, params, out)
        return self(operands, params, out) if result is None else result
