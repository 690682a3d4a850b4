"""SGD, Adam and AdamW. Settings lie in the order that csrc/kernels/optim/rules.c reads them in."""

from __future__ import annotations

from itertools import islice

from strida._ops.settings import as_setting
from strida.optim import _kernels
from strida.optim._optimizer import Optimizer, as_amount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any, ClassVar

    from strida._core.tensor import Tensor
    from strida.optim._optimizer import Parameters, Slot

_SHARED_PLACES = {"lr": 0, "weight_decay": 1, "maximize": 2}
_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")


def _shared_settings(name: str, options: Mapping[str, Any]) -> list[float]:
    amounts = [as_amount(name, options[key], key) for key in ("lr", "weight_decay")]
    return [*amounts, bool(options["maximize"])]


class SGD(Optimizer):
    """Stochastic gradient descent, by PyTorch's formula.

    A step subtracts `lr` times a velocity, which is `momentum` times the last one plus `1 -
    dampening` times the gradient. `weight_decay` adds that multiple of the parameter to the
    gradient. `nesterov` looks one step ahead, and `maximize` ascends instead.

    `params` has leaves, or groups: dicts of `"params"` and the settings that differ for them.
    """

    _PLACES: ClassVar = {**_SHARED_PLACES, "momentum": 3, "dampening": 4, "nesterov": 5}

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ):
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )

    def _configure(self, **options: Any) -> tuple[Sequence[float], Sequence[str]]:
        name, nesterov = self._name, bool(options["nesterov"])
        momentum = as_amount(name, options["momentum"], "momentum")
        dampening = as_setting(name, options["dampening"], "dampening")
        if nesterov and (dampening or not momentum):
            raise ValueError(
                f"{name}: nesterov needs momentum and no dampening, not {momentum} and {dampening}"
            )
        settings = [*_shared_settings(name, options), momentum, dampening, nesterov]
        return settings, ("momentum_buffer",) if momentum else ()

    def _update(self, slot: Slot, values: Tensor, gradient: Tensor) -> None:
        settings, step, stack = slot.settings, slot.step, slot.stack
        if slot.names:
            _kernels.momentum((stack, gradient, values, settings, step), (), stack)
        _kernels.descent((values, gradient, *slot.averages, settings, step), (), values)


class Adam(Optimizer):
    """Adam, by PyTorch's formula.

    `betas` are the decay rates of the averages of the gradient and of its square, and `eps` is
    added to the root of the second. `amsgrad` uses the largest second average so far.
    `weight_decay` adds that multiple of the parameter to the gradient, unless it is decoupled as in
    `AdamW`. `params` and `maximize` are as in `SGD`.
    """

    _PLACES: ClassVar = {
        **_SHARED_PLACES,
        "betas": slice(3, 5),
        "eps": 5,
        "decoupled_weight_decay": 6,
    }

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ):
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _configure(self, **options: Any) -> tuple[Sequence[float], Sequence[str]]:
        name, given = self._name, options["betas"]
        is_listed = hasattr(type(given), "__iter__") and getattr(given, "ndim", 1) > 0
        betas = [as_setting(name, x, "a beta") for x in islice(given, 3)] if is_listed else []
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{name}: betas must be two numbers in [0, 1), not {given!r}")
        eps, is_decoupled = (
            as_amount(name, options["eps"], "eps"),
            options["decoupled_weight_decay"],
        )
        settings = [*_shared_settings(name, options), *betas, eps, bool(is_decoupled)]
        return settings, _MOMENTS if options["amsgrad"] else _MOMENTS[:2]

    def _update(self, slot: Slot, values: Tensor, gradient: Tensor) -> None:
        settings, step, stack, averages = slot.settings, slot.step, slot.stack, slot.averages
        _kernels.moments((stack, gradient, values, settings, step), (), stack)
        _kernels.adam((values, averages[0], averages[-1], settings, step), (), values)


class AdamW(Adam):
    """Adam with decoupled weight decay: a step first scales by `1 - lr * weight_decay`."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ):
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=True,
        )
