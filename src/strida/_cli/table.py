"""A suite's table and summary. Widths are fixed beforehand, so rows print as they are measured."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean

from strida._cli.case import OURS, Suite
from strida._cli.record import Baseline
from strida._cli.result import Result


def _figure(value: float) -> str:
    """Three significant digits, or all that come before the point."""
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def format_seconds(seconds: float) -> str:
    """A time in the unit that suits it."""
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{_figure(seconds * scale)} {unit}"
    return f"{_figure(seconds)} s "


def _times(ratio: float | None) -> str:
    return f"{_figure(ratio)}x" if ratio else "-"


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _overview(ratios: Mapping[str, float]) -> tuple[float, str]:
    return geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)


class Table:
    """Formats the results of one suite."""

    def __init__(self, suite: Suite, peers: Sequence[str], baseline: Baseline | None):
        self.suite = suite
        self.peers = peers
        self.baseline = baseline
        self.rivals = [peer for peer in peers if peer in suite.rivals]
        self.name_width = max(len(case.name) for case in suite.cases)
        self.widths = {OURS: 7, "spread": 6}
        if any(case.flops for case in suite.cases):
            self.widths |= {"GFLOP/s": 7, "of peak": 7}
        if any(case.traffic and not case.flops for case in suite.cases):
            self.widths |= {"GB/s": 5, "of copy": 7}
        self.widths |= dict.fromkeys(peers, 13)
        if self.rivals:
            self.widths["ratio"] = 6
        if baseline:
            self.widths |= {"before": 7, "gain": 6}

    def _line(self, name: str, cells: Mapping[str, str], note: str = "") -> str:
        aligned = (cells.get(title, "-").rjust(width) for title, width in self.widths.items())
        return "  ".join([name.ljust(self.name_width), *aligned, note]).rstrip()

    def header(self) -> str:
        """The titles of the columns."""
        return self._line(self.suite.name, {title: title for title in self.widths})

    def _before(self, result: Result) -> float | None:
        return self.baseline.seconds.get(result.case.name) if self.baseline else None

    def _gain(self, result: Result) -> float | None:
        before, now = self._before(result), result.seconds(OURS)
        return before / now if before and now and not result.mismatches else None

    def _note(self, result: Result) -> str:
        if result.mismatches:
            return "WRONG"
        ratio, target = result.ratio(self.rivals), self.suite.target
        if ratio and target and ratio < target.worst:
            return "slower, under target" if ratio < 1 else "under target"
        return "slower" if ratio and ratio < 1 else ""

    def row(self, result: Result) -> str:
        """One case."""
        cells = dict.fromkeys(result.errors, "FAILED")
        for library in result.samples:
            time = format_seconds(result.seconds(library) or 0)
            spread = f"{result.spread(library):.0%}"
            if library == OURS:
                cells |= {OURS: time, "spread": spread}
            else:
                cells[library] = f"{time} {f'~{spread}':>5}"
        if result.rate:
            rate, share = ("GFLOP/s", "of peak") if result.case.flops else ("GB/s", "of copy")
            cells[rate] = _figure(result.rate / 1e9)
            if result.limit:
                cells[share] = f"{result.rate / result.limit:.0%}"
        if before := self._before(result):
            cells |= {"before": format_seconds(before), "gain": _times(self._gain(result))}
        cells["ratio"] = _times(result.ratio(self.rivals))
        return self._line(result.case.name, cells, self._note(result))

    def summary(self, results: Sequence[Result]) -> Iterator[str]:
        """The lines under the table: faults, then figures against their targets."""
        for result in results:
            for library, error in result.errors.items():
                yield f"{result.case.name} failed in {library}: {error}"
            for peer, how in result.mismatches.items():
                yield f"{result.case.name} differs from {peer}: {how}"
        if self.suite.target:
            yield from self._ratio_lines(results, self.rivals)
            for peer in self.peers:
                if peer not in self.rivals:
                    yield from self._ratio_lines(results, [peer])
        yield from _budget_lines(results)
        if gains := {r.case.name: gain for r in results if (gain := self._gain(r))}:
            mean, worst = _overview(gains)
            yield (
                f"gain on the earlier run: geometric mean {_times(mean)}, "
                f"worst {_times(gains[worst])} ({worst})"
            )

    def _ratio_lines(self, results: Sequence[Result], peers: Sequence[str]) -> Iterator[str]:
        ratios = {r.case.name: ratio for r in results if (ratio := r.ratio(peers))}
        if not ratios:
            return
        mean, worst = _overview(ratios)
        losses = sum(ratio < 1 for ratio in ratios.values())
        against = f"the faster of {' and '.join(peers)}" if len(peers) > 1 else peers[0]
        unrated = sum(any(peer in r.case.peers for peer in peers) for r in results) - len(ratios)
        left_out = f", and {unrated} more failed" if unrated else ""
        yield f"against {against}: slower in {losses} of {len(ratios)}{left_out}"
        mean_note = worst_note = ""
        # Against fewer rivals than the target is set for, meeting it would say nothing.
        if (target := self.suite.target) and set(peers) == set(self.suite.rivals):
            mean_note = f"  target {target.mean:g}x {_verdict(mean >= target.mean)}"
            worst_note = f"  target {target.worst:g}x {_verdict(ratios[worst] >= target.worst)}"
        yield f"  geometric mean {_times(mean):>6}{mean_note}"
        yield f"  worst case     {_times(ratios[worst]):>6}{worst_note}  ({worst})"


def _budget_lines(results: Sequence[Result]) -> Iterator[str]:
    by_name = {result.case.name: result for result in results}
    width = max(map(len, by_name))
    for name, result in by_name.items():
        budget, ours = result.case.budget, result.seconds(OURS)
        if budget and ours and (theirs := by_name[budget.case].seconds(budget.library)):
            of = budget.case if budget.library == OURS else f"{budget.library}'s"
            yield (
                f"{name:<{width}}  {_times(ours / theirs):>6} the time of {of}; "
                f"limit {budget.at_most:.2g}x {_verdict(ours / theirs <= budget.at_most)}"
            )
