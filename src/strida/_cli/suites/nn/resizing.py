"""Cases of resizing."""

from strida._cli.case import Case, Input
from strida._cli.suites.nn.passes import both_passes

_CALLS = {
    "nearest/x2/2x256x20x20": ("x, scale_factor=2", (2, 256, 20, 20)),
    "bilinear/x2/2x64x56x56": ("x, scale_factor=2, mode='bilinear'", (2, 64, 56, 56)),
    "bilinear/x2/last/2x64x56x56": (
        "x.permute(0, 3, 1, 2), scale_factor=2, mode='bilinear'",
        (2, 56, 56, 64),
    ),
    "bilinear/224/1x3x480x640": ("x, 224, mode='bilinear'", (1, 3, 480, 640)),
    "bicubic/384/1x3x224x224": ("x, 384, mode='bicubic'", (1, 3, 224, 224)),
    "linear/x2.5/4x80x500": ("x, scale_factor=2.5, mode='linear'", (4, 80, 500)),
}

# The slack is for PyTorch's coordinates, which it rounds to float32.
CASES: list[Case] = [
    case
    for name, (arguments, shape) in _CALLS.items()
    for case in both_passes(
        f"interpolate/{name}",
        f"F.interpolate({arguments})",
        {"x": Input(shape, "float32")},
        ["x"],
        slack=10,
    )
]
