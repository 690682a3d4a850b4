"""The worst error of a function on given or random operands."""

import numpy as np

import strida as sd
from accuracy.draws import draws
from accuracy.errors import Worst, build_of, errors, mpmath_errors, unit_of
from accuracy.functions import FUNCTIONS, reference
from support.arrays import bits
from support.machine import ISAS, using_isa

BATCH = 1 << 14


def results_by_build(name, operands):
    results = {}
    for isa in ISAS:
        with using_isa(isa):
            found = FUNCTIONS[name].call(*map(sd.asarray, operands)).numpy()
        first = results.setdefault(build_of(isa), found)
        assert first is found or bits(first) == bits(found), f"{name} differs on {isa}"
    return results


def worst_errors(name, batches, confirmed=0):
    """Measures all of each batch against NumPy in a wider dtype. Then mpmath, which is a thousand
    times slower, judges the worst `confirmed` of them, and as many others."""
    worst = Worst()
    for operands in batches:
        exact = reference(name, *operands)
        with np.errstate(all="ignore"):
            unit = unit_of(name, operands, exact)
            # mpmath has neither signed zeros nor a largest number.
            sizes = np.abs([exact.astype(operands[0].dtype), *operands])
            plain = np.flatnonzero(((sizes > 0) & (sizes < np.inf)).all(0))
        for build, found in results_by_build(name, operands).items():
            error = errors(found, exact, unit)
            worst.note_peak(build, error, operands)
            if confirmed and plain.size:
                chosen = np.union1d(plain[:confirmed], plain[error[plain].argsort()[-confirmed:]])
                few = [x[chosen] for x in operands]
                worst.note_peak(build, mpmath_errors(name, found[chosen], exact[chosen], few), few)
    return worst


def sample(name, dtype, count):
    """On `count` random operands of each kind."""
    rng = np.random.default_rng(0)
    sizes = (min(BATCH, count - done) for done in range(0, count, BATCH))
    return worst_errors(name, (b for size in sizes for b in draws(name, rng, size, dtype)), 16)
