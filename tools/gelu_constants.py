"""Writes csrc/simd/math/gelu_constants.h. Needs mpmath; run it from any folder.

The rational fit is Loeb's: a linear minimax problem, weighted by the last round's denominator.
"""

import mpmath as mp
from math_constants import FOLDER, Fit, Format, array, coefficients, remez, to_multiple

ROUNDS = 6
GRID_POINTS = 300
CUBIC = mp.mpf("0.044715")


def mills_ratio(t):
    """The normal distribution's tail beyond `t`, over `exp(-t^2 / 2)`."""
    return mp.ncdf(-t) * mp.exp(t * t / 2)


def value_at(terms, t):
    """A polynomial whose terms go from the constant one up."""
    return mp.fdot(terms, [t**k for k in range(len(terms))])


def fitted_denominator(excess, degree, reach):
    """Q for `excess = P / Q`, with Q(0) = 1 and P(0) = 2."""
    grid = [reach * mp.sinpi((i + mp.mpf(1)) / (2 * GRID_POINTS)) ** 3 for i in range(GRID_POINTS)]
    points = [(t, excess(t), mills_ratio(t)) for t in grid]
    terms = [mp.binomial(degree, k) / 3**k for k in range(degree + 1)]
    for _ in range(ROUNDS):
        rows, wanted = [], []
        for t, target, ratio in points:
            weight = ratio / value_at(terms, t)
            powers = [weight * t**k for k in range(1, degree + 1)]
            rows.append([*powers, *(-target * power for power in powers)])
            wanted.append(weight * (target - 2))
        terms = [1, *remez(rows, wanted)[degree:]]
    return terms


def tail_terms(kind):
    """The arrays for P and Q. P is fitted again, to make up for the rounding of Q."""
    root, degree, reach = kind.round(mp.sqrt(2 * mp.pi)), kind.pick(4, 9), kind.pick(15, 39)

    def excess(t):
        return 1 / mills_ratio(t) - root * t

    q = [kind.round(term) for term in fitted_denominator(excess, degree, reach)]
    fit = Fit(
        "", "", degree, 0, reach,
        lambda t: (excess(t) * value_at(q, t) - 2) / t,
        lambda t: t * mills_ratio(t) / value_at(q, t),
    )  # fmt: skip
    p, error = coefficients(fit, kind)
    meaning = (
        f"exp(-t^2 / 2) / Phi(-t) = ROOT_2PI t + P(t) / Q(t) on [0, {reach}]. "
        f"Error: 2^{float(mp.log(error, 2)):.1f}"
    )
    c_type = kind.pick("float", "double")
    return array(f"{c_type} GELU_P_TERMS", meaning, map(kind.literal, [2, *p])) + array(
        f"{c_type} GELU_Q_TERMS", "Its denominator.", map(kind.literal, q)
    )


def scalars(kind):
    """The tanh form is `x sigmoid(RATE x (x^2 + OFFSET))`, and STEP is `ln 2 / RATE`."""
    rate = mp.sqrt(8 / mp.pi) * CUBIC
    yield from (("ROOT_2PI", mp.sqrt(2 * mp.pi)), ("GELU_RATE", rate))
    for name, value, bits in ("OFFSET", 1 / CUBIC, 14), ("STEP", mp.ln2 / rate, kind.pick(8, 32)):
        short = to_multiple(value, bits)
        yield from ((f"GELU_{name}_1", short), (f"GELU_{name}_2", value - short))


def section(kind):
    """The constants of one type."""
    lines = [f"#define {name} ({kind.literal(value)})\n" for name, value in scalars(kind)]
    return "".join(lines) + tail_terms(kind)


if __name__ == "__main__":
    (FOLDER / "gelu_constants.h").write_text(
        "/* Constants for activations.h. Written by tools/gelu_constants.py. */\n"
        '#pragma once\n\n#include "simd/element.h"\n\n/* clang-format off */\n'
        f"#if PART_BITS == 32\n{section(Format(32, 24))}#else\n{section(Format(64, 53))}#endif\n"
    )
