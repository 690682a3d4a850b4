import numpy as np

import strida as sd
from support.arrays import DTYPES, STORED, extremes, sample
from table import Case, Row, listed, on_shape


def meshes(rng):
    x, y, z = sample(rng, 3, "f4"), sample(rng, 4, "i2"), sample(rng, (2, 1), "c8")
    for vectors in [(x,), (x, y), (x, y, z), (x, x[:0]), (x, 5)]:
        for options in ({}, {"indexing": "ij"}, {"sparse": True}, {"copy": False}):
            yield Case(*vectors, **options)
    yield from (Case(sample(rng, 3, dtype), y) for dtype in STORED)


def triangles(rng):
    for shape in [(4, 4), (3, 70), (70, 3), (2, 3, 4, 5), (0, 3), (3, 0), (0, 0), (1, 1), (4,)]:
        yield from (Case(sample(rng, shape, "f4"), k) for k in (0, 1, -1, 3, -4, 99, -99))
    yield from (Case(sample(rng, (5, 6), dtype)) for dtype in DTYPES + STORED)
    yield Case(np.tile(extremes("f8"), (25, 1)), k=2)


def diagonals(rng):
    for shape in [(3,), (0,), (3, 5), (2, 0)]:
        yield from (Case(sample(rng, shape, "i2"), k) for k in (0, 2, -1, 7))
    yield from (Case(sample(rng, 3, dtype)) for dtype in DTYPES + STORED)


def fill_diagonal(x, *args, **kwargs):
    x = x.copy("K")
    (sd if isinstance(x, sd.Tensor) else np).fill_diagonal(x, *args, **kwargs)
    return x


def fillings(rng):
    for shape in [(3, 3), (2, 5), (8, 3), (4, 1), (3, 3, 3), (0, 2), (2, 0)]:
        for value in (9, 2.5, [7, 8], sample(rng, (3, 3), "f8"), []):
            yield from (Case(sample(rng, shape, "i4"), value, wrap) for wrap in (False, True))
    yield from (Case(sample(rng, (3, 3), dtype), 1) for dtype in DTYPES + STORED)


def crossed(rng):
    yield from (Case(np.array([2, 0]), np.array([1], "u1"), [3, 3, 1]), Case(np.arange(2), []))
    yield Case(np.arange(2), [True, False, True])


def mgrid_of(library):
    return lambda key: library.mgrid[key]


S = np.s_
GRIDS = [
    *(S[0:5], S[:4], S[5:0:-2], S[0:1:0.3], S[-1:1:5j], S[2:3:1j], S[0:1:0j], S[3:1]),
    *(S[0:3, 1:5], S[:2, 9:0:-4, 1:2], S[0:1:0.3, 0:2], S[-2:2:7j, 0:3], S[0:0, 0:2], S[0:3,]),
]
TRIANGLES = [
    (n, k, m) for n, m in [(4, None), (3, 70), (70, 3), (0, 2), (2, 0)] for k in (0, 1, -2, 5, -80)
]
DIMENSIONS = [((2, 3),), ([4], "f4"), ((),), ((2, 0, 3), "u1"), ((2, 3, 4), int, True)]

ROWS = [
    Row("meshgrid", np.meshgrid, meshes),
    Row("ix_", np.ix_, crossed),
    Row("indices", np.indices, listed(DIMENSIONS), listed([((300, 401),)])),
    Row("mgrid", mgrid_of(np), listed(list(zip(GRIDS))), function=mgrid_of(sd), on_meta=False),
    Row("tril", np.tril, triangles, on_shape((301, 259), (-3,)), signed_zeros=True),
    Row("triu", np.triu, triangles, signed_zeros=True),
    Row("tril_indices", np.tril_indices, listed(TRIANGLES), listed([(700,)])),
    Row("triu_indices", np.triu_indices, listed(TRIANGLES)),
    Row("diag", np.diag, diagonals),
    Row("fill_diagonal", fill_diagonal, fillings, function=fill_diagonal),
]
