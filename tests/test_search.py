"""Searching and the set functions: errors, scalars, and agreement with NumPy on any input."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as hnp

import strida as sd
from support.arrays import DTYPES, assert_matches, bfloat16, extremes, sample
from support.machine import run_python

ANY_DTYPE = st.sampled_from([dtype for dtype in DTYPES if dtype != bfloat16])
VECTORS = hnp.arrays(ANY_DTYPE, st.integers(0, 40))


@given(VECTORS, VECTORS, st.sampled_from(["left", "right"]))
def test_searchsorted_agrees_with_numpy(x, values, side):
    order = np.argsort(x)
    values = np.concatenate([values, x[::3]])
    with np.errstate(invalid="ignore"):
        expected = np.searchsorted(x, values, side, order)
    assert_matches(sd.searchsorted(x, values, side, order), expected)
    assert_matches(sd.searchsorted(x[order], values, side), expected)


@given(VECTORS, st.booleans())
def test_unique_agrees_with_numpy(x, equal_nan):
    expected = np.unique(x, True, True, True, equal_nan=equal_nan)
    for ours, theirs in zip(
        sd.unique(x, True, True, True, equal_nan=equal_nan), expected, strict=True
    ):
        assert_matches(ours, theirs)
    assert_matches(sd.unique(x, equal_nan=equal_nan), expected[0])


@given(VECTORS, st.data())
def test_isin_is_equality_with_any(x, data):
    members = np.concatenate([x[::4], data.draw(hnp.arrays(x.dtype, st.integers(0, 30)))])
    assert_matches(sd.isin(x, members), (x[:, None] == members).any(1))


@pytest.mark.parametrize("members", [3, 40, 20_000])
@pytest.mark.parametrize(("dtype", "spread"), [("i2", 1), ("u8", 1), ("i8", 10**12), ("f4", 1)])
def test_isin_on_long_operands(members, dtype, spread, isa, rng):
    x1, x2 = (sample(rng, n, "i8", 0, 30_000).astype(dtype) * spread for n in (40_000, members))
    assert_matches(sd.isin(x1, x2, invert=True), np.isin(x1, x2, invert=True))


def test_a_python_scalar_takes_the_dtype_of_the_vector():
    tenths = sd.asarray([0.1, 0.2], sd.float32)
    assert sd.searchsorted(tenths, 0.1, side="right") == 1
    assert sd.searchsorted([1, 2, 3], 2.5) == 2
    assert sd.searchsorted(tenths, np.float64(0.1), side="right") == 0


def test_an_integer_beyond_the_dtype_has_a_place():
    x = sd.asarray([0, 255], sd.uint8)
    assert [int(sd.searchsorted(x, value)) for value in (-1, 255, 256, 2**70)] == [0, 1, 2, 2]
    assert sd.searchsorted([2**63 - 1], 2**63) == 1
    assert sd.isin(x, -1).tolist() == [False, False]


def test_digitize_with_nan_edges():
    for bins in ([0, 2, np.nan], [np.nan, 2, 0]):
        assert_matches(sd.digitize([1, np.nan], bins), np.digitize([1, np.nan], bins))


def test_the_standard_results_have_named_fields():
    x = [[2.0, -0.0], [0.0, 2.0]]
    assert sd.unique_all(x)._fields == ("values", "indices", "inverse_indices", "counts")
    assert sd.unique_counts(x).counts.tolist() == [2, 2]
    assert sd.unique_inverse(x).inverse_indices.tolist() == [[1, 0], [0, 1]]
    assert sd.unique_values([sd.nan, sd.nan]).size == 2


def test_named_results_unpickle_in_a_process_that_has_made_none():
    code = """
        import pickle
        print(pickle.loads(b"cstrida._ops.results\\nUniqueCountsResult\\n.")._fields)
    """
    assert run_python(code).strip() == "('values', 'counts')"


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "error"),
    [
        ("searchsorted", ([[1]], 1), {}, ValueError),
        ("searchsorted", (1, 1), {}, ValueError),
        ("searchsorted", ([1], 1, "l"), {}, ValueError),
        ("searchsorted", ([1], 1), {"sorter": [0.0]}, TypeError),
        ("searchsorted", ([1], 1), {"sorter": [0, 1]}, ValueError),
        ("searchsorted", ([1], 1), {"sorter": [-1]}, ValueError),
        ("searchsorted", ([1, 2], [5]), {"sorter": [0, 2]}, ValueError),
        ("searchsorted", (sd.zeros(2, sd.float8), 1), {}, TypeError),
        ("digitize", ([1], [1, 3, 2]), {}, ValueError),
        ("digitize", ([1], [*range(256), 0]), {}, ValueError),
        ("digitize", ([1], [[1, 3]]), {}, ValueError),
        ("digitize", ([1j], [1, 3]), {}, TypeError),
        ("isin", ([1], [1]), {"kind": "hash"}, ValueError),
        ("isin", ([1.0], [1]), {"kind": "table"}, ValueError),
        ("isin", ([1], {1}), {}, TypeError),
        ("unique", ([1],), {"axis": 1}, sd.AxisError),
        ("unique", (sd.zeros(2, device="meta"),), {}, ValueError),
        ("unique_counts", (sd.zeros(2, sd.int4),), {}, TypeError),
        ("union1d", ([1], sd.zeros(2, device="meta")), {}, ValueError),
    ],
)
def test_errors(name, args, kwargs, error):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(sd, name)(*args, **kwargs)


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("searchsorted", {"side": "right"}),
        ("digitize", {"right": True}),
        ("isin", {"invert": True}),
    ],
)
def test_a_registered_kernel_gets_the_public_arguments(name, kwargs):
    args = ([1, 2, 2, 5], [0, 2, 3])
    builtin = sd.registry.register(name, "cpu", getattr(np, name))
    try:
        replaced = getattr(sd, name)(*args, **kwargs)
    finally:
        sd.registry.register(name, "cpu", builtin)
    assert_matches(replaced, getattr(np, name)(*args, **kwargs))


def test_the_first_of_equal_elements_gets_the_derivative():
    x, other = sd.asarray([3.0, 1, 3, 2, 1]), sd.asarray([2.0, 3, 5])
    assert sd.grad(lambda x: sd.unique(x).sum())(x).tolist() == [1, 1, 0, 1, 0]
    for function, expected in (
        (sd.union1d, [[1, 1, 0, 1, 0], [0, 0, 1]]),
        (sd.intersect1d, [[1, 0, 0, 1, 0], [0, 0, 0]]),
        (sd.setdiff1d, [[0, 1, 0, 0, 0], [0, 0, 0]]),
    ):
        gradients = sd.grad(lambda a, b, f=function: f(a, b).sum(), (0, 1))(x, other)
        assert [gradient.tolist() for gradient in gradients] == expected


@pytest.mark.parametrize("name", ["unique", "unique_all", "union1d", "intersect1d", "setdiff1d"])
def test_set_functions_refuse_vmap(name):
    others = [[1.0]] if name.endswith("1d") else []
    with pytest.raises(RuntimeError, match=f"^{name}: "):
        sd.vmap(lambda x: getattr(sd, name)(x, *others))(sd.ones((2, 3)))


@pytest.mark.parametrize("name", ["searchsorted", "digitize", "isin"])
def test_nested_vmap_searches_each_vector(name, rng):
    vectors, values = (
        np.sort(sample(rng, (3, 40, 20), "i4", 0, 30)),
        sample(rng, (40, 50), "i8", 0, 30),
    )

    def search(library, vector, values):
        return getattr(library, name)(*(vector, values)[:: 1 if name == "searchsorted" else -1])

    def ours(vector, values):
        return search(sd, vector, values)

    expected = np.array(
        [[search(np, *pair) for pair in zip(row, values, strict=True)] for row in vectors]
    )
    vectors, values = sd.asarray(vectors), sd.asarray(values)
    assert_matches(sd.vmap(sd.vmap(ours), (0, None))(vectors, values), expected)
    crossed = sd.vmap(sd.vmap(ours, (0, None)), (None, 0))(vectors[:, 0], values)
    assert_matches(crossed[0], expected[:, 0])
    assert sd.vmap(ours)(vectors[0, :0], values[:0]).shape == (0, 50)
    assert sd.vmap(lambda vector: ours(vector, 7))(vectors[0].to_device("meta")).shape == (40,)


def test_each_example_has_its_bins_checked():
    bins = sd.asarray([[0, 1, 2], [2, 1, 0], [0, 2, 1]])
    assert sd.vmap(lambda edges: sd.digitize(0, edges))(bins[:2]).tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"^digitize: "):
        sd.vmap(lambda edges: sd.digitize(0, edges))(bins)


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_many_values_in_a_short_vector(dtype, side, rng, isa):
    values = rng.permutation(np.concatenate([extremes(dtype), sample(rng, 1260, dtype)]))
    for vector in (values[:1], values[:2], values[:300], extremes(dtype)):
        vector = np.sort(vector)
        for some in (values, values[:1027], values[:1037]):
            assert_matches(sd.searchsorted(vector, some, side), np.searchsorted(vector, some, side))


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_a_histogram_of_a_small_part(dtype, rng):
    x, weights = sample(rng, 20_000, dtype, -99, 99).round(), rng.integers(0, 9, 20_000)
    x[::7] = np.nan if dtype != "i2" else 0
    for options in ({"range": (-4, 4), "bins": 8}, {"bins": [0, 1, 9]}, {"range": (500, 501)}):
        for more in ({}, {"weights": weights}):
            expected = np.histogram(x, **options, **more)[0]
            assert_matches(sd.histogram(x, **options, **more)[0], expected)
