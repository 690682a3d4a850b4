"""Cases of activations."""

from strida._cli.case import Case

CASES: list[Case] = []
