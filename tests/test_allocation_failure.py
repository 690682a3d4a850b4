"""Any allocation may fail: the outcome is MemoryError or the right result, and nothing leaks."""

import math
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import strida as sd
from strida import nn
from strida._core.cache import clear_caches
from strida._native import count_heap_blocks
from strida._transforms.derivative import INEXACT
from support.arrays import is_inexact
from support.faults import assert_holds_no_more, assert_survives, held, refusing
from support.machine import using_threads
from support.views import Guarded
from table import all_rows

ROWS = all_rows()
MOST_CASES = settings().max_examples // 300  # of each size; the thorough profile takes more


@pytest.fixture(autouse=True)
def threads_and_room_in_the_caches():
    clear_caches()
    with using_threads(2):
        yield


def over(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def some(cases):
    cases = list(cases)
    return cases[:: -(-len(cases) // MOST_CASES) or 1]


def on_fresh_operands(row, case, kind, work):
    """Tries `work(f, operands)`, on the case's arrays and on others that are as valid."""
    arrays = case.arrays()
    with np.errstate(all="ignore"):
        others = [(a * 0.75).astype(a.dtype) if is_inexact(a.dtype) else np.flip(a) for a in arrays]
    both = [arrays, others if row.shuffles and not row.is_random else arrays]
    operands = [Guarded(array, kind) for array in arrays]

    def f(*xs):
        return row.run(case, lambda _, given=iter(xs): next(given))  # noqa: B008

    def prepare(variant):
        for x, values in zip(operands, both[variant], strict=True):
            x.array[...] = values
        sd.random.seed(variant)
        return lambda: work(f, [x.tensor for x in operands])

    assert_survives(prepare, f"{case}, {kind},")


@over(ROWS)
def test_every_operation(row):
    cases = [*some(row.large(row.rng())), *some(row.cases(row.rng()))]
    for number, case in enumerate(cases):
        kind = ("dense", "fortran", "stepped")[number % 3]
        on_fresh_operands(row, case, kind, lambda f, xs: f(*xs))


def gradients(f, xs):
    leaves = [x.detach().requires_grad_() if x.dtype in INEXACT else x for x in xs]
    for y in f(*leaves):
        if isinstance(y, sd.Tensor) and y.requires_grad:
            y.backward(y.detach())
            break
    return [x.grad for x in leaves]


def is_differentiable(case):
    return any(is_inexact(a.dtype) for a in case.arrays())


@over([row for row in ROWS if row.has_derivative])
def test_every_backward_pass(row):
    cases = list(filter(is_differentiable, row.cases(row.rng())))
    large = filter(is_differentiable, row.large(row.rng())) if MOST_CASES > 1 else ()
    for case in (*some(cases), *some(large)):
        on_fresh_operands(row, case, "dense", gradients)


def loss(x):
    y = sd.tanh(x @ x.mT)
    y[..., 0] *= y[..., 1]  # a write to a saved value, which must be spared
    return (nn.softmax(y, -1) * sd.exp(y)).sum()


def recorded_then_replayed(f):
    def run(x):
        jitted = sd.jit(f)
        return [jitted(x), jitted(x + 1), jitted(x)]

    return run


def training_steps(x, wrap=lambda step: step):
    sd.random.seed(0)
    model = nn.Sequential(nn.Linear(5, 4), nn.Dropout(0.2), nn.BatchNorm1d(4))
    optimizer = sd.optim.Adam(model.parameters())

    @wrap
    def step(batch):
        optimizer.zero_grad()
        (model(batch) ** 2).mean().backward()
        optimizer.step()

    for _ in range(3):
        step(x.astype(sd.float32))
    return [p.detach() for p in model.parameters()]


PROGRAMS = {
    "grad": sd.grad(loss),
    "jvp": lambda x: sd.jvp(loss, (x,), (x,)),
    "vmap": lambda x: sd.vmap(sd.grad(loss))(sd.stack([x, -x])),
    "hessian": sd.hessian(lambda x: (sd.sin(x) * x[::-1]).sum()),
    "remat": sd.grad(sd.remat(loss)),
    "jit": recorded_then_replayed(loss),
    "jit of grad": recorded_then_replayed(sd.grad(loss)),
    "fusion": recorded_then_replayed(lambda x: (sd.tile(x, (40, 50)) * 2 + 1).max(1)),
    "training": training_steps,
    "training under jit": lambda x: training_steps(x, sd.jit),
    "fft tables": lambda x: [sd.fft.irfft(sd.fft.rfft(x, n), n) for n in (60, 1009)],
    "pickle": lambda x: pickle.loads(pickle.dumps(x.T[::2])),
    "dlpack": lambda x: sd.asarray(np.from_dlpack(x + 1)),
    "lists and text": lambda x: [sd.asarray(x.T.tolist()), repr(x)],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_transforms_and_whole_programs(name):
    def prepare(variant):
        x = sd.randn((3, 5), seed=variant)
        return lambda: PROGRAMS[name](x)

    is_long = name.startswith("training") and MOST_CASES == 1
    assert assert_survives(prepare, name, every=8 if is_long else math.inf) > 0


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors"])
def test_files(suffix, tmp_path):
    def round_trip(x, path=tmp_path / f"x.{suffix}"):
        sd.save(path, x.T[::2] if suffix == "npy" else {"x": x.T[::2]})
        return sd.load(path) if suffix == "npy" else dict(sd.load(path))

    def prepare(variant):
        x = sd.randn((3, 5), seed=variant)
        return lambda: round_trip(x)

    assert assert_survives(prepare, suffix) > 0


def test_a_jitted_function_works_after_a_recording_that_ran_short():
    x = sd.randn((3, 5), seed=0)
    expected = sd.grad(loss)(x + 1).tolist()
    for granted in range(999):
        jitted = sd.jit(sd.grad(loss))
        if not refusing(granted, 1, lambda: jitted(x))[1]:  # noqa: B023
            break
        assert [jitted(x + 1).tolist() for _ in range(3)] == [expected] * 3, granted
        assert jitted.cache_info().hits, granted
    assert 9 < granted < 998


def test_fourier_tables_count_as_cached_and_are_given_back():
    x = sd.ones(10007, sd.complex128)
    before = held()
    sd.fft.fft(x)
    assert sd.memory_stats()["cached"] > x.nbytes and count_heap_blocks() > before[1]
    assert_holds_no_more(before, "after empty_cache")
    assert sd.memory_stats()["cached"] == 0


def test_no_allocation_escapes_these_tests():
    call = re.compile(r"\b(malloc|calloc|realloc|aligned_alloc|posix_memalign|mmap)\(")
    sources = (Path(__file__).parents[1] / "csrc").rglob("*.[ch]")
    allocating = {path.name for path in sources if call.search(path.read_text())}
    assert allocating == {"buffers.c", "heap.c", "lapack.c"}
