"""What holds alike for the functions of `nn`, whichever kernels they run."""

import inspect

import numpy as np
import pytest

import strida as sd
from strida import nn

X = sd.arange(8.0).reshape(2, 2, 2)
SETTINGS = {
    "leaky_relu": lambda value: nn.leaky_relu(X, value),
    "softplus": lambda value: nn.softplus(X, value),
    "dropout": lambda value: nn.dropout(X, value, seed=0),
    "layer_norm": lambda value: nn.layer_norm(X, eps=value),
    "rms_norm": lambda value: nn.rms_norm(X, eps=value),
    "batch_norm": lambda value: nn.batch_norm(X, None, None, training=True, eps=value),
    "group_norm": lambda value: nn.group_norm(X, 1, eps=value),
    "cross_entropy": lambda value: nn.cross_entropy(X, X, label_smoothing=value),
    "interpolate": lambda value: nn.interpolate(X, scale_factor=value),
    "scaled_dot_product_attention": lambda s: nn.scaled_dot_product_attention(X, X, X, scale=s),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_is_any_real_number_that_has_no_derivative(name):
    f, half = SETTINGS[name], sd.array(0.5)
    for value in (half, np.float32(0.5), np.array(0.5)):
        assert f(value).tolist() == f(0.5).tolist()
    for transform in (sd.jacfwd, sd.jacrev):
        with pytest.raises(RuntimeError, match=f"^{name}: .*derivative would be lost"):
            transform(f)(half)
    for value in ("1", np.str_("1"), 1j, np.complex64(1j), np.ones(3), sd.ones(3), 10**400):
        with pytest.raises((TypeError, ValueError, OverflowError), match=f"^{name}: "):
            f(value)
    with pytest.raises(ValueError, match=f"^{name}: .*meta"):
        f(half.to_device("meta"))


def test_lists_follow_a_meta_input():
    x, pair = X.to_device("meta"), [1.0, 2.0]
    results = [
        nn.layer_norm(x, pair, pair),
        nn.group_norm(x, 1, pair, pair),
        nn.batch_norm(x, pair, pair, pair, pair),
        nn.batch_norm(x, None, None, pair, pair, training=True),
        nn.embedding(x[0].astype(sd.int64), [pair]),
        nn.linear(x, [pair, pair], pair),
    ]
    assert {(y.device, y.shape) for y in results} == {(x.device, x.shape)}


def test_running_statistics_may_be_numpy_arrays():
    arrays, tensors = (np.zeros(2), np.ones(2)), (sd.zeros(2), sd.ones(2))
    for running in (arrays, tensors):
        nn.batch_norm(X, *running, training=True)
    assert [a.tolist() for a in arrays] == [t.tolist() for t in tensors]


NORMS = {
    "layer_norm": nn.layer_norm,
    "rms_norm": nn.rms_norm,
    "group_norm": lambda x, weight: nn.group_norm(x[None], 1, weight)[0],
    "batch_norm": lambda x, w: nn.batch_norm(x[:, None], None, None, w[:1], training=True)[:, 0],
}


@pytest.mark.parametrize("row", [[2, -4, 1], [3, 3, 3]])
@pytest.mark.parametrize(
    ("name", "dtype", "size"),
    [(name, "f4", size) for name in NORMS for size in (1e15, 1e30)]
    + [("layer_norm", "f8", 1e200), ("rms_norm", "f8", 1e200)],
)
def test_transforms_of_a_norm_overflow_no_sooner_than_its_kernel(name, row, dtype, size):
    norm, x, weight = NORMS[name], sd.array(row, dtype) * size, sd.array([1, 2, 5], dtype)

    def loss(x, weight):
        return norm(x, weight) @ weight

    gradient = sd.grad(loss)(x, weight)
    pairs = [
        (sd.vmap(norm)(x[None], weight[None])[0], norm(x, weight)),
        (sd.vmap(sd.grad(loss))(x[None], weight[None])[0], gradient),
        (sd.jacfwd(loss)(x, weight), gradient),
    ]
    for found, expected in pairs:
        assert abs(found - expected).max() <= 1e-5 * abs(expected).max()


@pytest.mark.reference
def test_keywords_are_pytorchs_where_the_signature_is():
    import torch

    names = [
        "relu",
        "leaky_relu",
        "silu",
        "sigmoid",
        "tanh",
        "batch_norm",
        "group_norm",
        "cross_entropy",
        "mse_loss",
    ]
    for name in names:
        theirs = inspect.signature(getattr(torch.nn.functional, name))
        assert list(inspect.signature(getattr(nn, name)).parameters) == list(theirs.parameters)
    for name in [name for name in nn.__all__ if "_pool" in name]:
        assert next(iter(inspect.signature(getattr(nn, name)).parameters)) == "input"
