"""Says what pictures show, with a ResNet that was trained on ImageNet.

pip install ".[examples]"
python examples/classify.py photo.jpg
"""

import argparse
import sys

from pretrained import brief_errors, find_files, need, read_settings

import strida as sd
from strida import nn

Image, pictures = need("classify.py", "PIL.Image"), need("classify.py", "pictures")

DEFAULT_MODEL = "timm/resnet18.a1_in1k"
FILES = ["config.json", "model.safetensors"]
DEPTHS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
IMAGENET_NAMES = "microsoft/resnet-50"  # whose settings name the classes, which timm's do not


class Block(nn.Module):
    """Two convolutions, whose result is added to their input."""

    def __init__(self, inputs, outputs, stride, device):
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False, device=device)
        self.bn1 = nn.BatchNorm2d(outputs, device=device)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False, device=device)
        self.bn2 = nn.BatchNorm2d(outputs, device=device)
        self.downsample = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False, device=device),
                nn.BatchNorm2d(outputs, device=device),
            )

    def forward(self, x):
        """(N, inputs, H, W) to (N, outputs, H / stride, W / stride)."""
        y = self.bn2(self.conv2(nn.relu(self.bn1(self.conv1(x)), inplace=True)))
        y += self.downsample(x)
        return nn.relu(y, inplace=True)


class ResNet(nn.Module):
    """Four stages of blocks, each with twice the channels and half the size of the one before."""

    def __init__(self, depths, classes, device=None):
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False, device=device)
        self.bn1 = nn.BatchNorm2d(64, device=device)
        for stage, depth in enumerate(depths):
            width, stride = 64 << stage, 2 if stage else 1
            rest = [Block(width, width, 1, device) for _ in range(depth - 1)]
            blocks = nn.Sequential(Block(width // stride, width, stride, device), *rest)
            setattr(self, f"layer{stage + 1}", blocks)
        self.fc = nn.Linear(512, classes, device=device)

    def forward(self, x):
        """The logits of each image in (N, 3, H, W)."""
        x = nn.max_pool2d(nn.relu(self.bn1(self.conv1(x)), inplace=True), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean(axis=(2, 3)))


def load_model(folder, config):
    """The network. It is made on the meta device, so that no weights are drawn only to be lost."""
    if config["architecture"] not in DEPTHS:
        raise ValueError(f"only {' and '.join(DEPTHS)} work, not {config['architecture']!r}")
    model = ResNet(DEPTHS[config["architecture"]], config["num_classes"], device="meta")
    model.load_state_dict(sd.load(folder / "model.safetensors", mmap=True), assign=True)
    return model.astype(sd.float32).eval()


def class_names(config):
    """The model's own names, or ImageNet's, or failing that numbers."""
    count = config["num_classes"]
    if names := config.get("label_names"):
        return names
    if count == 1000:
        try:
            folder = find_files("classify.py", IMAGENET_NAMES, ["config.json"])
            names = read_settings(folder / "config.json")["id2label"]
            return [names[str(number)] for number in range(count)]
        except OSError:
            print(f"classify.py: no class names, which {IMAGENET_NAMES} has", file=sys.stderr)
    return [f"class {number}" for number in range(count)]


def prepare(path, settings):
    """The middle of a picture, as the model saw its training images: (3, size, size)."""
    image, _ = pictures.read(path)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    size, side = settings["input_size"][-1], min(image.size) * settings["crop_pct"]
    left, top = (image.width - side) / 2, (image.height - side) / 2
    image = image.resize((size, size), Image.BICUBIC, (left, top, left + side, top + side))
    pixels = sd.frombuffer(image.tobytes(), sd.uint8).reshape(size, size, 3) / 255
    pixels = (pixels - settings["mean"]) / settings["std"]
    return sd.ascontiguousarray(pixels.permute(2, 0, 1), sd.float32)


def main():
    """Prints the likeliest classes of each picture, with their probabilities."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    option = parser.add_argument
    option("images", nargs="+", help="the pictures")
    option("--top", type=int, default=5, metavar="K", help="how many classes to show (5)")
    option("--model", default=DEFAULT_MODEL, help="a Hugging Face name or a folder (%(default)s)")
    arguments = parser.parse_intermixed_args()
    if arguments.top < 1:
        sys.exit(f"classify.py: --top must be at least 1, not {arguments.top}")
    with brief_errors("classify.py", arguments.model), sd.no_grad():
        folder = find_files("classify.py", arguments.model, FILES)
        config = read_settings(folder / "config.json")
        model, names = load_model(folder, config), class_names(config)
        for path in arguments.images:
            chances = nn.softmax(model(prepare(path, config["pretrained_cfg"])[None])[0])
            print(path)
            for chance, number in zip(
                *sd.topk(chances, min(arguments.top, len(names))), strict=True
            ):
                print(f"{chance:7.1%}  {names[number]}", flush=True)


if __name__ == "__main__":
    main()
