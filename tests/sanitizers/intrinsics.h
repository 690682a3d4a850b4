/* Included before every file of a sanitized build. GCC does not instrument masked and streaming
 * accesses, and the masked ones are the tails of loops, where overruns are likeliest. */
#if defined(__AVX2__) && !defined(SANITIZED_INTRINSICS)
#define SANITIZED_INTRINSICS

#include <immintrin.h>
#include <stdint.h>

#ifdef __SANITIZE_THREAD__
#define REPORT_READ __tsan_read_range
#define REPORT_WRITE __tsan_write_range
#else
#define REPORT_READ __asan_loadN
#define REPORT_WRITE __asan_storeN
#endif
void REPORT_READ(void *start, long bytes), REPORT_WRITE(void *start, long bytes);

/* Tells the sanitizer of each run of lanes that the mask selects. */
static inline void *report_lanes(void (*report)(void *, long), const void *start, uint64_t mask,
                                 long lane_bytes) {
    while (mask) {
        uint64_t run = mask & ~(mask + (mask & -mask));
        report((char *)start + __builtin_ctzll(run) * lane_bytes,
               __builtin_popcountll(run) * lane_bytes);
        mask ^= run;
    }
    return (void *)start;
}

#define LANES_READ(from, mask, bytes) report_lanes(REPORT_READ, from, mask, bytes)
#define LANES_WRITTEN(to, mask, bytes) report_lanes(REPORT_WRITE, to, mask, bytes)

#define _mm256_maskload_ps(from, m) \
    _mm256_maskload_ps(LANES_READ(from, _mm256_movemask_ps((__m256)(m)), 4), m)
#define _mm512_mask_loadu_epi8(fill, m, from) _mm512_mask_loadu_epi8(fill, m, LANES_READ(from, m, 1))
#define _mm_mask_storeu_epi32(to, m, v) _mm_mask_storeu_epi32(LANES_WRITTEN(to, (m) & 15, 4), m, v)
#define _mm256_mask_storeu_epi32(to, m, v) _mm256_mask_storeu_epi32(LANES_WRITTEN(to, m, 4), m, v)
#define _mm512_mask_storeu_epi8(to, m, v) _mm512_mask_storeu_epi8(LANES_WRITTEN(to, m, 1), m, v)
#define _mm512_mask_storeu_epi16(to, m, v) _mm512_mask_storeu_epi16(LANES_WRITTEN(to, m, 2), m, v)
#define _mm512_mask_storeu_epi32(to, m, v) _mm512_mask_storeu_epi32(LANES_WRITTEN(to, m, 4), m, v)
#define _mm512_mask_storeu_epi64(to, m, v) _mm512_mask_storeu_epi64(LANES_WRITTEN(to, m, 8), m, v)
#define _mm256_stream_si256(to, v) _mm256_stream_si256(LANES_WRITTEN(to, 1, 32), v)
#define _mm512_stream_si512(to, v) _mm512_stream_si512(LANES_WRITTEN(to, 1, 64), v)

#endif
