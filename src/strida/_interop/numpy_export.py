"""Handing tensors to NumPy without a copy. The other direction is in `_core/foreign.py`."""

from __future__ import annotations

from strida._core.dtype import sized
from strida._core.recording import refuse_to_freeze
from strida._core.spec import META, PADDED, READONLY
from strida._ops.reinterpret import view
from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._native import Storage


def array_interface(self: Tensor, /) -> dict[str, Any]:
    """NumPy's array interface, version 3."""
    if self.dtype._typestr is None or self._spec.flags & META:
        # NumPy then turns to __array__, which can do more and can say what is wrong.
        raise AttributeError(f"a {self.dtype} tensor on {self.device} has no __array_interface__")
    refuse_to_freeze("__array_interface__")
    x = readable("__array_interface__", self, exported=True)
    spec = x._spec
    # Consumers keep `self` alive, but not a temporary copy: that goes as a buffer, which they hold.
    data = x._storage if self._spec.flags & PADDED else (x._address, bool(spec.flags & READONLY))
    return {
        "version": 3,
        "shape": spec.shape,
        "typestr": spec.dtype._typestr,
        "strides": spec.strides,  # given None, Pillow would ask for the buffer protocol
        "data": data,
    }


def numpy(self: Tensor, /) -> Any:
    """A NumPy array that shares this tensor's memory. bfloat16 needs the ml_dtypes package."""
    import numpy

    x = readable("numpy", self, exported=True)
    if x.dtype._typestr is not None:
        return numpy.asarray(x)
    try:
        dtype = x.dtype.dtype
    except AttributeError as error:
        raise TypeError(f"numpy: {error}") from None
    return numpy.asarray(view(x, sized("u", x.itemsize))).view(dtype)


def to_array(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    """NumPy's `__array__` protocol."""
    array = numpy(self)
    return array.__array__(dtype, copy=copy) if dtype is not None or copy else array


def base(self: Tensor, /) -> Storage:
    """What owns the memory, as in NumPy. That is never a tensor, so it is always `storage`."""
    return self.storage
