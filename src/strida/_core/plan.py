"""Plans: all the work of an operation that depends on specs alone, done once."""

from __future__ import annotations

from _struct import pack, unpack

import strida._core.machine  # noqa: F401  (selects the instruction set that kernels come from)
from strida._core.promotion import check_cast
from strida._core.spec import READONLY, make_spec
from strida._native import lib, prepare

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape

    # Which of the operation's tensors a launch gets, each with an offset in bytes. Number 0 is the
    # result, and number i is operand i - 1.
    Bindings = tuple[tuple[int, int], ...]
    Step = tuple["Launch", Bindings | None]


class Kernel:
    """A C kernel of the selected instruction set, which C calls `sd_<name>_kernel`."""

    __slots__ = ("address", "name")

    def __init__(self, name: str):
        self.name = name
        self.address: int = lib.sd_find_kernel(name.encode())
        if not self.address:
            raise ImportError(f"strida: the extension module has no kernel {name!r}; rebuild it")


class Launch:
    """A kernel prepared for certain specs, output first, and integer parameters."""

    __slots__ = ("handle", "memory")

    def __init__(self, name: str, kernel: Kernel, specs: Sequence[Spec], *params: int):
        self.memory, self.handle = prepare(kernel.address, specs, params)
        if not self.handle:
            raise TypeError(f"{name}: not defined for {', '.join(s.dtype.name for s in specs[1:])}")


class Plan:
    """The spec of a result and the launches that fill it.

    A step with no bindings gets the result and then every operand. `scalar_dtypes` gives, for each
    operand, the dtype to store it in if it is a Python scalar. If a kernel refuses a value,
    `explain` makes the error from the operands.
    """

    __slots__ = ("explain", "program", "result", "scalar_dtypes", "shortcut", "steps")

    def __init__(
        self,
        result: Spec,
        steps: Launch | Sequence[Step],
        scalar_dtypes: Sequence[DType] = (),
        explain: Callable[[Sequence[Tensor]], Exception] | None = None,
    ):
        self.result = result
        self.scalar_dtypes = scalar_dtypes
        self.explain = explain
        self.shortcut: tuple[object, ...] | None = None  # see csrc/python/dispatch.c
        self.steps: Sequence[Step]
        if isinstance(steps, Launch):
            self.steps, self.program = ((steps, None),), pack("3q", steps.handle, 0, 0)
            return
        words: list[int] = []
        for launch, bindings in steps:
            words += (launch.handle, len(bindings or ()))
            for binding in bindings or ():
                words += binding
        self.steps, self.program = steps, pack(f"{len(words) + 1}q", *words, 0)


def float_bits(value: float) -> int:
    """A number, as a kernel's parameter."""
    bits: int = unpack("q", pack("d", value))[0]
    return bits


def check_writable(name: str, spec: Spec) -> None:
    """Raises unless a tensor with this spec can be written."""
    if spec.flags & READONLY:
        raise ValueError(f"{name}: the destination is read-only; write to a copy()")


def result_spec(name: str, out: Spec | None, dtype: DType, shape: Shape) -> Spec:
    """`out` if a kernel can write the result straight into it, or else a new C-contiguous spec.

    In the second case the dispatcher casts the result into `out` afterwards.
    """
    if out is not None:
        if out.shape != shape:
            raise ValueError(f"{name}: out has shape {out.shape}, but the result has {shape}")
        check_cast(name, dtype, out.dtype)
        if out.dtype is dtype:
            return out
    return make_spec(name, dtype, shape)


MAP = Kernel("map")


def copy_launch(name: str, target: Spec, source: Spec) -> Launch:
    """Copies, casts and broadcasts `source` into `target`."""
    return Launch(name, MAP, (target, source), 0)
