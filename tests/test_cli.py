"""The `strida` command. Nothing here depends on how long anything takes."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import strida as sd
from strida._cli import limits, suites
from strida._cli.case import OURS, PEERS, Budget, Case, Input, Suite, Target, source_for, spelled
from strida._cli.digest import difference, digest_of
from strida._cli.inputs import make_input
from strida._cli.main import main
from strida._cli.record import Baseline, load_baseline
from strida._cli.result import Result
from strida._cli.table import Table, format_seconds
from strida._cli.worker import Timing
from support.machine import using_threads

SAMPLE = Path(__file__).parent / "data" / "bench-v1.json"
COMMAND = [sys.executable, "-m", "strida"]
CASES = [case for suite in suites.SUITES for case in suite.cases]
PEER_PARAMS = ["numpy", pytest.param("torch", marks=pytest.mark.reference)]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def row_of(output, name):
    return next(line for line in output.splitlines() if line.startswith(f"{name} "))


def test_info():
    output = subprocess.check_output([*COMMAND, "info"], text=True)
    assert sd.__version__ in row_of(output, "strida")
    assert sd.info()["isa"] in row_of(output, "instruction set")
    assert sd.info()["compiler"] in row_of(output, "compiler")


def test_no_command_shows_help(run):
    status, output, _ = run()
    assert status == 0
    assert "bench" in output


def test_tour_runs():
    tour = Path(__file__).parents[1] / "examples" / "tour.py"
    assert "tensor(" in subprocess.check_output([sys.executable, tour], text=True)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("small/exp", ["small/exp"]),
        ("tanh/f64/1M, small/sum,", ["small/sum", "stream/tanh/f64/1M"]),
        ("tanh/*/16M", ["stream/tanh/f32/16M", "stream/tanh/f64/16M"]),
        ("new-shape/add", ["costs/cached/add", "costs/new-shape/add"]),
        ("matmul", [case.name for case in suites.matmul.SUITE.cases]),
        ("", [case.name for case in CASES]),
    ],
)
def test_patterns(run, pattern, names):
    assert run("bench", pattern, "--list") == (0, "\n".join(names) + "\n", "")


def test_cases_are_well_formed():
    assert len({case.name for case in CASES}) == len(CASES)
    for suite in suites.SUITES:
        for case in suite.cases:
            assert case.name.startswith(f"{suite.name}/")
            for library in (OURS, *PEERS):
                compile(source_for(library, case.statement), case.name, "eval")


@pytest.mark.parametrize("peer", PEER_PARAMS)
@pytest.mark.parametrize(
    "suite",
    suites.select("small,stream/*/32k,index/*/20k,matmul/*/200x,rows*/1x,batch/*/10000x"),
    ids=lambda suite: suite.name,
)
def test_spellings_agree(suite, peer):
    for case in (case for case in suite.cases if peer in case.peers):
        ours, theirs = (Timing(xp, case).digest for xp in (sd, import_module(peer)))
        assert difference(ours, theirs, case.slack) is None, case.name


@pytest.mark.parametrize("peer", PEER_PARAMS)
@pytest.mark.parametrize(
    "wanted",
    [
        Input((30, 70), "float32", 0.1, 10),
        Input((2100,), "float64"),
        Input((2100,), "int64", 3, 17),
        Input((2100,), "bool", 0, 1),
    ],
)
def test_inputs_are_the_same_in_every_library(wanted, peer):
    ours = np.asarray(make_input(sd, "a", wanted))
    theirs = make_input(import_module(peer), "a", wanted)
    assert (ours.shape, ours.dtype) == (wanted.shape, wanted.dtype)
    assert ours.tolist() == theirs.tolist() != make_input(sd, "b", wanted).tolist()
    assert wanted.low <= ours.min() < ours.max() <= wanted.high


def test_digests_find_differences(rng):
    x = rng.uniform(1, 2, (300, 200)).astype(np.float32)

    def compared(other):
        return difference(digest_of(sd, sd.asarray(other)), digest_of(np, x), 1)

    def changed(index, value):
        y = x.copy()
        y[index] = value
        return y

    assert compared(np.nextafter(x, 3)) is None
    assert "float64" in compared(x.astype(np.float64))
    assert "(200, 300)" in compared(x.T)
    assert "element 0" in compared(changed((0, 0), 5))
    assert "element" in compared(changed((slice(None), 199), 5))
    assert "sum to nan" in compared(changed((0, 1), np.nan))
    assert difference(digest_of(np, x), digest_of(np, changed((0, 0), np.inf)), 1)


@pytest.mark.parametrize("threads", [1, 3])
def test_probes_do_their_work(isa, threads):
    with using_threads(threads):
        for dtype in ("float32", "float64"):
            assert limits.fma_probe(dtype, threads)().tolist() == [2] * threads
        for streaming in (False, True):
            assert limits.copy_probe(threads, 192, 2, streaming)().tolist() == [[1] * 192] * threads


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(7.7e-8, "77.0 ns"), (9.996e-7, "1.00 us"), (9.996e-3, "10.0 ms"), (1.26, "1.26 s ")],
)
def test_times_have_three_digits(seconds, text):
    assert format_seconds(seconds) == text


def result_with(case, **seconds):
    return Result(case, {library: [time] * 3 for library, time in seconds.items()})


def test_table_shows_losses_and_targets():
    win, loss = Case("s/win", "", traffic=8000), Case("s/a-loss", "", flops=4000)
    suite = Suite("s", [win, loss], Target(mean=1.5, worst=0.9))
    results = [
        replace(result_with(win, strida=1e-6, numpy=8e-6, torch=9e-6), limit=16e9),
        result_with(loss, strida=2e-6, numpy=5e-6, torch=1e-6),
    ]
    results[0].samples[OURS] = [0.8e-6, 1e-6, 1.2e-6]
    table = Table(suite, PEERS, Baseline("", {"s/win": 3e-6}))
    assert [table.header(), *map(table.row, results), *table.summary(results)] == [
        "s          strida  spread  GFLOP/s  of peak   GB/s  of copy"
        "          numpy          torch   ratio   before    gain",
        "s/win     1.00 us     10%        -        -   8.00      50%"
        "  8.00 us   ~0%  9.00 us   ~0%   8.00x  3.00 us   3.00x",
        "s/a-loss  2.00 us      0%     2.00        -      -        -"
        "  5.00 us   ~0%  1.00 us   ~0%   0.50x        -       -  slower, under target",
        "against the faster of numpy and torch: slower in 1 of 2",
        "  geometric mean  2.00x  target 1.5x met",
        "  worst case      0.50x  target 0.9x MISSED  (s/a-loss)",
        "gain on the earlier run: geometric mean 3.00x, worst 3.00x (s/win)",
    ]
    assert "target" not in "".join(Table(suite, ["numpy"], None).summary(results))
    assert "2.50x" in Table(replace(suite, rivals=("numpy",)), PEERS, None).row(results[1])


def test_a_case_that_a_peer_cannot_run_has_not_failed():
    cases = [Case("s/both", ""), Case("s/torch", "", peers=("torch",))]
    results = [result_with(cases[0], strida=1, numpy=2), result_with(cases[1], strida=1)]
    table = Table(Suite("s", cases, Target(1, 1)), ["numpy"], None)
    assert next(table.summary(results)) == "against numpy: slower in 0 of 1"


def test_budgets():
    cached = Case("s/cached", "", budget=Budget(1 / 3, "numpy", "s/cached"))
    new = Case("s/new", "", budget=Budget(15, OURS, "s/cached"))
    results = [result_with(cached, strida=1, numpy=4), result_with(new, strida=16)]
    assert list(Table(Suite("s", [cached, new], rivals=()), ["numpy"], None).summary(results)) == [
        "s/cached   0.25x the time of numpy's; limit 0.33x met",
        "s/new      16.0x the time of s/cached; limit 15x MISSED",
    ]


def layout_of(value):
    if isinstance(value, dict):
        return {key: layout_of(item) for key, item in value.items()}
    return [layout_of(item) for item in value] if isinstance(value, list) else type(value)


def test_a_run_is_saved_in_the_format_of_the_sample(run, tmp_path):
    sample, saved = json.loads(SAMPLE.read_text()), tmp_path / "run.json"
    names = [case["name"] for case in sample["cases"]]
    options = ["--vs", "numpy", "--threads", 3, "--json", saved, "--compare", SAMPLE]
    status, output, progress = run("bench", ",".join(names), *options)
    assert status == 0, output
    assert "timing" in progress
    assert "the earlier run was on" in output
    assert re.search(r"\d%.*\dx.*\dx", row_of(output, "stream/add/f32/32k"))
    record = json.loads(saved.read_text())
    assert layout_of(record) == layout_of(sample)
    assert record["threads"] == 3
    assert record["libraries"] == {"strida": sd.__version__, "numpy": np.__version__}
    assert list(load_baseline(str(saved)).seconds) == names


@pytest.mark.reference
def test_against_both_peers(run):
    status, output, _ = run("bench", "small/add,stream/exp/f32/32k", "--vs", "torch,numpy")
    assert status == 0, output
    assert "against torch:" in output
    assert "against the faster of numpy and torch:" in output


def test_faults_are_reported_and_the_rest_goes_on(run, monkeypatch, tmp_path):
    inputs = {"a": Input((5,), "float32")}
    cases = [
        Case("s/good", "a + 1", inputs, setup="print('chatter')"),
        Case("s/raises", spelled("a.reshape(7)", numpy="a"), inputs),
        Case("s/dies", spelled("os._exit(7)", numpy="a"), inputs, setup="import os"),
        Case("s/wrong", spelled("a + 1", numpy="a + 1.01"), inputs),
    ]
    monkeypatch.setattr(suites, "SUITES", [Suite("s", cases, Target(1, 1))])
    saved = tmp_path / "run.json"
    status, output, _ = run("bench", "--vs", "numpy", "--json", saved)
    assert status == 1
    assert "s/raises failed in strida: ValueError: reshape" in output
    assert "s/dies failed in strida: the process died (exit status 7)" in output
    assert "s/wrong differs from numpy: element 0" in output
    assert "FAILED" in row_of(output, "s/raises")
    assert "WRONG" in row_of(output, "s/wrong")
    rated = [case["name"] for case in json.loads(saved.read_text())["cases"] if case["ratio"]]
    assert rated == ["s/good"]
    assert list(load_baseline(str(saved)).seconds) == ["s/good"]
    assert run("bench", "wrong", "--vs", "numpy")[0] == 1


def test_peers_that_cannot_be_imported(run, monkeypatch, tmp_path):
    for peer in PEERS:
        (tmp_path / f"{peer}.py").write_text("raise ImportError('broken')")
    monkeypatch.syspath_prepend(tmp_path)
    status, output, _ = run("bench", "stream/add/f32/32k,costs/import,new-shape/add")
    assert status == 0, output
    assert "limit 15x" in output
    error = "strida: cannot import numpy: ImportError: broken\n"
    assert run("bench", "small", "--vs", "numpy") == (2, "", error)


def assert_refused(outcome, words):
    status, output, error = outcome
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert error.startswith("strida: ")
    assert words in error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["small,nothing"], "no case matches 'nothing'"),
        (["--vs", "jax"], "not 'jax'"),
        (["--vs", "torch"], "torch is not installed"),
        *((["--threads", count], f"not {count!r}") for count in ("0", "-1", "two", "257", "")),
        (["--json", "missing/run.json"], "cannot write 'missing/run.json'"),
        (["--json", "."], "cannot write"),
        (["--compare", "missing.json"], "cannot read 'missing.json'"),
        (["--fast"], "--fast"),
    ],
)
def test_bad_arguments(run, monkeypatch, tmp_path, arguments, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert_refused(run("bench", *arguments), words)


def sample_with(**fields):
    return json.dumps(json.loads(SAMPLE.read_text()) | fields).encode()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\x00\xfe",
        b"[]",
        b"{}",
        b"[" * 100_000,
        sample_with(format="other"),
        sample_with(version="1"),
        sample_with(machine=None),
        sample_with(cases=[3]),
        sample_with(cases=[{"name": "x", "times": {"strida": {"seconds": 0}}}]),
    ],
    ids=range(10),
)
def test_bad_files_to_compare(run, tmp_path, content):
    (tmp_path / "old.json").write_bytes(content)
    assert_refused(run("bench", "--compare", tmp_path / "old.json"), "is not a file written by")


def test_later_formats(run, tmp_path):
    path = tmp_path / "old.json"
    path.write_bytes(sample_with(added="field"))
    assert load_baseline(str(path)) == load_baseline(str(SAMPLE))
    path.write_bytes(sample_with(version=2))
    assert_refused(run("bench", "--compare", path), "format version 2")


@contextlib.contextmanager
def running(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # A shell has its background jobs ignore Ctrl-C, and children inherit that but not a handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*COMMAND, "bench", *arguments], text=True, **pipes) as process:
        signal.signal(signal.SIGINT, before)
        try:
            yield process
        finally:
            process.kill()


def only_progress_remains(process):
    # Workers share this pipe, so it ends only when every one of them has.
    return all(line.startswith("timing") for line in process.stderr)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)]
)
def test_interruption_leaves_nothing_behind(tmp_path, number, status):
    with running("--vs", "numpy", "--json", tmp_path / "run.json") as process:
        assert process.stderr.readline().startswith("timing")
        process.send_signal(number)
        assert only_progress_remains(process)
        assert process.wait() == status
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("argument", ["--list", "small"])
def test_a_closed_pipe_is_quiet(argument):
    with running(argument) as process:
        process.stdout.close()
        assert only_progress_remains(process)
        assert process.wait() == 141
