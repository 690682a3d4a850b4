"""What annotations need at run time, without the slow import of `typing`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import overload
else:

    def overload(function):
        """A signature for type checkers, which the next definition replaces."""
        return function


__all__ = ["overload"]
