"""`jit` against eager code, as one test over the table."""

import numpy as np
import pytest

import strida as sd
from support.arrays import bits, is_inexact
from support.views import Guarded
from table import all_rows

MOST_CASES = 16


def outcome(f, arrays, kind):
    """The results and what has become of the operands, or the error."""
    operands = [Guarded(array, kind) for array in arrays]
    sd.random.seed(0)
    try:
        results = f(*(operand.tensor for operand in operands))
    except (ValueError, IndexError, ZeroDivisionError, TypeError) as error:
        return type(error), str(error)
    found = [(x.shape, x.dtype, bits(x)) if isinstance(x, sd.Tensor) else x for x in results]
    return found, [operand.array.tobytes() for operand in operands]


def others_like(arrays):
    """Other values, so that a replay cannot pass on what was recorded."""
    with np.errstate(all="ignore"):
        return [
            (a * 0.75).astype(a.dtype) if is_inexact(a.dtype) else np.flip(a).copy() for a in arrays
        ]


@pytest.mark.parametrize("row", all_rows(), ids=lambda row: row.name)
def test_jit_gives_eager_bits(row):
    cases = list(row.cases(row.rng()))
    cases = [*cases[:: -(-len(cases) // MOST_CASES)], *list(row.large(row.rng()))[:1]]
    for number, case in enumerate(cases):

        def f(*xs, case=case):
            return row.run(case, lambda _, given=iter(xs): next(given))  # noqa: B008

        jitted, kind = sd.jit(f), ("dense", "stepped", "fortran")[number % 3]
        try:
            for arrays in (case.arrays(), others_like(case.arrays()), case.arrays()):
                assert outcome(jitted, arrays, kind) == outcome(f, arrays, kind), case
        except RuntimeError as error:
            assert "under jit" in str(error) and (not row.on_meta or row.name == "roll"), case
        else:  # the result of `pad` is more than memory
            assert jitted.cache_info().hits or row.name == "Tensor.pad" or not row.on_meta, case
