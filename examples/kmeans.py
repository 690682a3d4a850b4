"""Repaints a picture in a few colours, which k-means chooses. It reads like a NumPy program.

pip install ".[examples]"
python examples/kmeans.py photo.jpg --colors 8
"""

import argparse
import io
import sys
from pathlib import Path

import strida as np

try:
    from pictures import read
    from PIL import Image
except ImportError:
    sys.exit('kmeans.py: Pillow is missing; in the checkout, run: pip install ".[examples]"')

SAMPLES = 50_000  # pixels that the palette is fitted to
BLOCK = 1 << 20  # distances held at a time, which bounds the memory for any picture
ROUNDS = 50


def nearest(pixels, palette):
    """For each pixel, the index of the closest colour."""
    # |p - c|² = |p|² - 2 p·c + |c|², and |p|² is the same for every c. With whole numbers below
    # 256, float32 holds all of this exactly.
    weights, lengths = -2 * palette.T, (palette**2).sum(axis=1)
    labels = np.empty(len(pixels), np.uint8)
    step = BLOCK // len(palette)
    for start in range(0, len(pixels), step):
        block = pixels[start : start + step].astype(np.float32)
        labels[start : start + step] = (block @ weights + lengths).argmin(axis=1)
    return labels


def spread_out(points, count, rng):
    """First guesses by k-means++: a point's chance grows with its distance from those chosen."""
    chosen = [points[rng.integers(len(points))]]
    distances = np.full(len(points), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, ((points - chosen[-1]) ** 2).sum(axis=1))
        if not distances.any():  # there are no more colours
            break
        chosen.append(points[rng.choice(len(points), p=distances / distances.sum())])
    return np.stack(chosen)


def fit(points, palette):
    """Lloyd's algorithm: moves each colour to the mean of the points that are closest to it."""
    for _ in range(ROUNDS):
        labels = nearest(points, palette)
        counts = np.bincount(labels, minlength=len(palette))[:, None]
        sums = np.column_stack([np.bincount(labels, channel, len(palette)) for channel in points.T])
        # The colour of an empty cluster stays where it is.
        means = np.where(counts > 0, np.round(sums / counts), palette).astype(np.float32)
        if (means == palette).all():
            break
        palette = means
    return palette


def choose_palette(image, count):
    """At most `count` colours for the visible part of an RGB or RGBA image."""
    # A sample could miss a rare colour, so a picture that has few enough keeps them all.
    if (few := image.getcolors(count)) is not None:
        return np.array(sorted({color[:3] for _, color in few}), np.float32)
    rng, pixels = np.random.default_rng(0), pixels_of(image)
    if image.mode == "RGBA" and pixels[:, 3].any():
        words = pixels.view(np.uint32).ravel()  # selecting rows would list 8 bytes of index each
        pixels = words[pixels[:, 3] > 0].view(np.uint8).reshape(-1, 4)
    if len(pixels) > SAMPLES:
        pixels = pixels[rng.integers(len(pixels), size=SAMPLES)]
    points = pixels[:, :3].astype(np.float32)
    return fit(points, spread_out(points, count, rng))


def pixels_of(image):
    """A row of channels for each pixel."""
    return np.frombuffer(image.tobytes(), np.uint8).reshape(-1, len(image.mode))


def quantize(image, count):
    """The image in at most `count` colours, with its transparency as it was."""
    palette = choose_palette(image, count)
    labels = nearest(pixels_of(image)[:, :3], palette)
    result = Image.frombytes("P", image.size, labels.tobytes())
    result.putpalette(palette.astype(np.uint8).tobytes())
    if image.mode == "RGBA":
        result = result.convert("RGB")
        result.putalpha(image.getchannel("A"))
    return result


def paint(width=640, height=400):
    """A picture to start with: a spiral of colours that fades towards the edges."""
    y, x = np.mgrid[-1 : 1 : height * 1j, -1.6 : 1.6 : width * 1j]
    radius = np.hypot(x, y)
    hue = np.arctan2(y, x) + 4 * radius
    rgb = np.dstack([np.cos(hue + shift * 2 * np.pi / 3) for shift in range(3)]) / 2 + 0.5
    light = np.exp(-(radius**2) / 3)[..., None]
    return Image.frombytes("RGB", (width, height), (255 * rgb * light).astype(np.uint8).tobytes())


def write(image, path, profile):
    """Encodes the whole picture first, so that a failure leaves an older file as it was."""
    kind = Image.registered_extensions().get(path.suffix.lower())
    if kind not in Image.SAVE:
        raise ValueError(f"cannot tell a format to write from the name {path}; try .png")
    if kind == "JPEG" and image.mode == "P":
        image = image.convert("RGB")
    encoded = io.BytesIO()
    image.save(encoded, kind, icc_profile=profile, lossless=True)
    path.write_bytes(encoded.getvalue())


def main():
    """Writes the repainted picture, and says where."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", nargs="?", type=Path, help="by default, one that it paints")
    parser.add_argument("--colors", type=int, default=16, metavar="K", help="1 to 256 (16)")
    parser.add_argument("--out", type=Path, metavar="FILE", help="by default, ./IMAGE-K.png")
    parser.error = lambda message: sys.exit(f"kmeans.py: {message}")
    arguments = parser.parse_args()
    source, count = arguments.image, arguments.colors
    if not 1 <= count <= 256:
        parser.error(f"--colors must be from 1 to 256, not {count}")
    out = arguments.out or Path(f"{source.stem if source else 'kmeans'}-{count}.png")
    try:
        image, profile = read(source) if source else (paint(), None)
        write(quantize(image, count), out, profile)
    except (OSError, ValueError, MemoryError) as error:
        parser.error(str(error) or "out of memory")
    print(f"wrote {out}: {image.width} x {image.height} pixels in at most {count} colours")


if __name__ == "__main__":
    main()
