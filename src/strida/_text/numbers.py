"""Numbers as words: one on its own, or many with their points and exponents in line."""

from __future__ import annotations

from math import copysign, isfinite, isnan

from strida._core.conversion import convert
from strida._ops.dtypes import finfo
from strida._text.digits import Digits
from strida._text.options import FORMATTER_KEYS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.dtype import DType
    from strida._text.options import Options

    Halves = tuple[str, str]  # of an unsigned word: before its point, and after

_SMALLEST_POSITIONAL = 1e-4
_WIDEST_POSITIONAL_RATIO = 1e3


def _positional_limit(limits: finfo) -> float:
    """Where integers get more digits than the dtype holds; the narrowest types borrow float16's."""
    return 10.0 ** max(limits.precision, 3)


def _sign(value: float, plus: bool = False) -> str:
    return "-" if copysign(1, value) < 0 and not isnan(value) else "+" * plus


def _lone_float(value: float, limits: finfo) -> str:
    """Python's spelling of a float, less any ".0", with the digits of a narrower dtype."""
    if not isfinite(value):
        return str(value)
    digits = Digits(value, limits)
    if not value or _SMALLEST_POSITIONAL <= abs(value) < _positional_limit(limits):
        (whole, fraction), suffix = digits.positional(0, None), ""
    else:
        whole, fraction, exponent = digits.scientific(0, None)
        suffix = f"e{exponent:+03d}"
    return f"{_sign(value)}{whole}.{fraction}".rstrip(".") + suffix


def lone_word(value: Any, dtype: DType) -> str:
    """`str` of a NumPy scalar. Print options do not apply."""
    if dtype.kind not in "fc" or (limits := finfo(dtype)).bits == 64:
        return str(value)
    real = _lone_float(value.real, limits)
    if dtype.kind == "f":
        return real + ".0" if real.lstrip("-").isdigit() else real
    imag = _lone_float(value.imag, limits)
    return f"{imag}j" if real == "0" else f"({real}{'' if imag[0] == '-' else '+'}{imag}j)"


def _needs_exponents(finite: list[float], limits: finfo, suppress: bool) -> bool:
    sizes = [abs(value) for value in finite if value]
    if not sizes:
        return False
    if max(sizes) >= min(_positional_limit(limits), 1e8):
        return True
    # Compared in the dtype, so that float32's nearest value to 0.0001 counts as 0.0001.
    bounds = [_SMALLEST_POSITIONAL, max(sizes) / min(sizes)]
    smallest, ratio = convert("repr", bounds, limits.dtype).tolist()
    return not suppress and (min(sizes) < smallest or ratio > _WIDEST_POSITIONAL_RATIO)


def _scientific_halves(finite: list[float], limits: finfo, options: Options) -> list[Halves]:
    most = None if options["floatmode"] == "unique" else options["precision"]
    if options["floatmode"] == "fixed":
        texts = (f"{abs(value):#.{most}e}".partition("e") for value in finite)
        parts = [(mantissa[0], mantissa[2:], int(exponent)) for mantissa, _, exponent in texts]
    else:
        numbers = [Digits(value, limits) for value in finite]
        parts = [number.scientific(0, most) for number in numbers]
        length = max(len(fraction) for _, fraction, _ in parts)
        parts = [
            part if len(part[1]) == length else number.scientific(length, length)
            for number, part in zip(numbers, parts, strict=True)
        ]
    width = max(len(f"{exponent:+03d}") for _, _, exponent in parts)
    return [(whole, f"{fraction}e{exponent:+0{width}d}") for whole, fraction, exponent in parts]


def _positional_halves(finite: list[float], limits: finfo, options: Options) -> list[Halves]:
    most = None if options["floatmode"] == "unique" else options["precision"]
    if options["floatmode"] == "fixed":
        return [f"{abs(value):.{most}f}".partition(".")[::2] for value in finite]
    numbers = [Digits(value, limits) for value in finite]
    halves = [number.positional(0, most) for number in numbers]
    if options["floatmode"] != "maxprec_equal":
        return halves
    length = max((len(fraction) for _, fraction in halves), default=0)
    return [number.positional(length, length) for number in numbers]


def _float_words(values: list[float], limits: finfo, options: Options, sign: str) -> list[str]:
    finite = [value for value in values if isfinite(value)]
    scientific = _needs_exponents(finite, limits, options["suppress"])
    split = _scientific_halves if scientific else _positional_halves
    halves = [
        (_sign(value, sign == "+") + whole, "." + rest)
        for value, (whole, rest) in zip(finite, split(finite, limits, options), strict=True)
    ]
    right = max((len(rest) for _, rest in halves), default=1)
    width = right + max((len(whole) for whole, _ in halves), default=0)
    width += sign == " " and not any(map(_sign, finite))
    if len(finite) < len(values):
        signed = sign != "-" or float("-inf") in values
        width = max(width, len(options["nanstr"]), len(options["infstr"]) + signed)
    words = (whole + rest.ljust(right) for whole, rest in halves)
    return [
        (
            next(words)
            if isfinite(value)
            else _sign(value, sign == "+") + options["nanstr" if isnan(value) else "infstr"]
        ).rjust(width)
        for value in values
    ]


def aligned_words(values: list[Any], dtype: DType, options: Options) -> list[str]:
    """A word for each value, all of one width unless a user's formatter makes them."""
    for key in FORMATTER_KEYS[dtype.kind]:
        if formatter := (options["formatter"] or {}).get(key):
            return [str(formatter(value)) for value in values]
    sign = options["sign"]
    if dtype.kind == "b":
        return [" True" if value else "False" for value in values]
    if dtype.kind in "iu":
        if sign == " " and min(values, default=0) < 0:
            sign = "-"
        words = [f"{value:{sign}d}" for value in values]
        width = max(map(len, words), default=0)
        return [word.rjust(width) for word in words]
    limits = finfo(dtype)
    reals = _float_words([value.real for value in values], limits, options, sign)
    if dtype.kind == "f":
        return reals
    imags = _float_words([value.imag for value in values], limits, options, "+")
    return [
        real + f"{imag.rstrip()}j".ljust(len(imag) + 1)
        for real, imag in zip(reals, imags, strict=True)
    ]
