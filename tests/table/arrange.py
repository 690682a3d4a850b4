import numpy as np

from support.arrays import DTYPES, STORED, sample
from table import Case, Row, on_shape

RANKS = [(), (4,), (0,), (3, 4), (2, 3, 4), (2, 1, 3, 2)]


def with_every_dtype(cases, *args):
    """`cases`, and then one call on a matrix of each dtype."""

    def extended(rng):
        yield from cases(rng)
        yield from (Case(sample(rng, (4, 6), dtype), *args) for dtype in DTYPES + STORED)

    return extended


def rolls(rng):
    shifts = [(1,), (-70,), (0,), ((1, 2),), (2, 0), (-1, -1), (5, 2), (10**30, 1), ((), ())]
    pairs = [(1, (0, 2)), ((1, 2, 3), (0, 1, 2)), ([1, 2], [1, 1]), ((1, 2), 0), ((1,), (0, 1))]
    yield from on_shape((3, 4, 5), *shifts, *pairs)(rng)
    yield from on_shape((3, 4), (np.array(-5),), (np.array([1, 7], "u1"), (0, 1)))(rng)
    yield from on_shape((), (1,))(rng)
    yield from on_shape((2, 0), (1,), (1, 0), (1, 1))(rng)


def tiles(rng):
    for shape in RANKS:
        for counts in (2, (), 1, (2, 1), (1, 0), [3, 1, 2]):
            yield Case(sample(rng, shape, "f4"), counts)
    yield Case(sample(rng, 3, "u1"), reps=(2, 50))


def unstacked(rng):
    yield from (Case(sample(rng, (2, 3, 4), "f4"), axis=axis) for axis in (0, 1, -1))
    yield from (Case(sample(rng, shape, "i2")) for shape in [(3,), (0, 2), (2, 0)])


def each_rank(rng):
    yield from (Case(sample(rng, shape, "f4")) for shape in RANKS)
    yield Case(*[sample(rng, shape, "i2") for shape in RANKS])


def stacks(rng):
    for shape in RANKS:
        yield Case([sample(rng, shape, dtype) for dtype in ("f4", "i2", "u1")])
        yield Case((sample(rng, shape, "c8"),))
    yield from (Case(sample(rng, (3, 4), "f8")), Case([sample(rng, 1, "f4"), 2]))
    yield from (Case([sample(rng, (2, 3), dtype)] * 2) for dtype in STORED)


def stacks_and(*shapes, **options):
    def cases(rng):
        yield from stacks(rng)
        yield Case([sample(rng, shape, "f8") for shape in shapes], **options)

    return cases


def appended(rng):
    x = sample(rng, (2, 3), "f4")
    yield from (Case(x, 1.5), Case(x, [[1, 2]]), Case(x, []), Case(x, sample(rng, (), "i1")))
    yield from (Case(x, sample(rng, (4, 3), "i2"), 0), Case(x, [[1], [2]], axis=-1))
    yield from (Case(*[sample(rng, 3, dtype)] * 2) for dtype in STORED)


def inserted(rng):
    x, row = sample(rng, (3, 4), "f4"), sample(rng, 4, "f8")
    places = [0, 12, -1, -12, [5], [], [2, 2, 0], [-1, 12, 11], slice(1, 9, 3), slice(None, 8, -2)]
    yield from (Case(x, place, 7) for place in places)
    yield from (Case(x, 2, row), Case(x, [2], row), Case(x, [3, 1, 3, -9], row), Case(x, 2, []))
    yield from (Case(x, 1, row, 0), Case(x, [1, 0], row, 0), Case(x, 3, [row, row], 0))
    yield from (Case(x, 1, row[:3], 1), Case(x, [1], row[:3], 1), Case(x, [1], [[1], [2], [3]], -1))
    yield from (Case(x, np.array(2), row, 0), Case(x, np.array([4, 0, -1], "i1"), row[:3], 1))
    yield Case(sample(rng, (2, 3, 4), "i2"), 1, sample(rng, (2, 4), "i2")[:, None], 1)
    yield from (Case(sample(rng, 3, "i4"), 1, 2.7), Case(sample(rng, 0, "i4"), [0, 0], [1, 2]))
    for dtype in DTYPES + STORED:
        yield from (Case(sample(rng, 5, dtype), place, 1) for place in (2, [4, 1]))


def large_inserted(rng):
    yield Case(sample(rng, 300_000, "i2"), [-1, 70, 300_000, 70, 0], [11, 12, 13, 14, 15])
    yield Case(sample(rng, 200_000, "f4"), rng.integers(-999, 999, 5000), sample(rng, 5000, "f4"))


def deleted(rng):
    runs = [slice(2, 4), slice(4, 2), slice(None), slice(None, 1, -1), slice(3, 4, 9)]
    others = [0, -1, [2], [], [1, 1, -2], [[0, 1], [3, 3]], slice(1, None, 2), slice(None, 0, -3)]
    for axis in (None, 0, -1):
        yield from (Case(sample(rng, (5, 6), "f4"), obj, axis) for obj in runs + others)
    yield Case(sample(rng, (3, 2), "i2"), [True, False, True], 0)
    yield from (Case(sample(rng, 4, "i2"), np.array(2, "u1")), Case(sample(rng, (), "i2"), 0))


CUTS = [(1,), (2, 1), (12, -1), (4, 1), ([2, 3],), ([], 1), ([7, 2, -1, 40], 1), (range(1, 4),)]

ROWS = [
    Row("roll", np.roll, with_every_dtype(rolls, (1, 2), (0, 1))),
    Row("tile", np.tile, with_every_dtype(tiles, (2, 3)), on_shape((300, 3), ((70, 2),))),
    Row("unstack", np.unstack, with_every_dtype(unstacked)),
    Row("split", np.split, with_every_dtype(on_shape((5, 12), *CUTS, (5.0,)), 2)),
    Row("array_split", np.array_split, on_shape((5, 12), *CUTS, (3,), (20,), (7, 1), (8, 1))),
    Row("atleast_1d", np.atleast_1d, each_rank),
    Row("atleast_2d", np.atleast_2d, each_rank),
    Row("atleast_3d", np.atleast_3d, each_rank),
    Row("hstack", np.hstack, stacks_and((), (3,), dtype="i2", casting="unsafe")),
    Row("vstack", np.vstack, stacks_and((3,), (2, 3), dtype="f4")),
    Row("dstack", np.dstack, stacks_and((2, 3), (2, 3, 4))),
    Row("column_stack", np.column_stack, stacks_and((3,), (3, 2))),
    Row("append", np.append, appended),
    Row("insert", np.insert, inserted, large_inserted),
    Row("delete", np.delete, with_every_dtype(deleted, [0, 2], 1)),
]
