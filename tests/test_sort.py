"""Sorting and selection: every length and pattern that takes its own path, and the errors."""

import pickle
import threading

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp

import strida as sd
from strida._ops.sort import sort_in_place
from support.arrays import DTYPES, assert_matches, bfloat16, to_numpy
from support.machine import ISAS, using_isa, using_threads
from table.sort import FAST, argsort, mixed, sort, topk


def any_bits(rng, shape, dtype):
    """Every bit pattern is as likely, so there are NaNs of both signs and with payloads."""
    dtype = np.dtype(dtype)
    raw = rng.integers(0, 2 if dtype.kind == "b" else 256, (np.prod(shape), dtype.itemsize), "u1")
    return raw.view(dtype).reshape(shape)


def patterns(rng, length, dtype):
    steps = np.arange(length)
    noise = rng.integers(-(10**6), 10**6, length)
    yield any_bits(rng, length, dtype)
    yield mixed(rng, length, dtype)
    for values in (
        steps,
        -steps,
        -(steps // 3),
        np.minimum(steps, length - steps),
        steps % 64,
        noise % 3,
        noise * (noise % 50 == 0),
        np.full(length, 7),
        np.where(steps == length // 2, -1, steps),
        np.where(steps == 1, -(2**63), noise),  # all but one share their leading bits
        (noise % 4 << 60) + noise % 1001,
    ):
        with np.errstate(over="ignore"):
            yield values.astype(dtype)


def assert_same_bits(actual, expected):
    actual = to_numpy(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    identical = actual.tobytes() == expected.tobytes()
    assert identical


def check_sort(x, descending=False):
    order = argsort(x, -1, descending)
    assert_same_bits(sd.argsort(x, descending=descending), order)
    assert_same_bits(sd.sort(x, descending=descending), np.take_along_axis(x, order, -1))


def check_partition(x, kth):
    indices = to_numpy(sd.argpartition(x, kth))
    assert_same_bits(sd.partition(x, kth), x[indices])
    ranks = np.argsort(argsort(x))[indices]
    assert np.array_equal(np.sort(ranks), np.arange(x.size))
    for k in np.atleast_1d(kth) % x.size:
        assert ranks[k] == k
        assert (ranks[:k] < k).all()


def check_topk(x, k, largest):
    for actual, expected in zip(sd.topk(x, k, -1, largest), topk(x, k, -1, largest), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("dtype", FAST, ids=str)
def test_every_short_length(dtype, isa, rng):
    for length in range(1, 600):
        check_sort(any_bits(rng, (3, length), dtype), length % 5 == 0)


@pytest.mark.parametrize("dtype", FAST, ids=str)
@pytest.mark.parametrize(("length", "threads"), [(1500, 1), (20_001, 2), (140_003, 5)])
def test_patterns(dtype, length, threads, rng):
    for number, x in enumerate(patterns(rng, length, dtype)):
        with using_isa(ISAS[(number + length) % len(ISAS)]), using_threads(threads):
            check_sort(x)
            check_sort(x, descending=True)
            check_partition(x, [0, length // 2, [length // 9, -7], -1][number % 4])
            check_topk(x, [1, 20, length // 3][number % 3], number % 2 == 0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_keeps_its_bits_and_its_ties(dtype, isa, rng):
    for x in (any_bits(rng, 17_000, dtype), mixed(rng, 17_000, dtype)):
        check_sort(x)
        check_sort(x, descending=True)
        check_sort(x.reshape(-1, 10))
        check_sort(x.reshape(-1, 100), descending=True)
        check_partition(x, [8400, 8600])
        check_partition(x, -20)
        check_topk(x.reshape(2, -1), 700, largest=True)


def test_partition_arranges_alike_everywhere(rng):
    x = mixed(rng, 50_000, "f4")
    seen = set()
    for isa in ISAS:
        for threads in (1, 2, 5):
            with using_isa(isa), using_threads(threads):
                seen.add(sd.partition(x, 777).tobytes() + sd.argpartition(x, 30_000).tobytes())
    assert len(seen) == 1


def test_selection_when_the_sample_misleads(isa):
    """The places that the kernel samples are given the smallest values, or the largest."""
    length = 1 << 14
    for size in (256, 512):  # the samples of topk and of partition
        stretch = length // size
        places = [
            i * stretch + ((i + 1) * 0x9E3779B97F4A7C15 % 2**64 * stretch >> 64)
            for i in range(size)
        ]
        for sign in (1, -1):
            x = np.arange(length, dtype="f8") * 37 % length
            x[places] += sign * length
            check_partition(x, length // 2)
            check_topk(x, 3000, largest=True)


def test_nan_sorts_last():
    x = sd.asarray([2, sd.nan, 9, sd.nan])
    assert_matches(sd.sort(x), np.array([2, 9, np.nan, np.nan]))
    assert sd.argsort(x).tolist() == [0, 2, 1, 3]
    assert sd.argsort(x, descending=True).tolist() == [1, 3, 2, 0]
    assert sd.topk(x, 3).indices.tolist() == [1, 3, 2]
    assert sd.topk(x, 3, largest=False).indices.tolist() == [0, 2, 1]


ARRAYS = hnp.arrays(
    st.sampled_from([dtype for dtype in DTYPES if dtype != bfloat16]),
    hnp.array_shapes(max_dims=3, min_side=0, max_side=12),
)


@given(ARRAYS, st.data())
def test_any_array_sorts_as_in_numpy(x, data):
    axis = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1))
    x = x.transpose(data.draw(st.permutations(range(x.ndim))))[
        :: data.draw(st.sampled_from([1, -2]))
    ]
    assert_same_bits(sd.argsort(x, axis), np.argsort(x, axis, kind="stable"))
    assert_same_bits(sd.sort(x, axis), sort(x, axis))
    assert_matches(sd.sort(x, axis), np.sort(x, axis))


def test_broadcast_rows_and_long_columns(rng):
    x = mixed(rng, (9000, 5), "f4")
    assert_same_bits(sd.sort(x, 0), sort(x, 0))
    assert_same_bits(sd.topk(x, 4, 0)[1], topk(x, 4, 0)[1])
    repeated = np.broadcast_to(x[:50, :1], (3, 50, 20))
    for axis in range(3):
        assert_same_bits(sd.argsort(repeated, axis), argsort(repeated, axis))


def test_numpy_spellings():
    x = np.array([[3, 1, 2], [1, 1, 0]])
    for kind in ("quicksort", "mergesort", "heapsort", "stable", "Q"):
        assert_matches(sd.sort(x, 0, kind), np.sort(x, 0, kind))
    assert_matches(sd.argsort(x, stable=False), np.argsort(x, stable=True))
    assert_matches(sd.argsort(5), np.argsort(5))
    assert_matches(sd.argpartition(5, 0), np.argpartition(5, 0))
    assert sd.partition(x, sd.asarray([0, 2]), kind="introselect").tolist() == [
        [1, 2, 3],
        [0, 1, 1],
    ]
    assert sd.partition(np.zeros((0, 2)), 3).shape == (0, 2)


def test_sort_in_place_writes_through_a_view():
    x = sd.asarray([[3, 1, 2], [0, 9, 1]])
    assert sort_in_place(x.T, 0) is None
    assert x.tolist() == [[1, 2, 3], [0, 1, 9]]
    with pytest.raises(ValueError, match=r"^sort: .*read-only"):
        sort_in_place(x.expand(2, 2, 3))
    with pytest.raises(TypeError, match=r"^sort: "):
        sort_in_place(x, None)


def test_topk_result_is_a_named_tuple_that_pickles():
    result = sd.topk([1, 5, 5, 2], 2, sorted=False)
    assert (result.values.tolist(), result.indices.tolist()) == ([5, 5], [1, 2])
    assert pickle.loads(pickle.dumps(type(result))) is type(result)


@pytest.mark.parametrize(
    ("name", "args", "error"),
    [
        ("sort", ([1], 1), sd.AxisError),
        ("sort", (1,), sd.AxisError),
        ("sort", ([1], 0.0), TypeError),
        ("sort", ([1], 0, "bogo"), ValueError),
        ("sort", ([1], 0, 1), TypeError),
        ("sort", (sd.zeros(2, sd.int4),), TypeError),
        ("argsort", ([1], 0, None, "field"), ValueError),
        ("argsort", ([1], -2), sd.AxisError),
        ("partition", ([1, 2], 2), ValueError),
        ("partition", ([1, 2], [0, -3]), ValueError),
        ("partition", ([1, 2], True), ValueError),
        ("partition", ([1, 2], [[1]]), ValueError),
        ("partition", ([1, 2], 1.0), TypeError),
        ("argpartition", ([1, 2], 0, -1, "stable"), ValueError),
        ("topk", ([1, 2], 3), ValueError),
        ("topk", ([1, 2], -1), ValueError),
        ("topk", ([1, 2], 1.0), TypeError),
        ("topk", (1, 1), sd.AxisError),
        ("lexsort", ((),), TypeError),
        ("lexsort", (([1, 2], [1]),), ValueError),
        ("lexsort", (([1, 2],), 1), sd.AxisError),
    ],
)
def test_errors(name, args, error):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(sd, name)(*args)


@pytest.mark.parametrize("name", ["sort", "argsort", "partition", "argpartition", "topk"])
def test_a_registered_kernel_gets_the_public_arguments(name):
    args, calls = ([4, 1, 3],) if name.endswith("sort") else ([4, 1, 3], 1), []
    expected = repr(getattr(sd, name)(*args))

    def kernel(*args, **kwargs):
        calls.append(args)
        return builtin(*args, **kwargs)

    builtin = sd.registry.register(name, "cpu", kernel)
    try:
        assert repr(getattr(sd, name)(*args)) == expected
    finally:
        sd.registry.register(name, "cpu", builtin)
    assert len(calls) == 1


@pytest.mark.unsanitized(by="thread", reason="it races on purpose")
def test_indices_stay_in_range_while_another_thread_writes(rng):
    versions = [any_bits(rng, 30_000, "f8"), np.zeros(30_000), mixed(rng, 30_000, "f8")]
    x, done = versions[0].copy(), threading.Event()

    def scribble():
        while not done.is_set():
            for version in versions:
                x[:] = version

    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        for _ in range(15):
            sd.sort(x), sd.partition(x, 9000)
            for indices in (sd.argsort(x), sd.argpartition(x, 9000), sd.topk(x, 900)[1]):
                assert 0 <= indices.min() <= indices.max() < x.size
    finally:
        done.set()
        writer.join()


def test_derivatives_follow_the_stable_order_through_ties():
    x, weights = sd.asarray([2.0, 0.0, 2.0, -0.0]), sd.asarray([1.0, 2, 3, 4])

    def gradient(f):
        return sd.grad(lambda x: (f(x) * weights[: f(x).size]).sum())(x).tolist()

    def in_place(x):
        copy = x.copy()
        sort_in_place(copy)
        return copy

    assert gradient(sd.sort) == gradient(in_place) == [3, 1, 4, 2]
    assert gradient(lambda x: sd.sort(x, descending=True)) == [1, 3, 2, 4]
    assert gradient(lambda x: sd.topk(x, 3).values) == [1, 3, 2, 0]


def test_the_derivative_of_a_long_partition_moves_as_its_elements_do(rng):
    x = sd.asarray(rng.standard_normal((2, 5000)))
    y, tangent = sd.jvp(lambda x: sd.partition(x, 1234), (x,), (x,))
    assert_matches(tangent, to_numpy(y))
    halved_square = sd.grad(lambda row: (sd.partition(row, 1234) ** 2).sum() / 2)
    assert_matches(sd.vmap(halved_square)(x), to_numpy(x))


def test_kth_cannot_differ_between_examples():
    with pytest.raises(RuntimeError, match=r"^partition: "):
        sd.vmap(lambda kth: sd.partition([2, 1], kth))(sd.arange(2))


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize("length", [80, 260, 515, 5000])
def test_topk_of_a_few(dtype, length, isa, rng):
    rows = np.stack([*patterns(rng, length, dtype), np.full(length, -(2**63)).astype(dtype)])
    for k in (1, 5, 9, 64, 65):
        check_topk(rows, k, largest=True)
        check_topk(rows, k, largest=False)


def test_many_more_threads_than_parts_need(rng):
    x = mixed(rng, 1_200_000, "f8")
    with using_threads(48):
        check_sort(x)
        check_sort(any_bits(rng, 900_000, "u1"))
        check_topk(x, 10, largest=False)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.itemsize == 2], ids=str)
def test_long_rows_of_16_bits_are_counted_in_little_memory(dtype, rng):
    x = any_bits(rng, 1_100_000, dtype)
    for descending in (False, True):
        assert_same_bits(sd.sort(x, descending=descending), sort(x, -1, descending))
    with using_threads(1):
        sd.reset_peak_memory()
        before = sd.memory_stats()["in_use"]
        sd.sort(x)
        assert sd.memory_stats()["peak"] - before < 2 * x.nbytes
