"""Derivatives and vmap, each as one test over the table."""

import numpy as np
import pytest

import strida as sd
from support.arrays import assert_matches, is_inexact, to_numpy
from table import all_rows

ROWS = [row for row in all_rows() if any(case.arrays() for case in row.cases(row.rng()))]
STEP = 1e-6
MOST_CASES = 24


def over(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def spread_out(cases):
    """A sample that keeps a case of each form, as far as there is room."""
    forms = {
        repr(case.arguments(lambda array: (array.shape, array.dtype.kind))): case for case in cases
    }
    cases = list(forms.values())
    return cases[:: -(-len(cases) // MOST_CASES) or 1]


def is_ordinary(array):
    """Whether differences make sense here: no ties, zeros, or extreme values."""
    if not is_inexact(array.dtype):
        return True
    sizes = np.abs(array.astype("c16"))
    is_tame = ((sizes > 1e-4) & (sizes < 1e4)).all() and len(np.unique(array)) == array.size
    return array.itemsize >= 4 and array.size <= 600 and is_tame


def random_like(rng, x):
    values = rng.standard_normal(x.shape)
    return sd.asarray(values + 1j * rng.standard_normal(x.shape) if x.dtype.kind == "c" else values)


def as_function(row, case):
    """The case as a function of its inexact arrays in double precision, and those arrays."""

    def f(*xs):
        given = iter(xs)
        results = row.run(case, lambda a: next(given) if is_inexact(a.dtype) else sd.array(a))
        precise = (sd.float64, sd.complex128)
        return tuple(y for y in results if isinstance(y, sd.Tensor) and y.dtype in precise)

    arrays = [array for array in case.arrays() if is_inexact(array.dtype)]
    return f, tuple(sd.array(array, np.promote_types(array.dtype, "f8")) for array in arrays)


def differences(f, xs, directions, step=STEP):
    ahead, behind = (
        f(*(x + h * d for x, d in zip(xs, directions, strict=True))) for h in (step, -step)
    )
    return [(to_numpy(a) - to_numpy(b)) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def assert_is_derivative(found, f, xs, directions, note):
    """Compares with central differences, wherever two step sizes agree on one."""
    fine, coarse = differences(f, xs, directions), differences(f, xs, directions, 3 * STEP)
    for ours, near, far, y in zip(found, fine, coarse, f(*xs), strict=True):
        assert (ours.shape, ours.dtype) == (y.shape, y.dtype), note
        y = to_numpy(y)
        rounding = 1e-8 * (1 + np.abs(y[np.isfinite(y)]).max(initial=0))
        smooth = np.abs(near - far) <= 1e-6 * np.abs(near) + rounding
        assert smooth.sum() >= 0.9 * np.isfinite(y).sum() - 1, f"{note}: not smooth"
        wrong = smooth & ~(np.abs(to_numpy(ours) - near) <= 1e-5 * np.abs(near) + 2 * rounding)
        assert not wrong.any(), f"{note}: {to_numpy(ours)[wrong][:3]}, not {near[wrong][:3]}"


def inner(us, vs):
    """The real inner product, and the size that its rounding errors are relative to."""
    terms = [(to_numpy(u).conj() * to_numpy(v)).real.ravel() for u, v in zip(us, vs, strict=True)]
    return np.concatenate(terms).sum(), np.abs(np.concatenate(terms)).sum()


def assert_both_modes(f, xs, rng, note):
    """Forward mode against differences, and reverse mode as its transpose."""
    directions = tuple(random_like(rng, x) for x in xs)
    ys, tangents = sd.jvp(f, xs, directions)
    assert_is_derivative(tangents, f, xs, directions, note)
    cotangents = tuple(random_like(rng, y) for y in ys)
    gradients = sd.vjp(f, *xs)[1](cotangents)
    assert [(g.shape, g.dtype) for g in gradients] == [(x.shape, x.dtype) for x in xs], note
    (forward, size), (backward, other) = inner(cotangents, tangents), inner(gradients, directions)
    assert abs(forward - backward) <= 1e-9 * (size + other) or not np.isfinite(size), note
    return cotangents, gradients


def differentiable_cases(row):
    cases = [case for case in row.cases(row.rng()) if all(map(is_ordinary, case.arrays()))]
    for case in spread_out(cases):
        f, xs = as_function(row, case)
        if xs and f(*xs):
            yield case, f, xs


@over([row for row in ROWS if row.has_derivative and any(differentiable_cases(row))])
def test_derivatives_in_both_modes_and_of_second_order(row):
    rng = row.rng()
    for case, f, xs in differentiable_cases(row):
        with np.errstate(all="ignore"):
            cotangents, gradients = assert_both_modes(f, xs, rng, case)

            def pulled_back(*both, f=f, xs=xs):
                return sd.vjp(f, *both[: len(xs)])[1](both[len(xs) :])

            assert_both_modes(pulled_back, xs + cotangents, rng, f"second order of {case}")

        leaves = [sd.array(x, requires_grad=True) for x in xs]
        pairs = [(y, c) for y, c in zip(f(*leaves), cotangents, strict=True) if y.requires_grad]
        if pairs:
            sum((y * c.conj()).real.sum() for y, c in pairs).backward()
        for leaf, gradient in zip(leaves, gradients, strict=True):
            found = sd.zeros_like(leaf) if leaf.grad is None else leaf.grad
            np.testing.assert_allclose(found, gradient, 1e-9, 1e-12, err_msg=str(case))


@over([row for row in ROWS if not row.has_derivative])
def test_what_has_no_derivative_says_so(row):
    refused = 0
    for _, f, xs in differentiable_cases(row):
        try:
            assert_both_modes(f, xs, row.rng(), row.name)
        except RuntimeError as error:
            assert row.name.split(".")[-1] in str(error) or "detach" in str(error)
            refused += 1
    assert refused


def examples_of(rng, array, row):
    """Three examples. Only inexact values change, unless any order of the elements is valid."""
    if is_inexact(array.dtype):
        return np.stack(
            [array, (array * 0.75).astype(array.dtype), (array * 0.5).astype(array.dtype)]
        )
    if not row.shuffles or not array.ndim:
        return np.stack([array] * 3)
    return np.stack([array, np.flip(array, -1), np.roll(array, 1, -1)])


@over([row for row in ROWS if row.on_meta and not row.is_random])
def test_vmap_equals_a_loop(row):
    rng = row.rng()
    cases = [case for case in row.cases(rng) if 0 < sum(a.size + 1 for a in case.arrays()) < 3000]
    for number, case in enumerate(spread_out(cases)):
        with np.errstate(all="ignore"):
            batches = [examples_of(rng, array, row) for array in case.arrays()]

        def f(*xs, case=case):
            return row.run(case, lambda _, given=iter(xs): next(given))  # noqa: B008

        count = len(batches)
        choices = [[0] * count, [-1] * count]
        choices += [
            [0 if i == only else None for i in range(count)] for only in range(min(count, 3))
        ]
        for axes in choices if count > 1 else choices[number % 2 :][:1]:
            pairs = list(zip(batches, axes, strict=True))
            args = [sd.array(b[0] if a is None else np.moveaxis(b, 0, a).copy()) for b, a in pairs]
            loop = [f(*(sd.array(b[0 if a is None else i]) for b, a in pairs)) for i in range(3)]
            for ours, *each in zip(sd.vmap(f, tuple(axes))(*args), *loop, strict=True):
                expected = np.stack([to_numpy(y) for y in each])
                # The order of a sum depends on the layout, so that of a batch may differ.
                finite = np.abs(expected[np.isfinite(expected)].astype("c16"))
                scale = finite.max(initial=0) if row.ulp else None
                assert_matches(ours, expected, ulp=2 * row.ulp, scale=scale, note=f"{case} {axes}")


@over([row for row in all_rows() if row.is_random])
def test_vmap_draws_anew_for_each_example(row):
    """The examples are equal, so only their draws can differ."""
    cases = [case for case in row.cases(row.rng()) if sum(a.size for a in case.arrays()) < 3000]
    compared = 0
    for case in spread_out(cases):

        def f(_, *xs, case=case):
            return row.run(case, lambda _, given=iter(xs): next(given))[0]  # noqa: B008

        arrays, count = case.arrays(), len(case.arrays())
        one = to_numpy(f(None, *map(sd.array, arrays)))
        for batched in {(), tuple(range(count)), *((only,) for only in range(count))}:
            axes = [0 if i in batched else None for i in range(count)]
            args = [
                sd.array(np.stack([a] * 3) if i in batched else a) for i, a in enumerate(arrays)
            ]
            ours = to_numpy(sd.vmap(f, (0, *axes))(sd.zeros(3), *args))
            assert (ours.shape, ours.dtype) == ((3, *one.shape), one.dtype), f"{case} {axes}"
            if len(np.unique(one)) >= 30:  # which is too many to repeat by chance
                assert len({example.tobytes() for example in ours}) == 3, f"{case} {axes}"
                compared += 1
    assert compared
