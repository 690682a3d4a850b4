"""Measures how time and memory grow from the largest sizes of `strida bench` to ten times those.

python benchmarks/scaling.py [PART_OF_A_NAME]

Each job runs in a new process, on one thread, and is timed by the CPU time that it takes. The
largest need 1.5 GB. Exits with 1 if one grows faster than its work or its data.
"""

import math
import sys
import time
from typing import NamedTuple

from memory import SCRATCH_LIMIT, measured, reset_peak, resident

FACTOR = 10
# Of the time for a unit of work. Leaving the caches costs some; n^1.5 in place of n would cost 3.2.
TIME_LIMIT = 3
MEMORY_SLACK = 1.125  # the pool rounds sizes up by as much as an eighth
LEAST_SECONDS = 0.2  # of calls, for each size

HELPERS = """
from strida import fft, linalg, nn

def floats(*shape):
    return xp.rand(shape, dtype=xp.float32, seed=0)

def indices(count, bound):
    return xp.random.default_rng(0).integers(0, bound, count)

def chain(x, length):
    for _ in range(length):
        x = xp.tanh(x * 0.9) + x.T
    return x.sum()

def writes(x):
    y = x.copy()
    for row in range(1, len(y)):
        y[row] += y[row - 1] * 0.5
    return y.sum()

def squared(f):
    return xp.grad(lambda x, *rest: xp.square(f(x, *rest)).sum())
"""


class Job(NamedTuple):
    """`setup` and `statement` are source in `n`, whose work grows as `n ** power`.

    The larger `n` has ten times the data, which grows as `n ** data_power`.
    """

    n: int
    setup: str
    statement: str
    power: float = 1
    data_power: int = 1
    has_logarithm: bool = False

    def sizes(self):
        """The benchmark's `n`, and the larger one."""
        return self.n, round(self.n * FACTOR ** (1 / self.data_power))

    def work(self, n):
        """In an arbitrary unit."""
        return n**self.power * (math.log(n) if self.has_logarithm else 1)


def _stream(statement):
    return Job(4096, "a = floats(n, n)", statement, 2, 2)


def _index(statement, setup="", has_logarithm=False):
    return Job(3_000_000, f"a = floats(n); {setup}", statement, has_logarithm=has_logarithm)


def _factor(statement):
    return Job(700, "a = floats(n, n); a = a + a.T + n * xp.eye(n, dtype='f4')", statement, 3, 2)


def _images(statement):
    return Job(8, "a, w = floats(n, 64, 56, 56), floats(64, 64, 3, 3)", statement)


_ATTEND = "lambda x: nn.scaled_dot_product_attention(x, x, x, is_causal=True)"

JOBS = {
    "add": _stream("a + a"),
    "exp": _stream("xp.exp(a)"),
    "cast": _stream("a.astype(xp.int32)"),
    "transposed-add": _stream("a + a.T"),
    "sum-all": _stream("a.sum()"),
    "sum-first": _stream("a.sum(0)"),
    "argmax-last": _stream("a.argmax(1)"),
    "sort": _index("xp.sort(a)", has_logarithm=True),
    "sort/few-values": _index("xp.sort(a)", "a = xp.floor(a * 5)", True),
    "argsort-stable": _index("xp.argsort(a, stable=True)", has_logarithm=True),
    "unique": _index("xp.unique(a)", has_logarithm=True),
    "topk": _index("xp.topk(a, 10)"),
    "median": _index("xp.median(a)"),
    "cumsum": _index("a.cumsum(0)"),
    "var": _index("a.var()"),
    "gather-items": _index("a[i]", "i = indices(n, n)"),
    "mask": _index("a[m]", "m = a < 0.5"),
    "scatter-add": _index(
        "xp.scatter(a[: n // 16], 0, i, a, mode='add')", "i = indices(n, n // 16)"
    ),
    "normal": _index("xp.randn(n, xp.float32)"),
    "matmul/square": Job(2048, "a = floats(n, n)", "a @ a", 3, 2),
    "matmul/thin": Job(20_000, "a = floats(48, n)", "a @ a.T"),
    "matmul/batch": Job(10_000, "a = floats(n, 4, 4)", "a @ a"),
    "softmax": _images("nn.softmax(a, 1)"),
    "batch_norm/backward": _images(
        "squared(lambda x: nn.batch_norm(x, None, None, training=True))(a)"
    ),
    "conv2d/backward": _images("squared(lambda w: nn.conv2d(a, w, padding=1))(w)"),
    "max_pool2d/backward": _images("squared(lambda x: nn.max_pool2d(x, 3, 2))(a)"),
    "attention/backward": Job(1000, "a = floats(1, 12, n, 64)", f"squared({_ATTEND})(a)", 2),
    "solve": _factor("linalg.solve(a, a[0])"),
    "cholesky": _factor("linalg.cholesky(a)"),
    "qr": _factor("linalg.qr(a)"),
    "eigh": _factor("linalg.eigh(a)"),
    "svd": _factor("linalg.svd(a)"),
    "fft/smooth": Job(1_000_000, "a = floats(n) + 0j", "fft.fft(a)", has_logarithm=True),
    "fft/prime": Job(100_000, "a = floats(n + 3) + 0j", "fft.fft(a)", has_logarithm=True),
    "backward/chain": Job(1000, "a = floats(4, 4)", "xp.grad(chain)(a, n)"),
    "backward/writes": Job(1000, "a = floats(n, 64)", "xp.grad(writes)(a)"),
    "backward/rows": Job(1000, "a = floats(n, 64)", "xp.grad(lambda x: sum(x).sum())(a)"),
    "stack": Job(1000, "rows = list(floats(n, 64))", "xp.stack(rows)"),
    "jit/record": Job(3000, "a = floats(4, 4)", "xp.jit(xp.grad(lambda x: chain(x, n)))(a)"),
    "jit/record-wide": Job(
        1000, "rows = [floats(64) for _ in range(n)]", "xp.jit(lambda r: [x * 2 for x in r])(rows)"
    ),
    "jit/replay": Job(1000, "a = floats(4, 4); f = xp.jit(lambda x: chain(x, n)); f(a)", "f(a)"),
    "jit/formula": Job(
        4_000_000, "a = floats(n); f = xp.jit(lambda x: xp.tanh(x * x + 1) / x); f(a)", "f(a)"
    ),
}


def cost(xp, job, n):
    """The least seconds of a call, and the peak of the first in MB, with its result."""
    namespace = {"xp": xp, "n": n}
    exec(HELPERS + job.setup, namespace)
    statement = compile(job.statement, "<job>", "eval")
    xp.empty_cache()
    before, times = reset_peak(), []
    # The first call pays for plans and fresh pages, which only a long one can ignore.
    while sum(times[1:]) < LEAST_SECONDS and sum(times) < 10 * LEAST_SECONDS:
        start = time.process_time()
        eval(statement, namespace)
        times.append(time.process_time() - start)
        if len(times) == 1:
            peak = resident("VmHWM") - before
    return min(times), peak


def costs(xp, name):
    """`cost` at both sizes."""
    xp.set_num_threads(1)
    return [cost(xp, JOBS[name], n) for n in JOBS[name].sizes()]


def main():
    """Prints a row for each job."""
    part, status = sys.argv[1] if len(sys.argv) > 1 else "", 0
    print(f"{'':22}{'ms':>9}{'larger':>9}{'per work':>10}{'MB':>7}{'larger':>8}")
    for name, job in JOBS.items():
        if part not in name:
            continue
        (seconds, peak), (more_seconds, higher_peak) = measured(costs, "strida", name)
        small, large = map(job.work, job.sizes())
        growth = (more_seconds / large) / (seconds / small)
        is_over = growth > TIME_LIMIT or higher_peak > FACTOR * MEMORY_SLACK * peak + SCRATCH_LIMIT
        status |= is_over
        print(
            f"{name:22}{seconds * 1e3:9.2f}{more_seconds * 1e3:9.1f}{growth:9.2f}x"
            f"{peak:7.0f}{higher_peak:8.0f}{'  over' * is_over}",
            flush=True,
        )
    return status


if __name__ == "__main__":
    sys.exit(main())
