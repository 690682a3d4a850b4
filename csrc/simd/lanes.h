/* Moving lanes: between two vectors, and from part of a vector to memory. */
#pragma once

#include "simd/vec.h"

/* Takes a and b as pairs of groups of `bytes` bytes, a constant power of two from 4 up, and swaps
 * the second group of each of a's pairs with the first of b's. One round for each size transposes
 * a square, and adding the two results halves two sums at once. */
SD_INLINE void exchange_lanes(vbits *a, vbits *b, int bytes) {
#if defined(ISA_AVX512)
    __m512i x = (__m512i)*a, y = (__m512i)*b;
    if (bytes == 32) {
        *a = (vbits)_mm512_shuffle_i64x2(x, y, 0x44);
        *b = (vbits)_mm512_shuffle_i64x2(x, y, 0xee);
    } else if (bytes == 16) {
        *a = (vbits)_mm512_mask_shuffle_i64x2(x, 0xcc, y, y, 0x80);
        *b = (vbits)_mm512_mask_shuffle_i64x2(y, 0x33, x, x, 0x31);
    } else if (bytes == 8) {
        *a = (vbits)_mm512_unpacklo_epi64(x, y);
        *b = (vbits)_mm512_unpackhi_epi64(x, y);
    } else {
        *a = (vbits)_mm512_mask_moveldup_ps((__m512)x, 0xaaaa, (__m512)y);
        *b = (vbits)_mm512_mask_movehdup_ps((__m512)y, 0x5555, (__m512)x);
    }
#elif defined(ISA_AVX2)
    __m256i x = (__m256i)*a, y = (__m256i)*b;
    if (bytes == 16) {
        *a = (vbits)_mm256_permute2x128_si256(x, y, 0x20);
        *b = (vbits)_mm256_permute2x128_si256(x, y, 0x31);
    } else if (bytes == 8) {
        *a = (vbits)_mm256_unpacklo_epi64(x, y);
        *b = (vbits)_mm256_unpackhi_epi64(x, y);
    } else {
        *a = (vbits)_mm256_blend_epi32(x, _mm256_slli_epi64(y, 32), 0xaa);
        *b = (vbits)_mm256_blend_epi32(y, _mm256_srli_epi64(x, 32), 0x55);
    }
#else
    const size_t group = (size_t)bytes / 4;
    vuint32 x = (vuint32)*a, y = (vuint32)*b, firsts = x, seconds = y;
    EACH_LANE (x) {
        firsts[i] = i & group ? y[i ^ group] : x[i];
        seconds[i] = i & group ? y[i] : x[i ^ group];
    }
    *a = (vbits)firsts, *b = (vbits)seconds;
#endif
}

/* Stores the first `bytes` bytes, a multiple of 4 up to VEC_BYTES, and touches nothing beyond.
 * `often_few` is a hint that a narrower store is worth a branch: a wide one is slow if it spans
 * two cache lines, even with all of one masked out. */
SD_INLINE void store_first_words(char *to, vbits value, int64_t bytes, bool often_few) {
#if defined(ISA_AVX512)
    const __mmask16 wanted = (__mmask16)((1u << (bytes >> 2)) - 1);
    /* The empty statements keep GCC from fusing the narrowing and the store into a masked
     * vextract, which faults on an unmapped page even where the mask is clear. */
    if (often_few && bytes <= 16) {
        __m128i narrow = _mm512_castsi512_si128((__m512i)value);
        __asm__("" : "+v"(narrow));
        _mm_mask_storeu_epi32(to, (__mmask8)wanted, narrow);
    } else if (often_few && bytes <= 32) {
        __m256i narrow = _mm512_castsi512_si256((__m512i)value);
        __asm__("" : "+v"(narrow));
        _mm256_mask_storeu_epi32(to, (__mmask8)wanted, narrow);
    } else {
        _mm512_mask_storeu_epi32(to, wanted, (__m512i)value);
    }
#else /* AVX2's masked stores are microcoded on AMD's CPUs */
    (void)often_few;
    if (bytes == VEC_BYTES) {
        store_bits(to, value);
        return;
    }
#pragma GCC unroll 4
    for (int piece = VEC_BYTES / 2; piece >= 4; piece /= 2)
        if (bytes & piece) {
            memcpy(to, &value, (size_t)piece);
            to += piece;
            value = upper_half(value, piece);
        }
#endif
}
