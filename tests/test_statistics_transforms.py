"""Scans, statistics and curves: derivatives that differences cannot tell, and checks under vmap."""

import numpy as np
import pytest

import strida as sd
from support.arrays import assert_matches

INF, NAN = float("inf"), float("nan")


def gradient(f, x, dtype=None):
    return sd.grad(lambda x: f(x).sum())(sd.asarray(x, dtype)).tolist()


def test_a_running_product_with_zeros():
    assert gradient(sd.cumprod, [3.0, 0, 5]) == [1, 18, 0]
    assert gradient(sd.cumprod, [0.0, 2, 0, 5]) == [3, 0, 0, 0]
    hessian = sd.hessian(lambda x: sd.cumprod(x)[-1])(sd.asarray([0.0, 0, 5]))
    assert hessian.tolist() == [[0, 5, 0], [5, 0, 0], [0, 0, 0]]
    assert gradient(sd.cumprod, sd.arange(400.0)) == [INF] + [0] * 399


def test_the_slopes_of_a_product_do_not_overflow_on_the_way():
    assert gradient(sd.prod, [2.0, 0.5] * 2048) == [0.5, 2] * 2048
    assert gradient(sd.prod, [512, 1 / 512] * 2, sd.float16) == [1 / 512, 512] * 2
    assert gradient(sd.prod, sd.arange(400.0)) == [INF] + [0] * 399
    assert gradient(sd.prod, [1, 0, 1e200, 1e200]) == [0, INF, 0, 0]
    x = sd.full(3, 512, sd.float16)
    assert gradient(lambda x: x.prod(dtype=sd.float32) / 512, x) == [512] * 3
    assert sd.jvp(lambda x: x.prod(dtype=sd.float32), (x,), (x / 512,))[1] == 3 * 512**2


def test_long_scans(rng):
    x = sd.asarray(1 + 1e-3 * rng.normal(size=(3000, 40)))
    for axis in (0, 1):
        found = sd.grad(lambda x, axis=axis: sd.cumprod(x, axis).sum())(x)
        expected = (
            np.flip(np.flip(np.cumprod(x.numpy(), axis), axis).cumsum(axis), axis) / x.numpy()
        )
        np.testing.assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.parametrize("function", [sd.cumsum, sd.cumprod, sd.divide.accumulate, sd.var])
def test_empty_and_narrow_inputs(function):
    assert gradient(function, []) == []
    narrow = sd.grad(lambda x: function(x).sum())(sd.asarray([1, 2, 4], sd.float16))
    assert_matches(narrow, np.array(gradient(function, [1.0, 2, 4]), "f2"), ulp=1)


def test_a_running_maximum_shares_ties_as_maximum_does():
    assert gradient(sd.maximum.accumulate, [1.0, 3, 3, 2]) == [1, 2, 1, 0]


@pytest.mark.parametrize("function", [sd.std, sd.nanstd, lambda x: sd.std(x * 1j)])
def test_the_deviation_of_equal_elements_has_slope_zero(function):
    assert gradient(function, [2.0, 2, 2]) == [0, 0, 0]


def test_a_scaled_float16_mean_has_accurate_slopes():
    slopes = sd.grad(lambda x: 1024 * x.mean())(sd.ones(3_000_000, sd.float16))
    assert slopes[0].item() == np.float16(1024 / 3_000_000)


def test_the_slopes_of_a_variance_do_not_cancel():
    found = gradient(sd.var, [1e7, 1e7 + 1, 1e7 + 1, 1e7 + 1], sd.float32)
    assert found == [-0.375, 0.125, 0.125, 0.125]


def test_skipped_elements_get_zero():
    rows = [[1.0, NAN, 3], [NAN, NAN, NAN]]
    assert gradient(lambda x: sd.nansum(x, 1), rows) == [[1, 0, 1], [0, 0, 0]]
    assert gradient(lambda x: sd.nanmean(x, 1), rows) == [[0.5, 0, 0.5], [0, 0, 0]]
    assert gradient(lambda x: sd.nanvar(x, 1), rows) == [[-1, 0, 1], [0, 0, 0]]
    assert gradient(lambda x: sd.nanstd(x, 1), rows) == [[-0.5, 0, 0.5], [0, 0, 0]]
    assert gradient(sd.nanmax, rows) == [[0, 0, 1], [0, 0, 0]]
    assert gradient(lambda x: sd.nanmax(x, 1), rows) == [[0, 0, 1], [0, 0, 0]]
    assert gradient(lambda x: sd.nanmin(x, 1), rows) == [[1, 0, 0], [0, 0, 0]]


def test_logsumexp_at_ties_infinities_and_zero_factors():
    assert gradient(lambda x: sd.logsumexp(x, 1), [[7, 7, -INF], [-INF] * 3]) == [
        [0.5, 0.5, 0],
        [0] * 3,
    ]
    assert sd.hessian(sd.logsumexp)(sd.ones(2)).tolist() == [[0.25, -0.25], [-0.25, 0.25]]
    assert gradient(lambda b: sd.logsumexp([0.0, 0.0], b=b), [2.0, 0]) == [0.5, 0.5]
    assert sd.logsumexp([0.0, 900], b=[1, 0]) == 0


def test_logsumexp_of_no_terms_has_slope_zero():
    rows, mask = [[7.0, 7], [1, 2], [-INF, -INF]], sd.asarray([[True], [False], [True]])
    assert sd.logsumexp(rows, 1, mask)[1:].tolist() == [-INF, -INF]
    assert gradient(lambda x: sd.logsumexp(x, 1, mask), rows) == [[0.5, 0.5], [0, 0], [0, 0]]
    assert gradient(lambda x: sd.logsumexp(x, return_sign=True)[0], rows[2]) == [0, 0]


def test_interp_at_its_points_and_beyond():
    xp, fp, x = [0.0, 1, 3], [0.0, 2, 3], [-INF, 0, 1, 3, 4]
    assert gradient(lambda x: sd.interp(x, xp, fp), x) == [0, 2, 0.5, 0.5, 0]
    assert gradient(lambda fp: sd.interp(x, xp, fp), fp) == [2, 1, 2]
    assert gradient(lambda fp: sd.interp(x, [1.0], fp, left=0), [5.0]) == [3]


def test_weights_of_counts_have_derivatives():
    assert gradient(lambda w: sd.bincount([0, 2, 2], w) * [1, 2, 3], [1.0, 1, 1]) == [1, 3, 3]
    assert gradient(lambda w: sd.histogram([0, 1, 9], [0, 1, 2], weights=w)[0], [1.0] * 3) == [
        1,
        1,
        0,
    ]


def test_histograms_under_vmap(rng):
    x = rng.normal(size=(3, 50))
    x[1] = 2
    for arguments in ((4,), (4, (-1, 1)), ([-1, 0, 2],)):
        found = sd.vmap(lambda row, arguments=arguments: sd.histogram(row, *arguments))(
            sd.asarray(x)
        )
        expected = zip(*(np.histogram(row, *arguments) for row in x), strict=True)
        for ours, theirs in zip(found, expected, strict=True):
            assert_matches(ours, np.stack(theirs))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("histogram", lambda x: sd.histogram(x, "auto")),
        ("bincount", lambda x: sd.bincount(x.astype("i8"))),
        ("allclose", lambda x: sd.allclose(x, 1)),
        ("array_equal", lambda x: sd.array_equal(x, x)),
    ],
)
def test_what_must_read_values_says_so_under_vmap(name, function):
    with pytest.raises(RuntimeError, match=f"^{name}: under vmap"):
        sd.vmap(function)(sd.ones((2, 3)))


def test_a_check_that_cannot_raise_under_vmap_leaves_no_plausible_value():
    x, weights = sd.asarray([1.0, 2, 4]), sd.asarray([[1.0, 1, 1], [1, -2, 1]])
    for f in (lambda w: sd.average(x, weights=w), lambda w: sd.cov(x, aweights=w)):
        assert sd.isnan(sd.vmap(f)(weights)).tolist() == [False, True]
    fractions = sd.asarray([0.5, 1.5])
    assert_matches(sd.vmap(lambda q: sd.quantile(x, q))(fractions), [2, NAN])
    with pytest.raises(IndexError):
        sd.vmap(lambda q: sd.quantile(x, q, method="lower"))(fractions)
    with pytest.raises(IndexError):
        sd.vmap(lambda edges: sd.histogram(x, edges))(weights)


def test_a_tracked_ddof_is_refused():
    with pytest.raises(RuntimeError, match=r"^var: the tensor is tracked"):
        sd.grad(lambda ddof: sd.var([1.0, 2], ddof=ddof))(sd.asarray(1.0))


@pytest.mark.parametrize("ends", [(0, 1), (0.1, 0.7), (1, 1)])
def test_histogram_keeps_the_dtype_of_its_edges_under_jit(ends):
    x = sd.asarray([0.1, 0.3, 0.7, 1], sd.float32)
    for bounds in (ends, (ends[0], sd.float32(ends[1]))):
        jitted = sd.jit(lambda x, bounds=bounds: sd.histogram(x, 3, bounds))
        counts, edges = sd.histogram(x, 3, bounds)
        for found in (jitted(x), jitted(x)):
            assert found[1].dtype == edges.dtype == sd.float32
            assert (found[0].tolist(), found[1].tolist()) == (counts.tolist(), edges.tolist())


@pytest.mark.parametrize("mode", [sd.jacrev, sd.jacfwd])
def test_a_nan_or_an_endless_segment_does_not_spoil_the_table_of_interp(mode):
    table = sd.asarray([[0.0, 1, 2], [1, 2, 4]])
    found = mode(lambda t: sd.nansum(sd.interp([0.5, NAN], t[0], t[1])))(table)
    assert found.tolist() == [[-0.5, -0.5, 0], [0.5, 0.5, 0]]
    found = mode(lambda fp: sd.interp([-1, 0.5, 3], [-INF, 0, 1, INF], fp).sum())(sd.ones(4))
    assert found.tolist() == [0, 1.5, 1.5, 0]


def test_a_constant_variable_does_not_spoil_the_other_correlations():
    x = [[1.0, 2, 4], [1, 3, 2], [5, 5, 5]]
    expected = [*gradient(lambda x: sd.corrcoef(x)[0, 1], x[:2]), [0, 0, 0]]
    np.testing.assert_allclose(gradient(lambda x: sd.corrcoef(x)[0, 1], x), expected, 1e-14)
    assert sd.isnan(sd.corrcoef(x)).tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 1]]


@pytest.mark.parametrize("run", [lambda f: f, sd.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("padding", [NAN, INF, 1e308])
def test_factors_after_the_last_used_product_do_not_count(padding, run):
    slopes = run(sd.grad(lambda x: sd.cumprod(x)[1]))
    for last in (1.0, padding):
        assert slopes(sd.asarray([2.0, 3, last, 4])).tolist() == [3, 2, 0, 0]
