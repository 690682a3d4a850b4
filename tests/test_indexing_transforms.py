"""Getting and setting with any index, under derivatives and vmap."""

import numpy as np
import pytest
from hypothesis import assume, given, strategies as st

import strida as sd
from support.arrays import assert_matches, sample, to_numpy
from support.indices import indices, outcome, seeds, shapes, values_for

EXAMPLES = 3


def get(x, values, index):
    return x[index]


def put(x, values, index):
    x = x.copy()
    x[index] = values
    return x


def applying(name):
    def apply(x, values, index):
        x = x.copy()
        getattr(np if isinstance(x, np.ndarray) else sd, name).at(x, index, values)
        return x

    return apply


ACTIONS = st.sampled_from([get, get, put, put, put, applying("add"), applying("subtract")])


@st.composite
def situations(draw):
    """An action, a table, values, and a valid index both for NumPy and for strida."""
    action, shape, rng = draw(ACTIONS), draw(shapes), np.random.default_rng(draw(seeds))
    array = sample(rng, shape, draw(st.sampled_from(["f8", "c16"])))
    index, own = draw(indices(shape))
    assume(outcome(lambda: array[index]) is not IndexError)
    if action is put:
        values = values_for(rng, array, index)
        assume(not isinstance(outcome(lambda: put(array, values, index)), type))
    else:
        values = sample(rng, np.shape(array[index]), array.dtype)
    return action, array, values, index, own, rng


@given(situations())
def test_any_index_has_both_derivatives(situation):
    action, array, values, index, own, rng = situation

    def f(x, v):
        return action(x, v, own)

    primals = (sd.array(array), sd.array(values))
    dx, dv = (sample(rng, x.shape, x.dtype) for x in (array, values))
    # Each action is linear, so a difference over any step is its derivative.
    expected = action(np.asarray(array + dx), values + dv, index) - action(array, values, index)
    tangent = to_numpy(sd.jvp(f, primals, (sd.array(dx), sd.array(dv)))[1])
    np.testing.assert_allclose(tangent, expected, 1e-9, 1e-9, strict=True)

    cotangent = sample(rng, tangent.shape, tangent.dtype)
    gx, gv = map(to_numpy, sd.vjp(f, *primals)[1](sd.array(cotangent)))
    assert (gx.shape, gv.shape) == (array.shape, values.shape)
    np.testing.assert_allclose(
        np.vdot(gx, dx) + np.vdot(gv, dv), np.vdot(cotangent, expected), 1e-9, 1e-7
    )


def variants(item):
    """Valid integer indices for each example, or None for an item that holds no integers."""
    array = np.asarray(item) if isinstance(item, (int, list, np.ndarray)) else np.array(False)
    if array.dtype.kind not in "iu":
        return None
    return np.stack([array, array // 2, np.flip(array)])


@given(situations(), st.lists(st.booleans(), min_size=7, max_size=7), st.booleans())
def test_any_index_under_vmap_equals_a_loop(situation, choices, differentiates):
    action, array, values, index, _, rng = situation
    items = index if type(index) is tuple else (index,)
    stacks = [sample(rng, (EXAMPLES, *x.shape), x.dtype) for x in (array, values)]
    stacks += map(variants, items)
    batches = {n: stack for n, stack in enumerate(stacks) if choices[n] and stack is not None}
    batches = batches or {0: stacks[0]}

    def f(mapped):
        shared = (sd.array(array), sd.array(values), *items)
        x, v, *own = (mapped.get(n, item) for n, item in enumerate(shared))
        own = tuple(own) if type(index) is tuple else own[0]
        if not differentiates:
            return (action(x, v, own),)
        return sd.grad(lambda x, v: (action(x, v, own) ** 2).real.sum(), (0, 1))(x, v)

    loop = [f({n: sd.array(batch[i]) for n, batch in batches.items()}) for i in range(EXAMPLES)]
    for ours, *each in zip(
        sd.vmap(f)({n: sd.array(b) for n, b in batches.items()}), *loop, strict=True
    ):
        expected = np.stack([to_numpy(y) for y in each])
        np.testing.assert_allclose(to_numpy(ours), expected, 1e-9, 1e-9, strict=True)


def assert_equals_a_loop(f, *batches):
    """For any choice of the arguments that are mapped."""
    for bits in range(1, 2 ** len(batches)):
        axes = tuple(0 if bits >> n & 1 else None for n in range(len(batches)))

        def arguments(i, axes=axes):
            return [sd.array(b[i if a == 0 else 0]) for b, a in zip(batches, axes, strict=True)]

        expected = np.stack([to_numpy(f(*arguments(i))) for i in range(EXAMPLES)])
        assert_matches(sd.vmap(f, axes)(*arguments(slice(None))), expected, ulp=64, scale=100)


@pytest.mark.parametrize(
    ("marked", "index"),
    [
        ((4, 5, 6), lambda mask, i: mask),
        ((4,), lambda mask, i: mask),
        ((), lambda mask, i: mask),
        ((5, 6), lambda mask, i: (1, mask)),
        ((5,), lambda mask, i: (slice(None, None, -2), mask)),
        ((5, 6), lambda mask, i: (i, mask)),
        ((4,), lambda mask, i: (mask, slice(1, None), i)),
        ((5,), lambda mask, i: (i, mask, i)),
        ((6,), lambda mask, i: (None, i, ..., mask)),
        ((), lambda mask, i: (..., i, mask, slice(None))),
    ],
)
def test_one_value_is_set_through_a_batched_mask(marked, index, rng):
    def fill(x, value, mask, i):
        return put(x, value, index(mask, i))

    def gradients(x, value, *rest):
        gx, gv = sd.grad(lambda x, v: (fill(x, v, *rest) ** 2).sum(), (0, 1))(x, value)
        return sd.concat([gx.reshape(-1), gv.reshape(1)])

    masks = np.stack([rng.random(marked) < density for density in (0.5, 0, 0.99)])
    x, values = sample(rng, (EXAMPLES, 4, 5, 6), "f8"), sample(rng, EXAMPLES, "f8")
    for f in (fill, gradients, lambda x, _, *rest: fill(x, 7, *rest)):
        assert_equals_a_loop(f, x, values, masks, np.array([3, -4, 0]))


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T], ids=["dense", "transposed"])
@pytest.mark.parametrize("shape", [(), (5,), (2, 2)])
def test_flat_with_batched_positions(view, shape, rng):
    def rewritten(x, values, positions):
        x = x.copy()
        view(x).flat[positions] = values
        return x * view(x).flat[positions].sum()

    def gradient(*arguments):
        return sd.grad(lambda *given: rewritten(*given).sum())(*arguments)

    x, values = sample(rng, (EXAMPLES, 3, 4), "f8"), sample(rng, (EXAMPLES, 1 + len(shape)), "f8")
    for f in (rewritten, gradient):
        assert_equals_a_loop(f, x, values, rng.integers(-12, 12, (EXAMPLES, *shape)))


def test_flat_has_derivatives():
    def f(x, values):
        x = x.copy()
        x.T.flat[1:4] = values
        return (x.T.flat[x.T.reshape(-1) >= 0] * sd.arange(1, 5)).sum()

    gx, gv = sd.grad(f, (0, 1))(sd.ones((2, 2)), sd.ones(2))
    assert (gx.tolist(), gv.tolist()) == ([[1, 0], [0, 0]], [6, 3])


def test_shared_masks_and_counts_work_under_nested_maps(rng):
    x, mask, counts = sample(rng, (2, 3, 4), "f8"), np.array([1, 0, 0, 1], bool), [2, 0, 1, 3]
    for f, expected in [
        (lambda row: sd.masked_select(row, mask), x[..., mask]),
        (lambda row: row[mask], x[..., mask]),
        (lambda row: sd.repeat(row, counts), np.repeat(x, counts, -1)),
    ]:
        assert_matches(sd.vmap(sd.vmap(f))(sd.array(x)), expected)
        assert sd.vmap(f)(sd.zeros((0, 4))).shape == (0, expected.shape[-1])
        ghost = sd.zeros(4, device="meta")
        assert sd.grad(lambda row, f=f: f(row).sum())(ghost).shape == (4,)


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("nonzero", sd.nonzero),
        ("argwhere", sd.argwhere),
        ("flatnonzero", sd.flatnonzero),
        ("masked_select", lambda mask: sd.masked_select(sd.ones(2), mask)),
        ("repeat", lambda mask: sd.repeat(sd.ones(2), mask)),
        ("index", lambda mask: sd.ones(2)[mask]),
        ("index", lambda mask: sd.ones((2, 2))[mask]),
        ("setitem", lambda mask: put(sd.ones(2), [1, 2], mask)),
    ],
)
def test_a_shape_that_depends_on_the_example_is_refused(name, f):
    with pytest.raises(RuntimeError, match=f"^{name}: under vmap"):
        sd.vmap(f)(sd.ones((3, 2), bool))


def test_a_batched_integer_is_checked_and_gives_a_copy():
    def f(i):
        x = sd.zeros((3, 2))
        x[i] += 1
        x[i][0] = 5
        return x.sum()

    assert sd.vmap(f)(sd.arange(3)).tolist() == [2, 2, 2]
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3"):
        sd.vmap(f)(sd.arange(4))


def test_a_filled_element_passes_on_no_derivative_even_of_infinity():
    mask = sd.asarray([True, False])

    def in_place(x):
        return put(x, 0, mask)

    for fill in (in_place, lambda x: sd.masked_fill(x, mask, 0)):
        assert sd.grad(lambda x, fill=fill: sd.sqrt(fill(x)).sum())(sd.ones(2)).tolist() == [0, 0.5]
        assert sd.jvp(fill, (sd.ones(2),), (sd.asarray([np.inf, 2]),))[1].tolist() == [0, 2]
