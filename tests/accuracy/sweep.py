"""The worst error of a one-argument function over the float32 bit patterns.

Every input goes through every instruction set. What is spared is arithmetic on results whose bits
already tell their error: those that equal the rounded reference, another build's result, or the
mirror image of the result for -x.
"""

import math

import numpy as np

import strida as sd
from accuracy.errors import Worst, build_of, errors, unit_of
from accuracy.functions import FUNCTIONS
from strida._core.primitive import PRIMITIVES
from support.machine import ISAS, using_isa

BLOCK = 1 << 14  # all the arrays of one fit a 1 MB cache
SIGN = 1 << 31
EXPONENT = np.uint64(0x7FF << 52)
TINY, EPSILON = 2.0**-126, 2.0**-23


def pinned(name, isa, x):
    """`name(x)` on one instruction set. Keeping its plan is far quicker than switching sets."""
    call = FUNCTIONS[name].call
    with using_isa(isa):
        call(x)
        ((cache, plans),) = [(p.plans, dict(p.plans)) for p in PRIMITIVES.values() if p.plans]

    def run():
        cache.update(plans)
        found = call(x)
        assert cache == plans, "another plan ran"
        cache.clear()
        return found.numpy().view(np.uint32)

    return run


def same(a, b):
    """Whether two arrays of float32 bits are equal, taking all NaNs for one."""
    unequal = a.view(np.uint64) != b.view(np.uint64)
    at = 2 * int(unequal.argmax())
    if not unequal[at // 2]:
        return True
    a_floats, b_floats = a.view(np.float32), b.view(np.float32)
    if not any(map(math.isnan, a_floats[at : at + 2].tolist())):
        return False
    return ((a == b) | np.isnan(a_floats) & np.isnan(b_floats)).all()


class Sweep:
    def __init__(self, name):
        self.name, self.function, self.worst = name, FUNCTIONS[name], Worst()
        tensor = sd.zeros(BLOCK, sd.float32)
        self.x = tensor.numpy()
        self.runs = {isa: pinned(name, isa, tensor) for isa in ISAS}
        self.wide, self.gap, self.unit = np.empty((3, BLOCK))
        self.rounded = np.empty(BLOCK, np.float32)
        for isa in ISAS:  # what a correctly rounded result can be off by
            self.worst.note(build_of(isa), 0.5, [])

    def results(self):
        """The bits for `self.x`, by build."""
        found = {}
        for isa, run in self.runs.items():
            bits = run()
            first = found.setdefault(build_of(isa), bits)
            assert first is bits or same(first, bits), f"{self.name} differs on {isa} in {self.x}"
        return found

    def reference(self):
        """A single value for a block in which it cannot vary: NumPy is at its slowest there."""
        low, high = self.function.varies
        first, last = self.x[0], self.x[-1]
        if (first < low and last < low) or (first > high and last > high):
            exact = self.function.wide(self.x[:1].astype(float))
            self.rounded.fill(exact[0])
            return np.broadcast_to(exact, BLOCK)
        self.wide[:] = self.x
        exact = self.function.wide(self.wide)
        self.rounded[:] = exact
        return exact

    def bound(self, found, exact):
        """No less than any error of the block: the largest gap in the smallest unit."""
        least = max(float(self.rounded.min()), -float(self.rounded.max())) * (1 - EPSILON)
        if not TINY < least < math.inf:
            return math.inf
        self.gap[:] = found
        self.gap -= exact
        return max(self.gap.max(), -self.gap.min()) / math.ldexp(EPSILON, math.frexp(least)[1] - 1)

    def errors(self, found, exact):
        """A short way for finite results of the right sign, and the general one for the rest."""
        if np.array_equal(np.signbit(found), np.signbit(self.rounded)):
            gap, unit = self.gap, self.unit
            np.bitwise_and(exact.view(np.uint64), EXPONENT, out=unit.view(np.uint64))
            np.clip(unit, TINY, 2.0**127, out=unit)
            gap[:] = found
            gap -= exact
            np.abs(gap, out=gap)
            gap /= unit
            if gap.max() < np.inf:
                return np.multiply(gap, 1 / EPSILON, out=gap)
        return errors(found, exact, unit_of(self.name, [self.x], exact))

    def measure(self, results):
        exact = self.reference()
        for build, bits in results.items():
            found = bits.view(np.float32)
            if same(bits, self.rounded.view(np.uint32)):
                continue
            if not self.bound(found, exact) <= self.worst[build][0]:
                self.worst.note_peak(build, self.errors(found, exact), [self.x])

    def cover(self, sizes):
        """Measures a block of ascending positive numbers, given as bits, and their negatives."""
        bits, mirror = self.x.view(np.uint32), self.function.mirror
        bits[:] = sizes
        positive = self.results()
        self.measure(positive)
        bits |= SIGN
        negative = self.results()
        if mirror is None or not all(same(negative[b], positive[b] ^ mirror) for b in positive):
            self.measure(negative)


def sweep(name, stride=1, part=0, parts=1):
    """Covers every `stride`-th bit pattern, or one of several equal parts of them."""
    sweeper, steps = Sweep(name), np.arange(BLOCK, dtype=np.int64) * stride
    steps = steps.clip(max=SIGN - 1).astype(np.uint32)
    with np.errstate(all="ignore"):
        for start in range(0, SIGN, stride * BLOCK)[part::parts]:
            sizes = steps + start
            sweeper.cover(sizes if sizes[-1] < SIGN else sizes.clip(max=SIGN - 1))
    return sweeper.worst
