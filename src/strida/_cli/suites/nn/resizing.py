"""Cases of resizing."""

from strida._cli.case import Case

CASES: list[Case] = []
