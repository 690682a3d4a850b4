"""Making a call again under a transform, which must refuse clearly or give the same result."""

from dataclasses import dataclass

import strida as sd
from fuzz import Fault, comparison
from fuzz.refusals import attempt

_MAX_RESULTS = 99


def replayed(function, x):
    jitted = sd.jit(function)
    jitted(x)
    return jitted(x)


def batched(function, x):
    return [part[1] for part in sd.vmap(function)(sd.stack([x.flip(), x]))]


def pushed_forward(function, x):
    return sd.jvp(function, [x], [sd.ones_like(x)])[0]


def pulled_back(function, x):
    results, pull_back = sd.vjp(sd.remat(function), x)
    pull_back([sd.ones_like(part) for part in results])
    return results


TRANSFORMS = (replayed, batched, pushed_forward, pulled_back)


def _direction(x):
    return sd.cos(sd.arange(x.size) + 0.5).reshape(x.shape).astype(x.dtype)


def _slopes(function, x):
    """The terms of one directional derivative, in forward and in reverse mode."""

    def inexact(x):
        return [part for part in function(x) if part.dtype.kind in "fc"]

    results, tangents = sd.jvp(inexact, [x], [_direction(x)])
    (gradient,) = sd.vjp(inexact, x)[1]([_direction(part) for part in results])
    forward = [(_direction(part) * part).real.ravel() for part in tangents]
    return sd.concat(forward), (_direction(x) * gradient).real.ravel()


@dataclass
class Trial:
    name: str
    function: object  # of the operand, to a list of tensors
    operand: sd.Tensor
    dtypes: list  # of all the call's operands
    with_values: bool

    def check(self, transform, results, settings):
        """`results` are those of the plain call."""
        if not 0 < len(results) <= _MAX_RESULTS:
            return
        actual = attempt(settings, transform, self.function, self.operand)
        if isinstance(actual, Exception) or not all(map(comparison.has_values, results)):
            return
        expected = [comparison.values_of(part) for part in results]
        found = comparison.difference(actual, expected, self.dtypes, with_values=self.with_values)
        if found:
            how = transform.__name__.replace("_", " ")
            raise Fault(f"{self.name}: another result when {how}", found)
        if self.with_values and transform is pulled_back:
            self._compare_modes([*self.dtypes, *(part.dtype for part in expected)], settings)

    def _compare_modes(self, dtypes, settings):
        terms = attempt(settings, _slopes, self.function, self.operand)
        if isinstance(terms, Exception) or not all(map(comparison.has_values, terms)):
            return
        if found := comparison.difference_of_sums(*terms, dtypes):
            raise Fault(f"{self.name}: forward and reverse mode disagree", found)
