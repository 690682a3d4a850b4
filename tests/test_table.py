"""Each property that every operation must have, as one test over the table."""

import itertools

import numpy as np
import pytest

import strida as sd
from strida._ops.operators import is_scalar
from support.arrays import assert_matches, bits
from support.machine import ISAS, using_isa, using_threads
from support.views import KINDS, WRITABLE, Guarded
from table import all_rows, several

ROWS = all_rows()


def over(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


class Expectation:
    def __init__(self, row, case):
        self.row, self.case = row, case
        args, kwargs = case.arguments(np.copy)
        with np.errstate(all="ignore"):
            self.results = [np.asarray(r) for r in several(row.reference(*args, **kwargs))]
            self.scale = row.scale and row.scale(*args, **kwargs)

    def check(self, results, how=""):
        row, note = self.row, f"{self.row.name} {self.case} {how}"
        for actual, expected in zip(results, self.results, strict=True):
            assert_matches(
                actual,
                expected,
                ulp=row.ulp,
                scale=self.scale,
                signed_zeros=row.signed_zeros,
                note=note,
            )


def every_case(row):
    return itertools.chain(row.cases(row.rng()), row.large(row.rng()))


@over(ROWS)
def test_values_on_every_instruction_set_with_the_same_bits_where_there_is_fma(row):
    expectations = [Expectation(row, case) for case in every_case(row)]
    assert expectations
    seen = {}
    for isa in ISAS:
        with using_isa(isa):
            for number, expectation in enumerate(expectations):
                results = row.run(expectation.case)
                expectation.check(results, isa)
                if isa != "generic":
                    found = [bits(result) for result in results]
                    assert seen.setdefault(number, found) == found, f"{expectation.case} on {isa}"


@over(ROWS)
def test_every_view_as_input(row, isa):
    for number, case in enumerate(every_case(row)):
        expectation = Expectation(row, case)
        # All operands alike, and then each unlike its neighbour, with other kinds for each case.
        for start, step in ((number, 0), (number + 3, 0), (3 * number + 1, 3)):
            kinds = (KINDS[(start + step * i) % len(KINDS)] for i in itertools.count())
            inputs = []

            def convert(array, kinds=kinds, inputs=inputs):
                inputs.append((Guarded(array, kind := next(kinds)), kind))
                return inputs[-1][0].tensor

            expectation.check(row.run(case, convert), [kind for _, kind in inputs])
            for (guarded, _), array in zip(inputs, case.arrays(), strict=True):
                assert guarded.array.tobytes() == array.tobytes(), f"{case}: an input changed"
                guarded.assert_guards_intact()


@over([row for row in ROWS if row.takes_out])
def test_every_view_as_out(row, isa):
    for number, case in enumerate(every_case(row)):
        expectation = Expectation(row, case)
        for kind in (WRITABLE[number % len(WRITABLE)], WRITABLE[(number + 3) % len(WRITABLE)]):
            out = Guarded(np.ones_like(expectation.results[0]), kind)
            results = row.run(case, out=out.tensor)
            assert results[0] is out.tensor
            expectation.check(results, f"out {kind}")
            out.assert_guards_intact()


@over([row for row in ROWS if row.takes_out])
def test_out_may_overlap_an_input(row):
    for case in every_case(row):
        expectation = Expectation(row, case)
        expected = expectation.results[0]
        for position, array in enumerate(case.arrays()):
            if (array.shape, array.dtype) != (expected.shape, expected.dtype):
                continue
            for flipped in (False, True):
                tensors = [sd.array(other) for other in case.arrays()]
                out = sd.flip(tensors[position]) if flipped else tensors[position]
                results = row.run(case, lambda _, left=iter(tensors): next(left), out=out)  # noqa: B008
                expectation.check(results, f"out is operand {position}, flipped: {flipped}")


@over([row for row in ROWS if any(True for _ in row.large(row.rng()))])
def test_same_bits_on_any_number_of_threads_and_with_fma(row):
    for case in row.large(row.rng()):
        for kind in ("dense", "fortran", "stepped"):
            args, kwargs = case.arguments(lambda array, kind=kind: Guarded(array, kind).tensor)
            seen = {}
            for isa, threads in itertools.product(ISAS, (1, 2, 5)):
                with using_isa(isa), using_threads(threads):
                    found = [bits(result) for result in several(row.function(*args, **kwargs))]
                same = seen.setdefault(isa == "generic", found) == found
                assert same, f"{case}, {kind}, on {isa} with {threads} threads"


@over([row for row in ROWS if row.on_meta])
def test_meta_tensors_give_the_same_layouts(row):
    for case in row.cases(row.rng()):
        real = row.run(case)
        extra = {} if case.arrays() else {"device": "meta"}
        ghosts = row.run(case, lambda array: sd.asarray(array).to_device("meta"), **extra)
        for ghost, result in zip(ghosts, real, strict=True):
            assert ghost.device == "meta", case
            assert (ghost.shape, ghost.dtype) == (result.shape, result.dtype), case


# These give views, or 0-d arrays in NumPy too.
NOT_SCALARS = "roll tile apply_along_axis unique unique_inverse unique_all cov as_strided".split()  # noqa: SIM905


@over([row for row in ROWS if row.name not in NOT_SCALARS])
def test_new_0d_results_are_rebound_by_augmented_assignment(row):
    for case in row.cases(row.rng()):
        inputs = [sd.array(array) for array in case.arrays()]
        for result in row.run(case, lambda _, left=iter(inputs): next(left)):  # noqa: B008
            if not result.ndim and not any(sd.may_share_memory(result, x) for x in inputs):
                assert is_scalar(result), case
