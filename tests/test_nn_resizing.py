import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida import nn
from support.arrays import REALS, STORED, extremes
from support.pytorch import assert_agrees

MODES = [(1, "nearest"), (2, "nearest"), (3, "nearest")]
MODES += [(1, "linear"), (2, "bilinear"), (3, "trilinear"), (2, "bicubic")]


@pytest.mark.parametrize("dtype", REALS + STORED[:2], ids=str)
def test_nearest_moves_bits(dtype, isa):
    values = np.arange(256, dtype="u1").view(dtype) if dtype in STORED else extremes(dtype)
    x = np.tile(values, (1, 20, 1))
    assert nn.interpolate(x, scale_factor=3).numpy().tobytes() == x.repeat(3, -1).tobytes()


def test_a_scale_factor_sets_the_coordinates_and_not_only_the_size():
    x = sd.arange(5.0).reshape(1, 1, 5)
    assert nn.interpolate(x, scale_factor=0.5, mode="linear").tolist() == [[[0.5, 2.5]]]
    assert nn.interpolate(x, size=2, mode="linear").tolist() == [[[0.75, 3.25]]]
    assert nn.interpolate(x, size=3, mode="linear", align_corners=True).tolist() == [[[0, 2, 4]]]


def test_positions_stay_exact_along_a_long_axis():
    x = sd.arange(2**24 + 4, dtype=sd.int32).reshape(1, 1, -1)
    step = (2**24 + 4) // 20
    assert nn.interpolate(x, size=20).tolist() == [[list(range(0, 20 * step, step))]]


def test_the_same_size_gives_a_copy():
    x = sd.array([[[[1.0, np.inf], [3, 4]]]])
    for mode in ("nearest", "bilinear", "bicubic"):
        y = nn.interpolate(x, size=2, mode=mode)
        assert y.tolist() == x.tolist() and not sd.may_share_memory(x, y)


@pytest.mark.parametrize("channels", [2, 3, 5, 8, 13, 24, 40, 100])
def test_nearest_moves_whole_pixels_when_channels_come_last(channels, rng, isa):
    pixels = rng.integers(0, 256, (2, 5, 9, 2 * channels), "u1")
    for image in (pixels[..., :channels], pixels[..., ::2]):
        x = image.transpose(0, 3, 1, 2)
        y = nn.interpolate(x, scale_factor=(3, 2))
        assert y.permute(0, 2, 3, 1).flags.c_contiguous
        np.testing.assert_array_equal(y, x.repeat(3, 2).repeat(2, 3))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, ValueError, "one of size and scale_factor"),
        ({"size": 2, "scale_factor": 2}, ValueError, "one of size and scale_factor"),
        ({"size": (2, 3, 4)}, ValueError, r"\(2, 3, 4\)"),
        ({"size": 0}, ValueError, "size"),
        ({"size": 2.5}, TypeError, "2.5"),
        ({"scale_factor": (2,)}, ValueError, r"\(2,\)"),
        ({"scale_factor": 0.1}, ValueError, r"0.1.*\(4, 5\)"),
        ({"scale_factor": 1e308}, ValueError, "1e.308"),
        ({"scale_factor": float("nan")}, ValueError, "nan"),
        ({"scale_factor": "2"}, TypeError, "'2'"),
        ({"size": 2, "mode": "lanczos"}, ValueError, "bicubic, not 'lanczos'"),
        ({"size": 2, "mode": "linear"}, ValueError, r"'linear'.*\(1, 2, 4, 5\)"),
        ({"size": 2, "align_corners": True}, ValueError, "align_corners"),
    ],
)
def test_bad_arguments(keywords, error, message):
    with pytest.raises(error, match=f"^interpolate: .*{message}"):
        nn.interpolate(sd.zeros((1, 2, 4, 5)), **keywords)


def compare(x, is_last, **keywords):
    import torch

    def ours(x):
        x = sd.moveaxis(sd.moveaxis(x, 1, -1).contiguous(), -1, 1) if is_last else x
        return nn.interpolate(x, **keywords)

    def theirs(x):
        # PyTorch's backward kernels do not always use the coordinates of its forward ones, so the
        # forward one is made a matrix for each axis, which it can differentiate.
        for axis in range(2, x.ndim):
            ones = [1] * (x.ndim - 2)
            ones[axis - 2] = length = x.shape[axis]
            alone = {
                key: [value[i] if i == axis - 2 else 1 for i in range(x.ndim - 2)]
                for key, value in keywords.items()
                if key in ("size", "scale_factor")
            }
            dtype = torch.float32 if keywords["mode"] == "nearest" else x.dtype
            units = torch.eye(length, dtype=dtype).reshape(length, 1, *ones)
            matrix = torch.nn.functional.interpolate(units, **keywords | alone)
            x = (x.movedim(axis, -1) @ matrix.reshape(length, -1).double()).movedim(-1, axis)
        return x

    assert_agrees(ours, theirs, x)


@pytest.mark.reference
@pytest.mark.parametrize(("rank", "mode"), MODES)
@settings(max_examples=settings.default.max_examples // 8)
@given(st.data(), st.sampled_from([(1, 1), (2, 3), (1, 18)]), st.booleans(), st.booleans())
def test_agrees_with_pytorch(rank, mode, data, planes, is_last, corners):
    size = st.integers(1, (90, 30, 9)[rank - 1])
    lengths = data.draw(st.tuples(*[size] * rank))
    factors = [
        st.integers(-(-100 // n), 330).map(lambda k, n=n: max(k / 100, 1.001 / n)) | st.just(2.0)
        for n in lengths
    ]
    target = data.draw(
        st.fixed_dictionaries({"size": st.tuples(*[size] * rank)})
        | st.fixed_dictionaries({"scale_factor": st.tuples(*factors)})
    )
    x = np.random.default_rng(rank).standard_normal(planes + lengths)
    x = x.astype(data.draw(st.sampled_from(["f4", "f8"])))
    compare(x, is_last, **target, mode=mode, align_corners=None if mode == "nearest" else corners)


@pytest.mark.reference
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("is_last", [False, True])
def test_gradients_across_tiles_agree_with_pytorch(mode, is_last, rng):
    x = rng.standard_normal((1, 19, 60, 70)).astype("f4")
    compare(x, is_last, size=(130, 101), mode=mode)
    compare(x, is_last, size=(7, 33), mode=mode)
    compare(x, is_last, scale_factor=(2, 2), mode=mode)
    compare(x[:, :2, :2, :3], is_last, size=(600, 700), mode=mode)
