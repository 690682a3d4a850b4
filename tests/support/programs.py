"""Running the examples as programs."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(script, *arguments, missing=("numpy",), cwd=None, **environment):
    """The finished process, which had the `missing` packages out of its reach."""
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({missing}));"
        f"sys.path[0] = {str(EXAMPLES)!r};"
        f"runpy.run_path({str(EXAMPLES / script)!r}, run_name='__main__')"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=600, cwd=cwd, env=os.environ | environment
    )


def assert_fails(done, message):
    """The program ended with one line, which has this in it."""
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.partition(": ")[0].endswith(".py") and message in line
