/* Interleaving lanes and parting them again, for the dtype that a file is being built for. */
#pragma once

#include "simd/element.h"
#include "simd/unroll.h"

/* Lane i takes number `first + i / spread * step + i % spread * LANES` of `a` followed by `b`. */
SD_INLINE vec pick_evenly(vec a, vec b, int first, int step, int spread) {
    vmask numbers = {0};
    EACH (i, LANES) numbers[i] = first + i / spread * step + i % spread * LANES;
#ifdef __clang__
    vec picked = {0};
    EACH (i, LANES) picked[i] = numbers[i] < LANES ? a[numbers[i]] : b[numbers[i] - LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, numbers);
#endif
}

SD_INLINE vec even_lanes(vec a, vec b) { return pick_evenly(a, b, 0, 2, 1); }
SD_INLINE vec interleave_low(vec a, vec b) { return pick_evenly(a, b, 0, 1, 2); }
SD_INLINE vec interleave_high(vec a, vec b) { return pick_evenly(a, b, LANES / 2, 1, 2); }

/* Half a vector from each address. Inserting from memory leaves the shuffle unit free. */
SD_INLINE vec load_two_halves(const char *low, const char *high) {
#if defined(ISA_AVX512)
    const __m512d first = _mm512_castpd256_pd512(_mm256_loadu_pd((const double *)low));
    return (vec)_mm512_insertf64x4(first, _mm256_loadu_pd((const double *)high), 1);
#elif defined(ISA_AVX2)
    const __m256d first = _mm256_castpd128_pd256(_mm_loadu_pd((const double *)low));
    return (vec)_mm256_insertf128_pd(first, _mm_loadu_pd((const double *)high), 1);
#else
    vec both;
    memcpy(&both, low, VEC_BYTES / 2);
    memcpy((char *)&both + VEC_BYTES / 2, high, VEC_BYTES / 2);
    return both;
#endif
}
