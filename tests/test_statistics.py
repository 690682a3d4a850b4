"""Statistics, histograms and curves: edges and errors. The table checks ordinary values."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import strida as sd
from support.arrays import assert_matches


def test_logsumexp_neither_overflows_nor_loses_a_small_rest():
    assert sd.logsumexp([-sd.inf, -sd.inf]) == -sd.inf
    assert_matches(sd.logsumexp([1000.0, 1000.0]), 1000 + np.log(2), ulp=1)
    assert_matches(sd.logsumexp([0.0, -50.0]), np.exp(-50), ulp=2)


def test_a_whole_logsumexp_is_a_scalar():
    for first in (sd.logsumexp([3.0]), sd.logsumexp([3.0], return_sign=True)[0]):
        total = first
        total += sd.ones(2)
        assert (first.item(), total.tolist()) == (3, [4, 4])


def test_narrow_integers_do_not_wrap_on_the_way():
    assert sd.quantile(sd.asarray([-128, 127], sd.int8), 0.5) == -0.5
    assert sd.trapezoid(sd.asarray([200, 200], sd.uint8)) == 200


def test_ptp_subtracts_in_a_wider_out():
    x = sd.asarray([-100, 100], sd.int8)
    assert (sd.ptp(x).item(), sd.ptp(x, out=sd.zeros((), sd.int64)).item()) == (-56, 200)


def test_the_input_is_never_overwritten():
    x = sd.asarray([3.0, 1.0, 2.0])
    assert sd.median(x, overwrite_input=True) == sd.quantile(x, 0.5, overwrite_input=True) == 2
    assert x.tolist() == [3, 1, 2]


def test_what_is_no_tensor_equals_nothing():
    assert sd.array_equal([[1], [1, 2]], [1]) is False
    assert sd.array_equal(None, [1]) is False


@given(
    st.lists(st.integers(-300, 300), min_size=1, max_size=60),
    st.sampled_from([1, 3, 10, 100]),
    st.sampled_from(["f4", "f8", "i2"]),
    st.integers(1, 40) | st.sampled_from(["auto", "sturges", "sqrt", "fd"]),
)
def test_histograms_of_rounded_data_are_numpys(values, divisor, dtype, bins):
    x = (np.array(values) / divisor).astype(dtype)
    for ours, theirs in zip(sd.histogram(x, bins), np.histogram(x, bins), strict=True):
        assert_matches(ours, theirs)


def test_a_histogram_with_given_edges_works_on_meta_tensors():
    x = sd.empty((4, 5), device="meta")
    for counts, edges in (sd.histogram(x, 3, (0, 1)), sd.histogram(x, [0, 1, 2, 3])):
        assert (counts.shape, edges.shape, counts.device) == ((3,), (4,), "meta")


X, ROW = sd.ones((2, 3)), sd.arange(3)
ERRORS = [
    (TypeError, "nanmean: float64 needs a floating", lambda: sd.nanmean(X, dtype="i4")),
    (sd.AxisError, "nansum: axis 2", lambda: sd.nansum(X, 2)),
    (sd.AxisError, "nanstd: axis 2", lambda: sd.nanstd(X, 2)),
    (ValueError, "ptp: .* is empty", lambda: sd.ptp([])),
    (sd.AxisError, "median: axis 2", lambda: sd.median(X, 2)),
    (ValueError, r"quantile: q must be in the range \[0, 1\]", lambda: sd.quantile(X, [0.5, 2])),
    (ValueError, "percentile: q must be in the range", lambda: sd.percentile(X, sd.nan)),
    (ValueError, "quantile: method must be one of", lambda: sd.quantile(X, 0.5, method="mean")),
    (TypeError, "quantile: needs real numbers", lambda: sd.quantile(X * 1j, 0.5)),
    (ValueError, "quantile: only the method", lambda: sd.quantile(ROW, 0.5, weights=ROW)),
    (
        ValueError,
        "quantile: weights must be",
        lambda: sd.quantile(ROW, 1, method="inverted_cdf", weights=0 * ROW),
    ),
    (IndexError, "quantile: there are no elements", lambda: sd.quantile([], 0.5)),
    (TypeError, "average: .* need an axis", lambda: sd.average(X, weights=ROW)),
    (ValueError, "average: .* do not fit", lambda: sd.average(X, 0, ROW)),
    (ZeroDivisionError, "average: the weights sum", lambda: sd.average(X, 1, ROW - 1)),
    (ValueError, "cov: .* more than two axes", lambda: sd.cov(X[None])),
    (ValueError, "cov: ddof must be a whole", lambda: sd.cov(X, ddof=0.5)),
    (ValueError, "corrcoef: the numbers of observations", lambda: sd.corrcoef(X, [1, 2])),
    (TypeError, "cov: fweights must be whole", lambda: sd.cov(X, fweights=ROW / 2)),
    (ValueError, "cov: aweights cannot be negative", lambda: sd.cov(X, aweights=-ROW)),
    (RuntimeError, "cov: aweights of shape", lambda: sd.cov(X, aweights=[1, 2])),
    (TypeError, "bincount: needs integers", lambda: sd.bincount([0.5])),
    (ValueError, "bincount: needs one axis", lambda: sd.bincount(ROW[None])),
    (ValueError, "bincount: elements cannot be negative", lambda: sd.bincount([1, -1])),
    (ValueError, "bincount: minlength", lambda: sd.bincount(ROW, minlength=-1)),
    (ValueError, "bincount: weights have shape", lambda: sd.bincount(ROW, [1, 2])),
    (ValueError, "histogram: bins must be positive", lambda: sd.histogram(X, 0)),
    (TypeError, "histogram: bins must be an integer", lambda: sd.histogram(X, 2.5)),
    (ValueError, "histogram: 'many' is not one of", lambda: sd.histogram(X, "many")),
    (TypeError, "histogram: the estimator", lambda: sd.histogram(X, "auto", weights=X)),
    (ValueError, "histogram: bin edges must not decrease", lambda: sd.histogram(X, [2, 1])),
    (ValueError, "histogram: .* ends before it starts", lambda: sd.histogram(X, 2, (1, 0))),
    (ValueError, "histogram: .* is not finite", lambda: sd.histogram([1, sd.nan])),
    (ValueError, "histogram: .* cannot be cut", lambda: sd.histogram([1, 1 + 2e-16])),
    (ValueError, "histogram: weights have shape", lambda: sd.histogram(X, weights=ROW)),
    (ValueError, "interp: xp and fp need", lambda: sd.interp(1, ROW, [1, 2])),
    (ValueError, "interp: xp and fp need", lambda: sd.interp(1, [], [])),
    (ValueError, "interp: the period", lambda: sd.interp(1, ROW, ROW, period=0)),
    (ValueError, "convolve: mode must be", lambda: sd.convolve(ROW, ROW, "wide")),
    (ValueError, "convolve: needs two nonempty", lambda: sd.convolve(ROW, [])),
    (ValueError, "convolve: needs two nonempty", lambda: sd.convolve(X, ROW)),
    (ValueError, "gradient: .* needs 3 elements", lambda: sd.gradient(X, edge_order=2)),
    (ValueError, "gradient: edge_order", lambda: sd.gradient(X, edge_order=3)),
    (TypeError, "gradient: 3 spacings for 2 axes", lambda: sd.gradient(X, 1, 1, 1)),
    (ValueError, "gradient: spacing of shape", lambda: sd.gradient(ROW, [1, 2])),
    (sd.AxisError, "trapezoid: axis 2", lambda: sd.trapezoid(X, axis=2)),
    (TypeError, "polyval: the coefficients", lambda: sd.polyval(1, ROW)),
]


@pytest.mark.parametrize(("error", "message", "call"), ERRORS, ids=[case[1] for case in ERRORS])
def test_errors(error, message, call):
    with pytest.raises(error, match=f"^{message}"):
        call()


@pytest.mark.parametrize("step", [0.25, 1, 3.875, 4, 4.125, 40])
def test_interp_of_ascending_points_in_a_long_table(step, isa, rng):
    xp, fp = np.sort(rng.integers(0, 3000, 3000)), rng.random(3000)
    x = np.arange(-5.0, 3005, step)
    x[::97] = np.nan
    assert_matches(sd.interp(x, xp, fp), np.interp(x, xp, fp), ulp=1)


def test_gradient_by_a_complex_step_is_the_real_part_of_the_quotient():
    assert sd.gradient([0.0, 2.0, 4.0], 1 + 1j).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="gradient: edge_order must be 1 or 2"):
        sd.gradient([0.0, 2.0, 4.0], edge_order=1 + 0j)
