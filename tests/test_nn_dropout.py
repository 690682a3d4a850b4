import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes

import strida as sd
from strida.nn import dropout
from support import streams
from support.arrays import sample
from support.pytorch import assert_agrees
from table.nn_dropout import kept


@pytest.mark.parametrize("p", [1e-4, 0.003, 0.1, 0.5, 0.9, 0.9999])
def test_the_share_dropped_is_p_and_neighbours_are_independent(p):
    count = 2_000_000
    dropped = (dropout(sd.ones(count, sd.float32), p, seed=1) == 0).numpy()
    for found, share in (dropped, p), (dropped[::2] & dropped[1::2], p * p):
        assert (
            abs(found.sum() - share * found.size)
            < 5 * np.sqrt(found.size * share * (1 - share)) + 1
        )


def test_each_call_is_one_draw_of_its_stream_unless_nothing_can_be_dropped():
    x, rng = sd.ones(300), sd.random.default_rng(5)
    sd.random.seed(5)
    for draw in range(3):
        for seed in (None, rng):
            assert dropout(x, 0, seed=seed) is x is dropout(x, training=False, seed=seed)
            assert dropout(x.to_device("meta"), seed=seed).device == "meta"
            mask = dropout(x, 0.3, seed=seed, return_mask=True)[1]
            assert np.array_equal(mask.numpy(), kept(streams.draw_key(5, draw), 300, 0.3))


def test_a_dropped_element_is_zero_whatever_it_was():
    x = sd.asarray([np.inf, -np.inf, np.nan] * 30)
    y, mask = dropout(x, seed=0, return_mask=True)
    assert not y[~mask].any()
    assert not sd.isfinite(y[mask]).any()
    assert not dropout(x, 1).any()


def test_recomputed_dropout_has_the_same_mask():
    x = sd.ones(8, requires_grad=True)
    with sd.remat():
        y = dropout(x)
        total = y.sum()
    total.backward()
    assert sd.array_equal(x.grad, y)
    x = sd.ones(300, requires_grad=True)
    y = sd.remat(lambda x: dropout(x) ** 2)(x)
    y.sum().backward()
    assert sd.array_equal(x.grad, 2 * y)


def test_the_backward_pass_keeps_neither_a_mask_nor_the_input():
    x = sd.ones(1 << 20, sd.float32, requires_grad=True)
    before = sd.memory_stats()["in_use"]
    total = dropout(x + 1).sum()
    assert sd.memory_stats()["in_use"] - before < 1 << 12
    total.backward()


@pytest.mark.parametrize("jacobian", [sd.jacfwd, sd.jacrev])
@pytest.mark.parametrize("p", [0.4, 1])
def test_a_jacobian_is_that_of_one_draw(jacobian, p):
    def f(x):
        return dropout(x, p, seed=3)

    x = sd.ones((3, 20))
    assert sd.array_equal(jacobian(f)(x[0]), sd.diag(f(x[0])))
    assert sd.array_equal(sd.vmap(jacobian(f))(x), sd.vmap(sd.diag)(sd.vmap(f)(x)))
    assert sd.array_equal(jacobian(sd.vmap(f))(x).reshape(60, 60), sd.diag(sd.vmap(f)(x).ravel()))


def test_values_masks_and_gradients_agree_under_nested_vmaps():
    def total(x):
        y, mask = dropout(x, 0.75, return_mask=True)
        return y.sum(), (y, mask)

    x = sd.ones((2, 3, 200))
    slopes, (y, mask) = sd.vmap(sd.vmap(sd.grad(total, has_aux=True)))(x)
    assert sd.array_equal(slopes, y)
    assert sd.array_equal(y, 4 * mask)
    assert len({tuple(row) for row in mask.reshape(6, 200).tolist()}) == 6


def test_a_registered_kernel_leaves_the_derivative_alone():
    builtin = sd.registry.register("dropout", "cpu", lambda x, p, seed: x * 7)
    try:
        y, pullback = sd.vjp(lambda x: dropout(x, seed=1), sd.ones(50))
        assert set(y.tolist()) == {7}
        assert set(pullback(sd.ones(50))[0].tolist()) == {0, 2}
    finally:
        sd.registry.register("dropout", "cpu", builtin)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"p": -0.1}, ValueError, "p must be between 0 and 1, not -0.1"),
        ({"p": 1.5, "training": False}, ValueError, "p must be between 0 and 1, not 1.5"),
        ({"p": np.nan}, ValueError, "p must be between 0 and 1, not nan"),
        ({"p": None}, TypeError, "p must be a real number"),
        ({"seed": -1}, ValueError, "a seed must not be negative"),
        ({"x": [1j]}, TypeError, "not defined for complex128"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=f"dropout: {message}"):
        dropout(**{"x": [1.0], **arguments})


@pytest.mark.reference
@settings(max_examples=settings().max_examples // 6)
@given(array_shapes(max_dims=4, min_side=0, max_side=9), st.floats(0, 0.99), st.sampled_from("efd"))
def test_agrees_with_pytorch_given_the_mask(shape, p, dtype):
    import torch

    x = sample(np.random.default_rng(0), shape, dtype)
    mask = torch.tensor(dropout(x, p, seed=1, return_mask=True)[1].numpy())
    scale = torch.nn.functional.dropout(torch.ones(9999, dtype=torch.float64), p).max()
    assert_agrees(lambda x: dropout(x, p, seed=1), lambda x: x * mask * scale, x)
