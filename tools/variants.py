"""Builds strida in another way, in a folder of its own under build/, and runs pytest on that.

    python tools/variants.py VARIANT [PYTEST ARGUMENTS]

With no arguments for pytest it only builds. The Makefile says which tests each variant runs, and
docs/platforms.md what each needs. CC and STRIDA_CFLAGS are not passed on, since every variant
names its own compiler; to use ccache, put its folder of links on the path.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PIP_INSTALL = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]

# Optimised and with forced inlining, the instrumented kernels take many times as long to compile.
# The warnings are that loops are not unrolled; the ordinary build is the check for others.
SANITIZED = "-Og -Dalways_inline=unused -g1 -w -include tests/sanitizers/intrinsics.h"
# A null pointer crashes anyway, and AddressSanitizer sees an access past an object, so those checks
# of UBSan would only double the time of the build. So would inline checks of addresses.
ADDRESS_FLAGS = (
    "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    " -fno-sanitize=null,object-size,pointer-overflow -fno-sanitize-address-use-after-scope"
    " --param=asan-instrumentation-with-call-threshold=0"
)
# An abort makes Python print its own stack too. Tests ask for more memory than there is.
SANITIZER_OPTIONS = "halt_on_error=1 abort_on_error=1 allocator_may_return_null=1"
# Python frees little at exit. Fresh memory reads as NaN, so a test notices a read of it.
ASAN_OPTIONS = "detect_leaks=0 malloc_fill_byte=255 max_malloc_fill_size=16777216"

ARM64_DEBS = ["python3", "libpython3-dev", "libstdc++6"]
ARM64_WHEELS = ["hypothesis", "ml_dtypes", "mpmath", "numpy", "pytest", "pytest-xdist", "scipy"]


class Interpreter(NamedTuple):
    """The command that starts a variant's Python, and what it needs in its environment."""

    command: list[str | Path]
    variables: dict[str, str]


def run(*command: str | Path, **variables: str) -> None:
    """Runs a command in the checkout, and ends the script if it fails."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("CC", "STRIDA_CFLAGS")}
    if subprocess.run(command, cwd=ROOT, env=inherited | variables).returncode:
        sys.exit(f"failed: {shlex.join(map(str, command))}")


def require(program: str, package: str) -> None:
    """Ends the script if a program is missing."""
    if not shutil.which(program):
        sys.exit(f"this needs {program}, which Debian has in the package {package}")


def build(folder: Path, compiler: str, flags: str, python: str | Path = sys.executable) -> None:
    """Brings the package in the folder's lib/ up to date."""
    print(f"Compiling in {folder}, which takes a few minutes the first time", flush=True)
    settings = {"CC": compiler, "STRIDA_CFLAGS": flags, "STRIDA_BUILD_DIR": str(folder)}
    run(python, "setup.py", "--quiet", "build", "--build-lib", folder / "lib", **settings)


def preload(*libraries: str) -> str:
    """LD_PRELOAD for a sanitizer, which must start before Python and find C++'s `throw`."""
    commands = (["gcc", f"-print-file-name={name}.so"] for name in (*libraries, "libstdc++"))
    return " ".join(subprocess.check_output(command, text=True).strip() for command in commands)


def address(folder: Path) -> Interpreter:
    """AddressSanitizer and UBSan, which turn the buffer pool off."""
    require("gcc", "gcc")
    build(folder, "gcc", f"{SANITIZED} {ADDRESS_FLAGS}")
    variables = {
        "STRIDA_SANITIZER": "address",
        "LD_PRELOAD": preload("libasan"),
        "ASAN_OPTIONS": f"{SANITIZER_OPTIONS} {ASAN_OPTIONS}",
        "UBSAN_OPTIONS": f"{SANITIZER_OPTIONS} print_stacktrace=1",
        "PYTHONMALLOC": "malloc",  # storages, plans and tapes are Python's objects
    }
    return Interpreter(["setarch", "--addr-no-randomize", sys.executable], variables)


def thread(folder: Path) -> Interpreter:
    """ThreadSanitizer. The buffer pool is off, or its lock would order unrelated accesses."""
    require("gcc", "gcc")
    build(folder, "gcc", f"{SANITIZED} -fsanitize=thread -DSD_NO_BUFFER_POOL")
    variables = {
        "STRIDA_SANITIZER": "thread",
        "LD_PRELOAD": preload("libtsan"),
        "TSAN_OPTIONS": SANITIZER_OPTIONS,
        "OPENBLAS_NUM_THREADS": "1",  # the sanitizer cannot see how NumPy's threads take turns
    }
    return Interpreter(["setarch", "--addr-no-randomize", sys.executable], variables)


def clang(folder: Path) -> Interpreter:
    """The ordinary build by the other compiler."""
    require("clang", "clang")
    build(folder, "clang", "-Werror")
    return Interpreter([sys.executable], {})


def unpack_arm64_python(home: Path) -> None:
    """Debian's arm64 Python with the build tools and pytest. It changes nothing outside `home`."""
    shutil.rmtree(home, ignore_errors=True)
    state = home / "apt"
    for name in ("lists", "archives"):
        (state / name / "partial").mkdir(parents=True)
    (state / "status").touch()
    options = ["APT::Architecture=arm64", "APT::Architectures=arm64", f"Dir::Cache={state}"]
    options += [f"Dir::State={state}", f"Dir::State::status={state}/status"]
    apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *ARM64_DEBS)
    for package in state.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, home)

    version = (home / "usr/bin/python3").resolve().name.removeprefix("python")
    tools = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    target = [f"--target={home}/usr/lib/python3/dist-packages", f"--python-version={version}"]
    target += [f"--platform=manylinux{glibc}_aarch64" for glibc in ("_2_28", "2014")]
    run(*PIP_INSTALL, *target, "--only-binary=:all:", "--no-warn-conflicts", *tools, *ARM64_WHEELS)

    # As `sys.executable`, this script lets the emulated Python start another.
    emulator = shlex.join(["qemu-aarch64", "-cpu", "neoverse-n1", "-L", str(home)])
    python = shlex.quote(str(home / "usr/bin/python3"))
    script = home / "usr/bin/emulated-python"
    script.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" {python} "$@"\n')
    script.chmod(0o755)


def aarch64(folder: Path) -> Interpreter:
    """Cross-compiled. setup.py runs in the emulator too, and so sees an Arm machine."""
    require("qemu-aarch64", "qemu-user")
    require("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu")
    home = ROOT / folder / "python"
    python = home / "usr/bin/emulated-python"
    if not python.exists():
        unpack_arm64_python(home)
    build(
        folder, "aarch64-linux-gnu-gcc", f"-Werror -idirafter {folder}/python/usr/include", python
    )
    return Interpreter([python], {})


def wheel_on(cpu: str, folder: Path) -> Interpreter:
    """The ordinary build, installed from its wheel, on an emulated x86-64."""
    require("qemu-x86_64", "qemu-user")
    ordinary = {k: v for k, v in os.environ.items() if k in ("CC", "STRIDA_CFLAGS")}
    options = ["--no-build-isolation", "--no-deps", "--upgrade", "--target", folder / "lib"]
    run(*PIP_INSTALL, *options, ".", **ordinary)
    variables = {
        "NPY_DISABLE_CPU_FEATURES": "X86_V3",  # NumPy's own AVX2 loops crash in qemu 7.2
        "PYTEST_ADDOPTS": "-p no:xdist",  # its workers would run on the real CPU
    }
    return Interpreter(["qemu-x86_64", "-cpu", f"{cpu},check=off", sys.executable], variables)


VARIANTS: dict[str, Callable[[Path], Interpreter]] = {
    "address": address,
    "thread": thread,
    "clang": clang,
    "aarch64": aarch64,
    "nehalem": partial(wheel_on, "Nehalem"),
    "haswell": partial(wheel_on, "Haswell"),
}


def main() -> None:
    """Builds the variant, and tests it."""
    name, *arguments = sys.argv[1:] or [""]
    if name not in VARIANTS:
        sys.exit(f"usage: variants.py {{{','.join(VARIANTS)}}} [PYTEST ARGUMENTS]")
    folder = Path("build", name)
    command, variables = VARIANTS[name](folder)
    if arguments:
        # A sanitizer's last words go to the real standard error, which pytest must not hold.
        pytest = [*command, "-m", "pytest", "-q", "-rfEs", "--capture=sys", *arguments]
        run(*pytest, PYTHONPATH=str(ROOT / folder / "lib"), **variables)


if __name__ == "__main__":
    main()
