"""Layers: against PyTorch's of the same arguments, and their errors."""

import numpy as np
import pytest

import strida as sd
from strida import nn

# A layer's name, its arguments, and the shape of its input.
LAYERS = [
    ("Linear", (4, 3), {}, (2, 5, 4)),
    ("Linear", (4, 3, False), {}, (4,)),
    ("Embedding", (6, 3), {"padding_idx": -2}, (4, 5)),
    ("Conv1d", (4, 6, 3, 2, 1), {"groups": 2}, (2, 4, 9)),
    ("Conv1d", (2, 3, 4), {"padding": "same", "padding_mode": "circular"}, (2, 9)),
    ("Conv2d", (3, 4, (2, 3)), {"padding": (1, 2), "dilation": 2, "bias": False}, (2, 3, 7, 6)),
    ("Conv2d", (3, 3, 3), {"padding": 2, "padding_mode": "reflect", "groups": 3}, (2, 3, 5, 6)),
    ("Conv2d", (3, 2, 3), {"padding": "valid", "padding_mode": "replicate"}, (3, 5, 6)),
    ("Conv2d", (3, 2, 3), {"padding": (2, 1), "padding_mode": "replicate"}, (1, 3, 5, 6)),
    ("ConvTranspose2d", (4, 6, 3, 2, 1, 1, 2), {}, (2, 4, 3, 5)),
    ("LayerNorm", ((3, 4),), {}, (2, 3, 4)),
    ("LayerNorm", (4, 1e-3), {"bias": False}, (2, 3, 4)),
    ("LayerNorm", (4,), {"elementwise_affine": False}, (4,)),
    ("RMSNorm", (5,), {}, (3, 5)),
    ("RMSNorm", ((2, 5), 1e-2, False), {}, (3, 2, 5)),
    ("BatchNorm1d", (3,), {}, (6, 3)),
    ("BatchNorm1d", (3,), {"momentum": None, "affine": False}, (2, 3, 5)),
    ("BatchNorm2d", (3, 1e-3, 0.3), {}, (2, 3, 4, 5)),
    ("BatchNorm2d", (3,), {"track_running_stats": False}, (2, 3, 4, 5)),
    ("GroupNorm", (2, 6), {}, (2, 6, 5)),
    ("Dropout", (0.0,), {}, (3, 4)),
    ("Identity", (1, 2), {"any": 3}, (3,)),
    ("ReLU", (), {}, (3, 4)),
    ("GELU", ("tanh",), {}, (3, 4)),
    ("SiLU", (), {}, (3, 4)),
    ("Tanh", (), {}, (3, 4)),
    ("MaxPool2d", (3, 2, 1), {"ceil_mode": True}, (2, 3, 8, 7)),
    ("AdaptiveAvgPool2d", ((2, None),), {}, (2, 3, 5, 4)),
    ("Flatten", (), {}, (2, 3, 4)),
    ("Flatten", (0, -2), {}, (2, 3, 4)),
]
each_layer = pytest.mark.parametrize(("name", "args", "kwargs", "shape"), LAYERS)


def input_of(rng, name, shape):
    return (
        rng.integers(6, size=shape) if name == "Embedding" else rng.normal(size=shape).astype("f4")
    )


@pytest.mark.reference
@each_layer
def test_a_layer_and_its_state_go_to_pytorch_and_back(rng, name, args, kwargs, shape):
    import torch

    ours, theirs = (getattr(module, name)(*args, **kwargs) for module in (nn, torch.nn))
    described = [
        [(key, tuple(x.shape), str(x.dtype).split(".")[-1]) for key, x in m.state_dict().items()]
        for m in (ours, theirs)
    ]
    assert described[0] == described[1]
    theirs.load_state_dict({key: torch.from_dlpack(x) for key, x in ours.state_dict().items()})
    for training in (True, True, False):
        x = input_of(rng, name, shape)
        found, expected = (
            ours.train(training)(sd.asarray(x)),
            theirs.train(training)(torch.tensor(x)),
        )
        np.testing.assert_allclose(found.detach(), expected.detach(), 1e-4, 1e-5)
        if expected.requires_grad:
            g = rng.normal(size=found.shape).astype("f4")
            found.backward(g)
            expected.backward(torch.tensor(g))
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(mine.grad, other.grad, 1e-4, 1e-4)
    for key, value in theirs.state_dict().items():
        np.testing.assert_allclose(ours.state_dict()[key], value, 1e-5, 1e-6)
    fresh = getattr(nn, name)(*args, **kwargs)
    fresh.load_state_dict(theirs.state_dict())
    np.testing.assert_allclose(fresh.eval()(sd.asarray(x)).detach(), expected.detach(), 1e-4, 1e-5)


@each_layer
def test_a_layer_casts_its_input_to_its_weights(rng, name, args, kwargs, shape):
    layer, x = getattr(nn, name)(*args, **kwargs), sd.asarray(input_of(rng, name, shape))
    x = x if name == "Embedding" else x.astype(sd.float64)
    for dtype in (sd.float32, sd.float64, sd.bfloat16, sd.float16):
        assert layer(x).dtype == (dtype if layer.state_dict() else x.dtype)
        layer.astype({sd.float32: sd.float64, sd.float64: sd.bfloat16}.get(dtype, sd.float16))


def test_first_weights_follow_the_seed_and_the_fan_in():
    sd.random.seed(3)
    layer = nn.Conv2d(4, 50, 5)
    sd.random.seed(3)
    assert (nn.Conv2d(4, 50, 5).weight == layer.weight).all()
    assert 0.099 < abs(layer.weight).max() <= 0.1 and 0.08 < abs(layer.bias).max() <= 0.1
    assert not nn.Embedding(4, 3, padding_idx=1).weight[1].any()


def test_dropout_is_for_training_only():
    layer, x = nn.Dropout(0.75), sd.ones(1000)
    assert set(layer(x).tolist()) == {0, 4}
    assert (layer.eval()(x) == 1).all()
    assert nn.Dropout(0.5, inplace=True)(x) is x and set(x.tolist()) == {0, 2}


@pytest.mark.parametrize("form", [np.array, sd.asarray, lambda pair: pair[:1]])
def test_convolutions_take_windows_in_the_forms_that_their_functions_do(form):
    x, ones, twos = sd.ones((1, 5, 5)), form([1, 1]), form([2, 2])
    assert nn.Conv2d(1, 1, 3, twos, ones, ones)(x).shape == (1, 3, 3)
    assert nn.ConvTranspose2d(1, 1, 3, twos, ones, ones)(x).shape == (1, 10, 10)


def test_a_transposed_convolution_gives_the_size_that_is_asked_for():
    layer, x = nn.ConvTranspose2d(1, 1, 3, 2, 1), sd.ones((1, 1, 4, 4))
    assert layer(x, output_size=(1, 1, 8, 7)).shape == (1, 1, 8, 7)
    with pytest.raises(ValueError, match=r"\(9, 7\) must be from \(7, 7\)"):
        layer(x, output_size=(9, 7))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Linear(-1, 2), "Linear: in_features must be at least 0, not -1"),
        (lambda: nn.Linear(1, 2, dtype="i4"), "Linear: cannot train weights of dtype int32"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "2 groups do not divide 3 input and 4 output"),
        (lambda: nn.Conv2d(3, 4, 3, 2, "same"), "padding='same' does not apply"),
        (lambda: nn.Conv2d(3, 4, (1, 2, 3)), "Conv2d: kernel_size"),
        (lambda: nn.Conv1d(3, 4, 3, padding_mode="edge"), "padding_mode must be one of"),
        (lambda: nn.Embedding(3, 4, 3), "padding_idx 3 is not among 3 rows"),
        (lambda: nn.GroupNorm(4, 6), "4 groups do not divide 6 channels"),
        (lambda: nn.Dropout(1.5), "p must be from 0 to 1, not 1.5"),
        (lambda: nn.LayerNorm(3, 1e-5, False)(sd.ones(4)), r"shape \(4,\) must end in \(3,\)"),
        (lambda: nn.BatchNorm2d(3)(sd.ones((2, 3, 4))), r"\(2, 3, 4\) must have 4 axes"),
        (lambda: nn.BatchNorm1d(3)(sd.ones((2, 4))), "3 channels second"),
        (lambda: nn.Flatten(1, 0)(sd.ones((2, 2))), "start_axis 1 is after end_axis 0"),
    ],
)
def test_errors(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
