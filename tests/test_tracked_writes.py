"""Views and writes in place, under every transform."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as hnp

import strida as sd
from support.chains import draw_chain, follow

WRITES = ("set", "add", "multiply", "out", "constant", "rows", "add_at", "fresh", "view")


def draw_program(draw, shape):
    """Statements on a list of tensors, which starts as the input, a result, and plain zeros."""
    models, program = [np.zeros(shape)] * 3, []
    for _ in range(draw(st.integers(1, 6))):
        target, source = (draw(st.integers(0, len(models) - 1)) for _ in "ab")
        chains = draw_chain(draw, models[target], writable=True), draw_chain(draw, models[source])
        kind = draw(st.sampled_from(WRITES))
        view = follow(chains[0], models[target])
        rows = draw(st.lists(st.integers(0, max(len(np.atleast_1d(view)) - 1, 0)), max_size=3))
        program.append((kind, target, source, chains, rows))
        if kind in ("fresh", "view"):
            models.append(view if kind == "view" else view.copy())
    return program


def run(program, x):
    tensors = [x, sd.cos(x), sd.zeros(x.shape)]
    for kind, target, source, chains, rows in program:
        view, value = follow(chains[0], tensors[target]), follow(chains[1], tensors[source])
        if value.shape != view.shape[view.ndim - value.ndim :]:
            value = sd.sin(value).sum()
        if kind == "set":
            view[...] = value
        elif kind == "add":
            view[...] += sd.sin(value)
        elif kind == "multiply":
            sd.multiply(view, value, out=view)
        elif kind == "out":
            sd.tanh(value, out=view)
        elif kind == "constant":
            view.fill(0.5)
        elif kind in ("fresh", "view"):
            tensors.append(view[...] if kind == "view" else (view * sd.sin(value)).copy()[...])
        elif view.ndim and len(view):
            values = sd.cos(value.sum() + sd.arange(len(rows))).reshape(-1, *[1] * (view.ndim - 1))
            view.__setitem__(rows, values) if kind == "rows" else sd.add.at(view, rows, values)
    return sum((sd.sin(t + number) * 0.5).sum() for number, t in enumerate(tensors))


def difference(f, x, direction):
    return (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6


def close(actual, expected):
    np.testing.assert_allclose(actual.detach(), expected, rtol=1e-5, atol=1e-6)


@settings(max_examples=settings().max_examples * 2 // 3)
@given(hnp.array_shapes(max_dims=3, max_side=3), st.data())
def test_programs_agree_with_differences(shape, data):
    program = draw_program(data.draw, shape)
    xs, direction = sd.asarray(np.random.default_rng(0).uniform(-1, 1, (2, 2, *shape)))
    x, direction = xs[0], direction[0]

    def f(x):
        return run(program, x.copy())

    gradient = sd.grad(f)(x)
    close((gradient * direction).sum(), difference(f, x, direction))
    close(sd.jvp(f, (x,), (direction,))[1], difference(f, x, direction))
    close(sd.grad(lambda x: run(program, x))(x.copy()), gradient)
    close(sd.grad(sd.remat(f))(x), gradient)
    leaf = sd.array(x, requires_grad=True)
    f(leaf).backward()
    close(leaf.grad, gradient)

    curvature = difference(sd.grad(f), x, direction)
    close(sd.jvp(sd.grad(f), (x,), (direction,))[1], curvature)
    close(sd.grad(lambda x: (sd.grad(f)(x) * direction).sum())(x), curvature)
    close(sd.grad(lambda x: sd.jvp(f, (x,), (direction,))[1])(x), curvature)

    gradients = sd.stack([sd.grad(f)(x) for x in xs])
    close(sd.vmap(f)(xs), sd.stack([f(x) for x in xs]))
    close(sd.vmap(sd.grad(f))(xs), gradients)
    close(sd.grad(lambda xs: sd.vmap(f)(xs).sum())(xs), gradients)
    close(sd.vmap(sd.jacfwd(f), -1)(sd.moveaxis(xs, 0, -1).copy()), gradients)


def residual(x):
    h = x * 1
    for _ in range(3):
        h += sd.tanh(h)
    return h.sum()


def path_in_zeros(x):
    path = sd.zeros((5, *x.shape))
    later = path[1:]
    path[0] = x
    for i in range(4):
        path[i + 1] = path[i] + 0.1 * sd.sin(path[i])
    return (later**2).sum()


def diffusion(x):
    u = sd.concat([x, x * x])
    for _ in range(3):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return (u**3).sum()


def complex_parts(x):
    z = sd.zeros(x.shape, complex)
    z.real = x
    z.imag[1:] = x[:-1] ** 2
    return abs(sd.exp(z) + sd.sliding_window_view(z, 2).sum()).sum()


def padded_view_of_a_later_write(x):
    h = sd.zeros(3)
    view = h.pad(1, 2.0)
    h += x
    return (view[1:] * view[:-1]).sum()


@pytest.mark.parametrize(
    "f", [residual, path_in_zeros, diffusion, complex_parts, padded_view_of_a_later_write]
)
def test_everyday_programs(f):
    xs = sd.asarray([[0.3, -0.7, 1.1], [0.5, 0.2, -0.4]])
    expected = [[difference(f, x, unit) for unit in sd.eye(3)] for x in xs]
    for derivative in (sd.grad, sd.jacfwd):
        close(derivative(f)(xs[0]), expected[0])
        close(sd.vmap(derivative(f))(xs), expected)
    close(sd.hessian(f)(xs[0]), [difference(sd.grad(f), xs[0], unit) for unit in sd.eye(3)])


def test_a_saved_value_is_overwritten():
    x, t = sd.ones(2, requires_grad=True), sd.asarray([2.0, 3])
    y = (x * t).sum() + (x * x).sum() * 0
    t[0] = 9
    x.detach()[1] = sd.nan
    y.backward()
    assert x.grad.tolist() == [2, 3]


def test_a_saved_value_is_spared_before_an_export_and_stays_small():
    x, t = sd.ones((1000, 2), requires_grad=True), sd.asarray([2.0, 3])
    y = (x * t.expand(1000, 2)).sum()
    before = sd.memory_stats()["in_use"]
    t.numpy()[0] = 9
    assert sd.memory_stats()["in_use"] - before == t.nbytes
    y.backward()
    assert x.grad[0].tolist() == [2, 3]


def test_duplicate_indices():
    s, z = sd.asarray([5.0, 6, 7], requires_grad=True), sd.zeros(3)
    z[[1, 1, 2]] = s
    z.sum().backward()
    assert (z.tolist(), s.grad.tolist()) == ([0, 6, 7], [0, 1, 1])


@pytest.mark.parametrize("step", [1, 3])
def test_a_function_writes_to_its_argument_as_it_would_without_a_transform(step):
    def f(x):
        x *= x
        return x.sum()

    for transform in (sd.grad, sd.jacrev):
        whole = sd.full(9, 3.0)
        assert set(transform(f)(whole[::step]).tolist()) == {6}
        assert set(whole[::step].tolist()) == {9}


def test_a_log_written_inside_grad_is_plain_afterwards():
    log = sd.zeros(2)

    def f(x):
        log[0] = x * x
        return log[0] * x

    assert sd.grad(sd.grad(f))(2.0) == 12
    assert (log.numpy().tolist(), log.requires_grad) == ([4, 0], False)


def test_a_write_to_an_argument_by_another_name_is_refused():
    x = sd.ones(2)
    with pytest.raises(RuntimeError, match="its own argument"):
        sd.grad(lambda y: sd.multiply(y, 2, out=x).sum())(x)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("index", [lambda i: i, lambda i: [i]], ids=["view", "gather"])
@pytest.mark.parametrize("derivative", ["grad", "jvp"])
def test_a_loop_over_elements_stays_linear(index, derivative, monkeypatch):
    """Counts the elements of all tensors that are copied or filled whole."""
    from strida._core import trace

    def f(x):
        path = sd.zeros(len(x))
        for i in range(len(x) - 1):
            path[index(i + 1)] = path[index(i)] * x[::-1][index(i)] + 1
        return path.sum()

    sizes, new_tensor = [], trace.new_tensor
    monkeypatch.setattr(trace, "new_tensor", lambda n, s: sizes.append(s.size) or new_tensor(n, s))
    x = sd.full(300, 0.5)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    sd.grad(f)(x) if derivative == "grad" else sd.jvp(f, (x,), (x,))
    assert 0 < sum(sizes) < 10 * len(x)
    assert sd.memory_stats()["peak"] - before < 20 * x.nbytes


@pytest.mark.parametrize("start", [0, 1])
def test_a_complex_view_that_leaves_out_one_real_number(start):
    def f(parts):
        line = sd.full(5, 7.0)
        line[start : start + 4].view(sd.complex128)[:] = parts.view(sd.complex128)
        return line

    x, slopes = sd.arange(4.0), np.eye(5, 4, -start).tolist()
    assert sd.jacfwd(f)(x).tolist() == sd.jacrev(f)(x).tolist() == slopes
    assert sd.vmap(f)(sd.stack([x, 2 * x])).tolist() == [f(x).tolist(), f(2 * x).tolist()]


@pytest.mark.parametrize("start", [0, 1, 3])
def test_vmap_keeps_the_bytes_around_a_wider_view(start):
    def packed(x):
        record = sd.arange(11, dtype=sd.uint8)
        number = record[start : start + 8].view(sd.float64)
        number[:] = x
        return record, number

    xs = sd.arange(4.0)
    expected = [packed(x)[0].tolist() for x in xs]
    assert sd.vmap(packed)(xs)[0].tolist() == expected
    assert sd.vmap(sd.vmap(packed))(xs.reshape(2, 2))[0].reshape(4, 11).tolist() == expected
    assert sd.grad(lambda xs: sd.vmap(packed)(xs)[1].sum())(xs).tolist() == [1] * 4


def test_a_write_that_fails_leaves_a_plain_tensor_plain():
    x, w = sd.zeros(3), sd.ones(1, requires_grad=True)
    with pytest.raises(IndexError):
        x[sd.array([5])] = w
    assert not x.requires_grad and x.numpy().tolist() == [0] * 3
    x[sd.array([1])] = 2 * w
    x.sum().backward()
    assert w.grad == 2
