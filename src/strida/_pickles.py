"""How tensors pickle.

Stored pickles name `strida._pickles.tensor`. So it never moves, its arguments keep their meaning,
and a new one goes at the end with a default. tests/data/pickles-v1.json holds them to that.
"""

from __future__ import annotations

from strida._core.dtype import DType
from strida._core.foreign import byte_storage, over_bytes
from strida._core.recording import refuse_to_freeze
from strida._core.shapes import as_shape
from strida._core.spec import META, spec_in_order
from strida._core.tensor import Tensor, dense, new_tensor
from strida._ops.copying import copy
from strida._ops.values import readable
from strida._transforms.imperative import detach
from strida._transforms.inspection import layers
from strida._transforms.reverse import PERMANENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, SupportsIndex

    from strida._core.spec import Spec
    from strida._types import Order, Shape


def tensor(
    dtype: str,
    shape: Shape,
    order: Order,
    data: object,
    name: str | None = None,
    requires_grad: bool = False,
    cls: type[Tensor] = Tensor,
) -> Tensor:
    """A writable, aligned tensor from the little-endian bytes of its elements.

    They lie densely in `order`: "C", "F", or the axes from slowest to fastest. `data` is shared if
    it is writable and aligned, and is None for a meta tensor.
    """
    if not isinstance(cls, type) or not issubclass(cls, Tensor):
        raise TypeError(f"unpickle: {cls!r} is not a class of tensors")
    sizes, flags = as_shape("unpickle", shape), META if data is None else 0
    spec = spec_in_order("unpickle", DType(dtype), sizes, order, None, flags)
    values = new_tensor("unpickle", spec) if data is None else _from_bytes(spec, order, data)
    result = object.__new__(cls)
    Tensor.__init__(result, values, name=name, requires_grad=requires_grad)
    return result


def _from_bytes(spec: Spec, order: Order, data: object) -> Tensor:
    storage = byte_storage("unpickle", data)
    if storage.nbytes != spec.nbytes:
        raise ValueError(
            f"unpickle: {spec.dtype} of shape {spec.shape} takes {spec.nbytes:,} bytes, "
            f"but there are {storage.nbytes:,}"
        )
    if not spec.size:
        return new_tensor("unpickle", spec)
    shared = over_bytes("unpickle", storage, spec.dtype, spec.shape, spec.strides, 0)
    is_fit = not storage._readonly and not storage._address % spec.dtype.itemsize
    return shared if is_fit else copy(shared, order)


def _order_of(spec: Spec) -> Order:
    """The order in which the elements lie densely already, or else "C"."""
    if spec.is_c or not spec.is_compact:
        return "C"
    return "F" if spec.is_f else tuple(sorted(range(spec.ndim), key=lambda a: -spec.strides[a]))


def _bytes_of(x: Tensor, protocol: int) -> object:
    from _pickle import PickleBuffer

    refuse_to_freeze("pickle")
    x = readable("pickle", x, exported=True)
    x = x if x._spec.is_compact else copy(x, "C")
    start = x.byte_offset()
    data = memoryview(x.storage)[start : start + x.nbytes] if x.size else memoryview(b"")
    if protocol < 5:
        return bytes(data)
    return PickleBuffer(data if x.flags.writeable else data.toreadonly())


def reduce(self: Tensor, protocol: SupportsIndex, /) -> tuple[Any, ...]:
    """What `pickle` stores: the elements, `name` and `requires_grad`, but no graph or `grad`."""
    # In a transform the tensor stays tracked, so that losing its derivative is an error.
    is_outside = all(trace is PERMANENT for trace, _ in layers("pickle", self))
    x = detach(self) if is_outside else dense(self)
    data = None if x._spec.flags & META else _bytes_of(x, int(protocol))
    arguments = (x.dtype.name, x.shape, _order_of(x._spec), data, self.name, self.requires_grad)
    subclass = () if type(self) is Tensor else (type(self),)
    return tensor, (*arguments, *subclass), self.__getstate__()


def own_state(self: Tensor, /) -> object:
    """The attributes that a subclass adds."""
    state = object.__getstate__(self)
    if not isinstance(state, tuple):
        return state
    slots = {key: value for key, value in state[1].items() if key != "_name"}
    return (state[0], slots) if slots else state[0]
