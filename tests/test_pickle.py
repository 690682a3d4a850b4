"""`pickle` and `copy`."""

import base64
import copy
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import strida as sd
from strida import nn
from strida._pickles import tensor
from support.arrays import DTYPES, STORED, sample
from support.machine import run_python
from support.views import KINDS, Guarded

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)


def again(value, protocol=None):
    return pickle.loads(pickle.dumps(value, protocol))


def out_of_band(value, carry=lambda buffer: buffer):
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=map(carry, buffers))


def names_in(value):
    """The globals that a pickle of the value needs, but for the standard library's."""
    found = pickletools.genops(pickle.dumps(value, 3))
    return {name.replace(" ", ".") for op, name, _ in found if op.name == "GLOBAL"}


def facts(x):
    values = None if x.device == "meta" else x.tobytes()
    return type(x), x.dtype, x.shape, x.device, x.name, x.requires_grad, values


def is_aligned(x):
    return x._address % x.itemsize == 0


@pytest.mark.parametrize("dtype", DTYPES + STORED, ids=str)
def test_every_view_comes_back_writable_and_aligned(dtype, rng):
    for shape in [(), (0, 3), (1, 1), (3, 4, 5)]:
        values = sample(rng, shape, dtype)
        for kind in KINDS:
            x = Guarded(values, kind).tensor
            for back in [out_of_band(x), copy.deepcopy(x), *(again(x, p) for p in PROTOCOLS)]:
                assert facts(back) == facts(x)
                assert back.flags.writeable and is_aligned(back)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_special_tensors(protocol):
    x = sd.arange(6.0).reshape(2, 3)
    named = sd.Tensor(x, name="x", requires_grad=True)
    meta = sd.zeros((10**6, 10**6), device="meta", requires_grad=True)
    for one in (x.pad(1, 7), x.expand(2, 2, 3), sd.frombuffer(bytes(16)), named, meta, meta.T[::2]):
        back = again(one, protocol)
        assert facts(back) == facts(one)
        assert back.flags.writeable and not sd.may_share_memory(back, one)


@pytest.mark.parametrize("order", ["C", "F", (0, 2, 1)])
def test_a_dense_tensor_keeps_its_order_and_goes_out_of_band_without_a_copy(order):
    x = sd.arange(24.0).reshape(2, 3, 4).copy(order)
    assert again(x, 4).strides == out_of_band(x, bytes).strides == x.strides
    out_of_band(x)[1, 2, 3] = -1
    assert x[1, 2, 3] == -1


def test_buffers_that_are_unfit_are_copied():
    x = sd.arange(4.0)
    for carry in (bytes, lambda buffer: memoryview(bytearray(1) + buffer.raw())[1:]):
        back = out_of_band(x, carry)
        assert facts(back) == facts(x) and back.flags.writeable and is_aligned(back)
    assert not sd.may_share_memory(out_of_band(x.expand(4)), x)


def test_a_pickle_holds_a_views_own_elements_and_names_one_constructor():
    x = sd.zeros((1000, 1000))
    for view in (x[3, :10], x[:10, 3], x[:0]):
        assert max(len(pickle.dumps(view, protocol)) for protocol in (4, 5)) < 200
        assert names_in(view) == {"strida._pickles.tensor"}


def test_what_is_tracked_comes_back_as_a_leaf():
    x = sd.ones(2, requires_grad=True)
    (x * x).sum().backward()
    for back in map(again, (x, x * 2, x[:1], x.pad(1))):
        assert back.grad is None
        back.sum().backward()
        assert back.grad.tolist() == [1] * len(back)
    with pytest.raises(RuntimeError, match=r"pickle: .* derivative would be lost"):
        sd.grad(lambda x: again(x).sum())(sd.ones(2))
    with pytest.raises(RuntimeError, match="pickle: under jit"):
        sd.jit(lambda x: x + out_of_band(sd.ones(2)))(sd.ones(2))


def test_a_write_to_a_shared_buffer_spares_saved_values():
    w, x = sd.ones(2, requires_grad=True), sd.asarray([2.0, 3])
    loss = (w * x).sum()
    out_of_band(x)[0] = 9
    loss.backward()
    assert w.grad.tolist() == [2, 3]


@pytest.mark.parametrize(
    "arguments",
    [
        ("float32", (3,), "C", bytes(11)),
        ("float32", (3,), "C", bytes(13)),
        ("float32", (0,), "C", bytes(4)),
        ("float32", (-1,), "C", bytes(4)),
        ("float32", (2**62, 4), "C", b""),
        ("float32", (1, 1), (0, 0), bytes(4)),
        ("float32", (1,), "K", bytes(4)),
        ("float32", (1,), "C", "text"),
        ("uint8", (2,), "C", memoryview(bytes(4))[::2]),
        ("object", (1,), "C", bytes(8)),
        ("float32", (1,), "C", bytes(4), 5),
        ("float32", (1,), "C", bytes(4), None, False, dict),
    ],
)
def test_inconsistent_arguments_raise(arguments):
    with pytest.raises((TypeError, ValueError)):
        tensor(*arguments)


class Tagged(nn.Parameter):
    __slots__ = ("__dict__", "slot")

    def __init__(self, data, tag):
        super().__init__(data)
        self.tags, self.slot = [tag], tag


@pytest.mark.parametrize("clone", [again, copy.copy, copy.deepcopy])
def test_a_subclass_keeps_its_class_and_attributes(clone):
    x = Tagged([1.0], "a")
    back = clone(x)
    assert (facts(back), back.tags, back.slot) == (facts(x), ["a"], "a")
    assert (back.tags is x.tags) == (clone is copy.copy)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_has_memory_and_a_gradient_of_its_own(clone):
    for x in (sd.ones(2, requires_grad=True), nn.Parameter([1.0, 1])):
        x.sum().backward()
        twin = clone(x)
        twin.sum().backward()
        assert type(twin) is type(x) and not sd.may_share_memory(twin, x)
        assert (x.grad.tolist(), twin.grad.tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_descriptions(protocol):
    for value in (sd.bfloat16, sd.Device("meta"), sd.ones((2, 3)).T.layout):
        back = again(value, protocol)
        assert type(back) is type(value) and back == value
        assert names_in(value) <= {"strida.dtype", "strida.Device", "strida.Layout"}


@pytest.mark.parametrize(
    "space", [sd, sd.fft, sd.linalg, sd.nn, sd.optim, sd.random, sd.registry], ids=str
)
def test_public_functions_and_classes_go_by_public_names(space):
    members = [getattr(space, name) for name in dir(space) if not name.startswith("_")]
    for member in [*filter(callable, members), sd.floating]:
        assert again(member) is member
        assert not [name for name in names_in(member) if "._" in name]


def test_functions_load_in_a_process_that_has_used_none():
    data = pickle.dumps([sd.sum, sd.sort, sd.add.reduce, sd.ones(2)])
    code = f"import pickle; *fs, x = pickle.loads({data!r}); print(*[f(x) for f in fs])"
    assert run_python(code) == "2.0 [1. 1.] 2.0\n"


def training(make_optimizer):
    """A model with a tied weight and buffers, and its optimiser, after a step."""
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Tanh(), nn.Linear(2, 2))
    model[3].weight = model[0].weight
    with sd.no_grad():
        for number, parameter in enumerate(model.parameters()):
            parameter[...] = sd.cos(sd.arange(parameter.shape) + number)
    first, *rest = model.parameters()
    optimizer = make_optimizer([{"params": [first], "lr": 0.25}, {"params": []}, {"params": rest}])
    step(model, optimizer)
    model[2].eval()
    return model, optimizer


def step(model, optimizer):
    optimizer.zero_grad()
    (model(sd.asarray([[1.0, 2], [0, -1], [3, 1]])) ** 2).sum().backward()
    optimizer.step()


def state(model, optimizer):
    return {k: v.tolist() for part in (model, optimizer) for k, v in part.state_dict().items()}


OPTIMIZERS = {
    "sgd": lambda groups: sd.optim.SGD(groups, 0.01),
    "momentum": lambda groups: sd.optim.SGD(groups, 0.01, 0.9, nesterov=True),
    "amsgrad": lambda groups: sd.optim.Adam(groups, 0.01, (0.8, 0.9), 0.1, amsgrad=True),
    "adamw": lambda groups: sd.optim.AdamW(groups, eps=0.1),
}


@pytest.mark.parametrize("kind", OPTIMIZERS)
@pytest.mark.parametrize("clone", [copy.deepcopy, again, lambda x: again(x, 0)])
def test_training_goes_on_as_it_would_have(kind, clone):
    model, optimizer = original = training(OPTIMIZERS[kind])
    optimizer.note = "kept"
    twin = clone(original)
    assert twin[0][3].weight is twin[0][0].weight and twin[1].note == "kept"
    assert [m.training for m in twin[0]] == [m.training for m in model]
    for pair in (original, twin):
        pair[1].lr = 0.125
        step(*pair)
    assert state(*twin) == state(*original)
    assert {name for name in names_in(original) if "._" in name} == {"strida._pickles.tensor"}


def test_a_model_on_the_meta_device_and_its_optimiser():
    model = nn.Linear(3, 2, device="meta")
    model, optimizer = again((model, sd.optim.Adam(model.parameters(), 0.5)))
    assert (model.weight.device, optimizer.lr) == ("meta", 0.5)


def test_an_optimiser_of_a_later_release_is_refused():
    optimizer = sd.optim.SGD([sd.ones(1)])
    with pytest.raises(ValueError, match="needs a newer strida"):
        optimizer.__setstate__(optimizer.__getstate__() | {"version": 2})


def layers():
    """One of each layer that has settings; all take a batch of shape (2, 2, 4, 4)."""
    return nn.ModuleList(
        [
            nn.Sequential(nn.Conv2d(2, 2, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(2)),
            nn.Sequential(nn.ConvTranspose2d(2, 2, 2), nn.GroupNorm(1, 2), nn.MaxPool2d(2)),
            nn.Sequential(nn.Flatten(2), nn.Conv1d(2, 1, 3), nn.LayerNorm(14), nn.GELU("tanh")),
            nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.RMSNorm(2), nn.SiLU(), nn.Dropout(0.25)),
            nn.Sequential(nn.Identity(), nn.ReLU()),
        ]
    ).eval()


def stored_values():
    x = sd.arange(24).reshape(2, 3, 4)
    return {
        "tensors": [
            *(x[0].astype(dtype) for dtype in DTYPES + STORED),
            *(x.T, x.permute(1, 0, 2), x[:0], x[1, 2, 3], x.to_device("meta")),
            sd.Tensor([0.5], name="half", requires_grad=True),
            nn.Parameter([1.5], requires_grad=False),
        ],
        "constants": [sd.int4, sd.Device("cpu"), x.layout, sd.sum, sd.add, sd.sort, nn.relu],
        "generator": sd.random.default_rng(7),
        "results": [sd.topk(x[0, 0], 1), sd.unique_all(x[0, 0])],
        "training": [training(make) for make in OPTIMIZERS.values()],
        "layers": [layers(), nn.Embedding(3, 2, padding_idx=0)],
    }


@pytest.mark.parametrize("protocol", ["2", "5"])
def test_pickles_of_the_first_release_load(protocol):
    """The file is never written anew: users have such bytes too."""
    texts = json.loads((Path(__file__).parent / "data" / "pickles-v1.json").read_text())
    old, new = pickle.loads(base64.b64decode(texts[protocol])), stored_values()
    assert list(map(facts, old["tensors"])) == list(map(facts, new["tensors"]))
    assert old["constants"] == new["constants"]
    assert old["generator"].integers(2**62) == new["generator"].integers(2**62)
    assert repr(old["results"]) == repr(new["results"])
    for pairs in zip(old["training"], new["training"], strict=True):
        for pair in pairs:
            step(*pair)
        for theirs, ours in zip(*[state(*pair).values() for pair in pairs], strict=True):
            np.testing.assert_allclose(theirs, ours, rtol=1e-3, atol=1e-4)
    batch = sd.sin(sd.arange((2, 2, 4, 4), dtype=sd.float32))
    for inputs, theirs, ours in zip(
        [batch] * 5 + [sd.arange(3)],
        *[[*values["layers"][0], values["layers"][1]] for values in (old, new)],
        strict=True,
    ):
        ours.load_state_dict(theirs.state_dict())
        assert theirs(inputs).tolist() == ours(inputs).tolist()
