"""`strida bench --plot`: a run's ratios on a log axis. matplotlib loads only when it is used."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from math import ceil, floor, log2
from pathlib import Path
from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

from strida._cli import CommandError
from strida._cli.case import OURS, PEERS, Suite
from strida._cli.record import check_writable, setting_of
from strida._cli.suites import SUITES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg")
_MOST_NAMED_ROWS = 20
_MOST_TICKS = 10
_WIN, _LOSS, _NOTE = "#0072b2", "#d55e00", "#555555"
_PEER_NAMES = {"numpy": "NumPy", "torch": "PyTorch"}


@dataclass(frozen=True)
class Row:
    """Ratios by case, to the fastest of `peers`. The `failed` cases have none."""

    title: str
    peers: tuple[str, ...]
    ratios: dict[str, float]
    failed: tuple[str, ...]


def check_drawable(path: str, suites: Sequence[Suite], peers: Sequence[str]) -> None:
    """Raises unless a run of these suites could be drawn here."""
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise CommandError(f"--plot takes a {' or '.join(_SUFFIXES)} file, not {path!r}")
    check_writable(path)
    if not peers:
        raise CommandError("--plot draws the ratios to the peers; name one with --vs")
    if not any(set(case.peers) & set(peers) for s in suites if s.rivals for case in s.cases):
        raise CommandError(f"--plot: none of these cases has a ratio to {' or '.join(peers)}")
    try:
        import_module("matplotlib.figure")
    except ImportError as error:
        raise CommandError(
            f"--plot needs matplotlib, which the extra `strida[plot]` installs: {error}"
        ) from None


def _row(suite: str, cases: Sequence[Mapping[str, Any]], peers: tuple[str, ...]) -> Row:
    ratios, failed = {}, []
    for case in cases:
        seconds = {library: time["seconds"] for library, time in case["times"].items()}
        theirs = [seconds[peer] for peer in peers if peer in seconds]
        if theirs and OURS in seconds and not case["mismatches"]:
            ratios[case["name"]] = min(theirs) / seconds[OURS]
        elif theirs or case["errors"].keys() & peers:
            failed.append(case["name"])
    return Row(suite, peers, ratios, tuple(failed))


def _suite_rows(record: Mapping[str, Any]) -> Iterator[Row]:
    """As under a table: each suite against its rivals, and then against each other peer."""
    peers = [peer for peer in PEERS if peer in record["libraries"]]
    rivals_of = {suite.name: suite.rivals for suite in SUITES}
    for suite in dict.fromkeys(case["suite"] for case in record["cases"]):
        if rivals := rivals_of.get(suite, PEERS):
            cases = [case for case in record["cases"] if case["suite"] == suite]
            yield _row(suite, cases, tuple(peer for peer in peers if peer in rivals))
            yield from (_row(suite, cases, (peer,)) for peer in peers if peer not in rivals)


def rows_of(record: Mapping[str, Any]) -> list[Row]:
    """A row for each case if they are few, and else for each suite."""
    suites = [row for row in _suite_rows(record) if row.ratios or row.failed]
    cases = []
    for row in suites:
        cases += [Row(name, row.peers, {name: ratio}, ()) for name, ratio in row.ratios.items()]
        cases += [Row(name, row.peers, {}, (name,)) for name in row.failed]
    return cases if len(cases) <= _MOST_NAMED_ROWS else suites


def _against(row: Row) -> str:
    return "vs " + (_PEER_NAMES[row.peers[0]] if len(row.peers) == 1 else "the faster peer")


def _draw_row(axes: Axes, place: int, row: Row) -> None:
    def write(x: float, text: str, **style: Any) -> None:
        axes.text(x, place, text, transform=axes.get_yaxis_transform(), va="center", **style)

    write(-0.015, f"{row.title}\n", ha="right", weight="bold")
    write(-0.015, f"\n{_against(row)}", ha="right", color=_NOTE)
    ratios = sorted(row.ratios.values())
    notes = [f"{len(row.failed)} failed"] if row.failed else []
    if ratios:
        is_strip = len(ratios) > 1
        # Steps of the golden ratio keep neighbours apart, and the picture the same each time.
        heights = [place + 0.6 * ((0.5 + 0.618034 * i) % 1 - 0.5) for i in range(len(ratios))]
        colours = [_LOSS if ratio < 1 else _WIN for ratio in ratios]
        axes.scatter(ratios, heights, 18 if is_strip else 50, colours, alpha=0.8, lw=0, zorder=3)
        mean = geometric_mean(ratios)
        write(1.015, f"{mean:.2f}x", weight="bold", color=_LOSS if mean < 1 else _WIN)
        if is_strip:
            axes.vlines(mean, place - 0.4, place + 0.4, "black", lw=2.2, zorder=4)
            notes.insert(0, f"slower in {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}")
        else:
            axes.hlines(place, 1, mean, colours, zorder=2)
    write(1.13, "\n".join(notes), color=_NOTE)


def _draw_axis(axes: Axes, ratios: Sequence[float]) -> None:
    low, high = min(0.5, *ratios) / 1.15, max(2, *ratios) * 1.15
    powers = range(ceil(log2(low)), floor(log2(high)) + 1)
    shown = [power for power in powers if power % ceil(len(powers) / _MOST_TICKS) == 0]
    axes.set_xscale("log", base=2)
    axes.set_xticks(
        [2.0**power for power in shown],
        [f"{2**power}x" if power >= 0 else f"1/{2**-power}" for power in shown],
    )
    axes.minorticks_off()
    axes.set_xlim(low, high)
    axes.axvspan(low, 1, color=_LOSS, alpha=0.07, lw=0)
    axes.axvline(1, color="black", lw=1)
    axes.grid(axis="x", color="#dddddd")
    axes.set_axisbelow(True)
    above = {"transform": axes.get_xaxis_transform(), "va": "bottom"}
    axes.text(1, 1, "slower  ", above, ha="right", color=_LOSS)
    axes.text(1, 1, "  faster", above, color=_WIN)


def figure_of(record: Mapping[str, Any]) -> Figure:
    """The picture of a run."""
    from matplotlib.figure import Figure

    rows = rows_of(record)
    figure = Figure((6, 0.48 * max(len(rows), 1)))
    axes = figure.add_axes((0, 0, 1, 1))
    _draw_axis(axes, [1, *(ratio for row in rows for ratio in row.ratios.values())])
    for place, row in enumerate(rows):
        _draw_row(axes, place, row)
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    axes.set_yticks([])
    axes.spines[["left", "right", "top"]].set_visible(False)
    key = ". A dot is a case, and a bar the geometric mean."
    axes.set_xlabel("The peer's time over strida's" + key * any(len(r.ratios) > 1 for r in rows))
    versions = (f"{_PEER_NAMES.get(name, name)} {v}" for name, v in record["libraries"].items())
    axes.set_title(f"{', '.join(versions)}\n{setting_of(record)}", fontsize="medium", pad=22)
    return figure


def draw(record: Mapping[str, Any], path: str) -> None:
    """Writes the picture of a run, or of one that `--json` saved, in the format of the suffix."""
    try:
        figure_of(record).savefig(path, dpi=150, bbox_inches="tight", pad_inches=0.2)
    except OSError as error:
        raise CommandError(f"cannot write {path!r}: {error.strerror}") from None
