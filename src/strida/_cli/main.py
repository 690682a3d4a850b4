"""The command line: `strida bench` and `strida info`."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import strida as sd
from strida._cli import CommandError
from strida._cli.bench import bench
from strida._cli.case import PEERS
from strida._cli.info import show_info
from strida._cli.process import WorkerError
from strida._cli.suites import SUITES, select

_BENCH_HELP = """\
Times strida, alone or against its peers. A ratio is the peer's time over strida's, so above 1 is
a win. The exit status is 1 if a case fails or a result differs from a peer's.

examples:
  strida bench small --vs numpy,torch
  strida bench 'exp/f32,sum-*/1M' --vs numpy
  strida bench stream --vs numpy --plot ratios.png
  strida bench matmul --json before.json
  strida bench matmul --compare before.json
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="strida", description="Benchmarks strida, and describes its build.")
    parser.add_argument("--version", action="version", version=f"strida {sd.__version__}")
    commands = parser.add_subparsers(dest="command", title="commands")
    commands.add_parser("info", help="show the instruction set, the threads and the build")
    option = commands.add_parser(
        "bench",
        help="time operations, alone or against NumPy and PyTorch",
        description=_BENCH_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    ).add_argument
    option(
        "pattern",
        nargs="?",
        default="",
        metavar="PATTERN",
        help=f"a suite ({', '.join(suite.name for suite in SUITES)}), or part of a case's name, "
        "in which * and ? are wildcards; separate several with commas (default: every case)",
    )
    option("--vs", default="", metavar=",".join(PEERS), help="the peers to time and check against")
    option("--threads", metavar="N", help="threads for every library (default: each one's own)")
    option("--json", metavar="FILE", help="save the run")
    option("--compare", metavar="FILE", help="show the gain on a saved run")
    option("--plot", metavar="FILE", help="draw the ratios to the peers, as .png or .svg")
    option("--list", action="store_true", help="print the names of the cases and run nothing")
    return parser


def _run(arguments: Sequence[str] | None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help()
    elif options.command == "info":
        show_info()
    elif options.list:
        print(*(case.name for suite in select(options.pattern) for case in suite.cases), sep="\n")
    else:
        suites = select(options.pattern)
        return bench(
            suites, options.vs, options.threads, options.json, options.compare, options.plot
        )
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except (CommandError, WorkerError) as error:
        print(f"strida: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes both streams again as it exits, and would complain.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 128 + signal.SIGPIPE
    return status
