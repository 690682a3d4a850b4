import collections
import copy
import hashlib
import pickle
import sys
import threading

import numpy as np
import pytest

import strida as sd
from support import streams
from support.arrays import assert_matches
from support.machine import run_python, using_threads
from support.views import KINDS, Guarded

default_rng = sd.random.default_rng


def test_threefry_known_answers(isa):
    keys = [[0, 0], [0x13198A2E, 0x03707344]]
    counters = [[0, 0], [0x243F6A88, 0x85A308D3]]
    answers = [[0x6B200159, 0x99BA4EFE], [0xC4923A9C, 0x483DF7A0]]
    assert sd.random.threefry(keys, counters).tolist() == answers
    assert sd.random.threefry(keys[1], counters[1]).tolist() == answers[1]
    assert streams.threefry(keys, counters).tolist() == answers


def ramp(count):
    return sd.arange(count) / 64


# What seed 0 gives is promised for good: a change here breaks users' recorded results.
DRAWS = {
    "random": lambda g, n: g.random(n),
    "random float32": lambda g, n: g.random(n, "f4"),
    "random float16": lambda g, n: g.random(n, "f2"),
    "uniform": lambda g, n: g.uniform(-0.1, 7, n),
    "normal": lambda g, n: g.normal(0.1, 3, n),
    "normal float32": lambda g, n: g.standard_normal(n, "f4"),
    "normal bfloat16": lambda g, n: sd.randn(n, sd.bfloat16, 0.1, 3, g),
    "exponential": lambda g, n: g.exponential(3, n),
    "lognormal": lambda g, n: g.lognormal(0.1, 3, n),
    "integers": lambda g, n: g.integers(1000, size=n),
    "wide integers": lambda g, n: g.integers(3 * 2**61, size=n),
    "poisson": lambda g, n: g.poisson(ramp(n) + 5),
    "binomial": lambda g, n: g.binomial(sd.arange(n) // 8 + 9, ramp(n) % 0.9 + 0.1),
    "permutation": lambda g, n: g.permutation(n),
    "choice": lambda g, n: g.choice(10**9, n, False),
    "weighted": lambda g, n: g.choice(100, n, p=sd.arange(100) / 4950),
    "weighted once": lambda g, n: g.choice(n, 99, False, sd.arange(n) / (n * (n - 1) // 2)),
    "child": lambda g, n: g.spawn(2)[1].random(n),
}
PINNED = {
    "random": ([0.446843939810997, 0.35665154680198163], "3dad01fccfa7"),
    "random float32": ([0.9040247797966003, 0.4468439221382141], "9dc5857778c7"),
    "random float16": ([0.90380859375, 0.44677734375], "40bdd33df30b"),
    "uniform": ([3.0725919726580786, 2.4322259822940695], "1fde726d1639"),
    "normal": ([0.5380243506756561, 3.8825864678855035], "d3be0eb48128"),
    "normal float32": ([-0.19596411287784576, 0.4042215049266815], "7144bafd08cf"),
    "normal bfloat16": ([-0.48828125, 1.3125], "f8bf01d666e0"),
    "exponential": ([2.41663761980256, 3.0929880997105306], "e33f3d51f067"),
    "lognormal": ([1.7126199811332807, 48.54962486279295], "f7bc16babefa"),
    "integers": ([904, 446], "1af0e1730ae6"),
    "wide integers": ([6253617738900237471, 6462601584011233964], "c480e29c1c60"),
    "poisson": ([5, 4], "e2e922b0c55e"),
    "binomial": ([1, 1], "5cf2ccf282db"),
    "permutation": ([45202, 22343], "e8b8e4a4bcb9"),
    "choice": ([904024791, 446843940], "2da004b12ae0"),
    "weighted": ([67, 59], "324357479cdc"),
    "weighted once": ([33424, 29860], "13484910b637"),
    "child": ([0.042616541683617726, 0.9590267064848298], "46ead01b3bae"),
}


@pytest.mark.parametrize("name", DRAWS)
def test_streams_are_pinned_on_every_instruction_set_and_thread_count(name, isa):
    for threads in (1, 5):
        with using_threads(threads):
            values = DRAWS[name](default_rng(0), 50_001)
        assert (values[:2].tolist(), hashlib.sha256(values.tobytes()).hexdigest()[:12]) == PINNED[
            name
        ]


def test_each_draw_takes_the_next_key():
    generator = default_rng([3, 2**100])
    for draw, count in enumerate((5, 0, 1000, 5)):
        key = streams.draw_key([3, 2**100], draw)
        assert_matches(generator.random(count), streams.unit_uniform(key, count))


def test_forms_of_a_seed():
    first = default_rng(7).random(3).tolist()
    for seed in ([7], (7,), np.uint8(7), np.array([7]), sd.asarray(7), default_rng(7)):
        assert sd.rand(3, seed=seed).tolist() == first
    others = [0, 2**64, [0, 0], [], [7, 0], [0, 7], 7 + 2**64, 10**5000, None, None]
    assert len({float(default_rng(seed).random()) for seed in others} | {first[0]}) == 11
    assert default_rng(generator := default_rng()) is generator
    assert isinstance(generator, sd.random.Generator)


def test_the_global_stream():
    generator = default_rng(5)
    sd.random.seed(5)
    sd.rand(2, seed=1), sd.randn(2, device="meta"), sd.random.normal(sd.ones(2, device="meta"))
    assert sd.rand(2).tolist() == generator.random(2).tolist()
    assert sd.randn(2).tolist() == generator.normal(size=2).tolist()
    assert sd.he_normal((3, 8)).tolist() == (generator.standard_normal((3, 8), "f4") / 2).tolist()
    assert sd.random.randint(10**9) == generator.integers(1e9)
    sd.random.seed()
    first = sd.random.random()
    sd.random.seed(None)
    assert sd.random.random() != first


def test_floats_follow_the_default_dtype():
    generator = default_rng(0)
    sd.set_default_dtype(sd.float32)
    try:
        for name in ("random", "uniform", "normal", "standard_normal", "exponential", "lognormal"):
            assert getattr(generator, name)().dtype is sd.float32
        assert sd.rand(1).dtype is sd.randn(1).dtype is sd.random.rand(1).dtype is sd.float32
    finally:
        sd.set_default_dtype(sd.float64)


@pytest.mark.parametrize("kind", KINDS)
def test_counts_with_parameters_in_any_layout(kind, rng):
    n, p = rng.integers(0, 99, (40, 30), "i2"), rng.random((40, 30), "f4")
    views = Guarded(n, kind).tensor, Guarded(p, kind).tensor
    assert default_rng(0).binomial(*views).tolist() == default_rng(0).binomial(n, p).tolist()
    assert default_rng(0).poisson(views[0]).tolist() == default_rng(0).poisson(n).tolist()


def test_meta_parameters_and_sources():
    generator, ghost = default_rng(0), sd.ones(3, device="meta")
    for result in [
        generator.poisson(ghost),
        generator.binomial([1, 2, 3], ghost),
        generator.integers(ghost.astype(int)),
        generator.choice(ghost, 3),
        generator.choice(ghost, 3, False),
        generator.choice(ghost, 3, p=[0, 0, 1]),
        generator.choice(3, 3, p=ghost),
        generator.permutation(ghost),
        generator.random(out=ghost),
        sd.rand(3, high=[1, 2, 3], seed=generator, device="meta"),
        sd.random.threefry([1, 2], sd.empty((3, 2), sd.uint32, device="meta"))[:, 0],
    ]:
        assert (result.shape, result.device) == ((3,), "meta")
    assert generator.random() == default_rng(0).random()


def test_spawning_leaves_the_parent_alone_and_never_repeats():
    parent = default_rng(0)
    children = [*parent.spawn(2), *parent.spawn(0), *parent.spawn(1)]
    values = [float(each.random()) for each in children]
    assert values == [float(each.random()) for each in default_rng(0).spawn(3)]
    assert parent.random() == default_rng(0).random()
    values += [float(parent.random()), float(children[0].spawn(1)[0].random())]
    assert len(set(values)) == 5


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_from_the_same_state(clone):
    generator = default_rng()
    generator.random(), generator.spawn(1)
    twin = clone(generator)
    assert twin.random() == generator.random()
    assert twin.spawn(1)[0].random() == generator.spawn(1)[0].random()


def test_the_pickle_format():
    text = "cstrida.random\ndefault_rng\n(I0\ntR(I{}\nL{}L\nI1\nI0\ntb."
    generator = default_rng(9)
    generator.random()
    assert b"strida.random\ndefault_rng" in pickle.dumps(generator, 0)
    assert pickle.loads(text.format(1, streams.seed_key(9)).encode()).random() == generator.random()
    with pytest.raises(ValueError, match="version 2"):
        pickle.loads(text.format(2, 0).encode())


def test_threads_never_share_a_draw():
    generator, seen = default_rng(0), []

    def draw():
        seen.extend([float(generator.random()) for _ in range(2000)])

    threads, interval = [threading.Thread(target=draw) for _ in range(4)], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    alone = default_rng(0)
    assert sorted(seen) == sorted(float(alone.random()) for _ in range(8000))


def test_a_forked_child_inherits_every_stream_even_in_the_middle_of_a_draw():
    printed = run_python(
        """
        import os, signal, threading, strida as sd
        generator, busy, done = sd.random.default_rng(), sd.random.default_rng(), False

        def keep_drawing():
            while not done:
                busy.random()

        threading.Thread(target=keep_drawing).start()
        for _ in range(10):
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                signal.alarm(60)
            fresh = sd.random.default_rng().random()
            print(float(generator.random()), float(sd.rand(10**5)[-1]), float(fresh), flush=True)
            if not child:
                os._exit(0)
        done = True
        """
    )
    lines = [line.split() for line in printed.splitlines()]
    assert len(lines) == 20
    for child, parent in zip(lines[::2], lines[1::2], strict=True):
        assert child[:2] == parent[:2] and child[2] != parent[2]


@pytest.mark.parametrize("container", [list, collections.deque, bytearray, np.array])
def test_shuffling_other_containers_in_place(container):
    items = container(range(20))
    default_rng(0).shuffle(items)
    assert list(items) == default_rng(0).permutation(20).tolist()


def test_shuffling_a_view_changes_only_what_it_covers():
    x = sd.arange((4, 20))
    default_rng(0).shuffle(x[1, ::2])
    expected = np.arange(80).reshape(4, 20)
    expected[1, ::2] = 20 + 2 * default_rng(0).permutation(10).numpy()
    assert_matches(x, expected)


@pytest.mark.parametrize("op", ["rand", "randn"])
def test_a_registered_kernel_is_told_which_numbers_to_draw(op):
    function = getattr(sd, op)
    expected = function(5, "f4", -1, 2, seed=3)
    builtin = sd.registry.register(op, "cpu", lambda *args, **kwargs: -builtin(*args, **kwargs))
    try:
        assert_matches(function(5, "f4", -1, 2, seed=3), -expected.numpy())
    finally:
        sd.registry.register(op, "cpu", builtin)


NAN, INF = float("nan"), float("inf")
READ_ONLY = np.broadcast_to(np.arange(3.0), (2, 3))

CALLS = [
    ("random", -1),
    ("random", 2.0),
    ("random", (2**40, 2**40)),
    ("random", 3, "i4"),
    ("standard_normal", 3, "c8"),
    ("uniform", 1, 0),
    ("uniform", [0, 1], 0.5),
    ("uniform", 0, INF),
    ("uniform", NAN, 1),
    ("uniform", -1e308, 1e308),
    ("uniform", [0, -INF], 1),
    ("uniform", [0, 0], [1, 1, 1]),
    ("uniform", [0, 0], 1, 3),
    ("uniform", [0, 0], 1, ()),
    ("uniform", [[0], [0]], [1, 2, 3]),
    ("normal", 0, -1),
    ("normal", 0, -1, 0),
    ("normal", 0, [1] * 9999 + [-1]),
    ("normal", 1j),
    ("normal", np.float32(1), True, [2, 3]),
    ("exponential", -1),
    ("exponential", [-1]),
    ("lognormal", 0, -1),
    ("integers", 0),
    ("integers", 5, 5),
    ("integers", 5, 5, 0),
    ("integers", 5, 5, 2, "i8", True),
    ("integers", 5, 4, 2, "i8", True),
    ("integers", [1, 5], 5),
    ("integers", [1, 5], [2, 5], None, "i8", True),
    ("integers", 0, 257, 2, "u1"),
    ("integers", 0, [257], 2, "u1"),
    ("integers", 0, [256], 2, "u1"),
    ("integers", [-1], 2, 2, "u1"),
    ("integers", [-1], 2, 2, "u8"),
    ("integers", -129, 0, 2, "i1"),
    ("integers", 0, 3, 2, bool),
    ("integers", 0, 2**63 + 1),
    ("integers", 0, np.array([2**63 + 1], "u8")),
    ("integers", 0, [1, 2**64 - 1], None, "u8"),
    ("integers", 0, 5, 2, "f4"),
    ("integers", 5.5),
    ("integers", NAN),
    ("binomial", -1, 0.5),
    ("binomial", [-1], 0.5),
    ("binomial", 2**63, 0.5),
    ("binomial", 5, 1.5),
    ("binomial", 5, [NAN]),
    ("binomial", 5.0, [0.1, 1]),
    ("poisson", -1),
    ("poisson", NAN),
    ("poisson", [1e19]),
    ("poisson",),
    ("choice", 0),
    ("choice", -1),
    ("choice", []),
    ("choice", [], 0),
    ("choice", 2.5),
    ("choice", 2**70),
    ("choice", 3, 4, False),
    ("choice", 3, 2, False, [1, 0, 0]),
    ("choice", 3, 2, True, [1, 0, 0]),
    ("choice", 3, 2, True, [0.5, 0.5]),
    ("choice", 2, 2, True, [[0.5, 0.5]]),
    ("choice", 2, 2, True, [0.5, 0.5001]),
    ("choice", 2, 0, True, [0.5, 0.6]),
    ("choice", 2, 2, True, np.array([0.5, 0.5001], "f4")),
    ("choice", 2, 2, True, [1.5, -0.5]),
    ("choice", 2, 2, True, [NAN, 1]),
    ("choice", 2, 2, True, [INF, 1]),
    ("choice", READ_ONLY, None, True, None, 1),
    ("choice", READ_ONLY, 2, True, None, 2),
    ("permutation", -1),
    ("permutation", np.int8(3)),
    ("permutation", 2.5),
    ("permutation", READ_ONLY, 2),
    ("shuffle", 3),
    ("shuffle", (1, 2)),
    ("shuffle", np.array(1)),
    ("shuffle", READ_ONLY),
    ("shuffle", [[1], [2]], 1),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: str(call)[:50])
def test_arguments_are_accepted_or_refused_as_by_numpy(call):
    name, *arguments = call
    method = getattr(default_rng(0), name)
    try:
        with np.errstate(all="ignore"):
            expected = np.asarray(getattr(np.random.default_rng(0), name)(*arguments))
    except Exception as error:
        kind = sd.AxisError if isinstance(error, np.exceptions.AxisError) else type(error)
        with pytest.raises(kind, match=f"^{name}: "):
            method(*arguments)
    else:
        result = method(*arguments)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize(
    ("error", "name", "call"),
    [
        (ValueError, "default_rng", lambda: default_rng(-1)),
        (TypeError, "default_rng", lambda: default_rng(1.5)),
        (TypeError, "seed", lambda: sd.random.seed("a")),
        (ValueError, "spawn", lambda: default_rng().spawn(-1)),
        (TypeError, "rand", lambda: sd.random.rand((2, 3))),
        (TypeError, "rand", lambda: sd.rand(2, sd.float8_e5m2)),
        (OverflowError, "rand", lambda: sd.rand(2, "f2", 0, 1e5)),
        (OverflowError, "rand", lambda: sd.rand(2, "f4", -3e38, 3e38)),
        (ValueError, "randn", lambda: sd.randn(2, std=-1)),
        (TypeError, "he_normal", lambda: sd.he_normal((2, 2), int)),
        (TypeError, "random", lambda: default_rng().random(dtype="f4", out=sd.empty(2))),
        (TypeError, "random", lambda: default_rng().random(out=sd.empty(2, int))),
        (ValueError, "random", lambda: default_rng().random(3, out=sd.empty(2))),
        (ValueError, "random", lambda: default_rng().random(out=sd.empty(1).expand(2))),
        (TypeError, "threefry", lambda: sd.random.threefry(sd.zeros(2, "i4"), [0, 0])),
        (TypeError, "threefry", lambda: sd.random.threefry([0.5, 0], [0, 0])),
        (OverflowError, "threefry", lambda: sd.random.threefry([2**32, 0], [0, 0])),
        (ValueError, "threefry", lambda: sd.random.threefry([0, 0], [0])),
        (ValueError, "threefry", lambda: sd.random.threefry([[0, 0]] * 2, [[0, 0]] * 3)),
    ],
)
def test_other_bad_arguments(error, name, call):
    with pytest.raises(error, match=f"^{name}: "):
        call()
