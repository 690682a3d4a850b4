import functools

import numpy as np
import pytest
import scipy.special
from accuracy.draws import sizes_between
from accuracy.errors import unit_of
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes

import strida as sd
from strida import nn
from support.arrays import FLOATS, HALVES, assert_matches, bits, sample
from support.machine import ISAS, using_isa
from support.pytorch import assert_agrees
from table import nn_activations as exact

INF, NAN = float("inf"), float("nan")
gelu_tanh = functools.partial(nn.gelu, approximate="tanh")


def slope_of(function):
    return lambda x: sd.vjp(function, x)[1](sd.ones_like(x))[0]


def sigmoid_slope(x):
    return exact.sigmoid(x) * exact.sigmoid(-x)


def gelu_slope(x):
    cdf = exact.normal_cdf if x.dtype == np.longdouble else scipy.special.ndtr
    return cdf(x), x * exact.normal_density(x)


def gelu_tanh_slope(x):
    z, rate = exact.gelu_gate(x), np.sqrt(8 / exact.PI) * (1 + 3 * exact.CUBIC * x * x)
    return exact.sigmoid(z), x * rate * sigmoid_slope(z)


# The function, its terms, how far its tail reaches in float32 and in float64, and the most ULP.
# Where a slope's terms cancel, its error is in units of the larger.
ACCURACY = {
    "sigmoid": (nn.sigmoid, lambda x: [exact.sigmoid(x)], 115, 760, 2),
    "silu": (nn.silu, lambda x: [exact.silu(x)], 115, 760, 2),
    "softplus": (nn.softplus, lambda x: [exact.softplus(x)], 115, 760, 2),
    "gelu": (nn.gelu, lambda x: [exact.gelu(x)], 16, 40, 5),
    "gelu_tanh": (gelu_tanh, lambda x: [exact.gelu(x, "tanh")], 12, 23, 5),
    "sigmoid_slope": (slope_of(nn.sigmoid), lambda x: [sigmoid_slope(x)], 115, 760, 3),
    "tanh_slope": (slope_of(nn.tanh), lambda x: [4 * sigmoid_slope(2 * x)], 55, 380, 4),
    "silu_slope": (
        slope_of(nn.silu),
        lambda x: [exact.sigmoid(x), x * sigmoid_slope(x)],
        115,
        760,
        5,
    ),
    "gelu_slope": (slope_of(nn.gelu), gelu_slope, 16, 40, 6),
    "gelu_tanh_slope": (slope_of(gelu_tanh), gelu_tanh_slope, 12, 23, 7),
}


def worst_errors(name, dtype, count):
    function, terms_of, *reaches, _ = ACCURACY[name]
    rng, reach = np.random.default_rng(0), reaches[dtype == "f8"]
    x = np.concatenate(
        [
            *(rng.uniform(-end, end, count) for end in (1, 5, reach)),
            sizes_between(rng, count, np.finfo(dtype).minexp - 9, 0),
            sizes_between(rng, count, -9, 0),
        ]
    ).astype(dtype)
    with np.errstate(all="ignore"):
        terms = terms_of(x.astype(np.longdouble if dtype == "f8" else float))
        size = np.max(np.abs([sum(terms), *terms]), 0)
        unit = unit_of(name, [x], size)
    worst, seen = {}, set()
    for isa in ISAS:
        with using_isa(isa):
            found = function(sd.asarray(x)).numpy()
        errors = np.abs(found - sum(terms)) / unit
        worst[isa] = float(errors.max()), float(x[errors.argmax()])
        seen |= {bits(found)} if isa != "generic" else set()
    assert len(seen) <= 1
    return worst


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ACCURACY)
def test_relative_accuracy_holds_to_the_end_of_the_tail(name, dtype):
    worst = worst_errors(name, dtype, 2000)
    assert max(worst.values())[0] <= ACCURACY[name][-1], worst


LIMITS = [
    (nn.relu, [0, INF], [0, 1]),
    (lambda x: nn.leaky_relu(x, 0), [0, INF], [0, 1]),
    (nn.sigmoid, [0, 1], [0, 0]),
    (nn.tanh, [-1, 1], [0, 0]),
    (nn.silu, [0, INF], [0, 1]),
    (nn.softplus, [0, INF], [0, 1]),
    (lambda x: nn.softplus(x, threshold=INF), [0, INF], [0, 1]),
    (nn.gelu, [0, INF], [0, 1]),
    (gelu_tanh, [0, INF], [0, 1]),
]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("function", "values", "slopes"), LIMITS)
def test_huge_and_infinite_input_gives_the_limits(function, values, slopes, dtype, isa):
    for size in (INF, float(sd.finfo(dtype).max), 2048):
        x = sd.asarray([-size, size], dtype)
        assert function(x).tolist() == [size if y == INF else y for y in values]
        assert slope_of(function)(x).tolist() == slopes
        assert sd.jvp(function, (x,), (sd.ones_like(x),))[1].tolist() == slopes
        assert slope_of(slope_of(function))(x).tolist() == [0, 0]
    assert sd.isnan(function(sd.full(37, NAN, dtype))).all()


@pytest.mark.parametrize(
    "function", [nn.sigmoid, nn.tanh, nn.silu, nn.softplus, nn.gelu, gelu_tanh]
)
def test_the_slope_at_nan_is_nan(function, isa):
    for dtype in ("float32", "float64"):
        assert sd.isnan(slope_of(function)(sd.full(3, NAN, dtype))).all()


def test_softplus_does_not_overflow_on_the_way(isa):
    found = nn.softplus(sd.asarray([-95, 0, 95], sd.float32))
    assert_matches(found, np.array([5.521e-42, 0.6931472, 95], "f4"), ulp=1)


def test_slopes_at_zero():
    zeros = sd.asarray([0.0, -0.0])
    assert slope_of(nn.relu)(zeros).tolist() == [0, 0]
    assert slope_of(lambda x: nn.leaky_relu(x, 0.25))(zeros).tolist() == [0.25, 0.25]


def test_relu_blocks_even_an_infinite_cotangent():
    pullback = sd.vjp(nn.relu, sd.asarray([-1.0, 0, 1]))[1]
    assert pullback(sd.full(3, INF))[0].tolist() == [0, 0, INF]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_relu_of_every_16_bit_float_is_as_in_float32(dtype, isa):
    x = sd.arange(1 << 16).astype(sd.uint16).view(dtype)
    for function in (nn.relu, slope_of(nn.relu)):
        assert bits(function(x).astype("float32")) == bits(function(x.astype("float32")))


def test_settings_are_not_rounded_to_16_bits():
    x = np.linspace(-9, 0, 500).astype("f2")
    assert_matches(nn.leaky_relu(x, 0.3), (x.astype("f4") * np.float32(0.3)).astype("f2"))
    assert nn.leaky_relu([-4.0], sd.asarray(0.5)).tolist() == [-2]


@pytest.mark.parametrize("function", [nn.relu, nn.leaky_relu, nn.silu])
def test_inplace_writes_the_result_back_and_is_differentiable(function):
    x = sd.linspace(-2, 2, 12).reshape(3, 4)
    y = x.copy()
    view = y[::-1, ::2]
    assert function(view, inplace=True) is view
    assert sd.array_equal(y[:, ::2], function(x[:, ::2]))
    assert sd.array_equal(y[:, 1::2], x[:, 1::2])
    in_place = slope_of(lambda x: function(x * 1, inplace=True))
    assert sd.array_equal(in_place(x), slope_of(function)(x))
    with pytest.raises(ValueError, match=f"{function.__name__}: .*read-only"):
        function(x.expand(2, 3, 4), inplace=True)


def test_results_keep_the_order_of_axes():
    x = sd.ones((2, 4, 3, 5), order=(0, 2, 3, 1))
    assert nn.gelu(x).strides == x.strides
    assert nn.glu(x, 1).strides == sd.ones((2, 2, 3, 5), order=(0, 2, 3, 1)).strides


def test_tanh_is_the_registrys_op_and_takes_complex_numbers():
    z = sd.asarray([1 + 2j])
    assert nn.tanh(z).tolist() == sd.tanh(z).tolist()
    builtin = sd.registry.register("tanh", "cpu", lambda x: x + 1)
    try:
        assert nn.tanh(sd.zeros(1)).tolist() == [1]
    finally:
        sd.registry.register("tanh", "cpu", builtin)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.gelu([1.0], "fast"), ValueError, "gelu: approximate must be .* not 'fast'"),
        (lambda: nn.gelu([1.0], []), ValueError, "gelu: approximate must be"),
        (lambda: nn.silu([1j]), TypeError, "silu: not defined for complex128"),
        (lambda: nn.relu(sd.zeros(2, sd.float8)), TypeError, "relu: float8_e4m3fn is for storage"),
        (lambda: nn.silu(sd.arange(3), True), TypeError, "silu: cannot cast float64 to int64"),
        (lambda: nn.leaky_relu([1.0], "1"), TypeError, "leaky_relu: negative_slope must be a real"),
        (lambda: nn.softplus([1.0], sd.ones(2)), TypeError, "softplus: beta must be a real"),
        (lambda: nn.softplus([1.0], sd.ones((), requires_grad=True)), RuntimeError, "detach"),
        (lambda: nn.glu(sd.ones((2, 3))), ValueError, r"glu: axis 1 of shape \(2, 3\) must have"),
        (lambda: nn.glu(1.0), sd.AxisError, "glu: axis -1 is out of bounds"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


SETTINGS = {
    "leaky_relu": st.tuples(st.floats(-2, 2)),
    "softplus": st.tuples(st.sampled_from([1, 0.3, 5, -2]), st.sampled_from([20, 1.5])),
}


@pytest.mark.reference
@pytest.mark.parametrize(
    "name", ["relu", "leaky_relu", "silu", "sigmoid", "tanh", "softplus", "gelu", "glu"]
)
@settings(max_examples=settings().max_examples // 6)
@given(
    st.data(),
    array_shapes(max_dims=4, min_side=0, max_side=7),
    st.sampled_from(["f2", "f4", "f8"]),
    st.sampled_from([0.1, 4, 30]),
)
def test_agrees_with_pytorch(name, data, shape, dtype, reach):
    import torch

    args, keywords = data.draw(SETTINGS.get(name, st.just(()))), {}
    if name == "gelu":
        keywords["approximate"] = data.draw(st.sampled_from(["none", "tanh"]))
    if name == "glu":
        shape = tuple(2 * size for size in shape)
        args = (data.draw(st.integers(-len(shape), len(shape) - 1)),)
    assert_agrees(
        lambda x: getattr(nn, name)(x, *args, **keywords),
        lambda x: getattr(torch.nn.functional, name)(x, *args, **keywords),
        sample(np.random.default_rng(0), shape, dtype, -reach, reach),
    )
