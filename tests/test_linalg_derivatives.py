"""Derivatives of linear algebra where the table has no cases: zeros, ties and singular matrices."""

import numpy as np
import pytest

import strida as sd
from support.arrays import sample
from table.linalg import general

la = sd.linalg


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), 1e-9, 1e-9, False)


@pytest.mark.parametrize("order", [2, 1, 3, 0.5, sd.inf])
def test_norms_of_zeros_have_zero_gradients(order):
    x = sd.asarray([[0.0, 0], [0, -4]])
    for mode in (sd.jacrev, sd.jacfwd):
        found = mode(lambda x: la.vector_norm(x, axis=1, ord=order).sum())(x)
        assert_close(found, [[0, 0], [0, -1]])


@pytest.mark.parametrize("order", ["fro", "nuc", 1, -1, 2, -2, sd.inf])
def test_matrix_norms_of_zeros_have_zero_gradients(order):
    for mode in (sd.jacrev, sd.jacfwd):
        assert not mode(lambda x: la.matrix_norm(x, ord=order))(sd.zeros((2, 3))).any()


def test_row_norms():
    gradient = sd.grad(lambda x: la.norm(x, axis=1).sum())(sd.asarray([[0.0, 0], [3, 4]]))
    assert_close(gradient, [[0, 0], [0.6, 0.8]])


@pytest.mark.parametrize(
    "a",
    [np.eye(3), np.zeros((3, 3)), np.ones((3, 3)), np.arange(9.0).reshape(3, 3), np.eye(3, k=1)],
)
def test_det_to_second_order_at_any_rank(a):
    def triple_product(a):
        return a[0] @ sd.cross(a[1], a[2])

    a = sd.asarray(a)
    for mode in (sd.jacrev, sd.jacfwd):
        assert_close(mode(la.det)(a), mode(triple_product)(a))
        assert_close(mode(sd.grad(la.det))(a), sd.hessian(triple_product)(a))


@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e4), ("f8", 1e8), ("c16", 1e8)])
def test_det_with_rows_and_columns_of_different_scales(dtype, unit):
    core = general(np.random.default_rng(0), (4, 4), dtype)
    scales = np.outer(*[[1 / unit, unit, 1 / unit, unit]] * 2)
    a = sd.asarray((core * scales).astype(dtype))
    expected = np.linalg.det(core) * np.linalg.inv(core).T
    by_reverse = sd.grad(lambda a: la.det(a).real)(a).numpy().conj() * scales
    tolerance = 100 * np.finfo(dtype).eps * abs(expected).max()
    np.testing.assert_allclose(by_reverse, expected, 0, tolerance)
    np.testing.assert_allclose(sd.jvp(la.det, (a,), (a,))[1].numpy(), 4 * np.linalg.det(core), 1e-5)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("size", [3, 8, 20])
@pytest.mark.parametrize("lacking", [1, 2])
def test_det_of_matrices_that_are_singular_but_for_rounding(dtype, size, lacking):
    u, _, vh = np.linalg.svd(sample(np.random.default_rng(0), (20, size, size), dtype))
    a = u[..., lacking:] @ vh[:, lacking:]
    expected = np.linalg.det(u @ vh).conj()[:, None, None] * (u[..., :1] @ vh[:, :1])
    found = sd.grad(lambda a: la.det(a).real.sum())(sd.asarray(a))
    assert_close(found, expected * (lacking == 1))


@pytest.mark.parametrize("size", [1e-200, 1e-160, 1e200])
def test_det_out_of_range_has_a_gradient(size):
    assert_close(sd.grad(la.det)(sd.eye(2) * size) / size, sd.eye(2))


def test_a_bad_matrix_spoils_only_its_own_gradient():
    for f, bad in ((la.det, sd.nan), (lambda a: la.slogdet(a)[1], 0)):
        gradient = sd.grad(lambda a, f=f: f(a).sum())(sd.stack([sd.eye(2), sd.full((2, 2), bad)]))
        assert_close(gradient[0], sd.eye(2))
        assert sd.isnan(gradient[1]).all()


@pytest.mark.parametrize(
    "factor",
    [
        la.cholesky,
        lambda a: la.cholesky(a, upper=True),
        lambda a: la.qr(a).R,
        lambda a: la.qr(a[:2], "r"),
        lambda a: la.qr(a[:, :2], "complete").R,
    ],
)
def test_the_zeros_of_a_triangular_factor_pass_on_no_nan(factor):
    a = sd.asarray([[4.0, 1, 2], [1, 3, 1], [2, 1, 5]])
    found = sd.grad(lambda a: sd.log(factor(a) ** 2).trace())(a)
    assert_close(found, sd.grad(lambda a: sd.log(factor(a).diagonal() ** 2).sum())(a))


def test_repeated_values_do_no_harm_while_their_vectors_are_unused():
    for f in (lambda a: la.eigh(a)[0], la.eigvalsh, lambda a: la.svd(a)[1], la.svdvals):
        for mode in (sd.jacrev, sd.jacfwd):
            assert_close(mode(lambda a, f=f: f(a).sum())(sd.eye(3)), sd.eye(3))
    a = sd.diag(sd.asarray([0.0, 0, 2]))
    by_eigh = sd.grad(lambda a: la.eigh(a)[1][0, 2] * la.eigh(a)[1][2, 2])(a)
    by_svd = sd.grad(lambda a: la.svd(a)[0][0, 0] * la.svd(a)[0][2, 0])(a)
    assert_close(by_eigh, [[0, 0, 0], [0, 0, 0], [0.5, 0, 0]])
    assert_close(by_svd.T, by_eigh)
    assert not sd.isfinite(sd.grad(lambda a: la.eigh(a)[1].sum())(a)).all()


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize("shape", [(5, 4), (4, 5)])
def test_pinv_at_a_constant_low_rank(dtype, shape):
    rng = np.random.default_rng(0)
    left, right = (sd.asarray(general(rng, s, dtype)) for s in ((shape[0], 2), (2, shape[1])))
    weights = sd.asarray(sample(rng, shape[::-1], dtype))

    def of_product(x, y):
        return (la.pinv(x @ y, rtol=1e-9) * weights).real.sum()

    def of_factors(x, y):
        return (la.pinv(y) @ la.pinv(x) * weights).real.sum()

    for ours, expected in zip(
        *(sd.grad(f, (0, 1))(left, right) for f in (of_product, of_factors)), strict=True
    ):
        assert_close(ours, expected)


def test_pinv_at_the_identity():
    assert_close(
        sd.hessian(lambda a: la.pinv(a)[0, 1])(sd.eye(2)),
        sd.hessian(lambda a: la.inv(a)[0, 1])(sd.eye(2)),
    )


def test_what_is_arbitrary_has_no_derivative():
    rng = np.random.default_rng(0)
    tall, square = sd.asarray(general(rng, (4, 2), "f8")), sd.asarray(general(rng, (3, 3), "c16"))
    for f in (la.svd, lambda a: la.qr(a, "complete")):
        with pytest.raises(RuntimeError, match="complete a basis"):
            sd.grad(lambda a, f=f: f(a)[0].sum())(tall)
        tangent = sd.jvp(lambda a, f=f: f(a)[0], (tall,), (tall,))[1]
        assert sd.isnan(tangent).tolist() == [[False, False, True, True]] * 4
    for f in (lambda a: la.eigh(a)[1], lambda a: la.svd(a)[0]):
        with pytest.raises(RuntimeError, match="phase"):
            sd.grad(lambda a, f=f: f(a).imag.sum())(square)
    with pytest.raises(NotImplementedError, match="raw"):
        sd.grad(lambda a: la.qr(a, "raw")[0].sum())(tall)


def test_sixteen_bits():
    assert sd.grad(la.norm)(sd.full(4, 40000, sd.float16)).tolist() == [0.5] * 4
    a = sd.asarray([[4, 0], [0, 1]], sd.float16, requires_grad=True)
    (la.cholesky(a).sum() + la.norm(a[0]) + la.det(a)).backward()
    assert (a.grad.dtype, a.grad.tolist()) == (sd.float16, [[2.25, 0], [0.5, 4.5]])


@pytest.mark.reference
def test_complex_gradients_are_pytorchs():
    import torch

    def loss(xp, a):
        square = a @ a.mT.conj()
        u, s, vh = xp.linalg.svd(a, full_matrices=False)
        w, v = xp.linalg.eigh(square)
        sign, logarithm = xp.linalg.slogdet(a[:, :3])
        terms = [
            xp.linalg.cholesky(square),
            *xp.linalg.qr(a),
            u @ vh,
            s,
            w,
            abs(v),
            sign,
            logarithm,
        ]
        terms += [xp.linalg.pinv(a), xp.linalg.det(a[:, 1:]), xp.linalg.solve(a[:, :3], a)]
        return sum(((term + 0.5j) ** 3).real.sum() for term in terms)

    a = general(np.random.default_rng(0), (3, 4), "c16")
    theirs = torch.tensor(a, requires_grad=True)
    loss(torch, theirs).backward()
    assert_close(sd.grad(lambda a: loss(sd, a))(sd.asarray(a)), theirs.grad.numpy())


@pytest.mark.parametrize("mode", [sd.jacrev, sd.jacfwd])
@pytest.mark.parametrize("scale", [1e-20, 1e25])
@pytest.mark.parametrize("wide", [False, True])
def test_least_squares_far_from_unit_scale(wide, scale, mode):
    a, b = sd.asarray([[1, 0], [1, 1], [1, 2]], sd.float32), sd.asarray([1, 2, 4], sd.float32)
    a, b = (a.T, b[1:]) if wide else (a, b)
    expected = mode(lambda a: la.lstsq(a, b)[0])(a)
    found = mode(lambda a: la.lstsq(a * scale, b * scale)[0])(a)
    np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-5)
