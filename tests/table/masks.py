import numpy as np

from support.arrays import DTYPES, STORED, extremes, sample
from table import Case, Row

SHAPES = [(0,), (1,), (63,), (64,), (200,), (5, 3), (3, 0), (4, 67), (2, 3, 1, 25), (2500, 2)]
LARGE = [(400_003,), (3, 70_001), (700, 301), (30_000, 2, 3)]
DENSITIES = (0.5, 0.01, 0.97, 0, 1)


def marks(rng, shape, density):
    return np.asarray(rng.random(shape) < density)


def sparse(rng):
    for number, dtype in enumerate(DTYPES):
        yield Case(extremes(dtype))
        for shape in SHAPES[number % 3 :: 3]:
            yield Case(sample(rng, shape, dtype) * marks(rng, shape, 0.4).astype(dtype))
    yield Case(np.array([0, 2, 255, 0, 128] * 30, "u1").view(bool))


def large_masks(rng):
    return (Case(marks(rng, *pair)) for pair in zip(LARGE, DENSITIES, strict=False))


def with_scalars(rng):
    yield from sparse(rng)
    yield from (Case(np.array(value)) for value in (0.0, 2))


def counted(rng):
    yield from with_scalars(rng)
    x = sample(rng, (4, 5, 6), "i2", -1, 1)
    for axis in (None, 0, -1, (0, 2), ()):
        yield Case(x, axis)
        yield Case(x, axis=axis, keepdims=True)


def masked(rng):
    for number, dtype in enumerate(DTYPES + STORED):
        for k, shape in enumerate(SHAPES[number % 2 :: 2]):
            yield sample(rng, shape, dtype), marks(rng, shape, DENSITIES[(number + k) % 3])
    for density in DENSITIES:
        yield sample(rng, 300, "f4"), marks(rng, 300, density)
    for shape, marked in [
        ((5, 70), (70,)),
        ((5, 70), (5, 1)),
        ((3,), (4, 3)),
        ((), ()),
        ((3,), ()),
    ]:
        yield sample(rng, shape, "f4"), marks(rng, marked, 0.7)


def large_masked(rng):
    for shape, density, dtype in zip(LARGE, DENSITIES, ("f4", "f8", "u1", "i2"), strict=False):
        yield sample(rng, shape, dtype), marks(rng, shape, density or 0.3)


def masked_select(x, mask):
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


def masked_fill(x, mask, value):
    return np.where(mask, np.asarray(value).astype(x.dtype), x)


def filled(rng):
    for x, mask in masked(rng):
        yield Case(x, mask, 1)
    yield Case(sample(rng, (3, 40), "f4"), marks(rng, (3, 40), 0.5), sample(rng, 40, "f8"))
    yield Case(sample(rng, 40, "f2"), marks(rng, 40, 0.5), -np.inf)


ROWS = [
    Row("nonzero", np.nonzero, sparse, large_masks, on_meta=False),
    Row("argwhere", np.argwhere, with_scalars, on_meta=False),
    Row("flatnonzero", np.flatnonzero, with_scalars, on_meta=False),
    Row("count_nonzero", np.count_nonzero, counted, large_masks),
    Row(
        "masked_select",
        masked_select,
        lambda rng: (Case(*pair) for pair in masked(rng)),
        lambda rng: (Case(*pair) for pair in large_masked(rng)),
        on_meta=False,
    ),
    Row("masked_fill", masked_fill, filled),
]
