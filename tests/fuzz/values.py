"""Values for arguments: awkward ones, and those that a parameter's name and type suggest."""

import numpy as np

import strida as sd
from fuzz import between, pick
from fuzz.arguments import Array, Fresh
from support.arrays import DTYPES, STORED, sample
from support.views import KINDS

HUGE = (2**31, 2**40, 2**62, 2**63 - 1, 2**63, 2**64, 10**400, -(2**31), -(2**63), -(2**70))
_REALS = (0.0, -0.0, 0.5, 1.0, 2.0, -1.5, 1e-300, 1e300, np.inf, -np.inf, np.nan)
_ODD = (
    *(None, None, None, True, False, ..., 1j, "", "a", "1", b"a", int),
    *((), [], {}, [[]], [None], ["a"], (0, 0), (1, -1), (0.5, 2), [[1], 2], [[0, 1], [1, 0]]),
    *((1,) * 33, (2**31, 2**31), (0, 2**40), {"a": 1}, {0: 1}, frozenset([1])),
    *(slice(None), slice(1, None, -1), range(2), range(2**40), range(2**70)),
    *(np.int8(2), np.uint64(1), np.float32(0.5), np.True_),
    Fresh("object()", object),
    Fresh("iter([1, 0])", lambda: iter([1, 0])),
    Fresh("float32", lambda: sd.float32, lambda: np.dtype("f4")),
)
_WORDS = {
    "UPLO": "L U",
    "approximate": "none tanh",
    "bins": "auto fd doane scott rice sturges sqrt",
    "casting": "no equiv safe same_kind unsafe",
    "device": "cpu cpu meta",
    "floatmode": "fixed unique maxprec",
    "indexing": "xy ij",
    "kind": "stable quicksort introselect table integral numeric",
    "method": "linear lower higher nearest midpoint inverted_cdf hazen median_unbiased",
    "mode": """constant edge reflect symmetric wrap clip raise full same valid set add nearest
        linear bilinear bicubic reduced complete r""",
    "norm": "backward ortho forward",
    "ord": "fro nuc",
    "order": "C F A K",
    "padding": "same valid",
    "padding_mode": "zeros reflect replicate circular",
    "reduction": "none sum mean",
    "side": "left right",
    "signature": "(n)->() (n),(n)->(n) ()->(k) (n)-> (m,n)->(n,m)",
}
_MASKS = ("where", "mask", "condition")
_INDICES = ("indices", "kth", "obj", "sorter", "repeats", "fweights", "target")
_FUNCTIONS = (
    Fresh("lambda x, *_: x", lambda: lambda x, *_: x),
    Fresh("lambda x, *_: (x * x).sum()", lambda: lambda x, *_: (x * x).sum()),
    Fresh("lambda x, *_: (x.sum(), x)", lambda: lambda x, *_: (x.sum(), x)),
    Fresh("lambda *_: None", lambda: lambda *_: None),
)


def any_dtype(rng):
    return pick(rng, STORED if rng.random() < 0.05 else DTYPES)


def any_shape(rng):
    return tuple(
        pick(rng, (0, 1, 1, 2, 2, 3, 3, 4, 5)) for _ in range(pick(rng, (0, 1, 1, 2, 2, 3)))
    )


def any_array(rng, shape=None, dtype=None, low=-4, high=4):
    shape = any_shape(rng) if shape is None else shape
    dtype = pick(rng, ("f4", "f8", "i8", any_dtype(rng))) if dtype is None else dtype
    return Array(sample(rng, shape, dtype, low, high), pick(rng, KINDS))


def awkward(rng):
    match rng.integers(8):
        case 0:
            return between(rng, -3, 5)
        case 1:
            return pick(rng, HUGE)
        case 2:
            return pick(rng, _REALS)
        case 3:
            return any_array(rng)
    return pick(rng, _ODD)


def any_index(rng, shape):
    def bound():
        return pick(rng, (None, None, between(rng, -4, 4), between(rng, -4, 4), pick(rng, HUGE)))

    def item(size):
        match rng.integers(8):
            case 0 | 1:
                return between(rng, -size - 1, size)
            case 2 | 3:
                return slice(bound(), bound(), bound())
            case 4:
                return any_array(rng, pick(rng, ((2,), (2, 1), (0,), ())), "i8", -size, size)
            case 5:
                return any_array(rng, pick(rng, ((size,), shape)), "?")
        return pick(rng, (None, ..., True, [0]))

    items = tuple(map(item, (*shape, 1)[: between(rng, 0, len(shape) + 1)]))
    return items[0] if len(items) == 1 else items


def _like(rng, model, name):
    """An operand that may well go with `model`."""
    shape = model.shape
    shape = pick(rng, (shape, shape, shape[1:], shape[-1:], shape[:1], shape[1:2], ()))
    if name in _MASKS:
        return any_array(rng, shape, "?")
    if name in _INDICES:
        return any_array(rng, shape, "i8", 0, 2)
    return any_array(rng, shape, pick(rng, (model.dtype, model.dtype, None)), pick(rng, (-4, 0)))


def plausible(rng, parameter, model):
    """A value of the kind that `parameter` takes. `model` is another operand of the call."""
    name, kind = parameter.name, str(parameter.annotation)
    if kind.startswith("tuple[Tensor"):
        return any_array(rng, model.shape, model.dtype), _like(rng, model, name)
    kind = pick(rng, [part for part in kind.split(" | ") if part != "None"] or [kind])
    if name in _WORDS and (kind.startswith(("str", "Order", "Literal")) or name == "device"):
        return pick(rng, _WORDS[name].split())
    if name in ("key", "index") and kind in ("Any", "object"):
        return any_index(rng, model.shape)
    if kind.startswith(("Callable", "Function")):
        return pick(rng, _FUNCTIONS)
    if kind.startswith("DTypeLike"):
        dtype = any_dtype(rng)
        return Fresh(dtype.name, lambda: sd.dtype(dtype), lambda: dtype)
    if kind.startswith(("Sequence[Tensor", "Iterable[Tensor", "Parameters")):
        return [_like(rng, model, name) for _ in range(between(rng, 1, 3))]
    if kind == "bool":
        return rng.random() < 0.5
    if kind == "float":
        return pick(rng, (0.0, 1e-3, 0.1, 0.5, 0.9, 1.0, 2.0, 3, -1))
    if kind.startswith("tuple[float"):
        return 0.5, 0.75
    if kind.startswith(
        ("int", "Supports", "Seed", "Shape", "Axis", "Padding", "Output", "Sequence")
    ):
        low, high = (-model.ndim, max(model.ndim - 1, 0)) if name.startswith("ax") else (0, 4)
        numbers = tuple(between(rng, low, high) for _ in range(between(rng, 1, 3)))
        is_one = kind.startswith(("int", "Supports")) or rng.random() < 0.5
        return numbers[0] if is_one and not kind.startswith("Sequence") else numbers
    if kind.startswith("FileLike"):
        return pick(rng, ("a.npy", "a.npz", "a.safetensors", "a"))
    if name == "self" or rng.random() < 0.85:
        return _like(rng, model, name)
    return pick(rng, (between(rng, -3, 5), 0.5))
