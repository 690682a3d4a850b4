"""Functions that take Python callables."""

__all__: list[str] = []
