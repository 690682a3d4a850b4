"""Instruction sets, threads, the buffer pool and the caches."""

import gc
import platform
import shutil
import sys
import threading
import types

import numpy as np
import pytest

import strida as sd
from strida._core import cache
from strida._core.machine import _cpu_quota
from support.machine import ISAS, run_python, using_threads

NO_SETTING = {"STRIDA_NUM_THREADS": "", "OMP_NUM_THREADS": ""}
needs_the_pool = pytest.mark.unsanitized(reason="the buffer pool is off")


@pytest.mark.parametrize("name", ISAS)
def test_the_environment_caps_the_instruction_set(name):
    assert run_python("import strida; print(strida.info()['isa'])", STRIDA_ISA=name) == f"{name}\n"


@pytest.mark.parametrize("variable", ["STRIDA_ISA", "STRIDA_NUM_THREADS"])
def test_a_bad_setting_is_named(variable):
    with pytest.raises(AssertionError, match=f"{variable} must be .* not 'sse9'"):
        run_python("import strida", **{variable: "sse9"})


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)
@pytest.mark.unsanitized(reason="qemu cannot map a sanitizer's terabytes of shadow memory")
def test_a_cpu_without_avx_runs_the_generic_kernels():
    code = """
        import strida as sd
        x = sd.arange(40_000.0).reshape(200, 200)
        y = (sd.exp(x * 0).astype("f2") @ x.T.astype("f4")).max()
        print(sd.info()["isa"], x.sum(), y, sd.sort(x[0, ::-1])[0])
    """
    printed = run_python(code, prefix=("qemu-x86_64", "-cpu", "Nehalem"), STRIDA_ISA="")
    assert printed.split() == ["generic", "799980000.0", "7.9799e+06", "0.0"]


def test_the_default_thread_count_follows_the_environment_then_affinity():
    code = "import strida; print(strida.get_num_threads())"
    assert run_python(code, STRIDA_NUM_THREADS="3", OMP_NUM_THREADS="5") == "3\n"
    assert run_python(code, **NO_SETTING | {"OMP_NUM_THREADS": "5,2"}) == "5\n"
    if sys.platform == "linux":
        pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        assert run_python(pin + code, **NO_SETTING) == "1\n"


def test_the_tightest_container_quota_counts(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (membership := tmp_path / "cgroup").write_text("0::/a/b\n")
    (tmp_path / "a/b/cpu.max").write_text("max 100000\n")
    assert _cpu_quota(str(tmp_path), str(membership)) is None
    (tmp_path / "a/cpu.max").write_text("250000 100000\n")
    assert _cpu_quota(str(tmp_path), str(membership)) == 3


def test_callers_on_many_threads_each_get_their_own_result():
    results = {}

    def work(number):
        x = sd.full(100_000, number)
        results[number] = {int((x * 2 + step).sum()) - 100_000 * step for step in range(200)}

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    with using_threads(3):
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert results == {number: {200_000 * number} for number in range(4)}


def test_workers_round_as_the_caller_does():
    code = """
        import ctypes, platform
        import strida as sd
        x = sd.arange(2e6)
        nearest = x / 3  # which starts the workers
        upward = 0x800 if platform.machine() == "x86_64" else 0x400000
        assert ctypes.CDLL(None).fesetround(upward) == 0
        shared = [x / 3 for _ in range(5)]
        sd.set_num_threads(1)
        print([sd.array_equal(y, x / 3) for y in (nearest, *shared)])
    """
    assert run_python(code, STRIDA_NUM_THREADS="4") == f"{[False] + [True] * 5}\n"


def test_an_empty_operand_overlaps_nothing():
    address = sd.full(100, 7.0).__array_interface__["data"][0]  # where the next result will be
    interface = {"version": 3, "shape": (0, 100), "typestr": "<f8", "data": (address + 8, False)}
    empty = sd.asarray(types.SimpleNamespace(__array_interface__=interface))
    assert empty.sum(axis=0).tolist() == [0] * 100


@needs_the_pool
def test_memory_is_counted_reused_and_given_back():
    gc.collect()
    sd.empty_cache()
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    x = sd.empty(2**20, sd.uint8)
    address = x.numpy().ctypes.data
    assert address % 64 == 0
    del x
    assert sd.memory_stats() == {"in_use": before, "peak": before + 2**20, "cached": 2**20}
    assert sd.empty(2**20, sd.uint8).numpy().ctypes.data == address
    sd.empty_cache()
    assert sd.memory_stats()["cached"] == 0


def test_the_pool_does_not_only_grow():
    row, rows = sd.ones((1, 2**17)), sd.ones((0, 2**17))
    for length in range(1, 501):
        # Appending at every step would copy 125 GB, so most steps only allocate as much.
        rows = sd.concat([rows, row]) if length % 50 == 0 else sd.empty((length, 2**17))
        assert sd.memory_stats()["cached"] <= 2**30
    del rows
    sd.empty_cache()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@needs_the_pool
def test_the_pool_gives_way_before_a_memory_error():
    code = """
        import resource, strida as sd
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**29,) * 2)
        sd.empty(300 << 20, "u1")
        print(sd.memory_stats()["cached"] > 0, sd.empty(400 << 20, "u1").size >> 20)
        try:
            sd.empty(600 << 20, "u1")
        except MemoryError:
            print("refused")
    """
    assert run_python(code).split() == ["True", "400", "refused"]


@pytest.mark.parametrize(
    "call",
    ["x.T + x", "x * n", "x.T.astype('f2')", "n.mean(0)", "x.T.var(1)", "x @ n.T", "x[n[0]]"],
)
def test_peak_memory_is_the_result_and_bounded_scratch(call):
    names = {"x": sd.ones((1500, 1500), "f4"), "n": sd.ones((1500, 1500), "i2")}
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    result = eval(call, names)
    assert sd.memory_stats()["peak"] - before <= result.nbytes + (4 << 20)


def test_caches_are_bounded():
    x = sd.ones(2 * cache.BUDGET)
    for length in range(x.size):
        x[:length] + 1
    assert sum(map(len, cache._caches)) <= cache.BUDGET


def test_the_plan_of_a_long_concat_is_kept():
    cache.clear_caches()
    sd.concat([sd.ones(2)] * 10_000)
    assert cache._spent > 1000


def test_scalars_are_not_part_of_a_plan():
    x = sd.ones(3)
    assert [np.signbit((x * zero).numpy()).all() for zero in (0.0, -0.0)] == [False, True]
    assert [(x.astype("i1") * one).dtype for one in (1, 1.0, True)] == ["i1", "f8", "i1"]


def test_misaligned_data():
    memory = b"." + np.arange(40, dtype="f4").tobytes()
    assert sd.frombuffer(memory, sd.float32, offset=1).sum() == 780


def test_integer_traps():
    lowest = sd.full(37, -(2**63))
    assert (lowest // -1).tolist() == [-(2**63)] * 37
    assert (lowest % -1).tolist() == (sd.full(37, 5) // 0).tolist() == [0] * 37


def test_floor_or_truncation():
    assert [x.tolist() for x in divmod(sd.asarray([-9, 9]), [4, -4])] == [[-3, -3], [3, -3]]
    assert sd.asarray(2.0) // 0.2 == 9


def test_the_tail_of_a_loop_agrees_with_its_body(isa):
    assert not sd.signbit(sd.maximum(sd.full(37, -0.0), sd.zeros(37))).any()


@needs_the_pool
def test_large_blocks_are_split_and_joined_again():
    sd.empty_cache()
    size = 32 << 20
    sd.empty(size, sd.uint8)
    for parts in (8, 2, 4, 1):
        held = [sd.full(size // parts, number, sd.uint8) for number in range(parts)]
        assert [(x.min().item(), x.max().item()) for x in held] == [(n, n) for n in range(parts)]
        del held[::2], held
        assert size <= sd.memory_stats()["cached"] < size + (1 << 20)
