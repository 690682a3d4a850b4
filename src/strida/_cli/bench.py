"""`strida bench`: checks its arguments, runs the suites and reports."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec

import strida as sd
from strida._cli import CommandError
from strida._cli.case import OURS, PEERS, Suite
from strida._cli.plot import check_drawable, draw
from strida._cli.process import Worker
from strida._cli.record import (
    case_records,
    check_writable,
    load_baseline,
    new_record,
    save,
    setting_of,
)
from strida._cli.result import Result
from strida._cli.runner import ROUNDS, Runner
from strida._cli.table import Table
from strida._native import lib


def _peers(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    for name in names:
        if name not in PEERS:
            raise CommandError(f"--vs takes {' and '.join(PEERS)}, not {name!r}")
        if not find_spec(name):
            raise CommandError(f"{name} is not installed; install it, or leave it out of --vs")
    return [peer for peer in PEERS if peer in names]


def _thread_count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= lib.SD_MAX_THREADS):
        raise CommandError(f"--threads takes a count from 1 to {lib.SD_MAX_THREADS}, not {text!r}")
    return int(text)


def _status_line(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _progress(place: str, number: int) -> None:
    """Keeps one line up to date on a terminal; a log gets a line for each batch."""
    _status_line(f"{place}, round {number} of {ROUNDS}")
    if number == 1 and not sys.stderr.isatty():
        print(place, file=sys.stderr, flush=True)


def _run_suite(runner: Runner, table: Table) -> list[Result]:
    results: list[Result] = []
    try:
        for batch in runner.run(table.suite.cases, _progress):
            _status_line("")
            if not results:
                print(f"\n{table.header()}")
            print(*map(table.row, batch), sep="\n", flush=True)
            results += batch
    finally:
        _status_line("")
    for line in table.summary(results):
        print(line, flush=True)
    return results


def bench(
    suites: Sequence[Suite],
    vs: str,
    threads: str | None,
    json: str | None,
    compare: str | None,
    plot: str | None,
) -> int:
    """Runs the suites with the options of these names, and returns the exit status."""
    peers = _peers(vs)
    count = None if threads is None else _thread_count(threads)
    baseline = None if compare is None else load_baseline(compare)
    if json is not None:
        check_writable(json)
    if plot is not None:
        check_drawable(plot, suites, peers)

    workers = [Worker(library, count) for library in (OURS, *peers)]
    with ExitStack() as stack:
        for worker in workers:
            stack.callback(worker.stop)
        versions = {worker.library: worker.start() for worker in workers}
        for worker in workers:
            worker.ask("rest")
        runner = Runner(workers, count or sd.get_num_threads())
        record = new_record(versions, runner.threads)
        print(", ".join(f"{library} {version}" for library, version in versions.items()))
        print(setting_of(record), flush=True)
        if baseline and baseline.setting != setting_of(record):
            print(f"note: the earlier run was on {baseline.setting}")
        for suite in suites:
            record["cases"] += case_records(
                suite, _run_suite(runner, Table(suite, peers, baseline))
            )

    if json is not None:
        save(json, record)
    if plot is not None:
        draw(record, plot)
    return int(any(case["errors"] or case["mismatches"] for case in record["cases"]))
