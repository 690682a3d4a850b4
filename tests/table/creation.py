import numpy as np

import strida as sd
from support.arrays import DTYPES, STORED, sample
from table import Case, Row, listed, on_shape


def shapes(*rest):
    def cases(rng):
        for dtype in DTYPES + STORED:
            yield Case((3, 70), *rest, dtype)
        yield from (Case(shape, *rest) for shape in [(), 5, [2, 0], (2, 3, 4)])
        yield Case((3, 5), *rest, "f4", "F")

    return cases


def models(*rest):
    return on_shape((3, 4), rest, (*rest, "i2"), (*rest, None, "F"))


def filled(function):
    """An uninitialised result has only its layout to compare."""

    def call(*args, **kwargs):
        result = function(*args, **kwargs)
        result[...] = 1
        return result

    return call


def iota(shape, axis=0, dtype=np.int64):
    return np.indices(shape, dtype)[axis]


def joins(rng):
    for dtype in DTYPES + STORED:
        yield Case([sample(rng, (3, 4), dtype) for _ in range(3)], -1)
    a, b = sample(rng, (2, 3, 4), "f4"), sample(rng, (2, 3, 4), "i8")
    yield from (Case([a, b], axis) for axis in (0, 1, -2))
    yield from (Case((a,)), Case([a[:0], a[:0]]), Case([a] * 40, 1), Case(a))


def uneven_joins(rng):
    yield from joins(rng)
    yield Case([sample(rng, (2, n), "u1") for n in (1, 0, 70)], 1)
    yield Case([sample(rng, (2, 3), "f4"), sample(rng, (), "f8")], None)


def large_joins(rng):
    for axis in (0, 1):
        yield Case([sample(rng, (211, 307), "f4"), sample(rng, (211, 307), "f8")], axis)
    yield Case([sample(rng, (30000, 2), "f4")] * 3, 1)


def pads(rng):
    for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
        for shape, width in [
            (3, (1, 7)),
            (1, 3),
            ((3, 4), 2),
            ((2, 5, 1), [(9, 0), (4, 13), (1, 1)]),
        ]:
            yield Case(sample(rng, shape, "f4"), width, mode)
    for dtype in DTYPES:
        yield Case(sample(rng, (3, 4), dtype), [(1, 2)], constant_values=[(1, 0), (0, 1)])
    yield from (Case(sample(rng, (0, 2), "f8"), 1), Case(sample(rng, 3, "i1"), 0))


SPACINGS = [(0, 1), (2, -3, 7), (1, 2, 4, False), (1, 5, 1), (1, 5, 0), (0, 1j, 3)]

ROWS = [
    Row("zeros", np.zeros, shapes()),
    Row("ones", np.ones, shapes(), listed([((301, 259), "f4")])),
    Row("full", np.full, shapes(3)),
    Row("full", np.full, listed([(2, 2.5), (2, True), (2, 1j), ((2, 2), [1, 2]), (3, -0.0, "f4")])),
    Row("empty", np.ones, shapes(), function=filled(sd.empty)),
    Row("zeros_like", np.zeros_like, models()),
    Row("ones_like", np.ones_like, models()),
    Row("full_like", np.full_like, models(2.5)),
    Row("empty_like", np.ones_like, models(), function=filled(sd.empty_like)),
    Row("eye", np.eye, listed([(3,), (0,), (2, 5, 1), (5, 2, -4), (2, 2, 7), (3, 3, 0, "?")])),
    Row("identity", np.identity, listed([(1,), (4, "i1")])),
    Row(
        "arange",
        np.arange,
        listed([(5,), (0,), (7, 2), (9, -4, -3), (0, 1, 0.1), (1.5, 70), (0, 99, 1, "u1")]),
        listed([(200_000,), (0.5, 9e3, 0.125, "f4")]),
    ),
    Row("iota", iota, listed([((3, 4),), ((2, 3, 4), -2, "f4"), ((0, 2), 1)])),
    Row(
        "linspace", np.linspace, listed([*SPACINGS, ([0, 1], 9, 4), (-5, 5, 8, True, False, "i4")])
    ),
    Row("logspace", np.logspace, listed([*SPACINGS[:-1], (0, 9, 10, True, 2)]), ulp=2),
    Row(
        "frombuffer",
        np.frombuffer,
        listed([(bytes(range(16)), "u2"), (bytes(range(16)), "i4", 2, 3), (b"", "f4")]),
        on_meta=False,
    ),
    Row("concat", np.concatenate, uneven_joins, large_joins, takes_out=True),
    Row("stack", np.stack, joins, large_joins, takes_out=True),
    Row("pad", np.pad, pads, on_shape((211, 307), (5,), (3, "reflect"))),
]
