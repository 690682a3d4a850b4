"""Softmax, cross entropy, and the norms of rows."""

from strida._cli.case import Case, Input, spelled
from strida._cli.suites.nn.passes import both_passes

_LAYER_NORM = spelled("F.layer_norm(x, w, b)", torch="F.layer_norm(x, w.shape, w, b)")
_RMS_NORM = spelled("F.rms_norm(x, w)", torch="F.rms_norm(x, w.shape, w, 1e-5)")


def _logits(*shape: int) -> Input:
    return Input(shape, "float32", -8, 8)


def _softmax(name: str, axis: int, *shape: int) -> list[Case]:
    statement = f"F.{name.partition('/')[0]}(x, {axis})"
    return both_passes(name, statement, {"x": _logits(*shape)}, ["x"])


def _cross_entropy(name: str, rows: int, classes: int) -> list[Case]:
    inputs = {"x": _logits(rows, classes), "labels": Input((rows,), "int64", 0, classes)}
    return both_passes(f"cross_entropy/{name}", "F.cross_entropy(x, labels)", inputs, ["x"])


def _norm(name: str, *shape: int) -> list[Case]:
    statement, parts = (_LAYER_NORM, "wb") if name.startswith("layer") else (_RMS_NORM, "w")
    inputs = {"x": Input(shape, "float32")} | {part: Input(shape[-1:], "float32") for part in parts}
    return both_passes(name, statement, inputs, list(inputs))


CASES = [
    *_softmax("softmax/attention", -1, 8, 12, 100, 100),
    *_softmax("softmax/channels", 1, 4, 21, 65, 65),
    *_softmax("log_softmax/vocabulary", -1, 1, 50_257),
    *_cross_entropy("digits", 250, 10),
    *_cross_entropy("vocabulary", 96, 50_257),
    *_norm("layer_norm/minilm", 32, 50, 384),
    *_norm("layer_norm/token", 1, 768),
    *_norm("rms_norm/prompt", 200, 2048),
]
