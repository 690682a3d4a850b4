import numpy as np

import strida as sd
from support.arrays import FLOATS, INTEGERS, sample
from table import Case, Row


def result_dtype(*arrays):
    dtype = sd.result_type(*[a.dtype.name for a in arrays if a is not None])
    return next((known for known in FLOATS if known.name == dtype.name), np.dtype("f8"))


def precise(x):
    return x.astype("f8").astype(np.longdouble)


def rounded(x, dtype):
    return np.asarray(x).astype("f8").astype(dtype)


def precise_log_softmax(x, axis):
    x = precise(x) - precise(x).max(axis, keepdims=True, initial=-np.inf)
    others = np.where(x == 0, 0, np.exp(x)).sum(axis, keepdims=True)
    return x - np.log1p(others + ((x == 0).sum(axis, keepdims=True) - 1))


def log_softmax(x, axis=-1):
    return rounded(precise_log_softmax(x, axis), result_dtype(x))


def softmax(x, axis=-1):
    return rounded(np.exp(precise_log_softmax(x, axis)), result_dtype(x))


def norm(x, weight, bias, axis, eps, centres):
    y, axes = precise(x), tuple(np.array(axis, int, ndmin=1) % x.ndim)
    shape = [size if number in axes else 1 for number, size in enumerate(x.shape)]
    length = np.prod(shape)
    if centres:
        y = y - y.sum(axes, keepdims=True) / length
    y = y / np.sqrt((y * y).sum(axes, keepdims=True) / length + eps)
    y = y if weight is None else y * precise(weight).reshape(shape)
    y = y if bias is None else y + precise(bias).reshape(shape)
    return rounded(y, result_dtype(x, weight, bias))


def layer_norm(x, weight=None, bias=None, *, axis=-1, eps=1e-5):
    return norm(x, weight, bias, axis, eps, True)


def rms_norm(x, weight=None, *, axis=-1, eps=1e-5):
    return norm(x, weight, None, axis, eps, False)


def cross_entropy(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    axis, has_labels = min(x.ndim - 1, 1), target.ndim < x.ndim
    dtype, classes = result_dtype(x, None if has_labels else target, weight), x.shape[axis]
    logs = np.moveaxis(precise_log_softmax(x, axis), axis, -1)
    weights = np.ones(classes) if weight is None else precise(weight)
    if has_labels:
        kept = (target != ignore_index)[..., None]
        chances = precise((target[..., None] == np.arange(classes)) & kept)
        count = (chances * weights).sum()
    else:
        kept, chances = True, np.moveaxis(precise(target), axis, -1)
        count = np.float64(x.size // classes)
    masses = kept * weights * (chances * (1 - label_smoothing) + label_smoothing / classes)
    losses = -(masses * logs).sum(-1)
    totals = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / count}
    return rounded(totals[reduction], dtype)


# Rows that are short or have tails, along the last, the first and a middle axis.
SMALL = [
    ((1,), 0),
    ((7,), -1),
    ((3, 10), 1),
    ((21, 10), -1),
    ((2, 33), -1),
    ((2, 61), -1),
    ((3, 96), -1),
    ((5, 19), 0),
    ((40, 9), -2),
    ((35, 3), 0),
    ((2, 5, 17), 1),
    ((9, 3, 2), 1),
    ((0, 4), 1),
    ((4, 0), 1),
]
# Many tiles, several blocks, rows too long to stage at once, and tiles that threads share.
LARGE = [
    ((2001, 10), 1, "f4"),
    ((60, 389), 1, "f8"),
    ((9, 2100), 1, FLOATS[1]),
    ((1, 40_003), 1, "f4"),
    ((1, 33_001), 1, "f2"),
    ((2, 70, 270), 1, "f4"),
    ((1, 1100, 37), 1, "f4"),
]
SEVERAL_AXES = [((2, 3, 5), (1, 2)), ((4, 3, 9), (0, 2)), ((3, 4, 10), (1, 0)), ((3, 5), (0, 1))]


def in_every_dtype(forms):
    for number, (shape, axis) in enumerate(forms):
        for dtype in ("f4", "f8", FLOATS[number % 2]):
            yield shape, axis, dtype


def softmax_cases(forms):
    return lambda rng: (Case(sample(rng, shape, dtype), axis) for shape, axis, dtype in forms)


def norm_cases(forms, parts):
    def cases(rng):
        for number, (shape, axis, dtype) in enumerate(forms):
            row = [shape[a] for a in sorted(np.array(axis, ndmin=1) % len(shape))]
            # Every choice of parameters comes in turn, and now and then in another dtype.
            other = "f4" if number % 5 == 4 else dtype
            given = [
                None if number >> i & 1 else sample(rng, row, other, -1, 1) for i in range(parts)
            ]
            yield Case(sample(rng, shape, dtype), *given, axis=axis, eps=(1e-5, 0.25)[number % 2])

    return cases


def entropy_cases(forms):
    def cases(rng):
        for number, (shape, _, dtype) in enumerate(forms):
            axis = min(len(shape) - 1, 1)
            classes, options = shape[axis], {}
            if number % 4 == 3 and dtype != "i2":
                target = sample(rng, shape, dtype, 0, 2 / classes)
            else:
                rows = shape[:axis] + shape[axis + 1 :]
                target = sample(rng, rows, INTEGERS[(number + 3) % 8], 0, classes - 1)
                if target.size > 1 and number % 2:
                    options["ignore_index"] = int(target.flat[0])
            if rng.random() < 0.5:
                options["weight"] = sample(rng, classes, "f4" if number % 5 else dtype, 0.5, 2)
            options["label_smoothing"] = (0.0, 0.0, 0.125)[rng.integers(3)]
            options["reduction"] = ("mean", "none", "sum")[rng.integers(3)]
            yield Case(sample(rng, shape, dtype), target, **options)

    return cases


FORMS = [*in_every_dtype(SMALL), ((3, 5), 1, "i2")]
NORM_FORMS = FORMS + list(in_every_dtype(SEVERAL_AXES))
LARGE_NORMS = [*LARGE, ((30, 9, 130), (0, 2), "f4")]

ROWS = [
    # The difference from the peak, up to 8 here, is rounded before its exponential is taken.
    Row("nn.softmax", softmax, softmax_cases(FORMS), softmax_cases(LARGE), ulp=12),
    Row("nn.log_softmax", log_softmax, softmax_cases(FORMS), softmax_cases(LARGE), ulp=8),
    Row(
        "nn.layer_norm",
        layer_norm,
        norm_cases(NORM_FORMS, 2),
        norm_cases(LARGE_NORMS, 2),
        ulp=4,
        scale=lambda *args, **kwargs: 2,
    ),
    Row("nn.rms_norm", rms_norm, norm_cases(NORM_FORMS, 1), norm_cases(LARGE_NORMS, 1), ulp=5),
    Row(
        "nn.cross_entropy",
        cross_entropy,
        entropy_cases([form for form in FORMS if form[0] != (4, 0)]),
        entropy_cases(LARGE),
        ulp=8,
    ),
]
