import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida import nn
from support.arrays import bits
from support.machine import ISAS, using_isa, using_threads
from support.pytorch import assert_agrees
from support.views import KINDS, WRITABLE, Guarded

RNG = np.random.default_rng(0)


def normalized(x):
    """Both norms of the elements of `x` as one channel."""
    column = x.reshape(-1, 1)
    yield nn.batch_norm(column, None, None, training=True).ravel()
    yield nn.batch_norm(column, sd.zeros(1), sd.ones(1), training=True).ravel()
    yield nn.group_norm(column.T, 1).ravel()
    yield sd.vmap(lambda x: nn.batch_norm(x, None, None, training=True))(column[None]).ravel()


def test_a_mean_that_float32_cannot_hold(isa):
    for y in normalized(sd.asarray([2**24, 2**24 + 2], sd.float32)):
        np.testing.assert_allclose(y, [-1, 1], rtol=1e-5)


def test_variance_does_not_cancel(isa):
    for y in normalized(sd.array([30000, 30001, 30002], sd.float32)):
        np.testing.assert_allclose(y, [-1.224736, 0, 1.224736], atol=1e-6)


@pytest.mark.parametrize(
    "x",
    [
        (30000 + RNG.standard_normal(1001) / 50).astype("f4"),  # the mean falls between floats
        (1e30 * RNG.standard_normal(1001)).astype("f4"),  # squares overflow float32
        np.r_[1e6, RNG.standard_normal(200_000)],  # the first element is a poor pivot
    ],
    ids=["offset", "huge", "outlier"],
)
def test_awkward_data_keeps_its_accuracy(x):
    wide = x.astype(np.longdouble)
    expected = ((wide - wide.mean()) / np.sqrt(wide.var() + 1e-5)).astype("f8")
    for y in list(normalized(sd.array(x)))[:3]:
        np.testing.assert_allclose(y, expected, *[16 * np.finfo(x.dtype).eps] * 2)


@pytest.mark.parametrize("kind", ["dense", "fortran", "stepped"])
@pytest.mark.parametrize("shape", [(5, 4), (3, 4, 2500), (40, 1200)])
@pytest.mark.parametrize("power", [511, 700, 1021])
def test_float64_whose_squares_overflow(power, shape, kind, isa):
    """Without eps a norm ignores the scale, and a power of two changes no digit."""
    x, g = RNG.uniform(-4, 4, (2, *shape))
    channels, eps = shape[1], 1e-300
    weight = RNG.uniform(1, 2, channels)
    scale = np.repeat([2.0**power, 1], channels // 2).reshape(-1, *[1] * (len(shape) - 2))
    mean, var = sd.zeros(channels), sd.ones(channels)
    for norm in (
        lambda x, w: nn.group_norm(x, 2, w, eps=eps),
        lambda x, w: nn.batch_norm(x, None, None, w, training=True, eps=eps),
        lambda x, w: nn.batch_norm(x, mean, var, w, training=True, momentum=0.5, eps=eps),
    ):
        found = []
        for factor in (1, scale):
            mean[...] = 0
            y, pullback = sd.vjp(norm, Guarded(x * factor, kind).tensor, sd.array(weight))
            dx, dw = pullback(sd.array(g))
            found.append((y.numpy(), dx.numpy() * factor, dw.numpy()))
        for usual, huge in zip(*found, strict=True):
            np.testing.assert_allclose(huge, usual, 1e-11, 1e-11)
    axes = (0, *range(2, x.ndim))
    np.testing.assert_allclose(mean.numpy() / scale.ravel(), x.mean(axes) / 2, atol=1e-14)


@pytest.mark.parametrize("dtype", [sd.float32, sd.float64, sd.float16, sd.bfloat16])
def test_nan_and_inf_stay_in_their_channel_or_group(dtype, isa):
    x = sd.randn((3, 4, 19), seed=0).astype(dtype)
    x[0, 0, 0], x[1, 3, 18] = sd.inf, sd.nan
    mean, var = sd.zeros(4), sd.ones(4)
    spoiled = sd.isnan(nn.batch_norm(x, mean, var, training=True))
    assert spoiled.sum((0, 2)).tolist() == [57, 0, 0, 57]
    assert mean[0] == sd.inf and sd.isnan(var).tolist() == [True, False, False, True]
    spoiled = sd.isnan(nn.group_norm(x, 2)).reshape(3, 2, -1)
    assert spoiled.sum(2).tolist() == [[38, 0], [0, 38], [0, 0]]

    def infer(x):
        return nn.batch_norm(x, sd.zeros(4), sd.ones(4), eps=0)

    assert bits(infer(x)) == bits(x)
    assert (sd.grad(lambda x: infer(x).sum())(x) == 1).all()


@pytest.mark.parametrize("kind", WRITABLE)
@pytest.mark.parametrize("momentum", [0.25, sd.float32(0.25), np.float64(0.25)])
def test_running_statistics_move_in_place(kind, momentum):
    x = RNG.standard_normal((5, 300, 3))
    mean, var = (Guarded(np.full(300, value, "f4"), kind) for value in (2, 3))
    nn.batch_norm(x, mean.tensor, var.tensor, training=True, momentum=momentum)
    np.testing.assert_allclose(mean.array, 1.5 + x.mean((0, 2)) / 4, 1e-7)
    np.testing.assert_allclose(var.array, 2.25 + x.var((0, 2), ddof=1) / 4, 1e-7)
    mean.assert_guards_intact()
    var.assert_guards_intact()


def test_an_empty_batch_leaves_the_statistics_and_has_zero_gradients():
    mean, var, weight = sd.full(3, 2.0), sd.ones(3), sd.ones(3, requires_grad=True)
    nn.batch_norm(sd.zeros((0, 3)), mean, var, weight, training=True).sum().backward()
    assert (mean.tolist(), var.tolist(), weight.grad.tolist()) == ([2] * 3, [1] * 3, [0] * 3)


def backward(f, x):
    f(x.detach().requires_grad_()).backward()


@pytest.mark.parametrize(
    "transform",
    [
        backward,
        lambda f, x: backward(sd.remat(f), x),
        lambda f, x: sd.grad(f)(x),
        lambda f, x: sd.jvp(f, (x,), (x,)),
        lambda f, x: sd.hessian(f)(x),
    ],
)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_no_derivative_follows_or_repeats_the_update(transform, requires_grad):
    x = sd.array([[1.0], [3.0]])
    mean, var = (sd.zeros(1, requires_grad=requires_grad) for _ in range(2))
    transform(lambda x: (nn.batch_norm(x, mean, var, None, None, True, 0.5) ** 3).sum(), x)
    assert (mean.tolist(), var.tolist()) == ([1], [1])
    assert mean.requires_grad == requires_grad and mean.grad is None


def test_inference_keeps_the_statistics_that_it_used():
    x, mean, var = sd.ones((2, 1), requires_grad=True), sd.zeros(1), sd.full(1, 4.0)
    y = nn.batch_norm(x, mean, var, eps=0)
    nn.batch_norm(x, mean, var, training=True)
    y.sum().backward()
    assert x.grad.tolist() == [[0.5], [0.5]]


@pytest.mark.parametrize("argnums", [(0, 1), (1,)])
def test_the_gradient_of_statistics_that_the_inputs_dtype_cannot_hold(argnums):
    x, mean, var = sd.full((2, 1), 1000, sd.float16), sd.zeros(1), sd.full(1, 1e6, sd.float32)
    *_, found = sd.grad(lambda x, var: nn.batch_norm(x, mean, var).sum(), argnums)(x, var)
    assert found.dtype is sd.float32 and found.item() == pytest.approx(-1e-6, rel=1e-5)


def test_vmap_updates_mapped_statistics_and_refuses_shared_ones():
    def train(x, mean, var, momentum=0.5):
        return nn.batch_norm(x, mean, var, training=True, momentum=momentum)

    x, means, variances = sd.randn((3, 5, 2), seed=0), sd.zeros((3, 2)), sd.zeros((3, 2))
    sd.vmap(train)(x, means, variances)
    np.testing.assert_allclose(means, x.mean(1) / 2)
    np.testing.assert_allclose(variances, x.var(1, ddof=1) / 2)
    before, shared = means.tolist(), sd.ones(2)
    with pytest.raises(RuntimeError, match=r"batch_norm: under vmap .* shared running_var"):
        sd.vmap(train, (0, 0, None))(x, means, shared)
    with pytest.raises(RuntimeError, match="shared running_mean"):
        sd.vmap(lambda m: train(x[0], shared, shared, m))(sd.ones(3))
    assert (means.tolist(), shared.tolist()) == (before, [1, 1])


def test_training_on_the_meta_device():
    x, mean, var = (sd.empty(shape, device="meta") for shape in ((4, 3, 5), 3, 3))
    assert nn.batch_norm(x, mean, var, training=True).device == "meta"


def channels_last(x):
    return sd.moveaxis(sd.moveaxis(x, 1, -1).copy(), -1, 1)


NORMS = {
    "inference": lambda x, w, b: nn.batch_norm(x, b.detach(), abs(w.detach()), w, b),
    "training": lambda x, w, b: nn.batch_norm(x, None, None, w, b, training=True),
    "groups": lambda x, w, b: nn.group_norm(x, 3, w, b),
}


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("shape", [(7, 90, 7, 7), (2, 3, 71, 70), (41, 1035), (1001, 6, 3)])
def test_gradients_on_any_view_with_the_same_bits(norm, shape):
    x, g = (RNG.standard_normal(shape, "f4") for _ in range(2))
    w, b = (sd.rand(shape[1], sd.float32, 0.5, 2, seed=seed) for seed in range(2))

    def gradients(x, g):
        return sd.vjp(NORMS[norm], x, w.astype(x.dtype), b.astype(x.dtype))[1](g)

    expected = gradients(sd.array(x, sd.float64), sd.array(g, sd.float64))
    pairs = [(Guarded(x, a).tensor, Guarded(g, KINDS[i // 2]).tensor) for i, a in enumerate(KINDS)]
    pairs.append((channels_last(sd.array(x)), channels_last(sd.array(g))))
    for pair in pairs:
        seen = {}
        for isa, threads in zip(ISAS * 2, (1, 2, 5, 3, 1, 2), strict=False):
            with using_isa(isa), using_threads(threads):
                found = gradients(*pair)
            assert seen.setdefault(isa == "generic", [*map(bits, found)]) == [*map(bits, found)]
        for ours, precise in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, precise, 0, 1e-6 * float(abs(precise).max()))


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("dtype", [sd.float16, sd.bfloat16])
def test_16_bit_floats_round_once(norm, dtype, isa):
    x, g = (sd.randn((5, 21, 37), seed=seed).astype(dtype) for seed in range(2))
    w, b = (sd.rand(21, None, 0.5, 2, seed=seed).astype(dtype) for seed in range(2))
    for arrange in (sd.asarray, channels_last):
        narrow = [arrange(x), w, b, arrange(g)]
        found = []
        for *operands, cotangent in (narrow, [a.astype(sd.float32) for a in narrow]):
            y, pullback = sd.vjp(NORMS[norm], *operands)
            found.append([y, pullback(cotangent)[0]])
        for ours, wide in zip(*found, strict=True):
            np.testing.assert_allclose(ours.astype(sd.float32), wide, sd.finfo(dtype).eps / 2, 1e-6)


@pytest.mark.parametrize("norm", ["training", "groups"])
def test_channels_stay_last_and_have_second_derivatives(norm):
    x, w, b = sd.randn((2, 6, 2, 3), seed=0), sd.randn(6, seed=1), sd.randn(6, seed=2)

    def curvature(x):
        first = sd.grad(lambda *xs: (NORMS[norm](*xs) ** 3).sum(), (0, 1))
        return sd.grad(lambda x: sum((part**2).sum() for part in first(x, w, b)))(x)

    assert NORMS[norm](channels_last(x), w, b).strides == channels_last(x).strides
    np.testing.assert_allclose(curvature(channels_last(x)), curvature(x), 1e-9, 1e-9)


X, THREE, FOUR = sd.ones((2, 3, 5)), sd.ones(3), sd.ones(4)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input": THREE}, ValueError, r"shape \(N, C, ...\), not \(3,\)"),
        ({"input": X[:1, :, :1]}, ValueError, r"more than 1 value per channel.*\(1, 3, 1\)"),
        ({"input": X + 1j}, TypeError, "complex128"),
        ({"weight": FOUR}, ValueError, r"weight has shape \(4,\).*3 channels"),
        ({"bias": THREE[None]}, ValueError, r"bias has shape \(1, 3\)"),
        ({"running_var": FOUR}, ValueError, r"running_var has shape \(4,\).*3 channels"),
        ({"running_var": FOUR, "training": False}, ValueError, r"running_var has shape \(4,\)"),
        ({"running_var": None}, ValueError, "both"),
        ({"running_var": None, "training": False}, ValueError, "needed unless training"),
        ({"running_var": [1.0] * 3}, TypeError, "must be a tensor"),
        ({"running_var": sd.ones(3, sd.int32)}, TypeError, "int32"),
        ({"running_var": sd.ones(1).expand(3)}, ValueError, "read-only"),
        ({"running_var": THREE.to_device("meta")}, ValueError, "meta"),
        ({"momentum": None}, TypeError, "momentum"),
        ({"momentum": THREE}, ValueError, r"momentum.*\(3,\)"),
        ({"eps": 0}, ValueError, "eps must be positive"),
        ({"eps": -1.0, "training": False}, ValueError, "eps.*-1.0"),
        ({"eps": "small"}, TypeError, "eps"),
    ],
)
def test_a_bad_batch_norm_changes_nothing(arguments, error, message):
    mean, var = sd.zeros(3), sd.ones(3)
    good = {"input": X, "running_mean": mean, "running_var": var, "training": True}
    with pytest.raises(error, match=f"^batch_norm: .*{message}"):
        nn.batch_norm(**good | arguments)
    assert (mean.tolist(), var.tolist()) == ([0] * 3, [1] * 3)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X, 2), ValueError, "3 channels .* 2 groups"),
        ((X, 0), ValueError, "num_groups .* not 0"),
        ((X, 1.5), TypeError, "num_groups"),
        ((THREE, 1), ValueError, r"not \(3,\)"),
        ((X, 3, FOUR), ValueError, r"weight has shape \(4,\).*3 channels"),
        ((X, 3, None, None, float("nan")), ValueError, "eps"),
    ],
)
def test_a_bad_group_norm(arguments, error, message):
    with pytest.raises(error, match=f"^group_norm: .*{message}"):
        nn.group_norm(*arguments)


@st.composite
def problems(draw):
    """The input, weight and bias, a number of groups, and whether the channels lie last."""
    groups, size = draw(st.integers(1, 6)), draw(st.integers(1, 7))
    spatial = draw(st.lists(st.integers(1, 9), max_size=3))
    shape = (draw(st.integers(3, 9)), groups * size, *spatial)
    rng, dtype = (
        np.random.default_rng(draw(st.integers(0, 99))),
        draw(st.sampled_from(["f4", "f8"])),
    )
    arrays = [rng.normal(1, 2, s).astype(dtype) for s in (shape, shape[1], shape[1])]
    return arrays, groups, channels_last if draw(st.booleans()) else sd.asarray


@pytest.mark.reference
@settings(deadline=None)
@given(problems(), st.booleans(), st.floats(0, 1))
def test_batch_norm_agrees_with_pytorch(problem, training, momentum):
    import torch

    (x, w, b), _, arrange = problem
    start = [b.astype("f8"), w.astype("f8") ** 2 + 0.5]
    ours, theirs = [sd.array(a) for a in start], [torch.tensor(a) for a in start]
    rest, batch_norm = (training, momentum, 1e-2), torch.nn.functional.batch_norm
    assert_agrees(
        lambda x, w, b: [nn.batch_norm(arrange(x), *ours, w, b, *rest), *ours],
        lambda x, w, b: [batch_norm(x, *theirs, w, b, *rest), *theirs],
        *(x, w, b),
    )


@pytest.mark.reference
@settings(deadline=None)
@given(problems())
def test_group_norm_agrees_with_pytorch(problem):
    import torch

    arrays, groups, arrange = problem
    assert_agrees(
        lambda x, w, b: nn.group_norm(arrange(x), groups, w, b, 1e-2),
        lambda x, w, b: torch.nn.functional.group_norm(x, groups, w, b, 1e-2),
        *arrays,
    )
