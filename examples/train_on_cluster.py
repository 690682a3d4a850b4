"""Trains a small network on a Dask cluster, by averaging the gradients of shards of the data.

pip install ".[examples]"
python examples/train_on_cluster.py --workers 2

The shards stay on the workers. Each step sends the model out and brings gradients back, and the
weights come out as they would in one process, up to rounding.
"""

import argparse
import sys

import strida as sd
from strida import nn

try:
    from distributed import Client, LocalCluster
except ImportError as error:
    sys.exit(f'train_on_cluster.py: {error.name} is missing; run: pip install ".[examples]"')


def spirals(count=1001):
    """Points on three interleaved spirals, and the number of each one's spiral."""
    rng = sd.random.default_rng(0)
    labels, radius = rng.integers(3, size=count), rng.uniform(0.1, 1, count)
    angle = 4 * radius + labels * (2 * sd.pi / 3) + rng.normal(0, 0.15, count)
    return sd.stack([radius * sd.cos(angle), radius * sd.sin(angle)], axis=1), labels


def summed_gradients(model, shard):
    """The gradient of a shard's total loss. Sums, unlike means, add up over unequal shards."""
    points, labels = shard

    def loss(parameters):
        logits = nn.functional_call(model, parameters, points)
        return nn.cross_entropy(logits, labels, reduction="sum")

    return sd.grad(loss)(model.state_dict())


def train(steps, count, gradients_of):
    """A trained model. `gradients_of(model)` has an entry for each shard of `count` examples."""
    sd.random.seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 3)).astype(sd.float64)
    optimizer = sd.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(steps):
        parts = gradients_of(model)
        for name, parameter in model.named_parameters():
            parameter.grad = sum(part[name] for part in parts) / count
        optimizer.step()
    return model


def train_on(client, steps, points, labels):
    """`train`, with a shard for each of the client's workers."""
    workers = list(client.nthreads())
    parts = zip(*(sd.array_split(x, len(workers)) for x in (points, labels)), strict=True)
    shards = [client.scatter([p], [w])[0] for p, w in zip(parts, workers, strict=True)]

    def gradients_of(model):
        return client.gather([client.submit(summed_gradients, model, s) for s in shards])

    return train(steps, len(labels), gradients_of)


def main():
    """Trains on a cluster and alone, and prints the accuracy and the difference."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=2, metavar="N", help="processes (2)")
    parser.add_argument("--steps", type=int, default=60, metavar="N", help="(60)")
    arguments = parser.parse_args()
    if arguments.workers < 1:
        sys.exit(f"train_on_cluster.py: --workers must be at least 1, not {arguments.workers}")
    points, labels = data = spirals()
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=arguments.workers, **local) as cluster, Client(cluster) as client:
        model = train_on(client, arguments.steps, points, labels)
    alone = train(arguments.steps, len(labels), lambda model: [summed_gradients(model, data)])
    pairs = zip(model.parameters(), alone.parameters(), strict=True)
    print(f"accuracy {(model(points).argmax(1) == labels).mean():.1%}")
    print(f"largest difference from one process {max(abs(a - b).max() for a, b in pairs):.1e}")


if __name__ == "__main__":
    main()
