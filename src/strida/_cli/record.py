"""A run as JSON. docs/benchmarks.md describes the format, whose every version stays readable."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from typing import Any

from strida._cli import CommandError
from strida._cli.case import OURS, Suite, source_for
from strida._cli.info import build, machine
from strida._cli.result import Result

FORMAT = "strida-bench"
VERSION = 1


@dataclass(frozen=True)
class Baseline:
    """An earlier run: what it ran on, and our seconds by case."""

    setting: str
    seconds: dict[str, float]


def new_record(versions: Mapping[str, str], threads: int) -> dict[str, Any]:
    """A run that has no cases yet."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": machine(),
        "build": build(),
        "libraries": dict(versions),
        "threads": threads,
        "cases": [],
    }


def setting_of(record: Mapping[str, Any]) -> str:
    """What two runs must share for their times to be comparable."""
    threads = f"{record['threads']} thread{'s' * (record['threads'] != 1)}"
    return f"{record['machine']['cpu']}, {record['build']['isa']}, {threads}"


def case_records(suite: Suite, results: Iterable[Result]) -> list[dict[str, Any]]:
    """The entries of `cases` for one suite."""
    return [
        {
            "name": result.case.name,
            "suite": suite.name,
            "flops": result.case.flops or None,
            "bytes": result.case.traffic or None,
            "limit": result.limit,
            "ratio": result.ratio(suite.rivals),
            "times": {
                library: {
                    "statement": source_for(library, result.case.statement),
                    "seconds": result.seconds(library),
                    "spread": result.spread(library),
                    "samples": len(samples),
                }
                for library, samples in result.samples.items()
            },
            "errors": result.errors,
            "mismatches": result.mismatches,
        }
        for result in results
    ]


def _cannot(verb: str, path: str, error: OSError) -> CommandError:
    return CommandError(f"cannot {verb} {path!r}: {error.strerror}")


def check_writable(path: str) -> None:
    """Raises unless `save` could write here, and leaves things as they were."""
    existed = os.path.lexists(path)
    try:
        open(path, "a").close()
        if not existed:
            os.remove(path)
    except OSError as error:
        raise _cannot("write", path, error) from None


def save(path: str, record: Mapping[str, Any]) -> None:
    """Writes a run."""
    try:
        Path(path).write_text(json.dumps(record, indent=1) + "\n")
    except OSError as error:
        raise _cannot("write", path, error) from None


def load_baseline(path: str) -> Baseline:
    """Reads what `--compare` needs of a saved run. Fields that it does not know are ignored."""
    try:
        record = json.loads(Path(path).read_bytes())
        if record["format"] != FORMAT:
            raise ValueError
        if record["version"] > VERSION:
            raise CommandError(
                f"{path!r} has format version {record['version']}, "
                f"and this strida reads up to {VERSION}"
            )
        seconds = {
            case["name"]: float(case["times"][OURS]["seconds"])
            for case in record["cases"]
            if OURS in case["times"] and not case.get("mismatches")
        }
        if not all(0 < time < inf for time in seconds.values()):
            raise ValueError
        return Baseline(setting_of(record), seconds)
    except OSError as error:
        raise _cannot("read", path, error) from None
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError):
        raise CommandError(f"{path!r} is not a file written by `strida bench --json`") from None
