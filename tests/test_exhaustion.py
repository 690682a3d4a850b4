"""Memory that really runs out, under a limit on the address space."""

import sys

import pytest

from support.machine import run_python

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit"),
    pytest.mark.unsanitized(reason="a sanitizer reserves terabytes of address space"),
]

# Each amount of room gets a forked child, in which no thread has started and LAPACK is not loaded.
HARNESS = """
import os, resource, strida as sd, strida.linalg, strida.fft, strida.nn

def mapped():
    return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

def attempt(call, room, prepare):
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))  # OpenBLAS spins for a thread that it lacks
    sd.set_num_threads(2)
    prepare()
    sd.empty_cache()
    before, limits = sd.memory_stats()["in_use"], resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (mapped() + room, limits[1]))
    try:
        found = call()
    except MemoryError:
        found = None
    resource.setrlimit(resource.RLIMIT_AS, limits)
    if found is None:
        assert sd.memory_stats()["in_use"] == before
    sd.set_num_threads(1)
    again = call()
    assert found is None or sd.allclose(found, again)
    return "refused" if found is None else "done"

def outcomes(call, megabytes, prepare=lambda: None):
    for room in megabytes:
        if not os.fork():
            print(attempt(call, int(room * 2**20), prepare), flush=True)
            os._exit(0)
        status = os.wait()[1]
        assert not status, f"status {status} with {room} MiB"

sd.set_num_threads(1)
a = sd.randn((200, 200), seed=0)
z = a + 1j * a.T
"""


def outcomes(call, megabytes, prepare="None"):
    return run_python(f"{HARNESS}outcomes(lambda: {call}, {megabytes}, lambda: {prepare})").split()


@pytest.mark.parametrize(
    "call",
    [
        "sd.tile(a, (5, 2)) @ sd.tile(a, (2, 5))",
        "sd.sort(sd.tile(a, (5, 5)).reshape(-1))",
        "sd.fft.fft(a.reshape(-1), 100_003)",
        "sd.jit(sd.grad(lambda x: sd.nn.gelu(x * 2).var()))(sd.tile(a, (4, 4)))",
    ],
)
def test_threads_and_kernels(call):
    found = outcomes(call, [0, 3, 10, 18, 27, 120])
    assert (found[0], found[-1]) == ("refused", "done")


FACTORIZATIONS = [
    "sd.linalg.qr(z[:120, :120]).R",
    "sd.linalg.inv(z.reshape(25, 40, 40))",
    "sd.linalg.svd(a[:120, :120]).S",
]


@pytest.mark.parametrize("call", FACTORIZATIONS)
def test_as_lapack_loads(call):
    found = outcomes(call, [10, 40, 70, 104, 130, 900])
    assert (found[0], found[-2:]) == ("refused", ["done"] * 2)


@pytest.mark.parametrize(
    ("call", "before"),
    [
        *((call, "sd.linalg.det(a[:2, :2])") for call in FACTORIZATIONS),
        (FACTORIZATIONS[1], "sd.linalg.qr(z[:101, :101])"),  # which has started a thread
    ],
)
def test_lapack_works_alone_where_its_threads_would_not_fit(call, before):
    assert outcomes(call, [0, 0.5, 1, 2, 4, 20], before)[-1] == "done"


def test_concurrent_callers_of_lapack_take_turns():
    code = """
import threading
from concurrent.futures import ThreadPoolExecutor
pool, everyone = ThreadPoolExecutor(3), threading.Barrier(3)

def invert(_):
    everyone.wait()
    return sd.stack([sd.linalg.inv(z)[0] for _ in range(4)]).sum(0)

def prepare():
    list(pool.map(lambda _: everyone.wait(), range(3)))
    sd.linalg.det(z[:2, :2])

outcomes(lambda: sum(pool.map(invert, range(3))), [28], prepare)
"""
    assert run_python(HARNESS + code).split() == ["done"]
