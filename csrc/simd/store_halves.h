/* Storing vectors of float32 as 16-bit floats. */
#pragma once

#include "simd/folding.h"

/* LANES32 elements, rounded as narrow_to_bfloat16 does, except that a NaN loses its payload. */
SD_INLINE void store_rounded_to_bfloat16(void *to, vfloat32 value) {
    const vuint32 bits = (vuint32)value, sum = bits + 0x7fff + (bits >> 16 & 1);
    const vuint32 rounded = (vuint32)vunless_nan((vfloat32)sum, value, value);
#if defined(ISA_AVX512)
    vuint16 uppers;
    EACH_LANE (uppers) uppers[i] = (uint16_t)(2 * i + 1);
    const __m512i packed = _mm512_permutexvar_epi16((__m512i)uppers, (__m512i)rounded);
    _mm256_storeu_si256(to, _mm512_castsi512_si256(packed));
#elif defined(ISA_AVX2)
    const __m256i uppers = _mm256_set1_epi64x(0x0f0e0b0a07060302);
    const __m256i packed =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)rounded, uppers), 8);
    _mm_storeu_si128(to, _mm256_castsi256_si128(packed));
#else
    EACH_LANE (rounded) ((sd_uint16 *)to)[i] = (uint16_t)(rounded[i] >> 16);
#endif
}

SD_INLINE void store_halves(void *to, vfloat32 value, int dtype) {
    if (dtype == SD_float16) store_float16(to, value);
    else store_rounded_to_bfloat16(to, value);
}
