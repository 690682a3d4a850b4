"""The scripts in benchmarks/ run, on their smallest cases. Their times are not judged."""

import sys

import memory
import models
import pytest
import scaling
import sharing

import strida as sd


@pytest.mark.reference
def test_a_training_step_agrees_with_pytorch(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["models.py", "train/mlp"])
    assert models.main() == 0
    assert "geometric mean" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.unsanitized(reason="a sanitizer's own memory counts in the peak")
@pytest.mark.parametrize("name", ["convolution", "var"])
def test_an_operation_needs_only_bounded_scratch(name):
    assert 0 <= memory.measured(memory.operation_peak, "strida", name) + 1 < memory.SCRATCH_LIMIT


def test_two_processes_each_finish_calls():
    (suite,) = sharing.select("small/add")
    rates = sharing.measure("strida", suite.cases)
    assert set(rates) == {("small/add", False), ("small/add", True)} and min(rates.values()) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.unsanitized(reason="a sanitizer's own memory counts in the peak")
@pytest.mark.parametrize("name", scaling.JOBS)
def test_a_scaling_job_runs(name, monkeypatch):
    monkeypatch.setattr(scaling, "LEAST_SECONDS", 1e-9)
    seconds, peak = scaling.cost(sd, scaling.JOBS[name], 2 if "2d" in name else 32)
    assert seconds > 0 and peak < 100
