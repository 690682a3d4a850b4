"""Installs strida from its wheel, its sdist and a git URL, and runs check_installed.py on each.

    python tools/try_installs.py [PYTHON ...]

By default it takes each of Python 3.11 and 3.13 that it finds. The wheel and the sdist hold the
working tree, and the git URL gives its last commit. It compiles once for the wheel and twice for
each Python, so set CC="ccache cc" if you can.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSIONS = ("3.11", "3.13")
EXPECTED = {"strida", "cffi", "pycparser"}  # the last is cffi's own dependency


def run(*command: str | Path, cwd: Path, **variables: str) -> None:
    """Runs a command that sees no checkout on its path, and ends the script if it fails."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment = inherited | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"} | variables
    if subprocess.run(command, cwd=cwd, env=environment).returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")


def find_pythons() -> Iterator[str]:
    """The interpreters on the path, which may be behind pyenv's shims."""
    for version in VERSIONS:
        command = [f"python{version}", "-c", "import sys; print(sys.executable)"]
        environment = os.environ | {"PYENV_VERSION": version}
        try:
            yield subprocess.check_output(command, env=environment, text=True).strip()
        except (OSError, subprocess.CalledProcessError):
            print(f"warning: Python {version} was not found, and is not tried", file=sys.stderr)


def try_install(pip: Path, python: str, source: str, work: Path) -> None:
    """Installs into an empty environment, and runs the check there with no compiler in reach."""
    print(f"\n== {source} on {python} ==", flush=True)
    home = work / "environment"
    inside = home / "bin" / "python"
    run(python, "-m", "venv", "--clear", "--without-pip", home, cwd=work)
    compiler = {"CC": "false"} if source.endswith(".whl") else {}
    run(pip, "--python", inside, "install", "--quiet", source, cwd=work, **compiler)
    found = {path.name.partition("-")[0] for path in home.glob("lib/*/site-packages/*.dist-info")}
    if found != EXPECTED:
        sys.exit(f"installed {sorted(found)}, not {sorted(EXPECTED)}")
    check = ROOT / "tools" / "check_installed.py"
    run(inside, check, cwd=work, PATH=str(inside.parent), CC="false")


def main() -> None:
    """Builds in a temporary folder, and tries every pair of a Python and a source."""
    named = [os.path.abspath(shutil.which(name) or name) for name in sys.argv[1:]]
    if not (pythons := named or list(find_pythons())):
        sys.exit("found no Python to try; name one as an argument")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        tools = work / "tools" / "bin"
        run(pythons[0], "-m", "venv", tools.parent, cwd=work)
        run(tools / "pip", "install", "--quiet", "build>=1.4", cwd=work)
        run(tools / "python", "-m", "build", "--quiet", "--outdir", work, ROOT, cwd=work)
        (wheel,), (sdist,) = work.glob("*-cp311-abi3-*.whl"), work.glob("*.tar.gz")
        for python in pythons:
            for source in (str(wheel), str(sdist), f"git+{ROOT.as_uri()}"):
                try_install(tools / "pip", python, source, work)
        print(f"\nAll three installs work on {' and '.join(pythons)}.")
        for path in (wheel, sdist):
            print(f"{path.name}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
