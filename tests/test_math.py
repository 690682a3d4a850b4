"""Accuracy, special values and exactness of the math functions."""

import itertools
import re
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pytest
from accuracy import functions
from accuracy.draws import SIMPLE_EXPONENTS, any_bits, draws
from accuracy.errors import SLACK, mpmath_errors
from accuracy.functions import BINARY, UNARY, reference
from accuracy.sample import sample, worst_errors
from accuracy.sweep import BLOCK, sweep

import strida as sd
from support.arrays import INTEGERS, assert_matches, bits, extremes, sample as uniform

inf, nan, pi = np.inf, np.nan, np.pi

for_floats = pytest.mark.parametrize("dtype", ["float32", "float64"])
for_complex = pytest.mark.parametrize("dtype", ["complex64", "complex128"])
for_functions = pytest.mark.parametrize("name", UNARY | BINARY)


def call(name, *operands):
    return getattr(sd, name)(*map(sd.asarray, operands)).numpy()


def awkward_operands(name, dtype):
    """Every extreme value, or every pair of them."""
    values = np.append(extremes(dtype), np.array([0.3, 4, -5, 100.5, 1e5, 2**24 - 1, 1e30], dtype))
    if name in UNARY:
        return (values,)
    return tuple(grid.ravel() for grid in np.meshgrid(values, values))


def assert_within_limit(name, worst):
    for build, (error, operands) in worst.items():
        limit = functions.FUNCTIONS[name].limit
        assert error <= limit, f"{name} of {operands} is {error} ULP off on {build}"


def assert_accurate(name, batches):
    assert_within_limit(name, worst_errors(name, batches))


def assert_near_mpmath(name, x):
    found = call(name, x)
    assert mpmath_errors(name, found, found.astype(float), [x]).max() <= 2


@for_functions
@for_floats
def test_within_2_ulp_with_the_same_bits_where_there_is_fma(name, dtype, rng):
    batches = [*draws(name, rng, 1000, dtype), awkward_operands(name, dtype)]
    assert_accurate(name, [tuple(map(np.concatenate, zip(*batches, strict=True)))])


@pytest.mark.parametrize("name", [name for name in functions.FUNCTIONS if name not in BINARY])
def test_a_sample_of_the_float32_sweep(name):
    assert_within_limit(name, sweep(name, stride=32771))


def test_the_worst_known_inputs_are_within_the_documented_errors():
    tests = Path(__file__).parent
    table = (tests.parent / "docs/accuracy.md").read_text()
    for line in (tests / "data/worst-inputs.txt").read_text().splitlines()[1:]:
        name, dtype, *numbers = line.split()
        limit, *cells = map(float, re.search(rf"\| `{name}` \|(.*)\|", table)[1].split("|"))
        documented = max(cells[:2] if dtype == "float32" else cells[2:])
        operands = [np.array([float.fromhex(number)], dtype) for number in numbers]
        found = max(error for error, _ in worst_errors(name, [operands], confirmed=1).values())
        assert found <= min(documented + SLACK, limit), line


@pytest.mark.parametrize("name", functions.FUNCTIONS)
def test_float64_against_mpmath(name):
    assert_within_limit(name, sample(name, "float64", 12))


@pytest.mark.parametrize(
    ("name", "at", "wrong"),
    [
        ("exp", 2.0**-40, 1 + 3 * 2.0**-23),
        ("exp", -(2.0**30), 3 * 2.0**-149),
        ("exp", -(2.0**30), -0.0),
        ("exp", 2.0**30, np.finfo("f4").max / 2),
        ("exp", 2.0, 7.389059),
        ("exp", 2.0, nan),
        ("log", -8.0, 0),
        ("tanh", -0.0, 0.0),
        ("tanh", -inf, 1),
    ],
)
def test_the_sweep_sees_a_single_wrong_result(name, at, wrong, monkeypatch):
    right, pattern = functions.FUNCTIONS[name], int(np.float32(at).view("u4"))

    def spoiled(x):
        found = right.call(x)
        found.numpy()[x.numpy().view("u4") == pattern] = wrong
        return found

    monkeypatch.setitem(functions.FUNCTIONS, name, right._replace(call=spoiled))
    worst = sweep(name, part=pattern % 2**31 // BLOCK, parts=2**31 // BLOCK)
    assert min(error for error, _ in worst.values()) > 2


@for_functions
@for_floats
def test_a_result_depends_on_no_neighbour_and_no_position(name, dtype, isa, rng):
    batches = [*draws(name, rng, 16, dtype), awkward_operands(name, dtype)]
    operands = list(map(np.concatenate, zip(*batches, strict=True)))
    among_equals = call(name, *(np.repeat(x, 32) for x in operands)).reshape(-1, 32)
    assert bits(among_equals) == bits(np.repeat(among_equals[:, 0], 32))
    for _ in range(3):
        order = rng.permutation(operands[0].size)
        assert bits(call(name, *(x[order] for x in operands))) == bits(among_equals[order, 0])


def test_vector_body_and_tail_agree(isa):
    powers = (sd.full(37, 5, sd.float32) ** 1.7).tolist()
    assert powers == [powers[0]] * 37
    assert powers[0] == pytest.approx(5**1.7, rel=2e-7)


def test_large_angles(isa):
    x = sd.asarray(2**35, sd.float32)
    assert_matches(sd.sin(x), np.float32(-0.64443035), ulp=1)
    assert_matches(sd.cos(x), np.float32(-0.76466301), ulp=1)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_next_to_a_multiple_of_half_pi(name, isa):
    nearest_of_all = np.array([16367173 * 2.0**72], "f4"), np.array([6381956970095103 * 2.0**797])
    for x in nearest_of_all:
        assert_near_mpmath(name, x)
    # Numerators of the convergents of pi/2 / 2^k are the hardest angles in their binades.
    with mpmath.workprec(1300):
        half_pi = Fraction(int(mpmath.ldexp(mpmath.pi, 1199)), 2**1200)
    for dtype, digits, top in ("f4", 24, 104), ("f8", 53, 971):
        steps = [Fraction(2) ** k for k in (*range(1 - digits, 3), *range(3, top, 37))]
        angles = [
            (step / half_pi).limit_denominator(2**digits).denominator * step for step in steps
        ]
        assert_near_mpmath(name, np.array(list(map(float, angles)), dtype))


@for_floats
def test_results_at_the_edges_of_the_range(dtype):
    limits = np.finfo(dtype)
    ends = np.array([limits.max, limits.tiny, limits.smallest_subnormal], np.longdouble)
    logs = np.append(np.log(ends), np.log(ends[[0, 2]]) + np.log([2, 0.5]))
    for name, points in (
        ("exp2", logs / np.log(2)),
        *((n, logs) for n in ("exp", "expm1", "sinh", "cosh")),
    ):
        x = points.astype(dtype)[:, None]
        assert_accurate(name, [((x + np.spacing(x) * np.arange(-9, 9, dtype=dtype)).ravel(),)])


@for_floats
def test_exact_results_come_out_exact(dtype, isa):
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(np.ones(1, dtype), exponents)
    assert bits(call("exp2", exponents.astype(dtype))) == bits(powers)
    assert bits(call("pow", np.array(2, dtype), exponents.astype(dtype))) == bits(powers)
    assert call("log2", powers).tolist() == exponents.tolist()

    decades = list(range(int(np.log10(limits.tiny)), int(np.log10(limits.max)) + 1))
    assert call("log10", np.array([f"1e{n}" for n in decades]).astype(dtype)).tolist() == decades

    whole = np.arange(-255, 256, dtype=dtype)
    assert bits(call("cbrt", whole * whole * whole)) == bits(whole)
    assert bits(call("hypot", 3 * whole, 4 * whole)) == bits(5 * abs(whole))
    pairs = [
        (b, n) for b in range(-99, 100) for n in range(40) if abs(b**n) <= 2 ** (limits.nmant + 1)
    ]
    assert call("pow", *np.array(pairs, dtype).T).tolist() == [b**n for b, n in pairs]

    for name in ("exp", "cos", "cosh"):
        assert call(name, np.array([0, -0.0], dtype)).tolist() == [1, 1]
    for name in ("log", "acos", "acosh"):
        assert bits(call(name, np.ones(1, dtype))) == bits(np.zeros(1, dtype))


@for_floats
def test_limits_are_reached_and_never_passed(dtype, isa, rng):
    ends = np.array([inf, -inf], dtype)
    for name, expected in {
        "tanh": [1, -1],
        "erf": [1, -1],
        "atan": [pi / 2, -pi / 2],
        "exp": [inf, 0],
        "exp2": [inf, 0],
        "expm1": [inf, -1],
    }.items():
        assert bits(call(name, ends)) == bits(np.array(expected, dtype)), name
    assert bits(call("asin", np.sign(ends))) == bits(np.array([pi / 2, -pi / 2], dtype))
    assert bits(call("acos", np.array([-1, 0], dtype))) == bits(np.array([pi, pi / 2], dtype))
    assert bits(4 * call("atan", np.sign(ends))) == bits(np.array([pi, -pi], dtype))
    x = rng.uniform(-30, 30, 50_000).astype(dtype)
    for name in ("sin", "cos", "tanh", "erf"):
        assert np.abs(call(name, x)).max() <= 1
    assert call("cosh", x * x * x / 1e6).min() >= 1


@for_floats
@pytest.mark.parametrize("name", BINARY)
def test_special_cases_of_two_operands_are_exact(name, dtype, isa):
    a, b = awkward_operands(name, dtype)
    special = ~np.isfinite(a) | ~np.isfinite(b)
    if name != "logaddexp":
        special |= (a == 0) | (b == 0)
    expected = reference(name, a[special], b[special]).astype(dtype)
    assert bits(call(name, a[special], b[special])) == bits(expected)


@for_floats
@pytest.mark.parametrize("exponent", [*SIMPLE_EXPONENTS, -0.0, 1.7, 5, -3, 0.25, inf])
def test_pow_gives_the_same_bits_however_the_exponent_is_laid_out(exponent, dtype, isa, rng):
    x = np.concatenate([extremes(dtype), *(x for (x,) in draws("exp", rng, 20, dtype))])
    expected = bits(sd.asarray(x) ** exponent)
    assert bits(call("pow", x, np.full_like(x, exponent))) == expected
    mixed = np.array([exponent, 2.1, 2], dtype)
    assert bits(call("pow", x[:, None], mixed)[:, 0]) == expected
    assert bits(call("pow", x, mixed[:, None])[0]) == expected


@for_floats
def test_the_power_one_half_is_the_rounded_square_root(dtype, isa, rng):
    eps = np.finfo(dtype).eps
    near_ties = [n + eps * np.arange(-999, 999, dtype=dtype) for n in (1, 4)]
    x = np.abs(np.concatenate([*near_ties, any_bits(rng, 2000, dtype)]))
    for values in x, np.sort(x), rng.uniform(0, 9, 100_000).astype(dtype):
        with np.errstate(invalid="ignore"):
            assert bits(sd.asarray(values) ** 0.5) == bits(np.sqrt(values))
    assert bits(sd.asarray([-inf, -0.0], dtype) ** 0.5) == bits(np.array([inf, 0], dtype))


def assert_parts_match(found, expected, ulp):
    """Stricter than the table, where one NaN or one large part excuses the other."""
    for part in (np.real, np.imag):
        assert_matches(sd.asarray(part(found)), part(expected), ulp=ulp, signed_zeros=True)


@for_complex
@pytest.mark.parametrize("name", ["sqrt", "sign", *sorted(set(UNARY) - {"cbrt", "erf", "expm1"})])
def test_complex_special_values_and_branch_cuts(name, dtype, isa):
    z = extremes(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(z.astype("c16")).astype(dtype)
    if name == "log1p":  # NumPy loses the sign of a zero
        expected.real[z == 0] = 0
    assert_parts_match(call(name, z), expected, ulp=4)


@for_complex
def test_complex_expm1_has_the_standards_special_values(dtype):
    cases = [
        ((0, 0), (0, 0)),
        ((-0.0, 0), (0, 0)),
        ((1, inf), (nan, nan)),
        ((inf, 0), (inf, 0)),
        ((inf, 2), (-inf, inf)),
        ((-inf, 1), (-1, 0)),
        ((nan, 0), (nan, 0)),
        ((nan, 1), (nan, nan)),
    ]
    z, expected = (
        np.array([complex(*parts) for parts in side], dtype) for side in zip(*cases, strict=True)
    )
    assert_parts_match(call("expm1", z), expected, ulp=0)
    assert_parts_match(call("expm1", z.conj()), expected.conj(), ulp=0)


@for_complex
@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_complex_functions_that_are_accurate_near_zero(name, dtype):
    z = np.array([1e-20 + 3e-20j, -2e-9 + 1e-12j, 1e-4 - 1e-4j], dtype)
    with mpmath.workprec(200):
        expected = np.array([complex(getattr(mpmath, name)(value)) for value in z.tolist()], dtype)
    assert_parts_match(call(name, z), expected, ulp=2)


@for_complex
def test_complex_functions_do_not_overflow_on_the_way(dtype, isa):
    limits = np.finfo(dtype)
    edge, large, tiny = np.log(limits.max), limits.max, limits.smallest_subnormal
    parts = itertools.product([edge + 0.3, edge - 2, -edge - 5, 1], [0.8, -2.4, 1e22, 0])
    z = np.array([complex(*pair) for pair in parts], dtype)
    with np.errstate(all="ignore"):
        assert_parts_match(call("exp", z), np.exp(z.astype(np.clongdouble)).astype(dtype), ulp=4)
    z = np.array(
        [complex(large, -large), complex(3 * tiny, 4 * tiny), complex(large / 2, 1)], dtype
    )
    wide = z.astype(np.clongdouble)
    assert_matches(sd.sign(z), (wide / abs(wide)).astype(dtype), ulp=2)
    assert sd.abs(z).tolist() == [inf, 5 * tiny, large / 2]


@for_complex
def test_complex_powers_of_zero_and_to_whole_numbers(dtype):
    z = sd.asarray([1j, 1 + 1j, -2], dtype)
    assert (z**2).tolist() == [-1, 2j, 4]
    assert (z**-3).tolist() == [1j, -0.25 - 0.25j, -0.125]
    assert (z**20).tolist() == [1, -1024, 2**20]
    found = call("pow", np.zeros(1, dtype), np.array([0, 2.5 + 1j, -1, 1j], dtype))
    assert bits(found) == bits(np.array([1, 0, complex(nan, nan), complex(nan, nan)], dtype))


def test_angle():
    assert sd.angle([1, 1j, -1, -1 - 1j], deg=True).tolist() == [0, 90, 180, -135]
    assert sd.angle(-2.0).item() == pi
    assert_matches(sd.angle(np.array([True, False])), np.angle(np.array([True, False])))


@pytest.mark.parametrize("name", ["cbrt", "erf", "atan2", "hypot", "logaddexp"])
def test_real_functions_refuse_complex_numbers(name):
    operands = [sd.asarray([1j])] * (1 if name in UNARY else 2)
    with pytest.raises(TypeError, match=f"^{name}: not defined for complex128"):
        getattr(sd, name)(*operands)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_over_one_divisor(dtype, rng, isa):
    limits = np.iinfo(dtype)
    x = np.concatenate([extremes(dtype), rng.integers(limits.min, limits.max, 300, dtype)])
    near_powers = [2**bit + step for bit in range(limits.bits + 1) for step in (-1, 0, 1)]
    for divisor in {*range(-3, 130), *near_powers, *x[:60].tolist()}:
        if limits.min <= divisor <= limits.max:
            with np.errstate(all="ignore"):
                multiples = x // divisor * divisor
                a = np.concatenate([x, multiples, multiples - 1])
                assert_matches(sd.asarray(a) // divisor, a // divisor, note=f"over {divisor}")
                assert_matches(sd.asarray(a) % divisor, a % divisor, note=f"modulo {divisor}")
    assert_matches(sd.asarray(x) ** 2, x * x)


@pytest.mark.parametrize("dtype", ["?", "i1", "u8"])
def test_all_integers_are_finite(dtype, rng):
    x = sd.asarray(uniform(rng, (90, 70), dtype)).T
    for function, answer in ((sd.isnan, False), (sd.isinf, False), (sd.isfinite, True)):
        for run in (function, sd.vmap(function), sd.jit(lambda x, f=function: f(x * x) & f(x))):
            for _ in range(3):
                assert_matches(run(x), np.full(x.shape, answer))
