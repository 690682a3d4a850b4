"""What was measured for a case, and the figures that follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import median, quantiles

from strida._cli.case import OURS, Case


@dataclass
class Result:
    """A case's samples in seconds and its errors, by library, and how our result differs by peer.

    `limit` is the machine's, in the unit of `rate`: operations or bytes a second.
    """

    case: Case
    samples: dict[str, list[float]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    mismatches: dict[str, str] = field(default_factory=dict)
    limit: float | None = None

    @property
    def work(self) -> int:
        """The operations, or else the bytes, of one call."""
        return self.case.flops or self.case.traffic

    @property
    def rate(self) -> float | None:
        """Our work per second."""
        seconds = self.seconds(OURS)
        return self.work / seconds if seconds and self.work else None

    def seconds(self, library: str) -> float | None:
        """The median time of a call."""
        return median(self.samples[library]) if library in self.samples else None

    def spread(self, library: str) -> float:
        """Half the distance between the quartiles, as a share of the median."""
        low, middle, high = quantiles(self.samples[library], method="inclusive")
        return (high - low) / (2 * middle)

    def ratio(self, peers: Iterable[str]) -> float | None:
        """The time of the fastest of these peers over ours. A wrong result has no ratio."""
        ours, theirs = self.seconds(OURS), [time for peer in peers if (time := self.seconds(peer))]
        return min(theirs) / ours if ours and theirs and not self.mismatches else None
