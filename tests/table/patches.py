import numpy as np

from support.arrays import DTYPES, HALVES, STORED, sample
from table import Case, Row


def taps(lengths, kernel_size, stride=1, dilation=1, padding=0):
    """The margins, and for each tap in row-major order, its slices of the padded image."""
    rank = len(lengths)
    sizes, strides, dilations = (np.broadcast_to(x, rank) for x in (kernel_size, stride, dilation))
    entries = [padding] * rank if isinstance(padding, int) else padding
    margins = np.array([np.broadcast_to(entry, 2) for entry in entries])
    starts = margins.sum(1) + lengths - (sizes - 1) * dilations
    firsts = (tap * dilations for tap in np.ndindex(*sizes))
    return margins, [(..., *map(slice, first, first + starts, strides)) for first in firsts]


def unfold(x, kernel_size, **window):
    rank = len(kernel_size) if np.ndim(kernel_size) else x.ndim - 2
    margins, slices = taps(x.shape[-rank:], kernel_size, **window)
    padded = np.pad(x, [(0, 0)] * (x.ndim - rank) + margins.tolist())
    stacked = np.stack([padded[tap] for tap in slices], -rank - 1)
    *batch, channels = x.shape[:-rank]
    return stacked.reshape(*batch, channels * len(slices), np.prod(stacked.shape[-rank:]))


def fold(x, output_size, kernel_size, **window):
    lengths = tuple(output_size) if np.ndim(output_size) else (output_size,) * 2
    margins, slices = taps(lengths, kernel_size, **window)
    planes = (*x.shape[:-2], x.shape[-2] // len(slices))
    sums = np.zeros((*planes, *margins.sum(1) + lengths), "f4" if x.dtype in HALVES else x.dtype)
    for number, tap in enumerate(slices):
        sums[tap] += x[..., number :: len(slices), :].reshape(sums[tap].shape)
    inside = map(slice, margins[:, 0], margins[:, 0] + lengths)
    return sums[(..., *inside)].astype(x.dtype)


# (batch and channels, spatial shape, kernel_size, keywords)
SMALL = [
    ((2, 3), (9,), 3, {}),
    ((3,), (70,), (4,), {"stride": 2, "dilation": 3, "padding": ((5, 0),)}),
    ((2, 2), (5, 6), 1, {}),
    ((2, 2), (6, 6), 2, {"stride": 2}),
    ((2,), (5, 7), (5, 7), {}),
    ((2, 1, 3), (7, 9), (2, 3), {"stride": (3, 1), "dilation": (2, 1), "padding": (1, (0, 2))}),
    ((1, 2), (4, 5, 6), (2, 1, 3), {"stride": (1, 2, 4), "padding": 1}),
    ((1, 1), (2, 3, 2, 3), 2, {"padding": 1, "dilation": 2}),
    ((1, 2), (1, 2), 3, {"padding": 5, "stride": 4}),
    ((0, 2), (4, 4), 2, {}),
    ((2, 0), (4, 4), 2, {}),
    ((2, 2), (0, 3), 2, {"padding": 1}),
]
LARGE = [
    ((3, 37), (7, 7), 3, {"padding": 1}),
    ((1, 2), (99, 101), (3, 4), {"stride": (1, 2), "padding": (2, (3, 1))}),
    ((2, 1), (3, 5003), (2, 3), {"dilation": (1, 700), "padding": 1}),
    ((2, 1), (90, 120), (8, 5), {"stride": (8, 11), "dilation": (1, 2), "padding": (3, 4)}),
    ((1, 1), (19, 23, 21), 2, {"stride": (2, 1, 1)}),
]
EVERY_LENGTH_OF_TAIL = ((2,), (3, 128), (2, 2), {})


def images(geometries, dtypes):
    for dtype in dtypes:
        yield EVERY_LENGTH_OF_TAIL, dtype
    for number, geometry in enumerate(geometries):
        yield geometry, np.dtype("f4")
        yield geometry, dtypes[number % len(dtypes)]


def values(rng, shape, dtype):
    if dtype in STORED:
        return sample(rng, shape, "i1").astype(dtype)
    return sample(rng, shape, dtype, -200, 200)


def unfold_cases(geometries, dtypes):
    def cases(rng):
        for (planes, lengths, size, window), dtype in images(geometries, dtypes):
            yield Case(values(rng, planes + lengths, dtype), size, **window)

    return cases


def fold_cases(geometries, dtypes):
    def cases(rng):
        for (planes, lengths, size, window), dtype in images(geometries, dtypes):
            shape = unfold(np.zeros(planes + lengths, bool), size, **window).shape
            yield Case(values(rng, shape, dtype), lengths, size, **window)

    return cases


WIDTHS = [np.dtype(name) for name in ("f2", "c16", "u1", "f8")]

ROWS = [
    Row("nn.unfold", unfold, unfold_cases(SMALL, DTYPES + STORED), unfold_cases(LARGE, WIDTHS)),
    Row("nn.fold", fold, fold_cases(SMALL, DTYPES), fold_cases(LARGE, WIDTHS)),
]
