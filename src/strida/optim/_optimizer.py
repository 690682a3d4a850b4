"""What all optimisers share: groups of parameters, their state, and saving it.

All that changes from step to step is in tensors, which are made once and then only written by
launches. So a recording of a step can be replayed, whichever step it was.
"""

from __future__ import annotations

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import float64, int64, work_dtype
from strida._core.plan import check_writable
from strida._core.primitive import assign
from strida._core.promotion import check_cast, check_computable
from strida._core.spec import META
from strida._core.tensor import Tensor
from strida._ops.arithmetic import add
from strida._ops.creation import zeros
from strida._ops.settings import as_iterator, as_setting
from strida._transforms.imperative import clear_gradients, detach, leaf_of, own_gradient
from strida._transforms.reverse import PERMANENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Any, ClassVar

    from strida._types import TensorLike

    Parameters = Iterable[Tensor] | Iterable[Mapping[str, Any]]

_PICKLE_VERSION = 1


def as_amount(name: str, value: Any, what: str) -> float:
    """A setting that must not be negative."""
    amount = as_setting(name, value, what)
    if not amount >= 0:
        raise ValueError(f"{name}: {what} must be at least 0, not {amount}")
    return amount


class Slot:
    """One parameter, its group's settings, its count of steps, and its averages in one stack."""

    __slots__ = ("averages", "group", "names", "parameter", "settings", "stack", "step")

    def __init__(self, parameter: Tensor, group: int, settings: Tensor, names: Sequence[str]):
        shape, strides, device = parameter.shape, parameter._spec.strides, parameter.device
        slowest_first = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
        order = (0, *[axis + 1 for axis in slowest_first])
        self.parameter, self.group = parameter, group
        self.settings = settings.to_device(device)
        self.names = names
        self.step = zeros((), int64, device=device)
        dtype = work_dtype(parameter.dtype)
        self.stack = zeros((len(names), *shape), dtype, order=order, device=device)
        self.averages = [self.stack[number, ...] for number in range(len(names))]


def _listed(name: str, items: Any) -> list[Any]:
    if isinstance(items, Tensor) or not hasattr(type(items), "__iter__"):
        raise TypeError(
            f"{name}: params must be an iterable of tensors or of dicts, not {type(items).__name__}"
        )
    return list(as_iterator(name, items, "params"))


def _check_parameter(name: str, number: int, x: object) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: parameter {number} must be a tensor, not {type(x).__name__}")
    check_computable(name, [x._spec])
    if x.dtype.kind not in "fc":
        raise TypeError(f"{name}: parameter {number} has dtype {x.dtype}, which has no gradient")
    if x.requires_grad:
        if leaf_of(x) is None:
            raise ValueError(f"{name}: parameter {number} is not a leaf, so it gets no gradient")
        check_writable(f"{name}: parameter {number}", x._spec)


class Optimizer:
    """The base of the optimisers."""

    # Where each setting lies in a group's vector of them. The learning rate comes first.
    _PLACES: ClassVar[Mapping[str, int | slice]]

    def __init__(self, params: Parameters, **defaults: Any):
        name = self._name = type(self).__name__
        groups = _listed(name, params)
        if not all(isinstance(group, dict) for group in groups):
            groups = [{"params": groups}]
        self._settings: list[Tensor] = []
        self._slots: list[Slot] = []
        for group in groups:
            self._add_group(dict(group), defaults)
        if not self._slots:
            raise ValueError(f"{name}: there are no parameters")
        first_places: dict[int, int] = {}
        for number, slot in enumerate(self._slots):
            first = first_places.setdefault(id(leaf_of(slot.parameter) or slot.parameter), number)
            if first != number:
                raise ValueError(f"{name}: parameters {first} and {number} are the same tensor")

    def _add_group(self, group: dict[str, Any], defaults: Mapping[str, Any]) -> None:
        if "params" not in group:
            raise ValueError(f"{self._name}: a group needs 'params', but has only {list(group)}")
        members = group.pop("params")
        if unknown := [key for key in group if key not in defaults]:
            raise TypeError(f"{self._name}: a group has the unknown settings {unknown}")
        values, names = self._configure(**{**defaults, **group})
        self._settings.append(settings := convert(self._name, values, float64))
        for item in [members] if isinstance(members, Tensor) else _listed(self._name, members):
            is_named = isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)
            parameter: Any = item[1] if is_named else item
            _check_parameter(self._name, len(self._slots), parameter)
            self._slots.append(Slot(parameter, len(self._settings) - 1, settings, names))

    def _configure(self, **options: Any) -> tuple[Sequence[float], Sequence[str]]:
        """Checks a group's options, and gives its settings and the names of its averages."""
        raise NotImplementedError

    def _update(self, slot: Slot, values: Tensor, gradient: Tensor) -> None:
        """Writes the new averages, and then the parameter's new `values`."""
        raise NotImplementedError

    @property
    def lr(self) -> Any:
        """The learning rate, or with several groups a tuple of theirs.

        It can be set to a number or a 0-d tensor for all groups, or to one for each.
        """
        rates = tuple([settings[0].item() for settings in self._settings])
        return rates if len(rates) > 1 else rates[0]

    @lr.setter
    def lr(self, lr: Any) -> None:
        count = len(self._settings)
        is_several = isinstance(lr, (list, tuple)) or getattr(lr, "ndim", 0) > 0
        rates = [self._as_rate(rate) for rate in (lr if is_several else [lr] * count)]
        if len(rates) != count:
            raise ValueError(f"{self._name}: lr has {len(rates)} values for {count} groups")
        for settings, rate in zip(self._settings, rates, strict=True):
            settings[0] = rate

    def _as_rate(self, rate: Any) -> Tensor | float:
        """A tensor is not read, so that a schedule can be part of a recording."""
        if isinstance(rate, Tensor) and not rate.ndim and rate.dtype.kind != "c":
            return detach(rate)
        return as_amount(self._name, rate, "lr")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Calls `closure` first, for its result."""
        result = None if closure is None else closure()
        for slot in self._slots:
            if (gradient := own_gradient(slot.parameter)) is not None:
                if slot.names:
                    add(slot.step, 1, slot.step)
                self._update(slot, PERMANENT.unwrap(slot.parameter), gradient)
            elif getattr(slot.parameter, "_is_replaced", False):
                raise RuntimeError(
                    f"{self._name}: the module has replaced this parameter, so it would never "
                    "learn; make the optimiser after astype or load_state_dict(assign=True)"
                )
        return result

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Sets each parameter's `grad` to None, or else fills those that there are with zeros."""
        clear_gradients([slot.parameter for slot in self._slots], set_to_none)

    def _entries(self) -> dict[str, Tensor]:
        entries = {
            f"param_groups.{number}.{key}": settings[place, ...]
            for number, settings in enumerate(self._settings)
            for key, place in self._PLACES.items()
        }
        for number, slot in enumerate(self._slots):
            if slot.names:
                entries[f"state.{number}.step"] = slot.step
            for key, average in zip(slot.names, slot.averages, strict=True):
                entries[f"state.{number}.{key}"] = average
        return entries

    def state_dict(self) -> dict[str, Tensor]:
        """Copies of the settings and the state, which later steps leave as they are.

        Keys are paths into PyTorch's nested dict, as in `param_groups.0.lr` and `state.3.exp_avg`.
        """
        return {key: entry.copy() for key, entry in self._entries().items()}

    def load_state_dict(self, state_dict: Mapping[str, TensorLike]) -> None:
        """Copies in what `state_dict` gave. If anything does not fit, nothing is changed."""
        name, entries = "load_state_dict", self._entries()
        if not hasattr(state_dict, "keys"):
            raise TypeError(f"{name}: expected a dict, not {type(state_dict).__name__}")
        given = {
            key: as_tensor(f"{name}: {key}", state_dict[key]).detach()
            for key in entries
            if key in state_dict
        }
        faults = {
            "missing": [key for key in entries if key not in given],
            "unexpected": [str(key) for key in state_dict if key not in entries],
            "misshapen": [
                f"{key} {value.shape} for {entries[key].shape}"
                for key, value in given.items()
                if value.shape != entries[key].shape
            ],
            "on the meta device": [
                key
                for key, value in given.items()
                if value._spec.flags & ~entries[key]._spec.flags & META
            ],
        }
        if found := [f"{fault}: {', '.join(keys)}" for fault, keys in faults.items() if keys]:
            raise ValueError(f"{name}: {'; '.join(found)}")
        for key, value in given.items():
            if value.dtype.kind == "c":
                check_cast(f"{name}: {key}", value.dtype, entries[key].dtype)
        for key, value in given.items():
            assign(entries[key], value)

    def __getstate__(self) -> dict[str, Any]:
        """Stored pickles outlive releases, so this has `state_dict`'s keys and no private class."""
        rebuilt = ("_name", "_settings", "_slots")
        return {
            "version": _PICKLE_VERSION,
            "groups": len(self._settings),
            "parameters": [(slot.parameter, slot.group, tuple(slot.names)) for slot in self._slots],
            "state_dict": self._entries(),
            "attributes": {key: value for key, value in vars(self).items() if key not in rebuilt},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        name = self._name = type(self).__name__
        if state["version"] != _PICKLE_VERSION:
            raise ValueError(f"{name}: a state of version {state['version']} needs a newer strida")
        vars(self).update(state["attributes"])
        size = max(p.stop if isinstance(p, slice) else p + 1 for p in self._PLACES.values())
        self._settings = [zeros(size, float64) for _ in range(state["groups"])]
        self._slots = [
            Slot(parameter, group, self._settings[group], names)
            for parameter, group, names in state["parameters"]
        ]
        self.load_state_dict(state["state_dict"])
