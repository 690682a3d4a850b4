"""einsum on sound and damaged subscripts, against NumPy. Integers make the comparison exact."""

from dataclasses import dataclass

import numpy as np

import strida as sd
from fuzz import Disagreement, Fault, Outcome, Target, between, pick
from fuzz.damage import damaged
from fuzz.refusals import attempt
from fuzz.worker import ask
from support.arrays import sample
from support.views import KINDS, Guarded

_LETTERS = "abcAZz"
_TOKENS = [*b"a b z Z , , -> - > . .. ... ... 0 _ ( \xe9 \0".split(), b" ", b" ", b"\t", b"a" * 40]


@dataclass
class EinsumCase:
    subscripts: str
    arrays: list
    kinds: list
    optimize: object

    def __str__(self):
        shapes = ", ".join(f"<{x.dtype}{list(x.shape)}>" for x in self.arrays)
        return f"einsum({self.subscripts!r}, {shapes}, optimize={self.optimize!r})"

    def check(self, settings):
        tensors = [Guarded(*pair).tensor for pair in zip(self.arrays, self.kinds, strict=True)]
        result = attempt(settings, sd.einsum, self.subscripts, *tensors, optimize=self.optimize)
        expected = ask(np.einsum, self.subscripts, *self.arrays)
        if isinstance(result, Exception):
            if not isinstance(result, ValueError):
                raise Fault(f"subscripts: {type(result).__name__}", str(result)) from result
            if not isinstance(expected, Exception):
                raise Disagreement("subscripts: only strida refuses them", str(result))
        elif isinstance(expected, Exception):
            raise Fault("subscripts: bad ones are taken", repr(expected))
        elif result.dtype != expected.dtype or not np.array_equal(result.numpy(), expected):
            raise Fault("subscripts: a wrong result", f"{result!r}, not {expected!r}")
        return Outcome.REFUSED if isinstance(result, Exception) else Outcome.RIGHT


def _term(rng, labels, has_dots):
    labels = list(labels)
    if has_dots:
        labels.insert(between(rng, 0, len(labels)), "...")
    return labels


def draw(rng):
    sizes = {letter: pick(rng, (0, 1, 2, 2, 2, 3, 3, 3, 4, 5)) for letter in _LETTERS}
    unnamed = [between(rng, 1, 3) for _ in range(between(rng, 0, 2))]
    terms, arrays, dtype = [], [], pick(rng, ("i8", "f8", "c16", "i1", "?"))
    for _ in range(pick(rng, (1, 1, 2, 2, 2, 3, 4, 7))):
        letters = [pick(rng, _LETTERS) for _ in range(between(rng, 0, 3))]
        terms.append(term := _term(rng, letters, rng.random() < 0.3))
        shape = []
        for label in term:
            shape += unnamed[between(rng, 0, 2) :] if label == "..." else [sizes[label]]
        shape = [between(rng, 1, 2) if rng.random() < 0.05 else size for size in shape]
        arrays.append(sample(rng, shape, "i1", -2, 2).astype(dtype))
    text = ",".join(map("".join, terms))
    if rng.random() < 0.7:
        kept = [letter for letter in rng.permutation(list(_LETTERS)) if letter in text]
        text += "->" + "".join(_term(rng, kept[: between(rng, 0, 4)], "..." in text))
    for _ in range(pick(rng, (0, 0, 1, 1, 2))):
        text = damaged(rng, text.encode("latin-1"), _TOKENS).decode("latin-1")
    kinds = [pick(rng, KINDS) for _ in arrays]
    return EinsumCase(text, arrays, kinds, pick(rng, (False, True, "optimal")))


TARGETS = [Target("subscripts", draw, 10_000)]
