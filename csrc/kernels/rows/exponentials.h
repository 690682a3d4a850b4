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
 * a 1, a small rest would be rounded away. If the sweep writes, the terms go to OUT. */
void sd_sum_powers(const panel *p);

/* Multiplies OUT by FACTOR. */
void sd_scale_powers(const panel *p);

/* exp(x) for x <= 0. */
SD_INLINE vec exp_of_gap(vec x) { return SCALING_IS_SLOW ? vexp(x) : natural_exp(x, false); }

/* The whole sum less 1, from those parts. */
SD_INLINE vec rest_of_powers(const tile *t, int64_t r) {
    return load(&t->sum[0][r]) + (load(&t->sum[1][r]) - 1);
}
