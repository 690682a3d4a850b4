"""Trains a small CNN on scikit-learn's 8x8 digits, and plots its loss.

pip install ".[examples]"
python examples/train_digits.py --epochs 15

It saves a checkpoint after each epoch. Run again, it goes on from there, and ends with the same
weights as if it had never stopped.
"""

import argparse
import sys
from pathlib import Path

import strida as sd
from strida import nn

try:
    from matplotlib.figure import Figure
    from sklearn.datasets import load_digits
    from tqdm import tqdm
except ImportError as error:
    sys.exit(f'train_digits.py: {error.name} is missing; run: pip install ".[examples]"')

BATCH_SIZE = 32
HELD_OUT = 360  # of 1,797 images


def digits():
    """Images and labels for training, and those that are held out."""
    data = load_digits()
    images, labels = sd.asarray(data.images, sd.float32)[:, None] / 16, sd.asarray(data.target)
    order = sd.random.default_rng(0).permutation(len(labels))
    return [(images[part], labels[part]) for part in (order[HELD_OUT:], order[:HELD_OUT])]


def network():
    """Two convolutions and two dense layers."""
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 4 * 4, 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, 10)),
    )


def train_epoch(model, optimizer, images, labels, epoch):
    """One pass over the data; gives the mean loss. What it draws depends on `epoch` alone."""
    sd.random.seed(1 + epoch)
    optimizer.lr = 2e-3 * 0.85**epoch
    model.train()
    order, total = sd.random.permutation(len(labels)), 0.0
    for batch in sd.array_split(order, len(order) // BATCH_SIZE):
        loss = nn.cross_entropy(model(images[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item() * len(batch)
    return total / len(labels)


@sd.no_grad()
def evaluate(model, images, labels):
    """The loss, and the share of right answers."""
    logits = model.eval()(images)
    return nn.cross_entropy(logits, labels).item(), (logits.argmax(1) == labels).mean().item()


def save(path, parts, losses):
    """Writes the states of the named parts, and the losses so far, to one file."""
    states = {
        f"{name}.{k}": v for name, part in parts.items() for k, v in part.state_dict().items()
    }
    sd.save(path, states | {"losses": sd.asarray(losses)})


def resume(path, parts):
    """Restores what `save` wrote, and gives the losses."""
    stored = sd.load(path)
    if not isinstance(stored, dict) or "losses" not in stored:
        raise ValueError(f"{path} is no checkpoint of this program; name another with --checkpoint")
    for name, part in parts.items():
        prefix = f"{name}."
        part.load_state_dict({k[len(prefix) :]: stored[k] for k in stored if k.startswith(prefix)})
    return stored["losses"].tolist()


def plot(path, losses):
    """Draws both losses against the epoch."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "epoch", "ylabel": "loss", "yscale": "log"})
    axes.plot(range(1, len(losses) + 1), losses, marker=".", label=["training", "held out"])
    axes.legend()
    figure.savefig(path, dpi=120)


def main():
    """Trains up to the given epoch, and prints the accuracy on the held-out digits."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    option = parser.add_argument
    option("--epochs", type=int, default=15, metavar="N", help="in all, earlier runs' too (15)")
    option("--checkpoint", type=Path, default="digits.safetensors", help="(%(default)s)")
    option("--plot", default="digits.png", metavar="FILE", help="(%(default)s)")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        sys.exit(f"train_digits.py: --epochs must be at least 1, not {arguments.epochs}")
    training, held_out = digits()
    sd.random.seed(0)
    model, path, losses = network(), arguments.checkpoint, []
    parts = {"model": model, "optimizer": sd.optim.AdamW(model.parameters())}
    try:
        if path.exists():
            losses = resume(path, parts)
            print(f"resuming from {path} after epoch {len(losses)}; delete it to start anew")
        for epoch in (
            bar := tqdm(range(len(losses), arguments.epochs), unit="epoch", disable=None)
        ):
            loss = train_epoch(model, parts["optimizer"], *training, epoch)
            losses.append([loss, evaluate(model, *held_out)[0]])
            save(path, parts, losses)
            bar.set_postfix(loss=loss)
        plot(arguments.plot, losses)
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"train_digits.py: {error}")
    except KeyboardInterrupt:
        sys.exit("train_digits.py: interrupted; run it again to go on from the last checkpoint")
    print(
        f"held-out accuracy {evaluate(model, *held_out)[1]:.1%}; wrote {path} and {arguments.plot}"
    )


if __name__ == "__main__":
    main()
