"""Errors in units of the last place (ULP), and the record of the worst."""

import mpmath
import numpy as np

from accuracy.functions import FUNCTIONS

SLACK = 0.002  # the error of the references themselves


class Worst(dict):
    """The largest error and its operands, for the builds with FMA and for the generic one."""

    def note(self, build, error, operands):
        if build not in self or error > self[build][0]:
            self[build] = float(error), [float(x) for x in operands]

    def note_peak(self, build, errors, operands):
        at = errors.argmax()
        self.note(build, errors[at], [x[at] for x in operands])

    def merge(self, other):
        for build, peak in other.items():
            self.note(build, *peak)


def build_of(isa):
    """Instruction sets of one build must agree in every bit."""
    return "generic" if isa == "generic" else "fma"


def unit_of(name, operands, exact):
    """The last place that errors are measured in."""
    limits, size = np.finfo(operands[0].dtype), np.abs(exact)
    if name == "logaddexp":  # the result may cancel to nothing
        size = np.fmax(size, np.abs(np.maximum(*operands)))
    exponent = np.frexp(np.clip(size, limits.tiny, limits.max))[1]
    return np.ldexp(exact.dtype.type(limits.eps), exponent - 1)


def errors(found, exact, unit):
    """In ULP. A wrong sign, or a wrong NaN, counts as infinite."""
    with np.errstate(all="ignore"):
        beyond = 2 * exact.dtype.type(2.0 ** (np.finfo(found.dtype).maxexp - 1))
        gap = np.clip(found.astype(exact.dtype), -beyond, beyond) - np.clip(exact, -beyond, beyond)
        error = (np.abs(gap) / unit).astype(float)
    error[(gap == 0) & (np.signbit(found) != np.signbit(exact))] = np.inf
    error[np.isnan(error) | (np.isinf(exact) & np.isfinite(found))] = np.inf
    error[np.isnan(found) & np.isnan(exact)] = 0
    return error


def mpmath_errors(name, found, near, operands):
    """For finite results of finite operands. `near` tells which binade the true values are in."""
    units = unit_of(name, operands, near).astype(float)
    rows = zip(*(x.tolist() for x in (found, units, *operands)), strict=True)
    exact = FUNCTIONS[name].exact
    with mpmath.workprec(120):
        return np.array(
            [
                float(abs(exact(*map(mpmath.mpf, point)) - mpmath.mpf(value)) / unit)
                for value, unit, *point in rows
            ]
        )
