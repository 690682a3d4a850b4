import numpy as np

from support.arrays import DTYPES, FLOATS, STORED, sample
from table import Case, Row


def cubic(distance):
    d, a = np.abs(distance), -0.75
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4))


def interpolate(x, size=None, scale_factor=None, mode="nearest", align_corners=False):
    y = x if mode == "nearest" else x.astype("f8")
    for axis, n in enumerate(x.shape[2:]):
        if size is None:
            factor = np.broadcast_to(scale_factor, x.ndim - 2)[axis]
            count, scale = int(n * factor), 1 / factor
        else:
            count = np.broadcast_to(size, x.ndim - 2)[axis]
            scale = n / count
        y, outputs = np.moveaxis(y, axis + 2, -1), np.arange(count)
        if mode == "nearest":
            y = y[..., np.minimum((outputs.astype("f4") * np.float32(scale)).astype(int), n - 1)]
        else:
            at = (outputs + 0.5) * scale - 0.5
            if align_corners:
                at = outputs * ((n - 1) / max(count - 1, 1))
            taps = np.floor(at) + np.array([-1, 0, 1, 2] if mode == "bicubic" else [0, 1])[:, None]
            weights = cubic(taps - at) if mode == "bicubic" else 1 - np.abs(taps - at)
            y = (y[..., np.clip(taps, 0, n - 1).astype(int)] * weights).sum(-2)
        y = np.moveaxis(y, -1, axis + 2)
    return y if mode == "nearest" or x.dtype not in FLOATS else y.astype(x.dtype)


SMALL = [
    ((2, 3, 7), {"size": 18}),
    ((1, 1, 40), {"scale_factor": 0.37}),
    ((1, 2, 5, 4), {"scale_factor": 2}),
    ((1, 17, 3, 4), {"size": (3, 9)}),
    ((2, 1, 9, 21), {"scale_factor": (1.7, 0.45)}),
    ((1, 2, 1, 6), {"size": (4, 1)}),
    ((0, 2, 3, 3), {"size": 5}),
    ((1, 2, 3, 4, 5), {"size": (5, 2, 7)}),
]
LARGE = [
    ((1, 1, 3001), {"scale_factor": 2.3}),
    ((1, 3, 60, 101), {"size": (110, 67)}),
    ((2, 37, 7, 7), {"scale_factor": 2}),
    ((1, 2, 9, 12, 20), {"scale_factor": (2, 0.6, 1.5)}),
]
SMOOTH = {3: ["linear"], 4: ["bilinear", "bicubic"], 5: ["trilinear"]}


def cases(geometries):
    def make(rng):
        for number, (shape, target) in enumerate(geometries):
            for dtype in ("f4", *(DTYPES + STORED)[number :: len(SMALL)]):
                yield Case(sample(rng, shape, "f4", 0, 7).astype(dtype), **target)
            for mode in SMOOTH[len(shape)]:
                for dtype in ("f4", ["u1", *FLOATS][number % 5]):
                    corners = bool(rng.integers(2))
                    yield Case(
                        sample(rng, shape, dtype), **target, mode=mode, align_corners=corners
                    )

    return make


def scale(x, mode="nearest", **keywords):
    """The reference's own cubic weights cancel, and are no better than this in float64."""
    return None if mode == "nearest" else 4.0 if x.dtype in FLOATS[:3] else 32.0


ROWS = [Row("nn.interpolate", interpolate, cases(SMALL), cases(LARGE), ulp=4, scale=scale)]
