"""Softmax and cross entropy."""

__all__: list[str] = []
