"""Each row makes the first draw of a seeded stream, which support/streams.py predicts."""

import numpy as np

import strida as sd
from support import streams
from support.arrays import BOOL, FLOATS, INTEGERS, sample
from table import Case, Row

SEED = 2026
KEY = streams.draw_key(SEED)
SHAPES = [(), (0, 3), (1,), (7,), (3, 21), (511,), (513,), (5, 2, 103)]
LARGE = 70_001


def shape_of(size, *parameters):
    if size is None:
        return np.broadcast_shapes(*map(np.shape, parameters))
    return np.broadcast_shapes(size)


def count_of(shape):
    return int(np.prod(shape))


def pairs(rng, *shape):
    return rng.integers(0, 2**32, (*shape, 2), "u4")


def threefry_cases(rng):
    for keys, counters in [
        ((), ()),
        ((), (0,)),
        ((), (1,)),
        ((), (67,)),
        ((33,), ()),
        ((515,), (515,)),
        ((5, 1), (3,)),
        ((2, 1, 9), (70, 1)),
    ]:
        yield Case(pairs(rng, *keys), pairs(rng, *counters))
    yield Case([1, 2**32 - 1], pairs(rng, 4))


def threefry_large(rng):
    yield Case(pairs(rng), pairs(rng, 20_001))
    yield Case(pairs(rng, 150, 1), pairs(rng, 131))


def rand(shape, dtype="f8", low=0, high=1, seed=None):
    return streams.uniform(streams.draw_key(seed), shape, dtype, low, high)


def randn(shape, dtype="f8", mean=0, std=1, seed=None):
    standard = streams.standard_normal(streams.draw_key(seed), count_of(shape), dtype)
    work = streams.work_dtype(dtype)
    values = np.asarray(mean, work) + np.asarray(std, work) * standard.reshape(shape)
    return np.asarray(values).astype(dtype)


def he_normal(shape, dtype="f4", seed=None):
    return randn(shape, dtype, 0, np.sqrt(2 / max(count_of(shape[1:]), 1)), seed)


def tensor_cases(rng):
    for dtype in FLOATS:
        for shape in SHAPES:
            yield Case(shape, dtype, seed=SEED)
        yield Case((700,), dtype, -3, 0.3, seed=[1, 2**70])
        yield Case((40, 3, 7), dtype, sample(rng, (3, 1), dtype, -4, 0), 2, seed=0)
        yield Case((90, 7), dtype, sample(rng, 7, "i2", -4, 0), sample(rng, (90, 7), "f8", 0), 1)
    for shape in [(7,), (5, 7), (2, 5, 7)]:
        yield Case(shape, "f8", sample(rng, 7, "f8", -4, 0), sample(rng, shape, "f8", 0), 1)


def tensor_large(rng):
    for dtype in FLOATS[1:]:
        yield Case((LARGE,), dtype, seed=SEED)
    yield Case((301, 131), "f4", sample(rng, 131, "f4", -4, 0), sample(rng, (301, 1), "f4", 0), 1)


def method(name):
    def call(*args, **kwargs):
        return getattr(sd.random.default_rng(SEED), name)(*args, **kwargs)

    return call


def on_global_stream(name):
    def call(*args, **kwargs):
        sd.random.seed(SEED)
        return getattr(sd.random, name)(*args, **kwargs)

    return call


def shuffling(call):
    def on_copy(x, **kwargs):
        x = sd.array(x)
        assert call(x, **kwargs) is None
        return x

    return on_copy


def random(size=None, dtype="f8"):
    return rand(shape_of(size), dtype, seed=SEED)


def standard_normal(size=None, dtype="f8"):
    return randn(shape_of(size), dtype, seed=SEED)


def uniform(low=0, high=1, size=None):
    return rand(shape_of(size, low, high), "f8", low, high, SEED)


def normal(loc=0, scale=1, size=None):
    return randn(shape_of(size, loc, scale), "f8", loc, scale, SEED)


def exponential(scale=1, size=None):
    shape = shape_of(size, scale)
    return scale * streams.minus_log(streams.words(KEY, count_of(shape), 8), 64).reshape(shape)


def integers(low, high=None, size=None, dtype="i8", endpoint=False):
    low, high = (0, low) if high is None else (low, high)
    shape = shape_of(size, low, high)
    low, high = (np.broadcast_to(np.array(x, object), shape).ravel() for x in (low, high))
    return (low + streams.bounded(KEY, high - low + endpoint)).astype(dtype).reshape(shape)


def permutation(x, axis=0):
    x = np.arange(x) if np.ndim(x) == 0 else np.asarray(x)
    return np.take(x, streams.permutation(KEY, x.shape[axis], x.shape[axis]), axis)


def choice(a, size=None, replace=True, p=None, axis=0):
    count, shape = np.shape(a)[axis] if np.ndim(a) else a, shape_of(size)
    if p is not None:
        indices = streams.weighted(KEY, p, count_of(shape), replace)
    elif replace:
        indices = integers(count, size=shape)
    else:
        indices = streams.permutation(KEY, count, count_of(shape))
    return np.take(a, indices.reshape(shape), axis) if np.ndim(a) else indices.reshape(shape)


def size_cases(rng):
    return [Case(), Case(5), *map(Case, SHAPES)]


def typed_size_cases(rng):
    return [Case(), *(Case(shape, dtype) for shape in SHAPES for dtype in FLOATS)]


def parameter_cases(rng):
    yield Case(sample(rng, (), "f8", -1, 0), 1)
    yield Case(sample(rng, 600, "f4", -1, 0), 0.5)
    yield Case(-1, sample(rng, (4, 3), "u1", 0, 1), size=(50, 4, 3))
    yield Case(sample(rng, (9, 1), "f8", -1, 0), sample(rng, 77, "f8", 0, 1))
    yield Case(sample(rng, (0, 1), "f8"), sample(rng, 3, "f8", 0, 1))


def parameter_large(rng):
    yield Case(sample(rng, 3, "f8", -1, 0), 0.75, size=(9001, 3))


def scale_cases(rng):
    yield Case(sample(rng, (3, 200), "f8", 0))
    yield Case(sample(rng, 3, "f8", 0), size=(200, 3))


def integer_cases(rng, closed=True):
    yield Case(10)
    for shape in SHAPES:
        yield Case(-5, 1000, shape)
    for span in (1, 2**22 + 5, 2**23 - 1, 2**31 + 1, 2**32, 2**32 + 1, 3 * 2**61, 2**63):
        yield Case(span, size=3000)
    yield Case(2, size=99, dtype=BOOL[0])
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        yield Case(limits.min, limits.max + 1, 99, dtype)
        yield Case(sample(rng, (5, 1), dtype, -9, 9), sample(rng, 7, "i8", 10, 99), dtype=dtype)
        if closed:
            yield Case(0, np.array([0, 1, limits.max], dtype), (200, 3), dtype, endpoint=True)
    yield Case(np.array([0, 2**63, 2**64 - 1], "u8"), 2**64, (200, 3), "u8")


def integer_large(rng):
    yield Case(0, 10**6, 20_001, "i4")
    yield Case(sample(rng, 3, "i8"), 2**63 - 1, (5001, 3))


def shuffle_cases(rng, axes=True):
    for shape in [(0,), (1,), (2,), (600,), (9, 4)]:
        yield Case(sample(rng, shape, "f4"))
    if axes:
        yield Case(sample(rng, (3, 9, 2), "c16"), axis=-2)


def permutation_cases(rng, axes=True):
    return [*shuffle_cases(rng, axes), *map(Case, (0, 1, 1500))]


def probabilities(rng, count, dtype="f8"):
    p = rng.random(count) * (np.arange(count) % 3 != 1)
    return (p / p.sum()).astype(dtype)


def choice_cases(rng, axes=True):
    for replace in (True, False):
        yield Case(7, replace=replace)
        yield Case(0, 0, replace)
        yield Case(sample(rng, 50, "i2", 0, 999), (3, 4), replace)
        for count, size in [(600, 600), (4000, 520), (4800, 600), (2**62 + 3, 9)]:
            yield Case(count, size, replace)
        for count, size in [(1, None), (2, 1), (5, 3), (17, (2, 4)), (1025, 600)]:
            yield Case(count, size, replace, probabilities(rng, count))
        yield Case(sample(rng, 9, "f8"), 4, replace, probabilities(rng, 9, "f4"))
        yield Case(sample(rng, 70, "f8"), 60, replace)
        if axes:
            yield Case(sample(rng, (2, 9, 3), "f4"), (2, 2), replace, axis=1)


def choice_large(rng):
    yield Case(3000, 9001, p=probabilities(rng, 3000))


def size_of_mean(shape, dtype=None, mean=0, *rest, **keywords):
    """A mean can cancel part of `std * z`, which is then at most twice the mean or the result."""
    return 2 * np.abs(np.asarray(mean, "f8"))


def size_of_loc(loc, *rest, **keywords):
    return size_of_mean((), mean=loc)


def random_row(*args, **options):
    return Row(*args, is_random=True, **options)


def generator_row(name, reference, cases, large=lambda rng: (), function=None, **options):
    function = function or method(name)
    return random_row(
        f"random.Generator.{name}", reference, cases, large, function=function, **options
    )


def global_row(name, reference, cases, function=None, **options):
    function = function or on_global_stream(name)
    return random_row(f"random.{name}", reference, cases, function=function, **options)


# A call with no tensor among its arguments cannot be sent to the meta device.
NO_META = {"on_meta": False}

ROWS = [
    Row("random.threefry", streams.threefry, threefry_cases, threefry_large),
    random_row("rand", rand, tensor_cases, tensor_large),
    random_row("randn", randn, tensor_cases, tensor_large, ulp=6, scale=size_of_mean),
    random_row(
        "he_normal",
        he_normal,
        lambda rng: [*(Case(s, seed=3) for s in [*SHAPES, (3, 0)]), Case((9, 5), "f8", seed=4)],
        ulp=4,
    ),
    generator_row("random", random, typed_size_cases, takes_out=True, **NO_META),
    generator_row(
        "standard_normal", standard_normal, typed_size_cases, takes_out=True, ulp=4, **NO_META
    ),
    generator_row("uniform", uniform, parameter_cases, parameter_large),
    generator_row("normal", normal, parameter_cases, parameter_large, ulp=6, scale=size_of_loc),
    generator_row(
        "lognormal",
        lambda *args, **kwargs: np.exp(normal(*args, **kwargs)),
        parameter_cases,
        parameter_large,
        ulp=24,  # the exponential magnifies the normal number's error by up to 6
    ),
    generator_row("exponential", exponential, scale_cases, lambda rng: [Case(2, LARGE)], ulp=4),
    generator_row("integers", integers, integer_cases, integer_large, **NO_META),
    generator_row("permutation", permutation, permutation_cases, **NO_META),
    generator_row("shuffle", permutation, shuffle_cases, function=shuffling(method("shuffle"))),
    generator_row("choice", choice, choice_cases, choice_large, **NO_META),
    global_row("rand", lambda *s: random(s), lambda rng: [Case(*s) for s in SHAPES], **NO_META),
    global_row(
        "randn",
        lambda *shape: standard_normal(shape),
        lambda rng: [Case(*shape) for shape in SHAPES],
        ulp=4,
        **NO_META,
    ),
    global_row("random", random, size_cases, **NO_META),
    global_row("uniform", uniform, parameter_cases),
    global_row("normal", normal, parameter_cases, ulp=6, scale=size_of_loc),
    global_row("randint", integers, lambda rng: integer_cases(rng, False), **NO_META),
    global_row("permutation", permutation, lambda rng: permutation_cases(rng, False), **NO_META),
    global_row(
        "shuffle",
        permutation,
        lambda rng: shuffle_cases(rng, False),
        shuffling(on_global_stream("shuffle")),
    ),
    global_row("choice", choice, lambda rng: choice_cases(rng, False), **NO_META),
]
