"""Faults planted in the `address` variant, which show that its silence means something."""

import re
from pathlib import Path

import pytest

from support.machine import ISAS, run_python

PRELUDE = """
import types
import strida as sd
from strida._native import ffi, lib

def alias(x, size):
    interface = x.__array_interface__ | {"shape": (size,)}
    return sd.asarray(types.SimpleNamespace(__array_interface__=interface))
"""
OVERRUN = "(?s)AddressSanitizer: .*csrc/kernels/.* 0 bytes (to the right of|after) 148-byte region"
FAULTS = {
    "read in a tail": ("x = sd.ones(37, 'f4'); alias(x, 38).sum()", OVERRUN),
    "write in a tail": (
        "x = sd.ones(37, 'f4'); sd.exp(sd.ones(38, 'f4'), out=alias(x, 38))",
        OVERRUN,
    ),
    "masked read": ("x = sd.ones(37, 'f4'); sd.nn.softmax(alias(x, 38))", OVERRUN),
    "use after free": ("alias(sd.ones(999), 999).sum()", "heap-use-after-free"),
    "index": ("lib.sd_isa_usable(4)", "runtime error: index 4 out of bounds"),
    "alignment": (
        "plan = ffi.new('char[]', 999); lib.sd_plan_size(int(ffi.cast('uintptr_t', plan)) + 1)",
        "runtime error: .* misaligned address",
    ),
}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_reported(fault, isa):
    code, report = FAULTS[fault]
    with pytest.raises(AssertionError, match=report):
        run_python(PRELUDE + code, STRIDA_ISA=isa)


def test_fresh_memory_is_poisoned():
    assert run_python(PRELUDE + "print(sd.isnan(sd.empty(99_999)).all())") == "True\n"


def test_every_access_that_gcc_ignores_is_wrapped():
    here = Path(__file__).parent
    pattern = r"\b_mm\d*_\w*(?:mask\w*(?:load|store)|gather|scatter|stream)\w*"
    sources = "".join(path.read_text() for path in here.parents[1].glob("csrc/simd/**/*.h"))
    wrapped = re.findall(pattern, (here / "intrinsics.h").read_text())
    assert set(re.findall(pattern, sources)) == set(wrapped)
