"""The `strida` command."""
