"""Two processes that share the cores, each with its default threads, against one that has them all.

python benchmarks/sharing.py [PATTERN]

The pattern chooses cases of `strida bench`. A figure is the calls a second of both processes, over
those of one alone. So 1 is a perfect share, and less is time lost in waiting for threads.
"""

import importlib.util
import multiprocessing
import sys
from time import perf_counter

from strida._cli.suites import select
from strida._cli.worker import Service, Timing

CASES = (
    "stream/add/f32/32k,stream/exp/f32/1M,stream/sum-all/f32/1M,index/sort/f32/1M,"
    "square/f32/128x,square/f32/1024x,rows-nt/f32/1x,conv2d/3x3/1x64x56x56-64/backward,"
    "causal/1x100x12x64/backward,solve/f64/700,svd/f64/200x200,fft2/f32/1024"
)
SECONDS = 0.4


def work(library, cases, number, barrier, rates):
    """Process 0 runs each case alone, and then both run it."""
    service = Service(library)
    service.load(None)
    for case in cases:
        timer = Timing(service.xp, case).timer
        for is_shared in (False, True):
            service.rest()
            barrier.wait()
            start, calls = perf_counter(), 0
            while (is_shared or number == 0) and perf_counter() - start < SECONDS:
                timer.timeit(1)
                calls += 1
            rates.put((case.name, is_shared, calls / (perf_counter() - start)))


def measure(library, cases):
    """Calls a second, by a case's name and whether the cores were shared."""
    context = multiprocessing.get_context("spawn")
    barrier, rates = context.Barrier(2), context.Queue()
    for number in range(2):
        arguments = (library, cases, number, barrier, rates)
        context.Process(target=work, args=arguments, daemon=True).start()
    totals = {(case.name, is_shared): 0 for case in cases for is_shared in (False, True)}
    for _ in range(2 * len(totals)):
        name, is_shared, rate = rates.get(timeout=120)
        totals[name, is_shared] += rate
    return totals


def main():
    """Prints a row for each case, with PyTorch's figure if it is installed."""
    suites = select(sys.argv[1] if len(sys.argv) > 1 else CASES)
    cases = [case for suite in suites for case in suite.cases if not case.self_timed]
    libraries = [name for name in ("strida", "torch") if importlib.util.find_spec(name)]
    found = [measure(library, cases) for library in libraries]
    print(f"{'':44}", *(f"{library:>7}" for library in libraries))
    for case in cases:
        shares = (rates[case.name, True] / rates[case.name, False] for rates in found)
        print(f"{case.name:44}", *(f"{share:7.2f}" for share in shares))


if __name__ == "__main__":
    main()
