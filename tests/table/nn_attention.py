import numpy as np

from support.arrays import FLOATS, bfloat16, sample
from table import Case, Row


def attention(q, k, v, mask=None, *, scale=None, is_causal=False, query_offset=0):
    dtypes = {x.dtype for x in (q, k, v)}
    dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type("f4", *dtypes - {bfloat16})
    q, k, v = (x.astype("f8") for x in (q, k, v))
    heads = q.shape[-3] if q.ndim > 2 else 1
    k, v = (
        np.repeat(x, heads // x.shape[-3], -3) if x.ndim > 2 and 0 < x.shape[-3] < heads else x
        for x in (k, v)
    )
    scores = q @ k.mT * (max(q.shape[-1], 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], query_offset, bool), scores, -np.inf)
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(top == -np.inf, 0, top))
    total = weights.sum(-1, keepdims=True)
    return (weights / np.where(total == 0, 1, total) @ v).astype(dtype)


def mask_of(rng, kind, shape, dtype):
    if kind == "bool":
        return sample(rng, shape, bool)
    if kind == "padding":  # a length of its own for each row of the mask, which may be 0
        return np.arange(shape[-1]) < rng.integers(0, shape[-1] + 1, (*shape[:-1], 1))
    bias = sample(rng, shape, dtype, -2, 2)
    return (
        bias if kind == "bias" else np.where(rng.random(shape) < 0.4, -np.inf, bias).astype(dtype)
    )


def operands(rng, dtype, q, k, value_size, mask=None):
    arrays = [sample(rng, shape, dtype, -1, 1) for shape in (q, k, (*k[:-1], value_size))]
    return arrays + ([mask_of(rng, *mask, dtype)] if mask else [])


CAUSAL = {"is_causal": True}

# (q, k, the size of a value, the kind and shape of a mask, keywords)
SMALL = [
    ((3, 4), (5, 4), 2, None, {}),
    ((2, 2, 3, 4), (2, 2, 5, 4), 3, ("padding", (2, 1, 1, 5)), {}),
    ((2, 11, 3), (2, 11, 3), 5, None, CAUSAL),
    ((4, 1, 5), (2, 7, 5), 3, ("bias", (4, 1, 7)), {"is_causal": True, "query_offset": 4}),
    ((4, 3, 2), (2, 4, 2), 2, ("bias", (4,)), {"scale": 1.5}),
    ((2, 1, 10, 2), (3, 6, 2), 1, ("bias", (10, 6)), {"is_causal": True, "query_offset": -2}),
    ((9, 1), (2, 1, 3, 1), 2, ("bool", (3, 9, 3)), {"scale": -2}),
    ((2, 3, 2), (1, 4, 2), 2, ("bias", (3, 1)), {}),
    ((2, 3), (4, 3), 2, ("bool", ()), {}),
    ((1, 18, 16), (1, 19, 16), 32, ("holes", (18, 19)), CAUSAL),
    ((2, 0, 3), (2, 4, 3), 2, None, CAUSAL),
    ((2, 3, 3), (2, 0, 3), 2, ("bool", (3, 0)), {}),
    ((2, 3, 0), (2, 4, 0), 2, None, {}),
    ((2, 3, 2), (2, 4, 2), 0, None, {}),
    ((0, 2, 3, 2), (1, 4, 2), 2, None, {}),
]
LARGE = [
    ((2, 3, 83, 32), (2, 3, 83, 32), 32, ("padding", (2, 1, 1, 83)), {}),
    ((1, 333, 24), (1, 333, 24), 80, None, CAUSAL),
    ((4, 70, 16), (2, 150, 16), 7, ("holes", (70, 150)), {"is_causal": True, "query_offset": 80}),
    ((2, 130, 8), (2, 140, 8), 16, ("padding", (130, 140)), {}),
    ((9, 1, 64), (9, 300, 64), 64, None, {"is_causal": True, "query_offset": 270}),
    ((3, 1, 40), (1, 1100, 40), 24, ("padding", (3, 1, 1100)), {}),
    ((2, 3, 16), (2, 700, 16), 16, ("holes", (700,)), {"is_causal": True, "query_offset": 600}),
    ((21, 1, 16), (1, 1030, 16), 16, ("bool", (1030,)), {}),
]


def cases_of(calls):
    def cases(rng):
        for number, (*shapes, keywords) in enumerate(calls):
            for dtype in (FLOATS[2], FLOATS[(3, 0, 3, 1)[number % 4]]):
                yield Case(*operands(rng, dtype, *shapes), **keywords)
        q, k, v, mask = operands(rng, "f4", *calls[1][:3], ("bias", calls[1][1][-2:-1]))
        yield Case(q, k.astype(bfloat16), v.astype("f2"), mask.astype("f8"))

    return cases


ROWS = [
    Row(
        "nn.scaled_dot_product_attention",
        attention,
        cases_of(SMALL),
        cases_of(LARGE),
        ulp=3,
        scale=lambda *args, **keywords: 1,  # of the values
    )
]
