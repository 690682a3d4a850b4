"""Arguments as plain data, from which each library gets objects of its own."""

from dataclasses import dataclass

import numpy as np

import strida as sd
from fuzz import Fault
from support.arrays import is_inexact
from support.views import KINDS, Guarded

# Beside the layouts of support/views.py.
FORMS = ("meta", "tracked", "tracked", "read-only", "broadcast", "numpy", "list")


@dataclass(frozen=True, eq=False)
class Array:
    """An operand. One that occurs twice in a call is the same object in both places."""

    values: np.ndarray
    form: str = "dense"

    def __repr__(self):
        listed = (
            " " + " ".join(str(self.values.ravel()).split()) if 0 < self.values.size <= 6 else ""
        )
        return f"<{self.form} {self.values.dtype}{list(self.values.shape)}{listed}>"

    @property
    def is_vast(self):
        """Whether it has a huge axis, which only an empty one can afford."""
        return max(self.values.shape, default=0) >= 2**31

    def for_reference(self):
        if self.form == "list" and not self.is_vast:
            return self.values.tolist()
        if self.form == "broadcast" and self.values.ndim:
            return np.broadcast_to(self.values[:1], self.values.shape).copy()
        return self.values.copy()


@dataclass(frozen=True)
class Fresh:
    """An object that a call may use up or change, or that each library has its own of."""

    text: str
    make: object
    make_for_reference: object = None

    def __repr__(self):
        return self.text


def convert(value, leaf):
    """`value`, with `leaf` applied to all that is no container."""
    if type(value) in (list, tuple):
        return type(value)(convert(item, leaf) for item in value)
    if type(value) is dict:
        return {key: convert(item, leaf) for key, item in value.items()}
    return leaf(value)


def leaves(value):
    found = []
    convert(value, found.append)
    return found


def arrays_in(value):
    return [leaf for leaf in leaves(value) if isinstance(leaf, Array)]


def for_reference(value):
    def leaf(item):
        if isinstance(item, Fresh):
            return (item.make_for_reference or item.make)()
        return item.for_reference() if isinstance(item, Array) else item

    return convert(value, leaf)


class Operands:
    """Makes strida's arguments, and keeps watch on their memory."""

    def __init__(self):
        self.made, self.watched = {}, {}

    def of(self, value):
        return convert(value, self._leaf)

    def _leaf(self, item):
        if not isinstance(item, Array):
            return item.make() if isinstance(item, Fresh) else item
        if item not in self.made:
            self.made[item] = self._make(item)
        return self.made[item]

    def _make(self, array):
        values, form = array.values, array.form
        if array.is_vast:
            return sd.asarray(values, device="meta" if form == "meta" else None)
        guarded = Guarded(values, form if form in KINDS else "dense")
        self.watched[array] = guarded, guarded.memory.tobytes()
        match form:
            case "meta":
                return guarded.tensor.to_device("meta")
            case "tracked" if is_inexact(values.dtype):
                return guarded.tensor.requires_grad_()
            case "read-only":
                return guarded.tensor.expand(values.shape)
            case "broadcast" if values.ndim:
                return guarded.tensor[:1].expand(values.shape)
            case "numpy":
                return guarded.array
            case "list":
                return values.tolist()
        return guarded.tensor

    def check_memory(self, name, writable=()):
        """Raises if a byte has changed, other than in the elements of the `writable` arrays."""
        for array, (guarded, before) in self.watched.items():
            if guarded.memory.tobytes() == before:
                continue
            if array not in writable:
                raise Fault(f"{name}: an operand has changed", repr(array))
            try:
                guarded.assert_guards_intact()
            except AssertionError:
                raise Fault(f"{name}: a write outside an operand", repr(array)) from None
