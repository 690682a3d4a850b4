import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida import nn
from support.pytorch import assert_agrees

LOSSES = ["mse_loss", "binary_cross_entropy_with_logits"]
logit_loss = nn.binary_cross_entropy_with_logits


def test_large_logits_keep_their_small_losses_and_slopes(isa):
    x = sd.array([-sd.inf, -1e30, -50, 50, 1e30, sd.inf], sd.float32)
    right, tiny = (x > 0).astype(sd.float32), np.exp(-50)
    slope = sd.grad(lambda x, y: logit_loss(x, y, reduction="sum"))
    np.testing.assert_allclose(
        logit_loss(x, right, reduction="none"), [0, 0, tiny, tiny, 0, 0], 1e-6
    )
    np.testing.assert_allclose(slope(x, right), [0, 0, tiny, -tiny, 0, 0], 1e-6)
    assert logit_loss(x, 1 - right, reduction="none").tolist() == abs(x).tolist()
    assert slope(x, 1 - right).tolist() == [-1, -1, -1, 1, 1, 1]


def test_nan_propagates(isa):
    x, y = sd.array([sd.nan, sd.nan, 1]), sd.array([0, 1, sd.nan])
    assert sd.isnan(logit_loss(x, y, reduction="none")).all()
    assert sd.isnan(sd.grad(logit_loss)(x, y)).all()


def test_derivatives_at_a_logit_of_zero():
    def loss(x):
        return logit_loss(x, 0.25)

    assert sd.grad(loss)(sd.zeros(())) == sd.grad(sd.grad(loss))(sd.zeros(())) == 0.25


def test_16_bit_losses_do_not_overflow_on_the_way():
    x = sd.zeros(100, sd.float16)
    x[0] = 1000
    assert nn.mse_loss(x, sd.zeros_like(x)).item() == 10000


def test_a_python_weight_does_not_widen_the_result():
    x = sd.ones(3, sd.float32)
    assert logit_loss(x, x, weight=2, pos_weight=0.5).dtype == sd.float32


@pytest.mark.parametrize("name", LOSSES)
def test_the_older_arguments_override_the_reduction(name):
    loss, x, y = getattr(nn, name), sd.ones(3), sd.zeros(3)
    assert loss(x, y, size_average=False) == loss(x, y, reduction="sum")
    assert loss(x, y, reduce=True, reduction="sum") == loss(x, y)
    assert loss(x, y, reduce=False).shape == (3,)


@pytest.mark.parametrize("name", LOSSES)
def test_errors(name):
    loss, x = getattr(nn, name), sd.ones((3, 1))
    with pytest.raises(ValueError, match=rf"^{name}: .*\(3, 1\).*\(3,\)"):
        loss(x, sd.ones(3))
    with pytest.raises(ValueError, match=rf"^{name}: .*weight .*\(3,\)"):
        loss(x, x, weight=sd.ones(3))
    with pytest.raises(ValueError, match=f"^{name}: reduction .* 'average'"):
        loss(x, x, reduction="average")
    with pytest.raises(TypeError, match=f"^{name}: .*complex"):
        loss(x, x + 1j)


@pytest.mark.parametrize("shapes", [((2, 3), ()), ((2, 3), (3,)), ((2, 1), (2, 3))])
def test_one_operand_of_mse_loss_may_broadcast_to_the_other(shapes, rng):
    x, y = (sd.array(rng.standard_normal(shape)) for shape in shapes)
    found = sd.value_and_grad(nn.mse_loss, (0, 1))(x, y)
    expected = sd.value_and_grad(lambda x, y: ((x - y) ** 2).mean(), (0, 1))(x, y)
    for a, b in zip((found[0], *found[1]), (expected[0], *expected[1]), strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-14, strict=True)


def test_pos_weight_must_not_enlarge_the_input():
    with pytest.raises(ValueError, match=r"pos_weight of shape \(2, 3\).*\(3,\)"):
        logit_loss(sd.ones(3), sd.ones(3), pos_weight=sd.ones((2, 3)))


@pytest.mark.reference
@pytest.mark.parametrize("name", LOSSES)
@settings(deadline=None)
@given(
    shape=st.lists(st.integers(1, 9), max_size=3),
    dtype=st.sampled_from(["f4", "f8"]),
    reduction=st.sampled_from(["none", "sum", "mean"]),
    weights=st.sets(st.sampled_from(["weight", "pos_weight"])),
)
def test_agrees_with_pytorch(name, shape, dtype, reduction, weights):
    import torch

    rng = np.random.default_rng(0)
    x, y = (np.asarray(rng.uniform(*ends, shape), dtype) for ends in ((-9, 9), (0, 1)))
    shapes = (
        {"weight": shape} if name == "mse_loss" else {"weight": shape, "pos_weight": shape[-1:]}
    )
    given = {k: np.asarray(rng.uniform(0.1, 3, shapes[k]), dtype) for k in shapes if k in weights}

    def loss(library, convert):
        keywords = {key: convert(value) for key, value in given.items()}
        return lambda x, y: getattr(library, name)(x, y, reduction=reduction, **keywords)

    theirs = loss(torch.nn.functional, lambda a: torch.tensor(a.astype("f8")))
    assert_agrees(loss(nn, sd.array), theirs, x, y)
