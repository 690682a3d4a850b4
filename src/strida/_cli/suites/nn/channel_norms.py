"""Cases of channel norms."""

from strida._cli.case import Case

CASES: list[Case] = []
