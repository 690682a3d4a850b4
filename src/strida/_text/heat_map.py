"""A heat map of a bounded sample of a tensor, as HTML.

It is an opaque PNG, which suits any theme, and which notebooks keep in HTML that they do not trust.
"""

from __future__ import annotations

import zlib
from base64 import b64encode
from math import hypot, inf, isfinite
from struct import pack

from strida._text.brackets import below_traces

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.tensor import Tensor
    from strida._types import Shape

    Rows = Sequence[Sequence[float]]

_MOST_CELLS = 64  # along each side of the map
_MAP_PIXELS, _MOST_CELL_PIXELS = 256, 20
_MOST_CHANNELS = 4

_BLUE, _PALE, _RED = (33, 102, 172), (240, 240, 240), (190, 40, 40)
_NOT_FINITE = {"nan": (128, 128, 128), "inf": (255, 200, 0), "-inf": (0, 170, 110)}
_FRAME = "image-rendering:pixelated;border:1px solid #888;vertical-align:middle"


def _plane(shape: Shape) -> dict[int, int]:
    """The step along each axis that is drawn: the last two, passing over a picture's channels."""
    ranked = sorted(range(len(shape)), key=lambda axis: min(shape[axis], _MOST_CHANNELS + 1))
    return {axis: -(-shape[axis] // _MOST_CELLS) for axis in sorted(ranked[-2:])}


def _sample(x: Tensor, steps: dict[int, int]) -> Rows:
    """The real values on the plane, of the first example under `vmap`. No others are read."""
    view = x[tuple(slice(None, None, steps.get(axis, n)) for axis, n in enumerate(x.shape))]
    width, view = view.shape[max(steps)], below_traces(view)
    values = [view[(slice(1),) * (view.ndim - x.ndim)].tolist()]
    for _ in view.shape:
        values = [item for row in values for item in row]
    if x.dtype.kind == "c":
        values = [hypot(value.real, value.imag) for value in values]
    return [values[start : start + width] for start in range(0, len(values), width)]


def _describe_sample(x: Tensor, steps: dict[int, int]) -> str:
    """The sample as an expression, unless it is the tensor itself."""
    text = "x"
    if x.ndim > 2 or max(steps.values()) > 1:
        words = {axis: f"::{step}" if step > 1 else ":" for axis, step in steps.items()}
        text += f"[{', '.join(words.get(axis, '0') for axis in range(x.ndim))}]"
    if x.dtype.kind == "c":
        text = f"abs({text})"
    if x.batch_dims:
        text += " of the first example"
    return "" if text == "x" else text


def _palette(low: float, high: float) -> Callable[[float], bytes]:
    """Red above zero and blue below it, palest at the value in the range that is nearest zero."""
    origin = min(max(0, low), high)
    reach = max(high - origin, origin - low) or inf

    def colour(value: float) -> bytes:
        if not isfinite(value):
            return bytes(_NOT_FINITE[str(value)])
        share = min(abs(value - origin) / reach, 1)  # a float minus a large integer rounds
        full = _RED if value > origin else _BLUE
        return bytes(round(a + share * (b - a)) for a, b in zip(_PALE, full, strict=True))

    return colour


def _png(rows: Sequence[bytes]) -> bytes:
    """A picture from rows of 8-bit RGB."""
    chunks = [
        b"IHDR" + pack(">2I5B", len(rows[0]) // 3, len(rows), 8, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND",
    ]
    framed = (
        pack(">I", len(chunk) - 4) + chunk + pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _image(rows: Rows, colour: Callable[[float], bytes], alt: str, width: int, height: int) -> str:
    data = b64encode(_png([b"".join(map(colour, row)) for row in rows])).decode()
    return (
        f'<img alt="{alt}" width="{width}" height="{height}" '
        f'style="{_FRAME};height:{height}px" src="data:image/png;base64,{data}">'
    )


def _number(value: float) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def heat_map(x: Tensor) -> str:
    """The map and its legend, for a tensor of several elements."""
    steps = _plane(x.shape)
    if not (rows := _sample(x, steps)):  # a batch of no examples
        return ""
    values = [value for row in rows for value in row]
    finite = list(filter(isfinite, values))
    low, high = min(finite, default=0), max(finite, default=0)
    colour = _palette(low, high)

    legend = [_describe_sample(x, steps)]
    if low < high:
        scale = [min(max(low * (1 - i / 31) + high * (i / 31), low), high) for i in range(32)]
        legend.append(f"{_number(low)} {_image([scale], colour, 'to', 64, 10)} {_number(high)}")
    elif finite:
        legend.append(f"{_image([[low]], colour, 'colour of', 10, 10)} {_number(low)}")
    for word in sorted({str(value) for value in values if not isfinite(value)}):
        legend.append(f"{_image([[float(word)]], colour, 'colour of', 10, 10)} {word}")

    height, width = len(rows), len(rows[0])
    cell = min(_MAP_PIXELS // max(height, width), _MOST_CELL_PIXELS)
    picture = _image(rows, colour, "heat map", width * cell, max(height * cell, _MOST_CELL_PIXELS))
    return f"<div>{picture}</div><div>{' &emsp; '.join(filter(None, legend))}</div>"
