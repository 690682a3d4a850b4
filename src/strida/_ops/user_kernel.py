"""Elementwise functions from C expressions. They are inner loops like the built-in ones."""

from __future__ import annotations

from strida._core.dtype import FOR_STORAGE, DType, bool_, float32, work_dtype
from strida._core.primitive import PRIMITIVES
from strida._core.promotion import check_cast, check_computable, common_dtype
from strida._core.rule import Rule, broadcasting
from strida._core.spec import WEAK, scalar_spec
from strida._native import lib, run_cached
from strida._ops.elementwise import Elementwise

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.rule import Call
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import DTypeLike, TensorLike

__all__ = ["kernel"]

# The two structs are sd_run and sd_loop of csrc/kernels/loop.h. A step is one element, so that the
# engine never pads a run with zeros, which the expression might divide by.
_SOURCE = """\
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
{more_headers}
#pragma GCC diagnostic error "-Wabsolute-value" /* `abs` would truncate a float */
typedef {c_type} sd_value;
typedef sd_value sd_stored __attribute__((aligned(1), may_alias));
enum {{ SD_BLOCK = 64, SD_INPUTS = {count} }};

static inline {result_type} sd_expression({parameters});

typedef struct {{ int64_t count; unsigned scalars; char *data[{operands}]; }} sd_run;

static inline __attribute__((always_inline)) void
sd_block(sd_stored *to, const sd_stored *const *from, int64_t count) {{
    sd_value results[SD_BLOCK];
    for (int64_t i = 0; i < count; i++) results[i] = sd_expression({arguments});
    memcpy(to, results, count * sizeof *results);
}}

static void sd_go(const sd_run *run) {{
    sd_value repeated[SD_INPUTS][SD_BLOCK];
    const sd_stored *from[SD_INPUTS];
    int step[SD_INPUTS];
    for (int k = 0; k < SD_INPUTS; k++) {{
        from[k] = (const sd_stored *)run->data[k + 1], step[k] = SD_BLOCK;
        if (!(run->scalars >> (k + 1) & 1)) continue;
        for (int i = 0; i < SD_BLOCK; i++) repeated[k][i] = *from[k];
        from[k] = repeated[k], step[k] = 0;
    }}
    sd_stored *to = (sd_stored *)run->data[0];
    int64_t left = run->count;
    for (; left >= SD_BLOCK; left -= SD_BLOCK, to += SD_BLOCK) {{
        sd_block(to, from, SD_BLOCK);
        for (int k = 0; k < SD_INPUTS; k++) from[k] += step[k];
    }}
    sd_block(to, from, left);
}}

const struct {{
    const char *name;
    void (*run)(const sd_run *);
    uint8_t cost, lanes, inputs, dtype[{operands}];
}} sd_loop = {{"kernel", sd_go, {cost}, 1, SD_INPUTS, {{{codes}}}}};

static inline {result_type} sd_expression({parameters}) {{ return (
#line 1 "expression"
{expression}
); }}
"""


def _source(expression: str, inputs: Sequence[str], dtype: DType) -> str:
    work = work_dtype(dtype)
    kind = "bool" if dtype is bool_ else "sd_value"
    return _SOURCE.format(
        expression=expression,
        more_headers="#include <complex.h>" if dtype.kind == "c" else "",
        c_type="uint8_t" if dtype is bool_ else work.c_type,
        result_type=kind,
        parameters=", ".join(f"{kind} {name}" for name in inputs),
        arguments=", ".join(f"from[{number}][i]" for number in range(len(inputs))),
        count=len(inputs),
        operands=lib.SD_MAX_OPERANDS,
        codes=", ".join([str(work._code)] * (1 + len(inputs))),
        cost=16 if "(" in expression else 2,  # which only decides when threads pay
    )


def _no_derivative(call: Call, *_: object) -> Tensor:
    raise NotImplementedError(
        f"{call.primitive.name}: a C expression has no derivative; give it one with custom_vjp"
    )


class _Compiled(Elementwise):
    def __init__(self, name: str, loop: int, dtype: DType):
        super().__init__(name, lambda specs: dtype, listed=False)
        self.loop, self.dtype = loop, dtype
        self.rule = Rule(broadcasting, _no_derivative, _no_derivative)

    def signature(self, specs: Sequence[Spec]) -> tuple[int, tuple[DType, ...], DType]:
        check_computable(self.name, specs)
        for spec in specs:
            own = common_dtype([spec, scalar_spec(self.dtype)]) if spec.flags & WEAK else spec.dtype
            check_cast(self.name, own, self.dtype)
        return self.loop, (self.dtype,) * len(specs), self.dtype


class _Function:
    """What `kernel` gives. Its pickle compiles it again."""

    def __init__(self, primitive: _Compiled, expression: str, inputs: tuple[str, ...]):
        self._primitive, self._expression, self._inputs = primitive, expression, inputs
        self.__name__ = primitive.name
        self.__doc__ = f"`{expression}` of {', '.join(inputs)}, in {primitive.dtype}."

    def __call__(
        self, *operands: TensorLike, out: Tensor | None = None, where: TensorLike = True
    ) -> Tensor:
        if len(operands) != len(self._inputs):
            raise TypeError(f"{self.__name__}: takes {self._inputs}, not {len(operands)} operands")
        result = run_cached(self._primitive.plans, operands, (), out) if where is True else None
        return self._primitive.apply(operands, out, where) if result is None else result

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel, (self._expression, self._inputs, self._primitive.dtype.name)


def _checked_names(inputs: Sequence[str]) -> tuple[str, ...]:
    names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
    if not 0 < len(names) < lib.SD_MAX_OPERANDS:
        raise ValueError(f"kernel: takes 1 to {lib.SD_MAX_OPERANDS - 1} inputs, not {len(names)}")
    for name in names:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise ValueError(f"kernel: the input {name!r} is not a name in C")
        if names.count(name) > 1:
            raise ValueError(f"kernel: the input {name!r} is named twice")
    return names


def kernel(
    expression: str, inputs: Sequence[str], dtype: DTypeLike = float32
) -> Callable[..., Tensor]:
    """Compiles a C expression of the named `inputs` into an elementwise function of tensors.

    Operands broadcast and are cast to `dtype`, which the result has too. The expression may use
    <math.h>. It takes a C compiler once, after which the code is in a cache on disk. The function
    is in the registry under its `__name__`, and has a derivative only through `custom_vjp`.
    """
    from strida._ops import compiler

    if not isinstance(expression, str):
        raise TypeError(f"kernel: the expression must be a string, not {expression!r}")
    names, chosen = _checked_names(inputs), DType(dtype)
    if chosen in FOR_STORAGE:
        raise TypeError(f"kernel: {chosen} is for storage, and cannot be computed in")
    source = _source(expression, names, chosen)
    name = f"kernel_{compiler.fingerprint(source + chosen.name)[:12]}"
    if name not in PRIMITIVES:
        primitive = _Compiled(name, compiler.address_in_compiled(source, "sd_loop"), chosen)
        primitive.function = _Function(primitive, expression, names)
        PRIMITIVES.setdefault(name, primitive)  # for good, as loaded code is never unloaded
    function = PRIMITIVES[name].function
    assert function is not None
    return function


kernel.__module__ = "strida"
