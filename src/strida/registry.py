"""The kernels by operation and device.

An op is named after its public function, and a kernel is a callable with that function's
signature. Functions that are not listed are views, or are composed of listed ops.
"""

from strida._interop.naming import adopt as _adopt
from strida._registry import devices, get, is_available, ops, register

__all__ = ["devices", "get", "is_available", "ops", "register"]
_adopt(globals())
