"""Dense layers, and products of bfloat16. Sizes in names are rows x features in x features out."""

from strida._cli.case import Case, Input
from strida._cli.suites.nn.passes import both_passes, forward


def _layer(kind: str, m: int, k: int, n: int, *, turned: bool = False) -> list[Case]:
    inputs = {
        "x": Input((m, k), "float32"),
        "w": Input((k, n) if turned else (n, k), "float32"),
        "b": Input((n,), "float32"),
    }
    statement = "F.linear(x, w.T, b)" if turned else "F.linear(x, w, b)"
    return both_passes(f"linear/{kind}/{m}x{k}x{n}", statement, inputs, "xwb", 2 * m * k * n)


def _narrow(m: int, k: int, n: int, *, turned: bool) -> Case:
    inputs = {"a": Input((m, k), "bfloat16"), "b": Input((n, k) if turned else (k, n), "bfloat16")}
    name = f"matmul/bf16/{'nt' if turned else 'nn'}/{m}x{k}x{n}"
    return forward(name, "a @ b.T" if turned else "a @ b", inputs, 2 * m * k * n)


CASES: list[Case] = [
    *_layer("minilm", 500, 384, 1536),
    *_layer("gpt2", 24, 768, 2304, turned=True),
    *_layer("mlp", 100, 784, 512),
    _narrow(1, 768, 3072, turned=True),
    _narrow(8, 3072, 768, turned=False),
    _narrow(200, 768, 768, turned=True),
]
