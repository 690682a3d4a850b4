"""The thread pool and the buffer pool alone, under ThreadSanitizer. Needs no variant build."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
POOLS = [CSRC / "runtime" / name for name in ("threads.c", "buffers.c", "heap.c")]
SOURCES = [HERE / "stress_pools.c", *POOLS]


def stress(folder, *flags):
    program = folder / "stress"
    command = ["gcc", "-std=gnu11", "-O2", "-g", "-fsanitize=thread", "-pthread", f"-I{CSRC}"]
    subprocess.run([*command, *flags, *SOURCES, "-lm", "-o", program], check=True)
    return subprocess.run(
        ["setarch", "--addr-no-randomize", program],
        capture_output=True,
        text=True,
        timeout=600,
        env=os.environ | {"TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0"},
    )


def test_the_pools_have_no_race(tmp_path):
    done = stress(tmp_path, "-Wall", "-Wextra", "-Werror")
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 100, "the workers hardly took part"


def test_a_pool_whose_workers_do_not_publish_their_results_is_caught(tmp_path):
    done = stress(tmp_path, "-w", "-D__ATOMIC_RELEASE=__ATOMIC_RELAXED")
    assert "ThreadSanitizer: data race" in done.stderr
