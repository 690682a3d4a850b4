import numpy as np

from support.arrays import DTYPES, HALVES, INTEGERS, sample
from table import Case, Row
from table.reductions import F4, F8
from table.statistics import about, quietly

MODES = ("full", "same", "valid")


def counts(rng):
    for dtype in ("?", *INTEGERS[:-1]):
        yield Case(sample(rng, 70, dtype, 0, 100))
    x = sample(rng, 40, "i8", 0, 9)
    yield from (Case(x, minlength=3), Case(x, minlength=30), Case(x[:0]), Case(x[:0], minlength=2))
    yield from (Case(x, sample(rng, 40, dtype)) for dtype in ("i4", F4))


def histograms(rng):
    for dtype in ("?", "i1", "u1", "i8", "f2", F4, F8):
        x = sample(rng, (9, 31), dtype, -100, 100)
        yield from (Case(x), Case(x, 7, (-50, 50.5)), Case(x, 5, (0, 100)), Case(x, [-9, 0, 0, 50]))
        if dtype != "f2":
            yield from (
                Case(x, name)
                for name in ("auto", "doane", "fd", "rice", "scott", "sqrt", "sturges")
            )
    for dtype in (F4, F8):
        on_edges = (np.arange(101) / 100).astype(dtype)
        yield from (Case(on_edges, bins) for bins in (3, 10, 20, 100))
        yield from (Case(on_edges, 10, (0, 1)), Case(on_edges, 7, (0.1, 0.8)))
    x = sample(rng, 200, F8)
    yield from (Case(x, density=True), Case(x, np.array([-3.0, 0, 1]), density=True))
    yield from (Case(x, weights=sample(rng, 200, dtype).round()) for dtype in ("i4", F4, "c16"))
    yield from (Case(x[:0]), Case(x[:0], "auto"), Case(np.full(5, 3)), Case(np.ones(5), "fd"))
    yield Case(x, "auto", (-1, 1))
    yield Case(x, 4, (-3, 3), weights=1.0 + rng.permutation(200))
    yield Case(np.array([np.nan, -np.inf, np.inf, 0, 1, 2]), 2, (0, 2))


def interp(x, xp, fp, *ends, **keywords):
    """NumPy takes no complex 0-d arrays for the ends."""
    return np.interp(x, xp, fp, *(np.asarray(end).item() for end in ends), **keywords)


def polylines(rng):
    xp = np.cumsum(rng.random(12)) - 3
    x = np.concatenate((sample(rng, 60, F8, -5, 5), xp, [np.inf, -np.inf, np.nan]))
    for dtype in ("i4", F4, F8, "c16"):
        fp = sample(rng, 12, dtype)
        yield from (Case(x, xp, fp), Case(x, xp, fp, -7, 9), Case(x[:60], xp, fp, period=2.5))
    yield Case(x[:60].reshape(3, 20).astype(F4), xp[:1], fp.real[:1], right=2)
    yield Case(x[:60], xp, fp, np.array(0.5 + 1j), np.array(-2.5j))
    yield from (Case(x[:60], xp, fp.imag), Case(x[:60], xp, fp.imag, np.array(0.5), np.array(7.0)))
    yield Case(0.25, xp, fp.real)
    halves = np.arange(-1, 9, 0.5)
    yield Case(halves, np.arange(8), np.array([1, np.inf, np.inf, 2, -np.inf, np.inf, np.nan, 4]))
    yield Case(halves, np.array([0, 2, 2, 5]), np.array([1, 2, 7, 8]))


def long_polylines(rng):
    xp, x = np.cumsum(rng.random(300)) - 3, sample(rng, 9001, F8, -9, 170)
    yield from (Case(at, xp, sample(rng, 300, F8)) for at in (x, np.sort(x)))


def convolve(a, v, *mode):
    """NumPy has no bfloat16, and adds float16 in float16."""
    if a.dtype in HALVES:
        return np.convolve(a.astype(F8), v.astype(F8), *mode).astype(a.dtype)
    return np.convolve(a, v, *mode)


def convolution_scale(a, v, *mode):
    return np.convolve(np.abs(a.astype("c16")), np.abs(v.astype("c16")), *mode)


def sequences(rng):
    for number, dtype in enumerate(DTYPES):
        yield Case(sample(rng, 40, dtype), sample(rng, 5, dtype), MODES[number % 3])
    for number, sizes in enumerate([(1, 1), (4, 4), (2, 9), (300, 2), (129, 130), (700, 140)]):
        for mode in MODES:
            yield Case(*(sample(rng, n, (F4, F8)[number % 2]) for n in sizes), mode)
    yield Case(sample(rng, 9, "i2"), sample(rng, (), F4))
    yield Case(np.arange(6.0), np.array([np.nan, 1, 1, np.inf]))


def long_sequences(rng):
    yield Case(sample(rng, 40_001, F4), sample(rng, 7, F4), "same")
    yield Case(sample(rng, 1500, F8), sample(rng, 900, F8))


def slopes(rng):
    for dtype in ("u1", "i8", "f2", F4, F8, "c16"):
        yield from (Case(sample(rng, 19, dtype)), Case(sample(rng, (4, 3, 5), dtype), 2))
    f, points = sample(rng, (5, 7), F8), np.cumsum(0.5 + rng.random(7))
    for order in (1, 2):
        yield Case(f, 0.5, points, edge_order=order)
        yield Case(f.astype(F4), points, axis=-1, edge_order=order)
        yield Case(f[:3], np.array([0, 1, 3]), axis=0, edge_order=order)
    yield Case(f[:2], axis=(1, 0))


def areas(rng):
    for dtype in ("i4", F4, F8, "c8"):
        y = sample(rng, (5, 19), dtype)
        yield from (Case(y), Case(y, dx=0.25, axis=0), Case(y[:, :1]), Case(y[:, :0]))
        yield from (Case(y, np.sort(rng.random(5)), axis=0), Case(y, sample(rng, (5, 19), dtype)))


def polynomials(rng):
    for dtype in ("i4", F4, F8, "c16"):
        p = sample(rng, 4, dtype)
        yield from (Case(p, sample(rng, (3, 9), dtype, -1, 1)), Case(p, 0.5), Case(p[:1], p))
        yield from (Case(p[:0], p), Case([1, 2], p), Case(sample(rng, (3, 4), dtype, -1, 1), p))


ROWS = [
    Row("bincount", np.bincount, counts, ulp=1, on_meta=False),
    Row("histogram", quietly(np.histogram), histograms, on_meta=False),
    Row("interp", interp, polylines, long_polylines, ulp=2, scale=about(8)),
    Row("convolve", convolve, sequences, long_sequences, ulp=4, scale=convolution_scale),
    Row("gradient", np.gradient, slopes, ulp=4, scale=about(8)),
    Row("trapezoid", np.trapezoid, areas, ulp=4, scale=about(64)),
    Row("polyval", np.polyval, polynomials, ulp=4, scale=about(16)),
]
