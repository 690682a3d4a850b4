"""Getting and setting with any index on any view, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida._ops.indexing import apply_at
from support.arrays import INTEGERS, assert_matches, bfloat16, extremes, sample
from support.indices import indices, outcome, seeds, shapes, values_for
from support.machine import using_threads
from support.views import KINDS, WRITABLE, Guarded

ITEM_DTYPES = ("?", "u1", "i2", "f4", "f8", "c16")


@st.composite
def situations(draw, kinds=WRITABLE, dtypes=ITEM_DTYPES):
    shape, rng = draw(shapes), np.random.default_rng(draw(seeds))
    array = sample(rng, shape, draw(st.sampled_from(dtypes)), -99, 99)
    return array, Guarded(array, draw(st.sampled_from(kinds))), *draw(indices(shape)), rng


@settings(max_examples=3 * settings().max_examples)
@given(situations(KINDS))
def test_getting_matches_numpy(situation):
    array, guarded, index, own, _ = situation
    expected, actual = outcome(lambda: array[index]), outcome(lambda: guarded.tensor[own])
    if isinstance(expected, type):
        assert actual is expected
        return
    assert_matches(actual, expected)
    if guarded.tensor.flags.writeable:
        assert sd.may_share_memory(actual, guarded.tensor) == np.may_share_memory(expected, array)
    ghost = guarded.tensor.to_device("meta")[own]
    assert (ghost.shape, ghost.device) == (actual.shape, "meta")


@settings(max_examples=3 * settings().max_examples)
@given(situations(), st.sampled_from([*KINDS, "array", "scalar"]))
def test_setting_matches_numpy(situation, kind):
    array, guarded, index, own, rng = situation
    values = True if kind == "scalar" else values_for(rng, array, index)
    given_values = Guarded(values, kind).tensor if kind in KINDS else values
    expected = outcome(lambda: array.__setitem__(index, values))
    assert outcome(lambda: guarded.tensor.__setitem__(own, given_values)) is expected
    assert_matches(guarded.tensor, array)
    guarded.assert_guards_intact()


@given(
    situations(dtypes=("u1", "i4", "f4", "f8")),
    st.sampled_from(["add", "add", "subtract", "multiply", "maximum", "less", "logical_xor"]),
    st.sampled_from([None, None, "i2", "u1"]),
)
def test_applying_at_an_index_matches_numpy(situation, name, dtype):
    array, guarded, index, own, rng = situation
    shape = outcome(lambda: np.shape(array[index]))
    values = sample(rng, () if shape is IndexError else shape, dtype or array.dtype, 0, 3)
    with np.errstate(all="ignore"):
        expected = outcome(lambda: getattr(np, name).at(array, index, values))
    assert outcome(lambda: apply_at(getattr(sd, name), guarded.tensor, own, values)) is expected
    assert_matches(guarded.tensor, array)
    guarded.assert_guards_intact()


@given(shapes, st.sampled_from(WRITABLE), st.integers(0, 7), st.data())
def test_flat_matches_numpy(shape, kind, count, data):
    array = np.arange(int(np.prod(shape)), dtype="f4").reshape(shape)
    guarded, size = Guarded(array, kind), array.size
    rng = np.random.default_rng(data.draw(seeds))
    index = data.draw(
        st.integers(-size - 1, size)
        | st.slices(size)
        | st.just(...)
        | st.just(rng.random(size) < 0.5)
        | st.just(rng.integers(-size, max(size, 1), (2, 3)))
    )
    expected, actual = (
        outcome(lambda: array.flat[index]),
        outcome(lambda: guarded.tensor.flat[index]),
    )
    if isinstance(expected, type):
        assert actual is expected
        return
    assert_matches(actual, expected)
    assert not sd.may_share_memory(actual, guarded.tensor)
    values = -np.arange(1.0, 1 + count) if np.ndim(expected) else -1.0
    array.flat[index] = values
    guarded.tensor.flat[index] = values
    assert_matches(guarded.tensor, array)
    guarded.assert_guards_intact()


def test_flat_iterates_and_converts():
    x = sd.arange(6).reshape(2, 3).T
    elements = x.flat
    assert len(elements) == 6 and elements.base is x
    assert [int(next(elements)) for _ in range(3)] == [0, 3, 1]
    assert (elements.index, elements.coords) == (3, (1, 1))
    assert [int(element) for element in elements] == [4, 2, 5]
    for vector in (elements.copy(), sd.asarray(elements), np.asarray(elements)):
        assert vector.tolist() == [0, 3, 1, 4, 2, 5]
    for index in (6, [0, -7], None, (0, 0), [True, False], 1.0):
        with pytest.raises(IndexError):
            elements[index]
    with pytest.raises(ValueError, match="flat: cannot set one element"):
        elements[0] = [1, 2]


def test_the_last_duplicate_wins():
    z = sd.zeros(3)
    z[[1, 1, 2]] = sd.asarray([5, 6, 7])
    assert z.tolist() == [0, 6, 7]
    z[[1, 1, 2]] += 1
    assert z.tolist() == [0, 7, 8]


def test_an_integer_tensor_acts_as_numpys_scalar():
    x = sd.zeros((3, 2))
    x[sd.asarray([1, 7, 2]).argmax()][0] = 5
    assert x.tolist() == [[0, 0], [5, 0], [0, 0]]
    assert x[range(1, 3)].shape == (2, 2)


@pytest.mark.parametrize("size", [6, 5000])
def test_values_and_indices_may_overlap_the_target(size, rng):
    def writes(x, mask):
        x[x] = x[::-1]
        x[x[::-1]] = x
        x[x % 2 == 0] = x[0, ...]
        x[1:][x[1:] >= 0] = x[:-1]
        mask[mask[::-1]] = False

    array, marks = rng.permutation(size), rng.random(size) < 0.5
    x, mask = sd.array(array), sd.array(marks)
    for _ in range(2):  # the second time on cached plans
        array[array.copy()] = array[::-1].copy()
        array[array[::-1].copy()] = array.copy()
        array[array % 2 == 0] = array[0]
        array[1:] = array[:-1].copy()
        marks[marks[::-1].copy()] = False
        writes(x, mask)
        assert_matches(x, array)
        assert_matches(mask, marks)


def test_a_write_takes_no_memory_like_the_targets():
    x, rows = sd.zeros((2000, 500), sd.bfloat16), sd.arange(2000) == 7
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    x[[1, 2]] = x[3:5]
    x[rows] = x[0]
    apply_at(sd.add, x, [5, 5], x[5])
    assert sd.memory_stats()["peak"] - before < 20_000


def test_an_outer_index_builds_no_grid():
    x, index = sd.zeros((50, 50), sd.uint8), sd.arange(1000) % 50
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    x[index[:, None], index] = x[index[:, None], index]
    assert sd.memory_stats()["peak"] - before < 1_010_000


def test_masks_that_need_no_count_work_on_meta():
    x = sd.zeros((4, 3), device="meta")
    x[x > 0] = 1
    x[x[:, 0] > 0] = [1, 2, 3]
    x[:, x[0] > 0] = x[:, :1]
    assert x[x.argmax(0)].shape == (3, 3)
    assert x[x.argmax()].shape == (3,)
    with pytest.raises(ValueError, match="index: a meta tensor has no values"):
        x[x > 0]


def test_more_indices_than_a_launch_has_operands(rng):
    array = sample(rng, (2,) * 9 + (3,), "f4")
    index = tuple(
        rng.integers(0, 2, (4, 1) if k % 2 else 5).astype(INTEGERS[k % 8]) for k in range(9)
    )
    x = sd.array(array)
    assert_matches(x[index], array[index])
    x[index] = array[index] = sample(rng, (4, 5, 3), "f4")
    assert_matches(x, array)
    with pytest.raises(IndexError, match="index 2 is out of bounds for axis 8"):
        x[(*index[:8], [2])]


LARGE = [
    ((300_000,), lambda rng: rng.integers(-300_000, 300_000, 200_000)),
    ((700,), lambda rng: rng.integers(-700, 700, 200_000)),
    ((11, 5), lambda rng: rng.integers(0, 11, 30_000)),
    ((4000, 96), lambda rng: rng.integers(0, 4000, 3000)),
    ((9, 20_000), lambda rng: rng.integers(0, 9, 20)),
    ((60_000, 3), lambda rng: rng.integers(0, 60_000, 50_000)),
    ((300, 700), lambda rng: (slice(None), rng.integers(0, 700, 600))),
    ((500, 400), lambda rng: (rng.integers(0, 500, (300, 1)), rng.integers(0, 400, 350))),
    ((500, 401), lambda rng: rng.random((500, 401)) < 0.5),
    ((200, 300, 3), lambda rng: rng.random((200, 300)) < 0.5),
    ((3000, 70), lambda rng: rng.random(3000) < 0.5),
    ((3000, 70), lambda rng: (..., rng.random(70) < 0.5)),
]


@pytest.mark.parametrize(("shape", "make_index"), LARGE)
def test_large_selections_on_any_number_of_threads(shape, make_index, isa, rng):
    array, index = sample(rng, shape, "f4"), make_index(rng)
    picked = array[index]
    values = sample(rng, picked.shape, "f4")
    if picked.size > 8 * array.size:  # then sums are made in pieces, so they must be exact
        array, picked, values = array.round(), picked.round(), values.round()
    written, filled, striped, summed, largest = (array.copy() for _ in range(5))
    written[index], filled[index] = values, 7
    striped[index] = stripe = values[0]
    np.add.at(summed, index, values)
    np.maximum.at(largest, index, values)
    for threads, kind in ((1, "dense"), (2, "windowed"), (5, "dense"), (3, "fortran")):
        with using_threads(threads):
            guarded = Guarded(array, kind)
            x = guarded.tensor
            assert_matches(x[index], picked)
            for value, expected in ((values, written), (7, filled), (stripe, striped)):
                x[index] = value
                assert_matches(x, expected)
            for function, expected in ((sd.add, summed), (sd.maximum, largest)):
                x[...] = array
                apply_at(function, x, index, values)
                assert_matches(x, expected)
            guarded.assert_guards_intact()


@pytest.mark.parametrize("dtype", ["f2", bfloat16])
@pytest.mark.parametrize("width", [(), (3,), (600,)])
def test_16_bit_sums_are_rounded_once(dtype, width):
    x = sd.asarray(np.ones((5, *width), dtype))
    apply_at(sd.add, x, sd.arange(6142) % 2, 1)
    assert_matches(x.T, np.broadcast_to(np.array([3072, 3072, 1, 1, 1], dtype), (*width, 5)))


@pytest.mark.parametrize("dtype", ["i4", "i8", "u2", "f4", "f8", "c8", "?"])
@pytest.mark.parametrize("count", [300, 100_000])
def test_many_updates_of_a_small_table(dtype, count, rng):
    array, index = np.resize(extremes(dtype), 80), rng.integers(0, 70, count)
    values = rng.integers(-9, 9, count).astype(dtype)
    values[-5:] = extremes(dtype)[-1]
    for name in ("add", "maximum", "minimum")[: 1 if dtype == "c8" else 3]:
        expected, x = array.copy(), sd.array(array)[::-1]
        with np.errstate(all="ignore"):
            getattr(np, name).at(expected[::-1], index, values)
        apply_at(getattr(sd, name), x, index, values)
        assert_matches(x[::-1], expected, ulp=4, signed_zeros=name == "add")


def test_applied_extremes_order_zeros_as_the_functions_do():
    old, new = sd.asarray([0.0, -0.0]), sd.asarray([-0.0, 0.0])
    for function in (sd.maximum, sd.minimum):
        apply_at(function, x := old.copy(), [0, 1], new)
        assert x.tobytes() == function(old, new).tobytes()


def test_sums_in_pieces_have_the_same_bits_on_any_number_of_threads(rng):
    index, values = rng.integers(0, 50, 300_000), sample(rng, 300_000, "f4")
    results = set()
    for threads in (1, 2, 5):
        with using_threads(threads):
            results.add(sd.scatter(sd.zeros(50, sd.float32), 0, index, values, "add").tobytes())
    assert len(results) == 1


def test_rows_that_are_written_past_the_caches(isa, rng):
    array, index = sample(rng, (50, 1024), "f4"), rng.integers(0, 50, 4000)
    assert np.array_equal(sd.asarray(array)[index].numpy(), array[index])


def test_applying_casts_each_result_as_numpy_does():
    x = sd.arange(3)
    apply_at(sd.add, x, [0, 0], 1.5)
    assert x.tolist() == [2, 1, 2]
    apply_at(sd.pow, x, [2, 2], [2, 3])
    assert x.tolist() == [2, 1, 64]
    with pytest.raises(ValueError, match="negative"):
        apply_at(sd.pow, x, [0, 2], [2, -1])
    with pytest.raises(TypeError, match="bitwise_or"):
        apply_at(sd.bitwise_or, x, [0], 1.5)
    with pytest.raises(TypeError, match=r"add\.at: can only write to a tensor"):
        apply_at(sd.add, [1], [0], 1)
    assert x.tolist() == [2, 1, 64]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([0, 2], "index 2 is out of bounds for axis 0 with size 2"),
        ((0, None, ..., [-5]), "index -5 is out of bounds for axis 2 with size 4"),
        ((slice(0), [3]), "index 3 is out of bounds for axis 1"),
        (([], sd.asarray(-4)), "index -4 is out of bounds for axis 1"),
        (([], 3), "index 3 is out of bounds for axis 1"),
        (np.array([2**64 - 1], "u8"), "index 18446744073709551615 is"),
        ([-(2**63)], "index -9223372036854775808 is"),
        ([2**70], "64 bits"),
        (([0, 1], [0, 1, 2]), r"shapes \(2,\) \(3,\) do not broadcast"),
        ([True, False, True], r"boolean index of shape \(3,\)"),
        (np.ones((2, 3, 4, 1), bool), "too many indices"),
        ((..., [0], ...), "only one"),
        ((None,) * 30, "limit of 32"),
        (np.zeros((1,) * 31, int), "limit of 32"),
        *[(item, "valid indices") for item in (1.0, "a", b"a", [0.0], [None], {}, sd.zeros(1))],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_index_raises_and_writes_nothing(index, message):
    x = sd.zeros((2, 3, 4))
    with pytest.raises(IndexError, match=message):
        x[index]
    with pytest.raises(IndexError, match=message):
        x[index] = 1
    assert not x.any()


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("size", [10, 500_000])
def test_a_late_bad_index_writes_nothing(dtype, size):
    x, index = sd.zeros(size, dtype), sd.arange(200_000) % size
    index[-1] = size
    for write in (
        lambda: x.__setitem__(index, 1),
        lambda: apply_at(sd.add, x, index, 1),
        lambda: apply_at(sd.maximum, x, index, 1),
    ):
        with pytest.raises(IndexError, match=f"index {size} is out of bounds"):
            write()
    assert not x.any()


def test_bad_values_and_read_only_targets_raise():
    x = sd.zeros((2, 3), sd.uint8)
    for index, value, error in [
        ([0, 1], [1, 2], ValueError),
        (x == 0, [1, 2], ValueError),
        (x == 0, [[1]], TypeError),
        ([True, False], [1, 2], ValueError),
        ((0, 0), [1], ValueError),
        ([0], 256, OverflowError),
        (0, 256, OverflowError),
        (0, [1, 2], ValueError),
        (x == 0, -1, OverflowError),
    ]:
        with pytest.raises(error, match="setitem: "):
            x[index] = value
    for view in (x.expand(2, 2, 3), x.pad(1)):
        for index in ([0], view == 0, 0):
            with pytest.raises(ValueError, match="read-only"):
                view[index] = 1
    assert not x.any()


@pytest.mark.parametrize("kind", WRITABLE)
@pytest.mark.parametrize("shape", [(40, 70), (70, 3, 20), (3, 9000)])
def test_long_rows_and_columns_in_any_layout(kind, shape, rng, isa):
    for dtype in ("u1", "f4", "c16"):
        for axis in range(len(shape)):
            array = sample(rng, shape, dtype, 0, 99).round()
            guarded, before = Guarded(array, kind), (slice(None),) * axis
            index = (*before, rng.integers(0, shape[axis], 25))
            assert_matches(guarded.tensor[index], array[index])
            values = sample(rng, array[index].shape, dtype, 0, 99).round()
            guarded.tensor[index] = Guarded(values, kind).tensor
            for number, position in enumerate(index[-1]):  # the last value wins
                array[(*before, position)] = values[(*before, number)]
            apply_at(sd.add, guarded.tensor, index, Guarded(values, kind).tensor)
            np.add.at(array, index, values)
            mask = (*before, rng.random(shape[axis]) < 0.3)
            guarded.tensor[mask] = array[mask] = 7
            assert_matches(guarded.tensor, array)
            guarded.assert_guards_intact()


@pytest.mark.parametrize("kind", KINDS)
def test_iteration_gives_every_subtensor(kind, rng):
    array = sample(rng, (20, 3, 2), "i2")
    parts = list(Guarded(array, kind).tensor)
    assert [part.tolist() for part in parts] == array.tolist()
    for axis in range(3):
        assert_matches(sd.stack(parts, axis), np.stack(array, axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_the_last_duplicate_wins_along_any_axis_of_column_major_operands(axis, rng):
    index, values = rng.integers(0, 40, (600, 600)), sample(rng, (600, 600), "f4")
    expected = np.zeros_like(values)
    np.put_along_axis(expected, index, values, axis)
    for threads in (1, 3):
        with using_threads(threads):
            x = sd.zeros((600, 600), "f4", order="F")
            sd.put_along_axis(x, np.asfortranarray(index), np.asfortranarray(values), axis)
        assert_matches(x, expected)
