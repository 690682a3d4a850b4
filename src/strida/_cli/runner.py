"""Has the libraries take turns on batches of cases."""

from collections.abc import Callable, Iterator, Sequence

from strida._cli.case import OURS, Case
from strida._cli.digest import Digest, difference
from strida._cli.limits import limit_name, probes
from strida._cli.process import Worker, WorkerError
from strida._cli.result import Result

ROUNDS = 3
BATCH = 10  # cases in a turn: enough that pauses do not dominate, few enough to keep in memory


class Runner:
    """Measures cases on running workers, and the machine's `limits` as the cases need them."""

    def __init__(self, workers: Sequence[Worker], threads: int):
        self.workers = workers
        self.threads = threads
        self.limits: dict[str, float] = {}

    def run(
        self, cases: Sequence[Case], progress: Callable[[str, int], None]
    ) -> Iterator[list[Result]]:
        """The results, a batch at a time."""
        for first in range(0, len(cases), BATCH):
            batch = [Result(case) for case in cases[first : first + BATCH]]
            probing = self._new_probes(batch)
            digests: dict[tuple[str, str], Digest] = {}
            place = f"timing cases {first + 1}-{first + len(batch)} of {len(cases)}"
            for number in range(1, ROUNDS + 1):
                progress(place, number)
                for worker in self.workers:
                    extra = [probe for _, probe in probing] if worker.library == OURS else []
                    _take_turn(worker, batch + extra, digests)
            for worker in self.workers:
                worker.ask("forget")
            for name, probe in probing:
                if OURS in probe.samples:
                    best = probe.work / min(probe.samples[OURS])
                    self.limits[name] = max(best, self.limits.get(name, 0))
            for result in batch:
                result.limit = self.limits.get(limit_name(result.case) or "")
                _check(result, digests)
            yield batch

    def _new_probes(self, batch: Sequence[Result]) -> list[tuple[str, Result]]:
        needed = {limit_name(result.case): result.case for result in batch}
        return [
            (name, Result(probe))
            for name, case in needed.items()
            if name and name not in self.limits
            for probe in probes(case, self.threads)
        ]


def _take_turn(
    worker: Worker, results: Sequence[Result], digests: dict[tuple[str, str], Digest]
) -> None:
    library = worker.library
    for result in results:
        if library in result.errors or library not in (OURS, *result.case.peers):
            continue
        try:
            samples, digest = worker.ask("measure", result.case)
        except WorkerError as error:
            result.errors[library] = str(error)
            result.samples.pop(library, None)
            continue
        result.samples.setdefault(library, []).extend(samples)
        if digest:
            digests[result.case.name, library] = digest
    worker.ask("rest")


def _check(result: Result, digests: dict[tuple[str, str], Digest]) -> None:
    case = result.case
    if ours := digests.get((case.name, OURS)):
        for peer in result.samples:
            if peer != OURS and (how := difference(ours, digests[case.name, peer], case.slack)):
                result.mismatches[peer] = how
