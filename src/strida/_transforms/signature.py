"""The arguments of a jitted function, as a key and a list of tensors."""

from __future__ import annotations

from strida._core.conversion import as_tensor
from strida._core.spec import META, PADDED
from strida._core.tensor import Tensor
from strida._core.thread import thread
from strida._core.trace import trace_of
from strida._native import literal_key
from strida._transforms.imperative import leaf_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from strida._transforms.graph import Leaf

_PLAIN = frozenset((int, bool, str, bytes, type(None)))


def is_array(value: Any) -> bool:
    """Whether a value that is no tensor is passed as one, as a NumPy array is."""
    is_foreign = hasattr(value, "__array_interface__") or hasattr(value, "__dlpack__")
    if not is_foreign or isinstance(value, type):  # `np.float32` has its instances' attributes
        return False
    return type(value).__hash__ is None or getattr(value, "ndim", 0) > 0


class Signature:
    """`key` has the layouts of the `tensors` and the values of all else.

    `leaves` are those of the tensors that require gradients. Unless it `can_replay`, some tensor is
    more than memory: it is padded, on the meta device, or part of a graph.
    """

    __slots__ = ("can_replay", "key", "leaves", "tensors")

    def __init__(self, args: Iterable[Any], kwargs: dict[str, Any], settings: list[Any]):
        self.key, self.can_replay = settings, True
        self.tensors: list[Tensor] = []
        self.leaves: list[Leaf] = []
        self._add(args)
        if kwargs:
            self.key.append("**")  # or else they would pass for a dict that is given by position
            self._add((kwargs,))

    def _add(self, values: Iterable[Any]) -> None:
        key = self.key
        for x in values:
            kind = type(x)
            if isinstance(x, Tensor):
                spec = x._spec
                key += (spec.packed, spec.flags)
                self.tensors.append(x)
                if spec.flags & (META | PADDED) or x._storage._trace is not None:
                    self._add_unusual(x)
            elif kind in _PLAIN:
                key += (kind, x)
            elif isinstance(x, (tuple, list)):
                key += (kind, len(x))
                self._add(x)
            elif isinstance(x, dict):
                key += (kind, tuple([name if type(name) is str else _exact(name) for name in x]))
                self._add(x.values())
            elif is_array(x):
                self._add((as_tensor("jit", x),))
            else:
                key += (kind, _by_value(x))

    def _add_unusual(self, x: Tensor) -> None:
        if x._spec.flags & (META | PADDED):
            self.can_replay = False
        elif trace_of("jit", x) is None:
            pass
        elif (leaf := leaf_of(x)) is not None:
            self.leaves.append(leaf)
            self.key.append((self.leaves.index(leaf),))
        else:
            self.can_replay &= thread.paused >= 0
            self.key.append(())


def _by_value(x: Any) -> Any:
    if isinstance(x, (float, complex)) or hasattr(x, "__array_interface__"):
        return repr(x)  # since 0.0 == -0.0, and NaN equals nothing
    if (literal := literal_key(x)) is not None:
        return literal
    if type(x).__hash__ is None:
        raise TypeError(
            f"jit: an argument must be a tensor, hashable, or a tuple, list or dict of those, not "
            f"a {type(x).__name__}; let the function close over it instead"
        )
    return _exact(x) or x  # whose hash then raises its own error


def _exact(x: Any, depth: int = 8) -> Any:
    """A key for a value, in which 1, 1.0 and True differ, as do 0.0 and -0.0.

    What has no hash, or lies too deep, as in a cycle, is left to the `==` of what holds it.
    """
    kind: Any = type(x)
    if kind in _PLAIN:
        return kind, x
    if isinstance(x, (float, complex)):
        return kind, repr(x)
    try:
        hash(x)
    except TypeError:
        return None
    if isinstance(x, Tensor):  # which a recording reads by reference
        return id(x), x
    if depth and isinstance(x, frozenset):
        return kind, x, frozenset([_exact(item, depth - 1) for item in x])
    if depth and isinstance(x, tuple):
        return kind, x, *[_exact(item, depth - 1) for item in x]
    if depth and hasattr(kind, "__dataclass_fields__") and kind.__eq__ is not object.__eq__:
        from dataclasses import fields

        values = [getattr(x, field.name, None) for field in fields(x) if field.compare]
        return kind, x, *[_exact(value, depth - 1) for value in values]
    return kind, x
