"""Elements that `where=` leaves out have no effect, whatever they hold."""

from operator import attrgetter

import pytest

import strida as sd

X = [4.0, 0.0, 0.25]
GUARDED = {
    "divide": (lambda x, **keywords: sd.divide(1, x, **keywords), [-1 / 16, 0, -16]),
    "log": (sd.log, [0.25, 0, 4]),
    "sqrt": (sd.sqrt, [0.25, 0, 1]),
    "pow": (lambda x, **keywords: sd.pow(x, -0.5, **keywords), [-1 / 16, 0, -4]),
}


@pytest.mark.parametrize("name", GUARDED)
@pytest.mark.parametrize("dtype", [sd.float32, sd.float64])
def test_an_infinite_slope_stays_out_of_the_derivatives(name, dtype):
    function, slopes = GUARDED[name]

    def f(x):
        return function(x, out=sd.zeros_like(x), where=x != 0).sum()

    x, leaf = sd.asarray(X, dtype), sd.asarray(X, dtype).requires_grad_()
    f(leaf).backward()
    batch = sd.vmap(sd.grad(f))(sd.stack([x, x]))
    for found in (leaf.grad, sd.grad(f)(x), sd.jacfwd(f)(x), sd.jit(sd.grad(f))(x), batch[1]):
        assert (found.tolist(), found.dtype) == (slopes, dtype)
    assert sd.isfinite(sd.hessian(f)(x)).all()


def test_a_broadcast_operand_gets_only_the_terms_that_count():
    divisors = sd.asarray([[2.0, 0.0], [0.0, 4.0]])

    def f(x, out):
        return sd.divide(x, divisors, out=out * 1, where=divisors != 0).sum()

    by_x, by_out = sd.grad(f, (0, 1))(sd.ones(2), sd.ones((2, 2)))
    assert (by_x.tolist(), by_out.tolist()) == ([0.5, 0.25], [[0, 1], [1, 0]])


@pytest.mark.parametrize("dtype", ["i1", "i8"])
def test_negative_integer_exponents(dtype):
    exponents = sd.asarray([-1, 2, 3], dtype)
    found = sd.pow(2, exponents, out=sd.full(3, 7, dtype), where=exponents >= 0)
    assert found.tolist() == [7, 4, 8]


@pytest.mark.parametrize(
    "name", ["max", "nanmax", "min", "nanmin", "maximum.reduce", "fmin.reduce"]
)
def test_they_take_no_share_of_a_tie_with_initial(name):
    reduce, where = attrgetter(name)(sd), sd.asarray([True, False, False])
    by_x, by_initial = sd.grad(lambda x, first: reduce(x, where=where, initial=first), (0, 1))(
        sd.asarray([0.0, 5, -5]), sd.asarray(0.0)
    )
    assert (by_x.tolist(), by_initial.item()) == ([0.5, 0, 0], 0.5)


def test_copyto_drops_leading_axes_of_size_one():
    x = sd.zeros(3)
    sd.copyto(x, [[[1, 2, 3]]], where=[True, False, True])
    assert x.tolist() == [1, 0, 3]
    with pytest.raises(ValueError, match="could not broadcast"):
        sd.copyto(x, sd.ones((2, 3)), where=[True, False, True])
