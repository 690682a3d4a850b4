"""Statistics beyond the plain reductions."""

from strida._ops.variance import std, var

__all__ = ["std", "var"]
