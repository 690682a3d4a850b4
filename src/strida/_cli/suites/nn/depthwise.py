"""Cases of depthwise."""

from strida._cli.case import Case

CASES: list[Case] = []
