"""Times whole models against eager PyTorch, by the method of `strida bench`.

pip install ".[examples,reference]"
python benchmarks/models.py [PART_OF_A_NAME]
"""

import argparse
import sys

from strida._cli.bench import bench
from strida._cli.case import Case, Input, Suite, Target

_IMAGES = {count: {"x": Input((count, 3, 224, 224), "float32")} for count in (1, 8)}

# By name: the call that gives the function to time, and its inputs.
MODELS = {
    "minilm/32x24": ("published.minilm(xp, 32, 24)", {}),
    "minilm/16x128": ("published.minilm(xp, 16, 128)", {}),
    "gpt2/prompt-20": ("published.gpt2(xp, 0, 20)", {}),
    "gpt2/prompt-200": ("published.gpt2(xp, 0, 200)", {}),
    "gpt2/token": ("published.gpt2(xp, 200, 1)", {}),
    "resnet18/1": ("published.resnet(xp, x)", _IMAGES[1]),
    "resnet18/8": ("published.resnet(xp, x)", _IMAGES[8]),
    "train/mlp": ("training.mlp(xp, 128)", {}),
    "train/cnn": ("training.cnn(xp, 64, 1, 28)", {}),
    "train/transformer": ("training.transformer(xp, 16, 64)", {}),
}


def setup_for(name):
    """Source that defines `run`, the function to time."""
    call, _ = MODELS[name]
    return f"import {call.partition('.')[0]}\nrun = {call}"


def main():
    """Prints the table, and fails if a result differs from PyTorch's."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", default="", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--threads", metavar="N", help="for both libraries")
    parser.add_argument("--json", metavar="FILE", help="save the run")
    arguments = parser.parse_args()
    cases = [
        Case(f"models/{name}", "run()", inputs, setup_for(name), slack=10, peers=("torch",))
        for name, (_, inputs) in MODELS.items()
        if arguments.part in name
    ]
    if not cases:
        parser.error(f"no model matches {arguments.part!r}")
    suite = Suite("models", cases, Target(mean=1.25, worst=1.0), rivals=("torch",))
    return bench([suite], "torch", arguments.threads, arguments.json, None, None)


if __name__ == "__main__":
    sys.exit(main())
