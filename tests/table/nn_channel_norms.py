import numpy as np

import strida as sd
from support.arrays import FLOATS, bfloat16, sample
from table import Case, Row


def result_dtype(*arrays):
    dtypes = {array.dtype for array in arrays if array is not None}
    if len(dtypes) > 1 and bfloat16 in dtypes:
        dtypes = dtypes - {bfloat16} | {np.dtype("f4")}
    dtype = np.result_type(*dtypes)
    return dtype if dtype in FLOATS else np.dtype("f8")


def by_channel(vector, x, absent=None):
    return absent if vector is None else vector.astype("f8").reshape(-1, *[1] * (x.ndim - 2))


def standardized(x, axes, eps):
    x = x.astype("f8").astype(np.longdouble)
    if not x.size:
        return x
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def affine(y, x, weight, bias):
    y = y * by_channel(weight, x, 1) + by_channel(bias, x, 0)
    return y.astype("f8").astype(result_dtype(x, weight, bias))


def batch_norm(x, mean, var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5):
    if training:
        y = standardized(x, (0, *range(2, x.ndim)), eps)
    else:
        y = (x.astype("f8") - by_channel(mean, x)) / np.sqrt(by_channel(var, x) + eps)
    return affine(y, x, weight, bias)


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    grouped = x.reshape(len(x), groups, x.size // (len(x) * groups or 1))
    return affine(standardized(grouped, 2, eps).reshape(x.shape), x, weight, bias)


def with_running_statistics(x, weight, bias):
    """Each example of a vmap gets statistics of its own, as it has an input of its own."""
    mean, var = (x.detach().sum((0, *range(2, x.ndim))) for _ in range(2))
    return sd.nn.batch_norm(x, mean, var, weight, bias, training=True)


# (shape, groups)
SMALL = [
    ((5, 6), 2),
    ((3, 37), 1),
    ((2, 4, 9), 4),
    ((3, 6, 4, 4), 3),
    ((2, 4, 7, 7), 2),
    ((1, 2, 3, 2, 5), 1),
    ((4, 1, 33), 1),
    ((3, 4, 1, 1), 2),
    ((0, 4, 3), 2),
    ((2, 0, 3), 3),
    ((2, 4, 0), 2),
]
LARGE = [
    ((9, 90, 7, 7), 9),
    ((2, 3, 71, 70), 1),
    ((70, 1030), 2),
    ((5003, 6), 2),
    ((1, 4500, 3, 3), 1),
    ((2001, 6, 3), 3),
]


def operands(rng, geometries):
    """An input, its groups, a weight and a bias."""
    for number, (shape, groups) in enumerate(geometries):
        other = FLOATS[(0, 1, 3)[number % 3]]
        for dtype in (
            (np.dtype("f4"), other) if geometries is SMALL else (FLOATS[(2 + number) % 4],)
        ):
            vectors = [sample(rng, shape[1:2], dtype, -2, 2) for _ in range(2)]
            kept = (3, 1, 2, 0)[number % 4] if dtype == other else 3
            yield (
                sample(rng, shape, dtype, -2, 6),
                groups,
                *(vector if kept >> bit & 1 else None for bit, vector in enumerate(vectors)),
            )
    if geometries is SMALL:
        for first, second in (("f2", "f4"), ("f4", "f8"), ("i2", "f4"), ("i8", "i8")):
            yield sample(rng, (4, 4, 5), first), 2, sample(rng, 4, second), None


def batch_norm_cases(geometries):
    def cases(rng):
        for x, _, weight, bias in operands(rng, geometries):
            mean, var = (sample(rng, x.shape[1:2], "f4", 0.5, 3) for _ in range(2))
            yield Case(x, mean, var, weight, bias, eps=1e-3)
            yield Case(x, None, None, weight, bias, training=True)

    return cases


def group_norm_cases(geometries):
    return lambda rng: (Case(*arguments) for arguments in operands(rng, geometries))


def running_cases(rng):
    for shape in ((7, 5), (3, 4, 5, 2)):
        yield Case(*(sample(rng, s, "f4") for s in (shape, shape[1:2], shape[1:2])))


def size_of_terms(*args, **kwargs):
    return 4.0


ACCURACY = {"ulp": 4, "scale": size_of_terms}
ROWS = [
    Row("nn.batch_norm", batch_norm, batch_norm_cases(SMALL), batch_norm_cases(LARGE), **ACCURACY),
    Row(
        "nn.batch_norm",
        lambda x, weight, bias: batch_norm(x, None, None, weight, bias, training=True),
        running_cases,
        function=with_running_statistics,
        **ACCURACY,
    ),
    Row("nn.group_norm", group_norm, group_norm_cases(SMALL), group_norm_cases(LARGE), **ACCURACY),
]
