"""Norms over channels."""

__all__: list[str] = []
