import numpy as np

from support.arrays import DTYPES, HALVES, sample
from table import Case, Row
from table.reductions import (
    AXES,
    BLOCKS,
    EMPTY_AXES,
    EMPTY_RESULTS,
    F4,
    F8,
    accurately,
    in_other_dtypes,
    large,
    near_one,
    of_magnitudes,
    widest,
)


def scans(draw):
    def cases(rng):
        for dtype in DTYPES:
            for shape, axis in AXES + EMPTY_AXES + EMPTY_RESULTS:
                yield Case(draw(rng, shape, dtype), axis)
        for number, (shape, axis) in enumerate(BLOCKS):
            yield Case(draw(rng, shape, (F4, F8, "i8")[number % 3]), axis)
        yield from in_other_dtypes(rng, draw)

    return cases


def long_lines(rng):
    yield from large()(rng)
    yield Case(sample(rng, (2, 40_003), "i8"), 1)
    yield Case(sample(rng, (30_003, 3), F4), 0)


def standard_scans(draw):
    def cases(rng):
        for dtype in ("?", "u1", F4, "c16"):
            for shape, axis in (((), None), ((21,), None), ((0,), 0), ((3, 20), -1), ((3, 20), 0)):
                for initial in (False, True):
                    yield Case(draw(rng, shape, dtype), axis=axis, include_initial=initial)
        yield Case(draw(rng, 9, "i1"), dtype="i2", include_initial=True)

    return cases


def product_scale(function):
    """A product's rounding errors add up like a random walk."""

    def scale(x, *args, dtype=None, **kwargs):
        steps = np.cumulative_sum if function is np.cumulative_prod else np.cumsum
        count = 1 if x.dtype in HALVES else steps(np.ones(x.shape), *args, **kwargs)
        return np.abs(function(widest(x), *args, **kwargs)).astype("f8") * np.sqrt(count)

    return scale


def differences(rng):
    for dtype in DTYPES:
        yield Case(sample(rng, (4, 19), dtype))
        yield Case(sample(rng, (4, 19), dtype), 2, 0)
    x = sample(rng, (3, 5), "i2")
    for n in (0, 4, 5, 9):
        yield Case(x, n)
    yield Case(x, prepend=0)
    yield Case(x, axis=0, prepend=x[:2], append=1.5)
    yield Case(x[0], append=[1, 2])
    yield Case(np.zeros((2, 0)))


def stepwise(name, method):
    """NumPy's AVX-512 loops of some functions reduce wrongly, so the reference takes each step."""
    function = getattr(np, name)

    def reference(x, axis, initial=None, where=True):
        steps = [] if initial is None else [np.full_like(x.sum(axis), initial)]
        masks = np.moveaxis(np.broadcast_to(where, x.shape), axis, 0)
        for element, counts in zip(np.moveaxis(x, axis, 0), masks, strict=True):
            steps.append(
                np.where(counts, function(steps[-1], element), steps[-1]) if steps else element
            )
        return steps[-1] if method == "reduce" else np.stack(steps, axis)

    def cases(rng):
        for dtype in (F8, "c16") if name in ("subtract", "divide", "pow") else (F8,):
            for shape, axis in (((1,), 0), ((6,), 0), ((3, 5), 1), ((4, 18), 0)):
                x = np.asarray(1 + sample(rng, shape, dtype, -0.3, 0.3))
                yield Case(x, axis)
                if method == "reduce":
                    yield Case(x, axis, initial=np.array(1.1, dtype), where=rng.random(shape) < 0.7)

    return Row(
        f"{name}.{method}", reference, cases, ulp=16, scale=lambda *_, **__: 4, takes_out=True
    )


def sums(name, cases, big=lambda rng: ()):
    function = getattr(np, name)
    return Row(name, accurately(function), cases, big, 4, of_magnitudes(function), takes_out=True)


def products(name, cases, big=lambda rng: ()):
    function = getattr(np, name)
    return Row(name, accurately(function), cases, big, 4, product_scale(function), takes_out=True)


ROWS = [
    sums("cumsum", scans(sample), long_lines),
    sums("cumulative_sum", standard_scans(sample)),
    products("cumprod", scans(near_one), large(near_one)),
    products("cumulative_prod", standard_scans(near_one)),
    *(
        stepwise(name, method)
        for name in ("subtract", "divide", "pow", "remainder", "maximum", "fmin", "logaddexp")
        for method in ("accumulate", "reduce")
    ),
    Row("diff", np.diff, differences),
]
