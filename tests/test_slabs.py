"""Calls with `where=`, and reductions that skip NaN, go over large operands in slabs."""

import numpy as np
import pytest

import strida as sd
from strida._ops import slabs
from support.arrays import bits
from support.machine import using_threads

FUNCTIONS = {
    **{name: {} for name in ("sum", "mean", "var", "any", "all", "nansum", "nanmean", "nanvar")},
    **{name: {"initial": 0.25} for name in ("prod", "max", "min", "nanmax", "nanmin")},
    **{name: {"ddof": 1} for name in ("std", "nanstd")},
}
AXES = [None, 0, 1, 2, (0, 2), (1, 2), ()]

for_functions = pytest.mark.parametrize("name", FUNCTIONS)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of empty slices


@pytest.fixture
def tiny_slabs(monkeypatch):
    monkeypatch.setattr(slabs, "MOST_ELEMENTS", 16)


def values_for(name, rng):
    x = rng.integers(-3, 4, (5, 3, 7)) / 4  # with ties, and with zeros
    if name.startswith("nan"):
        x[rng.random(x.shape) < 0.2] = np.nan
    return x


@for_functions
def test_numpys_results_however_the_slabs_lie(name, rng, tiny_slabs):
    for number, axis in enumerate(AXES):
        x = values_for(name, rng)
        x = (x, np.asfortranarray(x), x[::-1, :, ::-1])[number % 3]
        for mask_shape in (x.shape, (3, 1), (7,)):
            where = rng.random(mask_shape) < 0.8
            keywords = {"axis": axis, "keepdims": len(mask_shape) == 2, **FUNCTIONS[name]}
            expected = getattr(np, name)(x, where=where, **keywords)
            found = getattr(sd, name)(sd.asarray(x), where=sd.asarray(where), **keywords)
            np.testing.assert_allclose(found.numpy(), expected, atol=1e-15, strict=True)


@for_functions
def test_transforms_give_what_they_do_in_one_piece(name, rng, monkeypatch):
    x, where = sd.asarray(values_for(name, rng)), sd.asarray(rng.random((5, 1, 7)) < 0.9)

    def f(x):
        return sd.square(getattr(sd, name)(x, (0, 2), where=where, **FUNCTIONS[name]) * 1.0).sum()

    def results():
        jitted = sd.jit(f)
        transformed = [sd.grad(f)(x), sd.jvp(f, (x,), (x * x,))[1], sd.vmap(f)(sd.stack([x, -x]))]
        return [*transformed, jitted(x), jitted(-x)]

    expected = results()
    monkeypatch.setattr(slabs, "MOST_ELEMENTS", 16)
    for found, whole in zip(results(), expected, strict=True):
        np.testing.assert_allclose(found.numpy(), whole.numpy(), atol=1e-13)


def test_partial_sums_are_neither_rounded_nor_widened(tiny_slabs):
    x = sd.asarray([60000] * 32 + [-60000] * 32 + [1], sd.float16)
    assert (sd.nansum(x).item(), sd.nansum(x).dtype) == (1, sd.float16)
    narrow = sd.sum(sd.full(50, 100, sd.int8), dtype=sd.int8, where=sd.arange(50) > 0)
    assert (narrow.item(), narrow.dtype) == (4900 % 256, sd.int8)


def test_a_given_mean_and_an_out_that_overlaps(rng, tiny_slabs):
    x = rng.random((9, 9))
    mean, tensor = x.mean(1, keepdims=True) + 1, sd.array(x)
    sd.nanvar(tensor, 1, out=tensor[-1], mean=sd.asarray(mean))
    np.testing.assert_allclose(tensor[-1].numpy(), ((x - mean) ** 2).mean(1))


@for_functions
@pytest.mark.parametrize(("shape", "axis"), [((2000, 3000), None), ((2, 3_000_000), 0)])
def test_peak_memory_is_the_result_and_bounded_scratch(name, shape, axis):
    x, where = sd.ones(shape), sd.ones(shape, sd.bool)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    result = getattr(sd, name)(x, axis, where=where, **FUNCTIONS[name])
    assert sd.memory_stats()["peak"] - before <= result.nbytes + (16 << 20)


def test_the_same_bits_on_any_number_of_threads():
    x = sd.log(sd.randn((700, 1000), sd.float32, seed=0))
    found = set()
    for threads in (1, 3):
        with using_threads(threads):
            found.add(bits(sd.stack([sd.nansum(x), sd.nanstd(x)])))
    assert len(found) == 1


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f2", "f4", "c8", "i1"])
def test_products_keep_their_order(order, dtype, rng, monkeypatch):
    values = np.exp(rng.normal(0, 0.1, (7, 5, 20, 2)) @ [1, 1j])
    choices = {"c8": values, "i1": np.where(values.imag > 0, 3, -1)}
    x = sd.asarray(choices.get(dtype, values.real).astype(dtype, order=order))
    where = sd.asarray((rng.random(x.shape) < 0.8).copy(order))
    expected = [bits(sd.prod(x, axis, where=where)) for axis in AXES]
    monkeypatch.setattr(slabs, "MOST_ELEMENTS", 16)
    assert [bits(sd.prod(x, axis, where=where)) for axis in AXES] == expected
    assert sd.prod(sd.asarray([0.0] + [1e200] * 99), where=sd.arange(100) != 5).item() == 0


@for_functions
def test_a_padded_operand(name, rng, tiny_slabs):
    x = sd.asarray(values_for(name, rng)).pad(1, 1)
    keywords = {"where": sd.asarray(rng.random(x.shape) < 0.8), **FUNCTIONS[name]}
    found, expected = (getattr(sd, name)(y, **keywords) for y in (x, x.contiguous()))
    assert bits(found) == bits(expected)


WRITES = {
    "apart": lambda x: (x[0], x[1], x[2]),
    "in place": lambda x: (x[0], x[0], x[1, :1]),
    "in place with gaps": lambda x: (x[0, ::2], x[0, ::2], 2),
    "turned": lambda x: (x[0].T, x[1], x[2, 0]),
    "over its transpose": lambda x: (x[0], x[0].T, x[1]),
    "over its own row": lambda x: (x[0], x[1], x[0, 0]),
    "shifted": lambda x: (x[0, 1:], x[0, :-1], 1.5),
}


@pytest.mark.parametrize("operands", WRITES.values(), ids=WRITES)
def test_elementwise_writes_give_what_copies_would(operands, rng, tiny_slabs):
    expected, where = rng.random((3, 12, 12)), rng.random(12) < 0.6
    found = sd.array(expected)
    for xp, x in ((np, expected), (sd, found)):
        out, a, b = operands(x)
        assert xp.subtract(a, b, out=out, where=xp.asarray(where)) is out
        xp.copyto(out, a, where=xp.asarray(~where))
    np.testing.assert_array_equal(found.numpy(), expected)


def test_a_mask_that_the_write_changes(rng, tiny_slabs):
    mask = rng.random((12, 12)) < 0.5
    found = sd.array(mask)
    sd.logical_not(found, out=found, where=found.T)
    np.testing.assert_array_equal(found.numpy(), mask ^ mask.T)


def test_a_refused_write_changes_nothing(tiny_slabs):
    out, exponents = sd.zeros(100, sd.int64), 98 - sd.arange(100)
    with pytest.raises(ValueError, match="negative integer powers"):
        sd.pow(1, exponents, out=out, where=exponents != 5)
    with pytest.raises(TypeError, match="cannot cast float64 to int64"):
        sd.sqrt(exponents, out=out, where=exponents > 0)
    assert not out.any()


def test_elementwise_writes_need_bounded_scratch():
    x, narrow, where = (sd.ones((2000, 3000), dtype) for dtype in (sd.float64, sd.int8, sd.bool))
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    sd.divide(x, narrow, out=x, where=where)
    sd.copyto(x, narrow, where=where)
    assert sd.memory_stats()["peak"] - before <= 8 << 20
