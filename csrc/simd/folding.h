/* What scans and reductions need beyond vec.h: widening, NaN tests and spreading one lane. */
#pragma once

#include "simd/unroll.h"
#include "simd/vec.h"

/* LANES64 elements of float32. */
SD_INLINE vfloat64 load_widened(const void *from) {
#if defined(ISA_AVX512)
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(ISA_AVX2)
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    vfloat64 wide = {0};
    EACH_LANE (wide) wide[i] = ((const sd_float32 *)from)[i];
    return wide;
#endif
}

SD_INLINE void store_narrowed(void *to, vfloat64 value) {
#if defined(ISA_AVX512)
    _mm256_storeu_ps(to, _mm512_cvtpd_ps(value));
#elif defined(ISA_AVX2)
    _mm_storeu_ps(to, _mm256_cvtpd_ps(value));
#else
    EACH_LANE (value) ((sd_float32 *)to)[i] = (float)value[i];
#endif
}

/* `value`, with a NaN of all set bits wherever `a` or `b` is NaN. */
#define vunless_nan(value, a, b) SD_BY_WIDTH(unless_nan, a)(value, a, b)

SD_INLINE vfloat32 unless_nan32(vfloat32 value, vfloat32 a, vfloat32 b) {
#if defined(ISA_AVX512)
    return _mm512_mask_mov_ps((vfloat32) ~(vbits){0}, _mm512_cmp_ps_mask(a, b, _CMP_ORD_Q), value);
#elif defined(ISA_AVX2)
    return _mm256_or_ps(value, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
#else
    return (vfloat32)((vint32)value | (a != a) | (b != b));
#endif
}

SD_INLINE vfloat64 unless_nan64(vfloat64 value, vfloat64 a, vfloat64 b) {
#if defined(ISA_AVX512)
    return _mm512_mask_mov_pd((vfloat64) ~(vbits){0}, _mm512_cmp_pd_mask(a, b, _CMP_ORD_Q), value);
#elif defined(ISA_AVX2)
    return _mm256_or_pd(value, _mm256_cmp_pd(a, b, _CMP_UNORD_Q));
#else
    return (vfloat64)((vint64)value | (a != a) | (b != b));
#endif
}

/* Fills each run of `span` lanes with its own lane number `which`. Both are constants. */
SD_INLINE vbits spread_lane(vbits value, int span, int which) {
    vbits source = {0};
    EACH (i, LANES64) source[i] = (uint64_t)(i / span * span + which);
#ifdef __clang__
    EACH (i, LANES64) source[i] = value[source[i]];
    return source;
#else
    return __builtin_shuffle(value, source);
#endif
}
