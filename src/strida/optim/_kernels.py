"""The primitives of the optimisers; csrc/kernels/optim/ says what each computes."""

from __future__ import annotations

from strida._core.dtype import float64, real_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.spec import WEAK, make_spec, scalar_spec, spec_like

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.spec import Spec

_UPDATE, _RUNNING_NORM = Kernel("update"), Kernel("running_norm")


def _as_real(name: str, spec: Spec) -> Spec:
    """The real and imaginary parts of a complex number are updated as two parameters."""
    if spec.dtype.kind != "c":
        return spec
    part = real_dtype(spec.dtype)
    return make_spec(name, part, (*spec.shape, 2), (*spec.strides, part.itemsize))


def _update(name: str, rule: int, *, is_stacked: bool = False) -> Primitive:
    """It gives the new value from the old one, the inputs, the settings and the progress."""

    def with_parts(spec: Spec) -> Spec:
        if is_stacked:
            return spec
        return make_spec(name, spec.dtype, (1, *spec.shape), (0, *spec.strides))

    def plan(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
        old, *inputs, settings, progress = specs
        shape = old.shape[is_stacked:]
        for spec in inputs:
            if spec.shape != shape or spec.dtype.kind != old.dtype.kind:
                raise ValueError(
                    f"{name}: a parameter has changed since the optimiser was made: {old.dtype} of "
                    f"shape {shape} meets {spec.dtype} of shape {spec.shape}"
                )
        result = out or spec_like(name, old.dtype, old.shape, [old])
        tensors = [_as_real(name, spec) for spec in (with_parts(result), with_parts(old), *inputs)]
        settings = scalar_spec(float64) if settings.flags & WEAK else settings
        launch = Launch(name, _UPDATE, (*tensors, settings, progress), rule)
        return Plan(result, launch, (float64,) * len(specs))

    return Primitive(name, plan, listed=False)


def _plan_running_norm(name: str, specs: Sequence[Spec], out: Spec | None) -> Plan:
    so_far, x = specs
    result = out or scalar_spec(float64)
    return Plan(result, Launch(name, _RUNNING_NORM, (result, so_far, _as_real(name, x))))


momentum = _update("step", 0, is_stacked=True)
descent = _update("step", 1)
moments = _update("step", 2, is_stacked=True)
adam = _update("step", 3)
clip = _update("clip_grad_norm", 4)
running_norm = Primitive("clip_grad_norm", _plan_running_norm, listed=False)
