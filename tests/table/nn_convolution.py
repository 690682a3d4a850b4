import itertools

import numpy as np

from support.arrays import FLOATS, HALVES, sample
from table import Case
from table.patches import taps
from table.products import F4, F8, case, on_magnitudes, product


def in_groups(x, axis, groups):
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def per_tap(x, matrices):
    """(N, G, C, *pixels) by (G, K, C)."""
    product = matrices @ x.reshape(*x.shape[:3], np.prod(x.shape[3:]))
    return product.reshape(len(x), product.shape[1] * product.shape[2], *x.shape[3:])


def with_bias(y, bias):
    return y if bias is None else y + bias.reshape(len(bias), *[1] * (y.ndim - 2))


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if x.ndim < weight.ndim:
        return conv(x[None], weight, bias, stride, padding, dilation, groups)[0]
    sizes = weight.shape[2:]
    if isinstance(padding, str):
        reaches = (np.array(sizes) - 1) * dilation * (padding == "same")
        padding = [(reach // 2, reach - reach // 2) for reach in reaches]
    margins, slices = taps(x.shape[2:], sizes, stride, dilation, padding)
    padded = in_groups(np.pad(x, [(0, 0), (0, 0), *margins]), 1, groups)
    weight = in_groups(weight, 0, groups)
    pairs = zip(slices, np.ndindex(sizes), strict=True)
    return with_bias(sum(per_tap(padded[at], weight[(..., *tap)]) for at, tap in pairs), bias)


def conv_transpose(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    if x.ndim < weight.ndim:
        arguments = (bias, stride, padding, output_padding, groups, dilation)
        return conv_transpose(x[None], weight, *arguments)[0]
    sizes = weight.shape[2:]
    whole = (np.array(x.shape[2:]) - 1) * stride + (np.array(sizes) - 1) * dilation + 1
    slices = taps(whole, sizes, stride, dilation)[1]
    margins = taps(whole, 1, padding=padding)[0]
    sums = np.zeros((len(x), weight.shape[1] * groups, *whole + output_padding), x.dtype)
    x, weight = in_groups(x, 1, groups), in_groups(weight, 0, groups)
    for at, tap in zip(slices, np.ndindex(sizes), strict=True):
        sums[at] += per_tap(x, weight[(..., *tap)].mT)
    inside = map(slice, margins[:, 0], sums.shape[2:] - margins[:, 1])
    return with_bias(sums[(..., *inside)], bias)


# (input, weight, perhaps a bias, keywords)
SMALL = {
    "conv1d": [
        ((2, 3, 9), (4, 3, 3), (4,), {}),
        ((3, 70), (2, 3, 4), {"stride": 2, "dilation": 3, "padding": [(5, 0)]}),
        ((2, 4, 11), (6, 2, 4), (6,), {"padding": "same", "dilation": 3, "groups": 2}),
        ((1, 2, 230), (1, 2, 200), {"padding": "valid"}),
        ((2, 2, 0), (3, 2, 2), (3,), {"padding": 1}),
    ],
    "conv2d": [
        ((2, 3, 5, 6), (4, 3, 3, 3), (4,), {"padding": 1}),
        ((2, 5, 4, 7), (9, 5, 1, 1), (9,), {}),
        ((2, 7, 9), (3, 2, 2, 3), {"stride": (3, 2), "dilation": (2, 1), "padding": (1, (0, 2))}),
        ((1, 4, 5, 5), (6, 2, 1, 1), {"stride": 2, "groups": 2}),
        ((2, 2, 4, 4), (4, 1, 2, 2), (4,), {"padding": "same", "groups": 2}),
        ((1, 2, 1, 2), (2, 2, 3, 3), {"padding": 5, "stride": 4}),
        ((3, 2, 5, 5), (3, 2, 5, 5), (3,), {}),
        ((1, 2, 15, 25), (3, 2, 5, 5), {"stride": 5}),
        ((1, 2, 8, 7), (3, 2, 1, 7), {"stride": (3, 2)}),
        ((0, 2, 4, 4), (3, 2, 2, 2), (3,), {}),
        ((2, 0, 4, 4), (3, 0, 2, 2), (3,), {}),
        ((2, 2, 4, 4), (0, 2, 2, 2), {}),
    ],
    "conv3d": [
        ((2, 2, 4, 5, 6), (3, 2, 2, 1, 3), (3,), {"stride": (1, 2, 4), "padding": 1}),
        ((2, 3, 4, 3), (4, 1, 3, 3, 3), {"padding": "same", "groups": 2}),
        ((1, 3, 4, 3, 2), (2, 3, 3, 1, 1), {"dilation": 2, "padding": (2, 0, 0)}),
    ],
    "conv_transpose1d": [
        ((2, 3, 9), (3, 4, 3), (4,), {}),
        ((4, 20), (4, 3, 4), (6,), {"stride": 6, "dilation": 4, "padding": [(5, 0)], "groups": 2}),
        ((2, 2, 5), (2, 3, 2), {"dilation": 3, "output_padding": 2}),
    ],
    "conv_transpose2d": [
        ((2, 3, 4, 5), (3, 2, 4, 4), (2,), {"stride": 2, "padding": 1}),
        ((3, 3, 4), (3, 5, 3, 3), {"stride": 2, "padding": 1, "output_padding": (1, 0)}),
        ((2, 4, 3, 3), (4, 2, 1, 2), (4,), {"stride": (2, 3), "groups": 2}),
        ((1, 2, 5, 4), (2, 1, 3, 2), {"dilation": (2, 1), "padding": (3, (0, 2)), "groups": 2}),
        ((3, 4, 1, 1), (4, 2, 4, 4), (2,), {}),
        ((2, 0, 2, 2), (0, 3, 2, 2), (3,), {"stride": 2}),
    ],
}
LARGE = {
    "conv1d": [
        ((2, 20, 3500), (11, 20, 9), (11,), {"dilation": 50, "padding": 3}),
        ((1, 2, 4000), (5, 2, 450), {"stride": 7}),
    ],
    "conv2d": [
        ((3, 37, 7, 7), (270, 37, 3, 3), (270,), {"padding": 1, "stride": 2}),
        ((2, 170, 21, 23), (19, 170, 1, 1), (19,), {}),
        ((1, 3, 120, 131), (10, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((5, 70, 14, 15), (150, 70, 3, 3), (150,), {"padding": 1}),
        ((1, 64, 9, 250), (62, 32, 3, 3), {"padding": ((1, 0), (0, 2)), "groups": 2}),
    ],
    "conv3d": [((2, 6, 11, 13, 15), (8, 3, 3, 3, 3), (8,), {"padding": 1, "groups": 2})],
    "conv_transpose1d": [((2, 24, 3300), (24, 7, 8), (7,), {"stride": 4, "padding": 2})],
    "conv_transpose2d": [
        ((3, 45, 14, 15), (45, 21, 4, 4), (21,), {"stride": 2, "padding": 1}),
        ((2, 150, 7, 7), (150, 40, 1, 1), {"stride": 2}),
        ((3, 45, 20, 23), (45, 70, 3, 3), (70,), {"padding": (0, 2)}),
    ],
}
MIXED = [(F4, HALVES[1], HALVES[0]), (HALVES[0], F4, F4), (F4, F8, F4), ("i2", F4, "u1")]


def cases(geometries):
    def each(rng):
        for dtype, (*shapes, keywords) in itertools.product(FLOATS, geometries):
            yield case(rng, dtype, *shapes, **keywords)
        *shapes, keywords = geometries[0]
        for dtypes in MIXED:
            yield Case(*map(sample, [rng] * 3, shapes, dtypes), **keywords)

    return each


def large_cases(geometries):
    def each(rng):
        for (*shapes, keywords), other in zip(geometries, itertools.cycle((HALVES[1], F8))):
            yield case(rng, F4, *shapes, **keywords)
            yield case(rng, other, *shapes, **keywords)

    return each


def scale_of(function):
    """Winograd's method, which takes 3x3 taps on many channels, rounds up to four times as much."""

    def in_singles(*arrays, **keywords):
        return function(*(array.astype("f4") for array in arrays), **keywords)

    def scale(x, weight, *bias, **keywords):
        is_tiled = weight.shape[2:] == (3, 3) and min(weight.shape[:2]) >= 16
        factor = 4 if is_tiled and "stride" not in keywords else 1
        return factor * on_magnitudes(in_singles)(x, weight, *bias, **keywords)

    return scale


def row(name):
    function = conv_transpose if "transpose" in name else conv
    small, large = cases(SMALL[name]), large_cases(LARGE[name])
    return product(f"nn.{name}", function, small, large, scale=scale_of(function))


ROWS = [row(name) for name in SMALL]
