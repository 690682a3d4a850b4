import numpy as np
import pytest
from hypothesis import given, strategies as st

import strida as sd
from support.arrays import assert_matches, bfloat16, sample
from table import patches


@st.composite
def geometries(draw, ranks=(1, 2, 3), symmetric=False):
    """A spatial shape, and window arguments that fit it."""
    axes = []
    for _ in range(draw(st.sampled_from(ranks))):
        size, stride, dilation = (draw(st.integers(1, most)) for most in (4, 5, 3))
        before = draw(st.integers(0, 4))
        after = before if symmetric else draw(st.integers(0, 4))
        least = max((size - 1) * dilation + 1 - before - after, int(symmetric))
        length = draw(st.integers(least, least + 8))
        axes.append((length, size, stride, dilation, before if symmetric else (before, after)))
    lengths, *arguments = zip(*axes, strict=True)
    names = ("kernel_size", "stride", "dilation", "padding")
    return lengths, dict(zip(names, arguments, strict=True))


@given(geometries(), st.lists(st.integers(1, 3), min_size=1, max_size=3))
def test_any_window_matches_the_reference_and_fold_is_the_transpose(geometry, planes):
    (lengths, window), rng = geometry, np.random.default_rng(0)
    image = sample(rng, (*planes, *lengths), "i8", -99, 99)
    unfolded = sd.nn.unfold(image, **window)
    assert_matches(unfolded, patches.unfold(image, **window))
    other = sample(rng, unfolded.shape, "i8", -99, 99)
    folded = sd.nn.fold(other, lengths, **window)
    assert_matches(folded, patches.fold(other, lengths, **window))
    assert (unfolded * other).sum() == (folded * image).sum()


@pytest.mark.reference
@given(geometries(ranks=(2,), symmetric=True), st.sampled_from([(3,), (2, 3)]))
def test_against_pytorch(geometry, planes):
    import torch

    (lengths, window), rng = geometry, np.random.default_rng(0)
    image = sample(rng, (*planes, *lengths), "f4")
    expected = torch.nn.functional.unfold(torch.from_numpy(image), **window).numpy()
    assert_matches(sd.nn.unfold(image, **window), expected)
    other = sample(rng, expected.shape, "f4")
    expected = torch.nn.functional.fold(torch.from_numpy(other), lengths, **window).numpy()
    assert_matches(sd.nn.fold(other, lengths, **window), expected)


@pytest.mark.parametrize("dtype", ["f2", bfloat16])
def test_16_bit_floats_accumulate_in_float32(dtype):
    folded = sd.nn.fold(sd.ones(1, dtype).expand(3072, 3072), (6143,), 3072)
    assert folded[0, 3071] == 3072


def test_broadcast_input():
    image = sd.arange(4.0).expand(2, 3, 5, 4)
    assert_matches(sd.nn.unfold(image, 2), patches.unfold(image.numpy(), 2))


def test_the_number_of_spatial_axes():
    x = sd.zeros((2, 3, 4, 5))
    assert sd.nn.unfold(x, 2).shape == (2, 12, 12)
    assert sd.nn.unfold(x, [2]).shape == (2, 3, 8, 4)
    assert sd.nn.unfold(x, sd.asarray([2, 2, 2])).shape == (16, 24)
    assert sd.nn.fold(sd.zeros((8, 9)), 4, 2).shape == (2, 4, 4)
    assert sd.nn.fold(sd.zeros((8, 9)), 10, (2,)).shape == (4, 10)
    most = sd.nn.unfold(sd.ones((1,) * 30 + (2, 2)), (1,) * 30 + (2,))
    assert sd.nn.fold(most, (1,) * 29 + (2, 2), (1,) * 30 + (2,)).sum() == 4


def test_huge_steps():
    x = sd.asarray([[1, 2, 3]])
    window = {"stride": 2**60, "dilation": 2**60, "padding": [(2**60, 2**60)]}
    assert sd.nn.unfold(x, [2], **window).tolist() == [[0, 1], [1, 0]]
    assert sd.nn.fold([[1, 2], [3, 4]], [3], 2, **window).tolist() == [[5, 0, 0]]


@pytest.mark.parametrize(
    ("error", "size", "window"),
    [
        (ValueError, 0, {}),
        (ValueError, (), {}),
        (ValueError, 5, {}),
        (ValueError, (1, 1, 1, 1), {}),
        (ValueError, 2, {"stride": 0}),
        (ValueError, 2, {"stride": 2**70}),
        (ValueError, (2, 2), {"stride": (1, 1, 1)}),
        (ValueError, 2, {"dilation": 4}),
        (ValueError, 2, {"dilation": -1}),
        (ValueError, 2, {"padding": -1}),
        (ValueError, 2, {"padding": (1, (1, 2, 3))}),
        (ValueError, 2, {"padding": 2**40}),
        (TypeError, 2.0, {}),
        (TypeError, 2, {"stride": True}),
        (TypeError, 2, {"padding": "same"}),
        (TypeError, 2, {"padding": (1, (1, None))}),
    ],
)
def test_bad_windows(error, size, window):
    with pytest.raises(error, match=r"^unfold: "):
        sd.nn.unfold(sd.zeros((1, 2, 4, 4)), size, **window)
    with pytest.raises(error, match=r"^fold: "):
        sd.nn.fold(sd.zeros((1, 8, 9)), (4, 4), size, **window)


def test_bad_operands():
    with pytest.raises(ValueError, match=r"^unfold: shape \(4, 4\)"):
        sd.nn.unfold(sd.zeros((4, 4)), 2)
    for shape in [(9,), (7, 9), (8, 8)]:
        with pytest.raises(ValueError, match=r"^fold: .*channels \* 4, 9"):
            sd.nn.fold(sd.zeros(shape), (4, 4), 2)
    with pytest.raises(ValueError, match=r"^fold: output_size"):
        sd.nn.fold(sd.zeros((8, 9)), (-4, 4), 2)
    with pytest.raises(TypeError, match=r"^fold: .*storage"):
        sd.nn.fold(sd.zeros((8, 9), sd.int4), (4, 4), 2)


@pytest.mark.parametrize(("op", "arguments"), [("unfold", [2]), ("fold", [(5,), 2])])
def test_a_registered_kernel_gets_the_public_arguments(op, arguments):
    function, x = getattr(sd.nn, op), sd.arange((2, 4, 3))
    expected = function(x, *arguments, stride=2, padding=[(1, 0)])
    builtin = sd.registry.register(op, "cpu", lambda *args, **kwargs: -builtin(*args, **kwargs))
    try:
        assert_matches(function(x, *arguments, stride=2, padding=[(1, 0)]), -expected.numpy())
    finally:
        sd.registry.register(op, "cpu", builtin)
