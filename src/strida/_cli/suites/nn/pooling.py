"""Cases of pooling."""

from strida._cli.case import Case

CASES: list[Case] = []
