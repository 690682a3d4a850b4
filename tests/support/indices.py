"""Random indices of every kind, and values to set with them."""

import numpy as np
from hypothesis import strategies as st

import strida as sd
from support.arrays import INTEGERS, sample
from support.views import KINDS, Guarded

ERRORS = (IndexError, ValueError, TypeError)
seeds = st.integers(0, 2**32 - 1)
shapes = st.lists(st.sampled_from([1, 2, 3, 3, 4, 5, 19, 0]), max_size=4).map(tuple)


@st.composite
def indices(draw, shape):
    """An index for NumPy and the same for strida. Most are valid."""
    rng = np.random.default_rng(draw(seeds))
    common = draw(st.sampled_from([(3,), (1,), (2, 3), (0,), (20,), (2, 1, 2)]))
    kinds = [
        "int",
        "slice",
        "whole",
        "array",
        "array",
        "mask",
        "mask",
        "none",
        "ellipsis",
        "bool",
        "scalar",
    ]
    pairs, axis = [], 0
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=len(shape) + 1)):
        size, wild = shape[axis] if axis < len(shape) else 2, rng.random() < 0.03
        reach = max(size + 2 * wild, 1)
        if kind in ("int", "scalar"):
            item = int(rng.integers(-reach, reach))
            own = (np.int16(item), sd.asarray(item))[rng.integers(2)] if kind == "scalar" else item
            pairs.append((item, own))
        elif kind in ("slice", "whole", "none", "ellipsis", "bool"):
            fixed = {
                "whole": slice(None),
                "none": None,
                "ellipsis": ...,
                "bool": rng.random() < 0.8,
            }
            item = draw(st.slices(size)) if kind == "slice" else fixed[kind]
            pairs.append((item, item))
        else:
            if kind == "mask":
                sizes = [n + wild for n in shape[axis : axis + rng.integers(0, 4)]]
                item = np.asarray(rng.random(sizes) < rng.choice([0.1, 0.5, 1]))
                axis += item.ndim - 1
            else:
                sizes = [n if rng.random() < 0.8 else 1 for n in common[rng.integers(-1, 2) :]]
                dtype = INTEGERS[rng.integers(len(INTEGERS))]
                item = rng.integers(-reach * (dtype.kind == "i"), reach, sizes).astype(dtype)
            form = rng.integers(4)
            if form == 0 and item.ndim:
                pairs.append((item.tolist(), item.tolist()))
            elif form == 1 or not item.ndim:
                pairs.append((item, item))
            else:
                pairs.append((item, Guarded(item, KINDS[rng.integers(len(KINDS))]).tensor))
        if kind == "ellipsis":
            axis = int(rng.integers(min(axis, len(shape)), len(shape) + 1))
        elif kind not in ("none", "bool"):
            axis += 1
    if len(pairs) == 1 and draw(st.booleans()):
        return pairs[0]
    return tuple(zip(*pairs, strict=True))


def outcome(function):
    """What a call gives, or the class of what it raises."""
    try:
        return function()
    except ERRORS as error:
        return next(kind for kind in ERRORS if isinstance(error, kind))


def values_for(rng, array, index):
    """Values that mostly broadcast to the selection."""
    selection = outcome(lambda: array[index])
    shape = () if selection is IndexError else np.shape(selection)
    sizes = [n if rng.random() < 0.7 else 1 for n in shape[rng.integers(-1, 2) * rng.integers(3) :]]
    if shape and 0 not in shape and rng.random() < 0.15:
        sizes.insert(0, 1 if rng.random() < 0.7 else 2)
    return sample(rng, sizes, array.dtype, 0, 99)
