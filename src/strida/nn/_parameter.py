"""The tensors that modules train."""

from __future__ import annotations

from strida._core.tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from strida._types import TensorLike

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf over the memory of `data`, which a module lists once it is one of its attributes."""

    __module__ = "strida.nn"
    __slots__ = ("_is_replaced",)

    _is_replaced: bool  # unset until its module does so; an optimiser that still has it then raises

    def __init__(self, data: TensorLike, requires_grad: bool = True):
        source = data.detach() if isinstance(data, Tensor) else data
        super().__init__(source, requires_grad=requires_grad)

    def _over(self, data: Tensor, clone: Callable[[Any], Any] = lambda state: state) -> Self:
        """One of the same class over `data`, whose other attributes go through `clone`."""
        twin = object.__new__(type(self))
        Parameter.__init__(twin, data, self.requires_grad)
        state = clone(self.__getstate__())
        for part in state if isinstance(state, tuple) else (state,):  # the dict, and the slots
            for name, value in (part or {}).items():
                if name != "_is_replaced":
                    setattr(twin, name, value)
        return twin

    def _twin(self, clone: Callable[[Any], Any]) -> Self:
        twin = self._over(self.detach().copy("K"), clone)
        twin.grad = None if self.grad is None else self.grad.copy()
        return twin

    def __copy__(self) -> Self:
        return self._twin(lambda state: state)

    def __deepcopy__(self, memo: Any) -> Self:
        from copy import deepcopy

        twin = self._twin(lambda state: state and deepcopy(state, memo))
        twin.name = self.name
        return twin
