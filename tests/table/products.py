import itertools

import numpy as np

from support.arrays import COMPLEX, DTYPES, FLOATS, HALVES, INTEGERS, is_inexact, sample
from table import Case, Row

F4, F8 = FLOATS[2:]


def operands(args):
    return [x for x in args if isinstance(x, np.ndarray)]


def widely(function):
    """The reference in double precision, rounded once to the dtype that the operands promote to."""

    def reference(*args, **kwargs):
        dtypes = {x.dtype for x in operands(args)}
        dtype = F4 if dtypes == set(HALVES) else np.result_type(*dtypes)
        if not is_inexact(dtype):
            return function(*args, **kwargs)
        wide = "c16" if dtype in COMPLEX else "f8"
        args = [x.astype(wide) if isinstance(x, np.ndarray) else x for x in args]
        return np.asarray(function(*args, **kwargs)).astype(dtype)

    return reference


def on_magnitudes(function):
    """The sum of the terms' sizes, which a sum's error is relative to. A 16-bit result is rounded
    from float32, so that only that much of the sum shows in it."""

    def scale(*args, **kwargs):
        narrow = len({x.dtype for x in operands(args)}) == 1 and operands(args)[0].dtype in HALVES
        args = [abs(x.astype("c16")) if isinstance(x, np.ndarray) else x for x in args]
        return function(*args, **kwargs) * (2.0**-13 if narrow else 1)

    return scale


def product(name, function, cases, large=lambda rng: (), **options):
    scale = options.pop("scale", on_magnitudes(function))
    return Row(name, widely(function), cases, large, ulp=4, scale=scale, **options)


def case(rng, dtype, *shapes, **kwargs):
    return Case(*(sample(rng, shape, dtype) for shape in shapes), **kwargs)


def over(shapes, dtypes=DTYPES):
    def cases(rng):
        for dtype, pair in itertools.product(dtypes, shapes):
            keywords = pair[2] if len(pair) > 2 else {}
            yield case(rng, dtype, *pair[:2], **keywords)

    return cases


def matmul(a, b, transpose_a=False, transpose_b=False):
    return np.matmul(
        a.mT if transpose_a and a.ndim > 1 else a, b.mT if transpose_b and b.ndim > 1 else b
    )


MATMUL_SHAPES = [
    ((4, 4), (4, 4)),
    ((7,), (7,)),
    ((300,), (300,)),
    ((37,), (2, 37, 5)),
    ((3, 9, 70), (70,)),
    ((2, 1, 3, 5), (4, 5, 2)),
    ((3, 5, 6), (6, 17)),
    ((41, 50), (50, 83)),
    ((21, 90), (90, 3)),
    ((9, 1), (1, 11)),
    ((5, 3), (7, 5), {"transpose_a": True, "transpose_b": True}),
    ((2, 130), (45, 130), {"transpose_b": True}),
    ((2, 0), (0, 3)),
    ((0, 3), (3, 2)),
    ((0, 2, 3), (3, 2)),
]


def matmul_cases(rng):
    yield from over(MATMUL_SHAPES)(rng)
    mixed = [("i1", "u1"), ("u8", "i8"), ("?", "i2"), ("i4", "f4"), ("f8", "c8"), HALVES]
    for first, second in [*mixed, (F4, HALVES[1]), (HALVES[0], F8)]:
        yield Case(sample(rng, (19, 40), first), sample(rng, (40, 35), second))
        yield Case(sample(rng, (6, 3, 4), second), sample(rng, (6, 4, 2), first))
    for dtype in INTEGERS:  # which wrap
        yield Case(*(sample(rng, (9, 9), dtype, -(2**62), 2**62) for _ in range(2)))


def large_matmul_cases(rng):
    shapes = [
        ((150, 600), (600, 290)),  # several slabs, strips and pieces
        ((3, 700), (700, 1100)),  # a streamed B
        ((5, 4200), (70, 4200), {"transpose_b": True}),  # dot tiles
        ((9, 9000), (9000, 14)),  # parts of k
        ((140_000,), (140_000,)),
        ((3000, 4, 4), (3000, 4, 4)),
    ]
    yield from over(shapes, [F4, F8])(rng)
    for dtype in ("c8", "c16", "i4", *HALVES):
        yield from over([((70, 530), (530, 75)), ((2, 300), (300, 400))], [dtype])(rng)


SOME = [np.dtype(name) for name in ("?", "i1", "u8", "f2", "f4", "f8", "c16")]
DOT_SHAPES = [((), (3,)), ((5,), (5,)), ((3, 3), (3, 3)), ((2, 3, 4), (4,)), ((2, 0), (0, 0))]
PAIRS = [((), ()), ((3,), (4,)), ((2, 3), (2,)), ((2, 1, 3), (3, 2)), ((0,), (2, 2))]
TENSORDOT_SHAPES = [
    ((2, 3, 4), (3, 4, 5)),
    ((3, 4), (3, 4)),
    ((2, 3), (4,), {"axes": 0}),
    ((2, 0), (0, 3), {"axes": 1}),
    ((2, 3, 4), (4, 5, 2), {"axes": ([0, -1], [2, 0])}),
    ((2, 3), (4, 3), {"axes": (1, 1)}),
]
VECDOT_SHAPES = [
    ((9,), (9,)),
    ((50, 3), (50, 3)),
    ((2, 1, 70), (3, 70)),
    ((6, 20), (6, 20), {"axis": 0}),
    ((6, 2), (3, 6, 1), {"axis": -2, "keepdims": True}),
    ((3, 0), (0,)),
    ((150, 40), (150, 40), {"axis": 0}),
]
CROSS_SHAPES = [
    ((3,), (3,)),
    ((5, 1, 3), (4, 3)),
    ((3, 4), (3, 4), {"axis": 0}),
    ((3, 4), (2, 4, 3), {"axisa": 0, "axisc": 1}),
    ((0, 3), (3,)),
]
EINSUMS = [
    ("ij,jk", (5, 5), (5, 5)),
    ("ii", (4, 4)),
    ("iji->ji", (3, 2, 3)),
    ("ij->j", (5, 3)),
    ("...i,...i->...", (2, 1, 40), (3, 40)),
    ("bhqd,bkhd->bhqk", (2, 3, 4, 5), (2, 6, 3, 5)),
    ("ij,jk,kl->li", (2, 9), (9, 9), (9, 3)),
    ("ajb,cjd->abcd", (2, 3, 64), (3, 3, 70)),
    ("i,j,->ji", (3,), (4,), ()),
    ("ij,ik->k", (1, 3), (4, 2)),
    ("ij,jk->ik", (2, 0), (0, 3)),
]


def long_columns(rng):
    yield case(rng, F4, (70_000, 3), (70_000, 3), axis=0)
    yield case(rng, F8, (300, 500), (300, 500), axis=0)


def einsum_cases(rng):
    for dtype, (subscripts, *shapes) in itertools.product(SOME, EINSUMS):
        yield Case(subscripts, *(sample(rng, shape, dtype) for shape in shapes))


ROWS = [
    product("matmul", matmul, matmul_cases, large_matmul_cases, takes_out=True),
    product("dot", np.dot, over([*DOT_SHAPES, ((2, 4), (3, 4, 5))], SOME), takes_out=True),
    product("inner", np.inner, over([*DOT_SHAPES[:-1], ((2, 4), (3, 5, 4))], SOME)),
    product("outer", np.outer, over(PAIRS, SOME), takes_out=True),
    product("kron", np.kron, over(PAIRS, SOME)),
    product("tensordot", np.tensordot, over(TENSORDOT_SHAPES, SOME)),
    product("vecdot", np.vecdot, over(VECDOT_SHAPES, SOME), long_columns, takes_out=True),
    product("cross", np.cross, over(CROSS_SHAPES, SOME[1:]), scale=lambda *args, **kwargs: 16),
    product("einsum", np.einsum, einsum_cases, takes_out=True),
]
