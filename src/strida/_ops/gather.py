"""Reading and writing at indices."""

__all__: list[str] = []
