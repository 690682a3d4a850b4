import copy

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from safetensors.numpy import save_file

import strida as sd
from strida.optim import SGD, Adam, AdamW, clip_grad_norm
from support.arrays import COMPLEX, FLOATS, HALVES, assert_matches, bits, sample
from support.machine import ISAS, using_isa, using_threads
from support.views import KINDS, WRITABLE, Guarded

INF = float("inf")
SHAPES = [(), (0, 3), (5,), (3, 2, 7), (41, 53)]
CONFIGURATIONS = [
    (SGD, {"lr": 0.1}),
    (SGD, {"lr": 0.1, "weight_decay": 0.1, "maximize": True}),
    (SGD, {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    (SGD, {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
    (Adam, {"lr": 0.1}),
    (Adam, {"lr": 0.1, "betas": (0.5, 0.6), "eps": 0.01, "weight_decay": 0.1, "amsgrad": True}),
    (AdamW, {"lr": 0.1, "weight_decay": 0.2, "maximize": True}),
]
each_configuration = pytest.mark.parametrize(("kind", "options"), CONFIGURATIONS)


def leaves(dtype="f4", shapes=SHAPES):
    rng = np.random.default_rng(0)
    return [sd.array(sample(rng, shape, dtype), requires_grad=True) for shape in shapes]


def gradient_at(step, number, like):
    """Every fourth is missing."""
    rng = np.random.default_rng([step, number])
    return None if (step + number) % 4 == 3 else sample(rng, like.shape, like.dtype)


def train(optimizer, parameters, steps, convert=sd.array):
    for step in steps:
        for number, parameter in enumerate(parameters):
            g = gradient_at(step, number, parameter.detach().numpy())
            parameter.grad = None if g is None else convert(g)
        optimizer.step()
    return [bits(parameter.detach()) for parameter in parameters]


def by_formula(kind, x, gradients, lr, weight_decay=0, maximize=False, **options):
    mean = square = greatest = 0
    momentum, (first, second) = options.get("momentum", 0), options.get("betas", (0.9, 0.999))
    for step, gradient in enumerate(gradients, 1):
        g = (-gradient if maximize else gradient) + (0 if kind is AdamW else weight_decay * x)
        if kind is SGD:
            mean = g if step == 1 else momentum * mean + (1 - options.get("dampening", 0)) * g
            x = x - lr * (g + momentum * mean if options.get("nesterov") else mean)
            continue
        mean, square = first * mean + (1 - first) * g, second * square + (1 - second) * g * g
        greatest = np.maximum(greatest, square) if options.get("amsgrad") else square
        below = np.sqrt(greatest / (1 - second**step)) + options.get("eps", 1e-8)
        x = x * (1 - lr * weight_decay * (kind is AdamW)) - lr * mean / (1 - first**step) / below
    return x


@each_configuration
@pytest.mark.parametrize("dtype", FLOATS + COMPLEX, ids=str)
def test_steps_follow_the_formulas(kind, options, dtype, isa):
    def parts(x):
        return np.stack([x.real, x.imag]).astype(float) if dtype in COMPLEX else x.astype(float)

    parameters = leaves(dtype)
    train(kind(iter(parameters), **options), parameters, range(5))
    for number, (found, start) in enumerate(zip(parameters, leaves(dtype), strict=True)):
        start = start.detach().numpy()
        gradients = [gradient_at(step, number, start) for step in range(5)]
        given = [parts(g) for g in gradients if g is not None]
        expected = by_formula(kind, parts(start), given, **options)
        tolerance = 32 * float(sd.finfo(dtype).eps) / (3 if dtype in HALVES else 1)
        np.testing.assert_allclose(parts(found.detach().numpy()), expected, 0, tolerance)


@each_configuration
def test_same_bits_on_any_view_thread_count_and_instruction_set_with_fma(kind, options):
    start = sample(np.random.default_rng(0), (7, 50, 61), "f4")
    seen = {}
    for number, view in enumerate(2 * WRITABLE):
        isa, guarded = ISAS[number % len(ISAS)], Guarded(start, view)
        parameters = [guarded.tensor.requires_grad_()]

        def as_view(g, number=number):
            return Guarded(g, KINDS[number % len(KINDS)]).tensor

        with using_isa(isa), using_threads(1 + number % 4):
            found = train(kind(parameters, **options), parameters, range(2), as_view)
        assert seen.setdefault(isa == "generic", found) == found, (isa, view)
        guarded.assert_guards_intact()


@each_configuration
@pytest.mark.parametrize("stop", [0, 3])
def test_resuming_from_a_file_gives_the_same_bits(kind, options, stop, tmp_path):
    parameters = leaves()
    optimizer = kind(parameters, **options)
    train(optimizer, parameters, range(stop))
    optimizer.lr /= 2
    state, resumed = optimizer.state_dict(), copy.deepcopy(parameters)
    expected = train(optimizer, parameters, range(stop, 7))
    save_file({key: x.numpy() for key, x in state.items()}, tmp_path / "state.safetensors")
    shaping = {key: options[key] for key in ("momentum", "amsgrad") if key in options}
    other = kind(resumed, **shaping)
    other.load_state_dict(sd.load(tmp_path / "state.safetensors"))
    assert other.lr == 0.05
    assert train(other, resumed, range(stop, 7)) == expected


def test_a_deep_copy_goes_on_by_itself():
    parameters = leaves()
    optimizer = Adam(parameters, 0.1)
    train(optimizer, parameters, range(2))
    other, others = copy.deepcopy((optimizer, parameters))
    other.lr = optimizer.lr = 0.3
    assert train(other, others, range(2, 5)) == train(optimizer, parameters, range(2, 5))


def test_the_entries_of_a_state_dict():
    parameters = leaves("f2", [(2, 3), (4,)])
    optimizer = Adam(parameters, amsgrad=True)
    train(optimizer, parameters, range(3))
    state = optimizer.state_dict()
    assert state["param_groups.0.betas"].tolist() == [0.9, 0.999]
    assert (state["state.0.step"], state["state.1.step"]) == (3, 2)
    for key in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq"):
        assert (state[f"state.0.{key}"].shape, state[f"state.0.{key}"].dtype) == (
            (2, 3),
            sd.float32,
        )
    assert not [key for key in SGD(parameters).state_dict() if key.startswith("state")]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"state.1.step": None}, ValueError, "missing: state.1.step"),
        ({"state.9.step": 1, 5: 1}, ValueError, "unexpected: state.9.step, 5"),
        ({"state.1.exp_avg": [1.0]}, ValueError, r"misshapen: state.1.exp_avg \(1,\) for \(4,\)"),
        ({"state.1.exp_avg": [1j] * 4}, TypeError, "state.1.exp_avg: cannot cast complex128"),
        ({"state.1.exp_avg": "zero"}, TypeError, "state.1.exp_avg: cannot make a tensor"),
        (
            {"state.1.step": sd.ones((), device="meta")},
            ValueError,
            "on the meta device: state.1.step",
        ),
    ],
)
def test_a_failed_load_names_the_entries_and_changes_nothing(change, error, message):
    optimizer = Adam(leaves("f4", [(3,), (4,)]))
    before = optimizer.state_dict()
    state = {key: value + 1 for key, value in before.items()} | change
    with pytest.raises(error, match=f"load_state_dict: {message}"):
        optimizer.load_state_dict({key: x for key, x in state.items() if x is not None})
    assert all(sd.array_equal(x, before[key]) for key, x in optimizer.state_dict().items())


def test_groups_and_their_learning_rates():
    a, b = (sd.ones(2, requires_grad=True) for _ in range(2))
    optimizer = SGD([{"params": a}, {"params": [b], "lr": 2, "weight_decay": 1}], lr=0.5)
    assert optimizer.lr == (0.5, 2)
    (a + b).sum().backward()
    for lr, expected in (None, (0.5, -3)), (1, (-0.5, -1)), ([sd.asarray(2.0), 0], (-2.5, -1)):
        if lr is not None:
            optimizer.lr = lr
        optimizer.step()
        assert (a[0].item(), b[0].item()) == expected
    for lr, message in ([1], "lr has 1 values for 2 groups"), ([1, -1], "lr must be at least 0"):
        with pytest.raises(ValueError, match=f"SGD: {message}"):
            optimizer.lr = lr
    assert optimizer.lr == (2, 0)


def test_zero_grad_closures_and_frozen_parameters():
    x, frozen = sd.ones(2, requires_grad=True), sd.ones(2)
    optimizer = AdamW([x, frozen], 0.5, weight_decay=0)

    def closure():
        loss = (x * frozen).sum()
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == 2
    assert sd.allclose(x, 0.5)
    assert frozen.tolist() == [1, 1]
    optimizer.zero_grad(set_to_none=False)
    assert x.grad.tolist() == [0, 0]
    optimizer.zero_grad()
    assert x.grad is None
    frozen.requires_grad_()
    optimizer.step(closure)
    assert sd.allclose(frozen, 0.5)


def test_a_step_and_clipping_spare_saved_values():
    x, w = sd.full(3, 2.0, requires_grad=True), sd.ones(3, requires_grad=True)
    x.grad = sd.full(3, 5.0)
    loss = (x * x + w * x.grad).sum()
    clip_grad_norm(x, 1)
    SGD([x], 1).step()
    x.zero_grad()
    loss.backward()
    assert (x.grad.tolist(), w.grad.tolist()) == ([4] * 3, [5] * 3)


def test_a_gradient_may_overlap_its_parameter():
    x = sd.arange(40.0).requires_grad_()
    x.grad = x.detach()[::-1]
    SGD([x], 1).step()
    assert x.tolist() == list(range(-39, 40, 2))


@pytest.mark.parametrize(
    "make", [lambda x: Adam(x, betas=(0.9, 0.9)), lambda x: SGD(x, momentum=0.9)]
)
def test_averages_of_zero_gradients_do_not_stay_subnormal(make):
    x = sd.ones(3, sd.float32, requires_grad=True)
    optimizer = make([x])
    for step in range(1100):
        x.grad = sd.full(3, not step, sd.float32)
        optimizer.step()
    assert not any(x.any() for x in optimizer.state_dict().values() if x.shape == (3,))


def test_meta_parameters():
    x = sd.ones((1 << 20, 1 << 20), device="meta", requires_grad=True)
    optimizer = Adam([x])
    x.sum().backward()
    assert clip_grad_norm(x, 1).device == clip_grad_norm(x, 1, 3).device == "meta"
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())


X = sd.ones(2, requires_grad=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: SGD([]), ValueError, "SGD: there are no parameters"),
        (lambda: SGD(X), TypeError, "SGD: params must be an iterable of tensors"),
        (lambda: SGD([X, "w"]), TypeError, "SGD: parameter 1 must be a tensor, not str"),
        (lambda: SGD([X * 2]), ValueError, "SGD: parameter 0 is not a leaf"),
        (lambda: SGD([sd.arange(2)]), TypeError, "SGD: parameter 0 has dtype int64"),
        (lambda: SGD([X, X]), ValueError, "SGD: parameters 0 and 1 are the same tensor"),
        (lambda: SGD([sd.ones(1).expand(2).requires_grad_()]), ValueError, "SGD: .* read-only"),
        (lambda: SGD([X], -1), ValueError, "SGD: lr must be at least 0, not -1"),
        (lambda: SGD([X], nesterov=True), ValueError, "SGD: nesterov needs momentum"),
        (lambda: SGD([{"lr": 1}]), ValueError, "SGD: a group needs 'params'"),
        (lambda: SGD([{"params": X, "eps": 1}]), TypeError, r"SGD: .* unknown settings \['eps'\]"),
        (lambda: Adam([X], betas=(0.9, 1)), ValueError, r"Adam: betas must be .* not \(0.9, 1\)"),
        (lambda: Adam([X], betas=0.9), ValueError, "Adam: betas must be two numbers"),
        (lambda: AdamW([X], eps=np.nan), ValueError, "AdamW: eps must be at least 0, not nan"),
        (lambda: Adam([X]).load_state_dict([]), TypeError, "load_state_dict: expected a dict"),
        (
            lambda: clip_grad_norm([X], -1),
            ValueError,
            "clip_grad_norm: max_norm must be at least 0",
        ),
        (lambda: Adam([X], betas=sd.ones(())), ValueError, "Adam: betas must be two numbers"),
        (lambda: clip_grad_norm(None, 1), TypeError, "clip_grad_norm: parameters must be tensors"),
        (lambda: clip_grad_norm([1], 1), TypeError, "clip_grad_norm: a parameter must be a tensor"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def with_gradients(*arrays, convert=sd.array):
    parameters = [sd.zeros(array.shape, array.dtype, requires_grad=True) for array in arrays]
    for parameter, array in zip(parameters, arrays, strict=True):
        parameter.grad = convert(array)
    return parameters


@pytest.mark.parametrize("order", [2, 1, 3.5, INF])
@pytest.mark.parametrize(
    ("dtype", "size"), [("f2", 6e4), ("f4", 1), ("f4", 1e35), ("f8", 1e300), ("c8", 1e30)]
)
def test_clipping_does_not_overflow_on_the_way(dtype, size, order, isa):
    rng, most = np.random.default_rng(0), 500 if dtype == "f2" else 1e-6
    arrays = [sample(rng, shape, dtype, -size, size) for shape in [*SHAPES, (40_000,)]]
    parameters = with_gradients(*arrays)
    found = clip_grad_norm(iter([*parameters, sd.ones(2, requires_grad=True)]), most, order)
    wide = [array.astype(complex if dtype == "c8" else float) for array in arrays]
    norm = np.linalg.norm(np.concatenate([x.ravel() / size for x in wide]), order) * size
    with np.errstate(over="ignore"):
        assert_matches(found, np.asarray(norm, "f8" if dtype == "f8" else "f4"), ulp=8)
    for parameter, x in zip(parameters, wide, strict=True):
        expected = np.asarray(x / (norm + 1e-6) * most).astype(dtype)
        assert_matches(parameter.grad, expected, ulp=8 if dtype == "f8" else 2)


def test_small_norms_are_accurate_and_change_nothing():
    (x,) = with_gradients(np.array([3e-200, 4e-200]))
    assert clip_grad_norm(x, 1).item() == pytest.approx(5e-200, 1e-15, 0)
    assert x.grad.tolist() == [3e-200, 4e-200]
    assert clip_grad_norm([], 1) == 0


@pytest.mark.parametrize("view", KINDS)
def test_clipping_any_view_with_the_same_bits_on_any_number_of_threads(view):
    array, seen = sample(np.random.default_rng(0), (3, 150, 111), "f8"), set()
    for threads, isa in zip((1, 2, 5), 3 * (ISAS[1:] or ISAS), strict=False):
        (x,) = with_gradients(array, convert=lambda g: Guarded(g, view).tensor)
        with using_threads(threads), using_isa(isa):
            seen.add((clip_grad_norm(x, 2).item(), bits(x.grad)))
        np.testing.assert_allclose(x.grad, array * 2 / (np.linalg.norm(array) + 1e-6), 1e-13)
    assert len(seen) == 1


@pytest.mark.parametrize("order", [2, 1, INF])
@pytest.mark.parametrize("bad", [[INF, 1], [INF, np.nan], [np.nan, 1]])
def test_gradients_that_are_not_finite(bad, order):
    parameters = with_gradients(np.array(bad), np.ones(2))
    with pytest.raises(RuntimeError, match=f"clip_grad_norm: .* is {sum(bad)}"):
        clip_grad_norm(parameters, 1, order, error_if_nonfinite=True)
    assert parameters[1].grad.tolist() == [1, 1]
    np.testing.assert_equal(clip_grad_norm(parameters, 1, order).item(), sum(bad))


def sometimes(strategy):
    return st.just(0) | strategy


SHARED = {
    "lr": st.floats(0, 0.2),
    "weight_decay": sometimes(st.floats(0, 1)),
    "maximize": st.booleans(),
}
ADAMS = {
    "betas": st.tuples(st.floats(0, 0.99), st.floats(0, 0.9999)),
    "eps": st.sampled_from([1e-8, 1e-3]),
    "amsgrad": st.booleans(),
}
OPTIONS = {
    "SGD": st.fixed_dictionaries(
        SHARED | dict.fromkeys(["momentum", "dampening"], sometimes(st.floats(0, 1)))
    )
    | st.fixed_dictionaries(SHARED | {"momentum": st.floats(0.1, 1), "nesterov": st.just(True)}),
    "Adam": st.fixed_dictionaries(SHARED | ADAMS | {"decoupled_weight_decay": st.booleans()}),
    "AdamW": st.fixed_dictionaries(SHARED | ADAMS),
}


@pytest.mark.reference
@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.filterwarnings("ignore:Casting complex values to real")
@settings(max_examples=settings().max_examples // 30)
@given(st.data(), st.sampled_from(["f4", "f8", "c16"]), st.sampled_from([2, 2, 1, 0, -1, 2.5, INF]))
def test_trajectories_agree_with_pytorch(name, data, dtype, order):
    import torch

    options, ours = data.draw(OPTIONS[name]), leaves(dtype, [(), (5,), (3, 2, 7)])
    theirs = [torch.tensor(x.detach().numpy(), requires_grad=True) for x in ours]
    first, second = (
        getattr(module, name)([{"params": xs[:2]}, {"params": xs[2:], "lr": 0.03}], **options)
        for module, xs in ((sd.optim, ours), (torch.optim, theirs))
    )
    tolerance = 1e-4 if dtype == "f4" else 1e-10
    for step in range(60):
        for number, (x, t) in enumerate(zip(ours, theirs, strict=True)):
            g = gradient_at(step, number, x.detach().numpy())
            x.grad, t.grad = (None, None) if g is None else (sd.array(g), torch.tensor(g))
        norm = torch.nn.utils.clip_grad_norm_(theirs, 4, order).item()
        assert clip_grad_norm(ours, 4, order).item() == pytest.approx(norm, tolerance)
        first.step()
        second.step()
        first.lr = [0.98 * lr for lr in first.lr]
        for group in second.param_groups:
            group["lr"] *= 0.98
    for x, t in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(x.detach(), t.detach(), tolerance, tolerance)
