"""Modules that hold other modules in order."""

from __future__ import annotations

from strida._core.recording import recorders
from strida._ops.settings import as_iterator
from strida.nn._module import Module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any, Self

__all__ = ["ModuleList", "Sequential"]


class _Ordered(Module):
    """Its children are attributes as in any module, named by their positions."""

    def _put(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__}: item {name} is not a Module, but {module!r}")
        setattr(self, name, module)

    def append(self, module: Module) -> Self:
        """Adds a module at the end."""
        number = len(self)
        while str(number) in vars(self):  # as in a slice, whose items keep their names
            number += 1
        self._put(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end."""
        for module in list(as_iterator(type(self).__name__, modules, "modules")):
            self.append(module)
        return self

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def __len__(self) -> int:
        return len(self._children())

    def __iter__(self) -> Iterator[Module]:
        if recorders:
            self._note_recording()
        return iter([x for x in vars(self).values() if isinstance(x, Module)])

    def __setitem__(self, index: int, module: Module) -> None:
        self._put(self._children()[index][0], module)


class ModuleList(_Ordered):
    """A list whose modules belong to its owner, which those in a plain list do not."""

    __module__ = "strida.nn"

    def __init__(self, modules: Iterable[Module] | None = None):
        self.extend(() if modules is None else modules)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = list(self)[index]
        return ModuleList(chosen) if isinstance(chosen, list) else chosen


class Sequential(_Ordered):
    """Calls each module on the result of the one before. One dict of them gives them names."""

    __module__ = "strida.nn"

    def __init__(self, *modules: Module | Mapping[str, Module]):
        given: Any = modules
        is_named = len(given) == 1 and isinstance(given[0], dict)
        for name, module in given[0].items() if is_named else enumerate(given):
            self._put(str(name), module)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = self._children()[index]
        return Sequential(dict(chosen)) if isinstance(chosen, list) else chosen[1]

    def forward(self, x: Any) -> Any:
        """The last module's result."""
        for module in self:
            x = module(x)
        return x
