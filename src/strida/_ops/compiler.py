"""Compiling C at run time, through a cache on disk that any number of processes can share."""

import contextlib
import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from hashlib import sha256
from pathlib import Path

from strida._core.machine import info

_MOST_FILES = 1000

# As for the built-in kernels, no flag may change a value.
_FLAGS = [
    *("-std=gnu11", "-O3", "-shared", "-fPIC", "-Werror=implicit-function-declaration"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"),
]
_AVX2 = ["-mavx2", "-mfma"]
_ISA_FLAGS = {"avx2": _AVX2, "avx512": [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq"]}


def fingerprint(text: str) -> str:
    """A name for a text."""
    return sha256(text.encode()).hexdigest()


def _cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(os.environ.get("STRIDA_CACHE_DIR") or f"{home}/strida").expanduser() / "kernels"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {folder}, whose code would be run")
    return folder.absolute()


def _is_whole(path: Path) -> bool:
    """Each file ends in the hash of the rest, since loading a damaged one could crash."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return False
    return sha256(content[:-32]).digest() == content[-32:]


def _compile(source: str, flags: list[str], folder: Path) -> Path:
    (folder / "kernel.c").write_text(source, encoding="utf-8")
    compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
    command = [*compiler, *flags, str(folder / "kernel.c"), "-o", str(folder / "kernel.so"), "-lm"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise RuntimeError(f"kernel: needs a C compiler, which CC can name: {error}") from None
    if done.returncode:
        raise ValueError(f"kernel: {compiler[0]} refused the expression:\n{done.stderr.strip()}")
    with open(folder / "kernel.so", "r+b") as file:
        file.write(sha256(file.read()).digest())
    return folder / "kernel.so"


def _prune(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # another process is at it too
        files = sorted(folder.glob("*.so"), key=lambda path: path.stat().st_mtime)
        for path in files[:-_MOST_FILES]:
            path.unlink()


def address_in_compiled(source: str, symbol: str) -> int:
    """Loads the code for good, and gives the address of one of its variables."""
    flags = [*_FLAGS, *_ISA_FLAGS.get(info()["isa"], ())]
    system = platform.system(), platform.machine(), platform.libc_ver()
    try:
        folder = _cache_folder()
        path = folder / f"{fingerprint(repr((source, flags, system)))}.so"
        if not _is_whole(path):
            with tempfile.TemporaryDirectory(dir=folder) as private:
                _compile(source, flags, Path(private)).replace(path)
            _prune(folder)
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise OSError(f"kernel: {error}; STRIDA_CACHE_DIR can name another cache") from None
    return ctypes.addressof(ctypes.c_char.in_dll(library, symbol))
