import numpy as np
import pytest

import strida as sd


def layers(h, weights):
    for w in weights:
        h = sd.tanh(h @ w + 0.1)
    return h


def in_blocks_as_a_function(h, weights):
    for start in range(0, len(weights), 8):
        h = sd.remat(lambda h, start=start: layers(h, weights[start : start + 8]))(h)
    return h


def in_blocks_as_a_context(h, weights):
    for start in range(0, len(weights), 8):
        with sd.remat():
            h = layers(h, weights[start : start + 8])
    return h


def peak_and_gradients(network):
    rng = np.random.default_rng(0)
    weights = [sd.asarray(rng.normal(0, 0.2, (32, 32)), requires_grad=True) for _ in range(64)]
    x = sd.asarray(rng.normal(size=(2048, 32)))
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    network(x, weights).sum().backward()
    return sd.memory_stats()["peak"] - before, [w.grad.tobytes() for w in weights]


@pytest.mark.parametrize("network", [in_blocks_as_a_function, in_blocks_as_a_context])
def test_64_layers_in_blocks_of_8_take_a_third_of_the_memory(network):
    (full, expected), (peak, gradients) = peak_and_gradients(layers), peak_and_gradients(network)
    assert gradients == expected
    assert peak < 0.35 * full


@pytest.mark.parametrize("write", ["h += 0.1", "h[:, 1:] += 0.1", "h[h < -1] = -1"])
def test_layers_that_write_in_place_are_dropped_too(write, monkeypatch):
    def in_place(h, weights):
        for w in weights:
            h = h @ w
            exec(write, {"h": h})
            sd.tanh(h, out=h)
        return h

    monkeypatch.setitem(globals(), "layers", in_place)
    full, expected = peak_and_gradients(in_place)
    peak, gradients = peak_and_gradients(in_blocks_as_a_function)
    assert gradients == expected
    assert peak < 0.35 * full


def test_random_draws_and_user_code_run_once():
    calls = []

    @sd.remat
    def dropout(x):
        calls.append(x)
        return (x * 2) * (sd.rand(x.shape) < 0.5)

    x = sd.ones(64, requires_grad=True)
    y = dropout(x)
    y.sum().backward()
    assert (x.grad.tolist(), len(calls)) == (y.tolist(), 1)


@pytest.mark.parametrize(("keep", "runs"), [(True, 1), (False, 2)])
def test_a_checkpoint_is_not_computed_again(keep, runs):
    calls, x = [], sd.ones(2, requires_grad=True)
    builtin = sd.registry.register("exp", "cpu", lambda x: calls.append(x) or builtin(x))
    try:
        with sd.remat():
            y = sd.exp(x)
            assert y.checkpoint(keep=keep) is y
            total = (y * y).sum()
        total.backward()
    finally:
        sd.registry.register("exp", "cpu", builtin)
    assert len(calls) == runs
    np.testing.assert_allclose(x.grad, 2 * np.exp(2))


def test_what_is_recomputed_is_what_was_there():
    x, scale = sd.ones(2, requires_grad=True), sd.full(2, 3.0)
    with sd.remat():
        y = x * scale
        first = (y * y).sum()
        y.detach().fill(5)
        total = first + (y * x).sum()
    scale.fill(100)
    for _ in range(2):
        total.backward(retain_graph=True)
    assert x.grad.tolist() == [2 * (18 + 5 + 3)] * 2


def test_a_long_region_needs_no_recursion():
    def f(x):
        for _ in range(5000):
            x = x + 0.001
        return x * x

    assert sd.grad(sd.remat(f))(1.0) == sd.grad(f)(1.0)


def test_remat_nests_with_itself_and_other_transforms():
    def f(x, wrap):
        return wrap(lambda x: sd.sin(wrap(lambda x: sd.exp(x) * x)(x * x)) * x)(x).sum()

    xs = sd.asarray([[0.1, 0.2], [0.3, 0.4]])
    for second in (sd.hessian, lambda f: sd.jacrev(sd.grad(f))):
        found = [sd.vmap(second(f), (0, None))(xs, wrap) for wrap in (sd.remat, lambda f: f)]
        np.testing.assert_allclose(*found)
