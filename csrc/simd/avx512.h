/* The operations of generic.h with AVX-512 F, BW, DQ and VL. */
#pragma once

#include <immintrin.h>

#define HAS_FMA 1

SD_INLINE vfloat32 fma32(vfloat32 a, vfloat32 b, vfloat32 c) { return _mm512_fmadd_ps(a, b, c); }
SD_INLINE vfloat64 fma64(vfloat64 a, vfloat64 b, vfloat64 c) { return _mm512_fmadd_pd(a, b, c); }
SD_INLINE vfloat32 sqrt32(vfloat32 a) { return _mm512_sqrt_ps(a); }
SD_INLINE vfloat64 sqrt64(vfloat64 a) { return _mm512_sqrt_pd(a); }
SD_INLINE vfloat32 rint32(vfloat32 a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT); }
SD_INLINE vfloat64 rint64(vfloat64 a) { return _mm512_roundscale_pd(a, _MM_FROUND_TO_NEAREST_INT); }
SD_INLINE vfloat32 floor32(vfloat32 a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_NEG_INF); }
SD_INLINE vfloat64 floor64(vfloat64 a) { return _mm512_roundscale_pd(a, _MM_FROUND_TO_NEG_INF); }
SD_INLINE vfloat32 ceil32(vfloat32 a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_POS_INF); }
SD_INLINE vfloat64 ceil64(vfloat64 a) { return _mm512_roundscale_pd(a, _MM_FROUND_TO_POS_INF); }
SD_INLINE vfloat32 trunc32(vfloat32 a) { return _mm512_roundscale_ps(a, _MM_FROUND_TO_ZERO); }
SD_INLINE vfloat64 trunc64(vfloat64 a) { return _mm512_roundscale_pd(a, _MM_FROUND_TO_ZERO); }
SD_INLINE vfloat32 greater_of32(vfloat32 a, vfloat32 b) { return _mm512_max_ps(a, b); }
SD_INLINE vfloat64 greater_of64(vfloat64 a, vfloat64 b) { return _mm512_max_pd(a, b); }
SD_INLINE vfloat32 lesser_of32(vfloat32 a, vfloat32 b) { return _mm512_min_ps(a, b); }
SD_INLINE vfloat64 lesser_of64(vfloat64 a, vfloat64 b) { return _mm512_min_pd(a, b); }

SD_INLINE int first_set_byte(vbits mask) {
    uint64_t set = _mm512_movepi8_mask((__m512i)mask);
    return set ? __builtin_ctzll(set) : VEC_BYTES;
}

SD_INLINE vbits upper_half(vbits value, int n) {
    __m512i v = (__m512i)value;
    if (n == 32) return (vbits)_mm512_castsi256_si512(_mm512_extracti64x4_epi64(v, 1));
    if (n == 16) return (vbits)_mm512_castsi128_si512(_mm512_extracti32x4_epi32(v, 1));
    if (n == 8) return (vbits)_mm512_unpackhi_epi64(v, v);
    return value >> 8 * n;
}

SD_INLINE vbits load_first(const void *from, int64_t bytes, int item, vbits fill) {
    (void)item;
    uint64_t wanted = bytes < VEC_BYTES ? (UINT64_C(1) << bytes) - 1 : UINT64_MAX;
    return (vbits)_mm512_mask_loadu_epi8((__m512i)fill, wanted, from);
}

SD_INLINE vfloat32 load_float16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

SD_INLINE void store_float16(void *to, vfloat32 value) {
    _mm256_storeu_si256(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

SD_INLINE void stream_bits(void *to, vbits value) { _mm512_stream_si512(to, (__m512i)value); }
SD_INLINE void stream_fence(void) { _mm_sfence(); }
