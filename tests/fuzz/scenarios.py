"""What takes more than one call to try: objects with state, settings, and transforms.

Each function stands in for the public name under which `FUNCTIONS` lists it.
"""

import functools
import inspect

import strida as sd


def _on(make, method, then=lambda owner, result: result):
    """`method` of a new object. `then` goes on to use the object."""

    def call(*args, **kwargs):
        return then(owner := make(), getattr(owner, method)(*args, **kwargs))

    call.__signature__ = inspect.signature(getattr(make(), method))
    return call


def on_generator(method):
    return _on(lambda: sd.random.default_rng(0), method)


def _network():
    return sd.nn.Sequential(sd.nn.Linear(3, 2), sd.nn.BatchNorm1d(2))


def _run_network(network, result):
    return result, network(sd.ones((4, 3))), network.state_dict()


def _step(optimizer, parameters):
    for _ in range(2):
        for parameter in parameters:
            parameter.grad = sd.ones_like(parameter)
        optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())


def _tracked(parameters):
    """Leaves in place of the plain float tensors in a list."""
    if type(parameters) is not list:
        return parameters, []
    floats = [isinstance(x, sd.Tensor) and x.dtype.kind == "f" for x in parameters]
    leaves = [
        x.detach().requires_grad_() if is_float else x
        for x, is_float in zip(parameters, floats, strict=True)
    ]
    return leaves, [x for x, is_float in zip(leaves, floats, strict=True) if is_float]


def _optimizer(kind):
    def call(params, *args, **kwargs):
        params, leaves = _tracked(params)
        _step(kind(params, *args, **kwargs), leaves)
        return leaves

    call.__signature__ = inspect.signature(kind)
    return call


@functools.wraps(sd.optim.clip_grad_norm)
def _clip_grad_norm(parameters, *args, **kwargs):
    parameters, leaves = _tracked(parameters)
    for leaf in leaves:
        leaf.grad = leaf.detach().copy()
    return sd.optim.clip_grad_norm(parameters, *args, **kwargs)


def _load_adam(state_dict: "Mapping"):  # noqa: F821
    weight = sd.ones(3, requires_grad=True)
    optimizer = sd.optim.Adam([weight])
    optimizer.load_state_dict(state_dict)
    _step(optimizer, [weight])
    return weight


def _setting(change, restore):
    """`change`, some work under the new setting, and the old one again."""

    @functools.wraps(change)
    def call(*args, **kwargs):
        try:
            change(*args, **kwargs)
            x = sd.arange(6.0).reshape(2, 3) / 7
            return [str(each) for each in (x, x * 1e30j, x > 0, x.sum())]
        finally:
            restore()

    return call


def _assigning(name):
    def call(self, value: "TensorLike", /):  # noqa: F821
        setattr(self := sd.asarray(self), name, value)
        return self

    return call


def _reading(name):
    return lambda self, /: getattr(sd.asarray(self), name)


def _applying(function):
    return lambda self, /: function(sd.asarray(self))


def _flat_item(self, key: "Any", /):  # noqa: F821
    return sd.asarray(self).flat[key]


def _pull_back(f: "Callable", primal, cotangent, *, has_aux: "bool" = False):  # noqa: F821
    return sd.vjp(f, primal, has_aux=has_aux)[1](cotangent)


def _custom_gradient(f: "Callable", forward: "Callable", backward: "Callable", x):  # noqa: F821
    return sd.grad(lambda x: sd.sum(sd.custom_vjp(f, forward, backward)(x)))(x)


def _functional_call(params: "Mapping", x):  # noqa: F821
    return sd.nn.functional_call(_network(), params, x)


_MODULE_METHODS = "astype load_state_dict named_modules register_buffer train zero_grad"
_PROPERTIES = "T mT real imag flags layout offset strides storage base tangent batch_dims"

FUNCTIONS = {
    **{f"nn.Module.{name}": _on(_network, name, _run_network) for name in _MODULE_METHODS.split()},
    "nn.Module.functional_call": _functional_call,
    **{f"optim.{name}": _optimizer(getattr(sd.optim, name)) for name in ("SGD", "Adam", "AdamW")},
    "optim.clip_grad_norm": _clip_grad_norm,
    "optim.Adam.load_state_dict": _load_adam,
    **{f"random.Generator.{name}": on_generator(name) for name in ("binomial", "poisson", "spawn")},
    "set_default_dtype": _setting(sd.set_default_dtype, lambda: sd.set_default_dtype(float)),
    "set_num_threads": _setting(
        sd.set_num_threads, functools.partial(sd.set_num_threads, sd.get_num_threads())
    ),
    "set_printoptions": _setting(
        sd.set_printoptions, functools.partial(sd.set_printoptions, **sd.get_printoptions())
    ),
    **{f"Tensor.{name}": _reading(name) for name in _PROPERTIES.split()},
    **{f"Tensor.{name}.set": _assigning(name) for name in ("real", "imag", "flat", "grad")},
    **{
        f"Tensor.__{f.__name__}__": _applying(f)
        for f in (bool, int, float, complex, len, str, round)
    },
    "Tensor.flat": _flat_item,
    "vjp.pullback": _pull_back,
    "custom_vjp.grad": _custom_gradient,
}
