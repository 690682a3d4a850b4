"""Derivatives and `vmap`. `_core/trace.py` describes the one mechanism that they share."""
