"""`jit`: signatures, what it follows, what it refuses, and when it runs eagerly."""

import dataclasses
import gc
import threading
import weakref

import numpy as np
import pytest

import strida as sd
from support.arrays import bits


def counts(f):
    return tuple(f.cache_info())


def test_python_runs_once_for_each_signature():
    runs = []

    @sd.jit
    def f(x, scale=1.0, *, shift=0):
        """Doc."""
        runs.append(1)
        return {"y": [x * scale + shift], "shape": x.shape, "none": None}

    x = sd.arange(6.0).reshape(2, 3)
    assert f(x)["y"][0].tolist() == x.tolist() and f.__doc__ == "Doc."
    assert f(x + 1)["y"][0].tolist() == (x + 1).tolist() and f(x)["shape"] == (2, 3)
    assert len(runs) == 1 and f.cache_info() == (2, 1, 0) and f.cache_info().misses == 1
    for args in ((x.T,), (x.astype("f4"),), (x[:1],), (x, 0.0), (x, -0.0), (x, 0), (x, False)):
        assert bits(f(*args)["y"][0]) == bits(args[0] * (args[1:] or [1.0])[0] + 0)
    f(x, shift=1), f(x, float("nan")), f(x, float("nan"))
    assert counts(f) == (3, 10, 0)
    f.cache_clear()
    assert counts(f) == (0, 0, 0) and f(x) and len(runs) == 11


def test_arguments_of_other_kinds():
    f = sd.jit(lambda x, where, axis: x[where].sum(axis))
    for scale in (1, 2):
        assert f(np.ones((3, 2)) * scale, slice(1, None), np.int64(0)).tolist() == [2 * scale] * 2
    assert counts(f) == (1, 1, 0)
    with pytest.raises(TypeError, match="not a set"):
        f(sd.ones(2), {1}, 0)
    with pytest.raises(TypeError, match="jit: expected a function"):
        sd.jit(3)


def test_the_default_dtype_and_grad_mode_are_part_of_the_signature():
    f = sd.jit(lambda: sd.ones(2) * 2)
    assert f().dtype == sd.float64
    sd.set_default_dtype(sd.float32)
    try:
        assert f().dtype == sd.float32
    finally:
        sd.set_default_dtype(sd.float64)
    with sd.no_grad():
        f()
    assert f().dtype == sd.float64 and counts(f) == (1, 3, 0)


def test_results_are_new_each_time_and_keep_their_relations():
    w = sd.zeros(2)

    @sd.jit
    def f(x):
        y, literal = x * 2, sd.asarray([1.0, 2.0])
        literal[0] += x[0]
        return y, y[::-1], x, x[1:], w, literal, sd.asarray([7])

    results = [f(x := sd.full(3, float(n))) for n in range(3)]
    for n, (y, flipped, _, _, captured, literal, constant) in enumerate(results):
        y[0] += 100
        constant += 1
        assert flipped.tolist() == [2 * n, 2 * n, 2 * n + 100] and captured is w
        assert literal.tolist() == [1 + n, 2] and constant.tolist() == [8]
    assert results[-1][2] is x and sd.may_share_memory(results[-1][3], x)
    assert counts(f) == (2, 1, 0)


def test_closures_are_read_and_written_by_reference():
    total, scale, array = sd.zeros(3), sd.ones(1), np.ones(3)

    @sd.jit
    def add(x):
        total[...] += x * scale * array

    add(sd.ones(3))
    scale[0], array[0] = 10, 2
    add(sd.ones(3))
    assert total.tolist() == [21, 11, 11] and counts(add) == (1, 1, 0)


def test_an_argument_is_told_from_a_closure_that_it_once_was():
    w = sd.arange(3.0)
    f = sd.jit(lambda x: x.detach() - 2 * w)
    assert f(w).tolist() == [0, -1, -2] and f(sd.zeros(3)).tolist() == [0, -2, -4]
    assert counts(f) == (1, 1, 0)


@pytest.mark.parametrize("length", [8, 40_000])
def test_arguments_that_overlap_each_other_or_a_closure(length):
    def run(wrap):
        memory = sd.arange(3.0 * length)
        third = memory[2 * length :]

        @wrap
        def f(a, b):
            a += b * 2
            a *= third
            return b + 1

        starts = [(0, length), (0, 0), (1, 0), (0, 1), (2 * length, 0), (2 * length - 1, 0)] * 2
        return [bits(f(memory[i : i + length], memory[j : j + length])) for i, j in starts], memory

    (found, ours), (expected, theirs) = run(sd.jit), run(lambda f: f)
    assert found == expected and bits(ours) == bits(theirs)


def test_a_replay_spares_saved_values():
    t, u = sd.asarray([2.0, 3.0]), sd.ones(2)
    f = sd.jit(lambda v: (t.fill(9), v.fill(7)))
    for _ in range(3):
        t[:], u[:] = [2, 3], 1
        y = ((x := sd.ones(2, requires_grad=True)) * t * u).sum()
        f(u)
        y.backward()
        assert x.grad.tolist() == [2, 3]
    assert counts(f) == (2, 1, 0)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("item", lambda x: x.sum().item()),
        ("bool", lambda x: 1 if x.sum() > 0 else 0),
        ("float", lambda x: float(x[0])),
        ("tolist", lambda x: x.tolist()),
        ("index", lambda x: x[x > 0]),
        ("nonzero", lambda x: sd.nonzero(x)),
        ("unique", lambda x: sd.unique(x)),
        ("numpy", lambda x: x.numpy()),
        ("__array_interface__", lambda x: np.asarray(sd.ones(2))),
        ("ones", lambda x: sd.ones(x.argmax())),
        ("item", lambda x: sd.rand(()).item()),
    ],
)
def test_reading_a_value_names_the_operation(name, read):
    with pytest.raises(RuntimeError, match=rf"^{name}\w*: under jit"):
        sd.jit(read)(sd.ones(3))
    assert sd.ones(1).item() == 1


def test_values_that_cannot_change_may_be_read():
    f = sd.jit(lambda x: sd.repeat(x[[True, False, True]], [1, 2]) * int(sd.arange(3).sum()))
    assert [f(sd.arange(3) + n).tolist() for n in (0, 1)] == [[0, 6, 6], [3, 9, 9]]


def test_errors_during_a_replay_are_those_of_eager_code():
    log = sd.zeros(2)

    def f(table, i, weights):
        log[0] += 1
        table[i]  # dead, but it can fail
        log[1] += 1
        return sd.average(table, weights=weights)

    jitted, table = sd.jit(f), sd.arange(3.0)
    assert jitted(table, sd.asarray([0, 2]), table + 0).item() == 5 / 3
    for args in ((table, sd.asarray([1, 7]), table + 0), (table, sd.asarray([1, 1]), table * 0)):
        with pytest.raises((IndexError, ZeroDivisionError)) as expected:
            f(*args)
        with pytest.raises(expected.type) as found:
            jitted(*args)
        assert str(found.value) == str(expected.value)
    assert log.tolist() == [5, 3] and counts(jitted)[1:] == (1, 0)


def test_a_scalar_tensor_as_an_index():
    @sd.jit
    def f(rows, i):
        rows[i] += 1
        return rows[i, 1:]

    rows = sd.zeros((3, 2))
    assert [f(rows, sd.asarray(i)).tolist() for i in (0, 2, -1)] == [[1], [1], [2]]
    assert rows.tolist() == [[1, 1], [0, 0], [2, 2]] and counts(f) == (2, 1, 0)
    with pytest.raises(IndexError, match="3"):
        f(rows, sd.asarray(3))
    with pytest.raises(RuntimeError, match="is a copy, so a write to it is lost"):
        sd.jit(lambda rows, i: rows[i].fill(1))(rows, sd.asarray(1))


def test_draws_go_on_as_in_eager_code():
    def run(wrap):
        sd.random.seed(5)
        rng = sd.random.default_rng(1)
        f = wrap(lambda: (sd.randn(3), rng.integers(9, size=4), sd.rand(2, seed=0)))
        return [bits(x) for _ in range(3) for x in (*f(), sd.rand(1), rng.random())]

    assert run(sd.jit) == run(lambda f: f)
    unseeded = sd.jit(lambda: sd.random.default_rng().random())
    assert unseeded() != unseeded()


def test_state_that_the_function_sets_up_or_rebinds():
    state = {}

    def lazily(x):
        if not state:
            state["sum"] = sd.zeros(2)
        state["sum"] += x
        return state["sum"] * 1

    def rebinding(x):
        state["sum"] = state["sum"] + x if state else x * 1
        return state["sum"]

    for f, expected in ((lazily, (3, 1, 1)), (rebinding, (0, 0, 5))):
        state.clear()
        jitted = sd.jit(f)
        assert [jitted(sd.ones(2))[0].item() for _ in range(5)] == [1, 2, 3, 4, 5]
        assert counts(jitted) == expected


class Pair:
    def __init__(self):
        self.u, self.v = sd.zeros(2), sd.ones(2)

    def step(self):
        self.u, self.v = self.v, self.u
        return self.u + 0


SWAPPERS = """
u, v = sd.zeros(2), sd.ones(2)
items, named, pair = [u, v], {"u": u, "v": v}, Pair()
a_method = pair.step

def globals_():
    global u, v
    u, v = v, u
    return u + 0

def make(u, v):
    def swap():
        nonlocal u, v
        u, v = v, u
        return u + 0
    return swap

cells = make(u, v)
a_helper = lambda: cells()
a_transform = sd.no_grad()(cells)
attributes = lambda: pair.step()
a_list = lambda: items.reverse() or items[0] + 0
a_dict = lambda: named.update(u=named["v"], v=named["u"]) or named["u"] + 0
"""


@pytest.mark.parametrize(
    "name",
    ["globals_", "cells", "a_helper", "a_transform", "attributes", "a_method", "a_list", "a_dict"],
)
def test_a_function_that_swaps_its_tensors_runs_eagerly(name):
    exec(SWAPPERS, scope := {"sd": sd, "Pair": Pair})
    f = sd.jit(scope[name])
    assert [f()[0].item() for _ in range(6)] == [1, 0] * 3
    assert counts(f) == (0, 0, 6)


def test_a_container_that_the_function_changes():
    @sd.jit
    def f(params, log):
        params["w"] = params["w"] * 2
        log[0] = params["b"]

    params, log = {"w": sd.ones(1), "b": (b := sd.zeros(1))}, [sd.zeros(1)]
    for _ in range(3):
        f(params, log)
    assert params["w"].item() == 8 and params["b"] is b and log[0] is b


def test_what_cannot_be_replayed_runs_eagerly():
    def in_a_thread(x):
        (worker := threading.Thread(target=lambda: y.fill(x[0])), y := sd.zeros(2))[0].start()
        worker.join()
        return y

    def on_new_foreign_memory(x):
        y = sd.asarray(np.zeros(2))
        y += x
        return y * 1

    def catching(x):
        try:
            return x[(x * 2).astype(int)]
        except IndexError:
            return x

    for f in (in_a_thread, on_new_foreign_memory, catching, lambda x: x.pad(1, 0)[1:]):
        jitted = sd.jit(f)
        for value in (1.0, 0.25, 3.0):
            assert jitted(sd.full(2, value)).tolist() == f(sd.full(2, value)).tolist()
        assert counts(jitted) == (0, 0, 3)
    double = sd.jit(lambda x: x * 2)
    assert double(sd.ones(2, device="meta")).device == "meta"
    assert double(sd.ones(1).pad(1)).tolist() == [0, 2, 0] and counts(double) == (0, 0, 2)


def test_a_registered_kernel_reaches_recordings():
    f, x = sd.jit(lambda x: sd.exp(x) + 1), sd.zeros(1)
    assert f(x).item() == 2
    previous = sd.registry.register("exp", "cpu", lambda x: np.asarray(x) + 5)
    try:
        assert [f(x + n).item() for n in (0, 1)] == [6, 7]
    finally:
        sd.registry.register("exp", "cpu", previous)
    assert [f(x).item() for _ in range(2)] == [2, 2] and counts(f) == (1, 2, 2)


def test_nested_and_as_a_method():
    class Scale:
        def __init__(self, by):
            self.by = sd.full(1, by)

        @sd.jit
        def of(self, x):
            return x * self.by

    two, three = Scale(2), Scale(3)
    f = sd.jit(lambda x: two.of(three.of(x)))
    assert [f(sd.full(1, n)).item() for n in (1, 2)] == [6, 12] and counts(f) == (1, 1, 0)
    assert [scale.of(sd.ones(1, int)).item() for scale in (two, three, two)] == [2, 3, 2]


def test_calls_from_several_threads():
    rng, found = sd.random.default_rng(0), {}
    f = sd.jit(lambda x: ((sd.tanh(x @ x) + x).sum(0), rng.random()))

    def work(number):
        x = sd.full((70, 70), number / 100)
        found[number] = [(bits(y), draw.item()) for y, draw in (f(x) for _ in range(40))]

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for number, results in found.items():
        x = sd.full((70, 70), number / 100)
        assert {y for y, _ in results} == {bits((sd.tanh(x @ x) + x).sum(0))}
    assert len({draw for results in found.values() for _, draw in results}) == 160


def test_the_cache_is_bounded_and_lets_go():
    f = sd.jit(lambda x, n: x * sd.asarray([float(n)] * 1000))
    x = sd.ones(1000)
    before = sd.memory_stats()["in_use"]
    for n in range(500):
        f(x, n), f(x, -1)
    assert sd.memory_stats()["in_use"] - before <= 64 * 8000 and counts(f) == (499, 501, 0)
    argument = weakref.ref(x)
    del x, f
    gc.collect()
    assert argument() is None and sd.memory_stats()["in_use"] <= before - 8000


def test_arguments_that_are_only_read_may_overlap_by_any_amount():
    points, f = sd.arange(12.0).reshape(6, 2), sd.jit(lambda a, b: (a - b).sum())
    for row in points[1:]:
        assert f(row, points) == (row - points).sum()
    assert counts(f) == (4, 1, 0)
    line = sd.arange(4.0)
    assert [f(head := line[:3], head), f(head, line[1:])] == [0, -3]


def test_an_argument_that_the_function_keeps():
    frames = [sd.full(1, n * n) for n in range(5)]
    state = {"last": frames[0]}

    @sd.jit
    def change(x):
        last, state["last"] = state["last"], x
        return x - last

    assert [change(x).item() for x in frames[1:]] == [1, 3, 5, 7]


def test_a_name_that_is_given_another_tensor_between_calls():
    w = sd.ones(1)
    f = sd.jit(lambda x: (x * w).sum())
    for expected in (1, 2, 4):
        assert [f(sd.ones(n)).item() for n in (1, 2, 1)] == [expected, 2 * expected, expected]
        w = w * 2
    assert counts(f) == (3, 6, 0)


@pytest.mark.parametrize("finish", [sd.copy, lambda x: x])
def test_a_replay_never_reaches_beyond_an_argument(finish):
    f = sd.jit(lambda x: finish(sd.as_strided(x.detach(), (9,), (8,))))
    assert f(sd.arange(9.0)[:2])[-1] == 8
    with pytest.raises(ValueError, match="as_strided"):
        f(sd.ones(2))


def test_a_lost_write_to_a_row_is_noticed_among_other_writes():
    def f(rows, i):
        rows[i][0] = 1
        rows[i] += 1

    with pytest.raises(RuntimeError, match="a write to it is lost"):
        sd.jit(f)(sd.zeros((2, 2)), sd.asarray(1))


def test_what_a_registered_kernel_records_stays_inside_it():
    f, x = sd.jit(lambda x: sd.exp(x)), sd.zeros(1)
    previous = sd.registry.register("exp", "cpu", lambda x: f(x) + 5)
    try:
        assert [sd.exp(x).item(), sd.exp(x).item(), f(x).item()] == [6, 6, 6]
    finally:
        sd.registry.register("exp", "cpu", previous)


def test_an_interrupted_recording_leaves_nothing_behind():
    def f(x):
        x * 2
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sd.jit(f)(x := sd.ones(1))
    g = sd.jit(sd.negative)
    assert x.item() == 1 and g(g(x)) == 1 and counts(g) == (1, 1, 0)


def test_garbage_of_the_call_takes_no_full_collection():
    @sd.jit
    def f(x):
        cycle = [x, x * 2]
        cycle.append(cycle)
        return cycle[1] + 1

    gc.disable()
    try:
        before = gc.get_stats()[2]["collections"]
        assert f(sd.ones(1)) == 3 and gc.get_stats()[2]["collections"] == before
    finally:
        gc.enable()
    assert counts(f) == (0, 1, 0)


def test_a_numpy_scalar_type_is_an_argument_like_any_other():
    f = sd.jit(lambda x, dtype: x.astype(dtype))
    for dtype in (np.float32, np.int8) * 2:
        assert f(sd.ones(2), dtype).dtype == dtype
    assert counts(f) == (2, 2, 0)


def test_a_swap_in_a_default_or_an_attribute_of_the_function_is_noticed():
    pairs = [[sd.zeros(1), sd.ones(1)] for _ in range(3)]

    def by_position(pair=pairs[0]):
        pair.reverse()
        return pair[0] * 1

    def by_keyword(*, pair=pairs[1]):
        pair.reverse()
        return pair[0] * 1

    def by_attribute():
        by_attribute.pair.reverse()
        return by_attribute.pair[0] * 1

    by_attribute.pair = pairs[2]
    for f in map(sd.jit, (by_position, by_keyword, by_attribute)):
        assert [f().item() for _ in range(4)] == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + sd.arange(np.prod(x.shape)),
        lambda x: sd.pad(x, (0, np.int64(1))),
        lambda x: x.pad(1, np.float32(2.5)) * np.float16(0.1),
        lambda x: sd.repeat(x, np.int64(2)),
    ],
)
def test_numpy_scalars_are_constants(f):
    jitted = sd.jit(f)
    for x in (sd.ones(2, sd.float16), sd.zeros(2, sd.float16)):
        found, expected = jitted(x), f(x)
        assert (found.tolist(), found.dtype) == (expected.tolist(), expected.dtype)
    assert jitted.cache_info().hits == 1


@dataclasses.dataclass(frozen=True)
class Setting:
    value: object
    notes: list = dataclasses.field(default_factory=list, hash=False)


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (Setting, lambda s: s.value),
        (lambda v: Setting((Setting(v),)), lambda s: s.value[0].value),
        (lambda v: {v: None}, min),
        (lambda v: frozenset([v]), min),
    ],
)
def test_values_that_are_equal_but_not_the_same_have_recordings_of_their_own(wrap, unwrap):
    f, x = sd.jit(lambda x, held: x * unwrap(held)), sd.array([True])
    for value in (1, 1.0, True, 0.0, -0.0) * 2:
        assert repr(f(x, wrap(value))) == repr(x * value)
    assert counts(f) == (5, 5, 0)


def test_equal_leaves_in_a_dataclass_get_their_own_gradients():
    f = sd.jit(lambda s: (s.value * 2).backward())
    for w in [sd.ones((), requires_grad=True) for _ in range(2)]:
        f(Setting(w))
        assert w.grad.item() == 2


def test_keywords_are_told_from_a_dict():
    f = sd.jit(lambda *args, **kwargs: len(args))
    assert (f(a=1), f({"a": 1})) == (0, 1)
