"""Builders for elementwise rows. The rows themselves are in the modules of their families."""

import numpy as np

from support.arrays import DTYPES, HALVES, bfloat16, extremes, sample
from table import Case, Row

ROWS = []

# Around the widths of every vector and step, and around a tile.
LENGTHS = (0, 1, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 129, 2047, 2049)
BROADCASTS = [
    ((5, 1, 7), (3, 1)),
    ((70, 3), (3,)),
    ((70, 3), (70, 1)),
    ((3, 70), (3, 1)),
    ((), (2, 5)),
    ((2, 0), (1,)),
]


def rounded_once(reference):
    """16-bit floats are computed in float32 and rounded; ml_dtypes lacks some functions."""

    def call(*operands):
        dtypes = {x.dtype for x in operands if isinstance(x, np.ndarray)}
        if dtypes != {bfloat16}:
            return reference(*operands)
        result = np.asarray(
            reference(*(np.asarray(x).astype(bfloat16).astype("f4") for x in operands))
        )
        return result.astype(bfloat16) if result.dtype == "f4" else result

    return call


def unary(name, reference, dtypes=DTYPES, domain=(-4, 4), specials=extremes, **options):
    """`specials` gives the awkward values of a dtype to try."""

    def cases(rng):
        for dtype in dtypes:
            yield Case(specials(dtype))
            yield Case(sample(rng, (3, 5, 23), dtype, *domain))
        for dtype in dtypes[-4:]:
            yield from (Case(sample(rng, shape, dtype, *domain)) for shape in ((), *LENGTHS))

    def large(rng):
        yield from (Case(sample(rng, (211, 307), dtype, *domain)) for dtype in dtypes[-4:])

    return Row(name, rounded_once(reference), cases, large, takes_out=True, **options)


def binary(
    name, reference, dtypes=DTYPES, domain=(-4, 4), second=None, specials=extremes, **options
):
    """`second` is the domain of the second operand, if it differs."""

    def pair(rng, shapes, first, last):
        return sample(rng, shapes[0], first, *domain), sample(
            rng, shapes[1], last, *(second or domain)
        )

    def cases(rng):
        for dtype in dtypes:
            values = specials(dtype)
            yield Case(
                values[:, None], values[values >= 0] if second and dtype.kind == "i" else values
            )
            a, b = pair(rng, [(3, 5, 23)] * 2, dtype, dtype)
            yield from (Case(a, b), Case(a, 3), Case(2, b))
        for dtype in dtypes[-4:]:
            for shapes in [(n, n) for n in ((), *LENGTHS)] + BROADCASTS:
                yield Case(*pair(rng, shapes, dtype, dtype))
        mixable = [dtype for dtype in dtypes if dtype not in HALVES[1:] and dtype != "u8"]
        for first, last in rng.integers(len(mixable), size=(16, 2)):
            if mixable[first].kind != "b" or mixable[last].kind != "b":
                yield Case(*pair(rng, [(5, 37), (37,)], mixable[first], mixable[last]))

    def large(rng):
        for dtype, shape in zip(
            dtypes[-4:], [(307,), (211, 1), (211, 307), (211, 307)], strict=False
        ):
            yield Case(*pair(rng, [(211, 307), shape], dtype, dtype))

    return Row(name, rounded_once(reference), cases, large, takes_out=True, **options)
