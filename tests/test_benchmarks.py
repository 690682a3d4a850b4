"""The scripts in benchmarks/ run, on their smallest cases. Their times are not judged."""

import sys

import memory
import models
import pytest


@pytest.mark.reference
def test_a_training_step_agrees_with_pytorch(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["models.py", "train/mlp"])
    assert models.main() == 0
    assert "geometric mean" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", ["convolution", "var"])
def test_an_operation_needs_only_bounded_scratch(name):
    assert 0 <= memory.measured(memory.operation_peak, "strida", name) + 1 < memory.SCRATCH_LIMIT
