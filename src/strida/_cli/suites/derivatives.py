"""What tracking costs: 1,000 small operations, with and without a backward pass through them."""

from strida._cli.case import Case, Input, Suite, Target

_INPUTS = {"a": Input((4, 4), "float32"), "b": Input((4, 4), "float32")}
_SETUP = """
def arithmetic(x, b):
    for _ in range(250):
        x = xp.sin(x * 0.5) * b + x
    return x

def layers(x, b):
    for _ in range(250):
        x = xp.tanh(x @ b.T + b[0]) + x
    return x

def writes(x, b):
    path = xp.zeros((251, 4, 4), dtype=x.dtype)
    path[0] = x
    for i in range(250):
        path[i + 1] = path[i] * 0.99 + b
    return path

def gradient(f):
    leaf = a.detach().requires_grad_()
    f(leaf, b * 0.01).sum().backward()
    return leaf.grad
"""


def _case(name: str, statement: str) -> Case:
    return Case(f"derivatives/{name}", statement, _INPUTS, _SETUP, slack=10, peers=("torch",))


SUITE = Suite(
    "derivatives",
    [
        _case(f"{mode}/{program}", statement.format(program))
        for mode, statement in (("untracked", "{}(a, b * 0.01)"), ("backward", "gradient({})"))
        for program in ("arithmetic", "layers", "writes")
    ],
    Target(mean=1.0, worst=1.0),
    rivals=("torch",),
)
