"""docs/reference/ is what `make docs` would write now, and covers every public name."""

import importlib.util
import inspect
import pydoc
from pathlib import Path

import pytest
from test_names import NAMES, declared

import strida as sd

_spec = importlib.util.spec_from_file_location(
    "write_reference", Path(__file__).parents[1] / "tools" / "write_reference.py"
)
writer = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(writer)

every_space = pytest.mark.parametrize("space", NAMES, ids=lambda space: space.__name__)


@pytest.fixture(scope="module")
def pages():
    return writer.pages()


def test_the_pages_are_up_to_date(pages):
    committed = {path.name: path.read_text("utf-8") for path in writer.FOLDER.glob("*.md")}
    stale = {name for name, _ in pages.items() ^ committed.items()}
    assert not stale, "run `make docs`"


@every_space
def test_every_public_name_is_described(space, pages):
    is_class = isinstance(space, type)
    text = pages[f"{space.__module__ if is_class else space.__name__}.md"]
    lines = text.splitlines()
    heads = "".join(line for line in lines if line.startswith(("- **", "| **")))
    (same_as_functions,) = [line for line in lines if "These methods are" in line] or [""]
    for name in declared(space):
        if inspect.ismodule(getattr(space, name)):
            assert f"(strida.{name}.md)" in text
        elif is_class:
            assert f"`{space.__name__}.{name}`" in heads or f"`{name}`" in same_as_functions
        else:
            assert f"`{name}`" in heads


@every_space
def test_help_and_signatures_work(space):
    for name in declared(space):
        member = getattr(space, name)
        if callable(member) and member not in (sd.AxisError, sd.linalg.LinAlgError):
            inspect.signature(member)
            assert inspect.getdoc(member).splitlines()[0] in pydoc.render_doc(member), name


def test_a_name_without_a_docstring_is_refused(monkeypatch):
    monkeypatch.setattr(sd.registry.ops, "__doc__", None)
    with pytest.raises(ValueError, match="ops has no docstring"):
        writer.page(sd.registry)


@pytest.mark.parametrize(
    ("docstring", "markdown"),
    [
        ("Uses <math.h> & [a](b), `x[0] * y`.", [r"Uses \<math.h> \& \[a\](b), `x[0] * y`."]),
        ("a * b, _x_, same_kind", [r"a \* b, \_x\_, same_kind"]),
        ("- 1\n# two\n\n1. `a\n  b`", [r"\- 1 # two", r"1\. `a b`"]),
    ],
)
def test_docstrings_stay_text(docstring, markdown):
    assert writer.as_text(docstring) == markdown
