"""Running under another instruction set, thread count or process."""

import contextlib
import gc
import os
import subprocess
import sys
import textwrap

import strida as sd
from strida._core.cache import replace_kernels
from strida._core.plan import Kernel
from strida._native import lib

ISAS = sd.info()["available_isas"]
_KERNELS = []


def _select(name):
    if not _KERNELS:
        sd.registry.ops()  # which loads every family, and so makes every kernel
        _KERNELS.extend(thing for thing in gc.get_objects() if type(thing) is Kernel)
    lib.sd_select_isa(name.encode())
    for kernel in _KERNELS:
        kernel.__init__(kernel.name)
    replace_kernels()


@contextlib.contextmanager
def using_isa(name):
    """What STRIDA_ISA does at import, within this process."""
    _select(name)
    try:
        yield
    finally:
        _select(sd.info()["isa"])


@contextlib.contextmanager
def using_threads(count):
    before = sd.get_num_threads()
    sd.set_num_threads(count)
    try:
        yield
    finally:
        sd.set_num_threads(before)


def run_python(code, *, prefix=(), timeout=300, **environment):
    """Runs code in a new interpreter that must exit cleanly, and returns what it printed."""
    command = [*prefix, sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=os.environ | environment
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stderr}"
    return done.stdout
