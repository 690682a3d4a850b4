/* Logarithms: x = 2^n m with m near 1, and m = (1 + r) / inverse with `inverse` from a table. */
#pragma once

#include "simd/math/exp.h"

typedef struct {
    vec n, m;
    vunsigned sixteenth; /* the low four bits tell where in its range m lies */
} vsplit;

/* A regular x as 2^n m, with m in [from, 2 * from). */
SD_INLINE vsplit split_exponent(vec x, elem from) {
    vmask above = (vmask)x - (vmask)splat(from);
    return (vsplit){exponent_field(above), (vec)((vmask)x - (above & ~FRACTION_MASK)),
                    (vunsigned)above >> (FRACTION_BITS - 4)};
}

/* The same for subnormal x too. */
SD_INLINE vsplit split_any_exponent(vec x, elem from) {
    vtest tiny = is_less(x, splat(SMALLEST_NORMAL));
    vsplit split = split_exponent(x * pick(tiny, splat(0x1p60), splat(1)), from);
    split.n = pick(tiny, split.n - 60, split.n);
    return split;
}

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

SD_INLINE vec log_tail(log_argument a) {
    return vfma(a.r * a.r, polynomial(a.r, LOG_TERMS), a.base.low);
}

/* Good to about five bits more than the dtype has. */
SD_INLINE vpair log_as_pair(vsplit x) {
    log_argument a = reduce_by_table(x);
    vpair sum = ordered_sum(a.base.high, a.r);
    return (vpair){sum.high, sum.low + log_tail(a)};
}

/* log(2^doublings * x), for a pair whose high part is regular. */
SD_INLINE vpair log_of_pair(vpair x, vec doublings) {
    vsplit split = split_exponent(x.high, LOG_TABLE_FROM);
    split.n += doublings;
    vpair sum = log_as_pair(split);
    return (vpair){sum.high, sum.low + x.low / x.high};
}

/* `found`, or the logarithm of x where that is not finite. */
SD_INLINE vec with_log_limits(vec x, vec found) {
    found = pick(is_less(x, splat(INFINITE)), found, x);
    return pick(is_equal(x, splat(0)), splat(-INFINITE),
                pick(is_less(x, splat(0)), splat(NAN), found));
}

SD_INLINE vec logarithm(vec x, elem from, vec of_split(vsplit)) {
    if (SD_UNLIKELY(any_lane(is_irregular(x))))
        return with_log_limits(x, of_split(split_any_exponent(x, from)));
    return of_split(split_exponent(x, from));
}

#if PART_BITS == 32 /* a longer polynomial is cheaper than the table */
#define NATURAL_LOG_FROM ((elem)M_SQRT1_2)
SD_INLINE vec natural_log(vsplit x) {
    vec r = x.m - 1, near = vfma(r * r, polynomial(r, LOG_WIDE_TERMS), r);
    return fused(x.n, splat(M_LN2), near);
}
#else
#define NATURAL_LOG_FROM LOG_TABLE_FROM
SD_INLINE vec natural_log(vsplit x) {
    log_argument a = reduce_by_table(x);
    return a.base.high + (a.r + log_tail(a));
}
#endif

/* With one rounding that counts, so that powers of the base give whole numbers. */
SD_INLINE vec log_times(vsplit x, elem high, elem low) {
    vpair natural = log_as_pair(x);
    return fused(natural.high, splat(high), vfma(natural.low, splat(high), natural.high * low));
}

SD_INLINE vec binary_log(vsplit x) { return log_times(x, LOG2_E_1, LOG2_E_2); }
SD_INLINE vec decimal_log(vsplit x) { return log_times(x, LOG10_E_1, LOG10_E_2); }

/* Worst error: 1.08 ULP in float32, 0.96 in float64. */
SD_INLINE vec vlog(vec x) { return logarithm(x, NATURAL_LOG_FROM, natural_log); }

/* Worst error: 0.51 ULP in float32, 0.51 in float64. */
SD_INLINE vec vlog2(vec x) { return logarithm(x, LOG_TABLE_FROM, binary_log); }

/* Worst error: 0.53 ULP in float32, 0.53 in float64. */
SD_INLINE vec vlog10(vec x) { return logarithm(x, LOG_TABLE_FROM, decimal_log); }

/* Worst error: 0.66 ULP in float32, 0.66 in float64. */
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

/* Worst error: 1.48 ULP in float32, 1.22 in float64,
 * in units of the larger operand where the result is nearer to zero than that. */
SD_INLINE vec vlogaddexp(vec a, vec b) {
    vec larger = vgreater_of(a, b);
    vpair gap = exact_sum(vlesser_of(b, a), -larger);
    exp_argument reduced = reduce_by_ln2(at_least(gap.high, -EXP_LIMIT));
    reduced.r += gap.low, reduced.exact_r.low += gap.low;
    vpair ratio = exp_as_pair(reduced);
    ratio = ordered_sum(ratio.high, ratio.low);
    vpair excess =
        log1p_of_pair((vpair){scale(ratio.high, reduced.n), scale(ratio.low, reduced.n)});
    vec found =
        pick(is_less(splat(-EXP_LIMIT), gap.high), (larger + excess.high) + excess.low, larger + 0);
    return pick(is_unequal(a, a), a, found);
}
