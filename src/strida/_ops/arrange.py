"""Rearranging, splitting and stacking."""

__all__: list[str] = []
