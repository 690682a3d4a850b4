"""The samplers follow their distributions. Seeds are fixed, so a pass is a pass for good."""

import itertools

import numpy as np
import pytest
from scipy import stats

import strida as sd
from support.arrays import FLOATS, assert_matches

N = 400_000
UNLIKELY = 1e-4


@pytest.fixture
def generator():
    return sd.random.default_rng(1)


def assert_counts(counts, masses):
    assert stats.chisquare(counts, np.asarray(masses) * np.sum(counts)).pvalue > UNLIKELY


def assert_follows(samples, distribution, bins=200):
    """A chi-squared test on bins of about equal mass, and on finer ones in the tails."""
    levels = np.r_[1e-4, 1e-3, np.arange(1, bins) / bins, 1 - 1e-3, 1 - 1e-4]
    edges = np.unique(distribution.ppf(levels))
    edges = edges[distribution.sf(edges) > 2e-5]
    counts = np.bincount(np.searchsorted(edges, np.ravel(samples)), minlength=len(edges) + 1)
    assert_counts(counts, np.diff(np.r_[0, distribution.cdf(edges), 1]))


@pytest.mark.parametrize(
    ("method", "arguments", "distribution"),
    [
        ("random", {}, stats.uniform()),
        ("random", {"dtype": "f4"}, stats.uniform()),
        ("uniform", {"low": -3, "high": 4}, stats.uniform(-3, 7)),
        ("standard_normal", {}, stats.norm()),
        ("standard_normal", {"dtype": "f4"}, stats.norm()),
        ("normal", {"loc": 5, "scale": 0.1}, stats.norm(5, 0.1)),
        ("exponential", {"scale": 3}, stats.expon(0, 3)),
        ("lognormal", {"mean": 1, "sigma": 2}, stats.lognorm(2, 0, np.e)),
        ("integers", {"low": -3, "high": 40}, stats.randint(-3, 40)),
        ("integers", {"low": 3 * 2**30}, stats.uniform(0, 3.0 * 2**30)),
        *[("poisson", {"lam": m}, stats.poisson(m)) for m in (0.01, 1, 9.99, 10, 14.5, 90, 1e7)],
        *[
            ("binomial", {"n": n, "p": p}, stats.binom(n, p))
            for n, p in [(1, 0.5), (7, 0.9), (19, 0.5), (20, 0.5), (45, 0.7), (10**3, 0.0101)]
        ],
        ("binomial", {"n": 10**7, "p": 0.4}, stats.binom(10**7, 0.4)),
        ("binomial", {"n": 10**18, "p": 3e-18}, stats.poisson(3)),
        ("binomial", {"n": 10**18, "p": 3e-17}, stats.poisson(30)),
    ],
    ids=lambda value: None if hasattr(value, "cdf") else str(value),
)
def test_distribution_and_independence(generator, method, arguments, distribution):
    first, second = (getattr(generator, method)(size=N, **arguments).numpy() for _ in range(2))
    assert_follows(np.r_[first, second], distribution)
    for a, b in [(first, second), (first[1:], first[:-1]), (first[512:], first[:-512])]:
        for power in (1, 2):
            ranks = [(x > np.quantile(x, 1 - 0.5**power)) for x in (a, b)]
            if all(r.any() for r in ranks):
                assert abs(np.corrcoef(*ranks)[0, 1]) < 4.5 / np.sqrt(N)


def test_huge_counts_keep_their_spread_and_their_last_digits(generator):
    for counts, mean, variance in [
        (generator.poisson(9e18, N), 9 * 10**18, 9e18),
        (generator.binomial(2**63 - 1, 0.75, N), 3 * 2**61, 3 * 2.0**59),
    ]:
        assert_follows((counts.numpy() - mean) / np.sqrt(variance), stats.norm())
        assert_counts(np.bincount(counts.numpy() % 16), [1 / 16] * 16)


def test_counts_take_each_elements_own_parameters(generator):
    means, trials, chances = [0.5, 30, 4, 1000], [5, 100, 100, 5], [0.2, 0.2, 0.8, 0.8]
    for column, mean in zip(generator.poisson(means, (N // 4, 4)).T, means, strict=True):
        assert_follows(column.numpy(), stats.poisson(mean))
    columns = generator.binomial(trials, chances, (N // 4, 4)).T
    for column, n, p in zip(columns, trials, chances, strict=True):
        assert_follows(column.numpy(), stats.binom(n, p))


def test_certain_outcomes(generator):
    assert generator.binomial([[0], [9]], [0, 1]).tolist() == [[0, 0], [0, 9]]
    assert not generator.poisson(0, 99).any()
    assert not generator.exponential(0, 99).any()
    assert generator.normal(2.5, 0, 2).tolist() == generator.uniform(2.5, 2.5, 2).tolist()
    assert sd.isnan(generator.normal(0, sd.nan)) and sd.isnan(generator.lognormal(sd.nan))


def test_lognormal_reaches_both_ends_of_float64(generator):
    logs = np.r_[np.linspace(-760, 720, 5001), -np.inf, np.inf]
    with np.errstate(over="ignore"):
        assert_matches(generator.lognormal(logs, 0), np.exp(logs), ulp=2)


def test_integers_have_no_bias(generator):
    """Without rejection, a third of this span's values would be half again as likely."""
    values = generator.integers(3 * 2**61, size=N).numpy()
    assert_counts(np.bincount(values % 3), [1 / 3] * 3)
    assert_counts(np.bincount(values >> 61), [1 / 3] * 3)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_never_gives_high(dtype):
    assert 0.99 < sd.rand(N, dtype, seed=0).max() < 1
    for end in (1, 0, -1, 1000):
        high = np.array(end, dtype)
        last = np.nextafter(high, np.array(-np.inf, dtype))
        low = np.nextafter(last, np.array(-np.inf, dtype))
        values = sd.rand(500, dtype, float(low), end, seed=0)
        assert set(values.tolist()) == {float(low), float(last)}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_normal_tails(generator, dtype):
    draws = (abs(generator.standard_normal(10**6, dtype)).numpy() for _ in range(20))
    sizes = np.concatenate([z[z > 4] for z in draws])
    assert stats.poisson(4e7 * stats.norm.sf(4)).cdf(len(sizes)) == pytest.approx(0.5, abs=0.4999)
    assert stats.kstest(sizes, stats.truncnorm(4, np.inf).cdf).pvalue > UNLIKELY


def test_permutations_are_equally_likely(generator):
    orders = list(itertools.permutations(range(4)))
    drawn = [orders.index(tuple(generator.permutation(4).tolist())) for _ in range(6000)]
    assert_counts(np.bincount(drawn), [1 / 24] * 24)


@pytest.mark.parametrize("population", [5, 16])
def test_ordered_pairs_without_replacement(generator, population):
    pairs = np.array([generator.choice(population, 2, False).tolist() for _ in range(6000)])
    counts = np.bincount(pairs @ [population, 1], minlength=population**2)
    distinct = ~np.eye(population, dtype=bool).ravel()
    assert not counts[~distinct].any()
    assert_counts(counts[distinct], np.full(distinct.sum(), 1 / distinct.sum()))


def test_weighted_choice(generator):
    p = np.array([0, 0.1, 0.25, 0, 0.6, 0.05, 0])
    counts = np.bincount(generator.choice(7, N, p=p).numpy(), minlength=7)
    assert not counts[p == 0].any()
    assert_counts(counts[p > 0], p[p > 0])
    pairs = np.array([generator.choice(7, 2, False, p).tolist() for _ in range(6000)])
    masses = (np.outer(p / (1 - p), p) * (1 - np.eye(7))).ravel()
    counts = np.bincount(pairs @ [7, 1], minlength=49)
    assert not counts[masses == 0].any()
    assert_counts(counts[masses > 0], masses[masses > 0])


def test_weighted_choice_finds_the_smallest_probabilities(generator):
    p = [1e-300, 0, 1, 5e-324, 0, 1e-20]
    for _ in range(50):
        assert generator.choice(6, 4, False, p).tolist() == [2, 5, 0, 3]


def test_neighbouring_seeds_and_children_are_unrelated(generator):
    for generators in (map(sd.random.default_rng, range(2000)), generator.spawn(2000)):
        values = np.array([float(each.random()) for each in generators])
        assert stats.kstest(values, "uniform").pvalue > UNLIKELY
        assert stats.pearsonr(values[1:], values[:-1]).pvalue > UNLIKELY
