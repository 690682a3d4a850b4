import itertools

import numpy as np

from support.arrays import FLOATS, HALVES, sample
from table import Case
from table.products import F4, F8, case, product


def linear(x, weight, bias=None):
    return x @ weight.T if bias is None else x @ weight.T + bias


SHAPES = [
    ((4, 4), (4, 4), (4,)),
    ((7,), (5, 7), (5,)),
    ((2, 3, 9), (17, 9)),
    ((2, 21, 50), (83, 50), (83,)),
    ((2, 130), (45, 130), (45,)),
    ((3, 2, 6), (6,), ()),
    ((6,), (6,)),
    ((2, 3, 5), (4, 5), (2, 1, 4)),
    ((40, 33), (50, 33), (40, 1)),
    ((2, 0), (3, 0), (3,)),
    ((2, 0, 3), (2, 3), (2,)),
    ((2, 3), (0, 3), (0,)),
]


def cases(rng):
    for dtype, shapes in itertools.product(FLOATS, SHAPES):
        yield case(rng, dtype, *shapes)
    for dtype, shapes in itertools.product(map(np.dtype, ("?", "i1", "i8", "c8")), SHAPES[1:4]):
        yield case(rng, dtype, *shapes)
    for dtypes in ((F4, HALVES[1], HALVES[1]), (HALVES[0], HALVES[0], F4), (F4, F4, F8)):
        for shapes in SHAPES[3:5]:
            yield Case(*(sample(rng, *pair) for pair in zip(shapes, dtypes, strict=True)))


def large_cases(rng):
    sizes = [(150, 600, 290), (1, 700, 1100), (7, 1100, 300), (20, 300, 333), (9, 9000, 14)]
    for dtype, (m, k, n) in itertools.product((F4, HALVES[1]), sizes):
        x, weight, bias = case(rng, dtype, (m, k), (n, k), (n,)).args
        yield Case(x, weight, bias)
        yield Case(x, np.asfortranarray(weight), bias)


ROWS = [product("nn.linear", linear, cases, large_cases)]
