"""Cases of rows."""

from strida._cli.case import Case

CASES: list[Case] = []
