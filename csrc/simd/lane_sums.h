/* Sums across the lanes of vectors, for the dtype of simd/element.h. */
#pragma once

#include "simd/element.h"
#include "simd/lanes.h"
#include "simd/unroll.h"

/* Adds up the lanes of each of `count` vectors, a power of two up to LANES. The sum of vector i
 * lands in lane i * LANES / count. */
SD_INLINE vec add_lanes(vec *sums, int count) {
    EACH (round, __builtin_ctz(LANES)) {
        const int bytes = VEC_BYTES / 2 >> round, half = count / 2;
        count = half ? half : 1;
        EACH (i, count) {
            vbits low = (vbits)sums[i], high = (vbits)sums[i + half];
            exchange_lanes(&low, &high, bytes);
            sums[i] = (vec)low + (vec)high;
        }
    }
    return sums[0];
}
