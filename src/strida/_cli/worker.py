"""The process in which one library is timed: `python -m strida._cli.worker LIBRARY`.

It reads pickled `(method, *arguments)` from its input, and answers each with `(error, value)`.
"""

import contextlib
import os
import pickle
import sys
from importlib import import_module
from time import perf_counter, process_time, sleep
from timeit import Timer
from typing import Any

from strida._cli.case import Case, source_for
from strida._cli.digest import Digest, digest_of
from strida._cli.inputs import make_input

_WARM_SECONDS = 0.005
_TURN_SECONDS = 0.02  # for each case
_SAMPLE_SECONDS = 0.002
_REST_SECONDS = 0.025
_MOST_RESTS = 40


class Timing:
    """A case that is ready to time, after a first call that warms it and gives its `digest`."""

    def __init__(self, xp: Any, case: Case):
        library = xp.__name__
        self.namespace = {name: make_input(xp, name, spec) for name, spec in case.inputs.items()}
        self.namespace["xp"] = xp
        exec(source_for(library, case.setup), self.namespace)
        statement = source_for(library, case.statement)
        self.code = compile(statement, case.name, "eval")
        self.timer = None if case.self_timed else Timer(statement, globals=self.namespace)
        result = eval(self.code, self.namespace)
        self.digest = None
        if self.timer:
            checked = eval(source_for(library, case.checked), self.namespace | {"result": result})
            self.digest = digest_of(xp, checked)

    def _seconds_per_call(self, calls: int) -> float:
        if self.timer:
            return self.timer.timeit(calls) / calls
        return float(eval(self.code, self.namespace))

    def samples(self) -> list[float]:
        """Seconds per call, each the mean of a short run of calls."""
        start = perf_counter()
        seconds = self._seconds_per_call(1)
        if perf_counter() - start > _TURN_SECONDS:
            return [seconds]  # too long for cold caches or sleeping threads to matter
        calls = 1
        while True:
            calls = max(1, min(10 * calls, int(_SAMPLE_SECONDS / max(seconds, 1e-9))))
            if perf_counter() - start > _WARM_SECONDS:
                break
            seconds = self._seconds_per_call(calls)
        deadline, samples = perf_counter() + _TURN_SECONDS, []
        while True:
            samples.append(self._seconds_per_call(calls))
            if perf_counter() > deadline:
                return samples


class Service:
    """What the command can ask of a worker."""

    def __init__(self, library: str):
        self.library = library
        self.timings: dict[str, Timing] = {}

    def load(self, threads: int | None) -> str:
        """Imports the library and returns its version."""
        self.xp = import_module(self.library)
        if threads and hasattr(self.xp, "set_num_threads"):
            self.xp.set_num_threads(threads)
        # glibc maps fresh pages for each large block until one as large has been freed. Free one,
        # as any long-running program has, or a peer's time would depend on the cases before it.
        bytes(31 << 20)
        return str(self.xp.__version__)

    def measure(self, case: Case) -> tuple[list[float], Digest | None]:
        """One turn's samples of a case, and the digest of its result."""
        if case.name not in self.timings:
            self.timings[case.name] = Timing(self.xp, case)
        timing = self.timings[case.name]
        return timing.samples(), timing.digest

    def rest(self) -> None:
        """Waits until the library's idle threads have stopped spinning."""
        for _ in range(_MOST_RESTS):
            before = process_time()
            sleep(_REST_SECONDS)
            if process_time() - before < _REST_SECONDS / 10:
                return

    def forget(self) -> None:
        """Frees the cases measured so far."""
        self.timings.clear()


def serve(library: str) -> None:
    """Answers requests until the command goes away."""
    service = Service(library)
    with contextlib.suppress(EOFError, BrokenPipeError), open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # whatever a library prints must not pass for a reply
        while True:
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps((None, getattr(service, method)(*arguments)))
            except Exception as error:
                message = " ".join(f"{type(error).__name__}: {error}".split())
                reply = pickle.dumps((message, None))
            replies.write(reply)
            replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
