"""Cases of attention."""

from strida._cli.case import Case

CASES: list[Case] = []
