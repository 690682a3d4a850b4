"""Selecting by truth value."""

__all__: list[str] = []
