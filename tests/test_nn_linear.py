"""What the table does not show about linear."""

import re

import numpy as np
import pytest
from hypothesis import given, strategies as st

import strida as sd
from support.arrays import FLOATS, HALVES, assert_matches, bits, sample
from support.machine import ISAS, run_python, using_isa, using_threads
from support.pytorch import assert_agrees
from support.views import WRITABLE, Guarded

F4 = np.dtype("f4")
LAYOUTS = st.sampled_from(["dense", "fortran"])


def check(x, weight, bias, kinds):
    """Compares with float64 on every instruction set, with the same bits on any threads."""
    wide = [v.astype("f8") for v in (x, weight, bias)]
    dtype = x.dtype if x.dtype == weight.dtype else F4
    expected = (wide[0] @ wide[1].T + wide[2]).astype(dtype)
    scale = (abs(wide[0]) @ abs(wide[1].T) + abs(wide[2])) * (2.0**-13 if dtype in HALVES else 1)
    tensors = [Guarded(*pair).tensor for pair in zip((x, weight, bias), kinds, strict=True)]
    seen = set()
    for isa in ISAS:
        with using_isa(isa):
            with using_threads(1):
                alone = sd.nn.linear(*tensors)
            with using_threads(3):
                assert bits(sd.nn.linear(*tensors)) == bits(alone)
        assert_matches(alone, expected, ulp=4, scale=scale, note=isa)
        seen |= {bits(alone)} if isa != "generic" else set()
    assert len(seen) <= 1


@given(
    leading=st.lists(st.sampled_from([1, 2, 3, 7, 13]), max_size=2).map(tuple),
    k=st.sampled_from([1, 3, 16, 33, 130, 601]),
    n=st.sampled_from([1, 5, 16, 65, 270]),
    dtype=st.sampled_from(FLOATS),
    kinds=st.tuples(*[LAYOUTS | st.sampled_from(WRITABLE)] * 3),
    data=st.data(),
)
def test_any_shape_layout_and_bias(leading, k, n, dtype, kinds, data):
    rng, full = np.random.default_rng(0), (*leading, n)
    shape = data.draw(st.just((n,)) | st.tuples(*[st.sampled_from([1, size]) for size in full]))
    check(*(sample(rng, s, dtype) for s in ((*leading, k), (n, k), shape)), kinds)


@pytest.mark.parametrize("layout", ["dense", "fortran"])
@pytest.mark.parametrize("dtype", [F4, *HALVES], ids=str)
def test_every_count_of_few_rows(dtype, layout, rng):
    weight = sample(rng, (523, 515), dtype)
    for rows in (*range(1, 10), 11, 13, 16, 17, 48):
        own = dtype if rows % 2 else F4
        check(
            sample(rng, (rows, 515), own),
            weight,
            sample(rng, (523,), own),
            ["dense", layout, "dense"],
        )


@pytest.mark.parametrize("layout", ["dense", "fortran"])
@pytest.mark.parametrize("sizes", [(3, 9000, 70), (16, 4200, 300), (40, 1500, 256), (8, 64, 9000)])
def test_few_rows_in_slabs_parts_and_pieces(sizes, layout, rng):
    m, k, n = sizes
    x, weight = sample(rng, (m, k), F4), sample(rng, (n, k), HALVES[1])
    check(x, weight, sample(rng, (m, n), F4), [layout, layout, "dense"])


def test_weights_that_are_misaligned_and_end_at_an_unmapped_page():
    code = """
        import ctypes, itertools, mmap
        import numpy as np, strida as sd

        size = 300 * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), "u1")
        address = ctypes.c_void_p(pages.ctypes.data + size)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        dtypes = sd.float32, sd.float16, sd.bfloat16
        for dtype, gap, k in itertools.product(dtypes, (0, 1), (512, 515)):
            raw = sd.asarray(pages[size - gap - 517 * k * dtype.itemsize : size - gap]).view(dtype)
            raw[...] = 0.5
            layouts = raw.reshape(-1, k), raw.reshape(k, -1).T
            for weight, rows in itertools.product(layouts, (1, 9, 60)):
                y = sd.nn.linear(sd.ones((rows, k), dtype), weight)
                assert (y == dtype(k / 2)).all()
    """
    for name in ISAS:
        run_python(code, STRIDA_ISA=name)


@pytest.mark.parametrize("rows", [1, 12, 70])
@pytest.mark.parametrize("order", "CF")
def test_infinities_reach_only_their_own_rows_and_columns(rows, order, isa, rng):
    x, weight = sample(rng, (rows, 515), HALVES[1], 1, 2), sample(rng, (519, 515), HALVES[1], 1, 2)
    weight[0, -1], weight[-1, 0], weight[7, 1], x[1:2, -1] = np.inf, np.nan, np.inf, np.inf
    y = sd.nn.linear(x, np.asarray(weight, order=order)).astype(sd.float32).numpy()
    expected = np.zeros(y.shape)
    expected[1:2], expected[:, [0, 7]], expected[:, -1] = np.inf, np.inf, np.nan
    np.testing.assert_array_equal(np.where(np.isfinite(y), 0, y), expected)


@pytest.mark.parametrize("dtype", [sd.float16, sd.bfloat16])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 300), (70, 70)])
def test_the_bias_is_added_before_rounding(dtype, sizes, isa):
    x, weight = (sd.ones((size, 2049), dtype) for size in sizes)
    assert (sd.nn.linear(x, weight, sd.full(sizes[1], -2048, dtype)) == 1).all()


@pytest.mark.parametrize("order", "CF")
def test_the_weights_gradient_has_their_layout(order):
    x, weight = sd.ones((2, 3, 5)), sd.ones((4, 5)).copy(order=order)
    gradient = sd.grad(lambda w: sd.nn.linear(x, w).sum())(weight)
    assert gradient.strides == weight.strides
    assert (gradient == 6).all()


@pytest.mark.parametrize("rows", [1, 300])
def test_narrow_weights_are_not_converted_whole(rows):
    x, weight = sd.ones((rows, 2048), sd.float32), sd.ones((2048, 2048), sd.bfloat16)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    y = sd.nn.linear(x, weight, weight[0])
    assert sd.memory_stats()["peak"] - before <= y.nbytes + (2 << 20)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            ((2, 3), (4, 5)),
            "a weight of shape (4, 5) takes 5 features, but the input has shape (2, 3)",
        ),
        (((), (4, 1)), "a weight of shape (4, 1) takes 1 features, but the input has shape ()"),
        (((3,), (2, 4, 3)), "weight must have shape (out, in) or (in,), not (2, 4, 3)"),
        (((2, 3), (4, 3), (3,)), "a bias of shape (3,) does not fit the result's shape (2, 4)"),
        (((3,), (4, 3), (2, 4)), "a bias of shape (2, 4) does not fit the result's shape (4,)"),
    ],
)
def test_errors(shapes, message):
    with pytest.raises(ValueError, match="^" + re.escape(f"linear: {message}")):
        sd.nn.linear(*map(sd.ones, shapes))


@pytest.mark.reference
@given(
    leading=st.lists(st.integers(0, 9), max_size=3).map(tuple),
    k=st.integers(0, 70),
    n=st.integers(0, 70),
    has_bias=st.booleans(),
    order=st.sampled_from("CF"),
    dtype=st.sampled_from(["f2", "f4", "f8"]),
)
def test_against_pytorch(leading, k, n, has_bias, order, dtype):
    import torch

    rng = np.random.default_rng(0)
    shapes = [(*leading, k), (n, k), (n,)][: 2 + has_bias]
    x, weight, *bias = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
    weight = np.asarray(weight, order=order)
    assert_agrees(sd.nn.linear, torch.nn.functional.linear, x, weight, *bias)
