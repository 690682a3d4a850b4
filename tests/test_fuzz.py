"""A short run of `make fuzz`, and that it notices each kind of fault."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux"),
    pytest.mark.unsanitized(reason="the workers cap their address space"),
]

# A fault for each of these functions, and how it is reported.
FAULTS = """
    def late_refusal(x, *args, **kwargs):
        sd.asarray(x).fill(1)
        raise ValueError("tan: no")

    def hang(*args, **kwargs):
        while True:
            pass

    sd.sin = functools.wraps(sd.sin)(lambda *args, **kwargs: sd.exp(*args, **kwargs))
    sd.cos = functools.wraps(sd.cos)(lambda *args, **kwargs: sd.nn.Linear.forward(None, 1))
    sd.tan = functools.wraps(sd.tan)(late_refusal)
    sd.sinh = functools.wraps(sd.sinh)(lambda *args, **kwargs: os.abort())
    sd.cosh = functools.wraps(sd.cosh)(hang)
"""
REPORTS = {
    "sin": "sin: a wrong result",
    "cos": "an unclear AttributeError",
    "tan": "tan: an operand has changed",
    "sinh": "sinh: a crash by SIGABRT",
    "cosh": "cosh: more than 0.2 s of CPU time",
}


def fuzz(*flags, faults=""):
    program = "import functools, os, runpy, strida as sd\n" + textwrap.dedent(faults)
    program += "runpy.run_module('fuzz')"
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    return subprocess.run(
        [sys.executable, "-c", program, *flags],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )


def test_a_sample_of_every_target_is_without_fault():
    run = fuzz("--budget", "0.05", "--seed", "0")
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.endswith("\n0 kinds of fault\n")


def test_faults_are_found_and_their_commands_find_them_again():
    run = fuzz(
        "--budget", "0.06", "--seed", "1", "--seconds", "0.2", "--target", *REPORTS, faults=FAULTS
    )
    assert run.returncode == 1
    for report in REPORTS.values():
        assert f"FAULT: {report}" in run.stdout
    block = next(block for block in run.stdout.split("\n\n") if REPORTS["sin"] in block)
    kind, case, *_, command = block.splitlines()
    again = fuzz(*command.split("'")[1].split(), faults=FAULTS)
    assert again.returncode == 1
    assert f"{kind}\n{case}\n" in again.stdout
