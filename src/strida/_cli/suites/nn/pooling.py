"""Cases of pooling."""

from strida._cli.case import Case, Input
from strida._cli.suites.nn.passes import both_passes

_LAST = "x.permute(0, 3, 1, 2)"

_CALLS = {
    "max_pool/3x3s2/4x64x112x112": ("F.max_pool2d(x, 3, 2, 1)", (4, 64, 112, 112)),
    "max_pool/3x3s2/last/4x64x112x112": (f"F.max_pool2d({_LAST}, 3, 2, 1)", (4, 112, 112, 64)),
    "max_pool/2x2/100x32x8x8": ("F.max_pool2d(x, 2)", (100, 32, 8, 8)),
    "max_pool/1d/8x96x1000": ("F.max_pool1d(x, 4)", (8, 96, 1000)),
    "avg_pool/2x2/4x128x56x56": ("F.avg_pool2d(x, 2)", (4, 128, 56, 56)),
    "avg_pool/3x3s1/2x192x35x35": ("F.avg_pool2d(x, 3, 1, 1)", (2, 192, 35, 35)),
    "adaptive_avg_pool/1/8x512x7x7": ("F.adaptive_avg_pool2d(x, 1)", (8, 512, 7, 7)),
    "adaptive_avg_pool/6/4x256x13x13": ("F.adaptive_avg_pool2d(x, 6)", (4, 256, 13, 13)),
}

CASES: list[Case] = [
    case
    for name, (call, shape) in _CALLS.items()
    for case in both_passes(name, call, {"x": Input(shape, "float32")}, ["x"])
]
