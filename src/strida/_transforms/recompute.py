"""Recipes: how to compute again what `remat` does not keep. User code never runs twice."""

from __future__ import annotations

from strida._core.primitive import assign
from strida._core.spec import META
from strida._core.tensor import new_tensor, tensor_at
from strida._core.thread import thread
from strida._core.trace import filled, lies_like, window
from strida._native import Saved

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from strida._core.primitive import Params
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor


def overwritten(operands: Sequence[Any], params: Params) -> Tensor:
    """A storage after a write: from what it held, unless that is all gone, and the operands."""
    (before, *rest), (primitive, own_params, reads_out, base, spec, offset) = operands, params
    result = new_tensor("remat", base.with_flags(base.flags & META))
    if before is not None:
        assign(result, before)
    out = window(result, spec, offset)
    primitive((out, *rest) if reads_out else rest, own_params, out)
    return result


class Recipe:
    """A recorded call of a primitive, or of `overwritten`.

    Its sources are scalars, saved tensors, and recollections of results of the same `region`.
    """

    __slots__ = (
        "is_read",
        "kept",
        "memo",
        "params",
        "primitive",
        "region",
        "sources",
        "spec",
        "writes",
    )

    def __init__(
        self,
        primitive: Callable[[Sequence[Any], Params], Tensor],
        sources: Sequence[Any],
        params: Params,
        result: Tensor,
    ):
        self.primitive = primitive
        self.sources = sources
        self.params = params
        self.spec = result._spec
        self.region = thread.region
        self.writes = result.storage._writes
        self.is_read = False  # by a rule, and not only by later recipes
        self.kept: Saved | None = None
        self.memo: Tensor | None = None

    def describes(self, x: Tensor) -> bool:
        """Whether a view of the result still holds it: a write may go unrecorded."""
        return x.storage._writes == self.writes

    def window(self, spec: Spec, offset: int) -> Recollection:
        """A view of the result, for later."""
        return Recollection(self, spec, offset)

    def keep(self, result: Tensor) -> None:
        """Holds the result itself from now on."""
        self.kept, self.sources = Saved(result), ()

    def forget(self) -> None:
        """Drops what a backward pass has recomputed."""
        self.memo = None

    def known(self) -> Tensor | None:
        """The result, if it is at hand."""
        return self.kept.tensor if self.kept else self.memo

    def needs(self) -> list[Recipe]:
        """The recipes that this one reads."""
        return [source.recipe for source in self.sources if type(source) is Recollection]

    def run(self, results: dict[Recipe, Tensor]) -> Tensor:
        """Computes the result from those of its sources."""
        operands = [
            source.of(results[source.recipe])
            if type(source) is Recollection
            else source.tensor
            if type(source) is Saved
            else source
            for source in self.sources
        ]
        return self.primitive(operands, self.params)


def _schedule(goal: Recipe) -> tuple[list[Recipe], dict[Recipe, int]]:
    """The recipes that `goal` takes, sources first, and how often each is read by the others."""
    order, readers, stack = [], {goal: 0}, [(goal, iter(goal.needs()))]
    while stack:
        source = next(stack[-1][1], None)
        if source is None:
            order.append(stack.pop()[0])
            continue
        if source not in readers:
            stack.append((source, iter(source.needs() if source.known() is None else ())))
        readers[source] = readers.get(source, 0) + 1
    return order, readers


def recompute(goal: Recipe) -> Tensor:
    """A recipe's result. Those on the way are remembered only if some rule will read them."""
    order, readers = _schedule(goal) if goal.known() is None else ([goal], {})
    results: dict[Recipe, Tensor] = {}
    region, thread.region = thread.region, None
    try:
        for recipe in order:
            result = recipe.known()
            if result is None:
                result = recipe.run(results)
                recipe.memo = result if recipe.is_read else None
                for source in recipe.needs():
                    readers[source] -= 1
                    if not readers[source]:
                        del results[source]
            results[recipe] = (
                result if lies_like(result, recipe.spec) else filled(recipe.spec, result)
            )
    finally:
        thread.region = region
    return results[goal]


class Recollection:
    """Stands in for a saved tensor: a window on the result of a recipe."""

    __slots__ = ("offset", "recipe", "spec")

    def __init__(self, recipe: Recipe, spec: Spec, offset: int):
        self.recipe = recipe
        self.spec = spec
        self.offset = offset

    def of(self, result: Tensor) -> Tensor:
        """The window, given the result."""
        return tensor_at(self.spec, result._storage, result._address + self.offset)

    @property
    def tensor(self) -> Tensor:
        """The window, recomputed if need be."""
        return self.of(recompute(self.recipe))


def recalled(source: Any) -> Any:
    """A source, as one that a rule reads."""
    if type(source) is Recollection:
        source.recipe.is_read = True
    return source
