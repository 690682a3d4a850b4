"""Cases of convolution: layers of ResNet, of a small CNN, of a decoder and of a speech model."""

from math import prod

from strida._cli.case import Case, Input
from strida._cli.suites.nn.passes import both_passes


def _cases(
    kind: str, image: tuple[int, ...], filters: int, size: int, stride: int = 1
) -> list[Case]:
    batch, channels, *lengths = image
    taps = (size,) * len(lengths)
    windows = batch * prod(lengths)
    if kind == "conv":
        weight, windows = (filters, channels, *taps), windows // stride ** len(lengths)
    else:
        weight = (channels, filters, *taps)
    sizes = "x".join(map(str, taps))
    name = f"{kind}{len(lengths)}d"
    shapes = {"x": image, "w": weight, "b": (filters,)}
    return both_passes(
        f"{name}/{sizes}{f'-stride{stride}' * (stride > 1)}/{'x'.join(map(str, image))}-{filters}",
        f"F.{name}(x, w, b, {stride}, {(size - 1) // 2})",
        {key: Input(shape, "float32") for key, shape in shapes.items()},
        ("x", "w", "b"),
        flops=2 * windows * prod(weight),
        slack=10,
    )


CASES = [
    *_cases("conv", (1, 3, 224, 224), 64, 7, 2),
    *_cases("conv", (1, 64, 56, 56), 64, 3),
    *_cases("conv", (8, 128, 28, 28), 128, 3),
    *_cases("conv", (1, 256, 14, 14), 256, 3),
    *_cases("conv", (1, 512, 7, 7), 512, 3),
    *_cases("conv", (8, 512, 7, 7), 512, 3),
    *_cases("conv", (8, 64, 56, 56), 128, 3, 2),
    *_cases("conv", (1, 128, 28, 28), 256, 1, 2),
    *_cases("conv", (8, 144, 28, 28), 32, 1),
    *_cases("conv", (64, 16, 8, 8), 32, 3),
    *_cases("conv", (1, 80, 3000), 384, 3),
    *_cases("conv_transpose", (8, 128, 14, 14), 64, 4, 2),
]
