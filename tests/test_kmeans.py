"""examples/kmeans.py, on the kinds of picture that people have."""

import sys
from pathlib import Path

import kmeans
import numpy as np
import pytest
from PIL import Image

import strida as sd
from support.programs import run_example


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["kmeans.py", *arguments])
        kmeans.main()

    return run


@pytest.fixture
def repaint(run):
    def repaint(image, count, name="in.png", **options):
        image.save(name, **options)
        run(name, "--colors", str(count))
        return shown(f"in-{count}.png")

    return repaint


def shown(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGBA"))


def colors(pixels):
    return {tuple(color) for color in pixels[..., :3].reshape(-1, 3).tolist()}


def test_it_paints_its_own_picture_without_numpy(tmp_path):
    assert run_example("kmeans.py", cwd=tmp_path).returncode == 0
    result = shown(tmp_path / "kmeans-16.png")
    assert len(colors(result)) == 16
    assert np.abs(result[..., :3] - np.asarray(kmeans.paint(), float)).mean() < 16


def test_it_finds_clusters(repaint, rng):
    clean = np.array([(200, 30, 30), (20, 90, 220), (240, 240, 100)])[
        rng.integers(0, 3, (300, 300))
    ]
    noisy = clean + rng.integers(-9, 10, clean.shape)
    assert (repaint(Image.fromarray(noisy.astype("u1")), 3)[..., :3] == clean).all()


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_a_picture_with_few_colours_keeps_them_even_the_rare_ones(repaint, mode):
    image = Image.new("RGB", (700, 500), "white")
    image.putpixel((3, 4), (0, 0, 0))
    image.putpixel((9, 4), (255, 0, 0))
    image = image.convert(mode)
    assert (repaint(image, 8, "in.tiff") == np.asarray(image.convert("RGBA"))).all()


def test_transparency_is_kept_and_hidden_pixels_get_no_colour(repaint, rng):
    pixels = rng.integers(0, 256, (40, 40, 4), "u1")
    pixels[:30, :, 3] = 0
    pixels[30:, :, :3] = (10, 200, 90)
    result = repaint(Image.fromarray(pixels), 4)
    assert (result[..., 3] == pixels[..., 3]).all() and colors(result) == {(10, 200, 90)}
    pixels[..., 3] = 0
    assert not repaint(Image.fromarray(pixels), 4)[..., 3].any()


def test_a_palette_keeps_its_transparent_entry(repaint):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([1, 2, 3, 4, 5, 6])
    assert repaint(image, 2, "in.gif", transparency=0)[0, :, 3].tolist() == [0, 255]


@pytest.mark.parametrize(
    ("dtype", "white", "name"),
    [("u2", 65535, "in.png"), (">u2", 65535, "in.tif"), ("f4", 1, "in.tif")],
)
def test_deep_greys_are_scaled(repaint, dtype, white, name):
    greys = (np.array([[0, 0.2, 0.6, 1]]) * white).astype(dtype)
    assert repaint(Image.fromarray(greys), 4, name)[0, :, 0].tolist() == [0, 51, 153, 255]


def test_exif_rotation_is_applied(repaint):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    result = repaint(Image.frombytes("L", (2, 1), b"\0\xff"), 2, exif=exif)
    assert result[..., 0].tolist() == [[0], [255]]


def test_an_empty_cluster_keeps_its_colour():
    points, palette = sd.float32([[0, 0, 0], [2, 2, 2]]), sd.float32([[5, 5, 5], [99, 99, 99]])
    assert kmeans.fit(points, palette).tolist() == [[1, 1, 1], [99, 99, 99]]


def test_distances_are_held_a_block_at_a_time():
    pixels, palette = sd.zeros((1_000_000, 3), sd.uint8), sd.zeros((64, 3), sd.float32)
    sd.reset_peak_memory()
    kmeans.nearest(pixels, palette)
    assert sd.memory_stats()["peak"] - sd.memory_stats()["in_use"] < 16 << 20


@pytest.mark.parametrize("suffix", ["jpg", "gif", "bmp", "tiff", "webp"])
def test_other_formats(run, suffix):
    Image.new("RGB", (5, 4), "white").save("in.png")
    run("in.png", "--out", f"out.{suffix}")
    assert (shown(f"out.{suffix}") == 255).all()


@pytest.mark.parametrize(
    "arguments",
    [
        "missing.png",
        "text.png",
        "cut.png",
        ".",
        "in.png --colors 0",
        "in.png --colors 257",
        "in.png --colors many",
        "in.png --out no/folder.png",
        "in.png --out result",
        "in.png --out old.jpg",  # which cannot hold transparency
    ],
)
def test_errors_take_one_line_and_change_no_file(run, rng, tmp_path, arguments):
    Image.fromarray(rng.integers(0, 256, (20, 20, 4), "u1")).save("in.png")
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:500])
    Path("text.png").write_text("no picture")
    Path("old.jpg").write_text("older work")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit, match=r"\Akmeans\.py: .+\Z"):
        run(*arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
