import numpy as np

from support import streams
from support.arrays import FLOATS, extremes, is_inexact, sample
from table import Case, Row


def kept(key, shape, p):
    """Where a fraction of 72 bits is at least `p`."""
    count, (first, rest) = int(np.prod(shape)), divmod(int(p * 2**72), 2**64)
    leading = streams.words(key, count, 1).astype(int)
    further = streams.words(streams.substream(key, 1), count, 8)
    return ((leading > first) | (leading == first) & (further >= rest)).reshape(shape)


def dropout(x, p=0.5, training=True, *, seed, return_mask=False):
    mask = kept(streams.draw_key(seed), x.shape, p if training else 0)
    if training and p:
        dtype = x.dtype if is_inexact(x.dtype) else np.dtype(float)
        work = streams.work_dtype(dtype)
        x = np.where(mask, x.astype(work) * work.type(1 / np.float64(1 - p)), 0).astype(dtype)
    return (x, mask) if return_mask else x


def cases(rng):
    for dtype in [*FLOATS, np.dtype("i2")]:
        yield Case(extremes(dtype), 0.3, seed=1)
        yield Case(sample(rng, (3, 5, 23), dtype), seed=2, return_mask=True)
    for shape in ((), 0, 1, 15, 65, (2, 0, 3), (7, 70), 4097):
        yield Case(sample(rng, shape, "f4"), 0.1, seed=3, return_mask=True)
    for p in (0, 1, 0.001, 0.999):
        yield Case(sample(rng, (9, 2), "f8"), p, seed=4, return_mask=True)
    yield Case(sample(rng, 9, "f4"), 0.5, False, seed=5, return_mask=True)


def large(rng):
    for dtype, p in zip(FLOATS[1:], (0.25, 0.1, 0.002), strict=True):
        yield Case(sample(rng, (211, 157), dtype), p, seed=6, return_mask=True)


ROWS = [Row("nn.dropout", dropout, cases, large, is_random=True)]
