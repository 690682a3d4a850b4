"""Cases of Fourier transforms, which are part of the suite `linalg`."""

from strida._cli.case import Case

CASES: list[Case] = []
