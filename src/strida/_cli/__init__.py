"""The `strida` command."""


class CommandError(Exception):
    """A reason that the command cannot run, to be shown as one line."""
