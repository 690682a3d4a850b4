"""The library needs cffi alone, and its import loads nothing slow."""

import subprocess
import sys
import textwrap
from pathlib import Path

import _cffi_backend
import numpy as np
import pytest
import safetensors.numpy

import strida as sd
from support.machine import run_python


@pytest.fixture
def run_alone(tmp_path):
    """Runs code in an interpreter that finds the standard library, strida and cffi's backend."""
    packages = tmp_path / "packages"
    packages.mkdir()
    backend = Path(_cffi_backend.__file__).resolve()
    for source in (Path(sd.__file__).resolve().parent, backend):
        (packages / source.name).symlink_to(source)

    def run(code):
        program = f"import sys; sys.path.append({str(packages)!r})\n{textwrap.dedent(code)}"
        command = [sys.executable, "-I", "-S", "-W", "error", "-c", program]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run


def test_computes_prints_and_loads_without_numpy(run_alone, tmp_path):
    weight = np.arange(6, dtype=np.float32).reshape(2, 3)
    safetensors.numpy.save_file({"weight": weight}, tmp_path / "model.safetensors")
    printed = run_alone("""
        from importlib.util import find_spec
        assert find_spec("numpy") is None

        import strida as sd

        for mmap in (False, True):
            weight = sd.load("model.safetensors", mmap)["weight"]
            print(repr(weight.sum(axis=0) / 2))
        print(weight @ weight.T)
        print(sd.take(weight, [1, 0], axis=0)[:, ::-2].astype(sd.bfloat16).ravel())
        print(f"{sd.exp(sd.ones(300_000)).mean():.4f}")
    """)
    assert printed == [
        *["tensor([1.5, 2.5, 3.5], dtype=float32)"] * 2,
        "[[ 5. 14.]",
        " [14. 50.]]",
        "[5. 3. 2. 0.]",
        "2.7183",
    ]


def test_every_module_imports_without_numpy(run_alone):
    run_alone("""
        import importlib, pkgutil, strida

        for module in pkgutil.walk_packages(strida.__path__, "strida."):
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    """)


def test_the_import_loads_nothing_slow(run_alone):
    loaded = run_alone("""
        import os  # which `site` loads in an ordinary interpreter

        before = set(sys.modules)
        import strida

        for name in sys.modules.keys() - before:
            origin = getattr(sys.modules[name], "__file__", None) or ""
            if name.startswith("strida") or origin.endswith((".py", ".pyc")):
                print(name)
    """)
    assert {name for name in loaded if not name.startswith("strida")} <= {"__future__"}
    on_first_use = {"_cli", "_text", "_interop.formats", "_interop.source", "nn", "random"}
    assert not {f"strida.{name}" for name in on_first_use} & set(loaded)


def test_numpy_stays_unloaded_where_it_is_installed():
    run_python("""
        import sys
        import strida as sd

        repr(sd.asarray([[1.5, 2]]).T @ sd.ones((1, 2)))
        assert "numpy" not in sys.modules
    """)


def test_the_members_that_load_later_are_all_announced():
    from strida._later._methods import LaterMethods
    from strida._methods import LATER

    assert set(LATER) == set(vars(LaterMethods)) - set(vars(type("Empty", (), {})))


@pytest.mark.parametrize(
    "first_use",
    [
        "sd.var(x) == 0",
        "x.cumsum()[1] == 2",
        "sd.Tensor.var(x) == 0",
        "sd.add.reduce(x) == 2",
        "'axis' in __import__('inspect').signature(sd.add.reduce).parameters",
        "'running result' in __import__('pydoc').render_doc(sd.add.accumulate)",
        "(p := __import__('pickle')).loads(p.dumps(sd.add.reduce))(x) == 2",
        "setattr(x, 'flat', 3) or x.sum() == 6",
        "sd.ones(1, requires_grad=True).grad is None",
        "repr(x) == 'tensor([1., 1.])'",
        "'sort' in sd.registry.ops()",
        "exec('from strida import *') or grad is sd.grad",
        "not hasattr(sd, 'nothing')",
        "list(ThreadPoolExecutor(4).map(lambda f: f(), [lambda: x.std(), lambda: sd.sort] * 2))",
    ],
)
def test_what_loads_later_works_at_its_first_use(first_use):
    run_python(f"""
        from concurrent.futures import ThreadPoolExecutor
        import sys, strida as sd
        x = sd.ones(2)
        assert "strida._later" not in sys.modules
        assert {first_use}
    """)
