"""Statistics."""

__all__: list[str] = []
