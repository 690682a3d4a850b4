"""Sound calls of what has no row in the table, by its name.

Each is the arguments, and then those for the result if that is a layer or a function.
"""

import numpy as np

import strida as sd
from fuzz.arguments import Fresh


def _x(*shape):
    return np.linspace(0.5, 2, np.prod(shape), dtype="f4").reshape(shape)


def _function(text):
    return Fresh(text, lambda: eval(compile(text, __file__, "eval")))


def _adam_state():
    weight = sd.ones(3, requires_grad=True)
    weight.grad = sd.ones(3)
    (optimizer := sd.optim.Adam([weight])).step()
    return {key: value.numpy() for key, value in optimizer.state_dict().items()}


_LOSS = _function("lambda x, y: (x * y * x).sum()")
_PRODUCT = _function("lambda x, y: x * y")
_TREE = _function("lambda p, y: {'loss': (p['w'] * y).sum(), 'parts': [p['w'], y]}")
_SQUARE = _function("lambda x: x * x")
_IMAGES, _PAIR, _NESTED = [_x(2, 2, 5, 4)], [_x(2, 3), _x(2, 3)], [{"w": _x(2, 3)}, _x(2, 3)]
_WEIGHTS = {"0.weight": _x(2, 3), "0.bias": _x(2), "1.running_var": _x(2)}
_LAYER = Fresh("Linear(3, 3)", lambda: sd.nn.Linear(3, 3))

EXAMPLES = {
    **{
        name: [([_LOSS, 0], _PAIR), ([_LOSS, (0, 1)], _PAIR)]
        for name in ("grad", "value_and_grad", "hessian")
    },
    **{name: [([_PRODUCT, (0, 1)], _PAIR), ([_TREE], _NESTED)] for name in ("jacfwd", "jacrev")},
    **{name: [([_PRODUCT], _PAIR), ([_TREE], _NESTED)] for name in ("jit", "remat")},
    "vmap": [([_PRODUCT, (1, 1), -1], _PAIR), ([_TREE, ({"w": 0}, None), 0], _NESTED)],
    "jvp": [([_PRODUCT, _PAIR, _PAIR], []), ([_TREE, _NESTED, _NESTED], [])],
    "vjp.pullback": [([_SQUARE, *_PAIR], [])],
    "custom_vjp.grad": [
        (
            [
                _SQUARE,
                _function("lambda x: (x * x, x)"),
                _function("lambda x, g: (2 * x * g,)"),
                _x(3),
            ],
            [],
        )
    ],
    "vectorize": [([_PRODUCT], _PAIR)],
    "nn.Linear": [([3, 2], [_x(4, 3)])],
    "nn.Embedding": [([4, 3], [np.array([[0, 3]])])],
    "nn.Conv1d": [([2, 4, 3], [_x(2, 2, 6)])],
    "nn.Conv2d": [([2, 4, (3, 2), 1, 1], _IMAGES)],
    "nn.ConvTranspose2d": [([2, 4, 3, 2, 1], _IMAGES)],
    "nn.LayerNorm": [([(5, 4)], _IMAGES)],
    "nn.RMSNorm": [([4], _IMAGES)],
    "nn.BatchNorm1d": [([3], [_x(4, 3)])],
    "nn.BatchNorm2d": [([2], _IMAGES)],
    "nn.GroupNorm": [([1, 2], _IMAGES)],
    "nn.MaxPool2d": [([2], _IMAGES)],
    "nn.AdaptiveAvgPool2d": [([(2, 3)], _IMAGES)],
    "nn.Flatten": [([1, 2], _IMAGES)],
    **{f"nn.{name}": [([], _IMAGES)] for name in ("Dropout", "GELU", "ReLU", "SiLU", "Tanh")},
    "nn.Sequential": [([_LAYER, _LAYER], [_x(4, 3)]), ([{"a": _LAYER}], [_x(4, 3)])],
    "nn.ModuleList": [([[_LAYER, _LAYER]], [])],
    "nn.Module.load_state_dict": [([_WEIGHTS, False], [])],
    "nn.Module.functional_call": [([_WEIGHTS, _x(4, 3)], [])],
    "nn.Module.register_buffer": [(["scale", _x(3)], [])],
    "optim.Adam.load_state_dict": [([_adam_state()], [])],
    "save": [
        (["a.npy", _x(3)], []),
        (["a.safetensors", _WEIGHTS, {"a": "b"}], []),
        (["a.npz", _WEIGHTS], []),
    ],
    "registry.get": [(["add", "cpu"], [])],
    "registry.is_available": [(["add", "cpu"], [])],
}
