"""Sampled curves."""

__all__: list[str] = []
