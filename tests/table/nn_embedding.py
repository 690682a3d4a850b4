import numpy as np

from support.arrays import DTYPES, INTEGERS, sample
from table import Case, Row


def embedding_cases(rng):
    shapes = [(), (7,), (3, 4), (0,), (2, 1, 3)]
    for number, dtype in enumerate(DTYPES):
        indices = sample(rng, shapes[number % 5], INTEGERS[number % 8], 0, 8)
        yield Case(indices, sample(rng, (9, 5), dtype))
    for shape in shapes:
        yield Case(sample(rng, shape, "i8", 0, 3), sample(rng, (4, 19), "f4"))
    yield Case(sample(rng, 3, "i8", 0, 3), sample(rng, (4, 0), "f4"))
    yield Case(sample(rng, 6, "i8", 0, 2), sample(rng, (4, 3), "f4"), padding_idx=-1)


def one_hot_cases(rng):
    for number, shape in enumerate([(), (7,), (3, 4), (0,), (2, 1, 3)]):
        yield Case(sample(rng, shape, INTEGERS[-1 - number], 0, 4), 5 + 3 * number)
    yield Case(np.zeros(3, "i8"), 1)


ROWS = [
    Row(
        "nn.embedding",
        lambda indices, weight, padding_idx=None: weight[indices],
        embedding_cases,
        lambda rng: [Case(sample(rng, (9, 101), "i8", 0, 299), sample(rng, (300, 97), "f4"))],
    ),
    Row(
        "nn.one_hot",
        lambda labels, count: np.eye(count, dtype="i8")[labels],
        one_hot_cases,
        lambda rng: [Case(sample(rng, 3001, "i8", 0, 36), 37)],
    ),
]
