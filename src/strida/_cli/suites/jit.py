"""Replays against the peers' eager code, and the first call against strida's own."""

from collections.abc import Iterator

from strida._cli.case import OURS, PEERS, Budget, Case, Input, Suite, Target, spelled

_CHAIN = """
def f(x, b):
    for _ in range(25):
        x = xp.sin(x * 0.5) * b + x
    return x
"""
_FORMULA = """
def f(x, b):
    return (x * b + 2.0) * xp.exp(x - b) / (b * b + 1.0)
"""
_STENCIL = """
def f(u, b):
    middle = u[1:-1, 1:-1]
    return middle + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * middle)
"""
_TRAINING = """
from strida._cli.inputs import Input, make_input
nn = xp.nn
model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
state = {key: Input(tuple(p.shape), "float32", -0.2, 0.2) for key, p in model.state_dict().items()}
model.load_state_dict({key: make_input(xp, key, wanted) for key, wanted in state.items()})
optimizer = xp.optim.Adam(model.parameters(), lr=1e-5)
cross_entropy = getattr(nn, "functional", nn).cross_entropy

def f(x, b):
    optimizer.zero_grad()
    loss = cross_entropy(model(x), b)
    loss.backward()
    optimizer.step()
    return loss.detach()
"""


def _pair(*shape: int) -> dict[str, Input]:
    return {name: Input(shape, "float32") for name in "xb"}


_PROGRAMS = {
    "chain": (_CHAIN, _pair(4, 4), PEERS),
    "formula": (_FORMULA, _pair(4_000_000), PEERS),
    "stencil": (_STENCIL, _pair(1500, 1500), PEERS),
    "training": (
        _TRAINING,
        {"x": Input((32, 20), "float32"), "b": Input((32,), "int64", 0, 10)},
        ("torch",),
    ),
}


def _replays() -> Iterator[Case]:
    for name, (source, inputs, peers) in _PROGRAMS.items():
        setup = spelled(source, strida=f"{source}\nf = xp.jit(f)")
        yield Case(f"jit/{name}", "f(x, b)", inputs, setup, slack=10, peers=peers)


def first_calls() -> Iterator[Case]:
    """For the suite of costs: recording, which includes one eager call, and that call alone."""
    for name, (source, inputs, _) in _PROGRAMS.items():
        yield (eager := Case(f"costs/eager/{name}", "f(x, b)", inputs, source, peers=()))
        budget = Budget(10, OURS, eager.name)
        yield Case(
            f"costs/record/{name}", "xp.jit(f)(x, b)", inputs, source, budget=budget, peers=()
        )


SUITE = Suite("jit", list(_replays()), Target(mean=4, worst=2))
