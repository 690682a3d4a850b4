"""Cases of depthwise convolution: layers of MobileNet, ConvNeXt and a Conformer."""

from strida._cli.case import Case, Input
from strida._cli.suites.nn.passes import both_passes


def _cases(image: tuple[int, ...], size: int, stride: int = 1) -> list[Case]:
    channels, taps = image[1], (size,) * (len(image) - 2)
    shapes = {"x": image, "w": (channels, 1, *taps), "b": (channels,)}
    window = "x".join(map(str, taps)) + f"-stride{stride}" * (stride > 1)
    return both_passes(
        f"depthwise/{window}/{'x'.join(map(str, image))}",
        f"F.conv{len(taps)}d(x, w, b, {stride}, {size // 2}, 1, {channels})",
        {key: Input(shape, "float32") for key, shape in shapes.items()},
        ("x", "w", "b"),
        slack=10,
    )


CASES = [
    *_cases((1, 32, 112, 112), 3),
    *_cases((8, 144, 56, 56), 3, 2),
    *_cases((8, 240, 28, 28), 5),
    *_cases((1, 960, 7, 7), 3),
    *_cases((4, 96, 56, 56), 7),
    *_cases((8, 768, 7, 7), 7),
    *_cases((8, 256, 500), 31),
]
