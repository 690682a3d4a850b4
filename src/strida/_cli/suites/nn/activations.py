"""Cases of activations, dropout and the optimisers."""

from dataclasses import replace

from strida._cli.case import Case, Input
from strida._cli.suites.nn.passes import both_passes

# The parameters are copies, since cases share their inputs. A rate of 0 keeps them comparable.
_OPTIMIZER = """
parameters = [(x * 1).requires_grad_() for _ in range({count})]
for parameter in parameters:
    parameter.grad = g * 1
optimizer = xp.optim.{optimizer}
"""


def _activation(name: str, statement: str, *shape: int, dtype: str = "float32") -> list[Case]:
    label = "x".join(map(str, shape)) + ("" if dtype == "float32" else f"/{dtype}")
    return both_passes(f"{name}/{label}", statement, {"x": Input(shape, dtype, -4, 4)}, ["x"])


def _dropout(*shape: int) -> list[Case]:
    """The libraries drop different elements, so only the shapes are compared."""
    alone, with_backward = _activation("dropout", "F.dropout(x, 0.1)", *shape)
    return [replace(alone, checked="result * 0"), replace(with_backward, checked="result[0] * 0")]


def _step(name: str, optimizer: str, passes: int, count: int, *shape: int) -> Case:
    values = Input(shape, "float32")
    return Case(
        f"nn/{name}/{count}_of_{'x'.join(map(str, shape))}",
        "optimizer.step()",
        {"x": values, "g": values},
        _OPTIMIZER.format(count=count, optimizer=optimizer),
        passes * count * values.nbytes,
        checked="parameters[-1].detach()",
        peers=("torch",),
    )


CASES: list[Case] = [
    *_activation("gelu", "F.gelu(x)", 8, 50, 1536),
    *_activation("gelu_tanh", "F.gelu(x, approximate='tanh')", 1, 100, 3072),
    *_activation("silu", "F.silu(x)", 4, 96, 28, 28),
    *_activation("relu", "F.relu(x)", 1, 64, 112, 112),
    *_activation("relu", "F.relu(x)", 64, 16, 8, 8),
    *_dropout(8, 100, 384),
    _step("adam", "Adam(parameters, 0.0)", 7, 12, 384, 1536),
    _step("adam", "Adam(parameters, 0.0)", 7, 100, 384),
]
