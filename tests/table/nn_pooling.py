import numpy as np

from support.arrays import FLOATS, REALS, sample
from table import Case, Row


def sliding(lengths, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    """For each axis and window: the places of its inputs, and how many it has with the padding."""
    arguments = kernel_size, kernel_size if stride is None else stride, padding, dilation
    axes = []
    for n, size, step, margin, gap in np.broadcast(lengths, *arguments):
        last = n + margin - (size - 1) * gap - 1
        stop = min(last + step, n) if ceil_mode else last + 1
        windows = (start + gap * np.arange(size) for start in range(-margin, stop, step))
        axes.append([(w[(w >= 0) & (w < n)], np.sum(w < n + margin)) for w in windows])
    return axes


def fitted(lengths, output_size):
    counts = output_size if np.ndim(output_size) else [output_size] * len(lengths)
    axes = []
    for n, count in zip(lengths, counts, strict=True):
        count = n if count is None else count
        windows = (np.arange(i * n // count, -(-(i + 1) * n // count)) for i in range(count))
        axes.append([(w, len(w)) for w in windows])
    return axes


def maxima(x, axes, return_indices):
    """Short windows repeat their last input, so that all can be gathered at once."""
    rank, places = len(axes), np.zeros((), int)
    planes, counts = x.shape[:-rank], tuple(map(len, axes))
    for axis, (n, windows) in enumerate(zip(x.shape[-rank:], axes, strict=True)):
        longest = max((len(w) for w, _ in windows), default=1)
        taps = np.array([w[np.minimum(np.arange(longest), len(w) - 1)] for w, _ in windows], int)
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = len(windows), longest
        places = places * n + taps.reshape(shape)
    places = places.reshape(np.prod(counts), np.prod(places.shape[rank:]))
    flat = x.reshape(*planes, np.prod(x.shape[-rank:]))
    indices = places[np.arange(len(places)), flat[..., places].argmax(-1)]
    values = np.take_along_axis(flat, indices, -1).reshape(planes + counts)
    return (values, indices.reshape(values.shape)) if return_indices else values


def means(x, axes, with_padding=True, divisor=None):
    sums = x.astype(np.longdouble)
    for axis, windows in enumerate(axes, -len(axes)):
        sums = np.moveaxis(sums, axis, 0)
        parts = [
            sums[w].sum(0) / (1 if divisor else padded if with_padding else len(w))
            for w, padded in windows
        ]
        sums = np.moveaxis(np.array(parts).reshape(len(parts), *sums.shape[1:]), 0, axis)
    return (sums / (divisor or 1)).astype("f8").astype(x.dtype if x.dtype in FLOATS else "f8")


def max_pool(rank):
    def reference(x, *args, return_indices=False, **window):
        return maxima(x, sliding(x.shape[-rank:], *args, **window), return_indices)

    return reference


def avg_pool(rank):
    def reference(x, *args, count_include_pad=True, divisor_override=None, **window):
        axes = sliding(x.shape[-rank:], *args, **window)
        return means(x, axes, count_include_pad, divisor_override)

    return reference


def adaptive_max_pool(rank):
    return lambda x, size, return_indices=False: maxima(
        x, fitted(x.shape[-rank:], size), return_indices
    )


def adaptive_avg_pool(rank):
    return lambda x, size: means(x, fitted(x.shape[-rank:], size))


# By rank: (shape, positional arguments, keywords). The large ones reach each way to cut tiles.
CEIL = {"ceil_mode": True}
SLIDING = {
    1: [
        ((2, 3, 9), (2,), {}),
        ((1, 70), (5, 3, 2), CEIL),
        ((20, 11), (3, 1, 1), {}),
        ((0, 2, 4), (2,), {}),
    ],
    2: [
        ((2, 3, 8, 8), (2,), {}),
        ((1, 2, 9, 21), (3, 2, 1), {}),
        ((17, 5, 4), ((3, 2), (2, 1), (1, 0)), CEIL),
        ((1, 2, 3, 3), (1,), {}),
        ((1, 2, 7, 6), ((1, 4), (1, 3), (0, 2)), CEIL),
        ((2, 3, 4, 5), ((4, 5),), {}),
        ((2, 0, 4, 4), (2,), {}),
    ],
    3: [
        ((1, 2, 4, 5, 6), (2,), CEIL),
        ((3, 5, 4, 7), ((3, 1, 2), (1, 2, 2), (1, 0, 1)), {}),
    ],
}
LARGE_SLIDING = {
    1: [
        ((1, 1, 5001), (3, 7, 1), CEIL),
        ((1, 2, 2500), (4, 1, 2), {}),
        ((1, 5, 4500), (4100, 150, 30), {}),
    ],
    2: [
        ((1, 19, 45, 50), (3, 2, 1), {}),
        ((5, 70, 7, 6), (2,), CEIL),
        ((1, 1, 5, 4500), ((2, 5), (1, 9), (1, 2)), CEIL),
    ],
    3: [((1, 17, 7, 10, 19), (3, 2, 1), CEIL)],
}
FITTED = {
    1: [((2, 3, 10), (4,), {}), ((18, 5), (7,), {}), ((2, 2, 9), (1,), {})],
    2: [
        ((2, 3, 7, 7), (1,), {}),
        ((1, 2, 8, 6), ((4, 3),), {}),
        ((3, 7, 19), ((3, None),), {}),
        ((1, 17, 3, 5), ((5, 2),), {}),
        ((1, 2, 3, 3), ((0, 2),), {}),
    ],
}
LARGE_FITTED = {
    1: [((1, 2, 9000), (3,), {})],
    2: [((1, 2, 150, 410), ((1, 2),), {}), ((3, 70, 13, 13), (6,), {}), ((2, 300, 7, 7), (1,), {})],
}

MAX_OPTIONS = [{}, {"return_indices": True}, {"dilation": 2, "return_indices": True}]
AVG_OPTIONS = [{}, {"count_include_pad": False}, {"divisor_override": 7}]


def cases(geometries, options, dtypes, always=()):
    """Every geometry with every option. The dtypes take turns, beside those `always` there."""

    def make(rng):
        turn = 0
        for shape, args, keywords in geometries:
            for option in options:
                if "dilation" in option and np.any(2 * np.array(args[0]) > shape[-1]):
                    continue
                turn += 1
                for dtype in (*always, dtypes[turn % len(dtypes)]):
                    yield Case(sample(rng, shape, dtype), *args, **keywords, **option)

    return make


def rows(name, reference, small, large, options, dtypes, **accuracy):
    for rank, geometries in small.items():
        own = [option for option in options if rank > 1 or "divisor_override" not in option]
        yield Row(
            f"nn.{name}{rank}d",
            reference(rank),
            cases(geometries, own, dtypes, ["f4"]),
            cases(large[rank], own[:2], ["f2", "f4", "f8", "f4", "i8"]),
            **accuracy,
        )


SUMMED = [np.dtype("i2"), *FLOATS]
ROUNDED = {"ulp": 3, "scale": lambda x, *args, **keywords: 4.0}

ROWS = [
    *rows("max_pool", max_pool, SLIDING, LARGE_SLIDING, MAX_OPTIONS, REALS),
    *rows("avg_pool", avg_pool, SLIDING, LARGE_SLIDING, AVG_OPTIONS, SUMMED, **ROUNDED),
    *rows("adaptive_max_pool", adaptive_max_pool, FITTED, LARGE_FITTED, MAX_OPTIONS[:2], REALS),
    *rows("adaptive_avg_pool", adaptive_avg_pool, FITTED, LARGE_FITTED, [{}], SUMMED, **ROUNDED),
]
