"""Measures the worst errors of the real math functions; `python -m accuracy --help` says how."""
