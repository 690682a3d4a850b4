"""The three products of depthwise convolution."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from support.arrays import bits, sample
from support.machine import ISAS, using_isa, using_threads
from support.pytorch import assert_agrees
from support.views import KINDS, Guarded
from table.patches import taps


def our_products(x, w, g, **window):
    conv = getattr(sd.nn, f"conv{x.ndim - 2}d")
    y, pullback = sd.vjp(lambda x, w: conv(x, w, groups=x.shape[1], **window), x, w)
    return y, *pullback(g)


def plain_products(x, w, g, **window):
    """The result and both gradients, tap by tap."""
    margins, slices = taps(x.shape[2:], w.shape[2:], **window)
    padded = np.pad(np.repeat(x, len(w) // x.shape[1], 1), [(0, 0), (0, 0), *margins])
    y, dx, dw = np.zeros_like(g), np.zeros_like(padded), np.zeros_like(w)
    with np.errstate(invalid="ignore"):
        for at, tap in zip(slices, np.ndindex(w.shape[2:]), strict=True):
            weight = w[(..., *tap)].reshape(-1, *[1] * len(tap))
            y += padded[at] * weight
            dx[at] += g * weight
            dw[(slice(None), 0, *tap)] = (padded[at] * g).sum((0, *range(2, g.ndim)))
        dx = dx[(..., *map(slice, margins[:, 0], margins[:, 0] + x.shape[2:]))]
        return y, dx.reshape(*x.shape[:2], -1, *x.shape[2:]).sum(2), dw


def operand_shapes(image, multiplier, sizes, **window):
    margins, slices = taps(image[2:], sizes, **window)
    counts = np.broadcast_to(0, margins.sum(1) + image[2:])[slices[0]].shape
    return image, (image[1] * multiplier, 1, *sizes), (image[0], image[1] * multiplier, *counts)


def whole_numbers(rng, shapes):
    """Small ones, whose sums are exact in any order."""
    return [rng.integers(-3, 4, shape).astype("f8") for shape in shapes]


def laid_out(array, kind):
    if kind != "channels-last":
        return Guarded(array, kind).tensor
    return sd.moveaxis(sd.asarray(np.moveaxis(array, 1, -1).copy()), -1, 1)


def assert_exact(arrays, dtype="f4", kinds=("dense",) * 3, **window):
    tensors = [laid_out(a.astype(dtype), kind) for a, kind in zip(arrays, kinds, strict=True)]
    expected = plain_products(*arrays, **window)
    for ours, plain in zip(our_products(*tensors, **window), expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), plain.astype(dtype), strict=True)


@st.composite
def geometries(draw, even_padding=False):
    """An image's shape, a multiplier, a kernel's shape, and the other arguments of a window."""
    rank = draw(st.integers(1, 2))

    def each(*values):
        return tuple(draw(st.sampled_from(values)) for _ in range(rank))

    sizes, dilation, before = each(1, 2, 3, 3, 4, 5, 7), each(1, 1, 2, 3), each(0, 1, 3, 20)
    padding = before if even_padding else tuple(zip(before, each(0, 1, 2), strict=True))
    extra = each(0, 1, 4, 6, 13, 16, 50 if rank == 2 else 900)
    lengths = np.maximum((np.array(sizes) - 1) * dilation + 1 - before, 1) + extra
    planes = draw(st.sampled_from([(1, 1), (1, 3), (3, 2), (1, 16), (2, 17), (1, 35)]))
    window = {"stride": each(1, 1, 2, 3), "dilation": dilation, "padding": padding}
    return (*planes, *lengths.tolist()), draw(st.sampled_from([1, 1, 2, 3])), sizes, window


@settings(max_examples=settings().max_examples // 3)
@given(geometries(), st.sampled_from(["f4", "f4", "f8", "f2"]), st.sampled_from(ISAS), st.data())
def test_any_window_and_view_with_an_infinity_anywhere(geometry, dtype, isa, data):
    *form, window = geometry
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    arrays = whole_numbers(rng, operand_shapes(*form, **window))
    if (which := rng.integers(6)) < 3:
        arrays[which].flat[rng.choice([0, -1, rng.integers(arrays[which].size)])] = np.inf
    kinds = [data.draw(st.sampled_from(["dense", "channels-last", *KINDS])) for _ in arrays]
    with using_isa(isa):
        assert_exact(arrays, dtype, kinds, **window)


@pytest.mark.reference
@settings(max_examples=settings().max_examples // 4)
@given(geometries(even_padding=True), st.sampled_from(["f4", "f8"]), st.booleans())
def test_values_and_gradients_agree_with_pytorch(geometry, dtype, transposed):
    import torch

    *form, window = geometry
    x, w, y = operand_shapes(*form, **window)
    name, groups = f"conv{'_transpose' * transposed}{len(x) - 2}d", x[1]
    if transposed:
        window = {**window, "padding": tuple(int(n > 2) for n in y[2:])}
    shapes = (y, w, x[1:2]) if transposed else (x, w, y[1:2])
    assert_agrees(
        lambda *xs: getattr(sd.nn, name)(*xs, groups=groups, **window),
        lambda *xs: getattr(torch.nn.functional, name)(*xs, groups=groups, **window),
        *(sample(np.random.default_rng(0), shape, dtype, -1, 1) for shape in shapes),
    )


LARGE = [
    ((39, 70, 14, 14), 1, (3, 3), {"padding": 1}),  # fetched ahead
    ((3, 40, 70, 70), 1, (5, 4), {"padding": 2, "stride": 2}),
    ((1, 2, 70, 500), 1, (3, 3), {"padding": 1}),  # cut along both axes
    ((2, 3, 20_000), 2, (5,), {"dilation": 40}),
    ((1, 3, 36, 40), 1, (13, 13), {"padding": 6}),  # several bursts of taps
]


@pytest.mark.parametrize("geometry", LARGE, ids=lambda geometry: str(geometry[0]))
@pytest.mark.parametrize("kind", ["dense", "channels-last"])
def test_large_products_are_right_with_the_same_bits_everywhere(rng, geometry, kind):
    *form, window = geometry
    shapes = operand_shapes(*form, **window)
    assert_exact(whole_numbers(rng, shapes), kinds=[kind] * 3, **window)
    arrays = [rng.random(shape, "f4") for shape in shapes]
    arrays[1].flat[0] = np.inf  # which takes the lanes beside it down another path
    tensors, seen = [laid_out(array, kind) for array in arrays], {}
    for isa, threads in itertools.product(ISAS, (1, 5)):
        with using_isa(isa), using_threads(threads):
            found = [bits(sd.nan_to_num(x)) for x in our_products(*tensors, **window)]
        assert seen.setdefault(isa == "generic", found) == found, (isa, threads)


@pytest.mark.parametrize(
    ("image", "sizes", "window"),
    [
        ((1, 2, 1100), (1024,), {}),
        ((1, 2, 1100), (1025,), {}),
        ((1, 2, 40, 40), (32, 32), {"stride": 8}),
        ((1, 2, 50, 50), (3, 3), {"stride": 16}),
        ((1, 2, 50, 50), (3, 3), {"stride": (16, 17)}),
        ((1, 2, 120, 130), (3, 3), {"dilation": 53}),
        ((1, 2, 120, 130), (3, 3), {"dilation": 54}),
        ((1, 2, 13_000, 1), (2, 1), {"dilation": 3000}),
        ((1, 2, 13_000), (2,), {"dilation": 12_284}),
    ],
)
def test_windows_on_both_sides_of_the_limits(rng, image, sizes, window):
    assert_exact(whole_numbers(rng, operand_shapes(image, 1, sizes, **window)), **window)


@pytest.mark.parametrize("shape", [(1, 2, 1_000_000), (30_000, 2, 4), (1000, 256, 4)])
def test_a_long_sum_of_equal_terms_does_not_drift(shape):
    x, w = sd.full((), 0.1, sd.float32).expand(*shape), sd.ones((shape[1], 1, 1), sd.float32)
    dw = our_products(x, w, sd.ones((), sd.float32).expand(*shape))[2]
    np.testing.assert_allclose(dw.numpy(), 0.1 * shape[0] * shape[2], rtol=2e-6)


def test_memory_is_the_result_and_bounded_scratch():
    x, w = sd.ones((1, 4, 700, 700), sd.bfloat16).mT, sd.ones((4, 1, 7, 7), sd.bfloat16)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    with using_threads(2):
        y = sd.nn.conv2d(x, w, padding=3, groups=4)
    assert sd.memory_stats()["peak"] - before < y.nbytes + (1 << 20)
