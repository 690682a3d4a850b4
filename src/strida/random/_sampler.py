"""What the primitives that draw numbers share."""

from __future__ import annotations

from strida._core.conversion import as_operands, convert
from strida._core.device import device_flags
from strida._core.dtype import uint32
from strida._core.plan import Kernel, Launch, Plan, result_spec
from strida._core.primitive import PRIMITIVES, Primitive
from strida._core.promotion import check_computable
from strida._core.shapes import as_shape, broadcast, broadcasts_to
from strida._core.spec import META, WEAK, scalar_spec
from strida._core.tensor import Tensor
from strida._ops.creation import empty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._types import Operand, Shape, ShapeLike, TensorLike
    from strida.random._stream import Stream

_META_KEY = empty(2, uint32, device="meta")


class Draw(Primitive):
    """A primitive whose first operand is a key.

    Only those with a `spell` are in the registry. The others have no public function that takes a
    seed, so a replacement could not be told which numbers to draw.
    """

    def __init__(
        self, name: str, planner: Callable[..., Plan], spell: Callable[..., Any] | None = None
    ):
        super().__init__(name, planner, spell=spell)
        if spell is None:
            del PRIMITIVES[name]


def key_for(stream: Stream, is_meta: int) -> Tensor:
    """The key of a draw. One on the meta device leaves the stream as it is."""
    return _META_KEY if is_meta else stream.next_key()


def as_parameters(name: str, *values: TensorLike) -> Sequence[Operand]:
    """A distribution's parameters, as real Python numbers or tensors."""
    operands = as_operands(name, *values)
    for operand in operands:
        if isinstance(operand, Tensor):
            check_computable(name, (operand._spec,))
        if operand.dtype.kind == "c" if isinstance(operand, Tensor) else type(operand) is complex:
            raise TypeError(f"{name}: the parameters must be real, not {operand}")
    return operands


class Sampler(Draw):
    """A distribution whose parameters broadcast against the result, one value to each element.

    Its params are the caller's name, the result's shape and dtype, and the kernel's own.
    `scalar_dtypes(dtype)` says how parameters that are Python numbers are stored. `accepts` checks
    them if all are, and otherwise the kernel does; the error is
    `refusal(name, dtype, *parameters, *options)`.
    """

    def __init__(
        self,
        name: str,
        kernel: Kernel,
        scalar_dtypes: Callable[[DType], tuple[DType, ...]],
        accepts: Callable[..., bool],
        refusal: Callable[..., Exception],
        spell: Callable[..., Any] | None = None,
    ):
        super().__init__(name, self.make_plan, spell)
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
        shape = () if size is None else as_shape(name, size)
        is_meta = device is not None and device_flags(device)
        if out is not None:
            is_meta = out._spec.flags & META
        elif not parameters and not is_meta:
            return self.unary(stream.next_key(), (name, shape, dtype))
        tensors = [x for x in parameters if isinstance(x, Tensor)]
        if tensors:
            if device is not None:
                parameters = [
                    convert(name, x, device=device) if isinstance(x, Tensor) else x
                    for x in parameters
                ]
            is_meta = is_meta or any(x._spec.flags & META for x in tensors)
            common = broadcast(name, [x.shape for x in tensors])
            if size is None:
                shape = common
            elif not broadcasts_to(common, shape):
                raise ValueError(
                    f"{name}: parameters of shape {common} do not broadcast to size {shape}"
                )
        elif parameters and not self.accepts(*parameters):
            raise self.refusal(name, dtype, *parameters, *options)
        return self((key_for(stream, is_meta), *parameters), (name, shape, dtype, *options), out)
