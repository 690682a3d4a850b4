"""Questions about any tensor-like value."""

__all__: list[str] = []
