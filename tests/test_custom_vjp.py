import numpy as np
import pytest

import strida as sd

# The slope is twice the true one, so that it shows whose rule ran.
scaled = sd.custom_vjp(
    lambda x, w: sd.sin(x) * w,
    lambda x, w: (sd.sin(x) * w, (x, w)),
    lambda saved, g: (2 * g * sd.cos(saved[0]) * saved[1], g * sd.sin(saved[0])),
)
XS = np.array([0.5, 1.0, 1.5])


def test_the_rule_is_used_in_both_modes_and_by_backward():
    x = sd.asarray(0.5, requires_grad=True)
    scaled(x, 3.0).backward()
    found = [x.grad, sd.grad(scaled)(0.5, 3.0), sd.jacfwd(scaled)(0.5, 3.0)]
    np.testing.assert_allclose(found, 6 * np.cos(0.5))
    assert scaled(sd.asarray(0.5), 3.0) == 3 * sd.sin(0.5)


def test_the_rule_survives_vmap_on_either_side():
    def total(xs, w):
        return sd.vmap(scaled, (0, None))(xs, w).sum()

    for derivative in (sd.grad, sd.jacfwd):
        np.testing.assert_allclose(sd.vmap(derivative(scaled), (0, None))(XS, 3.0), 6 * np.cos(XS))
        by_xs, by_w = derivative(total, (0, 1))(XS, 3.0)
        np.testing.assert_allclose(by_xs, 6 * np.cos(XS))
        np.testing.assert_allclose(by_w, np.sin(XS).sum())


def test_higher_orders_differentiate_the_rule():
    for second in (sd.hessian(scaled), sd.grad(sd.grad(scaled))):
        np.testing.assert_allclose(second(0.5, 3.0), -6 * np.sin(0.5))


def test_several_results_other_arguments_and_numpy_inside():
    def forward(x, label):
        return {"a": sd.asarray(x.numpy() * 2), "b": x, "n": sd.argmax(x)}, label

    def backward(label, g):
        assert (label, g["n"]) == ("label", None)
        return g["a"] * 2 + g["b"], None

    f = sd.custom_vjp(lambda *args: forward(*args)[0], forward, backward)
    assert sd.grad(lambda x: f(x, "label")["a"].sum())(XS).tolist() == [2] * 3


def test_a_function_of_another_library_and_keywords():
    sine = sd.custom_vjp(
        lambda x, factor=1: factor * np.sin(x.numpy()),
        lambda x, factor: (factor * np.sin(x.numpy()), factor * np.cos(x.numpy())),
        lambda slope, g: (g.detach().numpy() * slope, None),
    )
    assert sd.grad(lambda x: sine(x, factor=3) + x)(0.0) == 4
    with pytest.raises(RuntimeError, match="forward mode needs"):
        sd.jvp(lambda x: sine(x, 1), (0.0,), (1.0,))


def test_saved_values_survive_a_write():
    x = sd.array(XS, requires_grad=True)
    h = x * 1
    y = scaled(h, 1.0)
    h.fill(0)
    y.sum().backward()
    np.testing.assert_allclose(x.grad, 2 * np.cos(XS))


@pytest.mark.parametrize(
    ("forward", "backward", "error", "message"),
    [
        (lambda x: (x.__imul__(1), None), lambda _, g: (g,), RuntimeError, "wrote to an argument"),
        (lambda x: x, lambda _, g: (g,), TypeError, "forward must return a pair"),
        (lambda x: (x, None), lambda _, g: g, TypeError, "backward must return a tuple"),
        (lambda x: (x, None), lambda _, g: (g, g), ValueError, "length 2 where .* length 1"),
        (lambda x: (x, None), lambda _, g: (g[:1],), ValueError, r"argument 0 has shape \(1,\)"),
    ],
)
def test_bad_rules(forward, backward, error, message):
    with pytest.raises(error, match=f"custom_vjp: .*{message}"):
        sd.grad(lambda x: sd.custom_vjp(sd.positive, forward, backward)(x).sum())(XS)


def test_a_tracked_closure_is_refused():
    def f(w):
        return sd.custom_vjp(lambda x: x * w, lambda x: (x * w, None), lambda _, g: (g,))(w)

    with pytest.raises(RuntimeError, match="closes over"):
        sd.grad(f)(2.0)


@pytest.mark.parametrize("slope", [2.0, np.float64(2), np.array(2.0)])
def test_a_gradient_that_is_no_tensor_counts_under_vmap(slope):
    f = sd.custom_vjp(sd.add, lambda x, w: (x + w, None), lambda *_: (slope, slope))
    by_xs, by_w = sd.grad(lambda xs, w: sd.vmap(f, (0, None))(xs, w).sum(), (0, 1))(XS, 1.0)
    assert by_xs.tolist() == [2, 2, 2] and by_w == 6


def test_a_plain_zero_is_a_gradient_of_any_shape_under_vmap():
    f = sd.custom_vjp(sd.positive, lambda x: (x, None), lambda *_: (0,))
    assert not sd.grad(lambda xs: sd.vmap(f)(xs).sum())(sd.ones((2, 3))).any()


def test_backward_may_fill_one_buffer_in_each_call():
    work = np.zeros(3)
    f = sd.custom_vjp(
        sd.multiply,
        lambda x, k: (x * k, k),
        lambda k, g: (np.multiply(g.numpy(), k, out=work), None),
    )
    assert sd.grad(lambda x: (f(x, 2.0) + f(x, 3.0)).sum())(XS).tolist() == [5] * 3


@pytest.mark.parametrize(
    ("forward", "backward"),
    [
        (lambda x, scale: (x, scale), lambda scale, g: (g * scale, None)),
        (lambda x, scale=3.0: (x, scale), lambda scale, g: (g * scale, None)),
        (lambda x: (x, 3.0), lambda scale, g: (g * scale,)),
    ],
)
def test_an_argument_with_a_default_may_be_left_out(forward, backward):
    f = sd.custom_vjp(lambda x, scale=3.0: x, forward, backward)
    assert sd.grad(f)(1.0) == sd.jvp(f, (1.0,), (1.0,))[1] == 3
    assert sd.grad(lambda x: sd.vmap(f)(x).sum())(sd.ones(2)).tolist() == [3, 3]
