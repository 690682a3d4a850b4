/* Exponentials: x = n ln 2 + r, a polynomial in r, and a scaling by 2^n. They have no branches. */
#pragma once

#include "simd/math/pair.h"

/* exp is 0 or infinite well before this, and `scale` still takes the n that goes with it. */
#define EXP_LIMIT BY_PRECISION(150, 1000)

typedef struct {
    vec n, r;
    vpair exact_r;
} exp_argument;

SD_INLINE exp_argument reduce_by_ln2(vec x) {
    vec n = vfma(x, splat(LOG2_E_1), splat(ROUNDER)) - ROUNDER;
    vec head = vfma(n, splat(-LN2_1), x);
    return (exp_argument){n, vfma(n, splat(-LN2_2), head), {head, n * -LN2_2}};
}

/* Worst error: 1.10 ULP in float32, 1.13 in float64. */
SD_INLINE vec vexp(vec x) {
    exp_argument a = reduce_by_ln2(within(x, EXP_LIMIT));
    vec slope = vfma(polynomial(a.r, EXP_TERMS), a.r, splat(1));
    return scale(vfma(slope, a.r, splat(1)), a.n);
}

/* 2^x for |x| <= EXP_LIMIT * 1.4. */
SD_INLINE vec exp2_in_range(vec x) {
    vec n = (x + ROUNDER) - ROUNDER, r = x - n;
    return scale(vfma(polynomial(r, EXP2_TERMS), r, splat(1)), n);
}

/* Worst error: 1.06 ULP in float32, 1.02 in float64. */
SD_INLINE vec vexp2(vec x) { return exp2_in_range(within(x, EXP_LIMIT * (elem)1.4)); }

/* exp(r). The low part holds all terms from r^2 on, so it is not small. */
SD_INLINE vpair exp_as_pair(exp_argument a) {
    vpair sum = ordered_sum(splat(1), a.exact_r.high);
    return (vpair){sum.high, sum.low + vfma(a.r * a.r, polynomial(a.r, EXP_TERMS), a.exact_r.low)};
}

/* Worst error: 1.07 ULP in float32, 1.08 in float64. */
SD_INLINE vec vexpm1(vec x) {
    /* It works on half the result, since 2^n may overflow where the result does not. */
    exp_argument a = reduce_by_ln2(at_most(at_least(x, -40), BY_PRECISION(88.9, 709.9)));
    vpair power = exp_as_pair(a);
    vec factor = power_of_two(a.n + (ROUNDER + EXPONENT_BIAS - 1));
    vec half = vfma(power.low, factor, vfma(power.high, factor, splat(-0.5)));
    return pick(is_less(vabs(x), splat(BY_PRECISION(0x1p-25, 0x1p-54))), x, half + half);
}
