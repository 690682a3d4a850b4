"""Draws under derivatives and vmap."""

import numpy as np
import pytest

import strida as sd
from support import streams
from support.arrays import assert_matches, to_numpy
from support.machine import using_threads

EVEN = np.full(40, 1 / 40)
ELEMENTWISE = {
    "random": lambda rng, size: rng.random(size),
    "uniform": lambda rng, size: rng.uniform(-1, [2, 3, 4], size),
    "normal": lambda rng, size: rng.normal([2, 3, 4], 2, size),
    "lognormal": lambda rng, size: rng.lognormal(0, 1, size),
    "exponential": lambda rng, size: rng.exponential(2, size),
    "integers": lambda rng, size: rng.integers(1000, size=size),
    "binomial": lambda rng, size: rng.binomial(1000, [0.2, 0.5, 0.7], size),
    "poisson": lambda rng, size: rng.poisson(500, size),
    "choice": lambda rng, size: rng.choice(40, size),
    "weighted": lambda rng, size: rng.choice(40, size, p=EVEN),
    "he_normal": lambda rng, size: sd.he_normal((np.prod(size),), seed=rng).reshape(size),
}


def over(f, *sizes):
    """`f()` for each example of maps with these sizes, the outermost first."""
    if not sizes:
        return f()
    return sd.vmap(lambda _: over(f, *sizes[1:]))(sd.zeros(sizes[0]))


def key_of_example(key, *numbers):
    for number in reversed(numbers):
        key = int(streams.blocks(key, 2**63 + 2**62 + number)[0])
    return key


@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("sizes", [(4,), (2, 3), (2, 1, 2), (0,), (2, 0), (0, 2)])
def test_a_batch_is_one_draw_with_more_axes(name, sizes):
    draw, rng, twin = ELEMENTWISE[name], sd.random.default_rng(1), sd.random.default_rng(1)
    expected = to_numpy(draw(twin, (*sizes, 5, 3)))
    assert_matches(over(lambda: draw(rng, (5, 3)), *sizes), expected)
    assert rng.random() == twin.random()


@pytest.mark.parametrize("sizes", [(300,), (2, 3), (0,), (2, 0), (0, 2)])
@pytest.mark.parametrize("count", [40, 12, 3, 0])
def test_each_example_draws_without_replacement_from_its_own_key(sizes, count):
    keys = [key_of_example(streams.draw_key(5), *numbers) for numbers in np.ndindex(sizes)]
    for p, reference in [
        (None, lambda key: streams.permutation(key, 40, count)),
        (EVEN, lambda key: streams.weighted(key, EVEN, count, False)),
    ]:
        expected = np.array([reference(key) for key in keys], "i8").reshape(*sizes, count)
        for threads in (1, 3):
            with using_threads(threads):
                drawn = over(
                    lambda p=p: sd.random.default_rng(5).choice(40, count, False, p), *sizes
                )
            assert_matches(drawn, expected)


@pytest.mark.parametrize("replace", [True, False])
def test_each_example_has_its_own_probabilities(replace):
    rng, p = sd.random.default_rng(2), sd.asarray(np.kron(np.eye(3), np.full(20, 0.05)))

    def choose(p):
        return rng.choice(60, 15, replace, p)

    inner = over(lambda: sd.vmap(choose, 1)(p.T.copy()), 2)
    outer = sd.vmap(lambda p: over(lambda: choose(p), 2), out_axes=1)(p)
    for drawn in map(to_numpy, (inner, outer)):
        assert (drawn // 20 == np.arange(3)[:, None]).all()
        assert len(np.unique(drawn.reshape(6, 15) % 20, axis=0)) == 6
    p[2] *= 0.5
    with pytest.raises(ValueError, match=r"choice: probabilities must sum to 1, not 0\.5"):
        sd.vmap(choose)(p)


def test_each_example_has_its_own_parameters():
    rng, counts = sd.random.default_rng(3), sd.asarray([1, 5, 9])
    assert sd.vmap(lambda n: rng.choice(n, 500).max())(counts).tolist() == [0, 4, 8]
    assert sd.vmap(lambda n: rng.binomial(n, 1, 2))(counts).tolist() == [[1, 1], [5, 5], [9, 9]]
    with pytest.raises(ValueError, match="normal: the scale must not be negative"):
        sd.vmap(lambda n: rng.normal(0, 5 - n))(counts)
    with pytest.raises(ValueError, match=r"cannot take 2 .* only 1 probabilities"):
        sd.vmap(lambda p: rng.choice(2, 2, False, p))(sd.asarray([[0.5, 0.5], [1, 0]]))


def test_draws_in_place_differ_between_examples():
    def f():
        x = sd.zeros((2, 50))
        sd.random.default_rng(0).random(out=x[0])
        x[1] = sd.arange(50)
        sd.random.shuffle(x[1])
        return x

    first, second = to_numpy(over(f, 2))
    assert (first != second).any(1).all()
    assert sorted(first[1]) == sorted(second[1]) == list(range(50))


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("shuffle", lambda n: sd.random.shuffle([1, 2, 3])),
        ("shuffle", lambda n: sd.random.shuffle(np.arange(3))),
        ("permutation", sd.random.permutation),
        ("choice", lambda n: sd.random.choice(n, replace=False)),
        ("rand", lambda n: sd.rand(2, seed=n)),
    ],
)
def test_what_cannot_differ_between_examples_is_refused(name, f):
    with pytest.raises(RuntimeError, match=f"^{name}: .*under vmap"):
        sd.vmap(f)(sd.arange(1, 3))


def test_a_registered_kernel_draws_for_the_whole_batch():
    builtin = sd.registry.register("randn", "cpu", lambda *args, **kwargs: builtin(*args, **kwargs))
    try:
        drawn = over(lambda: sd.randn(3, seed=4), 2)
    finally:
        sd.registry.register("randn", "cpu", builtin)
    assert_matches(drawn, to_numpy(sd.randn((2, 3), seed=4)))


@pytest.mark.parametrize("jacobian", [sd.jacfwd, sd.jacrev])
def test_a_jacobian_is_that_of_one_draw(jacobian):
    def f(x):
        y = sd.random.normal(0, x.sum(), 4) * sd.random.rand(4) * (1 + sd.random.permutation(4))
        return y, y

    def check(found, y):
        np.testing.assert_allclose(found, np.broadcast_to(to_numpy(y)[..., None] / 3, found.shape))

    check(*jacobian(f, has_aux=True)(sd.ones(3)))
    found, ys = sd.vmap(jacobian(f, has_aux=True))(sd.ones((2, 3)))
    check(found, ys)
    assert (ys[0] != ys[1]).all()


@pytest.mark.parametrize("name", ["uniform", "normal", "exponential", "lognormal"])
def test_gradients_and_maps_nest_in_either_order(name):
    rng, scales = sd.random.default_rng(6), sd.asarray([1.0, 2.0, 4.0])

    def f(scale):
        drawn = getattr(rng, name)(*([] if name == "exponential" else [0]), scale, 5)
        return (sd.log(drawn) if name == "lognormal" else drawn).sum()

    def of_batch(scales):
        totals = sd.vmap(f)(scales)
        return totals.sum(), totals

    for g in (f, sd.remat(f)):
        totals, slopes = sd.vmap(sd.value_and_grad(g))(scales)
        np.testing.assert_allclose(slopes * scales, totals)
    slopes, totals = sd.grad(of_batch, has_aux=True)(scales)
    np.testing.assert_allclose(slopes * scales, totals)


@pytest.mark.parametrize("dtype", [sd.float16, sd.bfloat16, sd.float32, sd.float64])
@pytest.mark.parametrize("draw", [sd.rand, sd.randn])
def test_the_slope_at_a_width_of_zero_is_the_standard_draw(draw, dtype):
    slopes = sd.grad(lambda width: draw(9, dtype, 0, width, seed=8).sum())(sd.zeros(9, dtype))
    assert_matches(slopes, to_numpy(draw(9, dtype, seed=8)))


def test_discrete_draws_are_constants():
    rng, p = sd.random.default_rng(7), sd.asarray([0.25, 0.75]).requires_grad_()
    for drawn in (rng.poisson(p), rng.binomial(9, p), rng.choice([1.0, 2.0], 3, p=p)):
        assert not drawn.requires_grad


@pytest.mark.parametrize("draw", [sd.rand, sd.randn, sd.he_normal])
def test_a_draw_can_be_a_leaf(draw):
    w = draw((2, 3), seed=1, requires_grad=True)
    (w * w).sum().backward()
    assert_matches(w.grad, 2 * to_numpy(draw((2, 3), seed=1)))


@pytest.mark.parametrize("run", [lambda f: f, sd.jit, sd.vmap], ids=["eager", "jit", "vmap"])
@pytest.mark.parametrize("wrong", [sd.nan, sd.inf])
def test_integer_parameters_must_be_finite(wrong, run):
    rng = sd.random.default_rng(0)
    for draw in (
        lambda x: rng.integers(x, 9),
        lambda x: rng.integers(-3, x),
        lambda x: rng.binomial(x, 0.5),
    ):
        draw = run(draw)
        assert draw(sd.asarray([2.0, 3.5])).shape == (2,)
        with pytest.raises(ValueError, match=r"integers|binomial"):
            draw(sd.asarray([2.0, wrong]))


def test_choice_follows_a_count_in_a_tensor_under_jit():
    rng, twin = sd.random.default_rng(3), sd.random.default_rng(3)
    draw = sd.jit(lambda count: rng.choice(count, 20))
    for count in (3, 1000, 7):
        assert draw(sd.asarray(count)).tolist() == twin.choice(count, 20).tolist()
    assert draw.cache_info().hits == 2
