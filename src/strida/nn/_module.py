"""Modules: trees of named parameters and buffers."""

from __future__ import annotations

from weakref import WeakValueDictionary

from strida._core.conversion import as_tensor
from strida._core.dtype import DType
from strida._core.recording import recorder, recorders
from strida._core.tensor import Tensor
from strida._core.thread import thread
from strida._transforms.derivative import INEXACT
from strida._transforms.imperative import clear_gradients
from strida.nn._parameter import Parameter
from strida.nn._state import (
    BUFFER,
    PARAMETER,
    UNSAVED_BUFFER,
    load_state,
    places,
    replace,
    void_member,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any, Self

    from strida._types import Arguments, DTypeLike, HasForward, Result, TensorLike
    from strida.nn._state import Mismatch

__all__ = ["Module", "functional_call"]

# The modules that `jit` has seen since they last got a member. By identity, as some have no hash.
_recorded: WeakValueDictionary[int, Module] = WeakValueDictionary()


class Module:
    """A network or a part of one. A subclass defines `forward`, and is called like a function.

    Attributes that are a `Parameter` or a `Module` are its own, under PyTorch's dotted names.
    """

    __module__ = "strida.nn"

    _training = True
    # Members are ordinary attributes, which are quick to read; this says which tensors count. It is
    # replaced and never changed, so subclasses need not call `__init__`.
    _roles: Mapping[str, str] = {}

    @property
    def training(self) -> bool:
        """Whether dropout drops, and batch norms follow the batch. It is true at first."""
        if recorders and (own := recorder()):
            own.reads(self, "_training")
        return self._training

    @training.setter
    def training(self, mode: bool) -> None:
        self._training = mode
        if recorders and (own := recorder()):
            own.sets(self, "_training")

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What a call of the module computes. Each subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(
        self: HasForward[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Runs `forward`."""
        if recorders:
            self._note_recording()  # type: ignore[attr-defined]
        return self.forward(*args, **kwargs)

    def _note_recording(self) -> None:
        if recorder():
            _recorded[id(self)] = self

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            vars(self)["_roles"] = {**self._roles, name: PARAMETER}
        elif name in self._roles and value is not None:
            if self._roles[name] == PARAMETER:
                raise TypeError(
                    f"{type(self).__name__}.{name} is a parameter, so it takes a Parameter or "
                    f"None, not a {type(value).__name__}; wrap the value, or write it under no_grad"
                )
            value = as_tensor(f"{type(self).__name__}.{name}", value)
        self._before_setting(name, value)
        super().__setattr__(name, value)

    def _before_setting(self, name: str, value: Any) -> None:
        old = vars(self).get(name, value)
        fills_gap = old is None and (name in self._roles or isinstance(value, Module))
        if old is not value and (fills_gap or isinstance(old, (Module, Tensor))):
            void_member(self, old)
        elif isinstance(value, (Module, Tensor)) and vars(self).get(name) is not value:
            # A property adds no member, and one that is added while recording is recorded.
            is_property = hasattr(getattr(type(self), name, None), "__set__")
            if id(self) in _recorded and not (is_property or thread.recorder):
                _recorded.pop(id(self), None)
                void_member(self, None)

    def __delattr__(self, name: str) -> None:
        self._before_setting(name, None)
        super().__delattr__(name)
        vars(self)["_roles"] = {key: role for key, role in self._roles.items() if key != name}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def register_buffer(
        self, name: str, tensor: TensorLike | None, persistent: bool = True
    ) -> None:
        """Adds an attribute that is not trained, but is in `state_dict` if it is `persistent`."""
        if not isinstance(name, str) or not name or "." in name:
            raise KeyError(f"register_buffer: {name!r} is no name: it is empty or has a dot")
        if hasattr(self, name) and self._roles.get(name, PARAMETER) == PARAMETER:
            raise KeyError(f"register_buffer: {type(self).__name__} already has {name!r}")
        value = None if tensor is None else as_tensor("register_buffer", tensor)
        roles = {**self._roles, name: BUFFER if persistent else UNSAVED_BUFFER}
        self._before_setting(name, value)
        vars(self).update({"_roles": roles, name: value})

    def _children(self) -> list[tuple[str, Module]]:
        if recorders:
            self._note_recording()
        return [(name, x) for name, x in vars(self).items() if isinstance(x, Module)]

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yields `(name, module)` for this one, named `prefix`, and all below, by default once."""
        seen, stack = set(), [(prefix, self)]
        while stack:
            path, module = stack.pop()
            if not remove_duplicate or id(module) not in seen:
                seen.add(id(module))
                yield path, module
                prefix = path and f"{path}."
                stack += [(prefix + name, child) for name, child in reversed(module._children())]

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yields `(name, parameter)` pairs; without `recurse`, only the module's own.

        Names start with `prefix`. With `remove_duplicate`, a shared parameter comes only under its
        first name.
        """
        seen = set()
        for place in places(self, prefix and f"{prefix}."):
            if not recurse and place.module is not self:
                return
            if place.role == PARAMETER and not (remove_duplicate and id(place.tensor) in seen):
                seen.add(id(place.tensor))
                yield place.key, place.tensor

    def parameters(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yields each parameter once; without `recurse`, only the module's own."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def state_dict(self) -> dict[str, Tensor]:
        """Parameters and buffers by name. They are detached, but share the module's memory."""
        return {p.key: p.tensor.detach() for p in places(self) if p.role != UNSAVED_BUFFER}

    def load_state_dict(
        self, state_dict: Mapping[str, TensorLike], strict: bool = True, assign: bool = False
    ) -> Mismatch:
        """Copies in the values, or if anything is wrong with them raises and changes nothing.

        Unless `strict`, entries may be missing or extra; the result has their names. With `assign`
        the module takes the tensors themselves, which is how one on the meta device gets memory.
        """
        return load_state(self, state_dict, strict, assign)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Sets each parameter's `grad` to None, or else fills those that there are with zeros."""
        clear_gradients(self.parameters(), set_to_none)

    def astype(self, dtype: DTypeLike) -> Self:
        """Replaces floating parameters and buffers by ones of this dtype; returns the module."""
        target = DType(dtype)
        if target not in INEXACT:
            raise TypeError(f"astype: a module needs a floating dtype to compute in, not {target}")
        found = list(places(self))
        tensors = {id(place.tensor): place.tensor for place in found}
        converted = {
            key: x.detach().astype(target)
            for key, x in tensors.items()
            if x.dtype.kind in ("f", target.kind) and x.dtype is not target
        }
        replace(found, converted)
        return self

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and below, for dropout and batch norms; returns the module."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be True or False, not {mode!r}")
        self.training = mode
        for _, child in self._children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """Turns `training` off here and below, as `train(False)` does; returns the module."""
        return self.train(False)

    def __repr__(self) -> str:
        settings = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, (int, float, str, tuple)) and name[0] != "_"
        ]
        lines = [f"({name}): {child!r}" for name, child in self._children()]
        if not lines:
            return f"{type(self).__name__}({', '.join(settings)})"
        body = "\n".join([*settings, *lines]).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"


def functional_call(
    module: Module, params: Mapping[str, TensorLike], /, *args: Any, **kwargs: Any
) -> Any:
    """Calls `module` with these tensors in place of its parameters and buffers of the same names.

    This makes it a function of them, for `grad` or `vmap`. A tensor that has several names is
    replaced under all of them. The module is changed until the call ends, so other threads must not
    use it meanwhile.
    """
    if not isinstance(module, Module):
        raise TypeError(f"functional_call: expected a Module, not a {type(module).__name__}")
    if not hasattr(params, "items"):
        raise TypeError(f"functional_call: params must be a dict, not a {type(params).__name__}")
    found = list(places(module))
    by_key = {place.key: place.tensor for place in found}
    if unknown := [key for key in params if key not in by_key]:
        raise KeyError(f"functional_call: {type(module).__name__} has no tensors named {unknown}")
    stand_ins: dict[int, Tensor] = {}
    for key, value in params.items():
        own, given = by_key[key], as_tensor(f"functional_call: {key}", value)
        if given.shape != own.shape:
            raise ValueError(f"functional_call: {key} has shape {given.shape}, not {own.shape}")
        stand_ins.setdefault(id(own), given)
        by_key[key] = given  # a name that is given keeps its own value
    changed = [place for place in found if id(place.tensor) in stand_ins]
    swaps = thread.swaps
    try:
        thread.swaps += 1
        for place in changed:
            given = by_key[place.key] if place.key in params else stand_ins[id(place.tensor)]
            vars(place.module)[place.name] = given
        return module(*args, **kwargs)
    finally:
        thread.swaps = swaps
        for place in changed:
            vars(place.module)[place.name] = place.tensor
