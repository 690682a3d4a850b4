import contextlib
import inspect

import pytest

import strida as sd
from support.arrays import bits
from table import all_rows

ROWS = all_rows()


@contextlib.contextmanager
def registered(op, kernel, device="cpu"):
    previous = sd.registry.register(op, device, kernel)
    try:
        yield previous
    finally:
        assert sd.registry.register(op, device, previous) is kernel


def test_ops_and_devices():
    assert {"add", "sum", "matmul", "gather", "threefry", "unfold"} <= set(sd.registry.ops())
    assert sd.registry.devices("add") == ["cpu", "meta"]
    assert sd.registry.is_available("add", "cpu")
    assert not sd.registry.is_available("add", "cuda")
    assert not sd.registry.is_available("addition", "cpu")


@pytest.mark.parametrize("op", sd.registry.ops())
def test_every_op_has_its_public_functions_signature(op):
    function = next(
        getattr(m, op)
        for m in (sd, sd.nn, sd.random, sd.linalg, sd.fft)
        if callable(getattr(m, op, None))
    )
    assert inspect.signature(sd.registry.get(op, "cpu")) == inspect.signature(function)


@pytest.mark.parametrize("op", sd.registry.ops())
def test_a_kernel_that_passes_its_call_on_changes_nothing(op):
    calls = []

    def kernel(*args, **kwargs):
        calls.append(op)
        return builtin(*args, **kwargs)

    for row in (row for row in ROWS if row.name.split(".")[-1] == op):
        for case in list(row.cases(row.rng()))[::3]:
            expected = [(x.shape, x.dtype, bits(x)) for x in row.run(case)]
            with registered(op, kernel) as builtin:
                assert [(x.shape, x.dtype, bits(x)) for x in row.run(case)] == expected, case
    assert calls


def test_a_replacement_reaches_cached_plans_operators_and_out():
    x, out = sd.full(3, 5.0), sd.empty(3)
    assert (x + x).tolist() == (x + 5).tolist() == [10] * 3
    with registered("add", lambda a, b: a * b):
        assert (x + x).tolist() == (x + 5).tolist() == sd.add(x, x, out=out).tolist() == [25] * 3
        x += 2
    assert (x + x).tolist() == [20] * 3


def test_a_replacement_may_call_its_own_op_and_is_for_one_device():
    with registered("exp", lambda x: sd.exp(x) + 1):
        assert sd.exp(sd.zeros(2)).tolist() == [2, 2]
    with registered("exp", lambda x: x[:1], "meta"):
        assert sd.exp(sd.zeros(2, device="meta")).shape == (1,)
        assert sd.exp(sd.zeros(2)).tolist() == [1, 1]


def test_bad_registrations():
    with pytest.raises(KeyError, match="no op 'addition'"):
        sd.registry.get("addition", "cpu")
    with pytest.raises(ValueError, match="'cpu' and 'meta'"):
        sd.registry.register("add", "cuda", print)
    with pytest.raises(TypeError, match="callable"):
        sd.registry.register("add", "cpu", 3)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: (-x + 0j).real,
        lambda x: (-x[::-1].copy())[::-1],
        lambda x: (-x[1:]).pad((1, 0)),
    ],
    ids=["strided", "flipped", "padded"],
)
def test_a_kernel_may_return_any_view_under_a_derivative(kernel):
    x = sd.arange(1000.0)
    with registered("negative", kernel):
        gradient = sd.grad(lambda x: (sd.negative(x)[1:] * x[1:]).sum())(x)
        tangent = sd.jvp(lambda x: sd.negative(x)[1:], (x,), (x,))[1]
    assert gradient.tolist() == (-2 * x).tolist() and tangent.tolist() == (-x[1:]).tolist()
