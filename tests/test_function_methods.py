"""`reduce`, `accumulate` and `outer` of the binary functions, against NumPy's."""

import functools

import numpy as np
import pytest

import strida as sd
from strida._ops.function_methods import accumulate_with, outer_with, reduce_with
from support.arrays import INTEGERS, assert_matches, bits, extremes, sample
from support.machine import using_threads
from support.views import KINDS, WRITABLE, Guarded

EXACT = [
    *("add", "subtract", "multiply", "floor_divide", "remainder", "maximum", "minimum", "fmax"),
    *("fmin", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_right_shift", "copysign"),
    *("logical_and", "logical_or", "logical_xor", "equal", "less", "nextafter"),
]
ROUNDED = ["divide", "hypot", "logaddexp", "atan2", "pow"]
LAYOUTS = [((1,), 0), ((7,), -1), ((3, 70), 0), ((70, 3), 1), ((2, 5, 4), 1), ((0, 3), 1)]


def check(ours, theirs, name, x, kind="dense", **keywords):
    tensor = Guarded(x, kind).tensor
    try:
        with np.errstate(all="ignore"):
            expected = np.asarray(getattr(getattr(np, name), theirs)(x, **keywords))
    except (TypeError, ValueError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            ours(getattr(sd, name), tensor, **keywords)
        return
    if name in ("atan2", "pow") and theirs == "reduce" and x.size:
        # NumPy's AVX-512 loops of these two reduce to f(first, last).
        steps = np.moveaxis(x.astype(expected.dtype), keywords["axis"], 0)
        expected = np.reshape(functools.reduce(getattr(np, name), steps), expected.shape)
    result = ours(getattr(sd, name), tensor, **keywords)
    ulp = 64 if name in (*ROUNDED, "add", "multiply") else 0
    assert_matches(result, expected, ulp=ulp, note=f"{name} {x.dtype}{x.shape} {keywords}")
    assert not sd.may_share_memory(result, tensor)
    ghost = ours(getattr(sd, name), tensor.to_device("meta"), **keywords)
    assert (ghost.shape, ghost.dtype) == (result.shape, result.dtype)


@pytest.mark.parametrize("name", EXACT + ROUNDED)
def test_reduce_and_accumulate(name, rng, isa):
    for dtype in ("?", "u2", "i4", "f4", "f8"):
        for number, (shape, axis) in enumerate(LAYOUTS):
            x, kind = sample(rng, shape, dtype, 0.75, 1.25 if dtype[0] == "f" else 5), KINDS[number]
            if name in ROUNDED and dtype in ("?", "u2") and name != "divide":
                x = x.astype("i4")  # NumPy would round to float16 at every step
            check(accumulate_with, "accumulate", name, x, kind, axis=axis)
            check(reduce_with, "reduce", name, x, kind, axis=axis, keepdims=number == 2)


@pytest.mark.parametrize(
    "name", ["subtract", "maximum", "fmin", "bitwise_and", "bitwise_xor", "add"]
)
def test_keywords_of_reduce(name, rng):
    x, mask = sample(rng, (4, 5, 6), "i4", -99, 99), rng.random((5, 6)) < 0.6
    for axis in (0, 2, (0, 2), None, ()):
        for keywords in ({}, {"initial": 9}, {"where": mask}, {"initial": 9, "where": mask}):
            check(reduce_with, "reduce", name, x, axis=axis, **keywords)
    for keywords in ({}, {"initial": 9}):
        check(reduce_with, "reduce", name, x[:0], **keywords)
        check(reduce_with, "reduce", name, x[0, 0, 0, ...], **keywords)
    check(reduce_with, "reduce", name, x, dtype="i1")
    check(accumulate_with, "accumulate", name, x, dtype="i8")
    check(accumulate_with, "accumulate", name, x[:0])


@pytest.mark.parametrize("name", ["maximum", "minimum", "fmax"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "c8", "c16"])
def test_running_extremes_and_nan(name, dtype, rng, isa):
    x = sample(rng, (40, 40), dtype).round()
    x[rng.random(x.shape) < 0.02] = np.nan
    for axis in (0, 1):
        check(accumulate_with, "accumulate", name, x, axis=axis)


def test_running_extremes_of_large_unsigned_integers():
    x = np.array([5, 2**63 + 1, 7, 2**64 - 1], "u8")
    check(accumulate_with, "accumulate", "maximum", x)
    check(accumulate_with, "accumulate", "minimum", x[::-1])


@pytest.mark.parametrize("kind", WRITABLE)
def test_out(kind, rng):
    x = sample(rng, (300, 270), "f8")
    out = Guarded(np.zeros_like(x), kind)
    assert accumulate_with(sd.subtract, x, 0, out=out.tensor) is out.tensor
    assert_matches(out.tensor, np.subtract.accumulate(x))
    out.assert_guards_intact()
    out = Guarded(np.zeros(300), kind)
    assert reduce_with(sd.subtract, x, 1, out=out.tensor) is out.tensor
    assert_matches(out.tensor, np.subtract.reduce(x, 1))
    same = sd.array(x)
    assert_matches(accumulate_with(sd.subtract, same, 1, out=same), np.subtract.accumulate(x, 1))


def test_same_bits_on_any_number_of_threads(rng):
    x, seen = sample(rng, (40, 3000), "f4"), set()
    for threads in (1, 2, 5):
        with using_threads(threads):
            seen.add(bits(accumulate_with(sd.logaddexp, x)))
    assert len(seen) == 1


def test_outer(rng):
    a, b = sample(rng, (2, 3), "i2"), sample(rng, 4, "f4")
    for name in ("subtract", "less", "multiply"):
        for left, right in ((a, b), (b, a), (2, b), (a, [1, 2])):
            expected = getattr(np, name).outer(left, right)
            assert_matches(outer_with(getattr(sd, name), left, right), expected)
    out = sd.zeros((2, 3, 4))
    assert outer_with(sd.add, a, b, out=out) is out


def test_errors():
    x = sd.ones((2, 3), "i4")
    with pytest.raises(ValueError, match=r"subtract\.reduce: the order matters"):
        reduce_with(sd.subtract, x, None)
    with pytest.raises(ValueError, match=r"add\.accumulate: only one axis"):
        accumulate_with(sd.add, x, (0, 1))
    with pytest.raises(TypeError, match=r"add\.accumulate: a 0-d"):
        accumulate_with(sd.add, 1)
    with pytest.raises(sd.AxisError, match=r"divide\.reduce: axis 2"):
        reduce_with(sd.divide, x, 2)
    with pytest.raises(ValueError, match="negative integer powers"):
        reduce_with(sd.pow, [2, -1])
    assert reduce_with(sd.pow, [-2, 3]) == -8


SERIAL = ["subtract", "multiply", "divide", "maximum", "minimum", "fmax", "fmin", "not_equal"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]


@pytest.mark.parametrize("name", [name for name in SERIAL + BITWISE if name != "multiply"])
def test_long_lines(name, rng, isa):
    layouts = [((9001,), 0), ((700, 3), 0), ((70, 700), 0), ((9, 700), 1), ((2, 70, 9), 1)]
    for turn, dtype in enumerate(("?", "i1", "u1", "i2", "u4", "i8", "u8", "f4", "f8")):
        for number, (shape, axis) in enumerate(layouts):
            x = (
                sample(rng, shape, dtype, 0.99, 1.01)
                if dtype[0] == "f"
                else _rare(rng, shape, dtype)
            )
            x = ~x if name == "bitwise_and" and dtype[0] != "f" else x
            kind = KINDS[(turn + number) % len(KINDS)]
            if name != "divide" or dtype[0] == "f":
                check(accumulate_with, "accumulate", name, x, kind, axis=axis)
                check(reduce_with, "reduce", name, x, kind, axis=axis, keepdims=number == 2)


def _rare(rng, shape, dtype):
    """Mostly zeros, and else single bits, so that no result is settled early."""
    bit = np.uint64(1) << rng.integers(0, 8 * np.dtype(dtype).itemsize, shape, "u8")
    return (bit * (rng.random(shape) < 0.01)).astype(dtype)


@pytest.mark.parametrize("name", [name for name in SERIAL + BITWISE if name != "not_equal"])
def test_steps_give_the_bits_of_the_function(name, isa):
    function = getattr(sd, name)
    for dtype in (*INTEGERS, "f4", "f8"):
        if name in BITWISE if np.dtype(dtype).kind == "f" else name == "divide":
            continue
        a, b = (sd.array(side.ravel()) for side in np.meshgrid(*[extremes(dtype)] * 2))
        expected, updated = np.asarray(function(a, b)), a.copy()
        function.at(updated, sd.arange(a.size), b)
        assert_matches(updated, expected, signed_zeros=True)
        if name not in ("multiply", "maximum", "minimum"):  # which are scans
            pairs = sd.stack([a, b], 1)
            chained = [function.accumulate(pair)[1] for pair in pairs]
            assert_matches(sd.stack(chained), expected, signed_zeros=True)


@pytest.mark.parametrize("name", ["subtract", "multiply", "maximum", "fmin", "bitwise_xor"])
@pytest.mark.parametrize("shape", [(50,), (50, 3), (600_000,)])
def test_at_takes_many_duplicates_in_order(name, shape, rng):
    for dtype in ("i1", "u2", "i8") if name == "bitwise_xor" else ("u1", "i8", "f8"):
        x, index = sample(rng, shape, dtype, 1, 99), rng.integers(0, shape[0], 60_000)
        values = sample(rng, index.shape + shape[1:], dtype, 0, 99)
        values = values | 1 if dtype != "f8" else 2.0 ** np.sign(values - 50)
        x, expected = (x.round() if dtype == "f8" else x), x.round()
        getattr(np, name).at(expected, index, values)
        for threads in (1, 3):
            with using_threads(threads):
                getattr(sd, name).at(tensor := sd.array(x), sd.asarray(index), values)
            assert_matches(tensor, expected)


def test_extremes_that_skip_nan(rng, isa):
    x = sample(rng, (70, 90), "f4")
    x[rng.random(x.shape) < 0.5], x[3], x[:, 5] = np.nan, np.nan, np.nan
    for axis in (0, 1, None):
        check(reduce_with, "reduce", "fmax", x, axis=axis)
        check(reduce_with, "reduce", "fmin", x.astype("f2"), axis=axis)
    assert sd.grad(sd.fmax.reduce)(sd.array([1.0, np.nan, 3.0])).tolist() == [0, 0, 1]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_sum_wraps_in_its_own_dtype(dtype, rng, isa):
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (300, 70, 3), dtype)
    for axis in (0, 1, 2, (0, 1), None):
        check(reduce_with, "reduce", "add", x, axis=axis, dtype=dtype)
    check(reduce_with, "reduce", "add", x[:0], dtype=dtype)
