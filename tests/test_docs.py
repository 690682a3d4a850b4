"""Every block of Python in the README and the manual runs, each page in a process of its own."""

import re
from pathlib import Path

import pytest

from support.machine import run_python

ROOT = Path(__file__).parents[1]
FRAGMENTS = {"architecture.md"}  # its blocks are excerpts of the source


def pages():
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))):
        blocks = re.findall(
            r"^```python\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE
        )
        if blocks and path.name not in FRAGMENTS:
            code = "\n".join(blocks)
            marks = [pytest.mark.reference] if "import torch" in code else []
            yield pytest.param(code, id=path.name, marks=marks)


@pytest.mark.parametrize("code", list(pages()))
def test_the_code_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(code, STRIDA_CACHE_DIR=str(tmp_path))
