"""einsum against NumPy's, over the whole language of subscripts."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import strida as sd
from strida._ops.subscripts import LETTERS, cheapest_order, greedy_order
from support.arrays import assert_matches, sample


@st.composite
def problems(draw):
    """Subscripts, and operands of small integers, whose sums are exact in any order."""
    sizes = {letter: draw(st.sampled_from([2, 3, 2, 3, 1, 4, 0])) for letter in "abcXY"}
    under_dots = draw(st.lists(st.integers(1, 3), max_size=2))
    rng, terms, arrays = np.random.default_rng(0), [], []
    for _ in range(draw(st.integers(1, 3) | st.integers(1, 7))):
        term = draw(st.lists(st.sampled_from(list(sizes)), max_size=4))
        shrunk = draw(st.sets(st.sampled_from(list(sizes)), max_size=1))
        shape = [1 if letter in shrunk else sizes[letter] for letter in term]
        if draw(st.integers(0, 3)) == 0:
            place = draw(st.integers(0, len(term)))
            term.insert(place, "...")
            own = under_dots[draw(st.integers(0, len(under_dots))) :]
            shape[place:place] = [draw(st.sampled_from([size, 1])) for size in own]
        terms.append(term)
        dtype = draw(st.sampled_from(["i8", "f8", "?", "i1", "u2", "c16"]))
        arrays.append(sample(rng, shape, "i1", -2, 2).astype(dtype))
        if dtype == "u2":
            arrays[-1] %= 3
    output = None
    if draw(st.booleans()):
        used = sorted({item for term in terms for item in term})
        kept = [item for item in used if item == "..." or draw(st.booleans())]
        output = draw(st.permutations(kept))
    return terms, output, arrays


@given(problems(), st.sampled_from([False, True, "optimal"]))
def test_agrees_with_numpy(problem, optimize):
    terms, output, arrays = problem
    subscripts = ", ".join(map("".join, terms)) + ("" if output is None else "->" + "".join(output))
    expected = np.einsum(subscripts, *arrays)
    assert_matches(sd.einsum(subscripts, *arrays, optimize=optimize), expected, note=subscripts)

    def numbered(term):
        return [... if item == "..." else LETTERS.index(item) for item in term]

    interleaved = [x for pair in zip(arrays, map(numbered, terms), strict=True) for x in pair]
    interleaved += [] if output is None else [numbered(output)]
    assert_matches(sd.einsum(*interleaved), expected, note=subscripts)


@given(st.lists(st.sampled_from([*"iijjk,, .->1", "...", "->"]), max_size=9), st.integers(1, 2))
def test_accepts_the_strings_that_numpy_does(pieces, count):
    subscripts, arrays = "".join(pieces), [np.arange(4).reshape(2, 2)] * count
    try:
        expected = np.einsum(subscripts, *arrays)
    except ValueError:
        with pytest.raises(ValueError, match=r"^einsum: "):
            sd.einsum(subscripts, *arrays)
    else:
        assert_matches(sd.einsum(subscripts, *arrays), expected, note=subscripts)


def test_rearranging_gives_a_view():
    x = sd.zeros((3, 3))
    sd.einsum("ij->ji", x)[0, 1] = 5
    sd.einsum("ii->i", x)[...] = 1
    assert x.tolist() == [[1, 0, 0], [5, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize("search", [cheapest_order, greedy_order])
def test_a_chain_is_multiplied_from_its_thin_end(search):
    terms, sizes = [{0, 1}, {1, 2}, {2, 3}], {0: 100, 1: 100, 2: 100, 3: 2}
    assert search(terms, {0, 3}, sizes)[0] == (1, 2)


def test_many_operands_make_no_large_intermediate():
    subscripts = ",".join(LETTERS[i : i + 2] for i in [*range(0, 40, 2), *range(1, 40, 2)])
    assert sd.einsum(subscripts, *[sd.eye(30)] * 40).tolist() == sd.eye(30).tolist()


@pytest.mark.parametrize("path", [[(1, 2), (0, 1)], [(2, 0), (1, 0)], [(1,), (0, 1, 2)]])
def test_explicit_paths(path, rng):
    arrays = [sample(rng, shape, "i8") for shape in ((2, 3), (3, 4), (4, 5))]
    found = sd.einsum("ij,jk,kl", *arrays, optimize=["einsum_path", *path])
    assert_matches(found, np.einsum("ij,jk,kl", *arrays))


def test_dtype_out_and_order():
    x = sd.full((2, 3), 100, sd.int8)
    assert sd.einsum("ij->", x).item() == 88
    assert sd.einsum("ij->", x, dtype=sd.int32).item() == 600
    assert sd.einsum("ij,ij", x, x, out=sd.empty(())).item() == 60000
    assert sd.einsum("i->", [1.5, 1.5], dtype=int, casting="unsafe").item() == 2
    assert sd.einsum("ij,kj", x, x, order="F").flags.f_contiguous
    assert sd.einsum("ij->ji", x, order="C").flags.c_contiguous


def test_16_bit_floats_round_once():
    large = sd.full(4, 30000, sd.float16)
    assert sd.einsum("i,j->", large, sd.full(2, 0.125, sd.float16)).item() == 30000


X = np.ones((2, 3))
ERRORS = [
    (ValueError, (), {}),
    (ValueError, ("ij",), {}),
    (ValueError, ("ij,jk", X), {}),
    (ValueError, ("ij,jk", X, X), {}),
    (ValueError, ("ii", X), {}),
    (ValueError, ("ii", X[:1]), {}),
    (ValueError, ("...,...", X, X.T), {}),
    (ValueError, ("...j->j", X), {}),
    (ValueError, ("ij->ii", X), {}),
    (ValueError, ("ij->k", X), {}),
    (ValueError, ("i\N{GREEK SMALL LETTER ALPHA}", X), {}),
    (ValueError, ("i" * 100_000, X), {}),
    (ValueError, ("ij->" + "i" * 100_000, X), {}),
    (ValueError, ("," * 100, *[1] * 101), {}),
    (ValueError, (X, [0, 52]), {}),
    (TypeError, (X, [0, 1.0]), {}),
    (TypeError, (X, 0), {}),
    (ValueError, ("ij", X), {"order": "Z"}),
    (ValueError, ("ij", X), {"out": sd.empty((3, 2))}),
    (TypeError, ("ij", X), {"out": sd.empty((2, 3), sd.float32)}),
    (TypeError, ("ij", X), {"dtype": sd.float32}),
    (TypeError, ("ij", X), {"optimize": "quickly"}),
    (ValueError, ("ij,ij", X, X), {"optimize": ["einsum_path", (0, 2)]}),
    (ValueError, ("ij,ij", X, X), {"optimize": ["einsum_path", (0,)]}),
]


@pytest.mark.parametrize(("kind", "args", "kwargs"), ERRORS)
def test_errors(kind, args, kwargs):
    with pytest.raises(kind, match=r"^einsum: .{,250}$"):
        sd.einsum(*args, **kwargs)


@pytest.mark.parametrize(
    "subscripts", ["ijk,ijk", "ijk,ijk->j", "ijk,ljk", "...k,...k", "iik,jjk->kji"]
)
def test_column_major_operands(subscripts, rng):
    a, b = (np.asfortranarray(rng.integers(-9, 9, (4, 4, 5))) for _ in range(2))
    assert_matches(sd.einsum(subscripts, a, b), np.einsum(subscripts, a, b))


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f8", "c8"])
def test_dot_products_across_memory(dtype, rng):
    a, b = (sample(rng, (3, 5, 70), dtype).round().astype(dtype) for _ in range(2))
    for subscripts in ("kij,kij->j", "kij,kij->kj"):
        assert_matches(sd.einsum(subscripts, a, b), np.einsum(subscripts, a, b))
