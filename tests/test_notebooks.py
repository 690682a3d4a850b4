"""The HTML view of a tensor, and the tour notebook."""

import base64
import io
import math
from html.parser import HTMLParser
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from jupyter_client.manager import AsyncKernelManager
from PIL import Image

import strida as sd

TOUR = Path(__file__).parents[1] / "docs" / "tour.ipynb"
BLUE, PALE, RED = [33, 102, 172], [240, 240, 240], [190, 40, 40]


class View(HTMLParser):
    """What a browser would find in a tensor's HTML."""

    def __init__(self, x):
        super().__init__()
        self.source, self.text, self.tags, self.pictures = x._repr_html_(), "", set(), []
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            data = base64.b64decode(dict(attributes)["src"].removeprefix("data:image/png;base64,"))
            self.pictures.append(np.asarray(Image.open(io.BytesIO(data))).tolist())

    def handle_data(self, data):
        self.text += data


def test_shows_the_facts_the_map_and_the_elements():
    x = sd.asarray([[-2, 0], [2, 0], [0, 2]], dtype=sd.float32).T
    view = View(x)
    for words in ("shape (2, 3)", "float32", "strides (4, 8)", str(x)):
        assert words in view.text
    assert view.pictures[0] == [[BLUE, RED, PALE], [PALE, PALE, RED]]
    assert "color" not in view.source  # so that it suits any theme


def test_the_name_is_escaped():
    name = "<script>alert('&')</script><img src=x>"
    view = View(sd.Tensor([1, 2], name=name))
    assert name in view.text
    assert view.tags == {"div", "b", "img", "pre"}


def test_the_elements_are_escaped():
    with sd.printoptions(nanstr="<i>"):
        assert "i" not in View(sd.full(2, sd.nan)).tags


@pytest.mark.parametrize(
    ("values", "colours"),
    [
        ([5, 7], [PALE, RED]),
        ([-5, -7], [PALE, BLUE]),
        ([3, 3], [PALE, PALE]),
        ([True, False], [RED, PALE]),
        ([3 + 4j, -5, 1j], [RED, RED, PALE]),
        ([-1.7e308, 1.7e308], [BLUE, RED]),
        ([0, 5e-324], [PALE, RED]),
        ([2**63 - 2, 2**63 - 1], [PALE, RED]),
        ([2**60 + 100, 2**60 + 257], [PALE, RED]),
        ([-(2**60) - 100, -(2**60) - 257], [PALE, BLUE]),
    ],
)
def test_colours(values, colours):
    assert View(sd.asarray(values)).pictures[0] == [colours]


def test_values_that_are_not_finite_have_their_own_colours():
    view = View(sd.asarray([0, 1, sd.nan, sd.inf, -sd.inf]))
    (row,) = view.pictures[0]
    assert row[:2] == [PALE, RED]
    assert len(set(map(tuple, row))) == 5
    assert all([[colour]] in view.pictures for colour in row[2:])
    assert View(sd.full(2, sd.nan)).pictures[0] == [[row[2]] * 2]
    assert View(sd.full(2, 1.7e308 + 1.7e308j)).pictures[0] == [[row[3]] * 2]


@pytest.mark.parametrize("dtype", ["uint64", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_dtypes(dtype):
    view = View(sd.asarray([0, 4]).astype(dtype))
    assert dtype in view.text
    assert view.pictures[0] == [[PALE, RED]]


@pytest.mark.parametrize(
    ("shape", "sample"),
    [
        ((1000,), "x[::16]"),
        ((65, 64), "x[::2, :]"),
        ((8, 9, 7, 6), "x[0, 0, :, :]"),
        ((20, 130, 3), "x[:, ::3, 0]"),
        ((5, 1, 1), "x[:, 0, :]"),
    ],
)
def test_the_map_is_of_the_sample_that_it_names(shape, sample):
    x = sd.randn(shape, seed=1)
    view = View(x)
    assert sample in view.text
    assert view.pictures == View(eval(sample, {"x": x}).copy()).pictures


@pytest.mark.parametrize(
    "make",
    [
        lambda: sd.arange(2.0).expand(10**9, 10**8, 2),
        lambda: sd.ones(1, sd.int8).expand((3,) * 32),
        lambda: sd.ones((2, 2)).pad(10**8),
        lambda: sd.ones((2, 2, 2)).pad(10**5, sd.nan),
        lambda: sd.ones((2, 2), requires_grad=True).pad(10**8),
        lambda: sd.ones(1, requires_grad=True).expand(10**8, 10**8),
    ],
)
def test_huge_tensors_take_little_room(make):
    x = make()
    sd.reset_peak_memory()
    view = View(x)
    assert sd.memory_stats()["peak"] - sd.memory_stats()["in_use"] < 100_000
    assert f"shape {x.shape}" in view.text
    assert math.prod(np.shape(view.pictures[0])[:2]) <= 64 * 64


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (sd.empty((10**9, 10**9), device="meta"), "meta"),
        (sd.empty((0, 3)), "shape (0, 3)"),
        (sd.asarray(2.5), "2.5"),
        (sd.ones((), requires_grad=True), "requires_grad"),
    ],
)
def test_tensors_with_nothing_to_draw(x, words):
    view = View(x)
    assert words in view.text
    assert not view.pictures


@pytest.mark.parametrize(
    ("transformed", "words", "is_drawn"),
    [
        (lambda f, x: sd.grad(f)(x), "shape (2,)", True),
        (lambda f, x: sd.jvp(f, (x,), (x,)), "shape (2,)", True),
        (lambda f, x: sd.vmap(sd.grad(f))(sd.stack([x, -x])), "first example", True),
        (lambda f, x: sd.vmap(lambda y: f(y[1:].pad((1, 0))))(x[None]), "padded", True),
        (lambda f, x: sd.vmap(f)(sd.empty((0, 2))), "batch_dims 1", False),
        (lambda f, x: sd.jit(f)(x), "under jit", False),
    ],
)
def test_under_transforms(transformed, words, is_drawn):
    views = []

    def f(x):
        views.append(View(x))
        return x.sum()

    transformed(f, sd.arange(2.0))
    assert words in views[0].text
    assert views[0].pictures[:1] == [[[PALE, RED]]] * is_drawn


def test_a_tensor_that_escaped_says_so():
    kept = []
    sd.grad(lambda x: kept.append(x * 2) or x.sum())(sd.ones(2))
    assert "escaped" in View(kept[0]).text


def test_the_tour_runs(tmp_path, monkeypatch):
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(TOUR, as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)

    manager = AsyncKernelManager()
    manager.kernel_spec_manager.kernel_dirs = []  # leaves the kernel of this interpreter
    nbclient.NotebookClient(notebook, manager, timeout=300).execute(cleanup_kc=True, cwd=tmp_path)

    outputs = [output for cell in cells for output in cell.outputs]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert sum("heat map" in o.get("data", {}).get("text/html", "") for o in outputs) >= 5
    printed = "".join(output.get("text", "") for output in outputs)
    assert "CacheInfo(hits=299, misses=1, eager=0)" in printed
    assert float(printed.rpartition("accuracy ")[2].split("%")[0]) > 95
