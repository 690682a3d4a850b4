"""For type checkers alone. Under --strict, a line marked as an error must be one."""

from typing import assert_type

import strida as sd
from strida import Tensor, nn

x = sd.arange(12.0).reshape(3, 4)
assert_type(Tensor([1.0], dtype=sd.float32), Tensor)
assert_type(-(2 * x + 1) @ x.T, Tensor)
assert_type(x == 0, Tensor)
assert_type(x[0, ::2].sum(axis=0), Tensor)
assert_type(x.shape, tuple[int, ...])
assert_type(sd.where(x > 0, sd.exp(x), 0), Tensor)

# Names that load on first use.
assert_type(x.var(), Tensor)
assert_type(x.grad, Tensor | None)
assert_type(sd.add.reduce(x), Tensor)
assert_type(sd.topk(x, 2).values, Tensor)
assert_type(sd.random.default_rng(0).normal(size=3), Tensor)
assert_type(sd.fft.rfft(x), Tensor)
assert_type(sd.linalg.inv(x), Tensor)


class Model(nn.Module):
    def __init__(self) -> None:
        self.layer = nn.Linear(4, 2)

    def forward(self, x: Tensor) -> Tensor:
        return nn.relu(self.layer(x))

    @sd.jit
    def predict(self, x: Tensor) -> Tensor:
        return self(x).argmax(axis=1)


model = Model().eval()
optimizer = sd.optim.Adam(model.parameters(), lr=0.1)
optimizer.lr /= 2
assert_type(model(x), Tensor)
assert_type(model.predict(x), Tensor)
assert_type(sd.jit(model)(x), Tensor)
assert_type(sd.jit(model).cache_info().hits, int)
assert_type(sd.vmap(sd.remat(sd.no_grad()(model.forward)))(x), Tensor)


def noted(y: Tensor) -> tuple[Tensor, str]:
    return y.sum(), "note"


parameters = {"weight": x}
assert_type(sd.grad(sd.sum)(x), Tensor)
assert_type(sd.grad(sd.grad(sd.sin))(1.0), Tensor)
assert_type(sd.grad(lambda p: p["weight"].sum())(parameters), dict[str, Tensor])
assert_type(sd.value_and_grad(lambda xs: xs[0].sum())([x]), tuple[Tensor, list[Tensor]])
assert_type(sd.grad(noted, has_aux=True)(x)[1], str)
assert_type(sd.jvp(sd.sin, (x,), (x,)), tuple[Tensor, Tensor])
assert_type(sd.vjp(sd.sin, x)[0], Tensor)
assert_type(sd.jacrev(sd.sin)(x), Tensor)

sd.nothing()  # type: ignore[attr-defined]
x.nothing()  # type: ignore[attr-defined]
x.sum(axis="rows")  # type: ignore[arg-type]
Tensor()  # type: ignore[call-arg]
model(x, x)  # type: ignore[call-arg]
sd.jit(model.forward)("x")  # type: ignore[arg-type]
