"""Training steps, each written once for strida and PyTorch alike."""

from strida._cli.inputs import Input, make_input


def _functions(xp):
    return xp.nn if xp.__name__ == "strida" else xp.nn.functional


def _step(xp, model, inputs, labels):
    """A function that takes an Adam step, and gives the loss before it."""
    state = model.state_dict()
    for key, x in state.items():
        if x.ndim > 1:  # the same start in both libraries, so that their losses can be compared
            state[key] = make_input(xp, key, Input(tuple(x.shape), "float32", -0.05, 0.05))
        elif key.endswith("bias"):
            state[key] = x * 0
    model.load_state_dict(state)
    optimizer, loss_of = xp.optim.Adam(model.parameters(), lr=1e-4), _functions(xp).cross_entropy

    def step():
        optimizer.zero_grad()
        loss = loss_of(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def _labels(xp, count, classes):
    return make_input(xp, "labels", Input((count,), "int64", 0, classes))


def mlp(xp, batch):
    """784 inputs, two hidden layers and 10 classes."""
    nn = xp.nn
    model = nn.Sequential(
        nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    inputs = make_input(xp, "x", Input((batch, 784), "float32"))
    return _step(xp, model, inputs, _labels(xp, batch, 10))


def cnn(xp, batch, channels, size):
    """Two stages of convolution, batch norm and pooling, and two dense layers."""
    nn = xp.nn
    model = nn.Sequential(
        *(nn.Conv2d(channels, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * (size // 4) ** 2, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    inputs = make_input(xp, "x", Input((batch, channels, size, size), "float32"))
    return _step(xp, model, inputs, _labels(xp, batch, 10))


def transformer(xp, batch, tokens, width=128, heads=4, layers=4, vocabulary=1000):
    """A small causal language model."""
    nn, attention = xp.nn, _functions(xp).scaled_dot_product_attention

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.merge = nn.Linear(width, width)
            self.mlp = nn.Sequential(
                *(nn.LayerNorm(width), nn.Linear(width, 4 * width)),
                *(nn.GELU(), nn.Linear(4 * width, width)),
            )

        def forward(self, x):
            parts = self.parts(x).reshape(batch, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
            context = attention(*parts, is_causal=True)
            x = x + self.merge(context.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    model = nn.Sequential(
        nn.Embedding(vocabulary, width),
        *(Block() for _ in range(layers)),
        *(nn.LayerNorm(width), nn.Flatten(0, 1), nn.Linear(width, vocabulary)),
    )
    inputs = make_input(xp, "x", Input((batch, tokens), "int64", 0, vocabulary))
    return _step(xp, model, inputs, _labels(xp, batch * tokens, vocabulary))
