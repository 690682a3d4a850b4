"""Searching sorted tensors."""

__all__: list[str] = []
