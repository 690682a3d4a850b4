"""`strida bench --plot`."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image

from strida._cli import CommandError
from strida._cli.main import main
from strida._cli.plot import Row, draw, figure_of, rows_of

SAMPLE = json.loads((Path(__file__).parent / "data" / "bench-v1.json").read_text())
BOTH = ("numpy", "torch")


def case(name, errors=(), mismatches=(), **seconds):
    return {
        "name": name,
        "suite": name.partition("/")[0],
        "times": {library: {"seconds": time} for library, time in seconds.items()},
        "errors": dict.fromkeys(errors, "why"),
        "mismatches": dict.fromkeys(mismatches, "how"),
    }


def record_of(*cases):
    return SAMPLE | {"libraries": dict.fromkeys(("strida", *BOTH), "1"), "cases": cases}


def test_a_few_cases_get_a_row_each():
    record = record_of(
        case("small/add", strida=2, numpy=1, torch=4),
        case("stream/won", strida=1, numpy=3, torch=5),
        case("stream/wrong", mismatches=["numpy"], strida=1, numpy=3),
        case("stream/raised", errors=["strida"], numpy=3),
        case("stream/no-peer", strida=1),
        case("costs/import", strida=1, numpy=3),
    )
    assert rows_of(record) == [
        Row("small/add", ("torch",), {"small/add": 2}, ()),
        Row("small/add", ("numpy",), {"small/add": 0.5}, ()),
        Row("stream/won", BOTH, {"stream/won": 3}, ()),
        Row("stream/wrong", BOTH, {}, ("stream/wrong",)),
        Row("stream/raised", BOTH, {}, ("stream/raised",)),
    ]


def test_many_cases_get_a_strip_with_the_mean_and_the_losses():
    ratios = [1 / 64, 1024] * 200
    cases = [case(f"stream/{i}", strida=1, numpy=ratio) for i, ratio in enumerate(ratios)]
    (axes,) = figure_of(record_of(*cases, case("stream/x", errors=["strida"], torch=1))).axes
    dots, bar = axes.collections
    assert list(dots.get_offsets()[:, 0]) == sorted(ratios)
    assert bar.get_segments()[0][0, 0] == pytest.approx(4)
    assert {"4.00x", "slower in 200 of 400\n1 failed"} <= {text.get_text() for text in axes.texts}
    assert axes.get_xscale() == "log"
    assert axes.get_xlim()[0] < min(ratios) < max(ratios) < axes.get_xlim()[1]


@pytest.mark.parametrize("record", [SAMPLE, record_of()])
def test_a_saved_run_can_be_drawn(record, tmp_path):
    draw(record, str(tmp_path / "run.svg"))
    assert ElementTree.parse(tmp_path / "run.svg").getroot().tag.endswith("svg")
    with pytest.raises(CommandError, match="cannot write"):
        draw(record, str(tmp_path / "missing" / "run.svg"))


def test_a_run_is_drawn(tmp_path):
    assert main(["bench", "small/exp", "--vs", "numpy", "--plot", str(tmp_path / "run.PNG")]) == 0
    with Image.open(tmp_path / "run.PNG") as picture:
        assert picture.format == "PNG"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--vs numpy --plot run.jpg", "takes a .png or .svg file, not 'run.jpg'"),
        ("--vs numpy --plot missing/run.png", "cannot write 'missing/run.png'"),
        ("--plot run.png", "name one with --vs"),
        ("costs --vs numpy --plot run.png", "none of these cases has a ratio to numpy"),
        ("--vs numpy --plot run.png", "needs matplotlib, which the extra `strida[plot]`"),
    ],
)
def test_refusals_come_before_the_run(arguments, words, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["bench", *arguments.split()]) == 2
    output, error = capsys.readouterr()
    assert words in error
    assert not output
    assert not list(tmp_path.iterdir())
