"""The README and the manual: their code runs, and their commands, paths and links are real.

A block of Python runs with the others of its page. A comment after a `print`, on its line or on
the lines right below, is what it must print. A `diff` block names a file that has its context.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import strida as sd
from strida._cli.main import main
from support.machine import run_python

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = sorted((ROOT / "docs" / "reference").glob("*.md"))
FOLDERS = ("benchmarks", "csrc", "docs", "examples", "src", "tests", "tools")

BLOCK = re.compile(r"^```(\w*) ?(.*)\n((?s:.*?))^```$", re.MULTILINE)
SHOWN = re.compile(r"^( *)print\((.*)\)((?:  # .*)|(?:\n *# .*)+)$", re.MULTILINE)
SHOWS = """
def _shows(expected, *values):
    printed = " ".join(map(str, values))
    assert printed == expected, f"the page shows {expected!r}, but it prints {printed!r}"
"""


def over(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page, language):
    return [text for kind, _, text in BLOCK.findall(page.read_text("utf-8")) if kind == language]


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


@functools.cache
def files():
    """The repository's files and folders, as paths from its root."""
    paths = [*ROOT.iterdir(), *(path for name in FOLDERS for path in (ROOT / name).rglob("*"))]
    return [f"/{path.relative_to(ROOT)}{'/' * path.is_dir()}" for path in paths]


def checking_prints(code):
    def check(match):
        indent, values, comments = match.groups()
        expected = "\n".join(re.findall(r"# (.*)", comments))
        return f"{indent}_shows({expected!r}, {values})"

    return SHOWS + SHOWN.sub(check, code)


def programs():
    for page in MANUAL:
        if code := "\n".join(blocks(page, "python")):
            marks = [pytest.mark.reference] if "import torch" in code else []
            yield pytest.param(code, id=page.name, marks=marks)


@pytest.mark.parametrize("code", list(programs()))
def test_the_python_runs_and_prints_what_is_shown(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(checking_prints(code), STRIDA_CACHE_DIR=str(tmp_path))


@pytest.mark.parametrize("code", ["print(1, 2)  # 1 3", "print('1\\n2')\n# 1\n# 3"])
def test_a_wrong_result_would_be_noticed(code):
    with pytest.raises(AssertionError, match="the page shows"):
        exec(checking_prints(code), {})
    exec(checking_prints(code.replace("3", "2")), {})


@over(MANUAL)
def test_every_block_is_of_a_known_kind_and_diffs_fit_their_files(page):
    for language, path, text in BLOCK.findall(page.read_text("utf-8")):
        assert language in ("python", "sh", "diff", "text")
        if language == "diff":
            context = [line[1:] for line in text.splitlines() if line[0] in " -"]
            assert context and set(context) <= set((ROOT / path).read_text("utf-8").splitlines())


def check_flags(arguments, *sources):
    source = "".join(path.read_text("utf-8") for path in sources)
    assert source
    for argument in arguments:
        assert not argument.startswith("--") or f'"{argument.partition("=")[0]}"' in source


def check_make(arguments):
    makefile = (ROOT / "Makefile").read_text("utf-8")
    for argument in arguments:
        name, is_variable, value = argument.partition("=")
        assert re.search(rf"\b{name}\b" if is_variable else rf"(?m)^{name}:", makefile)
        program = ROOT / "tests" / name.removesuffix("_FLAGS").lower()
        if is_variable and program.is_dir():
            check_flags(value.split(), *program.glob("*.py"))


def check_pip(arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    for extras in re.findall(r"\[(.*?)\]", " ".join(arguments)):
        assert set(extras.split(",")) <= set(project["optional-dependencies"])


def check_strida(arguments):
    """A benchmark takes too long, so it only has to parse and to choose some cases."""
    assert main([*arguments, "--list"] if arguments[0] == "bench" else arguments) == 0


def check_python(arguments):
    first, *rest = arguments
    if first == "-c":
        shutil.copy(ROOT / "tests" / "data" / "bench-v1.json", "run.json")  # the saved run
        subprocess.run([sys.executable, *arguments], check=True)
    elif first == "-m" and rest[0] in CHECKS:
        CHECKS[rest[0]](rest[1:] or ["info"])
    elif first == "-m":
        check_flags(rest, *(ROOT / "tests" / rest[0]).glob("*.py"))
    else:
        check_flags([] if first == "setup.py" else rest, ROOT / first)


def check_pytest(arguments):
    for argument in arguments:
        assert not argument.startswith("tests/") or (ROOT / argument.partition("::")[0]).exists()


CHECKS = {
    "make": check_make,
    "pip": check_pip,
    "pytest": check_pytest,
    "python": check_python,
    "strida": check_strida,
}


def commands():
    """Every line of a shell block, and every code span that is a call of a known program."""
    found = {}
    for page in MANUAL:
        lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
        spans = [span for span in code_spans(page) if re.match(rf"({'|'.join(CHECKS)}) ", span)]
        for line in lines + spans:
            if words := shlex.split(line, comments=True):
                found[shlex.join(words)] = words
    return [pytest.param(words, id=line[:60]) for line, words in found.items()]


@pytest.mark.parametrize("words", commands())
def test_the_command_is_real(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program, *arguments = words
    while re.match(r"[A-Z_]+=", program):  # a setting of the environment
        program, *arguments = arguments
    if program in CHECKS:
        CHECKS[program](arguments)
    else:
        assert os.access(ROOT / program, os.X_OK), "neither a known program nor a script of ours"


@over(MANUAL)
def test_the_paths_and_names_exist(page):
    for span in code_spans(page):
        if re.fullmatch(r"[\w.][\w/.]*(\.(py|c|h|inc|md)|/)", span):
            is_built = span.startswith((".venv", "build/")) or ".libs" in span
            assert is_built or any(path.endswith(f"/{span}") for path in files()), span
        for name in re.findall(r"\bsd\.([\w.]*\w)", span):
            functools.reduce(getattr, name.split("."), sd)


def anchors(page):
    """Those that GitHub gives the headings."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "code", prose(page)))
    for path, _, anchor in (target.partition("#") for target in targets if "://" not in target):
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


@over(MANUAL + REFERENCE)
def test_the_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in MANUAL[1:]} <= {target for target, _ in links(MANUAL[0])}
