"""Factorizations and Fourier transforms."""

from strida._cli.case import Suite, Target
from strida._cli.suites import fft

SUITE = Suite("linalg", [*fft.CASES], Target(mean=1.0, worst=0.7))
