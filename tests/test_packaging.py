"""What the sdist holds, and what type checkers see. `make test-install` tries real installs."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = [".clang-format", "MANIFEST.in", "Makefile", "README.md", "pyproject.toml", "setup.py"]
FOLDERS = ["benchmarks", "csrc", "docs", "examples", "src", "tests", "tools"]
LITTER = """
    build/objects/_native.c csrc/runtime/isa.o docs/.ipynb_checkpoints/tour.ipynb examples/perf.data
    src/strida/_native.abi3.so src/strida/openblas.libs/LICENSE.txt tests/__pycache__/conftest.pyc
""".split()  # noqa: SIM905


def test_the_sdist_has_every_source_and_nothing_built(tmp_path):
    tree = tmp_path / "tree"
    built = shutil.ignore_patterns(".*", "__pycache__", "*.so", "*.libs", "*.egg-info", "perf.*")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tree / name, ignore=built)
    for name in FILES:
        shutil.copy(ROOT / name, tree)
    sources = {str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file()}
    for name in LITTER:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).touch()

    code = "from setuptools.build_meta import build_sdist; build_sdist('..')"
    subprocess.run([sys.executable, "-c", code], cwd=tree, check=True)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as sdist:
        held = {member.name.partition("/")[2] for member in sdist if member.isfile()}
    assert {name for name in held if ".egg-info" not in name} == {*sources, "PKG-INFO", "setup.cfg"}


def test_a_user_program_type_checks(tmp_path):
    program = shutil.copy(ROOT / "tests" / "data" / "typed_program.py", tmp_path)
    command = [sys.executable, "-m", "mypy", "--strict", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
