"""The shortest decimal digits that identify a value of a floating dtype, in exact arithmetic.

A decimal is a pair `(count, place)` that stands for `count * 10**place`.
"""

from __future__ import annotations

from math import floor, frexp, ldexp, log10

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._ops.dtypes import finfo


class Digits:
    """The decimal forms of the magnitude of one finite value."""

    def __init__(self, value: float, limits: finfo):
        self._size = size = abs(value)
        fraction, exponent = frexp(size)
        ulp = max(exponent - 1, limits.minexp) - limits.nmant
        # Everything counts quarters of an ulp. What rounds to the value lies within half an ulp
        # of it, but below a power of two the floats are twice as dense.
        self._exponent = ulp - 2
        self._quarters = int(ldexp(size, -self._exponent))
        self._reach_below = 1 if fraction == 0.5 and size > limits.tiny else 2
        self._wins_ties = self._quarters % 8 == 0
        # Units of this place are longer than an ulp, so at most one multiple identifies the value.
        self._unambiguous_place = floor(ulp * log10(2)) + 1
        self.leading_place = self._find_leading_place() if size else 0

    def _find_leading_place(self) -> int:
        place = round(log10(self._size))
        quarter, unit = self._common_scale(place)
        return place - (self._quarters * quarter < unit)

    def _common_scale(self, place: int) -> tuple[int, int]:
        """Integers that relate as a quarter of an ulp does to `10**place`."""
        quarter = 10 ** max(-place, 0) << max(self._exponent, 0)
        return quarter, 10 ** max(place, 0) << max(-self._exponent, 0)

    def _round(self, place: int) -> tuple[int, bool]:
        """The best count at `place`, and whether it reads back as the value."""
        quarter, unit = self._common_scale(place)
        count, rest = divmod(self._quarters * quarter, unit)
        lower_fits = rest < self._reach_below * quarter + self._wins_ties
        upper_fits = unit - rest < 2 * quarter + self._wins_ties
        if lower_fits != upper_fits:
            return count + upper_fits, True
        return count + (2 * rest + count % 2 > unit), lower_fits

    def _shortest(self, first: int, last: int | None) -> tuple[int, int]:
        """The shortest decimal with digits down to place `first`, cut off at place `last`."""
        if not self._size:
            return 0, 0
        place = min(first, self.leading_place, self._unambiguous_place)
        if last is not None:
            place = max(place, last)
        while True:
            count, fits = self._round(place)
            if fits or place == last:
                return count, place
            place -= 1

    def positional(self, fewest: int, most: int | None) -> tuple[str, str]:
        """The digits before the point, and between `fewest` and `most` digits after it."""
        count, place = self._shortest(-fewest, None if most is None else -most)
        text = str(count).zfill(1 - place)
        point = len(text) + place
        return text[:point], text[point:].rstrip("0").ljust(fewest, "0")

    def scientific(self, fewest: int, most: int | None) -> tuple[str, str, int]:
        """The first digit, between `fewest` and `most` digits after it, and the exponent."""
        lead = self.leading_place
        count, place = self._shortest(lead - fewest, None if most is None else lead - most)
        text = str(count)
        return text[0], text[1:].rstrip("0").ljust(fewest, "0"), place + len(text) - 1
