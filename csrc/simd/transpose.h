/* Transposing small blocks in registers. */
#pragma once

#include "simd/vec.h"

#define SD_QUAD __attribute__((vector_size(16)))
typedef uint8_t quad8 SD_QUAD;
typedef uint16_t quad16 SD_QUAD;
typedef uint32_t quad32 SD_QUAD;
typedef uint64_t quad64 SD_QUAD;

#ifdef __clang__
#define SHUFFLE(type, a, b, ...) (quad8) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) (quad8) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

/* Elements of `item` bytes from the low halves of a and b, in turn. */
SD_INLINE quad8 zip_low(quad8 a, quad8 b, int item) {
    if (item == 1)
        return SHUFFLE(quad8, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    if (item == 2) return SHUFFLE(quad16, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    return item == 4 ? SHUFFLE(quad32, a, b, 0, 4, 1, 5) : SHUFFLE(quad64, a, b, 0, 2);
}

SD_INLINE quad8 zip_high(quad8 a, quad8 b, int item) {
    if (item == 1)
        return SHUFFLE(quad8, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    if (item == 2) return SHUFFLE(quad16, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
    return item == 4 ? SHUFFLE(quad32, a, b, 2, 6, 3, 7) : SHUFFLE(quad64, a, b, 1, 3);
}

/* Transposes n rows of n elements, where n = 16 / item. Each round is a perfect shuffle. */
SD_INLINE void transpose_square(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                int item) {
    const int n = 16 / item;
    quad8 rows[16], next[16];
#pragma GCC unroll 16
    for (int i = 0; i < n; i++) memcpy(&rows[i], from + i * from_stride, 16);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(n); round++) {
#pragma GCC unroll 8
        for (int i = 0; i < n / 2; i++) {
            next[2 * i] = zip_low(rows[i], rows[i + n / 2], item);
            next[2 * i + 1] = zip_high(rows[i], rows[i + n / 2], item);
        }
#pragma GCC unroll 16
        for (int i = 0; i < n; i++) rows[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < n; i++) memcpy(to + i * to_stride, &rows[i], 16);
}

/* Transposes 2n rows of n elements into n rows of 2n. */
SD_INLINE void transpose_two_squares(char *to, int64_t to_stride, const char *from,
                                     int64_t from_stride, int item) {
    const int n = 16 / item;
#if defined(ISA_AVX2) || defined(ISA_AVX512)
    if (item >= 4) {
        __m256 rows[4];
        for (int i = 0; i < n; i++) {
            __m128 low = _mm_loadu_ps((const float *)(from + i * from_stride));
            __m128 high = _mm_loadu_ps((const float *)(from + (i + n) * from_stride));
            rows[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
        }
        if (item == 8) {
            __m256d a = (__m256d)rows[0], b = (__m256d)rows[1];
            _mm256_storeu_pd((double *)to, _mm256_unpacklo_pd(a, b));
            _mm256_storeu_pd((double *)(to + to_stride), _mm256_unpackhi_pd(a, b));
            return;
        }
        __m256 a = _mm256_unpacklo_ps(rows[0], rows[2]), b = _mm256_unpackhi_ps(rows[0], rows[2]);
        __m256 c = _mm256_unpacklo_ps(rows[1], rows[3]), d = _mm256_unpackhi_ps(rows[1], rows[3]);
        _mm256_storeu_ps((float *)to, _mm256_unpacklo_ps(a, c));
        _mm256_storeu_ps((float *)(to + to_stride), _mm256_unpackhi_ps(a, c));
        _mm256_storeu_ps((float *)(to + 2 * to_stride), _mm256_unpacklo_ps(b, d));
        _mm256_storeu_ps((float *)(to + 3 * to_stride), _mm256_unpackhi_ps(b, d));
        return;
    }
#endif
    transpose_square(to, to_stride, from, from_stride, item);
    transpose_square(to + 16, to_stride, from + n * from_stride, from_stride, item);
}
