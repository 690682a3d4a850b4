"""Cases of Fourier transforms, which are part of the suite `linalg`.

A name has the function, the dtype of the numbers' parts, and the input's shape.
"""

from strida._cli.case import FLOATS, Case, Input

# The transform's axis is the last, but for "columns".
_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "fft": [
        *((n,) for n in (64, 1024, 16384, 2**20)),
        *((n,) for n in (1000, 44100, 10**6)),
        *((n,) for n in (1009, 100003)),
        *((20000, 8), (4096, 64), (256, 1024), (500, 360), (1000, 97), (200, 509)),
    ],
    "columns": [(512, 512)],
    "ifft": [(4096,)],
    "rfft": [(4096,), (2**20,), (59049,), (1000, 400), (64, 4096), (500, 243)],
    "irfft": [(32769,), (1000, 257)],
    "fft2": [(64, 64), (1024, 1024)],
    "rfft2": [(480, 640), (32, 128, 128)],
    "fftn": [(64, 64, 64)],
}


def _case(kind: str, short: str, shape: tuple[int, ...]) -> Case:
    dtype, is_real = FLOATS[short], kind.startswith("rfft")
    return Case(
        f"linalg/fft/{kind}/{short}/{'x'.join(map(str, shape))}",
        "xp.fft.fft(x, None, 0)" if kind == "columns" else f"xp.fft.{kind}(x)",
        {name: Input(shape, dtype) for name in ("x" if is_real else "xy")},
        "" if is_real else "x = x + 1j * y",
        dtype=dtype,
        checked="result" if kind == "irfft" else "result.real + 2 * result.imag",
    )


CASES = [
    _case(kind, short, shape)
    for short in FLOATS
    for kind, shapes in _SHAPES.items()
    for shape in shapes
]
