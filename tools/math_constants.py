"""Writes csrc/simd/math/constants32.h and constants64.h. Needs mpmath; run it from any folder.

Polynomials are weighted minimax fits, found by the Remez exchange on a fixed grid. The leading
coefficients are rounded one at a time, and the rest fitted again to make up for each rounding.
"""

import itertools
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

mp.mp.prec = 240
FOLDER = Path(__file__).resolve().parents[1] / "csrc/simd/math"
GRID_POINTS_PER_TERM = 30
REFITS = 4
MAX_EXCHANGES = 30
TABLE_SIZE = 16
LOG_TABLE_FROM = mp.mpf(47) / 64  # which puts 1 inside an interval, half a step from each end


class Format(NamedTuple):
    """A floating-point type."""

    bits: int
    precision: int

    def pick(self, single, double):
        """The one of two values that is meant for this type."""
        return single if self.bits == 32 else double

    def round(self, value):
        """The nearest number of this type."""
        with mp.workprec(self.precision):
            return +value

    def parts(self, value, count):
        """Numbers of this type that add up to `value` ever more closely."""
        found = []
        for _ in range(count):
            found.append(self.round(value - sum(found)))
        return found

    def literal(self, value):
        """The nearest number of this type, in C."""
        digits, exponent = float(self.round(mp.mpf(value))).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{int(exponent)}{self.pick('f', '')}"


class Fit(NamedTuple):
    """A polynomial for `target` on [low, high] that minimises the error times `weight`."""

    name: str
    meaning: str
    terms: int
    low: float
    high: float
    target: Callable
    weight: Callable


def alternating_peaks(errors, count, floor):
    """The positions of `count` errors above `floor` that alternate in sign, with the greatest."""
    large = [i for i, error in enumerate(errors) if abs(error) >= floor]
    runs = itertools.groupby(large, lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(rows, wanted):
    """The combination of the columns of `rows` with the least greatest distance from `wanted`."""
    count = len(rows[0]) + 1
    # Turning rows round to agree in their first column makes the best error alternate in sign.
    wanted = [mp.sign(row[0]) * value for row, value in zip(rows, wanted, strict=True)]
    rows = [[mp.sign(row[0]) * value for value in row] for row in rows]
    peaks = [(2 * k + 1) * len(rows) // (2 * count) for k in range(count)]
    for _ in range(MAX_EXCHANGES):
        system = [[*rows[i], (-1) ** k] for k, i in enumerate(peaks)]
        *solution, level = mp.lu_solve(system, [wanted[i] for i in peaks])
        errors = [mp.fdot(row, solution) - value for row, value in zip(rows, wanted, strict=True)]
        if max(map(abs, errors)) < 1.02 * abs(level):
            return solution
        peaks = alternating_peaks(errors, count, 0.999999 * abs(level))
    raise ArithmeticError("the Remez exchange did not settle")


def coefficients(fit, kind):
    """The rounded coefficients from the constant term up, and the worst weighted error."""
    size = GRID_POINTS_PER_TERM * fit.terms
    shares = [(1 - mp.cospi(mp.mpf(2 * i + 1) / (2 * size))) / 2 for i in range(size)]
    grid = [fit.low + (fit.high - fit.low) * share for share in shares]
    rows = [[w * x**k for k in range(fit.terms)] for x in grid for w in [abs(fit.weight(x))]]
    wanted = [row[0] * fit.target(x) for row, x in zip(rows, grid, strict=True)]
    found = []
    while len(found) < fit.terms:
        left = [value - mp.fdot(row, found) for row, value in zip(rows, wanted, strict=True)]
        solution = remez([row[len(found) :] for row in rows], left)
        found += map(kind.round, solution[: 1 if len(found) < REFITS else None])
    return found, max(abs(mp.fdot(r, found) - v) for r, v in zip(rows, wanted, strict=True))


def odd_series(name, function, terms, reach):
    """`function(x)` as `x + x^3 P(x^2)`."""
    return Fit(
        name, f"{name.lower()} x = x + x^3 P(x^2)", terms, 0, reach**2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )  # fmt: skip


def even_series(name, function, terms, reach):
    """`function(x)` as `1 + x^2 P(x^2)`."""
    return Fit(
        name, f"{name.lower()} x = 1 + x^2 P(x^2)", terms, 0, reach**2,
        lambda z: (function(mp.sqrt(z)) - 1) / z,
        lambda z: z / function(mp.sqrt(z)),
    )  # fmt: skip


def log_intervals() -> Iterator[tuple]:
    """Each interval of the logarithm's table, as (low, high, a number near 1 / m for m in it).

    That number has so few bits that `m * inverse - 1` needs no rounding.
    """
    low = LOG_TABLE_FROM
    for _ in range(TABLE_SIZE):
        high = low + mp.mpf(1) / (32 if low < 1 else 16)
        if low < 1 < high:
            high = 2 * high - 1
            yield low, high, mp.mpf(1)
        else:
            exact = []
            for bits in range(3, 9):
                inverse = mp.nint(2 ** (bits + 1) / (low + high)) / 2**bits
                reach = max(1 - low * inverse, high * inverse - 1)
                if reach <= mp.mpf(1 if low < 1 else 2) / 2**bits:
                    exact.append((reach, inverse))
            yield low, high, min(exact)[1]
        low = high


def fits(kind):
    """Every polynomial. A weight turns its error into the relative error of the function."""
    pick, half_ln2, angle = kind.pick, mp.mpf(0.3468), mp.mpf(0.8)
    rests = [m * inverse - 1 for *ends, inverse in log_intervals() for m in ends]
    yield Fit(
        "EXP", "exp x = 1 + x + x^2 P(x)", pick(5, 10), -half_ln2, half_ln2,
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.exp(x),
    )  # fmt: skip
    yield Fit(
        "EXP_SIXTEENTH", "exp x = 1 + x + x^2 P(x)", pick(2, 5), -half_ln2 / 15.9, half_ln2 / 15.9,
        lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2,
    )  # fmt: skip
    yield Fit(
        "EXP2", "2^x = 1 + x P(x)", pick(5, 11), -0.5, 0.5,
        lambda x: (2**x - 1) / x, lambda x: x / 2**x,
    )  # fmt: skip
    yield Fit(
        "LOG", "log(1 + x) = x + x^2 P(x)", pick(4, 9), min(rests), max(rests),
        lambda x: (mp.log1p(x) - x) / x**2, lambda x: x,
    )  # fmt: skip
    yield Fit(
        "LOG_PRECISE", "log(1 + x) = x - x^2 / 2 + x^3 P(x)", pick(4, 9), min(rests), max(rests),
        lambda x: (mp.log1p(x) - x + x**2 / 2) / x**3, lambda x: x**2,
    )  # fmt: skip
    if kind.bits == 32:
        yield Fit(
            "LOG_WIDE", "log(1 + x) = x + x^2 P(x)", 8, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1,
            lambda x: (mp.log1p(x) - x) / x**2, lambda x: x**2 / mp.log1p(x),
        )  # fmt: skip
    else:
        yield Fit(
            "LOG_WIDE", "2 atanh x = 2 x + x^3 P(x^2)", 7, 0, (3 - mp.sqrt(8)) ** 2,
            lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z, lambda z: z / 2,
        )  # fmt: skip
    yield odd_series("SIN", mp.sin, pick(3, 6), angle)
    yield even_series("COS", mp.cos, pick(4, 7), angle)
    yield odd_series("ASIN", mp.asin, pick(5, 12), mp.mpf(0.5))
    yield odd_series("ATAN", mp.atan, pick(5, 12), mp.mpf(0.5))
    yield odd_series("SINH", mp.sinh, pick(3, 5), half_ln2)
    yield even_series("COSH", mp.cosh, pick(3, 5), half_ln2)
    yield Fit(
        "TANH", "tanh x = x - x^3 / P(-x^2)", pick(4, 9), -1, 0,
        lambda z: z / (mp.tanh(mp.sqrt(-z)) / mp.sqrt(-z) - 1), lambda z: z / 9,
    )  # fmt: skip
    yield Fit(
        "ERF", "erf x = x + x P(x^2)", pick(7, 12), 0, 1,
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    )  # fmt: skip
    yield Fit(
        "ERFC", "erf(1 + x) = 1 - 2^P(x)", pick(7, 17), 0, pick(3, 5),
        lambda x: mp.log(mp.erfc(1 + x), 2),
        lambda x: mp.erfc(1 + x) * mp.ln2 + mp.mpf(2) ** -kind.precision,
    )  # fmt: skip
    yield Fit("CBRT", "1 / cbrt x = P(x)", 6, 1, 2, lambda x: 1 / mp.cbrt(x), mp.cbrt)


def to_multiple(value, bits):
    """`value`, rounded down to `bits` bits after the point."""
    return mp.floor(value * 2**bits) / 2**bits


def scalars(kind):
    """Named numbers. Those with numbered names add up to the constant."""
    short_ln2 = to_multiple(mp.ln2, kind.pick(12, 36))
    yield from (("LN2_1", short_ln2), ("LN2_2", mp.ln2 - short_ln2))
    sums = {
        "LOG2_E": 1 / mp.ln2,
        "LOG10_E": 1 / mp.ln10,
        "LOG10_2": mp.log10(2),
        "HALF_PI": mp.pi / 2,
    }
    for name, value in sums.items():
        parts = kind.parts(value, 3 if name == "HALF_PI" else 2)
        yield from ((f"{name}_{i}", part) for i, part in enumerate(parts, 1))
    yield "LOG_TABLE_FROM", LOG_TABLE_FROM


def tables(kind):
    """The tables of 16 entries, as (name, meaning, values)."""
    inverses = [inverse for *_, inverse in log_intervals()]
    logs = [-mp.log(inverse) for inverse in inverses]
    short_logs = [to_multiple(value, kind.pick(16, 42)) for value in logs]
    yield "LOG_INVERSES", "Near 1 / m, and so short that m * inverse - 1 is exact.", inverses
    yield "LOG_TABLE_1", "-log(inverse), so short that adding n * LN2_1 is exact.", short_logs
    yield "LOG_TABLE_2", "The rest of it.", [a - b for a, b in zip(logs, short_logs, strict=True)]
    powers = [2 ** (mp.mpf(i) / TABLE_SIZE) for i in range(TABLE_SIZE)]
    yield "EXP_TABLE", "2^(i / 16)", powers
    yield (
        "EXP_TABLE_ERRORS",
        "What that lacks, relatively.",
        [p / kind.round(p) - 1 for p in powers],
    )


def array(declaration, meaning, literals):
    """A C array under its comment."""
    body = textwrap.fill(", ".join(literals), 100, initial_indent="    ", subsequent_indent="    ")
    return f"\n/* {meaning} */\nstatic const {declaration}[] = {{\n{body}}};\n"


def two_over_pi(kind):
    """Enough bits of 2 / pi to reduce the largest angle."""
    count = kind.pick(6, 20)
    with mp.workprec(64 * count + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * (count - 1)))
    words = [f"{bits >> 64 * i & (2**64 - 1):#018x}" for i in reversed(range(count))]
    return array("uint64_t TWO_OVER_PI_BITS", "2 / pi, with the point after the first word.", words)


def header(kind):
    """The text of one header."""
    c_type = kind.pick("float", "double")
    text = f"/* Constants for float{kind.bits}. Written by tools/math_constants.py. */\n"
    text += "#pragma once\n\n/* clang-format off */\n"
    text += "".join(f"#define {name} ({kind.literal(value)})\n" for name, value in scalars(kind))
    for fit in fits(kind):
        found, error = coefficients(fit, kind)
        domain = f"P on [{float(fit.low):.3g}, {float(fit.high):.3g}]"
        meaning = f"{fit.meaning}, with {domain}. Error: 2^{float(mp.log(error, 2)):.1f}"
        text += array(f"{c_type} {fit.name}_TERMS", meaning, map(kind.literal, found))
    for name, meaning, values in tables(kind):
        text += array(f"{c_type} {name}", meaning, map(kind.literal, values))
    return text + two_over_pi(kind)


if __name__ == "__main__":
    for kind in Format(32, 24), Format(64, 53):
        (FOLDER / f"constants{kind.bits}.h").write_text(header(kind))
