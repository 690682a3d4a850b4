"""What is paid only once: the import, the first operation on a shape, and recording under jit."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import Any

from strida._cli.case import OURS, Budget, Case, Suite
from strida._cli.suites.jit import first_calls
from strida._core.cache import clear_caches

_SHAPES = [(rows, cols) for rows in range(2, 14) for cols in range(2, 14)]
_STATEMENTS = {
    "add": "a + a",
    "scalar-multiply": "a * 2.5",
    "broadcast": "a + row",
    "exp": "xp.exp(a)",
    "sum": "a.sum(1)",
    "matmul": "a @ b",
    "concat": "xp.concatenate((a, a))",
    "slice": "a[1:, ::2]",
    "reshape": "a.reshape(-1)",
    "transpose": "a.T",
}


def import_seconds(xp: Any) -> float:
    """How long the import statement takes in a new process."""
    code = f"from time import perf_counter as t; s = t(); import {xp.__name__}; print(t() - s)"
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-P", "-c", code], env=environment))


def call_seconds(xp: Any, statement: str, seen: bool) -> float:
    """The mean time of a statement over small shapes that it has, or has not, `seen` before."""
    loop = f"def run(operands):\n for a, b, row in operands: {statement}"
    namespace = {"xp": xp}
    exec(loop, namespace)
    clear_caches()
    ones = partial(xp.ones, dtype=xp.float32)
    operands = [(ones((m, n)), ones((n, 4)), ones((n,))) for m, n in _SHAPES]
    if seen:
        namespace["run"](operands)
    start = perf_counter()
    namespace["run"](operands)
    return (perf_counter() - start) / len(operands)


def _cases() -> Iterator[Case]:
    case = partial(Case, setup=f"from {__name__} import *", self_timed=True)
    yield case("costs/import", "import_seconds(xp)", budget=Budget(1 / 3, "numpy", "costs/import"))
    for name, statement in _STATEMENTS.items():
        cached = case(f"costs/cached/{name}", f"call_seconds(xp, {statement!r}, seen=True)")
        yield cached
        yield case(
            f"costs/new-shape/{name}",
            f"call_seconds(xp, {statement!r}, seen=False)",
            budget=Budget(15, OURS, cached.name),
        )


SUITE = Suite("costs", [*_cases(), *first_calls()], rivals=())
