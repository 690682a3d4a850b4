"""Cases of convolution."""

from strida._cli.case import Case

CASES: list[Case] = []
