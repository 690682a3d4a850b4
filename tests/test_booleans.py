"""Kernels that stop at the first boolean that decides: products, `argmax` and `argmin`."""

import itertools

import numpy as np
import pytest

import strida as sd
from support.machine import using_threads
from support.views import Guarded

LAYOUTS = ["dense", "fortran", "reversed", "stepped"]
# Batch, rows, depth and columns, around a word of 64, a piece of 512 and the few lines of 8.
PRODUCTS = [
    ((), 1, 64, 1),
    ((), 1, 1000, 1),
    ((3, 2), 1, 130, 1),
    ((), 600, 65, 1),
    ((), 1, 129, 1100),
    ((), 4, 3000, 4),
    ((), 8, 127, 70),
    ((2,), 9, 200, 63),
    ((), 513, 70, 9),
    ((2,), 70, 128, 577),
]


def any_bytes(rng, shape, density):
    """Booleans whose true bytes are not all 1, as in a view of other data."""
    return ((rng.random(shape) < density) * rng.integers(1, 256, shape)).astype("u1")


def as_booleans(values, kind):
    return Guarded(values, kind).tensor.view(sd.bool)


@pytest.mark.parametrize("kinds", [*itertools.product(LAYOUTS, repeat=2)], ids="-".join)
def test_products(kinds, isa, rng):
    for number, (batch, m, k, n) in enumerate(PRODUCTS):
        for density in (0, 0.8 / k**0.5, 3 / k**0.5, 1):  # the second leaves half of them false
            a, b = any_bytes(rng, (*batch, m, k), density), any_bytes(rng, (*batch, k, n), density)
            expected = a.astype("f4") @ b.astype("f4") > 0
            out = Guarded(~expected, LAYOUTS[number % 4])
            with using_threads(1 + number % 3):
                sd.matmul(as_booleans(a, kinds[0]), as_booleans(b, kinds[1]), out.tensor)
            np.testing.assert_array_equal(out.array.view("u1"), expected.view("u1"))
            out.assert_guards_intact()


@pytest.mark.parametrize("depth", [64, 65, 191])
def test_each_term_alone_makes_a_product_true(depth, isa):
    each = sd.eye(depth, dtype=sd.bool)
    for a, b in itertools.product((each, each.T), repeat=2):
        assert sd.array_equal(a @ b, each)
    assert sd.vecdot(each, each).all()
    assert not sd.vecdot(each, ~each).any()


def test_products_of_broadcast_booleans(isa, rng):
    column, row = rng.random((90, 1)) < 0.5, rng.random((1, 70)) < 0.5
    a, b = sd.asarray(column).expand(3, 90, 80), sd.asarray(row).expand(80, 70)
    np.testing.assert_array_equal((a @ b).numpy(), np.broadcast_to(column & row, (3, 90, 70)))


@pytest.mark.parametrize("length", [1, 17, 63, 64, 65, 128, 200])
@pytest.mark.parametrize("kind", LAYOUTS)
def test_the_first_that_decides_in_every_position(length, kind, isa, rng):
    values = np.triu(any_bytes(rng, (length + 1, length), 0.5)) | np.eye(
        length + 1, length, 0, "u1"
    )
    expected = [*range(length), 0]
    assert as_booleans(values, kind).argmax(1).tolist() == expected
    assert (~as_booleans(values, kind)).argmin(1).tolist() == expected


@pytest.mark.parametrize("position", [0, 131071, 131072, 599999])
def test_the_first_that_decides_in_a_long_line(position, isa):
    line = sd.arange(600000) >= position
    assert (line.argmax().item(), (~line).argmin().item()) == (position, position)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_sums_and_products_that_stay_boolean(axis, rng):
    for values in (rng.random((300, 70)) < 0.01, np.ones((256, 2), bool), np.ones((0, 0), bool)):
        for name, x in (("sum", values), ("prod", ~values)):
            found = getattr(sd, name)(sd.asarray(x), axis, bool).numpy()
            np.testing.assert_array_equal(found, getattr(np, name)(x, axis, bool), strict=True)


def test_all_of_nothing_is_the_byte_1(isa):
    assert sd.all(sd.ones(0)).tobytes() == b"\1"
    assert sd.ones((0, 3), sd.bool).prod(0, sd.bool).tobytes() == b"\1\1\1"
