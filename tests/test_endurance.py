"""A million mixed operations leave memory flat."""

import ast
import contextlib
import gc
import os
import pickle
import sys
from pathlib import Path

import pytest

import strida as sd
from strida._core.cache import clear_caches
from support.faults import held
from support.machine import run_python

STAGES, ROUNDS, STEPS = 10, 400, 25  # a step has ten operations, and a round has others too


def loss(x):
    y = sd.tanh(x * 2)
    y[0] *= y[-1]
    return y.sum()


@sd.jit
def jitted(x):
    return sd.exp(x).sum(0) + x[0]


def usual_work(x, kept):
    y = sd.where(x > 0, x.T * 2, x[::-1])
    kept += (y @ x).astype(sd.float32)[1]
    kept *= 0.5


def mistakes(x):
    for wrong in (lambda: x + x.T, lambda: x[sd.asarray([7])], lambda: sd.linalg.inv(x)):
        with contextlib.suppress(ValueError, IndexError):
            wrong()
            raise AssertionError("no error")


def backward(x):
    leaf = x.detach().requires_grad_()
    loss(leaf).backward()
    loss(leaf)  # a graph that is dropped unused


OCCASIONAL_WORK = [
    backward,
    mistakes,
    lambda x: (jitted(x), jitted(x)),  # a new signature, which pushes out an old one
    lambda x: sd.vmap(sd.grad(loss))(x),
    lambda x: sd.jvp(loss, (x,), (x,)),
    lambda x: sd.jit(sd.grad(sd.remat(loss)))(x),
    lambda x: sd.fft.rfft(x[0]),
    lambda x: (pickle.loads(pickle.dumps(x)), sd.from_dlpack(x), x.__dlpack__(), memoryview(x)),
    lambda x: (sd.sort(x[:, ::9]), sd.linalg.qr(x[:, :3]), sd.asarray(x[:, :2].tolist())),
]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def run_stages():
    """After each: the resident size, then what is held beyond the caches."""
    gc.disable()  # nothing may wait for the collector
    sd.set_num_threads(1)
    square, kept, records = sd.randn((4, 4)), sd.zeros(4, sd.float32), []
    for number in range(STAGES * ROUNDS):
        for _ in range(STEPS):
            usual_work(square, kept)
        new_shape = (2 + number % 5, 300 + number // 5)
        OCCASIONAL_WORK[number % len(OCCASIONAL_WORK)](sd.ones(new_shape))
        if number % ROUNDS == ROUNDS - 1:
            size = resident_bytes()
            clear_caches()
            sys._clear_type_cache()  # which keeps the names of attributes that C looks up
            records.append((size, *held(), sys.getallocatedblocks()))
    return records


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
@pytest.mark.unsanitized(reason="a sanitizer holds on to freed memory")
def test_memory_stays_flat():
    code = f"import sys; sys.path[:0] = [{str(Path(__file__).parent)!r}]; import test_endurance"
    records = ast.literal_eval(run_python(f"{code}; print(test_endurance.run_stages())"))
    size, in_use, heap_blocks, objects = (
        late - early for early, late in zip(records[2], records[-1], strict=True)
    )
    # Each kind of occasional work ran 300 times in between, so one object a time would show.
    assert size < 4 << 20 and in_use == 0 and heap_blocks <= 0 and objects < 150, records
