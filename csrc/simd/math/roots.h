/* The cube root and the hypotenuse. */
#pragma once

#include "simd/math/log.h"

/* 2^(-j/3) for j of -1, 0 or 1: the parabola through these three points. */
SD_INLINE vec inverse_cbrt_of_power(vec j) {
    const double up = 1.2599210498948732, down = 1 / up;
    return vfma(vfma(j, splat((up + down) / 2 - 1), splat((down - up) / 2)), j, splat(1));
}

/* Newton's method from an estimate of the inverse root, which needs no division. */
SD_INLINE vec cbrt_of_split(vsplit split) {
    const vec third = splat(1.0 / 3);
    vec n = vfma(split.n, third, splat(ROUNDER)) - ROUNDER, j = vfma(n, splat(-3), split.n);
    vec cube = split.m * power_of_two(j + (ROUNDER + EXPONENT_BIAS));
    vec inverse = polynomial(split.m, CBRT_TERMS) * inverse_cbrt_of_power(j);
    if (PART_BITS == 64)
        inverse =
            vfma(inverse * third, vfma(-cube * inverse, inverse * inverse, splat(1)), inverse);
    vec slope = inverse * inverse, root = cube * slope;
    vpair square = exact_product(root, root);
    vec rest = vfma(-square.low, root, fused(-square.high, root, cube));
    return vfma(rest, slope * third, root) * power_of_two(n + (ROUNDER + EXPONENT_BIAS));
}

/* Worst error: 0.51 ULP in float32, 0.50 in float64. */
SD_INLINE vec vcbrt(vec x) {
    vec size = vabs(x);
    if (!SD_UNLIKELY(any_lane(is_irregular(size))))
        return flip_sign(cbrt_of_split(split_exponent(size, 1)), x);
    vtest has_digits = is_less(splat(0), size) & is_less(size, splat(INFINITE));
    return pick(has_digits, flip_sign(cbrt_of_split(split_any_exponent(size, 1)), x), x);
}

/* Worst error: 1.20 ULP in float32, 1.17 in float64. */
SD_INLINE vec vhypot(vec a, vec b) {
    a = vabs(a), b = vabs(b);
    vec larger = vgreater_of(a, b), smaller = vlesser_of(b, a); /* a NaN reaches one of them */
    vec unit = at_most(at_least(larger, SMALLEST_NORMAL), 1 / SMALLEST_NORMAL);
    unit = (vec)((vmask)unit & ~FRACTION_MASK);
    vec inverse = (vec)((vmask)splat(1) - (vmask)unit + (vmask)splat(1));
    larger *= inverse, smaller *= inverse;
    vec found = vsqrt(vfma(larger, larger, smaller * smaller)) * unit;
    return pick(is_equal(a, splat(INFINITE)) | is_equal(b, splat(INFINITE)), splat(INFINITE),
                found);
}
