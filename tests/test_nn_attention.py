import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import strida as sd
from support.arrays import HALVES, assert_matches, bits, sample
from support.machine import ISAS, using_isa, using_threads
from support.pytorch import assert_agrees
from support.views import KINDS, Guarded
from table.nn_attention import CAUSAL, LARGE, SMALL, attention, operands

attend = sd.nn.scaled_dot_product_attention

# Where only the backward pass changes its ways: many keys, few heads, and masks with gradients.
BACKWARD = [
    ((70, 8), (2100, 8), 16, ("bias", (2100,)), {"is_causal": True, "query_offset": 2040}),
    ((1, 40, 16), (1, 300, 16), 16, ("holes", (40, 300)), {}),
    ((4, 90, 16), (2, 100, 16), 5, ("bias", (4, 1, 100)), CAUSAL),
]


def gradients(arrays, g, convert=sd.asarray, **keywords):
    """Of the floating operands."""
    xs = [convert(x) for x in arrays]
    count = 3 + (len(xs) > 3 and xs[3].dtype != sd.bool)
    return sd.vjp(lambda *ys: attend(*ys, *xs[count:], **keywords), *xs[:count])[1](convert(g))


def cotangent(rng, arrays):
    ghost = attend(*[sd.asarray(x).to_device("meta") for x in arrays])
    return sample(rng, ghost.shape, arrays[0].dtype, -1, 1)


def assert_gradients(rng, found, arrays, g, tolerance, **keywords):
    """Compares with the reference's differences, along a random direction for each operand."""
    arrays = [x if x.dtype == bool else x.astype("f8") for x in arrays]
    for number, gradient in enumerate(found):
        step = 1e-5 * rng.standard_normal(gradient.shape)
        ahead, behind = (
            attention(*[x + h if n == number else x for n, x in enumerate(arrays)], **keywords)
            for h in (step, -step)
        )
        terms, expected = gradient.numpy().astype("f8") * step, ((ahead - behind) * g).sum() / 2
        assert abs(terms.sum() - expected) <= tolerance * np.linalg.norm(terms) + 1e-13, number


@pytest.mark.parametrize("call", SMALL + LARGE + BACKWARD, ids=lambda call: f"{call[0]}{call[1]}")
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-7)])
def test_gradients_of_views_with_the_same_bits_on_any_threads(rng, call, dtype, tolerance):
    *shapes, keywords = call
    arrays = operands(rng, dtype, *shapes)
    g, seen = cotangent(rng, arrays), {}
    kinds = itertools.cycle(rng.choice(KINDS, len(arrays) + 1))
    for isa, threads in itertools.product(ISAS, (1, 3)):
        with using_isa(isa), using_threads(threads):
            found = gradients(arrays, g, lambda x: Guarded(x, next(kinds)).tensor, **keywords)
        if (isa == "generic") not in seen:
            assert_gradients(rng, found, arrays, g, tolerance, **keywords)
        found = [bits(x) for x in found]
        assert seen.setdefault(isa == "generic", found) == found, (isa, threads)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_16_bit_gradients_are_rounded_once(rng, dtype):
    for *shapes, keywords in [*LARGE[:3], *BACKWARD[:2]]:
        arrays = operands(rng, dtype, *shapes)
        arrays[2] += dtype.type(8)  # which the rounding of the result would spoil them by
        g = cotangent(rng, arrays)
        wide = [x if x.dtype == bool else x.astype("f8") for x in arrays]
        exact = gradients(wide, g.astype("f8"), **keywords)
        for found, x in zip(gradients(arrays, g, **keywords)[:3], exact, strict=False):
            least = np.abs(x.numpy()).max() / 8
            assert_matches(found, x.numpy().astype(dtype), ulp=1, scale=least)


def test_any_choice_of_gradients(rng):
    arrays = operands(rng, "f4", *BACKWARD[2][:4])
    g = cotangent(rng, arrays)
    every = gradients(arrays, g)
    for choice in list(itertools.product((False, True), repeat=4))[1:]:
        xs = [sd.array(x, requires_grad=wanted) for x, wanted in zip(arrays, choice, strict=True)]
        attend(*xs).backward(sd.asarray(g))
        for x, wanted, expected in zip(xs, choice, every, strict=True):
            assert bits(x.grad) == bits(expected) if wanted else x.grad is None


@pytest.mark.parametrize("mask", [[[True, True], [False, False]], [[0, 0], [-np.inf, -np.inf]]])
@pytest.mark.parametrize("copies", [1, 10])
def test_a_fully_masked_row_gives_zero_and_finite_gradients(mask, copies):
    q, k, v = np.ones((2 * copies, 1)), np.zeros((2, 1)), np.array([[2.0], [4]])
    arrays = q, k, v, np.tile(mask, (copies, 1))
    assert attend(*arrays).tolist() == [[3], [0]] * copies
    dq, dk, dv, *_ = gradients(arrays, np.ones_like(q))
    assert not dq.any()
    assert (dk.tolist(), dv.tolist()) == ([[-copies / 2], [copies / 2]], [[copies / 2]] * 2)
    xs = tuple(map(sd.asarray, (q, k, v)))
    assert sd.isfinite(sd.jvp(lambda *ys: attend(*ys, arrays[3]), xs, xs)[1]).all()


@pytest.mark.parametrize("queries", [2, 20])
def test_extreme_scores(rng, isa, queries):
    q, k, v = operands(rng, "f4", (queries, 4), (200, 4), 3)
    lowest = np.full((queries, 200), np.finfo("f4").min)
    np.testing.assert_allclose(attend(q, k, v, lowest), np.tile(v.mean(0), (queries, 1)), 0, 1e-6)
    assert bits(attend(q, k, v, scale=1e30)) == bits(v[(q @ k.T).argmax(1)])
    rising = np.arange(200, dtype="f4") * 3
    np.testing.assert_allclose(attend(q, k, v, rising), attention(q, k, v, rising), 0, 1e-4)

    for value in (np.nan, np.inf):
        bias = np.zeros((queries, 200), "f4")
        bias[1, 70] = value
        assert sd.isnan(attend(q, k, v, bias)).all(1).tolist() == [i == 1 for i in range(queries)]
    seen = np.arange(200) != 70
    expected, k[70] = attend(q, k, v, seen), np.nan
    assert bits(attend(q, k, v, seen)) == bits(expected)
    assert sd.isnan(attend(q, k, v)).all()


@pytest.mark.parametrize("step", [1, 3, 20])
def test_steps_through_a_cache_equal_the_whole_prompt(rng, step):
    q, k, v = map(sd.asarray, operands(rng, "f4", (4, 60, 16), (2, 60, 16), 16))
    whole = attend(q, k, v, is_causal=True)
    keys, values = sd.full((2, 2, 99, 16), np.nan, sd.float32)
    for start in range(0, 60, step):
        now, end = np.s_[:, start : start + step], start + step
        keys[now], values[now] = k[now], v[now]
        for stop, offset in ((end, start), (None, sd.asarray(start, sd.int32))):
            found = attend(
                q[now], keys[:, :stop], values[:, :stop], is_causal=True, query_offset=offset
            )
            np.testing.assert_allclose(found, whole[now], 0, 1e-6)


def test_offsets_of_any_size_and_one_for_each_example(rng):
    q, k, v = map(sd.asarray, operands(rng, "f8", (12, 4), (9, 4), 2))
    assert bits(attend(q, k, v, is_causal=True, query_offset=2**63 - 1)) == bits(attend(q, k, v))
    assert not attend(q, k, v, is_causal=True, query_offset=-(2**63)).any()

    def at(offset):
        return attend(q, k, v, is_causal=True, query_offset=offset)

    np.testing.assert_allclose(sd.vmap(at)(sd.asarray([-3, 2])), [at(-3), at(np.int8(2))], 0, 1e-14)


def test_under_remat_and_vmap_of_grad(rng):
    q, k, v = map(sd.asarray, operands(rng, "f8", (3, 4, 5, 2), (2, 6, 2), 2))

    def loss(q, k):
        return (attend(q, k, v, is_causal=True, query_offset=1) ** 2).sum()

    expected = [sd.grad(loss, 1)(example, k) for example in q]
    np.testing.assert_allclose(sd.vmap(sd.grad(loss, 1), (0, None))(q, k), expected, 0, 1e-13)
    assert bits(sd.grad(sd.remat(loss), 1)(q[0], k)) == bits(expected[0])


@pytest.mark.parametrize("dtype", [sd.float16, sd.bfloat16])
@pytest.mark.parametrize("argnums", [(0, 1), (1,)])
def test_a_learned_mask_is_not_rounded_to_16_bits(dtype, argnums):
    q, k, v = (sd.randn((4, 8), seed=seed).astype(dtype) for seed in range(3))
    mask = sd.randn((4, 4), sd.float32, seed=3) + 3000

    def loss(q, mask):
        return sd.nn.scaled_dot_product_attention(q, k, v, mask).sum()

    gradient = sd.grad(loss, argnums)
    exact = gradient(q.astype(sd.float64), mask.astype(sd.float64))
    for found, expected in zip(sd.vmap(gradient, (0, None))(q[None], mask), exact, strict=True):
        assert abs(found[0] - expected).max() < sd.finfo(dtype).eps * abs(expected).max()


def test_heads_of_a_projection_are_joined_again_without_a_copy():
    q, k, v = sd.ones((2, 5, 3, 4, 8)).permute(2, 0, 3, 1, 4)
    result = attend(q, k, v)
    assert sd.may_share_memory(result, result.swapaxes(1, 2).reshape(2, 5, 32))


def extra_memory(f):
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    results = f()
    return sd.memory_stats()["peak"] - before - sum(x.nbytes for x in results)


def test_memory_is_far_from_that_of_the_scores():
    q, k, v, g = sd.ones((4, 2, 3000, 8), sd.float32)  # whose scores would take 72 MB
    bias = sd.zeros(3000, sd.float32)
    with using_threads(2):
        assert extra_memory(lambda: [attend(q, k, v, bias, is_causal=True)]) < 1 << 20
        assert extra_memory(lambda: gradients((q, k, v, bias), g, is_causal=True)) < 4 << 20
        q, (k, v) = sd.ones((12, 1, 64), sd.float32), sd.ones((2, 12, 1024, 64), sd.float32)
        assert extra_memory(lambda: [attend(q, k[:, :900], v[:, :900])]) < 1 << 20


def test_heads_too_wide_for_the_usual_work_area(rng):
    arrays = operands(rng, "f8", (9, 9000), (3, 9000), 9000)
    assert_matches(attend(*arrays), attention(*arrays), ulp=16, scale=1)
    g = cotangent(rng, arrays)
    assert_gradients(rng, gradients(arrays, g), arrays, g, 1e-7)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(4,), (5, 4), (5, 4)], r"an axis of tokens.*q \(4,\)"),
        ([(3, 4), (5, 6), (5, 4)], r"features: q \(3, 4\), k \(5, 6\)"),
        ([(3, 4), (5, 4), (6, 4)], r"tokens: .*k \(5, 4\), v \(6, 4\)"),
        ([(6, 3, 4), (4, 5, 4), (4, 5, 4)], r"must divide.*q \(6, 3, 4\), k \(4, 5, 4\)"),
        ([(2, 3, 4), (4, 5, 4), (4, 5, 4)], "must divide"),
        ([(2, 1, 3, 4), (3, 1, 5, 4), (5, 4)], "must broadcast"),
        ([(3, 4), (5, 4), (5, 4), (5, 3)], r"does not broadcast.*mask \(5, 3\)"),
        ([(4, 3, 4), (2, 5, 4), (2, 5, 4), (2, 3, 5)], r"mask \(2, 3, 5\)"),
    ],
)
def test_bad_shapes(shapes, message):
    with pytest.raises(ValueError, match=f"^scaled_dot_product_attention: .*{message}"):
        attend(*map(sd.ones, shapes))


def test_bad_types():
    x = sd.ones((2, 2))
    for args, keywords, message in [
        ((x, x, x, x.astype(sd.int64)), {}, "boolean or floating, not int64"),
        ((x, x, x.astype(sd.complex64)), {}, "complex"),
        ((x, x, x), {"query_offset": 1.0}, "query_offset must be an integer, not 1.0"),
        ((x, x, x), {"scale": "2"}, "scale must be a real number, not '2'"),
    ]:
        with pytest.raises(TypeError, match=f"^scaled_dot_product_attention: .*{message}"):
            attend(*args, **keywords)


@st.composite
def calls(draw):
    tokens = st.one_of(st.integers(1, 20), st.integers(1, 150))
    sizes = st.sampled_from([1, 3, 8, 16, 20, 32, 72])
    queries, keys, size = draw(tokens), draw(tokens), draw(sizes)
    batch = draw(st.lists(st.integers(1, 3), max_size=3))
    heads = [*batch[:-1], batch[-1] * draw(st.integers(1, 3))] if batch else []

    def broadcast(shape):
        shape = [draw(st.sampled_from([n, n, 1])) for n in shape]
        return shape[draw(st.integers(0, len(shape))) * draw(st.booleans()) :]

    mask = draw(st.sampled_from([None, "bool", "padding", "bias", "holes"]))
    mask = mask and (mask, (*broadcast([*heads, queries]), draw(st.sampled_from([keys, keys, 1]))))
    keywords = {"scale": draw(st.sampled_from([None, 0.3, -1.0]))}
    if draw(st.booleans()):
        keywords |= {"is_causal": True, "query_offset": draw(st.integers(-3, keys))}
    shapes = (*heads, queries, size), (*broadcast(batch), keys, size), draw(sizes), mask
    return draw(st.sampled_from(["f4", "f8"])), shapes, keywords


@pytest.mark.reference
@settings(max_examples=settings().max_examples // 3)
@given(calls())
def test_agrees_with_pytorch(call):
    import torch

    dtype, shapes, keywords = call

    def theirs(q, k, v, mask=None):
        pairs = torch.ones(q.shape[-2], k.shape[-2], dtype=bool)
        seen = pairs.tril(keywords.get("query_offset", k.shape[-2]))
        if mask is not None:
            seen = seen & mask if mask.dtype == torch.bool else mask.where(seen, -np.inf)
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, seen, scale=keywords["scale"], enable_gqa=k.ndim > 2
        )

    arrays = operands(np.random.default_rng(0), dtype, *shapes)
    assert_agrees(lambda *xs: attend(*xs, **keywords), theirs, *arrays)
