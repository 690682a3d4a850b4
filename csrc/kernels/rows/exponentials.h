/* The sweeps that softmax and cross entropy share. */
#pragma once

#include "kernels/rows/visit.h"
#include "simd/math/exp.h"
#include "simd/math/log_pair.h"

#define sd_find_peaks SD_TYPED(sd_find_peaks)
#define sd_sum_powers SD_TYPED(sd_sum_powers)
#define sd_scale_powers SD_TYPED(sd_scale_powers)

enum { PEAK, FACTOR, FIRST_OWN_STAT };
enum { EXP_GRAIN = 4 << 10 };

/* Sets the stat PEAK to the largest of each row. A NaN may be missed, but then spoils the sums. */
void sd_find_peaks(tile *t);

/* Sums exp(x - PEAK) in two parts: 0 has the terms below 1, and 1 counts the others. Together with
 * a 1, a small rest would be rounded away. */
void sd_sum_powers(const panel *p);

/* Multiplies OUT by FACTOR. */
void sd_scale_powers(const panel *p);

SD_INLINE vec add_power_apart(const place *at, vec *sums) {
    vec gap = fetch(at, X) - stat(at, PEAK), power = vexp(gap);
    vtest is_peak = is_equal(gap, splat(0));
    sums[0] = pick(is_peak, sums[0], sums[0] + power);
    sums[1] = pick(is_peak, sums[1] + 1, sums[1]);
    return power;
}

/* The whole sum less 1, from those parts. */
SD_INLINE vec rest_of_powers(const tile *t, int64_t r) {
    return load(&t->sum[0][r]) + (load(&t->sum[1][r]) - 1);
}
