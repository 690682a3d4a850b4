"""The tensors that modules train."""

from __future__ import annotations

from strida._core.tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._types import TensorLike

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A leaf over the memory of `data`, which a module lists once it is one of its attributes."""

    __module__ = "strida.nn"
    __slots__ = ("_is_replaced",)

    _is_replaced: bool  # by its module, so that an optimiser which still has it can say so

    def __init__(self, data: TensorLike, requires_grad: bool = True):
        source = data.detach() if isinstance(data, Tensor) else data
        super().__init__(source, requires_grad=requires_grad)
        self._is_replaced = False

    def __copy__(self) -> Parameter:
        twin = Parameter(self.detach().copy("K"), self.requires_grad)
        twin.grad = None if self.grad is None else self.grad.copy()
        return twin

    def __deepcopy__(self, memo: object) -> Parameter:
        twin = self.__copy__()
        twin.name = self.name
        return twin
