"""Drawing views with Hypothesis, as steps that apply to NumPy arrays and to tensors alike."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import strida as sd


class Step(NamedTuple):
    name: str
    argument: object

    def __call__(self, x):
        if self.name == "index":
            return x[self.argument]
        if isinstance(x, sd.Tensor):
            return getattr(x, self.name)(self.argument)
        if self.name == "shrink":
            return x[(*(slice(*bound) for bound in self.argument), ...)]
        if self.name == "flip":
            return np.flip(x[..., None], self.argument)[..., 0]  # never a scalar
        functions = {"permute": "transpose", "expand": "broadcast_to"}
        return getattr(np, functions.get(self.name, self.name))(x, self.argument)


def _factors(draw, size):
    shape = []
    for _ in range(draw(st.integers(0, 3))):
        divisors = [n for n in range(1, size + 1) if size % n == 0] if size else [1, 2]
        shape.append(draw(st.sampled_from(divisors)))
        size //= shape[-1]
    return tuple(draw(st.permutations([*shape, size])))


def draw_view(draw, array, *, writable=False, padding=False):
    """A step that suits `array`."""
    shape = array.shape
    names = ["index", "index", "permute", "flip", "shrink", "reshape"]
    names += ["expand"] * (not writable) + ["pad", "pad"] * (padding and array.ndim > 0)
    name = draw(
        st.sampled_from(names + ["diagonal"] * (array.ndim > 1 and not writable and not padding))
    )
    if name == "index":
        index = draw(hnp.basic_indices(shape, allow_newaxis=True))
        index = index if isinstance(index, tuple) else (index,)
        return Step(name, index if ... in index else (*index, ...))
    if name == "permute":
        return Step(name, tuple(draw(st.permutations(range(len(shape))))))
    if name == "flip":
        return Step(name, tuple(axis for axis in range(len(shape)) if draw(st.booleans())))
    if name == "shrink":
        return Step(name, [sorted(draw(st.integers(0, n)) for _ in "ab") for n in shape])
    if name == "reshape":
        return Step(name, _factors(draw, array.size))
    if name == "expand":
        return Step(name, (2, *(draw(st.integers(1, 3)) if n == 1 else n for n in shape)))
    if name == "diagonal":
        return Step(name, draw(st.integers(-2, 2)))
    return Step(name, [[draw(st.integers(0, 2)) for _ in "ab"] for _ in shape])


def draw_chain(draw, array, **options):
    """Up to four steps, the first of which suits `array`."""
    chain = []
    for _ in range(draw(st.integers(0, 4))):
        chain.append(draw_view(draw, array, **options))
        array = chain[-1](array)
    return chain


def follow(chain, x):
    for step in chain:
        x = step(x)
    return x
