"""Counting."""

__all__: list[str] = []
