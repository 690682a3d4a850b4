"""Small changes to a sound argument, which get past the first checks."""

import dataclasses

import numpy as np

from fuzz import between, pick
from fuzz.arguments import FORMS, Array
from fuzz.values import HUGE, any_dtype, awkward
from support.arrays import DTYPES, extremes


def mutated(rng, value):
    if rng.random() < 0.25:
        return awkward(rng)
    if isinstance(value, Array) and not value.is_vast:
        if rng.random() < 0.25:
            return dataclasses.replace(value, form=pick(rng, FORMS))
        return dataclasses.replace(value, values=_other_array(rng, value.values))
    if type(value) in (list, tuple) and value:
        return _other_sequence(rng, value)
    if type(value) is dict and value:
        key = pick(rng, list(value))
        others = {other: item for other, item in value.items() if other != key}
        return pick(
            rng, (others, value | {"other": value[key]}, value | {key: mutated(rng, value[key])})
        )
    if type(value) in (int, float) and abs(value) < 2**63:
        return _other_number(rng, value)
    if type(value) is str:
        return pick(rng, (value.upper(), value[:-1], value + "\0", value.encode(), [value]))
    return awkward(rng)


def _other_number(rng, number):
    near = (number + 1, number - 1, -number, 0, 2 * number + 1, 1, -1)
    # These equal the number, so a cache may take them for it.
    alike = (float(number), complex(number), bool(number), Array(np.array(number)), (number,))
    return pick(rng, pick(rng, (near, near, alike, HUGE)))


def _other_sequence(rng, items):
    kind, at = type(items), between(rng, 0, len(items) - 1)
    before, item, after = list(items[:at]), items[at], list(items[at + 1 :])
    match rng.integers(8):
        case 0:
            return kind(before + after)
        case 1:
            return kind([*before, item, item, *after])
        case 2:
            return (list if kind is tuple else tuple)(items[:: pick(rng, (1, -1))])
        case 3 if all(type(each) is int and abs(each) < 2**63 for each in items):
            return Array(np.array(items))
    return kind([*before, mutated(rng, item), *after])


def _other_array(rng, array):
    shape, axis = list(array.shape), between(rng, 0, max(array.ndim - 1, 0))
    match rng.integers(12):
        case 0 | 1 | 2:
            return (array.real if array.dtype.kind == "c" else array).astype(any_dtype(rng))
        case 3 | 4 if array.size and array.dtype in DTYPES:
            array = array.copy()
            array.flat[rng.integers(array.size)] = pick(rng, extremes(array.dtype))
            return array
        case 5:
            return array.T
        case 6:
            shape.insert(between(rng, 0, array.ndim), pick(rng, (1, 1, 2)))
        case 7:
            del shape[axis : axis + pick(rng, (1, 1, 32))]
        case 8 if array.ndim > 1:
            shape[axis], shape[axis - between(rng, 1, array.ndim - 1)] = 0, pick(rng, HUGE[:2])
            return np.empty(shape, array.dtype)
        case 9 if rng.random() < 0.3:
            shape = [1] * (between(rng, 31, 32) - array.ndim) + shape
        case _ if shape:
            shape[axis] = pick(rng, (0, 1, max(shape[axis] - 1, 0), shape[axis] + 1))
    return np.resize(array, shape[-32:])
