"""Matrix products. Sizes in names are MxKxN, after the batch if there is one."""

from collections.abc import Iterator
from math import prod

from strida._cli.case import FLOATS, Case, Input, Suite, Target

# Kind, which operands are transposed views ("t") or not ("n"), and sizes.
_PRODUCTS: list[tuple[str, str, tuple[int, ...]]] = [
    *(("square", "nn", (n, n, n)) for n in (64, 100, 128, 256, 384, 512, 777, 1024, 2048)),
    *((turn, turn, (n, n, n)) for n in (200, 1024) for turn in ("nt", "tn", "tt")),
    *(("rows", "nn", (m, 1024, 1024)) for m in (1, 2, 4, 8, 16)),
    *(("rows-nt", "nt", (m, 768, 3072)) for m in (1, 5, 16)),
    ("tall", "nn", (20000, 64, 64)),
    ("tall", "nn", (100000, 16, 8)),
    ("tall", "nn", (3000, 1000, 1)),
    ("thin", "nn", (1500, 16, 1500)),
    ("thin", "tn", (48, 20000, 48)),
    ("batch", "nn", (10000, 4, 4, 4)),
    ("batch", "nn", (100, 64, 64, 64)),
]


def _cases(short: str, dtype: str) -> Iterator[Case]:
    for kind, turn, sizes in _PRODUCTS:
        *batch, m, k, n = sizes
        inputs, setup = {}, []
        for name, how, matrix in zip("ab", turn, ((m, k), (k, n)), strict=True):
            inputs[name] = Input((*batch, *(matrix[::-1] if how == "t" else matrix)), dtype)
            if how == "t":
                setup.append(f"{name} = {name}.mT")
        name = f"matmul/{kind}/{short}/{'x'.join(map(str, sizes))}"
        yield Case(name, "a @ b", inputs, "\n".join(setup), flops=2 * prod(sizes), dtype=dtype)


SUITE = Suite(
    "matmul",
    [case for short, dtype in FLOATS.items() for case in _cases(short, dtype)],
    Target(mean=1.2, worst=0.95),
)
