"""Casts between all dtypes, against exact arithmetic and ml_dtypes."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import strida as sd
from support.arrays import COMPLEX, DTYPES, FLOATS, HALVES, INTEGERS, STORED, bits, extremes, sample
from support.machine import ISAS, using_isa

FLOAT8, INT4 = STORED[:2], STORED[2]


def patterns(dtype):
    count = 16 if dtype == INT4 else 256**dtype.itemsize
    return np.arange(count).astype(f"u{dtype.itemsize}").view(dtype)


def nearest(value, dtype):
    """A Python number rounded once to a floating dtype, as a Python float."""
    limits = ml_dtypes.finfo(dtype)
    if value != value or value == 0:
        return float(value)
    size = math.inf
    if not math.isinf(value):
        exact = abs(Fraction(value))
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
        unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
        size = round(exact / unit) * unit
    if size > float(limits.max):
        size = float(limits.max) if dtype in FLOAT8 else math.inf
    return math.copysign(size, value)


def converted(value, dtype):
    if dtype.kind == "b":
        return value != 0
    if dtype in COMPLEX:
        return complex(nearest(value.real, dtype), nearest(value.imag, dtype))
    value = value.real
    if dtype in FLOATS + FLOAT8:
        return nearest(value, dtype)
    limits = ml_dtypes.iinfo(dtype)
    if isinstance(value, int) and dtype != INT4:
        return (value - limits.min) % 2**limits.bits + limits.min
    whole = round if dtype == INT4 else int
    return whole(min(max(value, limits.min), limits.max)) if value == value else 0


def awkward(rng, dtype):
    if dtype in STORED:
        return patterns(dtype)
    parts = [extremes(dtype), sample(rng, 40, dtype, -9, 9), sample(rng, 40, dtype, -6e4, 6e4)]
    if dtype in INTEGERS:  # just above a tie of each narrower float
        ties = [(2**top + 2 ** (top - keep) + 1) for top in (30, 62) for keep in (8, 24)]
        parts.append(np.array([tie for tie in ties if tie <= np.iinfo(dtype).max], dtype))
    if dtype in FLOATS[2:] + COMPLEX:
        nudge = 4 * float(np.finfo(dtype).eps)
        ties = [1 + 2.0**-keep + side * nudge for keep in (1, 3, 4, 8, 11) for side in (-1, 0, 1)]
        parts.append(np.array([*ties, 2.5 + nudge, 2.0**31, 2.0**32, 2.0**63, 2.0**64], dtype))
    return np.concatenate(parts)


@pytest.mark.parametrize("source", DTYPES + STORED, ids=str)
def test_every_cast_rounds_once(source, rng):
    values = awkward(rng, source)
    numbers = (values if source.kind in "biuc" else values.astype("f8")).tolist()
    for target in DTYPES + STORED:
        if target is source:
            continue
        wide = "i8" if target == INT4 else "f8" if target in HALVES + FLOAT8 else target
        expected = np.array([converted(number, target) for number in numbers], wide)
        for isa, step in itertools.product(ISAS, (1, -1)):
            with using_isa(isa):
                result = sd.asarray(values)[::step].astype(target)
            assert result.dtype == target
            assert bits(result.numpy().astype(wide)[::step]) == bits(expected), (target, isa)


@pytest.mark.parametrize("dtype", HALVES + STORED, ids=str)
def test_every_bit_pattern_widens_as_in_ml_dtypes(dtype, isa):
    values = patterns(dtype)
    with np.errstate(invalid="ignore"):
        assert bits(sd.asarray(values).astype("f4")) == bits(values.astype("f4"))
        assert bits(np.array(sd.asarray(values).tolist(), "f4")) == bits(values.astype("f4"))


@pytest.mark.parametrize("dtype", HALVES + FLOAT8, ids=str)
def test_every_tie_and_its_neighbours_narrow_as_in_ml_dtypes(dtype, isa):
    upper = np.arange(2**20, dtype="u4") << 12
    values = np.concatenate([upper - 1, upper, upper + 1]).view("f4")
    largest = float(ml_dtypes.finfo(dtype).max) if dtype in FLOAT8 else np.inf
    with np.errstate(all="ignore"):
        expected = np.clip(values, -largest, largest).astype(dtype).astype("f4")
        assert bits(sd.asarray(values).astype(dtype).numpy().astype("f4")) == bits(expected)


def test_rounding_twice():
    assert sd.asarray(1 + 2**-11 + 2**-30).astype(sd.float16).item() == 1.0009765625
    assert sd.float16(1 + 2**-11 + 2**-30).item() == 1.0009765625
    signalling = sd.asarray([0x7F800002], sd.uint32).view(sd.float32)
    assert math.isnan(signalling.astype(sd.bfloat16).item())


def test_int4_rounds_to_even_and_saturates():
    values = sd.asarray([0.5, 1.5, -2.5, 6.6, 100, -np.inf, np.nan])
    assert values.astype(sd.int4).tolist() == [0, 2, -2, 7, 7, -8, 0]
    assert sd.asarray([-9, 3, 200], sd.int4).tolist() == [-8, 3, 7]


@pytest.mark.parametrize("dtype", STORED, ids=str)
def test_storage_dtypes_move_without_a_change_of_bits(dtype):
    values = patterns(dtype)
    x, mask = sd.asarray(values), np.arange(len(values)) % 3 == 0
    assert bits(sd.concat([x[5:], x[:5]])) == bits(np.roll(values, -5))
    assert bits(x.reshape(4, -1).T.copy()) == bits(values.reshape(4, -1).T)
    assert bits(sd.where(mask, x, x[::-1])) == bits(np.where(mask, values, values[::-1]))
    assert bits(sd.where(mask, x, 1)) == bits(np.where(mask, values, np.ones(1, dtype)))
    assert bits(x.pad(1).copy()) == bytes(1) + bits(values) + bytes(1)


@pytest.mark.parametrize("dtype", STORED, ids=str)
def test_storage_dtypes_refuse_arithmetic(dtype):
    x = sd.ones((2, 2), dtype)
    for compute in (lambda: x + x, lambda: x * 2.0, lambda: sd.exp(x), x.sum, x.argmax):
        with pytest.raises(TypeError, match="is for storage"):
            compute()
    with pytest.raises(TypeError, match="astype"):
        sd.concat([x, sd.ones((2, 2))])


@pytest.mark.parametrize(
    ("scale", "axis"), [([1.0, 2.0], None), ([1.0, 2.0, 3.0], 1), ([[1.0, 2.0, 3.0]], None)]
)
def test_a_scale_must_suit_the_shape(scale, axis):
    with pytest.raises(ValueError, match=r"quantize: a scale of shape .* \(3, 4\)"):
        sd.quantize(sd.ones((3, 4)), scale, sd.int8, axis)


@pytest.mark.parametrize("dtype", [sd.float8, sd.float8_e5m2, sd.float16, sd.int8, sd.int4])
def test_a_block_of_zeros_survives_its_scale_of_zero(dtype):
    x = sd.asarray([[0, 0], [2, -4]], sd.float16)
    scale = abs(x).max(1) / 4
    assert sd.dequantize(sd.quantize(x, scale, dtype, 0), scale, 0).tolist() == x.tolist()
