"""What a replay does with its launches: drawn programs against eager code, and the savings."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida._transforms.recorder import Recorder
from strida._transforms.signature import Signature
from support.arrays import bits
from support.machine import using_threads

SHAPES = [(1, 1), (4, 4), (3, 70), (67, 3), (9, 1100), (130, 131), (40, 5, 30), (5000,)]
DTYPES = ["float32", "float64", "float16", "int32", "complex64"]

FUNCTIONS = [
    lambda a, b: a + b,
    lambda a, b: a * 0.5 - b,
    lambda a, b: sd.tanh(a) * 3,
    lambda a, b: sd.where(abs(a) > abs(b), a, b),
    lambda a, b: abs(a).astype(sd.bfloat16) * abs(b),
    lambda a, b: a - b.mean(),
    lambda a, b: a / (1 + (b * b).sum(0)),
    lambda a, b: a * abs(b).max(-1, keepdims=True),
    lambda a, b: a + abs(b).argmax(),
    lambda a, b: sd.zeros_like(a),
    lambda a, b: sd.asfortranarray(b),
    lambda a, b: sd.concat([a[1:], b[:1]]),
    lambda a, b: sd.flip(a, -1),
    lambda a, b: a[:1].expand(a.shape),
    lambda a, b: b.reshape(-1).cumsum().reshape(a.shape),
]
WINDOWS = [
    (np.s_[...], np.s_[...]),
    (np.s_[1:], np.s_[:-1]),
    (np.s_[..., :-1], np.s_[..., 1:]),
    (np.s_[::2], np.s_[::-2]),
    (np.s_[...], np.s_[-1]),
]
places = st.integers(0, 5)
statements = st.one_of(
    st.tuples(st.sampled_from(FUNCTIONS), places, places),
    st.tuples(st.sampled_from(FUNCTIONS), places, places),
    st.tuples(st.sampled_from(WINDOWS), places, places),
)


def as_function(program, kept):
    """Each statement adds a value, or writes in place to one; places count from the newest."""

    def f(*values):
        values = list(values)
        for number, (action, first, second) in enumerate(program):
            a, b = (values[-1 - place % len(values)] for place in (first, second))
            if callable(action):
                values.append(action(a, b))
            elif a.flags.writeable and sd.can_cast(b.dtype, a.dtype, "same_kind"):
                if number % 2:
                    a[action[0]] += b[action[1]]
                else:
                    a[action[0]] = b[action[1]] * 2
        return [values[-1 - place % len(values)] for place in kept]

    return f


@settings(max_examples=250)
@given(
    program=st.lists(statements, min_size=2, max_size=14),
    kept=st.lists(places, max_size=2),
    shape=st.sampled_from(SHAPES),
    dtypes=st.lists(st.sampled_from(DTYPES), min_size=1, max_size=3),
)
def test_programs_with_views_and_writes(program, kept, shape, dtypes):
    f = as_function(program, kept)
    jitted = sd.jit(f)
    for seed in range(3):
        found = []
        for function in (f, jitted):
            xs = [sd.randn(shape, std=3, seed=(seed, n)).astype(d) for n, d in enumerate(dtypes)]
            found.append([(x.dtype, x.strides, bits(x)) for x in (*function(*xs), *xs)])
        assert found[0] == found[1]
    assert jitted.cache_info() == (2, 1, 0)


def size_of(f, *args):
    """The launches of a replay, and the bytes of its arena."""
    recorder = Recorder(Signature(args, {}, []))
    recorder.run(f, args, {})
    return recorder.tape.size


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((300_001,), "float32"),
        ((301, 503), "float16"),
        ((503, 301), "float32"),
        ((50_003, 3), "float64"),
        ((5, 40_001), "int16"),
        ((31, 65, 97), "float32"),
    ],
)
def test_a_fused_reduction_keeps_the_bits(isa, shape, dtype):
    x, y = (sd.randn(shape, std=9, seed=seed).astype(dtype) for seed in (0, 1))
    fused = 0
    for number, axis in enumerate((None, 0, -1, (0, -1)[: len(shape)], len(shape) // 2)):
        for reduce in (sd.sum, sd.var, sd.max, sd.argmin)[: 3 if type(axis) is tuple else 4]:

            def f(x, y, reduce=reduce, axis=axis):
                return reduce(x * y + y[:1], axis), x - 1

            jitted = sd.jit(f)
            jitted(y, x)
            with using_threads(1 + number):
                assert [*map(bits, jitted(x, y))] == [*map(bits, f(x, y))], (reduce, axis)
            fused += size_of(f, x, y)[1] == 0
    assert fused >= 8


def test_a_formula_too_large_for_the_caches(isa):
    def f(a, b):
        t = a[1:] * b[:-1]
        return t + 1, t > 0

    a, b = (sd.randn(2_000_003, sd.float32, seed=seed) for seed in (0, 1))
    jitted = sd.jit(f)
    jitted(b, a)
    assert [*map(bits, jitted(a, b))] == [*map(bits, f(a, b))]


def test_runs_are_fused_and_dead_launches_dropped():
    x = sd.ones((300, 300))

    def stencil(u):
        return u[1:-1, 1:-1] + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])

    def in_place(u):
        u[1:] += 0.5 * (u[:-1] - u[1:])

    def with_dead_work(u):
        (u @ u).sort()
        return (sd.exp(u) * (u[0, 0] + 1) - u).sum()

    assert size_of(stencil, x) == (1, 0)
    assert size_of(in_place, sd.ones((301, 320))) == (2, 300 * 320 * 8)
    assert size_of(with_dead_work, x) == (3, 128)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1), (2, 1, 0)])
def test_neighbouring_gaps_in_the_arena_are_joined(order):
    def f(x):
        parts = [x @ x for _ in range(4)]
        results = [parts[number] @ x for number in order]
        return *results, sd.concat([x, x, x]) @ parts[3]

    x = sd.eye(16)
    assert size_of(f, x)[1] == 4 * x.nbytes


def test_temporaries_share_the_arena():
    def chain(x):
        for _ in range(30):
            x = sd.tanh(x @ x)
        return x

    x = sd.ones((64, 64))
    assert size_of(chain, x) == (60, 2 * x.nbytes)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    sd.jit(chain)(x)
    assert sd.memory_stats()["peak"] - before <= 4 * x.nbytes  # recording keeps none alive
