"""Where a reference is no judge: docs/numpy.md lists the difference, or its result is an accident.

Each public function takes the name of what is called, and the arguments by name.
"""

import numpy as np

from fuzz.arguments import Array, arrays_in, for_reference, leaves
from fuzz.worker import ask

_FITS = ("lstsq", "polyfit")
_SETS = ("isin", "setdiff1d", "intersect1d")
# NumPy wraps or negates these in too few bits.
_NARROWED = {
    "diag": "k",
    "diagonal": "offset",
    "trace": "offset",
    "fromiter": "count",
    "matrix_power": "n",
}
_WRITERS = """__setitem__ fill copyto insert pad full_like put_along_axis fill_diagonal scatter
    masked_fill at"""
# These overflow or cancel on the way, and differently in each library.
_SENSITIVE = """average convolve corrcoef cov cross cumprod cumsum cumulative_prod cumulative_sum
    dequantize dot einsum gradient histogram inner interp linspace logspace logsumexp matmul mean
    median nanmean nanstd nansum nanvar percentile polyfit polyval prod quantile quantize round std
    sum tensordot trace trapezoid var vecdot reduce accumulate __matmul__ __imatmul__ kron outer"""
_FACTORING = "cholesky det eig eigh eigvals inv matrix_power matrix_rank pinv qr slogdet solve svd"
_SENSITIVE_SPACES = ("linalg.", "fft.", "nn.", "random.", "rand", "he_normal")


def _last(name):
    return name.rpartition(".")[2]


def _numbers(value):
    """A number or an operand as an array; anything else as an empty one of objects."""
    if isinstance(value, Array):
        array = np.asarray(value.for_reference())
        return array.astype("f4") if array.dtype.kind == "V" else array
    if type(value) is int and not -(2**63) <= value < 2**63:
        return np.asarray(2**63 - 1)
    is_number = isinstance(value, (int, float, complex, np.generic))
    return np.asarray(value) if is_number else np.empty(0, object)


def _kinds(value):
    return {_numbers(leaf).dtype.kind for leaf in leaves(value)}


def _is_scalar(value):
    return not _numbers(value).ndim


def _is_operand(value):
    return (isinstance(value, Array) and value.form != "list") or _is_scalar(value)


def _is_empty(value):
    return not leaves(value) or any(not array.values.size for array in arrays_in(value))


def _is_moderate(value):
    for numbers in map(_numbers, leaves(value)):
        sizes, limit = np.abs(numbers.ravel().astype(complex)), 16 if numbers.dtype == "f2" else 1e3
        if not ((sizes == 0) | ((sizes > 1e-4) & (sizes < limit))).all():
            return False
    return True


def _is_sorted(value):
    array = ask(lambda: np.asarray(for_reference(value)))
    return ask(lambda: bool((array[1:] > array[:-1]).all())) is True


def _is_well_conditioned(value):
    condition = ask(lambda: np.linalg.cond(np.array(for_reference(value), complex)))
    return not isinstance(condition, Exception) and bool((condition < 100).all())


def is_endless(name, named):
    """Whether the call asks for billions of steps in Python, which NumPy would take as well."""
    is_long = any(array.is_vast for array in arrays_in(named)) or any(
        isinstance(leaf, range) and leaf[2**30 :] for leaf in leaves(named)
    )
    return is_long and name in ("apply_along_axis", "fromiter", "polyval")


def is_comparable(name, named):
    """Whether the two should agree at all."""
    name, given = _last(name), list(named.values()) or [None]
    is_in_place = name.startswith("__i") and name not in ("__invert__", "__index__")
    differences = (
        any(isinstance(leaf, bytes) for leaf in leaves(named)),  # a buffer here, a string there
        name != "where" and _kinds(named.get("where", True)) != {"b"},
        name in ("isscalar", "may_share_memory"),
        name in _SETS and "assume_unique" in named,  # which they seldom are
        name in ("__eq__", "__contains__") and ("O" in _kinds(named) or dict in map(type, given)),
        # A 0-d tensor is a scalar: it is rebound, and it repeats a sequence.
        is_in_place and _is_scalar(given[0]),
        name == "__mul__" and _is_scalar(given[0]) and not _is_operand(given[-1]),
        name in ("fftn", "ifftn", "real", "imag", "union1d") and any(map(_is_scalar, given)),
        name in ("bincount", "corrcoef", "pinv") and any(map(_is_empty, given)),
        name in ("max", "min") and "out" in named and _is_scalar(given[0]),
        name in ("fftfreq", "rfftfreq") and "c" in _kinds(named),
        name == "concat" and any(map(_is_scalar, leaves(given[0]))),
        name in ("split", "array_split") and not _is_operand(given[0]),  # NumPy takes its `len`
        name == "unique" and "sorted" in named,
        name == "arange" and "u" in _kinds(named),  # NumPy's `stop - start` wraps
        name == "diff" and not _is_operand(given[0]),  # which NumPy may hand back
        len(set(outs := arrays_in(named.get("out")))) < len(outs),
        {"initial", "out"} <= named.keys(),  # NumPy then reduces in the dtype of `out`
        name == "nan_to_num" and any(x.values.dtype.kind == "V" for x in arrays_in(named)),
        name == "fromiter" and type(named.get("count")) is int and named["count"] < -1,
        name in ("hfft", "ifft2", "irfft2") and "out" in named,  # which NumPy drops
        name in _NARROWED and not _is_moderate(named.get(_NARROWED[name])),
        name == "view" and named.get("dtype", 0) is None,  # which NumPy takes for float64
        name.endswith(("var", "std")) and "c" in _kinds(named.get("mean")),
        name in _FITS and "rcond" in named,  # LAPACK replaces one that is not between 0 and 1
        name == "lstsq" and not _is_well_conditioned(given[0]),
        name == "polyfit" and not _is_sorted(given[0]),
    )
    return not any(differences)


def has_known_dtypes(name, named):
    name = _last(name)
    differences = (
        name in _FITS,  # whose rank is LAPACK's int32
        "bfloat16" in repr(named.get("dtype")),  # for which NumPy has no rules
        name == "indices" and named.get("dtype", 0) is None,
        "mean" in named or (name == "cov" and "dtype" in named),
        any(type(leaf) is int and not -(2**63) <= leaf < 2**63 for leaf in leaves(named)),
        # With nothing to compute, NumPy often skips its promotion.
        name in _SENSITIVE.split() and any(map(_is_empty, named.values())),
        "fft" in name and (_is_empty(named.get("s")) or _is_empty(named.get("axes"))),
    )
    return not any(differences)


def has_known_values(name, named):
    last, given, kinds = _last(name), list(named.values()) or [None], _kinds(named)
    dtype = named.get("dtype") is not None and ask(np.dtype, for_reference(named["dtype"]))
    targets = _kinds(given[0]) if last in _WRITERS.split() else {getattr(dtype, "kind", None)}
    is_whole = not _kinds(given[0]) & {"f", "c"}
    has_fractions = (
        kinds & {"f", "c"}
        or last in ("linspace", "logspace")
        or last.endswith(("mean", "var", "std"))
    )
    differences = (
        targets & {"b", "i", "u"} and has_fractions,  # floats saturate
        last in ("reciprocal", "trapezoid") and is_whole,
        last == "round" and "decimals" in named and is_whole,  # which saturates
        last in ("norm", "vector_norm") and not _is_moderate(named.get("ord")),
        last == "searchsorted" and ("sorter" in named or not _is_sorted(given[0])),
        last == "interp" and not _is_sorted(named.get("xp")),
        (name.startswith("fft.") or last.endswith(("var", "std"))) and _is_empty(given[0]),
    )
    return is_stable(name, named) and not any(differences)


def is_stable(name, named):
    """Whether the values are the same for any layout, and any order of arithmetic."""
    last, order = _last(name), named.get("order")
    is_sensitive = last in _SENSITIVE.split() or name.startswith(_SENSITIVE_SPACES)
    operands = {key: value for key, value in named.items() if key not in ("eps", "seed", "out")}
    differences = (
        last in ("ravel", "tobytes", "reshape") and type(order) is str and order in "AK",
        "unique_indices" in named,  # a promise, which random indices break
        is_sensitive and not _is_moderate(operands),
        last in _FACTORING.split() and not _is_well_conditioned(next(iter(named.values()))),
    )
    return not any(differences)
