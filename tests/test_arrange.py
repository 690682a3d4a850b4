"""Rearranging, splitting, editing and grids: errors, aliasing, and random arguments."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import strida as sd
from support.arrays import assert_matches

# Each takes the library and a 3 by 4 array of it. The name is the one that opens the message.
MISTAKES = [
    ("roll", lambda xp, x: xp.roll(x, 1, 2)),
    ("roll", lambda xp, x: xp.roll(x, (1, 2, 3), (0, 1))),
    ("roll", lambda xp, x: xp.roll(x, [[1, 2]], 0)),
    ("tile", lambda xp, x: xp.tile(x, -1)),
    ("tile", lambda xp, x: xp.tile(x, 1.5)),
    ("tile", lambda xp, x: xp.tile(x)),
    ("unstack", lambda xp, x: xp.unstack(x[0, 0, ...])),
    ("unstack", lambda xp, x: xp.unstack(x, axis=2)),
    ("split", lambda xp, x: xp.split(x, 2)),
    ("split", lambda xp, x: xp.split(x, 0)),
    ("split", lambda xp, x: xp.split(x, -1)),
    ("split", lambda xp, x: xp.split(x, [1.5])),
    ("split", lambda xp, x: xp.split(x, 1, 2)),
    ("array_split", lambda xp, x: xp.array_split(x, 0)),
    ("hstack", lambda xp, x: xp.hstack([x, x.T])),
    ("hstack", lambda xp, x: xp.hstack([])),
    ("vstack", lambda xp, x: xp.vstack([x, x[:, 0]])),
    ("vstack", lambda xp, x: xp.vstack(row for row in x)),
    ("vstack", lambda xp, x: xp.vstack([x], dtype=int)),
    ("dstack", lambda xp, x: xp.dstack([x, x.T])),
    ("column_stack", lambda xp, x: xp.column_stack([x, x[0]])),
    ("append", lambda xp, x: xp.append(x, x[0], 0)),
    ("append", lambda xp, x: xp.append(x, x, 2)),
    ("insert", lambda xp, x: xp.insert(x, 13, 0)),
    ("insert", lambda xp, x: xp.insert(x, -4, 0, 0)),
    ("insert", lambda xp, x: xp.insert(x, [0, 4], 0, 0)),
    ("insert", lambda xp, x: xp.insert(x, [[0, 1]], 0)),
    ("insert", lambda xp, x: xp.insert(x, 1.0, 0)),
    ("insert", lambda xp, x: xp.insert(x, [1.0, 2.0], 0)),
    ("insert", lambda xp, x: xp.insert(x, [0, 1], [1, 2, 3])),
    ("insert", lambda xp, x: xp.insert(x, 0, [1, 2, 3], 0)),
    ("insert", lambda xp, x: xp.insert(x, 0, 0, 2)),
    ("delete", lambda xp, x: xp.delete(x, 12)),
    ("delete", lambda xp, x: xp.delete(x, [0, -4], 0)),
    ("delete", lambda xp, x: xp.delete(x, [0.0], 0)),
    ("delete", lambda xp, x: xp.delete(x, [True, False], 0)),
    ("delete", lambda xp, x: xp.delete(x, True)),
    ("delete", lambda xp, x: xp.delete(x, slice(0, 1, 0))),
    ("meshgrid", lambda xp, x: xp.meshgrid(x, indexing="yx")),
    ("ix_", lambda xp, x: xp.ix_(x)),
    ("indices", lambda xp, x: xp.indices((2, -1))),
    ("indices", lambda xp, x: xp.indices((2**40, 2**40))),
    ("mgrid", lambda xp, x: xp.mgrid[0:3:0]),
    ("mgrid", lambda xp, x: xp.mgrid[3:0, 0:2]),
    ("tril", lambda xp, x: xp.tril(x[0, 0])),
    ("diag", lambda xp, x: xp.diag(x[None])),
    ("diag", lambda xp, x: xp.diag(x[0], 1.5)),
    ("fill_diagonal", lambda xp, x: xp.fill_diagonal(x[0], 1)),
    ("fill_diagonal", lambda xp, x: xp.fill_diagonal(x[None], 1)),
    ("fill_diagonal", lambda xp, x: xp.fill_diagonal(xp.broadcast_to(x, (3, 4)), 1)),
    ("size", lambda xp, x: xp.size(x, 2)),
    ("shape", lambda xp, x: xp.shape([[1], [1, 2]])),
]


@pytest.mark.parametrize(("name", "mistake"), MISTAKES, ids=[name for name, _ in MISTAKES])
def test_bad_arguments_raise_what_numpy_raises(name, mistake):
    values = np.arange(12.0).reshape(3, 4)
    with pytest.raises((ArithmeticError, IndexError, TypeError, ValueError)) as expected:
        mistake(np, values)
    error = sd.AxisError if expected.type is np.exceptions.AxisError else expected.type
    x = sd.array(values)
    with pytest.raises(error, match=f"^{name}: "):
        mistake(sd, x)
    assert_matches(x, values)


def test_insert_refuses_any_index_before_the_start():
    with pytest.raises(IndexError, match="insert: index -4 is out of bounds"):
        sd.insert([1, 2, 3], [0, -4], 9)


def test_views_share_memory():
    x = sd.zeros((8, 4))
    views = [
        *sd.unstack(x, axis=1),
        *sd.split(x, 8),
        *sd.split(x, [3]),
        *sd.array_split(x, 3),
        *sd.meshgrid(x[0], x[1], copy=False, sparse=True),
        *sd.ix_(x[0]),
        sd.atleast_3d(x),
    ]
    assert all(sd.may_share_memory(view, x) and view.flags.writeable for view in views)
    assert sd.atleast_2d(x) is x
    assert sd.may_share_memory(sd.diag(x), x) and not sd.diag(x).flags.writeable


def test_sections_of_a_padded_view_see_later_writes():
    x = sd.zeros(6)
    parts = sd.split(x.pad(1), 4)
    x[0] = 5
    assert parts[0].tolist() == [0, 5]


def test_results_are_writable_copies_even_when_nothing_changes():
    x = sd.broadcast_to(sd.zeros(4), (1, 4))
    results = [
        *(sd.roll(x, 0), sd.roll(x, 0, 0), sd.tile(x, 1), sd.vstack([x]), sd.append(x, [])),
        *(sd.insert(x, [], 0), sd.delete(x, []), sd.delete(x, slice(0)), sd.triu(x)),
        *sd.meshgrid(x),
    ]
    assert all(result.flags.writeable and not sd.may_share_memory(result, x) for result in results)


def test_tensors_serve_as_arguments():
    x = sd.arange(6)
    assert sd.roll(x, sd.asarray(2)).tolist() == [4, 5, 0, 1, 2, 3]
    assert sd.tile(x, sd.asarray([2, 1])).shape == (2, 6)
    assert [len(part) for part in sd.split(x, sd.asarray([1, 4]))] == [1, 3, 2]
    assert len(sd.split(x, sd.asarray(3))) == 3
    assert sd.delete(x, x % 2 == 0).tolist() == [1, 3, 5]
    assert sd.insert(x, x % 4 == 0, -1).tolist() == [-1, 0, 1, 2, 3, -1, 4, 5]
    assert sd.mgrid[x[1] : x[3], x[0] : x[1] : 2j].tolist() == [[[1, 1], [2, 2]], [[0, 1], [0, 1]]]


def test_a_diagonal_may_be_filled_from_its_own_matrix():
    x = sd.arange((3, 3))
    sd.fill_diagonal(x, sd.diag(x)[::-1])
    assert x.tolist() == [[8, 1, 2], [3, 4, 5], [6, 7, 0]]


def test_huge_meta_tensors_take_no_memory():
    n = 2**28
    x = sd.empty((n, n), device="meta")
    assert sd.tril(x).shape == sd.roll(x, 1, (0, 1)).shape == sd.diag(x[0]).shape == (n, n)
    assert sd.delete(x, slice(None, None, 2)).shape == (n * n // 2,)
    assert sd.insert(x, [0, 5], 1).shape == (n * n + 2,)
    assert sd.triu_indices(n, 1, device="meta")[0].shape == (n * (n - 1) // 2,)


def test_meta_indices_are_refused_where_their_values_matter():
    indices = sd.empty(2, int, device="meta")
    with pytest.raises(ValueError, match="delete: a meta tensor has no values"):
        sd.delete(sd.empty(5, device="meta"), indices)
    with pytest.raises(ValueError, match="insert: a meta tensor has no values"):
        sd.insert(sd.zeros(5), indices[0], 1)


@given(st.data(), st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_insert_and_delete_follow_numpy(data, shape):
    x = np.arange(np.prod(shape)).reshape(shape)
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    position = st.integers(-shape[axis], shape[axis] - 1)
    obj = data.draw(position | st.lists(position, max_size=6) | st.slices(shape[axis]))
    assert_matches(sd.delete(x, obj, axis), np.delete(x, obj, axis))
    values = -1 - x[(slice(None),) * (axis % x.ndim) + (obj,)]
    if isinstance(obj, int):
        values = np.moveaxis(np.expand_dims(values, axis), axis, 0)
    assert_matches(sd.insert(x, obj, values, axis), np.insert(x, obj, values, axis))


@pytest.mark.parametrize(
    "value", [3, 2.5, None, "text", 10**30, [], [[1, 2, 3]], range(4), np.ones((2, 0)), np.True_]
)
def test_facts_about_any_value(value):
    for name in ("shape", "ndim", "size", "isscalar"):
        assert getattr(sd, name)(value) == getattr(np, name)(value)


def test_facts_about_tensors():
    x = sd.empty((2, 3, 4), device="meta")
    assert (sd.shape(x), sd.ndim(x), sd.size(x)) == ((2, 3, 4), 3, 24)
    assert (sd.size(x, -1), sd.size(x, (0, 1))) == (4, 6)
    assert sd.isscalar(x.sum()) and not sd.isscalar(sd.zeros(1))


def test_are_broadcastable():
    assert sd.are_broadcastable((3, 1), [2, 1, 4]) and sd.are_broadcastable((), (0,))
    assert not sd.are_broadcastable((3,), (0,))
    with pytest.raises(ValueError, match="are_broadcastable: negative"):
        sd.are_broadcastable((-1,), (1,))


def test_errstate_only_ignores():
    @sd.errstate(all="ignore")
    def reciprocal(x):
        with sd.errstate(divide="ignore", invalid="ignore", over=None):
            return 1 / x

    assert reciprocal(sd.zeros(())) == sd.inf
    with pytest.raises(ZeroDivisionError):
        reciprocal(0)
    for options in ({"divide": "raise"}, {"all": "warn"}, {"call": print}):
        with pytest.raises(ValueError, match=r"^errstate: "):
            sd.errstate(**options)


def test_tile_needs_no_more_axes_than_the_limit():
    x = np.arange(6).reshape((1,) * 30 + (2, 3))
    assert_matches(sd.tile(x, (2, 2)), np.tile(x, (2, 2)))


@pytest.mark.parametrize(
    ("function", "batch"),
    [
        (lambda xp, x, i: xp.roll(x, i, 1), [0, -1, 9]),
        (lambda xp, x, i: xp.roll(x, (i, 1), (0, 1)), [1, 2]),
        (lambda xp, x, i: xp.delete(x, i, 1), [0, -1, 2, -4]),
        (lambda xp, x, i: xp.insert(x, i, 2 * x[:2], 0), [0, -1, 3, -3]),
        (lambda xp, x, i: xp.insert(x, i, 2 * x[:, :3], 1), [[4, 0, 4], [-1, 3, -4]]),
    ],
)
def test_each_example_may_have_its_own_positions(function, batch):
    x = np.arange(12.0).reshape(3, 4)
    expected = np.stack([function(np, x, i) for i in batch])
    assert_matches(sd.vmap(lambda i: function(sd, sd.array(x), i))(sd.array(batch)), expected)
    gradient = sd.grad(lambda x, i: (function(sd, x, i) ** 2).sum())
    expected = np.stack([gradient(sd.array(x), i).numpy() for i in batch])
    assert_matches(sd.vmap(gradient, (None, 0))(sd.array(x), sd.array(batch)), expected)


@pytest.mark.parametrize(
    ("name", "bad"), [("insert", 4), ("insert", -4), ("delete", 3), ("delete", -4)]
)
def test_batched_positions_are_checked(name, bad):
    values = (9,) if name == "insert" else ()
    with pytest.raises(IndexError, match=f"^{name}: an index is out of bounds"):
        sd.vmap(lambda i: getattr(sd, name)(sd.zeros(3), i, *values))(sd.array([0, bad]))


@pytest.mark.parametrize("name", ["delete", "split", "array_split"])
def test_batched_positions_cannot_decide_a_shape(name):
    with pytest.raises(RuntimeError, match=f"^{name}: under vmap"):
        sd.vmap(lambda i: getattr(sd, name)(sd.zeros(3), i))(sd.array([[0, 1], [1, 1]]))


def test_the_ends_of_a_grid_have_derivatives():
    assert sd.grad(lambda stop: sd.mgrid[0:stop:3j].sum())(sd.array(2.0)) == 1.5
    assert sd.grad(lambda start: sd.mgrid[start:3].sum())(sd.array(0.5)) == 3


@pytest.mark.parametrize(("count", "error"), [(2**70, ValueError), (2**58, MemoryError)])
def test_a_vast_number_of_sections_is_refused_at_once(count, error):
    with pytest.raises(error, match=r"^array_split: "):
        sd.array_split(sd.ones(2).pad(1), count)
