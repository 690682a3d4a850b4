/* The operations of generic.h with AVX2, FMA and F16C. */
#pragma once

#include <immintrin.h>

#define HAS_FMA 1

SD_INLINE vfloat32 fma32(vfloat32 a, vfloat32 b, vfloat32 c) { return _mm256_fmadd_ps(a, b, c); }
SD_INLINE vfloat64 fma64(vfloat64 a, vfloat64 b, vfloat64 c) { return _mm256_fmadd_pd(a, b, c); }
SD_INLINE vfloat32 sqrt32(vfloat32 a) { return _mm256_sqrt_ps(a); }
SD_INLINE vfloat64 sqrt64(vfloat64 a) { return _mm256_sqrt_pd(a); }
SD_INLINE vfloat32 rint32(vfloat32 a) { return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT); }
SD_INLINE vfloat64 rint64(vfloat64 a) { return _mm256_round_pd(a, _MM_FROUND_TO_NEAREST_INT); }
SD_INLINE vfloat32 floor32(vfloat32 a) { return _mm256_round_ps(a, _MM_FROUND_TO_NEG_INF); }
SD_INLINE vfloat64 floor64(vfloat64 a) { return _mm256_round_pd(a, _MM_FROUND_TO_NEG_INF); }
SD_INLINE vfloat32 ceil32(vfloat32 a) { return _mm256_round_ps(a, _MM_FROUND_TO_POS_INF); }
SD_INLINE vfloat64 ceil64(vfloat64 a) { return _mm256_round_pd(a, _MM_FROUND_TO_POS_INF); }
SD_INLINE vfloat32 trunc32(vfloat32 a) { return _mm256_round_ps(a, _MM_FROUND_TO_ZERO); }
SD_INLINE vfloat64 trunc64(vfloat64 a) { return _mm256_round_pd(a, _MM_FROUND_TO_ZERO); }
SD_INLINE vfloat32 greater_of32(vfloat32 a, vfloat32 b) { return _mm256_max_ps(a, b); }
SD_INLINE vfloat64 greater_of64(vfloat64 a, vfloat64 b) { return _mm256_max_pd(a, b); }
SD_INLINE vfloat32 lesser_of32(vfloat32 a, vfloat32 b) { return _mm256_min_ps(a, b); }
SD_INLINE vfloat64 lesser_of64(vfloat64 a, vfloat64 b) { return _mm256_min_pd(a, b); }

SD_INLINE int first_set_byte(vbits mask) {
    unsigned set = (unsigned)_mm256_movemask_epi8((__m256i)mask);
    return set ? __builtin_ctz(set) : VEC_BYTES;
}

SD_INLINE vbits upper_half(vbits value, int n) {
    if (n == 16) return (vbits)_mm256_castsi128_si256(_mm256_extracti128_si256((__m256i)value, 1));
    if (n == 8) return (vbits)_mm256_unpackhi_epi64((__m256i)value, (__m256i)value);
    return value >> 8 * n;
}

SD_INLINE vbits load_first(const void *from, int64_t bytes, int item, vbits fill) {
    if (item < 4) return load_first_by_copy(from, bytes, fill);
    vint32 wanted = (vint32){0, 4, 8, 12, 16, 20, 24, 28} < (int32_t)bytes;
    return (vbits)_mm256_maskload_ps(from, (__m256i)wanted) | (fill & ~(vbits)wanted);
}

SD_INLINE vfloat32 load_float16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }

SD_INLINE void store_float16(void *to, vfloat32 value) {
    _mm_storeu_si128(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

SD_INLINE void stream_bits(void *to, vbits value) { _mm256_stream_si256(to, (__m256i)value); }
SD_INLINE void stream_fence(void) { _mm_sfence(); }
