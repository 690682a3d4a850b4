import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida import nn
from support.pytorch import assert_agrees

TABLE = sd.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize("bad", [-1, 4, -(2**63), 2**63 - 1])
def test_an_index_out_of_range_is_named(bad):
    indices = sd.array([[0, bad], [1, 2]])
    message = f"^embedding: index {bad} is out of range for 4 rows"
    for lookup in (
        lambda: nn.embedding(indices, TABLE),
        lambda: nn.embedding(indices, TABLE[:, :0]),
        lambda: sd.vmap(nn.embedding, (0, None))(indices, TABLE),
        lambda: sd.vmap(nn.embedding)(indices, sd.stack([TABLE, TABLE])),
    ):
        with pytest.raises(IndexError, match=message):
            lookup()
    with pytest.raises(IndexError, match=f"^one_hot: index {bad} is out of range for 4 classes"):
        nn.one_hot(indices, 4)


def test_other_errors():
    with pytest.raises(TypeError, match=r"^embedding: .*float64"):
        nn.embedding([1.0], TABLE)
    with pytest.raises(ValueError, match=r"^embedding: .*\(2,\)"):
        nn.embedding([1], TABLE[0])
    with pytest.raises(IndexError, match=r"^embedding: padding_idx -5 .* 4 rows"):
        nn.embedding([1], TABLE, -5)
    with pytest.raises(TypeError, match=r"^one_hot: .*float64"):
        nn.one_hot([1.0])
    with pytest.raises(ValueError, match=r"^one_hot: .*give num_classes"):
        nn.one_hot([])
    with pytest.raises(ValueError, match=r"^one_hot: .*not 0"):
        nn.one_hot([0], 0)


@pytest.mark.parametrize("padding_idx", [1, -3])
def test_the_padding_row_is_a_constant(padding_idx):
    def lookup(table):
        return nn.embedding([1, 3, 1, 3], table, padding_idx)

    gradient = sd.grad(lambda table: lookup(table).sum())
    assert lookup(TABLE)[0].tolist() == [2, 3]
    assert gradient(TABLE)[:, 0].tolist() == [0, 0, 0, 2]
    assert sd.array_equal(sd.jacfwd(lookup)(TABLE), sd.jacrev(lookup)(TABLE))
    tables = sd.stack([TABLE, TABLE])
    assert sd.vmap(gradient)(tables)[1, :, 0].tolist() == [0, 0, 0, 2]
    assert sd.grad(lambda t: sd.vmap(lookup)(t).sum())(tables)[1, :, 0].tolist() == [0, 0, 0, 2]


def test_the_padding_row_keeps_the_gradient_of_its_other_uses():
    def tied(table):
        return table.sum() + nn.embedding([1, 2], table, 1).sum() + table.sum()

    assert sd.grad(tied)(TABLE)[:, 0].tolist() == [2, 2, 3, 2]


def test_one_hot_counts_the_classes():
    assert nn.one_hot([2, 0]).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(ValueError, match=r"^one_hot: a meta tensor"):
        nn.one_hot(sd.arange(2, device="meta"))
    with pytest.raises(RuntimeError, match=r"^one_hot: under vmap"):
        sd.vmap(nn.one_hot)(sd.arange(2))


@pytest.mark.reference
@settings(deadline=None)
@given(st.lists(st.integers(0, 6), max_size=3), st.integers(1, 9), st.integers(1, 40), st.data())
def test_agrees_with_pytorch(shape, rows, width, data):
    import torch

    functional, rng = torch.nn.functional, np.random.default_rng(0)
    indices, table = np.asarray(rng.integers(0, rows, shape)), rng.random((rows, width), "f4")
    padding_idx = data.draw(st.none() | st.integers(-rows, rows - 1))
    assert_agrees(
        lambda i, w: [nn.embedding(i, w, padding_idx), nn.one_hot(i, rows)],
        lambda i, w: [functional.embedding(i, w, padding_idx), functional.one_hot(i, rows)],
        *(indices, table),
    )
