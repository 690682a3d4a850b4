"""strida: an eager, NumPy-style tensor library on tuned C kernels."""

from strida import _methods as _methods, registry as registry
from strida._core.device import Device as Device
from strida._core.dtype import (
    DType as _DType,
    bfloat16 as bfloat16,
    bool_ as bool_,
    complex64 as complex64,
    complex128 as complex128,
    float16 as float16,
    float32 as float32,
    float64 as float64,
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
from strida._native import Storage as Storage
from strida._ops.arithmetic import (
    abs as abs,
    add as add,
    ceil as ceil,
    conj as conj,
    copysign as copysign,
    deg2rad as deg2rad,
    divide as divide,
    divmod as divmod,
    floor as floor,
    floor_divide as floor_divide,
    fmax as fmax,
    fmin as fmin,
    fmod as fmod,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    negative as negative,
    nextafter as nextafter,
    positive as positive,
    pow as pow,
    rad2deg as rad2deg,
    reciprocal as reciprocal,
    remainder as remainder,
    rint as rint,
    round as round,
    sign as sign,
    sqrt as sqrt,
    square as square,
    subtract as subtract,
    trunc as trunc,
    trunc_divide as trunc_divide,
)
from strida._ops.choice import (
    clip as clip,
    isclose as isclose,
    nan_to_num as nan_to_num,
    where as where,
)
from strida._ops.copying import astype as astype, cast as cast, copy as copy, copyto as copyto
from strida._ops.creation import (
    array as array,
    asarray as asarray,
    ascontiguousarray as ascontiguousarray,
    asfortranarray as asfortranarray,
    empty as empty,
    empty_like as empty_like,
    eye as eye,
    frombuffer as frombuffer,
    full as full,
    full_like as full_like,
    identity as identity,
    ones as ones,
    ones_like as ones_like,
    zeros as zeros,
    zeros_like as zeros_like,
)
from strida._ops.dtypes import (
    can_cast as can_cast,
    complexfloating as complexfloating,
    finfo as finfo,
    floating as floating,
    generic as generic,
    iinfo as iinfo,
    inexact as inexact,
    integer as integer,
    isdtype as isdtype,
    issubdtype as issubdtype,
    number as number,
    promote_types as promote_types,
    result_type as result_type,
    signedinteger as signedinteger,
    unsignedinteger as unsignedinteger,
)
from strida._ops.join import concat as concat, stack as stack
from strida._ops.logic import (
    bitwise_and as bitwise_and,
    bitwise_invert as bitwise_invert,
    bitwise_left_shift as bitwise_left_shift,
    bitwise_or as bitwise_or,
    bitwise_right_shift as bitwise_right_shift,
    bitwise_xor as bitwise_xor,
    equal as equal,
    greater as greater,
    greater_equal as greater_equal,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    less as less,
    less_equal as less_equal,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
    not_equal as not_equal,
    signbit as signbit,
)
from strida._ops.math import (
    acos as acos,
    acosh as acosh,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atan2 as atan2,
    atanh as atanh,
    cbrt as cbrt,
    cos as cos,
    cosh as cosh,
    erf as erf,
    exp as exp,
    exp2 as exp2,
    expm1 as expm1,
    hypot as hypot,
    log as log,
    log1p as log1p,
    log2 as log2,
    log10 as log10,
    logaddexp as logaddexp,
    sin as sin,
    sinh as sinh,
    tan as tan,
    tanh as tanh,
)
from strida._ops.pad import pad as pad
from strida._ops.ranges import (
    arange as arange,
    iota as iota,
    linspace as linspace,
    logspace as logspace,
)
from strida._ops.reduce import (
    all as all,
    any as any,
    argmax as argmax,
    argmin as argmin,
    max as max,
    mean as mean,
    min as min,
    prod as prod,
    sum as sum,
)
from strida._ops.reinterpret import imag as imag, may_share_memory as may_share_memory, real as real
from strida._ops.reshape import flatten as flatten, ravel as ravel, reshape as reshape
from strida._ops.views import (
    broadcast_arrays as broadcast_arrays,
    broadcast_shapes as broadcast_shapes,
    broadcast_to as broadcast_to,
    expand_dims as expand_dims,
    flip as flip,
    matrix_transpose as matrix_transpose,
    moveaxis as moveaxis,
    permute as permute,
    permute_dims as permute_dims,
    squeeze as squeeze,
    swapaxes as swapaxes,
    transpose as transpose,
)
from strida._version import __version__ as __version__

e = 2.718281828459045
pi = 3.141592653589793
inf = float("inf")
nan = float("nan")
newaxis = None

dtype = _DType
bool = bool_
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

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida import nn as nn, random as random
else:

    def __getattr__(name):
        """Loads the larger submodules on first use, which keeps `import strida` quick."""
        if name not in ("nn", "random"):
            raise AttributeError(f"module 'strida' has no attribute {name!r}")
        return __import__(f"strida.{name}", fromlist=["_"])
