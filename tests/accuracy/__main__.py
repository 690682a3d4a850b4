"""Measures the worst errors of the real math functions, on every instruction set of this CPU.

One-argument functions get all 2^32 float32 inputs. Their float64 forms, and the functions of two
arguments, get random ones. Prints the table of docs/accuracy.md, and exits with 1 if a function
is past its limit.
"""

import argparse
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import strida as sd
from accuracy.errors import SLACK, Worst, build_of
from accuracy.functions import BINARY, FUNCTIONS
from accuracy.sample import sample
from accuracy.sweep import sweep
from support.machine import ISAS

DTYPES = ["float32", "float64"]
BUILDS = sorted({build_of(isa) for isa in ISAS})


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m accuracy", description=__doc__)
    add = parser.add_argument
    add("functions", nargs="*", default=list(FUNCTIONS), help=f"of {' '.join(FUNCTIONS)}")
    add("--stride", type=int, default=1, help="take only every so-manieth float32")
    add("--samples", type=int, default=1 << 17, help="random inputs of each kind")
    add("--jobs", type=int, default=os.cpu_count(), help="processes; by default, one a core")
    add("--where", action="store_true", help="give the operands of each worst error")
    options = parser.parse_args()
    if unknown := set(options.functions) - set(FUNCTIONS):
        parser.error(f"no such function: {', '.join(sorted(unknown))}")
    if min(options.stride, options.samples, options.jobs) < 1:
        parser.error("--stride, --samples and --jobs must be positive")
    return options


def submit(pool, name, dtype, options):
    if dtype == "float64" or name in BINARY:
        return [pool.submit(sample, name, dtype, options.samples)]
    parts = options.jobs
    return [pool.submit(sweep, name, options.stride, part, parts) for part in range(parts)]


def cell(error, operands, where):
    text = f"{math.ceil((error - SLACK) * 100) / 100:.2f}" if error < math.inf else "wrong"
    return f"{text} at {', '.join(x.hex() for x in operands)}" if where and operands else text


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    options, misses = parse_arguments(), []
    columns = [dtype + ", generic" * (build == "generic") for dtype in DTYPES for build in BUILDS]
    print_row("Function", "Limit", *columns)
    print("|---" * (2 + len(columns)) + "|")
    pool = ProcessPoolExecutor(options.jobs, initializer=sd.set_num_threads, initargs=(1,))
    try:
        work = {n: [submit(pool, n, dtype, options) for dtype in DTYPES] for n in options.functions}
        for name, by_dtype in work.items():
            cells, limit = [], FUNCTIONS[name].limit
            for dtype, parts in zip(DTYPES, by_dtype, strict=True):
                worst = Worst()
                for part in parts:
                    worst.merge(part.result())
                for build in BUILDS:
                    cells.append(cell(*worst[build], options.where))
                    if not worst[build][0] <= limit + SLACK:
                        misses.append(f"{name}, {dtype}, {build}: {cell(*worst[build], True)}")
            print_row(f"`{name}`", str(limit), *cells)
    finally:
        pool.shutdown(cancel_futures=True)
    return "\n".join(["Past the limit:", *misses]) if misses else 0


if __name__ == "__main__":
    sys.exit(main())
