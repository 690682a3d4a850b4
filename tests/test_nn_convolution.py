import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from support.arrays import bits, sample
from support.machine import ISAS, using_isa, using_threads
from support.pytorch import assert_agrees
from support.views import KINDS, Guarded
from table.nn_convolution import conv, conv_transpose

F = sd.nn
FUNCTIONS = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d"]


@st.composite
def calls(draw, name):
    """The arrays and the keywords of a call that PyTorch takes too."""
    rank, is_transposed = int(name[-2]), "transpose" in name
    groups = draw(st.sampled_from([1, 1, 2, 3]))
    taken, made = (draw(st.sampled_from([1, 2, 3, 5, 9, 17, 35])) for _ in range(2))

    def each(*values):
        return tuple(draw(st.sampled_from(values)) for _ in range(rank))

    sizes, dilation = each(1, 2, 3, 3, 5), each(1, 1, 1, 2, 3)
    keywords = {"stride": each(1, 1, 2, 3, 4), "padding": each(0, 1, 2, 4), "dilation": dilation}
    lengths = []
    for size, step, margin in zip(sizes, dilation, keywords["padding"], strict=True):
        reach = (size - 1) * step + 1
        least = 2 * margin + 2 - reach if is_transposed else reach - 2 * margin
        lengths.append(max(least, 1) + draw(st.integers(0, (90, 20, 6)[rank - 1])))
    if is_transposed:
        limits = map(max, keywords["stride"], dilation)
        keywords["output_padding"] = tuple(draw(st.integers(0, n - 1)) for n in limits)
    elif draw(st.integers(0, 5)) == 0:
        keywords.update(stride=1, padding="same")
    batch = draw(st.sampled_from([(), (1,), (2,), (5,)]))
    weight = (groups * taken, made) if is_transposed else (groups * made, taken)
    shapes = [(*batch, groups * taken, *lengths), weight + sizes, (groups * made,)]
    rng, dtype = np.random.default_rng(0), draw(st.sampled_from(["f4", "f8"]))
    arrays = [sample(rng, shape, dtype, -1, 1) for shape in shapes[: draw(st.integers(2, 3))]]
    return arrays, {**keywords, "groups": groups}


@pytest.mark.reference
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", FUNCTIONS)
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_values_and_gradients_agree_with_pytorch(name, data):
    import torch

    arrays, keywords = data.draw(calls(name))
    with using_isa(data.draw(st.sampled_from(ISAS))):
        assert_agrees(
            lambda *xs: getattr(F, name)(*xs, **keywords),
            lambda *xs: getattr(torch.nn.functional, name)(*xs, **keywords),
            *arrays,
        )


def gradients(x, weight, g, **keywords):
    function = getattr(F, f"conv{weight.ndim - 2}d")
    return sd.vjp(lambda x, weight: function(x, weight, **keywords), x, weight)[1](g)


# Big enough for parts of the windows, for blocks of the weight, and for boxes of taps.
BACKWARD = [
    ((9, 3, 40, 45), (20, 3, 3, 3), {"padding": 1}),
    ((2, 140, 9, 9), (150, 70, 3, 3), {"stride": 2, "groups": 2}),
    ((3, 60, 21, 30), (70, 60, 3, 3), {"padding": (1, 2)}),
    ((1, 2, 20000), (3, 2, 2), {}),
    ((2, 2, 30, 31), (5, 2, 15, 16), {"padding": 2}),
]


@pytest.mark.parametrize(("image", "weight", "keywords"), BACKWARD)
def test_gradients_are_transposes_on_any_view_threads_and_vectors(rng, image, weight, keywords):
    x, w, dx, dw = (sample(rng, shape, "f4") for shape in (image, weight) * 2)
    changes = [conv(a.astype("f8"), b.astype("f8"), **keywords) for a, b in ((dx, w), (x, dw))]
    g = sample(rng, changes[0].shape, "f4")
    seen, kinds = {}, itertools.cycle(KINDS)
    for isa, threads in itertools.product(ISAS, (1, 2, 5)):
        with using_isa(isa), using_threads(threads):
            found = gradients(*map(sd.asarray, (x, w, g)), **keywords)
            views = [Guarded(array, next(kinds)) for array in (x, w, g)]
            on_views = gradients(*(view.tensor for view in views), **keywords)
        assert seen.setdefault(isa == "generic", [*map(bits, found)]) == [*map(bits, found)]
        for ours, d, change in zip([*found, *on_views], (dx, dw) * 2, changes * 2, strict=True):
            error = abs(np.vdot(ours.numpy().astype("f8"), d) - np.vdot(g, change))
            assert error < 2e-5 * np.linalg.norm(g * change)


def test_channels_may_come_last(rng):
    x, w = sample(rng, (2, 7, 9, 260), "f4"), sample(rng, (40, 3, 3, 260), "f4")
    x, w = (np.moveaxis(array, -1, 1) for array in (x, w))
    y = conv(x, w, stride=2)
    np.testing.assert_allclose(F.conv2d(x, w, stride=2), y, 0, 2e-3)
    expected = conv_transpose(y, w, stride=2)
    np.testing.assert_allclose(F.conv_transpose2d(y, w, stride=2), expected, 0, 2e-2)


def test_winograd_errors_are_a_few_times_those_of_plain_sums(rng):
    x, w = sample(rng, (2, 64, 20, 20), "f4"), sample(rng, (48, 64, 3, 3), "f4")
    expected = conv(x.astype("f8"), w.astype("f8"))
    plain = F.conv2d(np.pad(x, [(0, 0)] * 3 + [(0, 1)]), np.pad(w, [(0, 0)] * 3 + [(0, 1)]))
    assert (F.conv2d(x, w).numpy() - expected).std() < 4 * (plain.numpy() - expected).std()


def test_the_gradient_of_a_weight_is_accurate_over_millions_of_windows():
    x, g = sd.full((1, 2, 3_000_000), 0.1, sd.float32), sd.ones((1, 1, 3_000_000), sd.float32)
    np.testing.assert_allclose(gradients(x, sd.ones((1, 2, 1), sd.float32), g)[1], 3e5, 3e-6)


@pytest.mark.parametrize("channels", [2, 40])
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_value_that_is_not_finite_reaches_only_its_windows(rng, isa, channels, value):
    x = sample(rng, (2, channels, 18, 21), "f4")
    w, g = sample(rng, (channels, channels, 3, 3), "f4"), sample(rng, x.shape, "f4")
    x[0, 1, 4, 20] = x[1, 0, 17, 0] = value
    with np.errstate(invalid="ignore"):
        for ours, theirs in ((F.conv2d, conv), (F.conv_transpose2d, conv_transpose)):
            np.testing.assert_allclose(ours(x, w, padding=1), theirs(x, w, padding=1), 0, 2e-3)
        expected = conv(x.swapaxes(0, 1), g.swapaxes(0, 1), padding=1).swapaxes(0, 1)
    found = gradients(*map(sd.asarray, (x, w, g)), padding=1)[1]
    np.testing.assert_allclose(found, expected, 0, 5e-3)


def test_scratch_does_not_grow_with_the_input():
    x, w = sd.ones((1, 16, 500, 500), sd.float32), sd.ones((4, 16, 5, 5), sd.float32)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    y = F.conv2d(x, w)
    assert sd.memory_stats()["peak"] - before < y.nbytes + 2**20
    assert y.min() == y.max() == 400


def test_huge_strides_dilations_and_padding():
    x, w, huge = sd.arange(6.0).reshape(1, 2, 3), sd.ones((1, 2, 2)), 2**59
    assert F.conv1d(x, w, stride=huge).tolist() == [[[8]]]
    assert F.conv1d(x, w, stride=huge, padding=huge).tolist() == [[[0, 8, 0]]]
    assert F.conv1d(x, w, dilation=huge, padding=[(0, huge)]).tolist() == [[[3, 5, 7]]]
    y = F.conv_transpose1d(x, sd.ones((2, 2, 2)), stride=huge, padding=huge)
    assert y.tolist() == [[[5, 5]] * 2]


def test_integers_give_the_default_dtype_and_lists_are_taken():
    y = F.conv1d([[1, 2, 3]], [[[1, 10]]], [100], stride=[1], groups=np.int64(1))
    assert (y.dtype, y.tolist()) == (sd.float64, [[121, 132]])
    assert F.conv2d(sd.ones((1, 4, 4)), sd.ones((1, 1, 2, 2)), stride=(2,)).shape == (1, 2, 2)


def test_lists_follow_a_meta_input():
    y = F.conv1d(input=sd.ones((1, 5), device="meta"), weight=[[[1.0, 2.0]]], bias=[3.0])
    assert (y.shape, y.device) == ((1, 4), "meta")


X, W = (1, 4, 5, 5), (6, 4, 3, 3)


@pytest.mark.parametrize(
    ("name", "shapes", "keywords", "message"),
    [
        ("conv2d", [(1, 3, 5, 5), W], {}, r"\(6, 4, 3, 3\).* takes 4 channels.* has 3"),
        ("conv2d", [X, W], {"groups": 2}, "groups=2 takes 8 channels.* has 4"),
        ("conv2d", [X, (6, 1, 3, 3)], {"groups": 4}, "6 channels.* 4 groups"),
        ("conv2d", [X, W, (4,)], {}, r"bias must have shape \(6,\), not \(4,\)"),
        ("conv2d", [X, (6, 4, 7, 3)], {}, "spans 7 does not fit an axis of 5"),
        ("conv2d", [X, W], {"dilation": 3}, "spans 7"),
        ("conv2d", [(5, 5), W], {}, r"4 axes, or 3.* \(5, 5\)"),
        ("conv2d", [X, (6, 4, 3)], {}, r"weight must have 4 axes.* \(6, 4, 3\)"),
        ("conv2d", [X, (6, 4, 0, 3)], {}, "not empty"),
        ("conv2d", [X, W], {"stride": 0}, "stride"),
        ("conv2d", [X, W], {"stride": (1, 1, 1)}, "stride"),
        ("conv2d", [X, W], {"padding": -1}, "padding"),
        ("conv2d", [X, W], {"groups": 0}, "groups"),
        ("conv2d", [X, W], {"padding": "full"}, "'same' or 'valid', not 'full'"),
        ("conv2d", [X, W], {"padding": "same", "stride": 2}, "stride of 1, not 2"),
        ("conv2d", [X, W], {"padding": "same", "dilation": 2**60}, r"more than 2\*\*60"),
        ("conv_transpose2d", [X, W], {}, "takes 6 channels.* has 4"),
        ("conv_transpose2d", [X, (4, 2, 3, 3)], {"padding": "same"}, "integers, not 'same'"),
        ("conv_transpose2d", [X, (4, 2, 3, 3)], {"output_padding": 1}, "output_padding"),
        ("conv_transpose2d", [X, (4, 2, 3, 3)], {"padding": 4}, "no result"),
    ],
)
def test_errors_name_the_function_and_the_values(name, shapes, keywords, message):
    with pytest.raises(ValueError, match=f"^{name}: .*{message}"):
        getattr(F, name)(*map(sd.ones, shapes), **keywords)


def test_wrong_types():
    with pytest.raises(TypeError, match=r"^conv2d: not defined for complex"):
        F.conv2d(sd.ones(X, sd.complex64), sd.ones(W))
    for keywords in ({"stride": 1.0}, {"groups": (1,)}, {"padding": None}):
        with pytest.raises(TypeError, match=r"^conv2d: "):
            F.conv2d(sd.ones(X), sd.ones(W), **keywords)
