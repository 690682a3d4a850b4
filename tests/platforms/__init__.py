"""Checks that only the variants of `make test-platforms` run."""
