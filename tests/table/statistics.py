import warnings

import numpy as np
import scipy.special

import strida as sd
from support.arrays import DTYPES, FLOATS, HALVES, INTEGERS, sample
from table import Case, Row
from table.reductions import (
    AXES,
    EMPTY_AXES,
    F4,
    F8,
    NONEMPTY,
    SEVERAL_AXES,
    accurately,
    large,
    masked,
    of_magnitudes,
    over_axes,
)

SOME = [np.dtype(name) for name in ("?", "i2", "f2", "f4", "f8", "c8")]
METHODS = [
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"),
    *("hazen", "weibull", "linear", "median_unbiased", "normal_unbiased"),
    *("lower", "higher", "midpoint", "nearest"),
]


def quietly(function):
    def reference(*args, **kwargs):
        with warnings.catch_warnings(action="ignore"):
            return function(*args, **kwargs)

    return reference


def in_full(function):
    """NumPy subtracts float32 neighbours in float32 even where its result is float64."""

    def reference(x, *args, **kwargs):
        wide = x.astype(F8) if x.dtype == F4 else x
        return function(wide, *args, **kwargs).astype(function(x, *args, **kwargs).dtype)

    return quietly(reference)


def with_gaps(rng, shape, dtype):
    x = sample(rng, shape, dtype)
    if x.dtype.kind in "fc":
        x[np.asarray(rng.random(shape) < 0.4)] = np.nan
    return x


def passing_over_nan(name, layouts, extra, blocks=(), **row):
    cases = over_axes(layouts, with_gaps, SOME, blocks, extra)
    return Row(name, accurately(getattr(np, name)), cases, takes_out=True, **row)


def nan_spreads(rng):
    yield from masked(rng, with_gaps)
    yield Case(with_gaps(rng, (30, 3), F8), axis=1, ddof=1)
    yield Case(with_gaps(rng, (30, 3), F4), axis=0, dtype=F8, correction=1)


def nan_bounds(rng):
    yield from masked(rng, with_gaps, initial=1)
    yield Case(np.array([[np.nan, -np.inf], [np.inf, np.nan], [np.nan, np.nan]]), axis=1)


def medians(rng):
    yield from over_axes(AXES + SEVERAL_AXES + EMPTY_AXES[:1], dtypes=DTYPES, blocks=())(rng)
    yield Case(with_gaps(rng, (20, 3), F4), 1)
    yield Case(np.array([1, np.inf, np.inf, 2]))


def quantiles(whole):
    def cases(rng):
        for dtype in (*INTEGERS[::3], *FLOATS[2:]):
            for number, (shape, axis) in enumerate(AXES + SEVERAL_AXES):
                q = [0.3 * whole, whole, np.array([0, 0.62]) * whole, [[whole / 2]]][number % 4]
                yield Case(sample(rng, shape, dtype, -50, 50), q, axis, keepdims=number % 3 == 1)
        for method in METHODS:
            for size in (1, 2, 8, 21):
                x = sample(rng, (2, size), "i4" if size == 8 else F8, -50, 50)
                yield Case(x, np.arange(17) / 16 * whole, 1, method=method)
        yield Case(sample(rng, (3, 9), F8), np.array([0.21, 0.83]) * whole, 1)
        x, q = sample(rng, (6, 9), F8), np.arange(9) / 8 * whole
        for axis, shape in ((1, 9), (0, (6, 9)), (None, (6, 9))):
            weights = sample(rng, shape, "i8", 0, 5)
            yield Case(x, q, axis, method="inverted_cdf", weights=weights)
        yield Case(with_gaps(rng, (20, 3), F4), 0.25 * whole, 1)

    return cases


def averages(rng):
    for dtype in ("i2", F4, F8, "c8"):
        x = sample(rng, (3, 4, 18), dtype)
        yield Case(x)
        yield Case(x, 1, returned=True)
        yield Case(x, weights=sample(rng, x.shape, F4, 1, 2))
        yield Case(x, -1, sample(rng, 18, "i4", 1, 5), True)
        yield Case(x, (2, 0), sample(rng, (18, 3), F8, 1, 2), keepdims=True)


def logsumexp(x, *args, **kwargs):
    if x.dtype in HALVES:
        return scipy.special.logsumexp(x.astype(F8), *args, **kwargs).astype(x.dtype)
    return scipy.special.logsumexp(x, *args, **kwargs)


def exponents(rng):
    draw = lambda rng, shape, dtype: sample(rng, shape, dtype, -900, 900)  # noqa: E731
    yield from over_axes(AXES[1:] + SEVERAL_AXES, draw, [np.dtype("i2"), *FLOATS], ())(rng)
    inf = np.inf
    yield Case(np.array([[-inf, -inf], [inf, 1], [inf, -inf], [np.nan, 0], [-inf, 3], [2, 2]]), 1)
    yield Case(np.zeros((2, 0)), 1)
    yield Case(sample(rng, (3, 5), "c16", -1, 1), 1)
    x = sample(rng, (4, 9), F8)
    yield Case(x, 1, sample(rng, 9, F8, 0, 2))
    yield Case(x, 1, np.array([[1.0], [-2], [0], [3]]), return_sign=True)


def variables(rng):
    for dtype in ("i2", F4, F8, "c16"):
        x = sample(rng, (4, 25), dtype)
        yield from (Case(x), Case(x[0]), Case(x[0], x[1]), Case(x, x[:2]), Case(x.T, rowvar=False))
    yield Case(x.real.T, x.imag[0], rowvar=False)
    yield Case(x.real, dtype=F4)


def covariances(rng):
    yield from variables(rng)
    x, repeats, shares = sample(rng, (3, 9), F8), sample(rng, 9, "i8", 1, 4), rng.random(9)
    yield from (Case(x, bias=True), Case(x, ddof=2), Case(x[:, :1]), Case(x[:0]))
    yield from (Case(x, fweights=repeats), Case(x, aweights=shares))
    yield Case(x, fweights=repeats, aweights=shares, ddof=0)


def comparisons(rng):
    x = sample(rng, (3, 7), F4)
    gaps = with_gaps(rng, 9, F8)
    for other in (x, x.astype(F8), x + 1e-7, x + 1e-3, x[:1], 1.0):
        yield Case(x, other)
    yield from (Case(gaps, gaps), Case(gaps, gaps, equal_nan=True), Case(x[:0], x[:0]))


def verdict(name):
    """The table compares tensors, and these give a Python boolean."""

    def function(*args, **kwargs):
        answer = getattr(sd, name)(*args, **kwargs)
        assert type(answer) is bool
        return sd.asarray(answer)

    return Row(name, getattr(np, name), comparisons, on_meta=False, function=function)


def about(size):
    return lambda *args, **kwargs: size


ROWS = [
    *(
        passing_over_nan(
            name,
            NONEMPTY + EMPTY_AXES,
            lambda rng: masked(rng, with_gaps),
            ulp=3,
            scale=of_magnitudes(getattr(np, name)),
        )
        for name in ("nansum", "nanmean")
    ),
    *(passing_over_nan(name, NONEMPTY, nan_spreads, ulp=12) for name in ("nanvar", "nanstd")),
    *(
        passing_over_nan(name, NONEMPTY, nan_bounds, (F4,), large=large(with_gaps, (F4, F8)))
        for name in ("nanmax", "nanmin")
    ),
    Row("median", accurately(np.median), medians, ulp=1, takes_out=True),
    Row("quantile", in_full(np.quantile), quantiles(1), ulp=4, scale=about(50), takes_out=True),
    Row(
        "percentile", in_full(np.percentile), quantiles(100), ulp=4, scale=about(50), takes_out=True
    ),
    Row("average", np.average, averages, ulp=4, scale=about(4)),
    Row("ptp", np.ptp, over_axes(NONEMPTY, dtypes=INTEGERS + FLOATS, blocks=()), takes_out=True),
    Row("logsumexp", logsumexp, exponents, ulp=4, scale=about(1)),
    Row("cov", quietly(np.cov), covariances, ulp=8, scale=about(8)),
    Row("corrcoef", np.corrcoef, variables, ulp=8, scale=about(1)),
    verdict("allclose"),
    verdict("array_equal"),
]
