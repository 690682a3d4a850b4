"""Products of vectors, matrices and tensors."""

__all__: list[str] = []
