"""Elementwise losses."""

__all__: list[str] = []
