"""Softmax, cross entropy and the norms of rows: edge values, errors, and PyTorch as a reference."""

import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from strida import nn
from support.arrays import assert_matches, bits, sample
from support.machine import ISAS, using_isa, using_threads
from support.pytorch import assert_agrees
from support.views import KINDS, Guarded
from table import nn_rows as reference

INF = math.inf


def padded_with(values, filler, length, dtype="f4"):
    return np.array([*values, *[filler] * (length - len(values))], dtype)


def in_both_directions(row):
    """Equal rows along the last axis, and along the first."""
    rows = np.tile(row, (9, 1))
    return [(sd.array(rows), 1), (sd.array(rows.T.copy()), 0)]


def first_row(y, axis):
    return (y if axis else y.T)[0]


def gradients(f, *arrays):
    """For a cotangent that depends on the result's shape alone."""
    y, pullback = sd.vjp(f, *arrays)
    return pullback(sd.array(sample(np.random.default_rng(0), y.shape, "f2")).astype(y.dtype))


@pytest.mark.parametrize("length", [3, 50, 5000])
def test_logits_of_minus_infinity_have_no_share(length, isa):
    for x, axis in in_both_directions(padded_with([-INF, 1e30, 1e30], -INF, length)):
        shares = padded_with([0, 0.5, 0.5], 0, length)
        assert_matches(first_row(nn.softmax(x, axis), axis), shares)
        logs = padded_with([-INF, -math.log(2), -math.log(2)], -INF, length)
        assert_matches(first_row(nn.log_softmax(x, axis), axis), logs, ulp=1)
        for f in (nn.softmax, nn.log_softmax):
            assert sd.isfinite(gradients(lambda x, f=f, axis=axis: f(x, axis), x)[0]).all()


@pytest.mark.parametrize("row", [[-INF] * 40, [0] * 39 + [INF], [math.nan] + [0] * 39])
def test_a_row_without_a_distribution_is_nan_and_spares_the_others(row, isa):
    x = np.zeros((9, 40), "f4")
    x[4] = row
    expected = np.repeat(np.arange(9)[:, None] == 4, 40, 1)
    for f in (nn.softmax, nn.log_softmax):
        assert_matches(sd.isnan(f(x)), expected)
        assert_matches(sd.isnan(f(x.T.copy(), 0)), expected.T)
    assert_matches(sd.isnan(nn.cross_entropy(x, [0] * 9, reduction="none")), expected[:, 0])


@pytest.mark.parametrize(("dtype", "lead"), [("f4", 30), ("f8", 60)])
@pytest.mark.parametrize("length", [2, 50, 40_000])
def test_a_dominant_logit_keeps_its_small_loss_and_gradient(dtype, lead, length, isa):
    x = sd.array(padded_with([lead], 0, length, dtype))
    rest = np.array((length - 1) * math.exp(-lead), dtype)
    assert_matches(nn.log_softmax(x)[0], -rest, ulp=16)
    loss, gradient = sd.value_and_grad(nn.cross_entropy)(x, 0)
    assert_matches(loss, rest, ulp=16)
    assert_matches(gradient[0], -rest, ulp=16)


def test_softmax_reaches_subnormal_numbers(isa):
    assert_matches(nn.softmax(sd.array([0, -95], "float32")), np.array([1, 5.521e-42], "f4"), ulp=1)


def test_a_tensor_without_axes_is_one_row():
    assert (nn.softmax(3.0).item(), nn.log_softmax(sd.array(3.0), 0).item()) == (1, 0)
    assert sd.vmap(nn.softmax)(sd.arange(3.0)).tolist() == [1, 1, 1]
    assert sd.grad(nn.softmax)(sd.array(3.0)).item() == 0


def test_results_keep_the_order_of_axes_in_memory():
    x = sd.ones((2, 5, 6, 8)).permute(0, 3, 1, 2)
    assert nn.softmax(x, 1).strides == nn.layer_norm(x, axis=1).strides == x.strides


def test_variance_does_not_cancel(isa):
    for x, axis in in_both_directions(np.array([30000, 30001, 30002], "f4")):
        found = first_row(nn.layer_norm(x, axis=axis), axis)
        assert_matches(found, np.array([-1.2247356, 0, 1.2247356], "f4"), ulp=2)
    x = (1e6 + np.random.default_rng(0).standard_normal((3, 5001))).astype("f4")
    assert_matches(nn.layer_norm(x), reference.layer_norm(x), ulp=4, scale=2)


@pytest.mark.parametrize("value", [0.1, 12345.678, 3e38])
def test_a_constant_row_gives_the_bias(value, isa):
    x, bias = sd.full((2, 777), value, "float32"), sd.arange(777, dtype="float32")
    assert (nn.layer_norm(x, None, bias) == bias).all()


@pytest.mark.parametrize(("dtype", "size"), [("f4", 2.0**126), ("f4", 2.0**70), ("f8", 2.0**1022)])
@pytest.mark.parametrize("norm", [nn.layer_norm, nn.rms_norm])
def test_squares_do_not_overflow(norm, dtype, size, isa):
    x = sample(np.random.default_rng(0), (10, 40), dtype, 0, 3)
    factors = np.array([1, size] * 5, dtype)[:, None]
    for order in "CF":
        tame, huge = (sd.asarray(np.array(a, order=order)) for a in (x, x * factors))
        assert_matches(norm(huge, eps=0), norm(tame, eps=0).numpy())
        (found,), (expected,) = (gradients(lambda x: norm(x, eps=0), a) for a in (huge, tame))
        assert_matches(found * factors, expected.numpy(), ulp=4, scale=1)


def test_norms_pass_on_nan_and_infinity(isa):
    x = sd.array([[1, INF], [1, math.nan], [1, 3]], "float32")
    assert sd.isnan(nn.layer_norm(x)).tolist() == [[True, True], [True, True], [False, False]]
    assert_matches(nn.rms_norm(x)[:2], np.array([[0, np.nan], [np.nan, np.nan]], "f4"))


def test_long_sums_are_accurate():
    count = 2_000_000
    shares = nn.softmax(sd.arange(count, dtype="float32") % 2)
    assert shares[1].item() == pytest.approx(2 / count / (1 + math.exp(-1)), rel=1e-6)
    x, labels = sd.zeros((count, 2), "float32"), sd.zeros(count, "uint8")
    assert nn.cross_entropy(x, labels).item() == pytest.approx(math.log(2), rel=1e-6)
    found = sd.grad(lambda bias: (nn.layer_norm(x, None, bias) * 0.1).sum())(x[0].copy())
    assert found.tolist() == pytest.approx([count / 10] * 2, rel=1e-6)


def test_parameters_get_zero_gradients_from_no_rows():
    found = gradients(nn.layer_norm, sd.ones((0, 3)), sd.ones(3), sd.ones(3))
    assert [x.tolist() for x in found] == [[], [0] * 3, [0] * 3]


@pytest.mark.parametrize("wanted", [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)])
def test_any_choice_of_gradients(wanted):
    rng = np.random.default_rng(0)
    arrays = [sd.array(sample(rng, shape, "f4")) for shape in ((37, 50), 50, 50)]

    def loss(x, weight, bias):
        return sd.sin(nn.layer_norm(x, weight, bias)).sum()

    every = sd.grad(loss, (0, 1, 2))(*arrays)
    for number, found in zip(wanted, sd.grad(loss, wanted)(*arrays), strict=True):
        assert_matches(found, every[number].numpy())


@pytest.mark.parametrize("row", reference.ROWS, ids=lambda row: row.name)
def test_large_gradients_are_transposed_tangents_with_the_same_bits_everywhere(row):
    for number, case in enumerate(row.large(row.rng())):
        arrays, kind = case.arrays(), KINDS[2 * number % len(KINDS)]
        count = 1 if row.name == "nn.cross_entropy" else len(arrays)
        xs = [Guarded(array, kind).tensor for array in arrays[:count]]

        def f(*xs, case=case, rest=arrays[count:]):
            return row.run(case, lambda _, given=iter([*xs, *rest]): next(given))[0]  # noqa: B008

        found = gradients(f, *xs)
        precise = tuple(x.astype("float64") for x in xs)
        for ours, expected in zip(found, gradients(f, *precise), strict=True):
            scale = abs(expected).max().item()
            assert_matches(ours, expected.astype(ours.dtype).numpy(), ulp=24, scale=scale)
        directions = tuple(sd.randn(x.shape, seed=number) for x in xs)
        tangent = sd.jvp(f, precise, directions)[1]
        forward = (tangent * gradients(lambda y: y, tangent)[0]).sum()
        pairs = zip(gradients(f, *precise), directions, strict=True)
        assert sum((a * b).sum() for a, b in pairs).item() == pytest.approx(forward.item(), 1e-9)
        for isa, threads in zip(sorted(set(ISAS) - {"generic"}), (1, 5), strict=False):
            with using_isa(isa), using_threads(threads):
                assert list(map(bits, gradients(f, *xs))) == list(map(bits, found)), case


def test_results_that_are_written_past_the_caches():
    x = sd.rand((2700, 1001), "float32", seed=0)
    for f in (nn.softmax, nn.layer_norm):
        assert sd.array_equal(f(x), sd.concat([f(x[:1350]), f(x[1350:])]))


def test_cross_entropy_holds_no_copy_of_the_logits():
    x, labels = sd.zeros((64, 20_000), "bfloat16"), sd.zeros(64, "int32")
    nn.cross_entropy(x, labels, label_smoothing=0.1)
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    nn.cross_entropy(x, labels, label_smoothing=0.1)
    assert sd.memory_stats()["peak"] - before < x.nbytes / 16


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_ignored_rows_add_nothing_whatever_they_hold(smoothing, isa):
    def loss(x, labels):
        return nn.cross_entropy(x, labels, label_smoothing=smoothing)

    x = sd.array([[1, 2.0], [math.nan, 0], [-INF, -INF], [-INF, 0]])
    labels = sd.array([1, -100, -100, -100])
    value, gradient = sd.value_and_grad(loss)(x, labels)
    assert value == loss(x[:1], labels[:1])
    assert gradient[1:].tolist() == [[0, 0]] * 3
    assert_matches(sd.jacfwd(loss)(x, labels), gradient.numpy(), ulp=8)
    value, gradient = sd.value_and_grad(loss)(x[1:], labels[1:])
    assert math.isnan(value) and not gradient.any()


def test_a_class_without_probability_may_have_a_logit_of_minus_infinity(isa):
    x = sd.array([[0, 0, -INF]])
    for target in (sd.array([0]), sd.array([[1.0, 0, 0]])):
        value, gradient = sd.value_and_grad(nn.cross_entropy)(x, target)
        assert value.item() == pytest.approx(math.log(2))
        assert gradient.tolist() == [[-0.5, 0.5, 0]]
    assert nn.cross_entropy(x, [2]) == nn.cross_entropy(x, [0], label_smoothing=0.1) == INF


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "loss",
    [
        lambda x: nn.cross_entropy(x, 1),
        lambda x: nn.cross_entropy(x, sd.array([0, 1, 0], x.dtype)),
        lambda x: -nn.log_softmax(x)[1],
    ],
    ids=["label", "probabilities", "log_softmax"],
)
def test_the_gradient_of_a_confident_prediction_does_not_cancel(loss, dtype, isa):
    x = sd.array([0, 28, -1], dtype)
    others = np.exp([-28.0, -29.0]) / (1 + math.exp(-28) + math.exp(-29))
    expected = np.array([others[0], -others.sum(), others[1]], dtype)
    for gradient in (
        sd.grad(loss)(x),
        sd.jacfwd(loss)(x),
        sd.jacrev(loss)(x),
        sd.vmap(sd.grad(loss))(x[None])[0],
        sd.grad(lambda x: sd.vmap(loss)(x).sum())(x[None])[0],
    ):
        assert_matches(gradient, expected, ulp=64)  # the logs near -28 are rounded


def test_cross_entropy_of_no_classes():
    assert nn.cross_entropy(sd.ones((2, 0)), sd.ones((2, 0)), reduction="none").tolist() == [0, 0]
    with pytest.raises(IndexError, match="label 0 is out of bounds for 0 classes"):
        nn.cross_entropy(sd.ones((2, 0)), [0, 0])


def test_the_older_arguments_give_the_reduction():
    x, labels = sd.zeros((2, 4)), [1, 2]
    assert nn.cross_entropy(x, labels, None, False).item() == pytest.approx(2 * math.log(4))
    assert nn.cross_entropy(x, labels, reduce=False).shape == (2,)


@pytest.mark.parametrize(
    ("label", "dtype"), [(3, "int64"), (-1, "int8"), (156, "uint8"), (2**64 - 100, "uint64")]
)
def test_a_label_out_of_range_is_named(label, dtype):
    x, labels = sd.zeros((700, 3)), sd.array([0] * 699 + [label], dtype)
    message = f"^cross_entropy: label {label} is out of bounds for 3 classes"
    for f in (nn.cross_entropy, sd.grad(nn.cross_entropy), sd.vmap(nn.cross_entropy)):
        with pytest.raises(IndexError, match=message):
            f(x, labels)


X = sd.ones((2, 3))


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "error", "message"),
    [
        ("softmax", (X, 2), {}, sd.AxisError, "axis 2"),
        ("softmax", (X, True), {}, TypeError, "True"),
        ("log_softmax", (X, (0, 1)), {}, TypeError, r"\(0, 1\)"),
        ("log_softmax", (X * 1j,), {}, TypeError, "complex128"),
        ("layer_norm", (X, X), {}, ValueError, r"weight has shape \(2, 3\).*\(3,\)"),
        ("layer_norm", (X, None, X[0]), {"axis": 0}, ValueError, r"bias has shape \(3,\).*\(2,\)"),
        ("layer_norm", (X,), {"axis": (1, -1)}, ValueError, "repeated axis"),
        ("layer_norm", (X,), {"eps": -1}, ValueError, "-1"),
        ("rms_norm", (X,), {"eps": "small"}, TypeError, "small"),
        ("rms_norm", (1.0,), {}, sd.AxisError, "axis -1"),
        ("cross_entropy", (1.0, 0), {}, ValueError, "axis of classes"),
        ("cross_entropy", (X, [0, 0, 0]), {}, ValueError, r"\(2,\).*\(2, 3\), not \(3,\)"),
        ("cross_entropy", (X, [0.0, 1.0]), {}, TypeError, "integers, not float64"),
        ("cross_entropy", (X, X > 0), {}, TypeError, "floating, not bool"),
        ("cross_entropy", (X, X), {"ignore_index": 0}, ValueError, "ignore_index=0"),
        ("cross_entropy", (X, [0, 0], [1.0, 1.0]), {}, ValueError, r"\(2,\).*3 classes"),
        ("cross_entropy", (X, X), {"reduction": "max"}, ValueError, "'max'"),
        ("cross_entropy", (X, X), {"label_smoothing": 1.5}, ValueError, "1.5"),
    ],
)
def test_errors(name, args, kwargs, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(nn, name)(*args, **kwargs)


DTYPES = st.sampled_from(["f2", "f4", "f8"])
SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
SIZES = st.integers(1, 9) | st.integers(10, 70) | st.sampled_from([300, 2500, 40_000])
SHAPES = st.lists(SIZES, min_size=1, max_size=4).filter(lambda shape: math.prod(shape) < 200_000)
drawn = settings(max_examples=40)


def in_any_order(data, ndim):
    """A function that lays a tensor out in a drawn order of axes."""
    order = data.draw(st.permutations(range(ndim)))
    return lambda x: x.permute(order).contiguous().permute(np.argsort(order).tolist())


@pytest.mark.reference
@drawn
@given(st.sampled_from(["softmax", "log_softmax"]), SHAPES, DTYPES, SEEDS, st.data())
def test_softmax_agrees_with_pytorch(name, shape, dtype, rng, data):
    import torch

    axis, laid = data.draw(st.integers(-len(shape), len(shape) - 1)), in_any_order(data, len(shape))
    assert_agrees(
        lambda x: getattr(nn, name)(laid(x), axis),
        lambda x: getattr(torch, name)(x, axis),
        sample(rng, shape, dtype),
    )


@pytest.mark.reference
@drawn
@given(st.sampled_from(["layer_norm", "rms_norm"]), SHAPES, DTYPES, SEEDS, st.data())
def test_norms_agree_with_pytorch(name, shape, dtype, rng, data):
    import torch

    axes = tuple(sorted(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))))
    last, row = tuple(range(-len(axes), 0)), [shape[axis] for axis in axes]
    count, eps = data.draw(st.integers(0, 1 + (name == "layer_norm"))), rng.uniform(0.01, 1)
    laid, theirs = in_any_order(data, len(shape)), getattr(torch.nn.functional, name)
    assert_agrees(
        lambda x, *rest: getattr(nn, name)(laid(x), *rest, axis=axes, eps=eps),
        lambda x, *rest: theirs(x.movedim(axes, last), row, *rest, eps=eps).movedim(last, axes),
        sample(rng, shape, dtype),
        *[sample(rng, row, dtype) for _ in range(count)],
    )


@pytest.mark.reference
@drawn
@given(SHAPES, st.sampled_from(["f4", "f8"]), SEEDS, st.data())
def test_cross_entropy_agrees_with_pytorch(shape, dtype, rng, data):
    import torch

    axis, laid = min(len(shape) - 1, 1), in_any_order(data, len(shape))
    options = {
        "reduction": data.draw(st.sampled_from(["none", "sum", "mean"])),
        "label_smoothing": data.draw(st.sampled_from([0, 0.2, 1])),
    }
    weight = sample(rng, shape[axis], dtype, 0.5, 2) if data.draw(st.booleans()) else None
    if data.draw(st.booleans()):
        target = sample(rng, shape, dtype, 0, 1)
    else:
        target = sample(rng, shape[:axis] + shape[axis + 1 :], "i8", 0, shape[axis] - 1)
        if target.size > 1 and np.ptp(target):
            options["ignore_index"] = data.draw(st.sampled_from([-100, int(target.flat[0])]))
    their_weight = None if weight is None else torch.tensor(weight.astype("f8"))
    detaches = data.draw(st.booleans())

    def ours(x, target):
        return nn.cross_entropy(laid(x), target.detach() if detaches else target, weight, **options)

    def theirs(x, target):
        target = target.detach() if detaches else target
        return torch.nn.functional.cross_entropy(x, target, their_weight, **options)

    assert_agrees(ours, theirs, sample(rng, shape, dtype), target)
