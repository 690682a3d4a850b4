"""Curves, histograms and quantiles, where a narrow dtype or an infinity could spoil the result."""

import numpy as np
import pytest

import strida as sd
from support.arrays import assert_matches


@pytest.mark.parametrize("run", [lambda f: f, sd.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("values", [[0, 2**24 + 1], [2**30 + 1, 2**30 + 9], [2**24 + 1] * 2])
def test_a_narrow_default_dtype_does_not_round_the_edges_for_integers(values, run):
    sd.set_default_dtype(sd.float32)
    try:
        found = run(lambda x: sd.histogram(x, 2))(sd.asarray(values))
    finally:
        sd.set_default_dtype(sd.float64)
    for part, expected in zip(found, np.histogram(values, 2), strict=True):
        assert_matches(part, expected)
