/* Powers: exp(y log x), with a logarithm that is about eleven bits longer than the dtype.
 *
 * The exponents in SIMPLE_POWERS have formulas of their own. vpow uses them lane by lane, so a loop
 * that knows its one exponent may call the formula directly and get the same bits. */
#pragma once

#include "simd/math/log_pair.h"

SD_INLINE vec to_zeroth(vec x) { return (void)x, splat(1); }
SD_INLINE vec to_first(vec x) { return x; }
SD_INLINE vec to_second(vec x) { return x * x; }
SD_INLINE vec to_third(vec x) { return x * x * x; }
SD_INLINE vec to_fourth(vec x) { return to_second(x * x); }
SD_INLINE vec to_minus_first(vec x) { return 1 / x; }

/* Unlike sqrt, it has positive results for -0 and -infinity. */
SD_INLINE vec to_half(vec x) {
    return square_root(pick(is_equal(x, splat(-INFINITE)), splat(INFINITE), x + 0));
}

SD_INLINE vec to_minus_half(vec x) { return 1 / to_half(x); }
SD_INLINE vec to_three_halves(vec x) { return vabs(x) * to_half(x); }

/* Scaled, since x * x leaves the normal range before its inverse leaves the subnormal one. */
SD_INLINE vec to_minus_second(vec x) {
    vec factor = pick(is_less(vabs(x), splat(1)), splat(0x1p32), splat(0x1p-32));
    return to_second(factor) / to_second(x * factor);
}

/* X(exponent, formula). Each exponent passes `may_be_simple`. */
#define SIMPLE_POWERS(X) \
    X(2, to_second) \
    X(0.5, to_half) \
    X(3, to_third) \
    X(-1, to_minus_first) \
    X(-0.5, to_minus_half) \
    X(-2, to_minus_second) \
    X(1.5, to_three_halves) \
    X(4, to_fourth) \
    X(1, to_first) \
    X(0, to_zeroth)

SD_INLINE vtest may_be_simple(vec y) { return has_none_of((vmask)y, FRACTION_MASK >> 1); }

SD_INLINE vpair precise_log(vsplit x) {
    log_argument a = reduce_by_table(x);
    vpair linear = ordered_sum(a.base.high, a.r);
    vec half = a.r * (elem)-0.5, high = vfma(half, a.r, linear.high);
    vec lost = fused(half, a.r, linear.high - high) + (linear.low + a.base.low);
    return (vpair){high, vfma(a.r * a.r * a.r, polynomial(a.r, LOG_PRECISE_TERMS), lost)};
}

/* exp(y * log_x), where `rough` is that product and below EXP_LIMIT. With the table's errors only
 * the last rounding counts, so a moderate power that the dtype can hold comes out exact. */
SD_INLINE vec exp_of_product(vec y, vpair log_x, vec rough, bool in_range) {
    vec rounded = vfma(rough, splat(LOG2_E_1), splat(SIXTEENTHS)), n = rounded - SIXTEENTHS;
    vec r = fused(y, log_x.low, fused(y, log_x.high, n * -LN2_1));
    r = vfma(n, splat(-LN2_2), r);
    vec power = look_up(EXP_TABLE, (vunsigned)rounded);
    vec growth = vfma(r * r, polynomial(r, EXP_SIXTEENTH_TERMS),
                      r + look_up(EXP_TABLE_ERRORS, (vunsigned)rounded));
    return scale_by_floor(vfma(power, growth, power), rounded, in_range,
                          is_not_less(rough, splat(-EXP_LIMIT)));
}

SD_INLINE vec with_simple_powers(vec x, vec y, vec found) {
#define X(exponent, formula) \
    if (any_lane(is_equal(y, splat(exponent)))) \
        found = pick(is_equal(y, splat(exponent)), formula(x), found);
    SIMPLE_POWERS(X)
#undef X
    return found;
}

SD_INLINE vtest is_fraction(vec y) { return is_unequal(vrint(y), y); }

SD_OUT_OF_LINE vec pow_of_anything(vec x, vec y) {
    vec size = vabs(x);
    vpair log_x = precise_log(split_any_exponent(size, LOG_TABLE_FROM));
    vec rough = y * with_log_limits(size, log_x.high + log_x.low);
    vec found = pick(is_less(rough, splat(EXP_LIMIT)), exp_of_product(y, log_x, rough, false),
                     rough * INFINITE);

    vtest is_odd = is_equal(vrint(y), y) & is_fraction(y * (elem)0.5);
    vtest has_no_root = is_less(x, splat(0)) & is_less(size, splat(INFINITE)) & is_fraction(y);
    vtest is_one =
        is_equal(x, splat(1)) | (is_equal(size, splat(1)) & is_equal(vabs(y), splat(INFINITE)));
    found = pick(is_one, splat(1),
                 pick(has_no_root, splat(NAN), pick(is_odd, flip_sign(found, x), found)));
    return any_lane(may_be_simple(y)) ? with_simple_powers(x, y, found) : found;
}

/* Worst error: 1.88 ULP in float32, 1.87 in float64. */
SD_INLINE vec vpow(vec x, vec y) {
    if (SD_UNLIKELY(any_lane(is_irregular(x) | may_be_simple(y)))) return pow_of_anything(x, y);
    vpair log_x = precise_log(split_exponent(x, LOG_TABLE_FROM));
    vec rough = y * (log_x.high + log_x.low);
    if (SD_UNLIKELY(any_lane(is_not_less(vabs(rough), splat(EXP_NORMAL)))))
        return pow_of_anything(x, y);
    return exp_of_product(y, log_x, rough, true);
}
