"""Curves, histograms and quantiles, where a narrow dtype or an infinity could spoil the result."""

import numpy as np
import pytest

import strida as sd
from support.arrays import assert_matches

STEPPED = "inverted_cdf averaged_inverted_cdf closest_observation lower higher nearest midpoint"


@pytest.mark.parametrize("run", [lambda f: f, sd.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("values", [[0, 2**24 + 1], [2**30 + 1, 2**30 + 9], [2**24 + 1] * 2])
def test_a_narrow_default_dtype_does_not_round_the_edges_for_integers(values, run):
    sd.set_default_dtype(sd.float32)
    try:
        found = run(lambda x: sd.histogram(x, 2))(sd.asarray(values))
    finally:
        sd.set_default_dtype(sd.float64)
    for part, expected in zip(found, np.histogram(values, 2), strict=True):
        assert_matches(part, expected)


@pytest.mark.parametrize(
    ("points", "dtype"),
    [
        ([3, 2, 1], sd.uint8),
        ([2**63 + 1, 2**63, 2**63 - 4], sd.uint64),
        ([-100, 100, 101], sd.int8),
        ([2**60, 2**60 + 1, 2**60 + 3], sd.int64),
        ([-40960, 40960, 49152], sd.float16),
    ],
)
def test_the_steps_of_trapezoid_do_not_wrap(points, dtype):
    x, y, area = sd.asarray(points, dtype), sd.ones(3, sd.float32), points[-1] - points[0]
    assert sd.trapezoid(y, x).dtype == sd.result_type(x, y)
    assert sd.trapezoid(y, x) == sd.trapezoid(y[:, None], x[:, None], axis=0)[0] == area


def test_the_steps_of_gradient_do_not_overflow():
    x = sd.asarray([-49152, 0, 32768, 40960], sd.float16)
    assert sd.gradient(x, x).tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("gap", [np.nan, np.inf])
@pytest.mark.parametrize("points", [[0, 2, 4, 6, 8], [0, 2, 4, 6, 9]])
def test_evenly_spaced_coordinates_act_as_their_step(gap, points):
    f, x = np.array([1, 2, gap, 4, 5]), np.array(points)
    with np.errstate(invalid="ignore"):
        expected = np.gradient(f, x)
    for function in (sd.gradient, sd.jit(sd.gradient)):
        assert_matches(function(sd.asarray(f), sd.asarray(x)), expected, ulp=1)


@pytest.mark.parametrize("size", [10, 11])
@pytest.mark.parametrize("method", STEPPED.split())
def test_float32_fractions_meet_the_steps_of_a_quantile(method, size):
    x, q = np.arange(float(size)), (np.arange(21) / 20).astype("f4")
    for keywords in ({}, {"weights": np.ones(size)})[: 1 + (method == "inverted_cdf")]:
        expected = np.quantile(x, q, method=method, **keywords)
        assert_matches(sd.quantile(x, q, method=method, **keywords), expected)


def test_an_infinity_beside_the_picked_element_does_not_count():
    assert sd.quantile([1, 2, 3, 4, sd.inf], 0.7, method="averaged_inverted_cdf") == 4


@pytest.mark.parametrize(("weight", "dtype"), [(1, "int8"), (300, "float16"), (1, "uint8")])
def test_a_density_neither_wraps_nor_overflows(weight, dtype):
    x, edges = [-1] * 300 + [100] * 100, sd.asarray([-100, 50, 100], sd.int8)
    density, _ = sd.histogram(x, edges, density=True, weights=sd.full(400, weight, dtype))
    assert density.tolist() == pytest.approx([0.75 / 150, 0.25 / 50])


def test_polyval_carries_16_bit_floats_in_float32():
    p, x = sd.asarray([256, -60000], sd.float16), sd.asarray([256], sd.float16)
    assert_matches(sd.polyval(p, x), np.array([5536], np.float16))


def test_the_degree_of_polyfit_may_be_a_whole_float():
    assert sd.polyfit([0, 1, 2], [1, 3, 5], 1.0).tolist() == pytest.approx([2, 1])
    with pytest.raises(TypeError, match="deg"):
        sd.polyfit([0, 1, 2], [1, 3, 5], 1.5)
