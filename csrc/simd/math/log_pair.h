/* Logarithms with extra bits, and the functions that need them: x = 2^n m, and m = (1 + r) /
 * inverse with `inverse` from a table. */
#pragma once

#include "simd/math/exp.h"
#include "simd/math/log.h"

/* log x = base.high + base.low + log(1 + r), where base.high and r are exact. */
typedef struct {
    vpair base;
    vec r;
} log_argument;

SD_INLINE log_argument reduce_by_table(vsplit x) {
    return (log_argument){{vfma(x.n, splat(LN2_1), look_up(LOG_TABLE_1, x.sixteenth)),
                           vfma(x.n, splat(LN2_2), look_up(LOG_TABLE_2, x.sixteenth))},
                          fused(x.m, look_up(LOG_INVERSES, x.sixteenth), splat(-1))};
}

/* log(2^doublings * x), for a pair whose high part is regular. It is good to about four bits
 * more than the dtype has. */
SD_INLINE vpair log_of_pair(vpair x, vec doublings) {
    vsplit split = split_exponent(x.high, LOG_TABLE_FROM);
    /* The low part adds low / high, and the table all but has that divisor's inverse. */
    vec twice_inverse = power_of_two((ROUNDER + EXPONENT_BIAS + 1) - split.n) *
                        look_up(LOG_INVERSES, split.sixteenth);
    split.n += doublings;
    log_argument a = reduce_by_table(split);
    vpair sum = ordered_sum(a.base.high, a.r);
    sum.low += vfma(a.r * a.r, polynomial(a.r, LOG_TERMS), a.base.low);
    sum.low = vfma(x.low, twice_inverse * vfma(a.r, splat(-0.5), splat(0.5)), sum.low);
    return sum;
}

/* Worst error: 0.88 ULP in float32, 0.88 in float64. */
SD_INLINE vec vlog1p(vec x) {
    vpair sum = ordered_sum(at_least(x, 1), at_most(x, 1)), parts = log_of_pair(sum, splat(-0.0));
    vec found = vcopysign(parts.high + parts.low, x);
    return SD_UNLIKELY(any_lane(is_irregular(sum.high))) ? with_log_limits(sum.high, found) : found;
}

/* log(1 + x) for x in [0, 1], keeping the extra bits also where 1 + x has no room for them. */
SD_INLINE vpair log1p_of_pair(vpair x) {
    vpair sum = ordered_sum(splat(1), x.high);
    sum.low += x.low;
    vec series = vfma(x.high, splat(1.0 / 3), splat(-0.5)) * x.high;
    return pick_pair(is_less(x.high, splat(BY_PRECISION(0x1p-10, 0x1p-20))),
                     (vpair){x.high, vfma(series, x.high, x.low)}, log_of_pair(sum, splat(-0.0)));
}

/* Worst error: 0.81 ULP in float32, 0.79 in float64,
 * in units of the larger operand where the result is nearer to zero than that. */
SD_INLINE vec vlogaddexp(vec a, vec b) {
    vec larger = vgreater_of(a, b);
    vpair gap = exact_sum(vlesser_of(b, a), -larger);
    vtest counts = is_less(splat(-EXP_LIMIT), gap.high);
    exp_argument reduced = reduce_by_ln2(pick(counts, gap.high, splat(0)));
    reduced.r += gap.low, reduced.exact_r.low += gap.low;
    vpair ratio = exp_as_pair(reduced);
    ratio = ordered_sum(ratio.high, ratio.low);
    vpair excess =
        log1p_of_pair((vpair){scale(ratio.high, reduced.n), scale(ratio.low, reduced.n)});
    vpair sum = exact_sum(larger, excess.high);
    vec found = pick(counts, sum.high + (sum.low + excess.low), larger + 0);
    return pick(is_unequal(a, a), a, found);
}
