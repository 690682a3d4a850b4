"""The instruction set, the thread count and the buffer pool, as users see and set them."""

from __future__ import annotations

import os

from strida._core.shapes import as_int
from strida._native import ffi, lib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _isa_names() -> list[str]:
    names: list[str] = []
    while name := lib.sd_isa_name(len(names)):
        names.append(ffi.string(name).decode())
    return names


def _select_isa() -> str:
    cap = os.environ.get("STRIDA_ISA", "").strip().lower()
    chosen = lib.sd_select_isa(os.fsencode(cap) if cap else ffi.NULL)
    if not chosen:
        raise ValueError(f"STRIDA_ISA must be one of {', '.join(_isa_names())}, not {cap!r}")
    return str(ffi.string(chosen).decode())


def _read_words(*paths: str) -> list[str]:
    words: list[str] = []
    try:
        for path in paths:
            with open(path, "rb") as file:
                words += os.fsdecode(file.read()).split()
    except OSError:
        return []
    return words


def _cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> int | None:
    """The cores that control groups allow, rounded up: version 2 at every level, or version 1."""
    group = next((line[3:] for line in _read_words(membership) if line.startswith("0::")), "")
    parts = group.rstrip("/").split("/")
    limits = [_read_words(f"{root}{'/'.join(parts[: n + 1])}/cpu.max") for n in range(len(parts))]
    limits.append(_read_words(f"{root}/cpu/cpu.cfs_quota_us", f"{root}/cpu/cpu.cfs_period_us"))
    cores = [-(-int(words[0]) // int(words[1])) for words in limits if words and words[0].isdigit()]
    return min(cores, default=None)


def _default_threads() -> int:
    own = os.environ.get("STRIDA_NUM_THREADS", "").strip()
    if own and not (own.isdecimal() and int(own) > 0):
        raise ValueError(f"STRIDA_NUM_THREADS must be a positive integer, not {own!r}")
    # OpenMP's variable lists a count per level of nesting. It is not ours to reject.
    setting = own or os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, _cpu_quota() or cores)


def set_num_threads(n: int) -> None:
    """Sets how many threads an operation may use, up to 256. Only LAPACK's results depend on it."""
    count = as_int("set_num_threads", n, "the count")
    if not 1 <= count <= lib.SD_MAX_THREADS:
        raise ValueError(
            f"set_num_threads: the count must be from 1 to {lib.SD_MAX_THREADS}, not {count}"
        )
    lib.sd_set_threads(count)


def get_num_threads() -> int:
    """How many threads an operation may use."""
    return int(lib.sd_get_threads())


def info() -> dict[str, Any]:
    """A dict that describes this build on this machine.

    `isa` is the instruction set in use, and `available_isas` lists those that the CPU has.
    `threads` is the thread count, and `compiler` is the one that built the kernels.
    """
    return {
        "isa": ISA,
        "available_isas": [name for i, name in enumerate(_isa_names()) if lib.sd_isa_usable(i)],
        "threads": get_num_threads(),
        "compiler": ffi.string(lib.sd_compiler()).decode().strip(),
    }


def memory_stats() -> dict[str, int]:
    """A dict of bytes of tensor memory: `in_use`, its `peak`, and what is `cached` for reuse."""
    stats = lib.sd_get_memory_stats()
    return {"in_use": stats.in_use, "peak": stats.peak, "cached": stats.cached}


def reset_peak_memory() -> None:
    """Lowers the recorded peak to what is in use now."""
    lib.sd_reset_peak_memory()


def empty_cache() -> None:
    """Gives the pool's cached memory back to the system."""
    lib.sd_empty_cache()


ISA = _select_isa()
set_num_threads(min(_default_threads(), lib.SD_MAX_THREADS))
