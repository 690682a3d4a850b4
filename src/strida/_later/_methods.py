"""The methods that come from these families. `strida._methods.LATER` lists their names."""

from strida import _pickles
from strida._interop import buffer, dlpack, numpy_dispatch
from strida._methods import attribute, install, writable
from strida._ops import (
    flat as flattened,
    function_methods,
    gather,
    indexing,
    products,
    scan,
    sort as sorting,
    statistics,
)
from strida._ops.elementwise import BINARY_FUNCTIONS
from strida._text import html
from strida._transforms import imperative, inspection, remat


class LaterMethods:
    """More members of `Tensor`."""

    dot = products.dot
    var = statistics.var
    std = statistics.std
    sort = sorting.sort_in_place
    argsort = sorting.argsort
    cumsum = scan.cumsum
    cumprod = scan.cumprod
    take = gather.take
    repeat = gather.repeat
    flat = writable(flattened.flat)
    _repr_html_ = html.to_html

    # Python's protocols, and those of other libraries
    __copy__ = imperative.shallow_copy
    __deepcopy__ = imperative.deep_copy
    __reduce_ex__ = _pickles.reduce
    __getstate__ = _pickles.own_state
    __buffer__ = buffer.to_buffer
    __bytes__ = buffer.to_bytes
    __sizeof__ = buffer.size_of
    __array_ufunc__ = numpy_dispatch.array_ufunc
    __array_function__ = numpy_dispatch.array_function
    __dlpack__ = dlpack.to_dlpack
    __dlpack_device__ = dlpack.dlpack_device

    # Derivatives and transforms
    requires_grad = writable(inspection.requires_grad, imperative.set_requires_grad)
    requires_grad_ = imperative.set_requires_grad
    grad = writable(imperative.get_grad, imperative.set_grad)
    zero_grad = imperative.zero_grad
    backward = imperative.backward
    detach = imperative.detach
    tangent = attribute(inspection.tangent)
    batch_dims = attribute(inspection.batch_dims)
    checkpoint = remat.checkpoint


install(LaterMethods)
for _name, _method in {
    "reduce": function_methods.reduce_with,
    "accumulate": function_methods.accumulate_with,
    "outer": function_methods.outer_with,
    "at": indexing.apply_at,
}.items():
    _method.__name__ = _name  # a bound method pickles as that attribute of its owner
    for _function in BINARY_FUNCTIONS:
        setattr(_function, _name, _method.__get__(_function))
