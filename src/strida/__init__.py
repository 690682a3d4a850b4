"""strida: an eager, NumPy-style tensor library on tuned C kernels.

An operand may be anything that `asarray` takes. These arguments mean the same everywhere:

`axis` counts from the end if it is negative. In a reduction it may be a tuple, or None for all
axes, and `keepdims` leaves the reduced axes in place with size 1.

`dtype` is a dtype, its name, or a Python or NumPy type. `device` is "cpu", or "meta" for a tensor
that has a layout but no memory. `requires_grad` makes a new tensor a leaf, to which `backward`
gives a gradient.

`out` is a tensor that takes the result, and is returned. It may overlap the operands.

`where` is a boolean mask. An elementwise function leaves `out` as it is wherever the mask is false,
and a reduction skips those elements. `initial` is the value that a reduction starts from.

`order` is "C" (row-major), "F" (column-major), "K" (as the operand lies in memory) or "A" ("F" for
a column-major operand, and otherwise "C"). `casting` is a rule of `can_cast`.
"""

from strida import _methods as _methods
from strida._core.device import Device as Device
from strida._core.dtype import (
    DType as _DType,
    bfloat16 as bfloat16,
    bool_ as bool_,
    complex64 as complex64,
    complex128 as complex128,
    float8_e4m3fn as float8_e4m3fn,
    float8_e5m2 as float8_e5m2,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int4 as int4,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from strida._core.layout import Layout as Layout
from strida._core.machine import (
    empty_cache as empty_cache,
    get_num_threads as get_num_threads,
    info as info,
    memory_stats as memory_stats,
    reset_peak_memory as reset_peak_memory,
    set_num_threads as set_num_threads,
)
from strida._core.promotion import (
    get_default_dtype as get_default_dtype,
    set_default_dtype as set_default_dtype,
)
from strida._core.shapes import AxisError as AxisError
from strida._core.tensor import Tensor as Tensor
from strida._interop.files import *
from strida._interop.namespace import *
from strida._interop.naming import adopt as _adopt
from strida._native import Storage as Storage
from strida._ops.arithmetic import *
from strida._ops.choice import *
from strida._ops.copying import *
from strida._ops.creation import *
from strida._ops.dtypes import *
from strida._ops.from_data import *
from strida._ops.join import *
from strida._ops.logic import *
from strida._ops.masks import *
from strida._ops.math import *
from strida._ops.matmul import *
from strida._ops.printing import *
from strida._ops.ranges import *
from strida._ops.reduce import *
from strida._ops.reinterpret import *
from strida._ops.reshape import *
from strida._ops.views import *
from strida._ops.windows import *
from strida._version import __version__ as __version__

e = 2.718281828459045
pi = 3.141592653589793
inf = float("inf")
nan = float("nan")
newaxis = None

dtype = _DType
bool = bool_
float8 = float8_e4m3fn
intp = int64
ndarray = Tensor

# NumPy's spellings
absolute = abs
amax = max
amin = min
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
concatenate = concat
conjugate = conj
invert = bitwise_invert
left_shift = bitwise_left_shift
mod = remainder
power = pow
right_shift = bitwise_right_shift
true_divide = divide
unsqueeze = expand_dims

_adopt(globals())

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida import (
        fft as fft,
        linalg as linalg,
        nn as nn,
        optim as optim,
        random as random,
        registry as registry,
    )
    from strida._later import *
else:
    del TYPE_CHECKING
    _SUBMODULES = ("fft", "linalg", "nn", "optim", "random", "registry")

    def __getattr__(name):
        """Loads the submodules and the families of `_later` on first use."""
        if name in _SUBMODULES:
            return __import__(f"strida.{name}", fromlist=["_"])
        if name == "__all__":
            return [name for name in __dir__() if not name.startswith("_")]
        if not name.startswith("_") and name in __dir__():
            return globals()[name]
        raise AttributeError(f"module 'strida' has no attribute {name!r}")

    def __dir__():
        later = vars(__import__("strida._later", fromlist=["_"]))
        globals().update({name: later[name] for name in later if not name.startswith("_")})
        _adopt(globals())
        return sorted({*globals(), *_SUBMODULES})
