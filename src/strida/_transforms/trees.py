"""Nested tuples, lists and dicts. None is a container with nothing in it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


def _in_class_of(model: Any, items: dict[Any, Any]) -> Any:
    """The items in a subclass of dict, such as one that shows them as attributes.

    They stay as they are if `model` has further state, which transforms would not follow.
    """
    kind = type(model)
    state = vars(model) if kind.__dictoffset__ else {}
    if type(items) is not dict or (state and state is not model):
        return items
    result = dict.__new__(kind)
    dict.update(result, items)
    if state is model:
        result.__dict__ = result
    return result


def rebuilt(model: Any, items: Iterable[Any]) -> Any:
    """A container like `model`, with these items."""
    if isinstance(model, dict):
        result = model.copy()  # which keeps the settings of a class such as `defaultdict`
        for key, item in zip(model, items, strict=True):
            result[key] = item
        return result if type(result) is type(model) else _in_class_of(model, result)
    return type(model)(*items) if hasattr(model, "_fields") else type(model)(items)


def is_branch(tree: Any) -> bool:
    """Whether `tree` holds other trees."""
    return isinstance(tree, (tuple, list, dict))


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same structure, with `function` of each leaf."""
    if not is_branch(tree):
        return None if tree is None else function(tree)
    children = tree.values() if isinstance(tree, dict) else tree
    return rebuilt(tree, [mapped(function, child) for child in children])


def leaves(tree: Any) -> list[Any]:
    """The leaves, in order."""
    found: list[Any] = []
    mapped(found.append, tree)
    return found


def with_leaves(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same structure, with these leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)


def _outline(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with keys {list(tree)}"
    return f"a {type(tree).__name__}" + (f" of length {len(tree)}" if is_branch(tree) else "")


def matching_leaves(what: str, model: Any, tree: Any, *, prefix: bool = False) -> list[Any]:
    """For each leaf of `model`, what `tree` has in its place.

    A leaf of a `prefix`, None included, stands for all that `model` has below that place.
    """
    if model is None:
        return []
    if not is_branch(model) and not (prefix and is_branch(tree)):
        return [tree]
    if (prefix or tree is None) and not is_branch(tree):
        return [tree] * len(leaves(model))
    if isinstance(model, dict) and isinstance(tree, dict) and model.keys() == tree.keys():
        pairs: Any = [(model[key], tree[key]) for key in model]
    elif isinstance(model, (tuple, list)) and isinstance(tree, (tuple, list)):
        pairs = zip(model, tree, strict=True) if len(model) == len(tree) else None
    else:
        pairs = None
    if pairs is None:
        raise ValueError(f"{what} has {_outline(tree)} where {_outline(model)} is expected")
    return [leaf for pair in pairs for leaf in matching_leaves(what, *pair, prefix=prefix)]
