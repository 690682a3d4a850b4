/* Logarithms: x = 2^n m with m near 1, and a series for log m. */
#pragma once

#include "simd/math/pair.h"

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

/* `found`, or the logarithm of x where that is not finite. */
SD_INLINE vec with_log_limits(vec x, vec found) {
    found = pick(is_less(x, splat(INFINITE)), found, x);
    return pick(is_equal(x, splat(0)), splat(-INFINITE),
                pick(is_less(x, splat(0)), splat(NAN), found));
}

#define LOG_FROM ((elem)M_SQRT1_2)

/* log m - (m - 1) is factor * series. In float64 a polynomial in m - 1 would be too long, so it is
 * the series of 2 atanh((m - 1) / (m + 1)). */
typedef struct {
    vec linear, factor, series;
} log_terms;

SD_INLINE log_terms log_near_one(vec m) {
    vec r = m - 1;
    if (PART_BITS == 32) return (log_terms){r, r * r, polynomial(r, LOG_WIDE_TERMS)};
    vec ratio = r / (m + 1), square = ratio * ratio;
    return (log_terms){r, ratio, vfma(square, polynomial(square, LOG_WIDE_TERMS), -r)};
}

SD_INLINE vec natural_log(vsplit x) {
    log_terms t = log_near_one(x.m);
    if (PART_BITS == 32) /* ln 2 happens to lie very near a float32 */
        return fused(x.n, splat(M_LN2), vfma(t.factor, t.series, t.linear));
    return vfma(x.n, splat(LN2_1), t.linear + vfma(t.factor, t.series, x.n * LN2_2));
}

/* log(m) * (high + low) */
SD_INLINE vec log_times(vec m, elem high, elem low) {
    log_terms t = log_near_one(m);
    return fused(t.linear, splat(high), vfma(t.factor * high, t.series, t.linear * low));
}

SD_INLINE vec binary_log(vsplit x) { return x.n + log_times(x.m, LOG2_E_1, LOG2_E_2); }

SD_INLINE vec decimal_log(vsplit x) {
    vec rest = vfma(x.n, splat(LOG10_2_2), log_times(x.m, LOG10_E_1, LOG10_E_2));
    return fused(x.n, splat(LOG10_2_1), rest);
}

SD_INLINE vec logarithm(vec x, vec of_split(vsplit)) {
    if (SD_UNLIKELY(any_lane(is_irregular(x))))
        return with_log_limits(x, of_split(split_any_exponent(x, LOG_FROM)));
    return of_split(split_exponent(x, LOG_FROM));
}

/* Worst error: 1.20 ULP in float32, 0.85 in float64. */
SD_INLINE vec vlog(vec x) { return logarithm(x, natural_log); }

/* Worst error: 1.40 ULP in float32, 1.00 in float64. */
SD_INLINE vec vlog2(vec x) { return logarithm(x, binary_log); }

/* Worst error: 1.28 ULP in float32, 0.97 in float64. */
SD_INLINE vec vlog10(vec x) { return logarithm(x, decimal_log); }
