"""Accuracy, the cache of tables, errors and conventions of the Fourier transforms."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, strategies as st

import strida as sd
from support.arrays import bits, sample
from support.machine import ISAS, run_python, using_isa

HAS_LONG_DOUBLE = np.finfo(np.longdouble).eps < 1e-18
KINDS = ("fft", "ifft", "rfft", "irfft")


def error_of(found, exact):
    return float(np.linalg.norm(np.asarray(found) - exact) / np.linalg.norm(exact))


def signal(rng, name, shape, dtype):
    return sample(rng, shape, dtype if name == "rfft" else np.result_type(dtype, 1j))


@pytest.mark.parametrize("dtype", ["f4", "f8"] if HAS_LONG_DOUBLE else ["f4"])
@pytest.mark.parametrize("name", KINDS)
def test_the_error_is_within_twice_numpys(name, dtype):
    """With "ortho", since NumPy computes an unscaled float32 transform in float64."""
    rng, ours, theirs = np.random.default_rng(0), getattr(sd.fft, name), getattr(np.fft, name)
    for n in (*range(1, 513), 1009, 4099, 2 * 4099, 65537, 100003, 2**16, 3**9):
        x = signal(rng, name, (max(16, 2048 // n) if n < 2000 else 1, n), dtype)
        wide = np.result_type(x, "f8" if dtype == "f4" else "g")
        exact = theirs(x.astype(wide), n, norm="ortho")
        limit = 2 * error_of(theirs(x, n, norm="ortho"), exact)
        assert error_of(ours(sd.asarray(x), n, norm="ortho"), exact) <= limit, n
        if 32 <= n <= 512:  # a line on its own takes another way
            alone = [ours(line, n, norm="ortho") for line in sd.asarray(x)]
            assert error_of(sd.stack(alone), exact) <= limit, n


@given(
    name=st.sampled_from(KINDS),
    dtype=st.sampled_from(["f4", "f8"]),
    shape=st.tuples(st.integers(1, 20), st.integers(1, 700)),
    n=st.integers(1, 1200),
    is_turned=st.booleans(),
    is_complex=st.booleans(),
)
def test_any_length_and_padding(name, dtype, shape, n, is_turned, is_complex):
    x = signal(np.random.default_rng(n), name if is_complex else "rfft", shape, dtype)
    x = np.asfortranarray(x) if is_turned else x
    exact = getattr(np.fft, name)(x.astype(np.result_type(x, "f8")), n)
    seen = set()
    for isa in ISAS:
        with using_isa(isa):
            found = getattr(sd.fft, name)(sd.asarray(x), n)
        assert error_of(found, exact) < 8 * np.finfo(dtype).eps
        seen |= {bits(found)} if isa != "generic" else set()
    assert len(seen) <= 1


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("n", [12, 15, 131, 1024, 1125])
def test_a_nan_stays_in_its_line(name, n):
    x = sd.ones((20, n), sd.float32)
    x[3, 1] = sd.nan
    spoiled = sd.isnan(getattr(sd.fft, name)(x, n)).any(1)
    assert spoiled.tolist() == [row == 3 for row in range(20)]


@pytest.mark.parametrize("n", [6, 7, 131, 262, 1024, 1125])
@pytest.mark.parametrize("lines", [1, 16])
def test_elements_that_are_their_own_conjugates_are_real(n, lines):
    half = sd.fft.rfft(sd.randn((lines, n), seed=n))
    ends = slice(0, None, n // 2) if n % 2 == 0 else slice(0, 1)
    assert not half.imag[:, ends].any()
    expected = bits(sd.fft.irfft(half, n))
    half.imag[:, ends] = sd.nan
    assert bits(sd.fft.irfft(half, n)) == expected


def test_an_empty_axis_is_padded_and_no_axes_change_nothing():
    for name in KINDS:
        for n in (1, 6, 7, 4096):
            assert not getattr(sd.fft, name)(sd.ones((2, 0)), n).any()
    same = sd.fft.fftn([1.0, 2.0], axes=())
    assert (same.dtype, same.tolist()) == (sd.complex128, [1, 2])
    assert sd.fft.fftshift(sd.asarray(3)).item() == 3


def test_lengths_without_axes_are_those_of_the_last():
    assert sd.fft.rfftn(sd.ones((2, 3, 4)), (5, 8)).shape == (2, 5, 5)


def test_padded_views_and_an_out_of_another_dtype():
    x, out = sd.arange(5.0), sd.empty(7, sd.complex64)
    assert sd.fft.fft(x.pad(1), out=out) is out
    np.testing.assert_allclose(out, np.fft.fft(np.pad(x.numpy(), 1)), 1e-6)


def test_long_meta_transforms_cost_nothing():
    x = sd.empty(2**57 - 13, device="meta")
    assert sd.fft.rfft(x).shape == (2**56 - 6,)


def test_frequencies_take_a_dtype():
    found = sd.fft.fftfreq(4, d=0.5, dtype=sd.float32)
    assert (found.dtype, found.tolist()) == (sd.float32, [0, 0.5, -1, -0.5])


BAD_CALLS = [
    ("fft(x, 0)", ValueError, r"fft: invalid number of data points \(0\)"),
    ("irfft(x[:, :1])", ValueError, r"irfft: invalid number of data points \(0\)"),
    ("ifft(x, 4.0)", TypeError, "ifft: a length must be an integer, not 4.0"),
    ("fft(x, axis=2)", sd.AxisError, "fft: axis 2"),
    ("hfft(1.0)", IndexError, "hfft: axis -1"),
    ("fft(x, norm='unit')", ValueError, "fft: norm .* 'unit'"),
    ("rfft(x * 1j)", TypeError, "rfft: .*real, not complex128"),
    ("ihfft(x * 1j)", TypeError, "ihfft: .*real, not complex128"),
    ("rfft2(x * 1j)", TypeError, "rfft2: .*real, not complex128"),
    ("fft(x.astype('int4'))", TypeError, "fft: int4 is for storage"),
    ("fft(x, out=x)", TypeError, "fft: cannot cast complex128 to float64"),
    ("irfft(x, out=x)", ValueError, r"irfft: out has shape \(2, 4\)"),
    ("irfft2(x, out=x)", ValueError, r"irfft2: out has shape \(2, 4\)"),
    ("fft(x, 2**62)", ValueError, "fft: .*too big"),
    ("fft(x, 2**50)", MemoryError, "fft: "),
    ("fft2(x[0])", sd.AxisError, "fft2: axis -2"),
    ("fftn(x, (2, 2), (0,))", ValueError, r"fftn: s \(2, 2\) and axes \(0,\)"),
    ("ifftn(x, (2, -2))", ValueError, r"ifftn: invalid number of data points \(-2\)"),
    ("rfftn(x, axes=())", IndexError, "rfftn: .*at least one axis"),
    ("fftshift(x, 2)", sd.AxisError, "fftshift: axis 2"),
    ("fftfreq(2.0)", ValueError, "fftfreq: n must be an integer"),
    ("fftfreq(-1)", ValueError, "fftfreq: .*-1"),
    ("rfftfreq(4, 0)", ZeroDivisionError, "rfftfreq: 4 samples"),
    ("rfftfreq(4, 'a')", TypeError, "rfftfreq: d must be a number"),
    ("fftfreq(4, dtype=int)", TypeError, "fftfreq: .*int64"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS, ids=[c[0] for c in BAD_CALLS])
def test_bad_calls(call, error, message):
    x = sd.ones((2, 4))
    with pytest.raises(error, match=f"^{message}"):
        eval(call, {**vars(sd.fft), "x": x})
    assert (x == 1).all()


def test_threads_that_push_each_others_tables_out_of_the_cache():
    x = sd.randn(900, seed=0)
    lengths = range(600, 900)
    expected = {n: bits(sd.fft.rfft(x, n)) for n in lengths}

    def run(seed):
        order = np.random.default_rng(seed).permutation(lengths).tolist()
        return {n: bits(sd.fft.rfft(x, n)) for n in order}

    with ThreadPoolExecutor(4) as pool:
        assert all(found == expected for found in pool.map(run, range(4)))


def test_a_child_that_is_forked_amid_transforms_can_transform():
    run_python(
        """
        import os, threading
        import strida as sd
        x, done = sd.ones(5000), threading.Event()
        def spin():
            while not done.is_set():
                sd.fft.fft(x)
        sd.fft.fft(x)
        thread = threading.Thread(target=spin)
        thread.start()
        for n in range(5000, 5010):
            if not (child := os.fork()):
                os._exit(abs(sd.fft.fft(x, n)[0].item() - 5000) > 1e-6)
            assert os.waitpid(child, 0)[1] == 0
        done.set()
        """,
        timeout=60,
    )


@pytest.mark.unsanitized(reason="a sanitizer holds on to freed memory")
def test_tables_stay_bounded_while_their_plans_are_cached():
    """These lengths have tables of about 10 MB each, and 400 MB in all."""
    growth = run_python(
        """
        import resource, sys
        import strida as sd
        def peak():
            unit = 1 if sys.platform == "darwin" else 1024
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        x = sd.ones(1, sd.complex128)
        sd.fft.fft(x, 131 * 1500)
        before = peak()
        for multiple in range(1501, 1541):
            sd.fft.fft(x, 131 * multiple)
        print(peak() - before)
        """
    )
    assert int(growth) < 250 << 20


@pytest.mark.reference
@pytest.mark.parametrize("name", [*KINDS, "hfft", "ihfft"])
@pytest.mark.parametrize("n", [4, 5, 16, 17])
def test_gradients_are_pytorchs(name, n):
    import torch

    rng = np.random.default_rng(n)
    x = sample(rng, (3, 7), "f8" if name in ("rfft", "ihfft") else "c16")
    y, pull_back = sd.vjp(lambda x: getattr(sd.fft, name)(x, n), sd.asarray(x))
    g = sample(rng, y.shape, y.dtype.name)
    leaf = torch.tensor(x, requires_grad=True)
    getattr(torch.fft, name)(leaf, n).backward(torch.tensor(g))
    np.testing.assert_allclose(pull_back(sd.asarray(g))[0], leaf.grad.numpy(), atol=1e-12)


def test_scipys_fftconvolve_gives_numpys_result():
    run_python(
        """
        import numpy as np, strida as sd
        from scipy.signal import fftconvolve
        rng = np.random.default_rng(0)
        for first, second in (((300,), (41,)), ((20, 31), (5, 4))):
            for factor in (1, 1 + 2j):
                a, b = rng.standard_normal(first) * factor, rng.standard_normal(second)
                for mode in ("full", "same", "valid"):
                    found = fftconvolve(sd.asarray(a), sd.asarray(b), mode)
                    assert isinstance(found, sd.Tensor)
                    np.testing.assert_allclose(found.numpy(), fftconvolve(a, b, mode), atol=1e-12)
        """,
        SCIPY_ARRAY_API="1",
    )
