"""The machine and the build, as `strida info` shows them and a saved run records them."""

import os
import platform
from pathlib import Path
from typing import Any

import strida as sd


def _cpu_name() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def machine() -> dict[str, Any]:
    """The hardware and the operating system."""
    return {
        "cpu": _cpu_name(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
    }


def build() -> dict[str, Any]:
    """The kernels in use, and what built and runs them."""
    facts = sd.info()
    return {"isa": facts["isa"], "compiler": facts["compiler"], "python": platform.python_version()}


def show_info() -> None:
    """Prints one fact a line."""
    host, built = machine(), build()
    facts = {
        "strida": sd.__version__,
        "instruction set": f"{built['isa']} (usable: {', '.join(sd.info()['available_isas'])})",
        "threads": sd.get_num_threads(),
        "cpu": f"{host['cpu']}, {host['cores']} logical cores",
        "system": host["system"],
        "compiler": built["compiler"],
        "python": built["python"],
        "location": Path(sd.__file__).parent,
    }
    for name, value in facts.items():
        print(f"{name:<17}{value}")
