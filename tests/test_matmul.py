"""What the table does not show about matmul and the products that are made of it."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st

import strida as sd
from support.arrays import DTYPES, FLOATS, HALVES, assert_matches, bits, sample
from support.machine import ISAS, run_python, using_isa, using_threads
from support.views import WRITABLE, Guarded


def test_zero_strides():
    a = sd.asarray([[1, 2], [3, 4]]).expand(2, 2, 2)
    product = a @ sd.arange(8.0).reshape(2, 2, 2)
    assert product.tolist() == [[[4, 7], [8, 15]], [[16, 19], [36, 43]]]


@pytest.mark.parametrize("shapes", [((1, 90), (1, 70)), ((80, 1), (90, 1)), ((1, 1), (1, 1))])
def test_rows_and_columns_that_repeat(shapes, isa, rng):
    a, b = (sample(rng, shape, "i1").astype("f4") for shape in shapes)
    a, b = np.broadcast_to(a, (80, 90)), np.broadcast_to(b, (90, 70))
    assert_matches(sd.matmul(a, b), a @ b)


def test_out_is_an_input():
    x = sd.asarray([[1.0, 2], [3, 4]])
    assert sd.matmul(x, x, out=x) is x
    assert x.tolist() == [[7, 10], [15, 22]]


def test_empty_axes():
    assert (sd.ones((2, 0)) @ sd.ones((0, 3))).tolist() == [[0, 0, 0], [0, 0, 0]]
    assert sd.matmul(sd.ones(0), sd.ones(0)).item() == 0


def test_narrow_results_that_end_at_an_unmapped_page():
    code = """
        import ctypes, itertools, mmap
        import numpy as np, strida as sd

        pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), "u1")
        first, second = pages.reshape(2, -1)
        address, size = ctypes.c_void_p(second.ctypes.data), ctypes.c_size_t(second.size)
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0
        for dtype, m, n in itertools.product(("f4", "f8", "i4", "i8"), range(1, 10), range(1, 18)):
            out = first.view(dtype)[-m * n :].reshape(m, n)
            a, b = np.arange(m * 3, dtype=dtype).reshape(m, 3), np.ones((3, n), dtype)
            sd.matmul(a, b, out=sd.asarray(out))
            assert (out == a @ b).all()
    """
    for name in ISAS:
        run_python(code, STRIDA_ISA=name)


@pytest.mark.unsanitized(by="thread", reason="a forked child cannot start threads there")
def test_fork_after_a_threaded_product():
    code = """
        import os, strida as sd
        sd.set_num_threads(3)
        x = sd.ones((300, 300))
        assert (x @ x == 300).all()
        if (child := os.fork()) == 0:
            os._exit(0 if (x @ (2 * x) == 600).all() else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert (x @ x == 300).all()
    """
    run_python(code, timeout=60)


def test_concurrent_callers(rng):
    def is_always_right(pair):
        expected = pair[0] @ pair[1]
        return all((sd.matmul(*pair).numpy() == expected).all() for _ in range(20))

    pairs = [
        [sample(rng, shape, "i1").astype("f4") for shape in ((rows, 300), (300, 310))]
        for rows in (2, 100, 100, 150)
    ]
    with using_threads(3), ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_always_right, pairs))


@pytest.mark.parametrize(("rows", "cols"), [(1, 1), (2, 3), (20, 20), (1, 300)])
def test_long_sums_stay_accurate(rows, cols, isa):
    k = 20_000_000 // max(rows, cols)
    column = sd.full(k, 0.1, sd.float32)
    product = column.expand(rows, k) @ sd.ones(cols, sd.float32).expand(k, cols)
    np.testing.assert_allclose(product.numpy(), k * 0.1, rtol=1e-5)


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_floats_round_once(dtype, isa):
    ones = sd.ones((40, 3072), dtype)
    assert (ones @ ones.T == 3072).all()
    assert ones[0] @ ones[0] == 3072


def test_infinities_reach_only_their_own_rows_and_columns(isa, rng):
    for m, k, n in ((7, 9, 19), (50, 70, 67), (30, 75, 3), (2, 40, 300)):
        a, b = sample(rng, (m, k), "f4", 1, 2), sample(rng, (k, n), "f4", 1, 2)
        a[1, 0], b[-1, -1] = np.inf, np.nan
        with np.errstate(all="ignore"):
            expected = (a[:, :, None].astype("f8") * b).sum(1).astype("f4")
        assert_matches(sd.matmul(a, b), expected, ulp=8)


SIZES = st.sampled_from([1, 2, 3, 5, 7, 8, 12, 13, 16, 17, 31, 33, 49, 64, 65, 100, 257, 530, 2100])


@given(
    sizes=st.tuples(SIZES, SIZES, SIZES).filter(lambda sizes: np.prod(sizes) < 1_500_000),
    batches=st.sampled_from([((), ()), ((), ()), ((2,), ()), ((), (3,)), ((2, 1), (2,))]),
    dtype=st.sampled_from(FLOATS[2:]) | st.sampled_from(DTYPES),
    kinds=st.tuples(*[st.sampled_from(["dense", "fortran"]) | st.sampled_from(WRITABLE)] * 3),
    threads=st.sampled_from([1, 2, 5]),
)
def test_any_shape_and_layout(sizes, batches, dtype, kinds, threads):
    (m, k, n), rng = sizes, np.random.default_rng(0)
    a, b = sample(rng, (*batches[0], m, k), dtype), sample(rng, (*batches[1], k, n), dtype)
    wide = "c16" if dtype.kind == "c" else "f8"
    exact = a.astype(wide) @ b.astype(wide)
    expected = (exact.astype("i8") if dtype.kind in "iu" else exact).astype(dtype)
    scale = abs(a.astype(wide)) @ abs(b.astype(wide)) * (2.0**-13 if dtype in HALVES else 1)
    x, y, seen = Guarded(a, kinds[0]).tensor, Guarded(b, kinds[1]).tensor, set()
    for number, isa in enumerate(ISAS):
        out = Guarded(np.ones_like(expected), kinds[2])
        with using_isa(isa), using_threads(threads if number % 2 else 1):
            sd.matmul(x, y, out.tensor)
        assert_matches(out.tensor, expected, ulp=4, scale=scale, note=isa)
        out.assert_guards_intact()
        seen |= {bits(out.tensor)} if isa != "generic" else set()
    assert len(seen) <= 1


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("kinds", [*itertools.product(["dense", "fortran", "reversed"], repeat=2)])
def test_complex_products_that_are_thin_or_small(dtype, kinds, isa, rng):
    """These sums are exact in any order."""
    thin = ((1, 3001, 1), (3, 77, 2), (1, 70, 301), (4, 301, 37), (301, 70, 3), (4, 600, 600))
    for *batch, m, k, n in (*thin, (70, 1, 4, 1), (70, 3, 3, 3), (33, 8, 7, 5), (5, 9, 9, 9)):
        shapes = (*batch, m, k, 2), (*batch, k, n, 2)
        a, b = ((rng.integers(-3, 4, shape) @ [1, 1j]).astype(dtype) for shape in shapes)
        x, y = (Guarded(v, kind).tensor for v, kind in zip((a, b), kinds, strict=True))
        np.testing.assert_array_equal((x @ y).numpy(), a @ b)


@pytest.mark.parametrize("kinds", [*itertools.product(["dense", "fortran", "reversed"], repeat=2)])
def test_bfloat16_of_even_and_odd_depths(kinds, isa, rng):
    """Where the CPU multiplies pairs of them. These sums are exact in any order."""
    for m, k, n in ((61, 17, 70), (55, 64, 135), (7, 333, 35), (70, 1101, 53), (130, 40, 19)):
        a, b = (rng.integers(-3, 4, shape).astype("f4") for shape in ((m, k), (k, n)))
        x, y = (
            Guarded(v.astype(HALVES[1]), kind).tensor for v, kind in zip((a, b), kinds, strict=True)
        )
        assert_matches(x @ y, (a @ b).astype(HALVES[1]))


def test_memory_is_the_result_and_bounded_scratch():
    a, b = sd.ones((8, 4096), sd.float32), sd.ones((4096, 2048), sd.bfloat16)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    product = a @ b
    assert sd.memory_stats()["peak"] - before <= product.nbytes + (2 << 20)


def test_operators():
    x = alias = sd.asarray([[1.0, 2], [3, 4]])
    assert (x @ [1, 1]).tolist() == [3, 7]
    assert ([1, 1] @ x).tolist() == [4, 6]
    x @= x
    assert x is alias
    assert x.tolist() == [[7, 10], [15, 22]]

    class Other:
        def __rmatmul__(self, left):
            return "its own"

    assert x @ Other() == "its own"
    with pytest.raises(ValueError, match="matmul: out has shape"):
        x @= sd.ones((2, 3))
    with pytest.raises(TypeError, match="unsupported operand"):
        None @ x


def test_dtype_and_a_wider_out():
    x = sd.full((2, 2), 100, sd.int8)
    assert sd.matmul(x, x, dtype=sd.int32).tolist() == [[20000] * 2] * 2
    assert sd.matmul(x, x, sd.empty((2, 2))).tolist() == [[32.0] * 2] * 2  # wrapped, as in NumPy


def test_cross_products_in_the_plane():
    assert sd.cross([1, 2], [3, 4]).item() == -2
    assert sd.cross([1, 2], [3, 4, 5]).tolist() == [10, -5, -2]
    assert sd.cross([3, 4, 5], [1, 2]).tolist() == [-10, 5, 2]


def test_scalar_results_are_rebound_by_augmented_assignment():
    x = sd.ones((2, 2))
    for scalar in (
        x[0] @ x[0],
        sd.tensordot(x, x),
        sd.vecdot(x[0], x[0]),
        sd.einsum("ij,ij", x, x),
    ):
        alias = scalar
        scalar += 1
        assert scalar == alias + 1


def ones(*shape, dtype=None):
    return sd.ones(shape, dtype)


ERRORS = [
    (ValueError, "matmul: inner sizes differ: (3, 4) @ (5, 6)", lambda: ones(3, 4) @ ones(5, 6)),
    (ValueError, "matmul: inner sizes differ", lambda: ones(1) @ ones(3)),
    (ValueError, "matmul: an operand has no axes", lambda: ones(3) @ 2),
    (ValueError, "matmul: the batch axes", lambda: ones(2, 1, 1) @ ones(3, 1, 1)),
    (ValueError, "matmul: out has shape", lambda: sd.matmul(ones(2), ones(2), ones(2))),
    (ValueError, "matmul: the destination", lambda: sd.matmul([[1]], [[1]], ones().expand(1, 1))),
    (TypeError, "matmul: cannot cast", lambda: sd.matmul(ones(2), ones(2), ones(dtype=int))),
    (TypeError, "matmul: cannot cast", lambda: sd.matmul(ones(2), ones(2), dtype=int)),
    (TypeError, "matmul:", lambda: ones(2, dtype=sd.int4) @ ones(2)),
    (TypeError, "matmul: cannot make a tensor", lambda: sd.matmul(ones(2), None)),
    (ValueError, "dot: axes (1,) of shape (2, 3)", lambda: sd.dot(ones(2, 3), ones(2, 3))),
    (ValueError, "dot: out has shape", lambda: sd.dot(ones(2), ones(2), ones(2))),
    (ValueError, "inner: axes", lambda: sd.inner(ones(2, 3), ones(2))),
    (ValueError, "tensordot: axes", lambda: sd.tensordot(ones(2, 3), ones(3, 2))),
    (ValueError, "tensordot: axes", lambda: sd.tensordot(ones(2, 2), ones(2), ([0, 1], [0]))),
    (ValueError, "tensordot: repeated", lambda: sd.tensordot(ones(2), ones(2), ([0, 0], [0, 0]))),
    (ValueError, "tensordot: the number", lambda: sd.tensordot(ones(2), ones(2), -1)),
    (IndexError, "tensordot: axis", lambda: sd.tensordot(ones(2), ones(2), 2)),
    (ValueError, "vecdot: sizes along axis -1", lambda: sd.vecdot(ones(1), ones(3))),
    (ValueError, "vecdot: shapes could not", lambda: sd.vecdot(ones(2, 3), ones(4, 3))),
    (ValueError, "vecdot: axis", lambda: sd.vecdot(ones(), ones())),
    (ValueError, "cross: vectors have 2 or 3", lambda: sd.cross(ones(4), ones(3))),
    (sd.AxisError, "cross: axis 2", lambda: sd.cross(ones(3), ones(3), axisc=2)),
    (TypeError, "cross: not defined", lambda: sd.cross([True] * 3, [True] * 3)),
]


@pytest.mark.parametrize(("kind", "message", "call"), ERRORS)
def test_errors(kind, message, call):
    with pytest.raises(kind, match="^" + re.escape(message)):
        call()
