/* Hyperbolic functions and their inverses. */
#pragma once

#include "simd/math/log_pair.h"

/* Below this, x^3 is lost beside x. Above its inverse, 1 is lost beside x^2. */
#define NEGLIGIBLE_SQUARED BY_PRECISION(0x1p-13, 0x1p-28)

/* (e^size + sign * e^-size) / 2, by the addition theorem for n ln 2 + r. */
SD_INLINE vec mean_of_exponentials(vec size, elem sign) {
    exp_argument a = reduce_by_ln2(at_most(size, EXP_LIMIT));
    vec mirrored = power_of_two(vfma(at_most(a.n, 40), splat(-2), splat(ROUNDER + EXPONENT_BIAS)));
    vec of_cosh = vfma(mirrored, splat(sign), splat(1)),
        of_sinh = vfma(mirrored, splat(-sign), splat(1));
    vec square = a.r * a.r, even = square * polynomial(square, COSH_TERMS);
    vec odd = vfma(a.r * square, polynomial(square, SINH_TERMS), a.exact_r.low);
    vec lost = vfma(mirrored, splat(sign), 1 - of_cosh);
    vec small = vfma(of_cosh, even, vfma(of_sinh, odd, lost));
    return scale(of_cosh + fused(of_sinh, a.exact_r.high, small), a.n - 1);
}

/* Worst error: 1.12 ULP in float32, 0.94 in float64. */
SD_INLINE vec vsinh(vec x) { return flip_sign(mean_of_exponentials(vabs(x), -1), x); }

/* Worst error: 0.95 ULP in float32, 0.97 in float64. */
SD_INLINE vec vcosh(vec x) { return mean_of_exponentials(vabs(x), 1); }

/* One division serves x - x^3 / P(-x^2) up to 1, and 1 - 2 / (e^2x + 1) above.
 * Worst error: 1.41 ULP in float32, 1.23 in float64. */
SD_INLINE vec vtanh(vec x) {
    const elem offset = ROUNDER + EXPONENT_BIAS;
    vec size = size_at_most(x, 20), base = within(x, 1);
    vec minus_square = vfma(-x, x, splat(0)); /* +0 for a zero, whose sign then survives */
    vec biased = vfma(size, splat(2 * LOG2_E_1), splat(offset));
    vec r = vfma(size, splat(2 * LOG2_E_1), offset - biased);
    vec growth = vfma(polynomial(r, EXP2_TERMS), r, splat(1));
    vtest small = is_not_less(minus_square, splat(-1)); /* and NaN, which the limits may lose */
    vec below = pick(small, polynomial(minus_square, TANH_TERMS),
                     vfma(growth, power_of_two(biased), splat(1)));
    return vfma(base, pick(small, minus_square, splat(-2)) / below, base);
}

/* log(size + sqrt(size^2 + offset)), for finite sizes. */
SD_INLINE vec log_of_sum_with_root(vec size, elem offset) {
    vtest huge = is_less(splat(1 / NEGLIGIBLE_SQUARED), size);
    vpair square = exact_product(size, size), radicand = exact_sum(square.high, splat(offset));
    vpair root = pair_sqrt(ordered_sum(radicand.high, radicand.low + square.low));
    vpair sum = offset > 0 ? ordered_sum(root.high, size) : ordered_sum(size, root.high);
    sum.low += root.low;
    vpair found =
        log_of_pair(pick_pair(huge, (vpair){size, splat(0)}, sum), pick(huge, splat(1), splat(0)));
    return found.high + found.low;
}

/* Worst error: 0.63 ULP in float32, 0.56 in float64. */
SD_INLINE vec vasinh(vec x) {
    vec size = vabs(x);
    vtest ordinary = is_less(splat(NEGLIGIBLE_SQUARED), size) & is_less(size, splat(INFINITE));
    return pick(ordinary, flip_sign(log_of_sum_with_root(size, 1), x), x);
}

/* Worst error: 0.54 ULP in float32, 0.54 in float64. */
SD_INLINE vec vacosh(vec x) {
    vec found = pick(is_less(x, splat(INFINITE)), log_of_sum_with_root(x, -1), x);
    return pick(is_less(x, splat(1)), splat(NAN), found);
}

/* Worst error: 0.64 ULP in float32, 0.61 in float64. */
SD_INLINE vec vatanh(vec x) {
    vec size = vabs(x), one = splat(1);
    vpair twice =
        log_of_pair(pair_quotient(ordered_sum(one, size), ordered_sum(one, -size)), splat(-0.0));
    vec beyond = pick(is_equal(size, one), splat(INFINITE), splat(NAN));
    vec found = pick(is_less(size, one), (twice.high + twice.low) * (elem)0.5, beyond);
    return pick(is_less(size, splat(NEGLIGIBLE_SQUARED)), x, flip_sign(found, x));
}
