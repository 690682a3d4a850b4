"""Cases of linear."""

from strida._cli.case import Case

CASES: list[Case] = []
