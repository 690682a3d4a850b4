/* Exponentials: x = n ln 2 + r, a polynomial in r, and a scaling by 2^n. Where n is a multiple of
 * 1/16, a table gives the power of its fraction. */
#pragma once

#include "simd/math/pair.h"

/* exp is a normal number within EXP_NORMAL of zero, and 0 or infinite from EXP_LIMIT on. */
#define EXP_NORMAL BY_PRECISION(87, 708)
#define EXP_LIMIT BY_PRECISION(104, 746)

/* Adding this rounds to sixteenths, and leaves them in the low four bits, under the exponent field
 * of 2^floor(n). */
#define SIXTEENTHS (ROUNDER / 16 + EXPONENT_BIAS)

/* x * 2^floor(n), for `rounded` = n + SIXTEENTHS. Unless n is known to be `in_range` of the normal
 * numbers, lanes that fail `nonzero` give zero. */
SD_INLINE vec scale_by_floor(vec x, vec rounded, bool in_range, vtest nonzero) {
    if (!in_range) return scale_or_zero(nonzero, x, rounded - SIXTEENTHS);
    if (SCALING_IS_SLOW) return x * (vec)((vunsigned)rounded >> 4 << FRACTION_BITS);
    return scale(x, rounded - SIXTEENTHS);
}

/* 2^(n - floor(n)) * exp(r) */
SD_INLINE vec exp_from_table(vec rounded, vec r) {
    vec power = look_up(EXP_TABLE, (vunsigned)rounded);
    return vfma(power, vfma(r * r, polynomial(r, EXP_SIXTEENTH_TERMS), r), power);
}

SD_INLINE vec natural_exp(vec x, bool in_range) {
    vec rounded = vfma(x, splat(LOG2_E_1), splat(SIXTEENTHS)), n = rounded - SIXTEENTHS;
    vec r = vfma(n, splat(-LN2_2), vfma(n, splat(-LN2_1), x));
    return scale_by_floor(exp_from_table(rounded, r), rounded, in_range,
                          is_not_less(x, splat(-EXP_LIMIT)));
}

SD_INLINE vec binary_exp(vec x, bool in_range) {
    vec rounded = x + SIXTEENTHS, r = (x - (rounded - SIXTEENTHS)) * (elem)M_LN2;
    return scale_by_floor(exp_from_table(rounded, r), rounded, in_range,
                          is_not_less(x, splat(-EXP_LIMIT * LOG2_E_1)));
}

SD_INLINE vec exponential(vec x, elem unit, vec power(vec, bool)) {
    if (!SCALING_IS_SLOW || SD_UNLIKELY(any_lane(is_not_less(vabs(x), splat(EXP_NORMAL * unit)))))
        return power(at_most(x, EXP_LIMIT * unit), false);
    return power(x, true);
}

/* Worst error: 1.00 ULP in float32, 1.12 in float64. */
SD_INLINE vec vexp(vec x) { return exponential(x, 1, natural_exp); }

/* Worst error: 1.00 ULP in float32, 1.12 in float64. */
SD_INLINE vec vexp2(vec x) { return exponential(x, LOG2_E_1, binary_exp); }

/* For the functions that subtract from exp, n is whole: near zero it must be 0. */
typedef struct {
    vec n, r;
    vpair exact_r;
} exp_argument;

SD_INLINE exp_argument reduce_by_ln2(vec x) {
    vec n = vfma(x, splat(LOG2_E_1), splat(ROUNDER)) - ROUNDER;
    vec head = vfma(n, splat(-LN2_1), x);
    return (exp_argument){n, vfma(n, splat(-LN2_2), head), {head, n * -LN2_2}};
}

/* exp(r). The low part holds all terms from r^2 on, so it is not small. */
SD_INLINE vpair exp_as_pair(exp_argument a) {
    vpair sum = ordered_sum(splat(1), a.exact_r.high);
    return (vpair){sum.high, sum.low + vfma(a.r * a.r, polynomial(a.r, EXP_TERMS), a.exact_r.low)};
}

/* Worst error: 1.50 ULP in float32, 1.12 in float64. */
SD_INLINE vec vexpm1(vec x) {
    /* It works on half the result, since 2^n may overflow where the result does not. */
    exp_argument a = reduce_by_ln2(at_most(at_least(x, -40), BY_PRECISION(88.9, 709.9)));
    vpair power = exp_as_pair(a);
    vec factor = power_of_two(a.n + (ROUNDER + EXPONENT_BIAS - 1));
    vec half = vfma(power.low, factor, vfma(power.high, factor, splat(-0.5)));
    return pick(is_less(vabs(x), splat(BY_PRECISION(0x1p-25, 0x1p-54))), x, half + half);
}
