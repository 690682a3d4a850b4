"""The tensor's facts, its conversions, dtypes, and 0-d tensors as scalars."""

import array
import copy
import itertools
import math
import operator

import ml_dtypes
import numpy as np
import pytest

import strida as sd
from support.arrays import DTYPES, HALVES, assert_matches, bfloat16, sample
from support.views import KINDS, Guarded

NUMPYS = [dtype for dtype in DTYPES if dtype != bfloat16]
OPERATORS = (
    "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift matmul eq ne lt le gt ge"
)


def test_promotion_and_casting_rules_are_numpys():
    for a, b in itertools.product(NUMPYS, repeat=2):
        assert sd.promote_types(a, b) == np.promote_types(a, b)
        for casting in ("no", "safe", "same_kind", "unsafe"):
            assert sd.can_cast(a, b, casting) == np.can_cast(a, b, casting), (a, b, casting)
        for other in (True, 1, 1.0, 1j, np.dtype("i1"), np.dtype("f2")):
            assert sd.result_type(a, b, other) == np.result_type(a, b, other)
    assert sd.promote_types(*HALVES) is sd.float32


def test_dtypes_have_many_spellings_and_limits():
    for spelling in ("float32", "f4", "<f4", "single", np.float32, np.dtype("f4"), sd.float32):
        assert sd.dtype(spelling) is sd.float32
    assert [sd.dtype(t) for t in (bool, int, float, complex)] == ["?", "i8", "f8", "c16"]
    assert (sd.float32.name, sd.float32.itemsize, sd.float32.kind) == ("float32", 4, "f")
    assert (sd.float32(2).dtype, sd.float32(2).shape) == (sd.float32, ())
    for dtype in NUMPYS:
        for family in ("floating", "integer", "signedinteger", "inexact", "number"):
            expected = np.issubdtype(dtype, getattr(np, family))
            assert sd.issubdtype(dtype, getattr(sd, family)) == expected
        assert sd.isdtype(dtype, ("bool", "integral")) == (dtype.kind in "biu")


@pytest.mark.parametrize(
    "name", ["float16", "bfloat16", "float32", "complex128", "float8_e4m3fn", "float8_e5m2"]
)
def test_finfo(name):
    ours, theirs = sd.finfo(name), ml_dtypes.finfo(name)
    for field in ("bits", "eps", "max", "min", "smallest_normal", "smallest_subnormal", "maxexp"):
        assert getattr(ours, field) == float(getattr(theirs, field)), field


def test_iinfo():
    assert (sd.iinfo(sd.int4).min, sd.iinfo(sd.int4).max) == (-8, 7)
    assert (sd.iinfo(sd.uint64).min, sd.iinfo(sd.uint64).max) == (0, 2**64 - 1)


def test_broadcast_shapes():
    assert sd.broadcast_shapes((3, 1), [2, 1, 4], 4, ()) == (2, 3, 4)
    assert sd.broadcast_shapes() == ()


def test_the_default_dtype():
    assert (sd.arange(2) * 0.5).dtype is sd.float64
    sd.set_default_dtype(sd.float32)
    try:
        made = [sd.zeros(1), sd.asarray([0.5]), sd.arange(2) * 0.5, sd.linspace(0, 1)]
        assert {x.dtype for x in made} == {sd.get_default_dtype()} == {sd.float32}
        tenths = sd.asarray([0.1, 0.2], sd.float64)
        assert sd.isin(tenths, 0.1).tolist() == [True, False]
        assert sd.append(tenths, 0.1)[-1] == sd.dot(tenths[0], 1.0) == tenths[0]
        with pytest.raises(TypeError, match="float8_e4m3fn is not"):
            sd.set_default_dtype("float8")
    finally:
        sd.set_default_dtype(sd.float64)


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_in_all_forms(name, rng, numpy_dispatch):
    a, b = sample(rng, (2, 3, 3), "i4", 1, 5)
    apply = getattr(operator, name)
    for other in (b, b.tolist(), *([] if name == "matmul" else [2, np.int64(2)])):
        assert_matches(apply(sd.asarray(a), other), apply(a, other))
        assert_matches(apply(other, sd.asarray(a)), apply(other, a))
    if update := getattr(operator, f"i{name.rstrip('_')}", None):
        a = a.astype("f8") if name == "truediv" else a
        x = sd.array(a)
        assert update(x, b) is x
        assert_matches(x, update(a, b))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_lists_bytes_and_numpy_both_ways(dtype, rng):
    for shape, kind in itertools.product([(), (2, 0), (2, 3, 4)], KINDS):
        values = sample(rng, shape, dtype)
        x = Guarded(values, kind).tensor
        assert (x.tolist(), x.tobytes()) == (values.tolist(), values.tobytes())
        assert_matches(sd.asarray(x.tolist(), dtype), values)
        assert_matches(sd.asarray(np.asarray(x)), values)


def test_memory_is_shared_with_numpy_and_buffers():
    source, numbers = np.zeros((2, 3)), array.array("h", [1, 2])
    sd.Tensor(source[::-1].T)[0, 0] = 1
    np.asarray(sd.asarray(source))[0, 1] = 2
    sd.array(source)[...] = 9
    sd.asarray(numbers)[1] = 7
    assert (source.tolist(), numbers.tolist()) == ([[0, 2, 0], [1, 0, 0]], [1, 7])


def test_an_export_keeps_its_memory():
    exports = [np.asarray(sd.full(100, 3.0)), np.asarray(sd.full(98, 3.0).pad(1, 3))]
    sd.zeros(100), sd.zeros(100)
    assert [export.sum() for export in exports] == [300, 300]


@pytest.mark.parametrize(
    "data",
    [[], [[]], True, [1, True], [1, 2.5], [2**63], [1j, 2], range(3), [np.float32(1), np.int8(2)],
     [np.ones(2, "f4"), [1, 2]], ((1, 2), [3, 4]), np.arange(3, dtype=">i4"), np.float16(2)],
    ids=repr,
)  # fmt: skip
def test_data_gets_numpys_dtype(data):
    expected = np.asarray(data)
    assert_matches(sd.asarray(data), expected.astype(expected.dtype.newbyteorder("=")))


def test_facts_and_layout():
    x = sd.Tensor(sd.zeros((4, 5, 6), sd.float32)[1:, ::-1, 2], name="x")
    assert (x.shape, x.ndim, x.size, x.itemsize, x.nbytes, len(x)) == ((3, 5), 2, 15, 4, 60, 3)
    assert (x.strides, x.offset, x.byte_offset((1, 1)), x.name) == ((120, -24), 56, 320, "x")
    assert (x.storage.nbytes, x.device, x.layout) == (480, "cpu", sd.Layout("f4", (3, 5), (30, -6)))
    column_major = sd.empty((2, 3), order="F").layout
    assert (column_major.is_f, column_major.is_c, column_major.is_blas_target) == (
        True,
        False,
        True,
    )
    assert sd.empty((2, 3, 4), order=(1, 2, 0)).layout.strides == (1, 8, 2)
    assert x.expand(2, 3, 5).layout.is_broadcast
    assert x.eval() is x
    assert x.contiguous().flags.c_contiguous


def test_copies_are_independent():
    x = sd.Tensor([1, 2], name="x")
    for other in (copy.copy(x), copy.deepcopy(x), x.copy(), x.cast(x.dtype), +x):
        other[0] = 9
    assert x.tolist() == [1, 2]


def test_a_0d_tensor_acts_like_a_scalar():
    a = sd.asarray([3, 1, 2])
    a[0], a[2] = a[2], a[0]
    first = alias = a[0]
    first += 5
    assert (a.tolist(), first, alias) == ([2, 1, 3], 7, 2)
    assert {a[1]: "one"}[1] == "one"
    assert (list(range(a[0])), "abc"[a[1]], round(a.mean() + 0.6), 3 in a) == ([0, 1], "b", 3, True)
    assert (int(a[2]), float(a[2]), complex(a[2]), a.item(-1)) == (3, 3.0, 3 + 0j, 3)
    assert sd.zeros((a[0], a[2])).shape == (2, 3)
    assert ([0] * a.max(), a[0] * (1,), math.trunc(a.mean() + 0.5)) == ([0, 0, 0], (1, 1), 2)
    assert isinstance(a[0], sd.integer) and isinstance(a.mean(), (sd.int64, sd.float64))
    assert not isinstance(a, sd.integer) and not isinstance(a[0], (sd.floating, sd.int32))


def test_a_meta_tensor_allocates_nothing():
    before = sd.memory_stats()["in_use"]
    x = sd.empty((2**20, 2**20), device="meta")
    y = (sd.exp(x) @ x.T + 1).sum(0, keepdims=True)
    assert (y.shape, y.device, x.storage.nbytes) == ((1, 2**20), sd.Device("meta"), 2**43)
    assert sd.outer(x[0], 2).shape == (2**20, 1)
    assert sd.may_share_memory(x[:2], x.T) and not sd.may_share_memory(x[:2], x[2:])
    assert sd.memory_stats()["in_use"] == before


def test_the_array_api_finds_the_library():
    assert sd.ones(1).__array_namespace__(api_version=sd.__array_api_version__) is sd
    inspection = sd.__array_namespace_info__()
    assert len(inspection.dtypes()) == 13
    assert list(inspection.dtypes(kind="real floating")) == ["float32", "float64"]
    assert inspection.default_dtypes()["real floating"] is sd.float64
    with pytest.raises(ValueError, match=r"'2019\.1'"):
        sd.ones(1).__array_namespace__(api_version="2019.1")


@pytest.mark.parametrize("nested", [[np.zeros(0, int), []], [[()], [np.zeros(0, "f4")]]])
def test_an_empty_list_has_no_say_in_the_dtype(nested):
    assert sd.array(nested).dtype == np.array(nested).dtype
