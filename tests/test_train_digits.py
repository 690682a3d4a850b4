"""examples/train_digits.py."""

import re
from functools import partial

from PIL import Image

import strida as sd
from support.programs import assert_fails, run_example

run = partial(run_example, "train_digits.py", missing=())


def test_it_learns_and_resumes_as_if_it_had_never_stopped(tmp_path):
    whole = run("--epochs", 5, "--checkpoint", "whole.safetensors", cwd=tmp_path)
    assert (whole.returncode, whole.stderr) == (0, "")
    assert float(re.search(r"accuracy ([\d.]+)%", whole.stdout)[1]) >= 97
    with Image.open(tmp_path / "digits.png") as plot:
        assert plot.size == (720, 480)
    run("--epochs", 2, cwd=tmp_path)
    assert "after epoch 2" in run("--epochs", 5, cwd=tmp_path).stdout
    files = [(tmp_path / f"{name}.safetensors").read_bytes() for name in ("whole", "digits")]
    assert files[0] == files[1]


def test_another_file_is_not_overwritten(tmp_path):
    sd.save(tmp_path / "digits.safetensors", {"x": sd.ones(2)})
    assert_fails(run(cwd=tmp_path), "is no checkpoint of this program")
    assert list(sd.load(tmp_path / "digits.safetensors")) == ["x"]
