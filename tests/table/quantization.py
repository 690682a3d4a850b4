import ml_dtypes
import numpy as np

from support.arrays import FLOATS, STORED, sample
from table import Case, Row

SCALES = [((), None), ((12,), 1), ((6,), -2), ((6, 3), None), ((2, 4), None), ((1, 12), None)]


def spread(scale, shape, axis):
    if axis is not None:
        return np.expand_dims(scale, 1 - axis % 2)
    for number, count in enumerate(scale.shape):
        scale = np.repeat(scale, shape[number] // count, number)
    return scale


def quantize(x, scale, dtype, axis):
    work = np.promote_types(x.dtype, "f4")
    with np.errstate(over="ignore"):
        ratio = x.astype(work) / spread(scale, x.shape, axis).astype(work)
    if "int" in dtype.name:
        limits = ml_dtypes.iinfo(dtype)
        return np.clip(np.rint(ratio), limits.min, limits.max).astype("i4").astype(dtype)
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(ratio, -largest, largest).astype(dtype)


def dequantize(q, scale, axis):
    work = np.promote_types(scale.dtype, "f4")
    return (q.astype(work) * spread(scale, q.shape, axis).astype(work)).astype(scale.dtype)


def quantize_cases(rng):
    for source in FLOATS:
        for target in [*STORED, np.dtype("i1"), np.dtype("u1")]:
            for shape, axis in SCALES:
                x = sample(rng, (6, 12), source, -30, 30)
                yield Case(x, sample(rng, shape, source, 0.05, 4), target, axis)


def saturating_cases(rng):
    yield from quantize_cases(rng)
    for source, target in (("f4", "f2"), ("f8", "f2"), ("f8", "f4"), ("f8", "f8")):
        x = np.array([1, 1e6, -1e6, 3e38, np.inf, np.nan], source)
        yield Case(x, np.array(0.5, source), np.dtype(target), None)


def dequantize_cases(rng):
    for case in quantize_cases(rng):
        yield Case(quantize(*case.args), case.args[1], case.args[3])


ROWS = [
    Row("quantize", quantize, saturating_cases),
    Row("dequantize", dequantize, dequantize_cases),
]
