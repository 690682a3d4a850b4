"""Every row of the table in another build, or on another CPU: its values, and its very bits."""

import json
import platform

import pytest
from test_table import Expectation

from platforms.digests import RECORD, arithmetic, digest, every_case
from table import all_rows

ROWS = all_rows()
RECORDED = json.loads(RECORD.read_text())

# OpenBLAS chooses its kernels by CPU.
USE_LAPACK = ("linalg.", "polyfit")
# So does the C library, which computes these for complex numbers.
USE_LIBM = """
    acos acosh asin asinh atan atanh cos cosh exp2 expm1 log log10 log1p log2 pow pow.accumulate
    pow.reduce sin sinh sqrt tan tanh
""".split()  # noqa: SIM905
# With vectors of 16 bytes, these keep fewer partial sums.
FEWER_SUMS = [
    "nn.cross_entropy",
    "nn.layer_norm",
    "nn.linear",
    "nn.log_softmax",
    "nn.rms_norm",
    "nn.softmax",
]


def has_the_same_bits(row, case):
    if row.name in USE_LIBM and any(array.dtype.kind == "c" for array in case.arrays()):
        return False
    if row.name in FEWER_SUMS and platform.machine() == "aarch64":
        return False
    return not row.name.startswith(USE_LAPACK)


@pytest.mark.parametrize("number", range(len(ROWS)), ids=[row.name for row in ROWS])
def test_values_and_bits(number, isa):
    row, alike = ROWS[number], []
    inputs, outputs = RECORDED["inputs"][number], RECORDED[arithmetic(isa)][number]
    for case, given, expected in zip(every_case(row), inputs, outputs, strict=True):
        results = row.run(case)
        Expectation(row, case).check(results)
        if has_the_same_bits(row, case):
            alike.append(digest(case.arrays()) == given)  # NumPy makes them, and it varies too
            assert not alike[-1] or digest(results) == expected, f"other bits for {case}"
    assert sum(alike) >= 0.9 * len(alike), "too few of the inputs are the recorded ones"
