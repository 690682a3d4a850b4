import numpy as np
import pytest

import strida as sd


def test_axes_trees_and_keywords():
    def f(pair, shared, *, scale):
        return {"sum": (pair["a"] + pair["b"][0] + shared) * scale, "shared": shared, "one": 1}

    a, b, shared = sd.arange((2, 3)), sd.arange((3, 2)), sd.asarray([10, 20, 30])
    mapped = sd.vmap(f, ({"a": 0, "b": 1}, None), {"sum": -1, "shared": None, "one": 0})
    result = mapped({"a": a, "b": [b]}, shared, scale=sd.asarray([1, 2]))
    assert result["sum"].tolist() == ((a.T + b + shared[:, None]) * [1, 2]).tolist()
    assert (result["shared"].tolist(), result["one"].tolist()) == ([10, 20, 30], [1, 1])


def test_nested_maps_give_an_outer_product():
    x, y = sd.arange(2.0), sd.arange(3.0)

    def times(a, b):
        assert (a.batch_dims, (a * b).batch_dims, (a * b).shape) == (1, 2, ())
        return a * b

    assert sd.vmap(lambda a: sd.vmap(times, (None, 0))(a, y))(x).tolist() == [[0, 0, 0], [0, 1, 2]]


def test_each_primitive_runs_once_for_the_whole_batch():
    shapes = []
    builtin = sd.registry.register("exp", "cpu", lambda x: shapes.append(x.shape) or builtin(x))
    try:
        sd.vmap(sd.vmap(sd.exp))(sd.ones((4, 5, 6)))
    finally:
        sd.registry.register("exp", "cpu", builtin)
    assert shapes == [(4, 5, 6)]


def test_an_empty_batch():
    assert sd.vmap(lambda x: sd.concat([x, x]).sum(keepdims=True))(sd.ones((0, 3))).shape == (0, 1)


def test_writes_reach_the_callers_tensor_on_any_axis():
    def f(x):
        x[0] = x[1]
        return x.sum()

    x = sd.arange((2, 3))
    assert sd.vmap(f, 1)(x).tolist() == [6, 8, 10]
    assert x.tolist() == [[3, 4, 5]] * 2


def test_a_shared_tensor_that_was_written_has_no_one_value():
    shared = sd.zeros(())
    assert sd.vmap(lambda x: sd.add(shared, x, out=shared))(sd.arange(2.0)).tolist() == [0, 1]
    with pytest.raises(RuntimeError, match=r"escaped .* written"):
        shared + 1


def test_a_detached_alias_cannot_miss_a_batched_write():
    def f(x):
        buffer = sd.zeros(2)
        alias = buffer.detach()
        buffer[...] = x
        return alias

    with pytest.raises(RuntimeError, match=r"shares memory with a detach"):
        sd.vmap(f)(sd.ones((3, 2)))


def test_a_shared_table_has_one_gradient_and_not_one_per_example():
    table, ids = sd.ones((5000, 64)), sd.arange((128, 4))
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    gradient = sd.grad(lambda t: sd.vmap(lambda i: t[i].sum())(ids).sum())(table)
    assert sd.memory_stats()["peak"] - before < 2 * table.nbytes
    assert gradient.sum() == 512 * 64


def test_per_example_gradients(rng):
    w, xs = sd.asarray(rng.random((3, 2))), sd.asarray(rng.random((4, 3)))
    gradient = sd.grad(lambda w, x: sd.tanh(x @ w).sum())
    np.testing.assert_allclose(sd.vmap(gradient, (None, 0))(w, xs), [gradient(w, x) for x in xs])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("sd.vmap(sd.add)(x, x.T)", ValueError, "2 in argument 0, 3 in argument 1"),
        ("sd.vmap(sd.add)(x, 1)", ValueError, "argument 1 is 0-d"),
        ("sd.vmap(sd.add, (0,))(x, x)", ValueError, "in_axes has a tuple of length 1"),
        ("sd.vmap(sd.abs, None)(x)", ValueError, "no argument is mapped"),
        ("sd.vmap(sd.abs, 2)(x)", sd.AxisError, "vmap: axis 2"),
        ("sd.vmap(sd.abs, 0, None)(x)", ValueError, "out_axes is None"),
        ("sd.vmap(lambda y: y.sum(1))(x)", sd.AxisError, "sum: axis 1 .* dimension 1"),
        ("sd.vmap(lambda y: y + x.T)(x)", ValueError, r"add: .*\(3,\) \(3, 2\)"),
        ("sd.vmap(lambda y: y if y[0] > 0 else -y)(x)", RuntimeError, "bool: under vmap"),
        ("sd.vmap(lambda y: y.numpy())(x)", RuntimeError, "numpy: under vmap"),
        ("sd.vmap(lambda y: 'text')(x)", TypeError, "not str"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {"sd": sd, "x": sd.ones((2, 3))})
