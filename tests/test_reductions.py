"""Reductions and scans: accuracy, edges, memory and errors. The table checks ordinary values."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

import strida as sd
from support.arrays import assert_matches, bits, sample
from support.machine import using_threads
from support.views import KINDS, Guarded

NAN = float("nan")


def test_complex_running_products_round_as_multiply_does_along_any_axis(isa, rng):
    x = sd.asarray(sample(rng, (20, 19), "c16"))
    expected = bits(sd.stack(list(itertools.accumulate(x, sd.multiply))))
    assert bits(sd.cumprod(x, 0)) == expected
    assert bits(sd.cumprod(x.T.contiguous(), 1).T) == expected


def test_narrow_floats_accumulate_in_more_bits():
    assert sd.ones((3000, 2), sd.float16).sum(0).tolist() == [3000, 3000]
    assert sd.full(4, 30000, sd.float16).mean() == 30000
    assert sd.ones(600, sd.bfloat16).sum() == 600
    assert sd.cumsum(sd.ones(3000, sd.float16))[-1] == 3000
    assert sd.cumsum(sd.ones((600, 9), sd.bfloat16), 0)[-1].tolist() == [600] * 9
    assert sd.var(sd.asarray([200, -200] * 50, sd.float16)) == 40000


def test_long_sums():
    x = sd.full((20_000_000, 2), 0.1, sd.float32)
    for total in (x.sum(0), x.T.sum(1), x[:, 0].sum(), x.sum() / 2, sd.cumsum(x[:, 0])[-1]):
        np.testing.assert_allclose(total.numpy(), 2e6, rtol=1e-6)


def test_negative_strides():
    assert sd.arange(6).reshape(3, 2)[::-1, ::-1][1:].sum(0).tolist() == [4, 2]


def test_counts_beyond_32_bits():
    x = sd.zeros(2**31 + 8, sd.uint8)
    x[2**31 + 3] = 7
    assert (x.sum(), x.argmax()) == (7, 2**31 + 3)
    del x
    sd.empty_cache()


def test_nan_in_order():
    x = sd.asarray([2, NAN, 9, NAN])
    assert sd.isnan(x.max())
    assert sd.isnan(x.min())
    assert (x.argmax(), x.argmin()) == (1, 1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_extreme_is_found_wherever_it_lies(dtype, isa):
    size = 16_500  # two leaves, which are read as several streams, and a rest
    for place in [*range(0, size, 257), size - 1]:
        for value in (NAN, 5):
            x = sd.zeros(size, dtype)
            x[place] = x[-1] = value
            assert (x.argmax(), (-x).argmin()) == (place, place)
            x[-1], x[place] = 0, value
            assert bits(x.max()) == bits(x.sum()) == bits(-(-x).min()) == bits(x[place])


@pytest.mark.parametrize("dtype", ["?", "f4"])
def test_one_element_settles_any_and_all(dtype):
    x = sd.zeros(400_003, dtype)
    assert not x.any()
    assert (x == 0).all()
    for place in (0, 40_000, 222_222, -1):
        x[place] = 1
        assert x.any()
        assert x[::-1].any()
        assert not (x == 0).all()
        x[place] = 0


def test_a_product_keeps_its_order(isa):
    counting = sd.arange(20_000.0)
    assert counting.prod() == 0
    assert not sd.cumprod(counting).any()
    assert sd.asarray([2.0, 0.5] * 5000).prod() == 1
    assert sd.asarray([[2.0] * 3, [0.5] * 3] * 5000).prod(0).tolist() == [1, 1, 1]


@pytest.mark.parametrize("shape", [(), (2,), (2, 3)])
def test_initial_is_the_first_factor(shape):
    x = sd.full(shape, 2.0**600)
    for axis in (None, 0) if shape else (None,):
        assert not sd.prod(x, axis, initial=0).any()
    axis = 0 if shape else None
    expected = np.prod(x.numpy(), axis, initial=2.0**-900).tolist()

    def f(x, first):
        return sd.prod(x, axis, initial=first)

    first = sd.asarray(2.0**-900)
    by_first = sd.vmap(f, (None, 0))(x, sd.stack([first, first]))
    for found in (f(x, first), sd.jit(f)(x, first), sd.vjp(f, x, first)[0], by_first[1]):
        assert found.tolist() == expected
    assert (x == 2.0**600).all()


def test_the_derivatives_of_a_product_with_initial():
    by_x, by_first = sd.grad(lambda x, first: sd.prod(x, initial=first), (0, 1))(
        sd.asarray([3.0, 5]), sd.asarray(2.0)
    )
    assert (by_x.tolist(), by_first.item()) == ([10, 6], 15)


def test_initial_joins_narrow_floats_before_they_are_rounded():
    total = sd.sum(sd.full(2, 40000, sd.float16), initial=-60000)
    product = sd.prod(sd.full(2, 512, sd.float16), initial=1 / 64)
    assert (total.item(), product.item()) == (20000, 4096)
    assert total.dtype == product.dtype == sd.float16


@pytest.mark.parametrize("function", [sd.max, sd.min, sd.argmax, sd.argmin, sd.nanmax, sd.nanmin])
def test_nothing_has_no_extreme(function):
    with pytest.raises(ValueError, match=f"{function.__name__}: axis 1 of shape .2, 0. is empty"):
        function(sd.ones((2, 0)), 1)
    assert function(sd.ones((2, 0)), 0).shape == (0,)


def test_variance_does_not_cancel(rng, isa):
    assert sd.var(sd.asarray([30000, 30001, 30002], sd.float32)) == np.float32(2 / 3)
    for dtype, mean in (("f4", 1e6), ("f8", 1e15)):
        for shape, axis in (((50_000,), 0), ((9000, 3), 0), ((900, 70), 0), ((70, 900), 1)):
            x = (mean + rng.normal(size=shape)).astype(dtype)
            exact = (x - x.dtype.type(mean)).astype(np.longdouble).var(axis).astype(dtype)
            assert_matches(sd.var(x, axis), exact, ulp=8)
            assert_matches(sd.nanvar(x, axis), exact, ulp=16)
            assert not sd.var(sd.full(shape, 0.1, dtype), axis).any()


def test_a_variance_that_overflows_is_infinite():
    assert sd.var(sd.asarray([1e30, -1e30, 3e30] * 20, sd.float32)) == sd.inf


@pytest.mark.parametrize("function", [sd.sum, sd.mean, sd.var, sd.std, sd.argmax, sd.cumsum])
def test_peak_memory_is_the_result(function):
    for dtype in ("f4", "i2"):
        x = sd.ones((1500, 1500), dtype)
        for axis in (None, 0, 1):
            sd.reset_peak_memory()
            before = sd.memory_stats()["in_use"]
            result = function(x, axis)
            assert sd.memory_stats()["peak"] - before < 1.1 * result.nbytes + 2**20
            del result


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_running_sum_never_falls_and_zeros_do_not_move_it(dtype, rng, isa):
    for shape, axis in (((200_003,), 0), ((30, 1001), 1), ((40_000, 3), 0), ((500, 40), 0)):
        x = (np.exp(rng.normal(-12, 4, shape)) * (rng.random(shape) < 0.5)).astype(dtype)
        steps = np.diff(sd.cumsum(x, axis).numpy(), axis=axis, prepend=0)
        assert (steps >= 0).all()
        assert not steps[x == 0].any()


def test_a_running_sum_keeps_negative_zeros(isa):
    for size in (3, 40, 70_000):
        assert sd.signbit(sd.cumsum(sd.full(size, -0.0))).all()


@pytest.mark.parametrize(
    ("shape", "axis"), [(-1, 0), ((1999, -1), 0), ((1999, -1), 1), ((-1, 3), 1)]
)
def test_scans_that_write_past_the_caches(shape, axis):
    x = np.arange(1999 * 1002).reshape(shape)
    for threads in (1, 5):
        with using_threads(threads):
            assert_matches(sd.cumsum(x, axis), x.cumsum(axis))


@given(arrays.array_shapes(min_dims=1, max_dims=4, max_side=24), st.sampled_from(KINDS), st.data())
def test_any_axes_of_any_view(shape, kind, data):
    x = sample(
        np.random.default_rng(shape), shape, data.draw(st.sampled_from(["i1", "f4"]))
    ).round()
    axes, tensor = data.draw(arrays.valid_tuple_axes(x.ndim)), Guarded(x, kind).tensor
    axis = data.draw(st.integers(0, x.ndim - 1))
    for name in ("sum", "min", "any"):
        assert_matches(getattr(sd, name)(tensor, axes), getattr(np, name)(x, axes))
    for name in ("argmax", "cumsum"):
        for along in (axis, None):
            assert_matches(getattr(sd, name)(tensor, along), getattr(np, name)(x, along))
    np.testing.assert_allclose(sd.var(tensor, axes).numpy(), x.var(axes, "f8"), rtol=2e-6)


def test_broadcast_inputs():
    row = np.arange(5.0)
    for shape in ((3000, 5), (4, 7, 5)):
        x, tensor = np.broadcast_to(row, shape), sd.broadcast_to(row, shape)
        for name in ("sum", "argmax", "var", "cumsum"):
            for axis in (0, -1, None):
                assert_matches(getattr(sd, name)(tensor, axis), getattr(np, name)(x, axis), ulp=4)


X = sd.ones((2, 3))
ERRORS = [
    (sd.AxisError, "sum: axis 2", lambda: sd.sum(X, 2)),
    (ValueError, "mean: repeated axis", lambda: sd.mean(X, (0, -2))),
    (TypeError, "max: an axis must be an integer", lambda: sd.max(X, 1.0)),
    (TypeError, "prod: an axis must be an integer", lambda: sd.prod(X, True)),
    (ValueError, "sum: out has shape", lambda: sd.sum(X, 0, out=sd.ones(2))),
    (ValueError, "min: where= needs initial=", lambda: sd.min(X, where=X > 0)),
    (ValueError, "any: where has shape", lambda: sd.any(X, where=[True, False])),
    (TypeError, "sum: where must be boolean", lambda: sd.sum(X, where=X)),
    (ValueError, "sum: initial must be a scalar", lambda: sd.sum(X, initial=[1, 2])),
    (sd.AxisError, "var: axis -3", lambda: sd.var(X, -3)),
    (ValueError, "std: pass ddof or correction", lambda: sd.std(X, ddof=1, correction=1)),
    (TypeError, "var: ddof must be a real number", lambda: sd.var(X, ddof="1")),
    (ValueError, "var: mean has shape", lambda: sd.var(X, 1, mean=sd.ones(2))),
    (TypeError, "std: cannot cast", lambda: sd.std(X, out=sd.ones((), "i8"))),
    (TypeError, "var: int4 is for storage", lambda: sd.var(X.astype(sd.int4))),
    (sd.AxisError, "cumsum: axis 2", lambda: sd.cumsum(X, 2)),
    (TypeError, "cumsum: an axis must be an integer", lambda: sd.cumsum(X, (0, 1))),
    (ValueError, "cumprod: out has shape", lambda: sd.cumprod(X, out=sd.ones((2, 3)))),
    (
        ValueError,
        "cumsum: the destination is read-only",
        lambda: sd.cumsum(X, 0, out=X.expand(2, 3)),
    ),
    (TypeError, "cumsum: int4 is for storage", lambda: sd.cumsum(X.astype(sd.int4))),
    (ValueError, "cumulative_sum: .* needs an axis", lambda: sd.cumulative_sum(X)),
    (ValueError, "diff: the order must be nonnegative", lambda: sd.diff(X, -1)),
    (ValueError, "diff: a 0-d tensor", lambda: sd.diff(1)),
]


@pytest.mark.parametrize(("error", "message", "call"), ERRORS, ids=[case[1] for case in ERRORS])
def test_errors(error, message, call):
    with pytest.raises(error, match=f"^{message}"):
        call()
