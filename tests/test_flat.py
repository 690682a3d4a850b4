"""`x.flat` as an operand. test_indexing.py indexes it."""

import operator

import numpy as np
import pytest

import strida as sd
from support.arrays import assert_matches


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_flat_compares_by_element(name):
    compare, array = getattr(operator, name), np.arange(6.0).reshape(2, 3)
    x = sd.asarray(array, requires_grad=True)
    assert_matches(compare(x.T.flat, 3), compare(array.T.flat, 3))
    assert_matches(compare(3, x.T.flat), compare(3, array.T.flat))
    assert_matches(compare(x.T.flat, x.flat), compare(array.T.flat, array.flat))
