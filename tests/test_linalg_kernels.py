"""strida's own factorizations of real matrices: edges, threads, and handing over to LAPACK."""

import numpy as np
import pytest
import scipy.linalg
from threadpoolctl import threadpool_limits

import strida as sd
from strida.linalg._systems import solve_triangular
from support.machine import ISAS, using_isa, using_threads

la = sd.linalg
each_dtype = pytest.mark.parametrize("dtype", ["f4", "f8"])
# Around the scalar path, groups, vectors, leaves and runs of reflectors.
SIZES = (1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 31, 32, 33, 34, 49, 67)


@pytest.fixture(autouse=True, scope="module")
def _one_thread_for_numpy():
    with threadpool_limits(1):
        yield


def draw(rng, shape, dtype):
    """A norm of about 2."""
    return (rng.standard_normal(shape) / max(shape[-2:]) ** 0.5).astype(dtype)


def assert_small(errors, dtype, size=1):
    assert np.abs(errors).max(initial=0) <= 100 * np.finfo(dtype).eps * size


def assert_orthonormal(q):
    assert_small(q.mT @ q - np.eye(q.shape[-1]), q.dtype)


def check_systems(rng, n, dtype, sides):
    a = draw(rng, (n, n), dtype)
    b = draw(rng, (n, sides), dtype)
    x = np.asarray(la.solve(a, b))
    assert_small(a @ x - b, dtype, np.abs(x).max())
    x = np.asarray(la.inv(a))
    assert_small(a @ x - np.eye(n), dtype, np.abs(x).max())
    sign, logarithm = np.linalg.slogdet(a.astype("f8"))
    np.testing.assert_allclose(la.slogdet(a), (sign, logarithm), atol=1e5 * np.finfo(dtype).eps)
    definite = a @ a.T + np.eye(n, dtype=dtype)
    unread = np.triu(np.full_like(a, np.nan), 1)
    factor = np.linalg.cholesky(definite)
    assert_small(np.asarray(la.cholesky(definite + unread)) - factor, dtype)
    for t, lower in ((factor + unread, True), ((factor + unread).T, False)):
        x = solve_triangular("solve", sd.asarray(t), sd.asarray(b), lower=lower)
        expected = scipy.linalg.solve_triangular(t, b, lower=lower, check_finite=False)
        assert_small(np.asarray(x) - expected, dtype)


def check_orthogonal(a, unit=1.0):
    """Of a matrix or a batch, whose norms are about `unit`."""
    dtype, k = a.dtype, min(a.shape[-2:])
    for full in (False, True):
        q, r = map(np.asarray, la.qr(a, "complete" if full else "reduced"))
        assert_orthonormal(q)
        assert_small(q @ (r / unit) - a / unit, dtype)
        assert not np.tril(r, -1).any()
        u, s, vh = map(np.asarray, la.svd(a, full))
        assert_orthonormal(u)
        assert_orthonormal(vh.mT)
        assert_small(u[..., :k] * (s[..., None, :] / unit) @ vh[..., :k, :] - a / unit, dtype)
    assert_small((np.asarray(la.svdvals(a))[..., None] - s[..., None]) / unit, dtype, 2)
    lower = np.tril(a[..., :k, :k])
    symmetric = (lower + np.tril(lower, -1).mT) / unit
    w, v = map(np.asarray, la.eigh(lower + np.triu(np.full_like(lower, np.nan), 1)))
    assert_orthonormal(v)
    assert_small(symmetric @ v - v * (w[..., None, :] / unit), dtype)
    assert_small((np.asarray(la.eigvalsh(lower))[..., None] - w[..., None]) / unit, dtype, 2)


@each_dtype
def test_every_edge(dtype, isa, rng):
    for n in SIZES:
        for sides in (1, 5, 83):
            check_systems(rng, n, dtype, sides)
        for shape in ((n, n), (n + n // 2, n), (n, n + n // 2), (3 * n, n), (n, 3 * n)):
            check_orthogonal(draw(rng, shape, dtype))


@each_dtype
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_matrices_that_threads_share(dtype, threads, rng):
    with using_threads(threads):
        check_systems(rng, 531, dtype, 70)
        check_orthogonal(draw(rng, (405, 330), dtype))


@each_dtype
def test_bits_depend_on_neither_threads_nor_vector_width(dtype, rng):
    a = draw(rng, (450, 450), dtype)
    definite = a @ a.T + np.eye(450, dtype=dtype)

    def bits(isa, threads):
        with using_isa(isa), using_threads(threads):
            found = [la.inv(a), la.cholesky(definite), *la.qr(a), la.svdvals(a), la.eigvalsh(a)]
            return [np.asarray(x).tobytes() for x in found]

    isas = [isa for isa in ISAS if isa != "generic"] or ISAS
    expected = bits(isas[0], 1)
    assert all(bits(isa, threads) == expected for isa in isas for threads in (2, 5))


def test_columns_too_long_for_reflectors_of_our_own(rng):
    for shape in ((2100, 70), (5, 30000)):
        a = draw(rng, shape, "f8")
        q, r = map(np.asarray, la.qr(a))
        assert_orthonormal(q)
        assert_small(q @ r - a, "f8")
        assert_small(np.asarray(la.svdvals(a)) - np.linalg.svdvals(a), "f8")


def test_signs_are_numpys(rng):
    for shape in ((5, 5), (40, 40), (50, 35), (35, 50), (30, 6)):
        a = draw(rng, shape, "f8")
        for name in ("qr", "svd", "eigh")[: 2 + (shape[0] == shape[1])]:
            for ours, theirs in zip(getattr(la, name)(a), getattr(np.linalg, name)(a), strict=True):
                np.testing.assert_allclose(np.asarray(ours), theirs, atol=1e-10)


@each_dtype
@pytest.mark.parametrize("shape", [(3, 3), (40, 33), (40, 120)])
def test_any_scale_within_one_batch(dtype, shape, rng):
    """Some of these go to LAPACK, and the rest follow them in the same working memory."""
    most = np.finfo(dtype).maxexp - 8
    units = np.ldexp(1.0, rng.permutation(np.linspace(-most + 16, most, 23).astype(int)))
    units = units.astype(dtype)[:, None, None]
    with using_threads(1):
        check_orthogonal(draw(rng, (23, *shape), dtype) * units, units)
        a = draw(rng, (23, shape[0], shape[0]), dtype) + 3 * np.eye(shape[0], dtype=dtype)
        a[::3, -1] *= np.finfo(dtype).eps
        b = a.sum(-1, keepdims=True)
        assert_small(np.asarray(la.solve(a * units**0.5, b * units**0.5)) - 1, dtype)


@each_dtype
def test_determinants_of_small_matrices_of_zeros_and_ones(dtype, rng):
    a = rng.integers(0, 2, (500, 4, 4)).astype(dtype)
    exact = np.linalg.det(a.astype("f8")).round()
    assert_small(np.asarray(la.det(a)) - exact, dtype)
    np.testing.assert_array_equal(np.asarray(la.slogdet(a).sign), np.sign(exact))


def test_graded_matrices_keep_their_small_values():
    a = np.zeros((4, 4), "f4")
    a[:2, :2], a[2:, 2:] = [[2, 1], [1, 2]], np.array([[2, 1], [1, 2]]) * 1e-25
    np.testing.assert_allclose(np.asarray(la.svdvals(a)), [3, 1, 3e-25, 1e-25], 1e-6)
    np.testing.assert_allclose(np.asarray(la.eigvalsh(a)), [1e-25, 3e-25, 1, 3], 1e-6)
    np.testing.assert_allclose(np.asarray(la.qr(a, "r")), np.linalg.qr(a, "r"), 1e-6)


@each_dtype
@pytest.mark.parametrize("n", [4, 21])
def test_a_nan_anywhere_is_noticed(dtype, n, rng):
    places = np.argwhere(np.ones((n, n)))
    a = np.repeat(draw(rng, (1, n, n), dtype) + 3 * np.eye(n, dtype=dtype), n * n, 0)
    a[np.arange(n * n), *places.T] = np.nan
    assert sd.isnan(la.det(a)).all() and sd.isnan(la.qr(a).R).any(axis=(1, 2)).all()
    for matrix, (row, col) in zip(a, places, strict=True):
        for f in (la.svd, la.eigh, la.cholesky)[: 3 if row >= col else 1]:
            with pytest.raises(la.LinAlgError):
                f(matrix)
