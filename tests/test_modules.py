"""Modules: names, state dicts, modes and functional calls."""

import copy

import numpy as np
import pytest

import strida as sd
from strida import nn
from support.arrays import bits


class Tied(nn.Module):
    def __init__(self, device=None):
        self.embed = nn.Embedding(5, 3, device=device)
        self.blocks = nn.ModuleList(
            [nn.Linear(3, 3, device=device), nn.LayerNorm(3, device=device)]
        )
        self.head = nn.Linear(3, 5, bias=False, device=device)
        self.head.weight = self.embed.weight
        self.register_buffer("shift", sd.ones(3, "f4", device=device))
        self.register_buffer("scratch", sd.zeros(2, "i8", device=device), persistent=False)
        self.scale = nn.Parameter(sd.full((), 2, "f4", device=device))

    def forward(self, ids):
        x = self.embed(ids) * self.scale + self.shift
        for block in self.blocks:
            x = block(x)
        return self.head(x)


BLOCK_KEYS = [f"blocks.{number}.{name}" for number in (0, 1) for name in ("weight", "bias")]


def snapshot(model):
    return {key: bits(x) for key, x in model.state_dict().items()}


def test_names_and_their_order():
    model = Tied()
    assert list(model.state_dict()) == [
        "scale",
        "shift",
        "embed.weight",
        *BLOCK_KEYS,
        "head.weight",
    ]
    assert [name for name, _ in model.named_parameters()] == ["scale", "embed.weight", *BLOCK_KEYS]
    names = ["", "embed", "blocks", "blocks.0", "blocks.1", "head"]
    assert [name for name, _ in model.named_modules()] == names
    assert all(x.requires_grad and x.dtype == sd.float32 for x in model.parameters())
    assert not any(x.requires_grad for x in model.state_dict().values())


def test_assigning_to_members():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match=r"Linear\.weight is a parameter"):
        layer.weight = sd.ones((2, 2))
    with sd.no_grad():
        layer.weight *= 0
    layer.bias = None
    assert list(layer.state_dict()) == ["weight"] and not layer(sd.ones(2)).any()
    layer.register_buffer("count", None)
    layer.count = [1, 2]
    assert layer.state_dict()["count"].tolist() == [1, 2]
    del layer.weight, layer.count
    assert not layer.state_dict()
    layer.weight = sd.ones((2, 2))  # the name is free again
    assert not layer.state_dict()
    for name in ("", "a.b", "forward", "bias"):
        with pytest.raises(KeyError, match="register_buffer"):
            layer.register_buffer(name, 1)
    with pytest.raises(NotImplementedError, match="does not define forward"):
        nn.Module()(1)


def test_loading_keeps_the_parameters_and_spares_saved_values():
    model, other, ids = Tied(), Tied(), sd.arange(4)
    expected = copy.deepcopy(model)
    expected(ids).var().backward()
    parameters, loss = list(model.parameters()), model(ids).var()
    state = {key: x.numpy().astype("f8") for key, x in other.state_dict().items()}
    assert model.load_state_dict(state) == ([], [])
    assert snapshot(model) == snapshot(other)
    loss.backward()
    for old, new, twin in zip(parameters, model.parameters(), expected.parameters(), strict=True):
        assert old is new and bits(old.grad) == bits(twin.grad)


@pytest.mark.parametrize("through", [sd.asarray, sd.Tensor.numpy])
def test_loading_a_modules_own_tensors_swapped(through):
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    before, state = snapshot(model), {k: through(x) for k, x in model.state_dict().items()}
    model.load_state_dict({"0.weight": state["1.weight"], "1.weight": state["0.weight"]})
    assert list(snapshot(model).values()) == list(before.values())[::-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blocks.1.bias": None, "scale": None}, r"missing keys: scale, blocks\.1\.bias"),
        ({"scratch": [0, 0], 3: 1}, "unexpected keys: scratch, 3"),
        (
            {"blocks.1.bias": [1.0]},
            r"blocks\.1\.bias has shape \(1,\), but the module's has \(3,\)",
        ),
        ({"blocks.1.bias": [1j] * 3}, "is complex128, but the module's is float32"),
        ({"blocks.1.bias": sd.ones(3, device="meta")}, "is on 'meta'"),
        ({"blocks.1.bias": "abc"}, r"blocks\.1\.bias: cannot make a tensor"),
    ],
)
def test_a_failed_load_names_the_cause_and_changes_nothing(change, message):
    model = Tied()
    before = snapshot(model)
    state = {key: x for key, x in (Tied().state_dict() | change).items() if x is not None}
    with pytest.raises((RuntimeError, TypeError), match=message):
        model.load_state_dict(state)
    assert snapshot(model) == before


def test_what_a_load_lets_pass():
    model, state = Tied(), Tied().state_dict()
    del state["head.weight"]  # it is there as embed.weight
    model.load_state_dict(state)
    assert bits(model.head.weight.detach()) == bits(state["embed.weight"])
    result = model.load_state_dict({"scale": 7.0, "other": 1}, strict=False)
    assert result.unexpected_keys == ["other"] and len(result.missing_keys) == 7
    assert model.scale.item() == 7
    state = (norm := nn.BatchNorm1d(2)).state_dict()
    del state["num_batches_tracked"]
    assert norm.load_state_dict(state) == ([], [])
    norm.load_state_dict(state | {"num_batches_tracked": 3.0})
    assert norm.num_batches_tracked.item() == 3


def test_a_model_on_the_meta_device_takes_tensors_without_a_copy():
    ghost, real, ids = Tied("meta"), Tied(), sd.arange(4)
    assert ghost(ids.to_device("meta")).shape == (4, 5)
    with pytest.raises(RuntimeError, match="assign=True"):
        ghost.load_state_dict(real.state_dict())
    ghost.load_state_dict(real.state_dict(), assign=True)
    assert ghost.head.weight is ghost.embed.weight and isinstance(ghost.scale, nn.Parameter)
    assert sd.may_share_memory(ghost.scale, real.scale)
    assert bits(ghost(ids).detach()) == bits(real(ids).detach())


def test_a_count_of_batches_that_a_file_lacks_leaves_the_meta_device():
    state = nn.Sequential(nn.BatchNorm1d(2)).state_dict()
    del state["0.num_batches_tracked"]
    model = nn.Sequential(nn.BatchNorm1d(2, momentum=None, device="meta"))
    model.load_state_dict(state, assign=True)
    model([[1.0, 2.0], [3.0, 6.0]])
    assert model[0].num_batches_tracked == 1 and model[0].running_mean.tolist() == [2, 4]


def test_astype():
    model = Tied()
    model.scale.requires_grad_(False)
    model(sd.arange(4)).sum().backward()
    stale = sd.optim.SGD(model.named_parameters(), lr=0.1)
    assert model.astype("float64") is model
    assert {x.dtype for x in model.state_dict().values()} == {sd.float64}
    assert model.scratch.dtype == sd.int64 and not model.scale.requires_grad
    assert model.head.weight is model.embed.weight and model.head.weight.grad.dtype == sd.float64
    with pytest.raises(RuntimeError, match="make the optimiser after"):
        stale.step()
    with pytest.raises(TypeError, match="not int8"):
        model.astype(sd.int8)


def test_a_deep_copy_is_independent_and_keeps_ties():
    model = Tied()
    twin = copy.deepcopy(model)
    assert snapshot(twin) == snapshot(model) and twin.head.weight is twin.embed.weight
    assert all(type(x) is nn.Parameter for x in twin.parameters())
    twin(sd.arange(4)).sum().backward()
    assert not sd.may_share_memory(twin.scale, model.scale) and model.scale.grad is None
    twin.zero_grad()
    assert twin.scale.grad is None


def test_functional_call_under_transforms():
    model, ids = Tied().astype("f8"), sd.arange(12).reshape(3, 4) % 5
    params = {name: x.detach() for name, x in model.named_parameters()}

    def loss(params, ids):
        return nn.cross_entropy(nn.functional_call(model, params, ids), ids)

    each = sd.vmap(sd.grad(loss), (None, 0))(params, ids)
    assert all(x.grad is None for x in model.parameters())
    for number, row in enumerate(ids):
        model.zero_grad()
        nn.cross_entropy(model(row), row).backward()
        for name, x in model.named_parameters():
            np.testing.assert_allclose(each[name][number], x.grad, 1e-10, 1e-13)


def test_functional_call_restores_the_module_after_errors():
    model = Tied()
    scale = model.scale
    with pytest.raises(IndexError):
        nn.functional_call(model, {"scale": 3.0}, sd.asarray([9]))
    with pytest.raises(KeyError, match="sclae"):
        nn.functional_call(model, {"scale": 3.0, "sclae": 3.0}, sd.arange(2))
    with pytest.raises(ValueError, match=r"scale has shape \(2,\), not \(\)"):
        nn.functional_call(model, {"scale": [1.0, 2.0]}, sd.arange(2))
    assert model.scale is scale


def test_jit_follows_a_replacement_among_modules_without_tensors():
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.ReLU())), sd.randn((3, 2))
    jitted = sd.jit(model)
    with sd.no_grad():
        jitted(x)
        model[1][0] = nn.Tanh()
        assert bits(jitted(x)) == bits(jitted(x)) == bits(model(x))
    assert jitted.cache_info() == (1, 2, 0)


def test_containers():
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU()).append(nn.Linear(3, 1, bias=False))
    assert len(model) == 3 and model[-1] is list(model)[2]
    assert list(model[1:].state_dict()) == ["2.weight"]
    model[1] = nn.Tanh()
    x = sd.ones(2)
    assert model(x).item() == model[2](sd.tanh(model[0](x))).item()
    assert repr(model).splitlines()[:3] == [
        "Sequential(",
        "  (0): Linear(in_features=2, out_features=3)",
        "  (1): Tanh()",
    ]
    assert list(nn.Sequential({"only": model[2]}).state_dict()) == ["only.weight"]
    assert list(nn.ModuleList(model)[2:].state_dict()) == ["0.weight"]
    assert nn.Sequential()(x) is x
    model += [nn.ReLU()]
    assert isinstance(model[3], nn.ReLU)
    with pytest.raises(TypeError, match="item 1 is not a Module"):
        nn.Sequential(nn.ReLU(), nn.relu)
    with pytest.raises(IndexError):
        model[4]


def test_pytorchs_options_for_listing_and_clearing():
    model = Tied()
    assert [name for name, _ in model.named_parameters("net", recurse=False)] == ["net.scale"]
    assert [id(x) for x in model.parameters(recurse=False)] == [id(model.scale)]
    assert "head.weight" in dict(model.named_parameters(remove_duplicate=False))
    twice = nn.Sequential(model.head, model.head).named_modules(prefix="a", remove_duplicate=False)
    assert list(dict(twice)) == ["a", "a.0", "a.1"]
    (model.scale * 2).backward()
    model.zero_grad(set_to_none=False)
    assert model.scale.grad == 0 and model.head.weight.grad is None


@pytest.mark.parametrize("make", [nn.Tanh, lambda: nn.Linear(2, 2)])
@pytest.mark.parametrize("count", [0, 1])
def test_jit_follows_a_module_that_grows(make, count):
    layers = nn.ModuleList(make() for _ in range(count))
    f, x = sd.jit(lambda x: nn.Sequential(*layers[:])(x) * 2), sd.ones(2, sd.float32)
    with sd.no_grad():
        for _ in range(2):
            f(x)
            layers.append(make())
            assert bits(f(x)) == bits(f(x)) == bits(nn.Sequential(*layers)(x) * 2)
    assert f.cache_info() == (3, 3, 0)


def test_jit_follows_a_tensor_that_a_module_gains():
    layer, x = nn.Linear(2, 2, bias=False), sd.zeros(2, sd.float32)
    f = sd.jit(layer)
    with sd.no_grad():
        f(x)
        layer.bias = sd.ones(2, sd.float32)
        assert f(x).tolist() == [1, 1]


def test_a_child_may_hold_its_parent():
    model = nn.Sequential(nn.Linear(2, 2))
    model[0].owner = model
    assert (
        list(dict(model.named_parameters())) == list(model.state_dict()) == ["0.weight", "0.bias"]
    )


def test_a_replaced_parameter_keeps_its_class_name_and_attributes():
    class Marked(nn.Parameter):
        pass

    layer = nn.Linear(2, 2)
    layer.bias = Marked(layer.bias)
    layer.bias.name, layer.bias.decays = "shift", False
    layer.astype(sd.float64).load_state_dict(layer.state_dict(), assign=True)
    bias = layer.bias
    assert (type(bias), bias.name, bias.decays, bias.dtype) == (Marked, "shift", False, sd.float64)
    sd.optim.SGD([bias]).step()
