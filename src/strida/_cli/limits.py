"""The machine's limits, as cases that strida's worker times among the others."""

from collections.abc import Callable
from math import log2

import strida as sd
from strida._cli.case import Case
from strida._core.plan import Kernel, Launch
from strida._native import lib

_FMA, _COPY = Kernel("peak_fma"), Kernel("peak_copy")
_CACHE_LINE = 64

# The work of one call for each thread: about a millisecond, which hides the cost of the call.
_FLOPS = 96 << 20
_BYTES = 16 << 20


def _launcher(kernel: Kernel, tensors: list[sd.Tensor], *params: int) -> Callable[[], sd.Tensor]:
    launch = Launch("bench", kernel, [tensor._spec for tensor in tensors], *params)

    def run() -> sd.Tensor:
        lib.sd_launch(launch.handle, [tensor._address for tensor in tensors])
        return tensors[0]

    return run


def fma_probe(dtype: str, threads: int) -> Callable[[], sd.Tensor]:
    """A function that keeps the FMA units of every thread full."""
    return _launcher(_FMA, [sd.zeros(threads, dtype)], _FLOPS)


def copy_probe(threads: int, row: int, passes: int, streaming: bool) -> Callable[[], sd.Tensor]:
    """A function in which each thread copies its own `row` bytes, `passes` times."""
    tensors = [sd.full((threads, row), value, sd.uint8) for value in (0, 1)]
    return _launcher(_COPY, tensors, passes, streaming)


def _working_set(case: Case) -> int:
    return 1 << round(log2(case.traffic))


def limit_name(case: Case) -> str | None:
    """Which limit a case is held against, if any."""
    if case.flops:
        return f"fma/{case.dtype}"
    return f"copy/{_working_set(case)}" if case.traffic else None


def probes(case: Case, threads: int) -> list[Case]:
    """The cases whose best rate is the limit for this one."""
    setup = f"from {__name__} import copy_probe, fma_probe\nrun = "
    if case.flops:
        setup += f"fma_probe({case.dtype!r}, {threads})"
        return [Case(f"{limit_name(case)}", "run()", setup=setup, flops=_FLOPS * threads)]
    row = max(1, _working_set(case) // (2 * threads * _CACHE_LINE)) * _CACHE_LINE
    passes = max(1, _BYTES // (2 * row))
    return [
        Case(
            f"{limit_name(case)}/{stores}",
            "run()",
            setup=f"{setup}copy_probe({threads}, {row}, {passes}, {stores == 'streaming'})",
            traffic=2 * row * threads * passes,
        )
        for stores in ("cached", "streaming")
    ]
