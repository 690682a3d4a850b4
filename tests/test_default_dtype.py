"""A float32 default dtype must not round work that is in integers or in float64."""

import pytest

import strida as sd


@pytest.fixture(autouse=True)
def _narrow_default():
    sd.set_default_dtype(sd.float32)
    yield
    sd.set_default_dtype(sd.float64)


def test_searchsorted_of_a_float_among_integers():
    times = 1_700_000_000 + sd.arange(10)
    assert sd.searchsorted(times, 1_700_000_004.5).item() == 5
    each = sd.vmap(lambda row: sd.searchsorted(row, 1_700_000_004.5))(sd.stack([times, times + 2]))
    assert each.tolist() == [5, 3]


def test_vectorize_keeps_the_precision_of_its_arguments():
    double = sd.vectorize(lambda value: value * 2.0)
    assert double(sd.asarray([0.1, 0.7], sd.float64)).tolist() == [0.2, 1.4]
    assert double(sd.arange(2)).dtype == double(sd.ones(2)).dtype == sd.float32


def test_linspace_in_float64():
    assert sd.linspace(0, 1, 11, retstep=True, dtype=sd.float64)[1].item() == 0.1
    assert sd.linspace([0.1], [0.2], 2, dtype=sd.float64).tolist() == [[0.1], [0.2]]


def test_quantize_of_integers():
    assert sd.quantize([2**24 + 1], 1, sd.int32).tolist() == [2**24 + 1]
