"""The public names: a promise for good, so none may go, and none may slip in.

A row in the table also declares a name, so a new operation need not be listed here.
"""

import functools
import re
from pathlib import Path

import pytest

import strida as sd
from table import all_rows

NAMES = {
    sd: """
    AxisError Device Layout Storage Tensor abs absolute acos acosh add all allclose amax amin angle
    any append apply apply_along_axis apply_over_axes arange arccos arccosh arcsin arcsinh arctan
    arctan2 arctanh are_broadcastable argmax argmin argpartition argsort argwhere array array_equal
    array_split as_strided asarray ascontiguousarray asfortranarray asin asinh astype atan atan2
    atanh atleast_1d atleast_2d atleast_3d average bfloat16 bincount bitwise_and bitwise_invert
    bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor bool bool_ broadcast_arrays
    broadcast_shapes broadcast_to can_cast cast cbrt ceil clip column_stack complex128 complex64
    complexfloating concat concatenate conj conjugate convolve copy copysign copyto corrcoef cos
    cosh count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum custom_vjp deg2rad
    delete dequantize diag diagonal diff digitize divide divmod dot dstack dtype e einsum empty
    empty_cache empty_like equal erf errstate exp exp2 expand_dims expm1 eye fft fill_diagonal finfo
    flatnonzero flatten flip float16 float32 float64 float8 float8_e4m3fn float8_e5m2 floating floor
    floor_divide fmax fmin fmod from_dlpack frombuffer fromfunc fromfunction fromiter full full_like
    gather generic get_default_dtype get_num_threads get_printoptions grad gradient greater
    greater_equal he_normal hessian histogram hstack hypot identity iinfo imag index_select indices
    inexact inf info inner insert int16 int32 int4 int64 int8 integer interp intersect1d intp invert
    iota isclose isdtype isfinite isin isinf isnan isscalar issubdtype ix_ jacfwd jacrev jit jvp
    kernel kron left_shift less less_equal lexsort linalg linspace load log log10 log1p log2
    logaddexp logical_and logical_not logical_or logical_xor logspace logsumexp masked_fill
    masked_select matmul matrix_transpose max maximum may_share_memory mean median memory_stats
    meshgrid mgrid min minimum mod moveaxis multiply nan nan_to_num nanmax nanmean nanmin nanstd
    nansum nanvar ndarray ndim negative newaxis nextafter nn no_grad nonzero not_equal number ones
    ones_like optim outer pad partition percentile permute permute_dims pi polyfit polyval positive
    pow power printoptions prod promote_types ptp put_along_axis quantile quantize rad2deg rand
    randn random ravel real reciprocal registry remainder remat repeat reset_peak_memory reshape
    result_type right_shift rint roll round save savez savez_compressed scatter searchsorted
    set_default_dtype set_num_threads set_printoptions setdiff1d shape sign signbit signedinteger
    sin sinh size sliding_window_view sort split sqrt square squeeze stack std subtract sum swapaxes
    take take_along_axis tan tanh tensordot tile topk trace transpose trapezoid tril tril_indices
    triu triu_indices true_divide trunc trunc_divide uint16 uint32 uint64 uint8 union1d unique
    unique_all unique_counts unique_inverse unique_values unravel_index unsignedinteger unsqueeze
    unstack value_and_grad var vecdot vectorize vjp vmap vstack where zeros zeros_like
    """,
    sd.Tensor: """
    T all any argmax argmin argsort astype backward base batch_dims byte_offset cast checkpoint clip
    conj conjugate contiguous copy cumprod cumsum detach device diagonal dot dtype eval expand fill
    flags flat flatten flip grad imag item itemsize layout mT max mean min name nbytes ndim nonzero
    numpy offset pad permute prod ravel real repeat requires_grad requires_grad_ reshape round shape
    shrink size sort squeeze std storage strides sum swapaxes take tangent to_device tobytes tolist
    trace transpose try_reshape unsqueeze var view zero_grad
    """,
    sd.random: """
    Generator choice default_rng normal permutation rand randint randn random seed shuffle threefry
    uniform
    """,
    sd.random.Generator: """
    binomial choice exponential integers lognormal normal permutation poisson random shuffle spawn
    standard_normal uniform
    """,
    sd.nn: """
    AdaptiveAvgPool2d BatchNorm1d BatchNorm2d Conv1d Conv2d ConvTranspose2d Dropout Embedding
    Flatten GELU GroupNorm Identity LayerNorm Linear MaxPool2d Module ModuleList Parameter RMSNorm
    ReLU Sequential SiLU Tanh adaptive_avg_pool1d adaptive_avg_pool2d adaptive_max_pool1d
    adaptive_max_pool2d avg_pool1d avg_pool2d avg_pool3d batch_norm binary_cross_entropy_with_logits
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d cross_entropy dropout embedding fold
    functional_call gelu glu group_norm interpolate layer_norm leaky_relu linear log_softmax
    max_pool1d max_pool2d max_pool3d mse_loss one_hot relu rms_norm scaled_dot_product_attention
    sigmoid silu softmax softplus tanh unfold
    """,
    sd.nn.Module: """
    astype eval forward load_state_dict named_modules named_parameters parameters register_buffer
    state_dict train training zero_grad
    """,
    sd.linalg: """
    LinAlgError cholesky cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm
    matrix_power matrix_rank matrix_transpose norm outer pinv qr slogdet solve svd svdvals tensordot
    trace vecdot vector_norm
    """,
    sd.fft: """
    fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft
    rfft2 rfftfreq rfftn
    """,
    sd.optim: "Adam AdamW SGD clip_grad_norm",
    sd.optim.Adam: "load_state_dict lr state_dict step zero_grad",
    sd.registry: "devices get is_available ops register",
    sd.Layout: "dtype is_blas_target is_broadcast is_c is_f shape strides",
    sd.dtype: "c_type dtype hasobject itemsize kind name type",
    sd.Storage: "nbytes",
}

# What gives no tensor that a row could check, by the file that tests it instead.
NOT_IN_THE_TABLE = {
    "test_arrange": "are_broadcastable isscalar ndim shape size",
    "test_custom_vjp": "custom_vjp",
    "test_derivatives": "grad hessian jacfwd jacrev jvp value_and_grad vjp",
    "test_distributions": "binomial poisson",
    "test_errors": "set_num_threads",
    "test_jit": "jit",
    "test_kernel": "kernel",
    "test_load": "load",
    "test_modules": "functional_call",
    "test_printing": "get_printoptions printoptions set_printoptions",
    "test_random": "default_rng seed spawn",
    "test_remat": "remat",
    "test_runtime": "empty_cache get_num_threads info memory_stats reset_peak_memory",
    "test_save": "save savez savez_compressed",
    "test_tensor": """broadcast_shapes can_cast get_default_dtype isdtype issubdtype
        may_share_memory promote_types result_type set_default_dtype""",
    "test_vmap": "vmap",
}


def declared(space):
    """The names that are listed above, or that have a row."""
    paths = (row.name.split(".") for row in all_rows())
    in_rows = {name for *owners, name in paths if functools.reduce(getattr, owners, sd) is space}
    return set(NAMES[space].split()) | {name for name in in_rows if not name.startswith("_")}


@pytest.mark.parametrize("space", NAMES, ids=lambda space: space.__name__)
def test_the_public_names_are_exactly_these(space):
    assert {name for name in dir(space) if not name.startswith("_")} == declared(space)


def test_every_function_has_a_row_in_the_table():
    covered = set()
    for row in all_rows():
        function = sd
        for part in row.name.split("."):
            function = getattr(function, part)
        covered.add(id(function))
    elsewhere = " ".join(NOT_IN_THE_TABLE.values()).split()
    missing = [
        f"{space.__name__}.{name}"
        for space in (sd, sd.nn, sd.linalg, sd.fft, sd.random, sd.random.Generator)
        for name in NAMES[space].split()
        if callable(member := getattr(space, name)) and not isinstance(member, (type, sd.dtype))
        if id(member) not in covered and name not in elsewhere
    ]
    assert not missing


@pytest.mark.parametrize("module", NOT_IN_THE_TABLE)
def test_what_has_no_row_is_tested_elsewhere(module):
    source = Path(__file__).with_name(f"{module}.py").read_text()
    for name in NOT_IN_THE_TABLE[module].split():
        assert re.search(rf"\b{name}\b", source), name


def test_every_function_has_a_docstring():
    members = [getattr(space, name) for space in NAMES for name in declared(space)]
    assert not [member for member in members if callable(member) and not member.__doc__]
