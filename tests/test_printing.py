"""Printing, against NumPy's own output."""

import threading

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

import strida as sd
from support.arrays import COMPLEX, DTYPES, FLOATS, bfloat16, extremes, sample
from support.views import KINDS, Guarded

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != bfloat16]
NUMPY_INEXACT = [dtype for dtype in FLOATS + COMPLEX if dtype != bfloat16]
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "precision": st.integers(0, 20),
        "threshold": st.integers(0, 60),
        "edgeitems": st.integers(1, 4),
        "linewidth": st.integers(1, 120),
        "suppress": st.booleans(),
        "nanstr": st.sampled_from(["?", "missing"]),
        "infstr": st.sampled_from(["oo", "infinity"]),
        "sign": st.sampled_from("-+ "),
        "floatmode": st.sampled_from(["fixed", "unique", "maxprec", "maxprec_equal"]),
    },
)


class tensor(np.ndarray):
    """NumPy opens a repr with the name of the subclass, and indents to match."""


def assert_prints_as_numpy(array, x=None, **options):
    x = sd.asarray(array) if x is None else x
    with np.printoptions(**options), sd.printoptions(**options):
        assert repr(x) == repr(array.view(tensor))
        assert str(x) == str(array)
        assert f"{x}" == f"{array}"


@given(
    arrays.arrays(
        st.sampled_from(NUMPY_DTYPES),
        arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5),
    ),
    OPTIONS,
)
def test_any_values(array, options):
    assert_prints_as_numpy(array, **options)


@given(
    st.sampled_from(NUMPY_DTYPES),
    arrays.array_shapes(max_dims=3, max_side=12),
    st.integers(-6, 9),
    st.integers(0, 12),
    OPTIONS,
)
def test_everyday_values(dtype, shape, magnitude, decimals, options):
    rng = np.random.default_rng([*shape, decimals])
    with np.errstate(over="ignore"):
        array = sample(rng, shape, dtype, -(10.0**magnitude), 10.0**magnitude)
    if dtype in NUMPY_INEXACT:
        array = array.astype(complex if dtype in COMPLEX else float).round(decimals).astype(dtype)
    assert_prints_as_numpy(array, **options)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_extremes(dtype):
    values = extremes(dtype)
    assert_prints_as_numpy(values)
    for value in values:
        assert_prints_as_numpy(np.array(value))
        assert_prints_as_numpy(np.array([value, value]), sign=" ")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_digits_around_powers_of_two_and_ten(dtype):
    limits = np.finfo(dtype)
    twos = np.ldexp(1.0, np.arange(limits.minexp - limits.nmant, limits.maxexp))
    tens = [float(f"1e{n}") for n in range(-323, 309)]
    powers = np.array([*twos, *(ten for ten in tens if twos[0] <= ten <= twos[-1])], dtype)
    values = np.stack([np.nextafter(powers, 0), powers, np.nextafter(powers, np.inf)], 1)
    assert_prints_as_numpy(values, threshold=np.inf, floatmode="unique")
    for row in values[:: 1 + len(values) // 400]:
        assert_prints_as_numpy(row[1:2], floatmode="unique")
        assert [str(x) for x in sd.asarray(row)] == [str(value) for value in row]


def test_digits_that_fill_a_column_still_read_back():
    # The nearest 16 digits belong to the float below, which lies closer than the one above.
    assert_prints_as_numpy(np.array([2.0**149, 1.234567891234567]), floatmode="unique")


def test_every_float16_has_numpys_digits():
    values = np.arange(0x7C01, dtype=np.uint16).view(np.float16)
    assert [str(x) for x in sd.asarray(values)] == [str(value) for value in values]


@pytest.mark.parametrize("dtype", NUMPY_INEXACT, ids=str)
@pytest.mark.parametrize(
    "values", [[1e-4], [9.9e-5], [0.1, 100], [0.003, 3], [1, 1001], [999], [1e3], [1e6], [1e8]]
)
def test_where_scientific_notation_starts(dtype, values):
    with np.errstate(over="ignore"):
        assert_prints_as_numpy(np.array(values, dtype))


def test_bfloat16_digits_are_the_fewest_that_read_back():
    values = np.arange(1, 0x7F80, 3, dtype=np.uint16).view(bfloat16)
    words = [str(x) for x in sd.asarray(values)]
    assert (np.array(words, float).astype(bfloat16) == values).all()
    for word, value in zip(words, values, strict=True):
        length = len(word.partition("e")[0].replace(".", "").strip("0"))
        if length > 1 and not word.endswith(".0"):  # integers are written in full
            assert ml_dtypes.bfloat16(float(f"{float(value):.{length - 2}e}")) != value


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_every_float8_reads_back(name):
    x = sd.arange(256, dtype=sd.uint8).view(name)
    expected = np.array(x.tolist())
    for words in ([str(item) for item in x], str(x)[1:-1].split()):
        read_back = np.array(words, float).astype(getattr(ml_dtypes, name))
        np.testing.assert_array_equal(read_back.astype(float), expected)


def test_examples():
    assert repr(sd.asarray([-8, 7], sd.int4)) == "tensor([-8,  7], dtype=int4)"
    assert repr(sd.asarray([0.1, 448], sd.float8)) == "tensor([  0.1, 448. ], dtype=float8_e4m3fn)"
    assert repr(sd.asarray([1, 2], sd.float32)) == "tensor([1., 2.], dtype=float32)"
    assert repr(sd.asarray([0.1, 3.14159, 92], sd.bfloat16)) == (
        "tensor([ 0.1 ,  3.14, 92.  ], dtype=bfloat16)"
    )
    assert str(sd.asarray([992], sd.bfloat16)) == "[992.]"
    assert repr(sd.zeros((0, 3))) == "tensor([], shape=(0, 3), dtype=float64)"
    assert repr(sd.arange(4).sum()) == "tensor(6)"


def test_float64_is_named_when_it_is_not_the_default():
    sd.set_default_dtype(sd.float32)
    try:
        assert repr(sd.ones(1, sd.float64)) == "tensor([1.], dtype=float64)"
        assert repr(sd.ones(1)) == "tensor([1.], dtype=float32)"
    finally:
        sd.set_default_dtype(sd.float64)


@pytest.mark.parametrize("kind", KINDS)
def test_layouts(rng, kind):
    for shape in [(3, 4), (2000,), (9, 2, 70)]:
        values = sample(rng, shape, np.float32)
        assert_prints_as_numpy(values, Guarded(values, kind).tensor)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_a_scalar_formats_as_numpys(rng, dtype):
    value = sample(rng, (), dtype, 1, 100)[()]
    for spec in ["", ".3f", "12.2e", ">30", "+g", *(["d", "04x"] if dtype.kind in "biu" else [])]:
        assert format(sd.asarray(value), spec) == format(value, spec)


def test_format_errors():
    with pytest.raises(TypeError, match=r"format: '\.3f'.*shape \(2,\)"):
        format(sd.ones(2), ".3f")
    with pytest.raises(ValueError, match="format code 'd'"):
        format(sd.ones(()), "d")
    with pytest.raises(ValueError, match="format: a meta tensor has no values"):
        format(sd.ones((), device="meta"), ".3f")


@pytest.mark.parametrize("shape", [(), (0,), (2**20, 2**20)])
def test_meta(shape):
    x = sd.empty(shape, sd.float32, device="meta")
    expected = f"tensor(..., shape={shape}, dtype=float32, device='meta')"
    assert repr(x) == str(x) == f"{x}" == expected


def test_huge_views_read_only_their_edges():
    row = np.arange(3.0)
    assert_prints_as_numpy(np.broadcast_to(row, (2**25, 2**25, 3)))
    padded = sd.ones((2, 2), sd.int64).pad(((0, 2**28), (2**28, 0)), 7)
    small = np.pad(np.ones((2, 2), int), ((0, 50), (50, 0)), constant_values=7)
    assert str(padded) == str(small)


@pytest.mark.parametrize("shape", [(2,) * 32, (7,) * 20, (1, 5) * 16])
def test_many_axes_are_abridged_further(shape):
    text = str(sd.ones((), sd.int8).expand(*shape))
    assert 1000 < text.count("1") <= 10_000
    assert text.endswith("...]]" if shape[0] == 1 else "...]")


def test_five_axes_are_abridged_as_in_numpy():
    assert_prints_as_numpy(np.arange(7**5).reshape((7,) * 5))


def test_no_edge_items():
    with sd.printoptions(edgeitems=0, threshold=0):
        assert repr(sd.ones((4, 4))) == "tensor([...], shape=(4, 4))"


@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f8", "c16"])
@pytest.mark.parametrize(
    "keys", [["all"], ["all", "int_kind", "float_kind", "complex_kind"], ["float_kind", "float"]]
)
def test_formatter(rng, dtype, keys):
    formatter = {key: f"{key}:{{:.1f}}".format for key in keys}
    assert_prints_as_numpy(sample(rng, (3, 9), dtype), formatter=formatter)


def test_options_are_set_read_and_restored():
    defaults = sd.get_printoptions()
    assert defaults == np.get_printoptions()
    with sd.printoptions(2, suppress=True) as options:
        assert options == defaults | {"precision": 2, "suppress": True}
        sd.set_printoptions(linewidth=20, override_repr=lambda x: f"<{x.size}>")
        assert repr(sd.ones(3)) == "<3>"
        sd.set_printoptions(sign="+")
        assert sd.get_printoptions() == options | {"linewidth": 20, "sign": "+"}
        sd.set_printoptions(**defaults)
        assert sd.get_printoptions() == defaults
    with pytest.raises(KeyError), sd.printoptions(precision=1):
        raise KeyError
    assert sd.get_printoptions() == defaults


def test_other_threads_see_settings_but_not_blocks():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(str(sd.asarray([1 / 3]))))
    sd.set_printoptions(precision=3)
    try:
        with sd.printoptions(precision=1):
            thread.start()
            thread.join()
    finally:
        sd.set_printoptions(precision=8)
    assert seen == ["[0.333]"]


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("precision", 1.5, TypeError),
        ("precision", -1, ValueError),
        ("edgeitems", -1, ValueError),
        ("threshold", "1", TypeError),
        ("threshold", float("nan"), ValueError),
        ("linewidth", [], TypeError),
        ("nanstr", 0, TypeError),
        ("sign", "x", ValueError),
        ("floatmode", "short", ValueError),
        ("legacy", "1.13", ValueError),
        ("formatter", str, TypeError),
        ("formatter", {"datetime": str}, ValueError),
        ("formatter", {"all": 1}, TypeError),
        ("override_repr", "x", TypeError),
        ("sci_mode", False, TypeError),
    ],
)
def test_bad_options_change_nothing(option, value, error):
    before = sd.get_printoptions()
    for function in (sd.set_printoptions, sd.printoptions):
        with pytest.raises(error, match=f"^{function.__name__}.*{option}"):
            function(suppress=True, **{option: value})
    assert sd.get_printoptions() == before
