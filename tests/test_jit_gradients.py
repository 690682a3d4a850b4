"""`jit` with transforms, gradients, modules and optimisers."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import strida as sd
from strida import nn
from support.arrays import bits


def energy(x):
    x = x.copy()
    x[1:] += sd.sin(x[:-1])
    return (x**2).sum()


@pytest.mark.parametrize(
    "f",
    [
        sd.grad(energy),
        sd.vmap(sd.value_and_grad(energy)),
        sd.hessian(energy),
        sd.grad(sd.remat(energy)),
        lambda x: sd.jvp(energy, (x,), (x,)),
    ],
)
def test_around_a_transform(f):
    jitted = sd.jit(f)
    for seed in range(3):
        x = sd.randn((3, 4), seed=seed)
        assert [*map(bits, jitted(x))] == [*map(bits, f(x))]
    assert jitted.cache_info() == (2, 1, 0)


def test_inside_a_transform():
    jitted, x = sd.jit(energy), sd.randn((3, 4), seed=0)
    jitted(x), jitted(x[0])
    assert bits(sd.grad(jitted)(x)) == bits(sd.grad(energy)(x))
    assert bits(sd.vmap(jitted)(x)) == bits(sd.vmap(energy)(x))
    assert jitted.cache_info() == (0, 2, 2)


def test_a_gradient_is_never_dropped():
    w, out = sd.ones(2), sd.zeros(2)
    f = sd.jit(lambda x: x * w)
    f(sd.ones(2)), f(sd.ones(2))
    w.requires_grad_()
    for _ in range(2):
        f(sd.full(2, 3.0)).sum().backward()
    assert w.grad.tolist() == [6, 6] and f.cache_info() == (1, 1, 2)

    through_closure, through_argument = (
        sd.jit(lambda: out.fill(w[0])),
        sd.jit(lambda y: y.fill(w[1])),
    )
    for _ in range(2):
        w.zero_grad()
        through_closure(), through_argument(y := sd.zeros(3))
        (out.sum() + y.sum() + sd.jit(sd.negative)(w * 1)[0]).backward()
        assert w.grad.tolist() == [1, 3]
    with sd.no_grad():
        assert not any(f(w * 1).requires_grad for _ in range(2))
    assert f.cache_info() == (2, 2, 2)


def test_gradients_accumulate_as_in_eager_code():
    def run(wrap):
        w, seen = sd.ones(2, requires_grad=True), []
        f = wrap(lambda x: (w * w * x).sum().backward())
        for step in range(7):
            if step == 3:
                w.zero_grad()
            f(sd.full(2, float(step)))
            seen.append(w.grad)
        return [x.tolist() for x in seen], f

    (found, f), (expected, _) = run(sd.jit), run(lambda f: f)
    assert found == expected and f.cache_info() == (5, 2, 0)


def test_leaves_as_arguments():
    w = sd.ones(2, requires_grad=True)

    @sd.jit
    def f(x):
        w.zero_grad()
        (x * x * w).sum().backward()
        return w.grad * 1

    for value in (2.0, 3.0):
        assert f(x := sd.full(2, value, requires_grad=True)).tolist() == [value**2] * 2
        assert x.grad.tolist() == [2 * value] * 2
    assert f.cache_info() == (1, 1, 0)
    w.zero_grad()
    assert f(w).tolist() == f(w).tolist() == [3, 3]
    x = sd.full(2, 5.0, requires_grad=True)
    assert f(x).tolist() == [25, 25] and x.grad[0] == 10


def test_leaves_made_inside():
    def own(x):
        leaf = x.detach().requires_grad_()
        (leaf**3).sum().backward()
        return leaf.grad

    f, given = sd.jit(own), sd.jit(lambda x: (x.requires_grad_() ** 2).sum().backward())
    for value in (1.0, 2.0):
        x = sd.full(1, value)
        assert f(x).item() == 3 * value**2 and not x.requires_grad
        given(x)
        assert x.grad.item() == 2 * value
    assert f.cache_info() == (1, 1, 0)


def network():
    sd.random.seed(0)
    return nn.Sequential(
        *(nn.Linear(6, 20), nn.BatchNorm1d(20), nn.GELU(), nn.Dropout(0.3), nn.Linear(20, 3))
    )


@pytest.mark.parametrize("zeroes_first", [True, False])
@pytest.mark.parametrize(
    "make", [sd.optim.Adam, sd.optim.AdamW, lambda params: sd.optim.SGD(params, 0.1, momentum=0.9)]
)
def test_fifty_training_steps(make, zeroes_first):
    def run(wrap):
        model, seen = network(), []
        optimizer = make(model.parameters())

        @wrap
        def step(x, labels):
            if zeroes_first:
                optimizer.zero_grad()
            loss = nn.cross_entropy(model(x), labels)
            loss.backward()
            sd.optim.clip_grad_norm(model.parameters(), 0.5)
            optimizer.step()
            if not zeroes_first:
                optimizer.zero_grad()
            return loss

        for number in range(50):
            optimizer.lr = 0.01 * 0.9**number
            seen.append(step(sd.randn((8, 6)), sd.random.randint(3, size=8)))
        seen += [*model.state_dict().values(), *optimizer.state_dict().values()]
        seen += [x.grad for x in model.parameters()]
        return [x if x is None else bits(x.detach()) for x in seen], step

    (found, step), (expected, _) = run(sd.jit), run(lambda f: f)
    assert found == expected and step.cache_info() == (49, 1, 0)


def test_a_step_that_fails_leaves_what_eager_code_would():
    model = network()
    optimizer = sd.optim.Adam(model.parameters())

    @sd.jit
    def step(x, labels):
        optimizer.zero_grad()
        nn.cross_entropy(model(x), labels).backward()
        optimizer.step()

    step(sd.randn((2, 6)), sd.asarray([0, 1]))
    before = [bits(x.detach()) for x in model.parameters()]
    with pytest.raises(IndexError, match="7"):
        step(sd.randn((2, 6)), sd.asarray([0, 7]))
    assert [bits(x.detach()) for x in model.parameters()] == before
    assert all(x.grad is None for x in model.parameters())


def test_training_flags_and_replaced_parameters():
    model, x = network(), sd.randn((4, 6), seed=1)
    f = sd.jit(sd.no_grad()(model))

    def assert_as_eager():
        sd.random.seed(1)
        found = f(x)
        sd.random.seed(1)
        assert bits(found) == bits(model(x).detach())

    for mode in (True, False, True, False):
        model.train(mode)
        assert_as_eager()
    assert f.cache_info() == (2, 2, 0)
    for change in (
        lambda: model[3].train(),
        lambda: model.load_state_dict(network().state_dict()),
        lambda: model.astype(sd.float64),
        lambda: setattr(model[4], "weight", nn.Parameter(sd.ones((3, 20)))),
        lambda: model.__setitem__(4, nn.Linear(20, 5)),
    ):
        change()
        assert_as_eager()


def test_a_mode_that_the_function_sets():
    model = network()
    f = sd.jit(sd.no_grad()(lambda x: model.eval()(x)))
    for _ in range(3):
        model.train()
        f(sd.ones((2, 6)))
        assert not model[3].training
    assert f.cache_info() == (2, 1, 0)


def test_members_that_are_filled_in_deleted_or_swapped():
    class Scaled(nn.Module):
        def __init__(self):
            self.linear = nn.Linear(2, 2, bias=False)
            self.register_buffer("a", sd.ones(2))
            self.register_buffer("b", sd.zeros(2))

        def forward(self, x):
            return self.linear(x) * getattr(self, "a", 5)

    model, x = Scaled(), sd.ones(2)
    f, kept = sd.jit(sd.no_grad()(model)), []
    for change in (
        lambda: None,
        lambda: setattr(model.linear, "bias", nn.Parameter(sd.ones(2, "f4"))),
        lambda: model.register_buffer("a", sd.full(2, 3.0)),
        lambda: delattr(model, "a"),
    ):
        kept.append(model.state_dict())
        change()
        assert bits(f(x)) == bits(model(x).detach())

    @sd.jit
    def swap():
        model.a, model.b = model.b, model.a
        return model.a.sum()

    model.register_buffer("a", sd.ones(2))
    assert [swap().item() for _ in range(4)] == [0, 2, 0, 2]


def test_functional_calls_leave_recordings_alone():
    model = nn.Linear(2, 1)
    model.forward = sd.jit(sd.no_grad()(model.forward))
    params = {"weight": sd.ones((1, 2), "f4"), "bias": sd.ones(1, "f4")}
    f = sd.jit(lambda x: nn.functional_call(model, params, x))
    own = bits(model(x := sd.ones(2)))
    for _ in range(3):
        assert f(x) == f(x[None]) == nn.functional_call(model, params, x) == 3
        assert bits(model(x)) == own
    assert f.cache_info() == (4, 2, 0) and model.forward.cache_info()[:2] == (3, 1)


def test_an_earlier_graph_keeps_its_saved_values():
    w = sd.full(1, 3.0)
    f = sd.jit(sd.vjp(lambda x: x * w, sd.ones(1))[1])
    for _ in range(3):
        assert f(sd.ones(1))[0] == 3
        w += 1
    assert f.cache_info() == (1, 2, 0)


def test_a_copy_of_a_leaf_has_its_present_gradient():
    w = sd.ones(1, requires_grad=True)
    f = sd.jit(lambda: copy.copy(w).grad)
    for gradient in (sd.ones(1), sd.zeros(1)):
        w.grad = gradient
        assert f() == gradient


def test_threads_add_to_one_gradient():
    w = sd.zeros(50_000, requires_grad=True)
    f = sd.jit(lambda x: (w * x).sum().backward())
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            w.zero_grad()
            list(pool.map(f, [sd.ones(50_000)] * 12))
            assert (w.grad == 12).all()


def test_a_gradient_that_another_thread_replaces_while_recording():
    w, others = sd.ones(1, requires_grad=True), [sd.full(1, 7.0)]

    @sd.jit
    def f(x):
        (w * x).sum().backward()
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(lambda g: setattr(w, "grad", g), others))

    f(sd.ones(1))
    others.clear(), w.zero_grad(), f(sd.ones(1))
    assert w.grad == 1


@pytest.mark.parametrize("starts_frozen", [False, True])
def test_a_parameter_that_is_unfrozen_reaches_functions_that_never_read_it(starts_frozen):
    w = sd.ones(2, requires_grad=not starts_frozen)
    optimizer = sd.optim.SGD([w], lr=1)
    clear, step = sd.jit(optimizer.zero_grad), sd.jit(optimizer.step)
    clip = sd.jit(lambda: sd.optim.clip_grad_norm([w], 100))
    is_trained = sd.jit(lambda: w.requires_grad)
    clear(), clip(), step(), is_trained()
    w.requires_grad_(False).requires_grad_()
    for _ in range(3):
        clear()
        (w * sd.array([3.0, 4.0])).sum().backward()
        assert clip().item() == 5 and is_trained()
        step()
    assert w.tolist() == [-8, -11] and step.cache_info() == (2, 2, 0)


def test_requires_grad_is_set_on_the_callers_own_tensor():
    loss = sd.jit(lambda x: (x.requires_grad_() ** 2).sum())(x := sd.full(1, 3.0))
    loss.backward()
    assert x.grad.item() == 6

    @sd.jit
    def slope(x, w):
        w.requires_grad_(False), x.requires_grad_()
        (x * w).sum().backward()
        found = x.grad
        w.requires_grad_(), x.requires_grad_(False)
        return found

    x, w = sd.ones(1), nn.Parameter([2.0])
    for _ in range(5):
        assert slope(x, w).item() == 2
        assert w.requires_grad and w.grad is None and not x.requires_grad
    with pytest.raises(RuntimeError, match="only a leaf"):
        sd.jit(lambda x: x.__iadd__(w).requires_grad_(False))(x)
