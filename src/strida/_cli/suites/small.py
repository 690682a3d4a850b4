"""The cost of a call: operations on 4x4 float32 tensors."""

from strida._cli.case import Case, Input, Suite, Target

_INPUTS = {
    "a": Input((4, 4), "float32"),
    "b": Input((4, 4), "float32"),
    "row": Input((4,), "float32"),
}
_STATEMENTS = {
    "add": "a + b",
    "scalar-multiply": "a * 2.5",
    "broadcast": "a + row",
    "exp": "xp.exp(a)",
    "sum": "a.sum()",
    "matmul": "a @ b",
    "slice": "a[1:3, ::2]",
    "reshape": "a.reshape(2, 8)",
    "transpose": "a.T",
}

SUITE = Suite(
    "small",
    [Case(f"small/{name}", statement, _INPUTS) for name, statement in _STATEMENTS.items()],
    Target(mean=1.5, worst=1.0),
    rivals=("torch",),
)
