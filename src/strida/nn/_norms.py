"""Norms over trailing axes."""

__all__: list[str] = []
