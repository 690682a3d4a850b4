"""Cases of attention."""

from strida._cli.case import Case, Input, spelled
from strida._cli.suites.nn.passes import both_passes

_CALL = "F.scaled_dot_product_attention"


def _projected(
    name: str, batch: int, tokens: int, heads: int, size: int, *, causal: bool
) -> list[Case]:
    """Self-attention on slices of one projection, with the heads joined again, as in a layer."""
    parts = (f"x[:, :, {part}].swapaxes(1, 2)" for part in range(3))
    inputs = {"x": Input((batch, tokens, 3, heads, size), "float32")}
    if not causal:  # each example is padded by up to a quarter
        inputs["lengths"] = Input((batch, 1, 1, 1), "int64", tokens * 3 // 4, tokens + 1)
    hiding = "is_causal=True" if causal else f"xp.arange({tokens}) < lengths"
    joined = f".swapaxes(1, 2).reshape({batch}, {tokens}, {heads * size})"
    flops = 4 * batch * heads * tokens * tokens * size // (1 + causal)
    statement = f"{_CALL}({', '.join(parts)}, {hiding}){joined}"
    return both_passes(f"attention/{name}", statement, inputs, ["x"], flops)


def _grouped(name: str, heads: int, key_heads: int, tokens: int, size: int) -> list[Case]:
    """A causal prompt on dense operands."""
    shared = Input((1, key_heads, tokens, size), "float32")
    inputs = {"q": Input((1, heads, tokens, size), "float32"), "k": shared, "v": shared}
    call = f"{_CALL}(q, k, v, is_causal=True"
    statement = spelled(f"{call})", torch=f"{call}, enable_gqa=True)")
    flops = 2 * heads * tokens * tokens * size
    return both_passes(f"attention/{name}", statement, inputs, ["q", "k", "v"], flops)


def _one_token(name: str, heads: int, key_heads: int, filled: int, size: int) -> list[Case]:
    """One query against the filled part of a cache."""
    cache = Input((1, key_heads, 1024, size), "float32")
    inputs = {"q": Input((1, heads, 1, size), "float32"), "k": cache, "v": cache}
    call = f"{_CALL}(q, k[:, :, :{filled}], v[:, :, :{filled}]"
    statement = spelled(f"{call})", torch=f"{call}, enable_gqa={heads != key_heads})")
    flops = 4 * heads * filled * size
    return both_passes(f"attention/{name}", statement, inputs, ["q", "k", "v"], flops)


CASES = [
    *_projected("padded/32x23x12x32", 32, 23, 12, 32, causal=False),
    *_projected("padded/8x200x12x32", 8, 200, 12, 32, causal=False),
    *_projected("causal/16x60x4x16", 16, 60, 4, 16, causal=True),
    *_projected("causal/1x100x12x64", 1, 100, 12, 64, causal=True),
    *_projected("causal/1x1000x12x64", 1, 1000, 12, 64, causal=True),
    *_grouped("grouped/500x14x64", 14, 2, 500, 64),
    *_one_token("token/300x12x64", 12, 12, 300, 64),
    *_one_token("token/grouped/900x14x64", 14, 2, 900, 64),
]
