"""Chains of views, with writes through them, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp

import strida as sd
from support.arrays import assert_matches
from support.chains import draw_chain, draw_view, follow

SHAPES = hnp.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=5)
DTYPES = st.sampled_from(["u1", "i2", "f4", "i8", "c16"])


def numbered(shape, dtype):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    return array, sd.array(array)


@given(SHAPES, DTYPES, st.data())
def test_views_have_numpys_values_strides_and_sharing(shape, dtype, data):
    base, ours = numbered(shape, dtype)
    array, tensor = base, ours
    for step in draw_chain(data.draw, base):
        array, tensor = step(array), step(tensor)
        assert_matches(tensor, array, note=step)
        assert tensor.flags.writeable == array.flags.writeable
        assert tensor.flags.c_contiguous == array.flags.c_contiguous
        assert tensor.flags.f_contiguous == array.flags.f_contiguous
        assert sd.may_share_memory(tensor, ours) == np.may_share_memory(array, base)
        for size, own, theirs in zip(array.shape, tensor.strides, array.strides, strict=True):
            assert own == theirs or size == 1 or not array.size


@given(SHAPES, DTYPES, st.data())
def test_writes_through_views_that_may_overlap(shape, dtype, data):
    base, ours = numbered(shape, dtype)
    for _ in range(3):
        chain = draw_chain(data.draw, base, writable=True)
        array, tensor = follow(chain, base), follow(chain, ours)
        other = draw_chain(data.draw, base)
        theirs, value = follow(other, base), follow(other, ours)
        if theirs.shape != array.shape[array.ndim - theirs.ndim :]:
            theirs, value = np.flip(array[..., None])[..., 0], sd.flip(tensor)
        write = data.draw(st.sampled_from(["set", "add", "out", "fill"]))
        for xp, target, source in ((np, array, theirs.copy()), (sd, tensor, value)):
            if write == "set":
                target[...] = source
            elif write == "add":
                target += source
            elif write == "out":
                xp.subtract(source, target, out=target)
            else:
                target.fill(7)
        assert_matches(ours, base, note=(chain, other, write))


@given(SHAPES, st.data())
def test_padded_views_compose_and_see_later_writes(shape, data):
    base, ours = numbered(shape, "f4")
    array, tensor, chain = base, ours, []
    for _ in range(data.draw(st.integers(1, 5))):
        step = draw_view(data.draw, array, padding=True)
        array, tensor = step(array), step(tensor)
        assert_matches(tensor, array, note=chain)
        chain.append(step)
    if not any(step.name == "reshape" for step in chain):
        base += 100
        ours += 100
        assert_matches(tensor * 1, follow(chain, base), note=chain)


@given(SHAPES, st.data())
def test_meta_tensors_have_the_same_layouts(shape, data):
    base, ours = numbered(shape, "f4")
    chain, ghost = draw_chain(data.draw, base), ours.to_device("meta")
    real, view = follow(chain, ours), follow(chain, ghost)
    assert (view.device, view.layout, view.offset) == ("meta", real.layout, real.offset)
    assert sd.may_share_memory(view, ghost) == sd.may_share_memory(real, ours)


def test_overlapping_writes():
    x, y = sd.array([[1, 5], [2, 7]]), sd.array([1, 2, 3, 4])
    x += x.T
    y[1:] += y[:-1]
    assert (x.tolist(), y.tolist()) == ([[2, 7], [7, 14]], [1, 3, 5, 7])


def test_two_storages_over_one_buffer_overlap_too():
    memory = np.arange(100_000.0)
    first, second = sd.asarray(memory), sd.asarray(memory)
    first[1:] += second[:-1]
    assert (memory[1:] == 2 * np.arange(99_999) + 1).all()


def test_a_padded_view_allocates_nothing_and_has_no_strides():
    x = sd.ones((100, 100))
    before = sd.memory_stats()["in_use"]
    view = x.pad(10**6).flip()[5:, ::3].T
    assert sd.memory_stats()["in_use"] == before
    assert view.storage is x.storage
    for member in ("strides", "offset"):
        with pytest.raises(ValueError, match="padded view"):
            getattr(view, member)


def test_a_second_pad_with_another_value():
    assert sd.ones(1).pad(1, 2).pad((0, 1), 3).tolist() == [2, 1, 2, 3]


def test_padding_wider_than_the_data():
    assert sd.pad([1, 2, 3], (1, 7), "reflect").tolist() == [2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2]


def test_as_strided_keeps_the_strides_of_what_is_not_contiguous():
    x = sd.arange((3, 4))
    assert sd.as_strided(x, (2, 2)).tolist() == [[0, 1], [2, 3]]
    assert sd.as_strided(x.T, (2, 2)).tolist() == [[0, 4], [1, 5]]
    assert sd.as_strided(x[:, 1], (2,)).tolist() == [1, 5]


def test_reshape_copies_only_when_it_must():
    x = sd.arange((2, 3))
    assert x.T.try_reshape((6,)) is None
    assert sd.may_share_memory(x.T.try_reshape((3, 1, 2)), x)
    assert not sd.may_share_memory(x.reshape(6, copy=True), x)
    assert not sd.may_share_memory(x.flatten(), x)
    for never in (False, np.False_):
        with pytest.raises(ValueError, match="copy=False"):
            x.T.reshape(6, copy=never)
