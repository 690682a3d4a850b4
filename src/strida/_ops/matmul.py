"""The matrix product."""

__all__: list[str] = []
