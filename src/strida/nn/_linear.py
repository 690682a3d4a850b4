"""The dense layer."""

__all__: list[str] = []
