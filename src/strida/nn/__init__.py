"""Neural-network operations."""

from strida.nn._patches import fold, unfold

__all__ = ["fold", "unfold"]
