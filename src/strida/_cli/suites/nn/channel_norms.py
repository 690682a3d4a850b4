"""Cases of batch norm, group norm, embeddings and elementwise losses."""

from dataclasses import replace

from strida._cli.case import Case, Input
from strida._cli.suites.nn.passes import both_passes, forward


def _label(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _inputs(shape: tuple[int, ...], *vectors: str) -> dict[str, Input]:
    vector = Input(shape[1:2], "float32", 0.5, 1.5)
    return {"x": Input(shape, "float32")} | dict.fromkeys(vectors, vector)


def _inference(*shape: int) -> Case:
    inputs = _inputs(shape, "mean", "var", "w", "b")
    return forward(f"batch_norm/eval/{_label(shape)}", "F.batch_norm(x, mean, var, w, b)", inputs)


def _training(*shape: int) -> list[Case]:
    # Names of their own, since cases share inputs by name and these are written to.
    statement = "F.batch_norm(x, running_mean, running_var, w, b, training=True)"
    inputs = _inputs(shape, "running_mean", "running_var", "w", "b")
    return both_passes(f"batch_norm/train/{_label(shape)}", statement, inputs, ("x", "w", "b"))


def _group_norm(groups: int, *shape: int) -> list[Case]:
    statement, inputs = f"F.group_norm(x, {groups}, w, b)", _inputs(shape, "w", "b")
    return both_passes(f"group_norm/{_label(shape)}", statement, inputs, ("x", "w", "b"))


def _loss(name: str, *shape: int) -> list[Case]:
    inputs = {"x": Input(shape, "float32", -6, 6), "y": Input(shape, "float32", 0, 1)}
    return both_passes(f"{name}/{_label(shape)}", f"F.{name}(x, y)", inputs, ("x",))


def _embedding(rows: int, width: int, tokens: int) -> list[Case]:
    """A lookup moves only the rows that it picks, and its backward pass writes the whole table."""
    table = Input((rows, width), "float32")
    inputs = {"ids": Input((tokens,), "int64", 0, rows), "w": table}
    alone, both = both_passes(f"embedding/{rows}x{width}", "F.embedding(ids, w)", inputs, ("w",))
    picked = 2 * Input((tokens, width), "float32").nbytes
    return [replace(alone, traffic=picked), replace(both, traffic=2 * picked + table.nbytes)]


CASES = [
    _inference(1, 64, 56, 56),
    _inference(8, 512, 7, 7),
    *_training(16, 96, 28, 28),
    *_training(50, 32, 4, 4),
    *_training(200, 300),
    *_group_norm(32, 2, 320, 32, 32),
    *_group_norm(8, 50, 48, 7, 7),
    *_embedding(30522, 384, 800),
    *_loss("mse_loss", 200, 1000),
    *_loss("binary_cross_entropy_with_logits", 200, 1000),
]
