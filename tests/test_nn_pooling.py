import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida import nn
from support.arrays import FLOATS, REALS, assert_matches, extremes
from support.pytorch import assert_agrees
from support.views import Guarded

FEWER = settings(max_examples=settings.default.max_examples // 6)


def channels_last(x):
    return sd.moveaxis(sd.moveaxis(x, 1, -1).contiguous(), -1, 1)


def test_ceil_mode_makes_no_window_that_starts_in_the_padding():
    x = sd.array([[-1.0, -2, -3, -4, -5]])
    assert nn.max_pool1d(x, 2, 2, 1, ceil_mode=True).tolist() == [[-1, -2, -4]]
    assert nn.avg_pool1d(x, 2, 2, 1, ceil_mode=True).tolist() == [[-0.5, -2.5, -4.5]]


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_extreme_values_keep_their_order(dtype, isa):
    values = extremes(dtype)
    pairs = np.stack(np.meshgrid(values, values), -1).reshape(-1, 1, 2)
    maxima, indices = nn.max_pool2d(pairs, (1, 2), padding=(0, 0), return_indices=True)
    with np.errstate(invalid="ignore"):
        assert_matches(maxima, pairs.max(-1, keepdims=True))
    assert_matches(maxima, np.take_along_axis(pairs, indices.numpy(), -1))


def test_a_window_that_dilation_leaves_with_no_input():
    x = sd.ones((1, 2, 1), requires_grad=True)
    maxima, indices = nn.max_pool2d(x, 2, 1, (0, 1), (1, 2), return_indices=True)
    assert (maxima.tolist(), indices.tolist()) == ([[[-np.inf]]], [[[-1]]])
    maxima.backward(sd.ones_like(maxima))
    assert not x.grad.any()
    assert nn.max_pool1d(sd.ones((1, 1), sd.int8), 2, 1, 1, 2).item() == -128


def test_an_infinity_reaches_only_its_own_windows():
    x = sd.zeros((1, 6, 6))
    x[0, 2, 3] = np.inf
    assert sd.isfinite(nn.avg_pool2d(x, 2)).sum() == 8
    pullback = sd.vjp(lambda x: nn.max_pool2d(x, 2), sd.zeros((1, 12, 12)))[1]
    assert sd.isfinite(pullback(x)[0]).sum() == 143


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_mean_of_a_large_window_does_not_drift(dtype):
    x = np.full((1, 2, 600_000), 0.1, dtype)
    assert_matches(nn.adaptive_avg_pool1d(x, 2), x[..., :2], ulp=16 * (dtype.itemsize > 2))


def test_sixteen_bit_gradients_are_summed_in_float32():
    x = sd.zeros((1, 1999), sd.bfloat16)
    x[0, 999] = 1
    assert sd.grad(lambda x: nn.max_pool1d(x, 1000, 1).sum())(x)[0, 999] == 1000


def test_indices_of_a_plane_beyond_32_bits():
    column = sd.array([[[1.0], [2.0]]], sd.float32).expand(1, 2, 2**31)
    indices = nn.max_pool2d(column, (2, 1), (1, 2**30), return_indices=True)[1]
    assert indices.tolist() == [[[2**31, 2**31 + 2**30]]]


def test_channels_stay_last_and_broadcast_input_works(rng):
    x = sd.array(rng.standard_normal((2, 5, 6, 6)))
    for pool in (nn.max_pool2d, nn.avg_pool2d, nn.adaptive_max_pool2d, nn.adaptive_avg_pool2d):
        assert sd.moveaxis(pool(channels_last(x), 3), 1, -1).flags.c_contiguous
        for part in (x[:, :1], x[..., :1], x[:1, :, :1]):
            repeated = part.expand(x.shape)
            np.testing.assert_allclose(pool(repeated, 3), pool(repeated.copy(), 3), atol=1e-15)


@pytest.mark.parametrize("kind", ["rolled", "reversed", "stepped", "misaligned"])
def test_any_view_as_cotangent(kind, rng, isa):
    x, g = sd.array(rng.standard_normal((2, 21, 15, 18))), rng.standard_normal((2, 21, 8, 9))
    for pool in (nn.max_pool2d, nn.avg_pool2d):
        expected = sd.vjp(lambda x, pool=pool: pool(x, 3, 2, 1), x)[1](sd.array(g))[0]
        for image in (x, channels_last(x)):
            pullback = sd.vjp(lambda x, pool=pool: pool(x, 3, 2, 1), image)[1]
            np.testing.assert_allclose(pullback(Guarded(g, kind).tensor)[0], expected, atol=1e-14)


def test_a_gradient_for_each_example(rng):
    xs = sd.array(rng.standard_normal((3, 2, 2, 6, 5)))
    for pool in (nn.max_pool2d, nn.avg_pool2d):
        gradient = sd.grad(lambda x, pool=pool: (pool(x, 3, 2, 1) ** 2).sum())
        np.testing.assert_allclose(sd.vmap(gradient)(xs), sd.stack([gradient(x) for x in xs]))
        jacobians = [
            jac(lambda x, pool=pool: pool(x, 2))(xs[0, 0]) for jac in (sd.jacrev, sd.jacfwd)
        ]
        np.testing.assert_allclose(*jacobians)


IMAGE = sd.zeros((1, 2, 4, 5))


@pytest.mark.parametrize(
    ("name", "args", "error", "message"),
    [
        ("max_pool2d", (IMAGE, 5), ValueError, r"spans 5 .* axis of 4.*\(4, 5\)"),
        ("avg_pool2d", (IMAGE, 7, 2, 0, True), ValueError, "spans 7"),
        ("max_pool2d", (IMAGE, 2, 1, 0, 4), ValueError, "spans 5"),
        ("max_pool2d", (IMAGE, 3, 1, 2), ValueError, "padding 2 .* half of kernel_size 3"),
        ("max_pool2d", (IMAGE, (2, 2, 2)), ValueError, r"\(2, 2, 2\)"),
        ("max_pool2d", (IMAGE, 0), ValueError, "kernel_size"),
        ("max_pool2d", (IMAGE, 2, 0), ValueError, "stride"),
        ("max_pool2d", (IMAGE, 2.0), TypeError, "2.0"),
        ("max_pool1d", (IMAGE, 2), ValueError, r"2 or 3 axes.*\(1, 2, 4, 5\)"),
        ("avg_pool3d", (IMAGE[0], 1), ValueError, "4 or 5 axes"),
        ("avg_pool2d", (IMAGE, 2, 2, 0, False, True, 0), ValueError, "divisor_override"),
        ("avg_pool2d", (IMAGE[:, :, :0], 2, 2, 1), ValueError, "empty"),
        ("avg_pool2d", (IMAGE + 1j, 2), TypeError, "complex128"),
        ("adaptive_max_pool2d", (IMAGE + 1j, 2), TypeError, "complex128"),
        ("adaptive_avg_pool2d", (IMAGE, -1), ValueError, "output_size"),
        ("adaptive_avg_pool2d", (IMAGE, (1, 2, 3)), ValueError, "output_size"),
    ],
)
def test_bad_arguments(name, args, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(nn, name)(*args)


@st.composite
def images(draw, lengths):
    """Some have many ties, and NaNs. The second item says whether to put the channels last."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    planes = draw(st.sampled_from([(2,), (1, 1), (2, 3), (1, 17), (3, 40)]))
    x = rng.standard_normal((*planes, *lengths)).astype(draw(st.sampled_from(["f4", "f8"])))
    if draw(st.booleans()):
        x = np.where(x > 1.5, np.nan, np.round(x))
    return x, len(planes) == 2 and draw(st.booleans())


def compare(name, image, *args):
    import torch

    x, is_last = image
    assert_agrees(
        lambda x: getattr(nn, name)(channels_last(x) if is_last else x, *args),
        lambda x: getattr(torch.nn.functional, name)(x, *args),
        x,
    )


@st.composite
def sliding_axes(draw, rank, most_dilation):
    size, stride = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    padding, dilation = draw(st.integers(0, size // 2)), draw(st.integers(1, most_dilation))
    # PyTorch reads out of bounds if a window has no input, and pads no 3-d mean up to its size.
    least = size if rank == 3 else 1
    least = max(least, dilation, (size - 1) * dilation + 1 - 2 * padding)
    return least + draw(st.integers(0, (70, 30, 6)[rank - 1])), size, stride, padding, dilation


@pytest.mark.reference
@pytest.mark.parametrize("rank", [1, 2, 3])
@FEWER
@given(st.data(), st.booleans())
def test_max_pool_agrees_with_pytorch(rank, data, ceil_mode):
    lengths, *window = zip(*[data.draw(sliding_axes(rank, 3)) for _ in range(rank)], strict=True)
    compare(f"max_pool{rank}d", data.draw(images(lengths)), *window, ceil_mode, True)


@pytest.mark.reference
@pytest.mark.parametrize("rank", [1, 2, 3])
@FEWER
@given(st.data(), st.booleans(), st.booleans(), st.sampled_from([None, None, 4, -3]))
def test_avg_pool_agrees_with_pytorch(rank, data, ceil_mode, with_pad, divisor):
    lengths, *window, _ = zip(*[data.draw(sliding_axes(rank, 1)) for _ in range(rank)], strict=True)
    options = (ceil_mode, with_pad, divisor)[: rank + 1]
    compare(f"avg_pool{rank}d", data.draw(images(lengths)), *window, *options)


@pytest.mark.reference
@pytest.mark.parametrize("rank", [1, 2])
@FEWER
@given(st.data())
def test_adaptive_pools_agree_with_pytorch(rank, data):
    image = data.draw(images(data.draw(st.tuples(*[st.integers(1, 33)] * rank))))
    count = st.integers(1, 20) | st.just(1)
    size = data.draw(count | st.tuples(*[count | st.none() if rank == 2 else count] * rank))
    compare(f"adaptive_avg_pool{rank}d", image, size)
    compare(f"adaptive_max_pool{rank}d", image, size, True)


@pytest.mark.reference
@pytest.mark.parametrize("is_last", [False, True])
def test_gradients_across_tiles_agree_with_pytorch(is_last, rng):
    image = np.round(rng.standard_normal((1, 35, 70, 90)), 1).astype("f4"), is_last
    compare("max_pool2d", image, 3, 2, 1, 1, False, True)
    compare("avg_pool2d", image, 3, 2, 1, True, False)
    compare("adaptive_max_pool2d", image, (1, 2), True)
    compare("adaptive_avg_pool2d", (image[0][:, :2, :2, :1], is_last), (500, 600))
