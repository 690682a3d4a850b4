"""The imperative and the functional interface, conventions, and errors."""

import collections
import copy
import gc
import sys
import threading

import numpy as np
import pytest

import strida as sd
from support.machine import run_python


def leaf(values, dtype=float):
    return sd.array(values, dtype, requires_grad=True)


def gradient(f, values):
    """By `backward`, checked against both functional modes."""
    x = leaf(values)
    f(x).sum().backward()
    for jacobian in (sd.jacrev, sd.jacfwd):
        np.testing.assert_allclose(jacobian(lambda x: f(x).sum())(x.detach()), x.grad)
    return x.grad.tolist()


def in_use():
    return sd.memory_stats()["in_use"]


def test_gradients_accumulate_until_they_are_reset():
    x = leaf([1, 2])
    assert (x.requires_grad, x.grad) == (True, None)
    for _ in range(2):
        (x * x).sum().backward()
    assert (x.grad.tolist(), x.grad.requires_grad) == ([4, 8], False)
    x.zero_grad()
    assert x.grad is None
    (x * 3).backward([1, 10])
    assert x.grad.tolist() == [3, 30]
    assert x.grad is x.grad


def test_each_gradient_has_its_own_memory_and_its_tensors_dtype():
    a, b, g = leaf([1, 2], "f2"), leaf([3, 4], "f8"), sd.ones(2)
    c = leaf([5, 6])
    (a + b + c).backward(g)
    b.grad += 1
    assert (a.grad.dtype, c.grad.tolist(), g.tolist()) == (sd.float16, [1, 1], [1, 1])


@pytest.mark.parametrize(
    "make",
    [
        lambda **k: sd.Tensor([1.0, 2], **k),
        lambda **k: sd.zeros(2, **k),
        lambda **k: sd.full_like([1.0, 2], 3, **k),
        lambda **k: sd.linspace(0, 1, 2, **k),
        lambda **k: sd.arange(2.0, **k),
        lambda **k: sd.fromiter(range(2), float, **k),
        lambda **k: sd.zeros(9)[::-5].requires_grad_(),
        lambda **k: sd.zeros(1).expand(2).requires_grad_(),
        lambda **k: sd.zeros(1).pad((0, 1)).requires_grad_(),
    ],
)
def test_any_tensor_can_be_a_leaf(make):
    x = make(requires_grad=True)
    (x[0] * 2 + (x * [1, 5]).sum()).backward()
    assert x.grad.tolist() == [3, 5]
    assert not x.requires_grad_(False).requires_grad


def test_a_call_that_overlaps_requires_grad_stays_within_memory():
    """As from another thread, `requires_grad_` comes between reading strides and address."""

    class Start:
        def __index__(self):
            x.requires_grad_()
            return 0

    x = sd.zeros((2, 1 << 23))[:, 0].flip().expand(2, 2)
    assert x.shrink([(Start(), 2), None]).detach().copy().shape == (2, 2)
    assert x.requires_grad and x.tolist() == [[0, 0], [0, 0]]


def test_leaves_that_share_a_storage_are_separate():
    whole = sd.arange(4.0)
    a, b = whole[:2].requires_grad_(), whole[2:].requires_grad_()
    (a * b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), whole.requires_grad) == ([2, 3], [0, 1], False)


def test_no_grad_and_an_update_in_place():
    w, b = leaf([1, 2]), leaf(1)
    for _ in range(2):
        ((w * w).sum() + b * b).backward()
        with sd.no_grad():
            assert not (w * 2).requires_grad
            w -= 0.25 * w.grad
            b -= 0.25 * b.grad
        w.grad = b.grad = None
    assert (w.tolist(), b.item(), w.requires_grad, b.requires_grad) == (
        [0.25, 0.5],
        0.25,
        True,
        True,
    )
    assert not sd.no_grad()(lambda: w * 2)().requires_grad


def test_no_grad_pauses_only_what_began_before_it_on_its_own_thread():
    def f(x):
        with sd.no_grad():
            constant = x * x
        return constant * x

    x, seen = leaf(3), []
    with sd.no_grad():
        assert sd.grad(f)(3.0) == 9
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def test_a_view_that_is_made_under_no_grad_is_a_constant():
    def f(x):
        with sd.no_grad():
            views = x[::-1], x.reshape(2, 1)[1], x.pad(1)
        return x.sum() + sum(view.sum() for view in views)

    w, xs = leaf([1, 2]), sd.ones((3, 2))
    f(w).backward()
    assert w.grad.tolist() == sd.grad(f)(xs[0]).tolist() == [1, 1]
    assert sd.grad(lambda xs: sd.vmap(f)(xs).sum())(xs).tolist() == xs.tolist()
    assert sd.jvp(sd.grad(f), (xs[0],), (xs[0],))[0].tolist() == [1, 1]
    assert sd.grad(lambda x: sd.jvp(f, (x,), (x,))[1])(xs[0]).tolist() == [1, 1]
    assert sd.jacfwd(f)(xs[0]).tolist() == [3, 4]


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_leaf_is_a_leaf_of_its_own(copier):
    w = leaf([1, 2])
    w.grad = [10, 10]
    other = copier(w)
    (other * other).sum().backward()
    assert (other.grad.tolist(), w.grad.tolist()) == ([12, 14], [10, 10])


def test_threads_accumulate_into_one_leaf():
    w = sd.ones(200_000, requires_grad=True)

    def work():
        for _ in range(40):
            (w * 1).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (w.grad == 160).all()


def test_long_running_habits_leave_nothing_behind():
    w, buffer = sd.ones(1000), sd.zeros(1000)

    def writes_a_buffer(x):
        buffer[...] = x
        return buffer.sum() ** 2

    def step():
        sd.hessian(writes_a_buffer)(1.0)
        w.requires_grad_()
        (w * w).sum().backward()
        gradient = w.grad
        gradient += 0.1 * w
        w.requires_grad_(False)
        return in_use(), sys.getallocatedblocks()

    gc.disable()
    try:
        early, late = [[step() for _ in range(300)][-1] for _ in range(2)]
    finally:
        gc.enable()
    assert late[0] == early[0]
    assert late[1] < early[1] + 200


def test_detach_shares_memory_and_stops_both_modes():
    x = leaf([1, 2])
    assert sd.may_share_memory(x.detach(), x) and x.detach().storage is x.storage
    assert gradient(lambda x: x * x.detach(), [1, 2]) == [1, 2]
    assert sd.vmap(sd.grad(lambda x: x * x.detach()))(sd.asarray([1.0, 2])).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: sd.hypot(x[:, 0], x[:, 1]), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
        (lambda x: x**0, [0], [0]),
        (lambda x: x**1, [0], [1]),
        (lambda x: x ** sd.asarray([0, 1, 2]), [0, 0, 0], [0, 1, 0]),
        (lambda x: 0**x, [2], [0]),
        (sd.prod, [3, 0, 5], [0, 15, 0]),
        (sd.prod, [0, 0, 5], [0, 0, 0]),
        (sd.max, [7, 7, 1], [0.5, 0.5, 0]),
        (lambda x: sd.maximum(x, 0), [-1, 0, 1], [0, 0.5, 1]),
        (lambda x: sd.clip(x, 0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: sd.clip(x, 0), [-1, 0], [0, 1]),
        (sd.abs, [-2, 0], [-1, 0]),
        (lambda x: sd.floor(sd.sqrt(x)), [0, 2], [0, 0]),
        (lambda x: sd.logaddexp(x, -sd.inf), [-sd.inf, 0], [0.5, 1]),
    ],
)
def test_conventions_at_zeros_ties_and_kinks(f, x, expected):
    np.testing.assert_allclose(gradient(f, x), expected)


def test_second_derivatives_at_zero():
    assert sd.hessian(sd.prod)(sd.asarray([3.0, 0, 0])).tolist() == [
        [0, 0, 0],
        [0, 0, 3],
        [0, 3, 0],
    ]
    assert [float(sd.grad(sd.grad(lambda x, n=n: x**n))(0.0)) for n in range(4)] == [0, 0, 2, 0]


def test_complex_gradients_follow_pytorch():
    z = leaf([1 + 2j], complex)
    (abs(z) ** 2 + 3 * z.imag).sum().backward()
    np.testing.assert_allclose(z.grad, [2 + 7j])
    assert sd.grad(lambda z: (z**0).real)(1j) == 0


def test_trees_argnums_and_aux():
    Point = collections.namedtuple("Point", "x y")

    def f(params, scale, *, shift):
        return scale * (params["p"].x * params["p"].y[0] + shift), {"seen": params["p"].x, "n": 1}

    params = {"p": Point(2.0, [sd.asarray(3.0)]), "unused": np.ones(2), "none": None}
    (value, aux), (by_params, by_scale) = sd.value_and_grad(f, (0, 1), True)(params, 5.0, shift=1)
    assert (value, aux, by_scale) == (35, {"seen": 2, "n": 1}, 7)
    assert (by_params["p"], by_params["none"]) == (Point(15, [10]), None)
    assert by_params["unused"].tolist() == [0, 0]
    assert not aux["seen"].requires_grad


def test_a_pullback_can_be_used_again_and_keeps_what_it_saw():
    x = sd.asarray([1.0, 2])
    y, pullback = sd.vjp(lambda x: sd.exp(x * x), x)
    expected = (2 * x * y).tolist()
    x[...] = y[...] = 0
    for _ in range(2):
        np.testing.assert_allclose(pullback(sd.ones(2))[0], expected)


def test_the_same_tensor_as_two_arguments():
    x = sd.asarray(3.0)
    assert sd.grad(lambda a, b: a * b * b, (0, 1))(x, x) == (9, 18)


def test_jacobians_nest_as_results_then_arguments():
    def f(a, b):
        return {"outer": a[:, None] * b, "sum": a.sum()}

    a, b = sd.asarray([1.0, 2]), sd.asarray([3.0, 4, 5])
    for jacobian in (sd.jacrev, sd.jacfwd):
        found = jacobian(f, (0, 1))(a, b)
        np.testing.assert_array_equal(
            found["outer"][0], np.einsum("ik,j->ijk", np.eye(2), b.numpy())
        )
        np.testing.assert_array_equal(
            found["outer"][1], np.einsum("i,jk->ijk", a.numpy(), np.eye(3))
        )
        assert [part.tolist() for part in found["sum"]] == [[1, 1], [0, 0, 0]]


def test_nested_transforms_do_not_confuse_their_inputs():
    def forward(f):
        return lambda x: sd.jvp(f, (x,), (1.0,))[1]

    for outer in (sd.grad, forward):
        for inner in (sd.grad, forward):
            assert outer(lambda x, inner=inner: x * inner(lambda y: x + y)(1.0))(1.0) == 1
    f = sd.sin
    for step in (sd.grad, forward, sd.jacfwd, sd.grad, sd.jacrev):
        f = step(f)
    np.testing.assert_allclose(sd.vmap(f)(sd.arange(3.0)), np.cos(np.arange(3.0)))


def test_backward_through_a_functional_gradient():
    w = leaf(2)
    sd.grad(lambda x: (w * x) ** 2)(3.0).backward()
    assert w.grad == 24


def test_what_a_tensor_shows_inside_transforms():
    def f(x):
        y = 3 * x
        assert (y.batch_dims, y.tangent.batch_dims, sd.ones(1).tangent) == (1, 1, None)
        assert "batch_dims=1" in repr(y)
        return y.tangent

    x = sd.ones((2, 1))
    assert (x.tangent, x.batch_dims) == (None, 0)
    assert sd.jvp(sd.vmap(f), (x,), (x * 2,))[0].tolist() == [[6], [6]]
    assert repr(leaf([1])) == "tensor([1.], requires_grad=True)"


def test_meta_tensors_have_gradients():
    w = sd.empty((3, 4), device="meta", requires_grad=True)
    y = sd.zeros(5, device="meta")
    y[1:] = sd.tanh(w).max(0)
    y.mean().backward()
    assert (w.grad.shape, w.grad.device) == ((3, 4), "meta")


def test_only_what_a_rule_reads_is_saved_and_it_is_freed_on_the_way():
    x = sd.ones(10_000, requires_grad=True)
    before = in_use()
    y = ((x + 1) * 2 - x).sum()
    assert in_use() - before < x.nbytes
    for _ in range(20):
        y = sd.sin(y + x)
    total = y.sum()
    del y
    held = in_use()
    sd.reset_peak_memory()
    total.backward()
    assert sd.memory_stats()["peak"] <= held + 4 * x.nbytes
    assert in_use() - before < 1.1 * x.nbytes


def test_a_tracked_write_to_the_tensor_that_a_gradient_was_set_to_makes_no_cycle():
    before = in_use()
    w, b = sd.ones(1000, requires_grad=True), sd.zeros(1000)
    y = (w * b).sum()
    w.grad = b
    b += w
    y.backward()  # with the zeros that it saved
    assert w.grad.sum() == 1000
    del w, b, y
    assert in_use() == before


@pytest.mark.parametrize(
    "update", ["w.grad *= lr", "w.grad = w.grad * lr", "sd.multiply(w.grad, lr, out=w.grad)"]
)
def test_a_transform_follows_what_is_put_into_a_gradient(update):
    def f(lr):
        w.grad = sd.array([1.0, 2])
        exec(update, {"sd": sd, "w": w, "lr": lr})
        return (w.grad**2).sum()

    before, w = in_use(), sd.ones(2, requires_grad=True)
    for derivative, expected in ((sd.grad(f), 30), (sd.jacfwd(sd.grad(f)), 10)):
        assert derivative(3.0) == expected
        assert (w.grad.tolist(), w.grad.requires_grad) == ([3, 6], False)
    w = None
    assert in_use() == before


def test_a_graph_has_no_cycles():
    x = sd.ones(1000, requires_grad=True)
    gc.disable()
    try:
        before = in_use()
        y = sd.exp(x)
        y[:5] = y[5:10] * y[10:15]
        z = sd.zeros(1000)
        z += z * y
        del y, z
        assert in_use() == before
    finally:
        gc.enable()


def test_deep_graphs():
    code = """
        import strida as sd
        for runs_backward in (True, False):
            x = y = sd.ones((), requires_grad=True)
            for _ in range(1_000_000 if runs_backward else 200_000):
                y = y + 1
            if runs_backward:
                y.backward(retain_graph=True)
                print(x.grad)
            del y
    """
    assert run_python(code) == "1.0\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("(x * 2).backward()", RuntimeError, r"shape \(2,\) .* needs a cotangent"),
        ("(x * 2).backward([1, 2, 3])", ValueError, r"\(3,\), but must have \(2,\)"),
        ("sd.ones(()).backward()", RuntimeError, "nothing that requires a gradient"),
        ("sd.ones(2, int, requires_grad=True)", RuntimeError, "not int64"),
        ("(x * 2).requires_grad_(False)", RuntimeError, "detach"),
        ("x.__iadd__(1)", RuntimeError, "leaf .* no_grad"),
        ("x[:1].fill(0)", RuntimeError, "leaf .* no_grad"),
        ("sd.grad(sd.sum)(sd.arange(3))", TypeError, "grad: .* not int64"),
        ("sd.grad(sd.sin)(2)", TypeError, "grad: .* not int64"),
        ("sd.grad(sd.sin)(sd.ones(2))", TypeError, r"grad: .* scalar, not float64 of shape \(2,\)"),
        ("sd.grad(sd.sin, 1)(2.0)", TypeError, "argnums is 1"),
        ("sd.grad(sd.sin, has_aux=True)(2.0)", TypeError, "pair"),
        ("sd.grad(3)", TypeError, "grad: expected a function"),
        ("sd.grad(lambda y: y.backward())(2.0)", RuntimeError, "inside grad"),
        ("sd.jvp(sd.sin, x, x)", TypeError, "must be tuples"),
        ("sd.jvp(sd.sin, (x,), (x, x))", ValueError, "length 2 where .* length 1"),
        ("sd.jvp(sd.sin, (x,), (1.0,))", ValueError, r"tangent has shape \(\)"),
        ("x.view(sd.float32) * 2", TypeError, "float32 view .* detach"),
        ("sd.multiply.at(x * 1, [0], 2.0)", NotImplementedError, r"multiply\.at"),
        (
            "sd.grad(lambda a, b: a.__imul__(b).sum(), (0, 1))(*[sd.ones(2)] * 2)",
            RuntimeError,
            "share memory",
        ),
        ("x[:].requires_grad_(False)", RuntimeError, "only a leaf"),
        ("sd.no_grad()(lambda: x[:1])().__iadd__(x[1])", RuntimeError, "made under no_grad"),
        ("x.numpy()", RuntimeError, "detach"),
        ("np.asarray(x[0])", RuntimeError, "detach"),
        ("np.from_dlpack(x)", RuntimeError, "detach"),
        ("sd.grad(lambda y: np.sum(np.asarray(y)))(2.0)", RuntimeError, "detach"),
        ("sd.jvp(np.asarray, (2.0,), (1.0,))", RuntimeError, "detach"),
        ("x.pad(1, x[0])", RuntimeError, "detach"),
        ("sd.arange(x[0], 5)", RuntimeError, "detach"),
    ],
)
def test_bad_calls(call, error, message):
    x = leaf([1, 2])
    with pytest.raises(error, match=message):
        eval(call, {"sd": sd, "np": np, "x": x})
    assert (x.tolist(), x.grad) == ([1, 2], None)


def test_a_second_backward_needs_a_retained_graph_and_a_failed_one_changes_nothing():
    x, w = leaf(2), leaf(1)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        (y + w).backward()
    assert (x.grad, w.grad) == (8, None)


@pytest.mark.parametrize("transform", [sd.grad, sd.vmap, sd.jacfwd])
def test_a_tensor_that_escapes_is_refused(transform):
    leaked = []
    transform(lambda x: leaked.append(x * 2) or x.sum())(sd.ones(2))
    for use in (lambda x: x + 1, sd.Tensor.tolist, sd.Tensor.detach, sd.grad(sd.sum)):
        with pytest.raises(RuntimeError, match="escaped"):
            use(leaked[0])


@pytest.mark.parametrize("transform", [sd.grad, sd.vmap, sd.jacfwd, sd.hessian])
def test_an_exception_leaves_no_state_behind(transform):
    buffer = sd.zeros(2)

    def failing(x):
        buffer[0] = x.sum() * 0
        with sd.remat(), sd.no_grad():
            raise KeyError

    with pytest.raises(KeyError):
        transform(failing)(sd.ones(3))
    assert (buffer + 1).numpy().tolist() == [1, 1]
    assert gradient(sd.square, [3]) == [6]


def test_threads_do_not_see_each_others_transforms():
    meeting, results = threading.Barrier(4), {}

    def work(power):
        def f(x):
            meeting.wait()
            y = x**power
            meeting.wait()
            return y

        results[power] = sd.vmap(sd.grad(f))(sd.full(power, 2.0)).tolist()

    threads = [threading.Thread(target=work, args=(power,)) for power in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: [n * 2.0 ** (n - 1)] * n for n in range(1, 5)}


def test_clip_between_complex_numbers():
    x = sd.asarray([0j, 1.5 + 1j, 3 + 0j])
    assert sd.jvp(lambda x: sd.clip(x, 1 + 0j, 2), [x], [sd.ones_like(x)])[1].tolist() == [0, 1, 0]


def test_argnums_in_an_array_give_a_tuple():
    assert sd.grad(lambda x, y: x * y, np.array([1, 0]))(2.0, 3.0) == (2, 3)


@pytest.mark.parametrize("uses_a_part", [False, True])
def test_a_strided_leaf_needs_no_cotangent_for_its_gaps(uses_a_part):
    big = sd.arange(300_000.0).reshape(300, 1000)
    leaf = big[::-1, 5:8].requires_grad_()
    weights = sd.arange(900.0).reshape(3, 300)
    total = (leaf * leaf).sum() + (leaf.T * weights).sum()
    expected = 2 * leaf.detach() + weights.T
    if uses_a_part:
        total = total + leaf[1].sum()
        expected[1] += 1
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    total.backward()
    assert leaf.grad.tolist() == expected.tolist()
    assert uses_a_part or sd.memory_stats()["peak"] - before < 10 * leaf.nbytes


def test_a_tracked_cotangent_is_left_alone_under_no_grad():
    def twice(x):
        return sd.concat([x, x])

    w, x = leaf([1, 2, 3, 4]), leaf([0, 0])
    with sd.no_grad():
        assert sd.vjp(twice, x)[1](w)[0].tolist() == [4, 6]
    sd.custom_vjp(sd.sum, lambda y: (y.sum(), None), lambda *_: (w,))(twice(x)).backward()
    assert x.grad.tolist() == [4, 6] and w.tolist() == [1, 2, 3, 4]


def test_an_argument_that_is_a_field_of_packed_records():
    x = np.array([(1, 0), (2, 0), (3, 0)], [("x", "f8"), ("label", "i4")])["x"]
    assert sd.grad(lambda x: (x * x).sum())(x).tolist() == [2, 4, 6]
    assert sd.jvp(sd.square, (x,), (x,))[1].tolist() == [2, 8, 18]


def test_the_tangent_of_a_broadcast_result_has_elements_of_its_own():
    jacobian = sd.jacfwd(lambda x: sd.broadcast_to(x, (2,)))(1.0)
    jacobian[0] = 5
    assert jacobian.tolist() == [5, 1]


def test_no_grad_on_a_generator_lasts_for_each_step():
    w, seen = leaf([1]), []

    @sd.no_grad()
    def steps():
        try:
            scale = yield w * 2
            yield w * scale
        except KeyError:
            return w * 4
        finally:
            seen.append((w * 1).requires_grad)

    running = steps()
    assert not next(running).requires_grad and (w * 1).requires_grad
    assert (item := running.send(3)) == 3 and not item.requires_grad
    with pytest.raises(StopIteration) as end:
        running.throw(KeyError())
    assert not end.value.value.requires_grad
    next(running := steps())
    running.close()
    assert seen == [False, False] and (w * 1).requires_grad


class ByGetattr(dict):
    __slots__ = ()
    __getattr__ = dict.__getitem__


class OwnNamespace(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


@pytest.mark.parametrize("kind", [ByGetattr, OwnNamespace])
def test_a_dict_whose_items_are_attributes_keeps_its_class(kind):
    def f(p):
        return (p.w * p.w).sum()

    jitted = sd.jit(sd.grad(f))
    for value in (1.0, 2.0):
        p = kind(w=sd.full(2, value))
        assert sd.grad(f)(p).w.tolist() == jitted(p).w.tolist() == [2 * value] * 2
        assert sd.vmap(f)(p).tolist() == [value**2] * 2
    assert jitted.cache_info() == (1, 1, 0)


def test_a_counter_is_a_tree_like_any_dict():
    assert sd.grad(lambda p: 3 * p["a"])(collections.Counter(a=1.0)) == {"a": 3}


def test_a_paused_generator_that_yields_inside_no_grad_leaves_its_caller_recording():
    w = sd.ones(1, requires_grad=True)

    @sd.no_grad()
    def steps():
        with sd.no_grad():
            yield w * 2
        yield w * 2

    assert [(x.requires_grad, (w * 2).requires_grad) for x in steps()] == [(False, True)] * 2
    assert (w * 2).requires_grad
