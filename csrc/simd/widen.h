/* Loading float32, float16 and bfloat16 elements as vectors of float32. */
#pragma once

#include "simd/vec.h"

/* `count` elements, repeated to fill a vector. It is a constant: 4, 8 or 16, up to LANES32. */
SD_INLINE vfloat32 load_repeated(const char *from, int dtype, int count) {
#if defined(ISA_AVX512) || defined(ISA_AVX2)
    /* Broadcasts come from the load ports, so only the widening takes time from arithmetic. */
    const __m128i *const quad = (const __m128i *)from;
    if (dtype == SD_float32 && count == LANES32) return (vfloat32)load_bits(from);
    if (dtype == SD_float16 && count == LANES32) return load_float16(from);
    /* Bytes for a shuffle that puts element i above 16 zeros in lane i. */
    vuint32 order;
    EACH_LANE (order) order[i] = 0x01008080 + 0x02020000 * (uint32_t)(i % (size_t)count);
#endif
#if defined(ISA_AVX512)
    if (dtype == SD_float32)
        return count == 8 ? _mm512_broadcast_f32x8(_mm256_loadu_ps((const float *)from))
                          : _mm512_broadcast_f32x4(_mm_loadu_ps((const float *)from));
    if (dtype == SD_float16)
        return _mm512_cvtph_ps(count == 8 ? _mm256_broadcastsi128_si256(_mm_loadu_si128(quad))
                                          : _mm256_set1_epi64x(*(const sd_int64 *)from));
    if (count == 16)
        return (vfloat32)((vuint32)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from))
                          << 16);
    const __m512i halves = count == 8 ? _mm512_broadcast_i32x4(_mm_loadu_si128(quad))
                                      : _mm512_set1_epi64(*(const sd_int64 *)from);
    return (vfloat32)_mm512_shuffle_epi8(halves, (__m512i)order);
#elif defined(ISA_AVX2)
    if (dtype == SD_float32) return (vfloat32)_mm256_broadcastsi128_si256(_mm_loadu_si128(quad));
    if (dtype == SD_float16) return _mm256_cvtph_ps(_mm_set1_epi64x(*(const sd_int64 *)from));
    const __m256i halves = count == 8 ? _mm256_broadcastsi128_si256(_mm_loadu_si128(quad))
                                      : _mm256_set1_epi64x(*(const sd_int64 *)from);
    return (vfloat32)_mm256_shuffle_epi8(halves, (__m256i)order);
#else
    typedef uint16_t halves __attribute__((vector_size(VEC_BYTES / 2), aligned(1), may_alias));
    if (count == LANES32 && dtype == SD_float32) return (vfloat32)load_bits(from);
    if (count == LANES32 && dtype == SD_float16) return load_float16(from);
    if (count == LANES32)
        return (vfloat32)(__builtin_convertvector(*(const halves *)from, vuint32) << 16);
    vfloat32 wide = {0};
    EACH_LANE (wide) {
        const size_t at = i % (size_t)count;
        wide[i] = dtype == SD_float32   ? ((const sd_float32 *)from)[at]
                  : dtype == SD_float16 ? widen_float16(((const sd_uint16 *)from)[at])
                                        : widen_bfloat16(((const sd_uint16 *)from)[at]);
    }
    return wide;
#endif
}

SD_INLINE vfloat32 load_as_float32(const char *from, int dtype) {
    return load_repeated(from, dtype, LANES32);
}
