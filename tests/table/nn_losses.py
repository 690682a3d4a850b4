import numpy as np

from support.arrays import FLOATS, sample
from table import Case, Row
from table.nn_channel_norms import result_dtype


def reduced(losses, reduction, divisor, *arrays):
    total = (
        losses if reduction == "none" else losses.sum() / (divisor if reduction == "mean" else 1)
    )
    return np.asarray(total).astype(result_dtype(*arrays))


def mse_loss(x, y, reduction="mean", weight=None):
    weights = np.ones(np.broadcast(x, y).shape) if weight is None else weight.astype("f8")
    losses = weights * (x.astype("f8") - y.astype("f8")) ** 2
    return reduced(losses, reduction, weights.sum(), x, y, weight)


def logit_loss(x, y, weight=None, reduction="mean", pos_weight=None):
    logits, targets, weights, positive = (
        1 if a is None else a.astype("f8") for a in (x, y, weight, pos_weight)
    )
    losses = positive * targets * np.logaddexp(0, -logits) + (1 - targets) * np.logaddexp(0, logits)
    return reduced(weights * losses, reduction, np.float64(x.size), x, y, weight, pos_weight)


SMALL = [(), (5,), (3, 37), (2, 3, 4), (0, 3)]
LARGE = [(201, 301)]
REDUCTIONS = ("mean", "sum", "none")


def cases_of(shapes, **weight_axes):
    """Each keyword names a weight, and says how many of the last axes it has."""

    def cases(rng):
        for number, (shape, reduction) in enumerate((s, r) for s in shapes for r in REDUCTIONS):
            for dtype in (np.dtype("f4"), FLOATS[(0, 1, 3)[number // 2 % 3]]):
                weights = {
                    name: sample(rng, shape[-axes:], dtype, 0.1, 2)
                    for bit, (name, axes) in enumerate(weight_axes.items())
                    if (number + dtype.itemsize // 4) >> bit & 1
                }
                x, y = sample(rng, shape, dtype, -9, 9), sample(rng, shape, dtype, 0, 1)
                yield Case(x, y, reduction=reduction, **weights)
        yield Case(sample(rng, 9, "f4"), sample(rng, 9, bool))
        yield Case(sample(rng, 9, "f2"), sample(rng, 9, "f4", 0, 1))
        yield Case(*(sample(rng, 9, "f4", 0, 1) for _ in "xy"), weight=sample(rng, 9, "f8", 1, 2))

    return cases


ROWS = [
    Row("nn.mse_loss", mse_loss, cases_of(SMALL, weight=9), cases_of(LARGE, weight=9), ulp=6),
    Row(
        "nn.binary_cross_entropy_with_logits",
        logit_loss,
        cases_of(SMALL, weight=2, pos_weight=1),
        cases_of(LARGE, weight=2, pos_weight=1),
        ulp=6,
    ),
]
