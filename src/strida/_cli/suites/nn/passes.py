"""Turns a call of a network operation into cases. In its source, `F` has the functions."""

from collections.abc import Mapping, Sequence

from strida._cli.case import OURS, Case, Input, Source, source_for, spelled

_SETUP = spelled("F = xp.nn", torch="F = xp.nn.functional")
_BACKWARD = """
from strida._cli.inputs import Input, make_input
leaves = [leaf.detach().requires_grad_() for leaf in ({names},)]
def forward({names}):
    return {statement}
like = forward(*leaves).detach()
g = make_input(xp, "g", Input(tuple(like.shape), str(like.dtype).rpartition(".")[2]))
del like

def gradients():
    for leaf in leaves:
        leaf.grad = None
    forward(*leaves).backward(g)
    return [leaf.grad for leaf in leaves]
"""


def forward(
    name: str, statement: Source, inputs: Mapping[str, Input], flops: int = 0, slack: float = 1
) -> Case:
    """The call alone. Without `flops`, it counts as reading the inputs and writing as much."""
    traffic = 0 if flops else 2 * sum(value.nbytes for value in inputs.values())
    return Case(
        f"nn/{name}", statement, inputs, _SETUP, traffic, flops, slack=slack, peers=("torch",)
    )


def both_passes(
    name: str,
    statement: Source,
    inputs: Mapping[str, Input],
    leaves: Sequence[str],
    flops: int = 0,
    slack: float = 1,
) -> list[Case]:
    """The call alone, and followed by the backward pass to the inputs named in `leaves`."""
    alone = forward(name, statement, inputs, flops, slack)
    setup = {
        library: source_for(library, _SETUP)
        + _BACKWARD.format(names=", ".join(leaves), statement=source_for(library, statement))
        for library in (OURS, "torch")
    }
    checked = "xp.concatenate([gradient.reshape(-1) for gradient in result])"
    return [
        alone,
        Case(
            f"nn/{name}/backward",
            "gradients()",
            inputs,
            setup,
            alone.traffic * 5 // 2,
            flops * 3,
            checked=checked,
            slack=10 * slack,
            peers=("torch",),
        ),
    ]
