"""benchmarks/survey.py leaves out no public function, and its cases are right on small input."""

import ast
import inspect
import sys

import numpy as np
import pytest
import survey
from survey_cases import WITHOUT_A_CASE
from survey_inputs import VARIANTS, Inputs

import strida as sd

OWNERS = {
    "": (sd, np),
    "linalg.": (sd.linalg, np.linalg),
    "fft.": (sd.fft, np.fft),
    "random.": (sd.random, np.random),
    "Generator.": (sd.random.Generator, np.random.Generator),
    "Tensor.": (sd.Tensor, np.ndarray),
}
OWNER_SPELLED = {"xp": "", "rng": "Generator."} | {
    f"xp.{module}": f"{module}." for module in ("linalg", "fft", "random")
}


def functions_that_numpy_has():
    for prefix, (owner, peer) in OWNERS.items():
        for name in getattr(owner, "__all__", None) or dir(owner):
            value = getattr(owner, name)
            computes = callable(value) and not isinstance(value, (type, sd.dtype))
            if name[0] != "_" and hasattr(peer, name) and (computes or inspect.isclass(owner)):
                yield prefix + name, value


def surveyed_names():
    for case in survey.all_cases():
        for node in ast.walk(ast.parse(case.ours)):
            if isinstance(node, ast.Attribute):
                yield OWNER_SPELLED.get(ast.unparse(node.value), "Tensor.") + node.attr


def test_every_public_function_has_a_case_or_a_reason():
    functions, surveyed = dict(functions_that_numpy_has()), set(surveyed_names())
    timed = {id(value) for name, value in functions.items() if name in surveyed}
    missing = {name for name, value in functions.items() if id(value) not in timed}
    assert missing == set(WITHOUT_A_CASE.split())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_numpy_takes_every_case_in_some_variant(tmp_path):
    waiting, inputs = list(survey.all_cases()), Inputs(20)
    for variant in VARIANTS:
        variables = survey.Variables(inputs, variant, tmp_path)
        outcomes = {case: survey.check(case, variables) for case in waiting}
        assert {case.ours: fault for case, (_, fault) in outcomes.items() if fault} == {}
        waiting = [case for case, (spaces, _) in outcomes.items() if not spaces]
    assert waiting == []


@pytest.mark.parametrize(("ours", "status"), [("xp.abs(x)", 0), ("xp.negative(x)", 1)])
def test_the_command_reports_a_wrong_result(ours, status, monkeypatch, capsys):
    monkeypatch.setattr(survey, "all_cases", lambda: [survey.Case("", ours, "np.abs(x)")])
    monkeypatch.setattr(sys, "argv", ["survey.py", "--side", "20", "--variants", "int64", "--all"])
    assert survey.main() == status
    printed = capsys.readouterr().out
    assert ("WRONG" in printed, "geometric mean" in printed) == (bool(status), not status)
