/* Booleans as bits, and packing the elements that bits select. */
#pragma once

#include "simd/vec.h"

enum { WORD_BITS = 64 };

/* Bit i tells whether byte i of the 64 at `from` is nonzero. */
SD_INLINE uint64_t nonzero_bits(const void *from) {
#if defined(ISA_AVX512)
    __m512i bytes = (__m512i)load_bits(from);
    return _mm512_test_epi8_mask(bytes, bytes);
#elif defined(ISA_AVX2)
    uint32_t low = (uint32_t)_mm256_movemask_epi8((__m256i)((vint8)load_bits(from) == 0));
    uint32_t high =
        (uint32_t)_mm256_movemask_epi8((__m256i)((vint8)load_bits((const char *)from + 32) == 0));
    return ~((uint64_t)high << 32 | low);
#else
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t bits = 0;
    for (int i = 0; i < 8; i++) {
        uint64_t word = ((const sd_uint64 *)from)[i];
        uint64_t tops = (((word & low_bits) + low_bits) | word) & ~low_bits;
        bits |= (tops * 0x0002040810204081 >> 56) << 8 * i;
    }
    return bits;
#endif
}

/* The same for the first `count` bytes, or 64 of them. Nothing beyond them is read. */
SD_INLINE uint64_t first_nonzero_bits(const char *from, int64_t count) {
    if (count >= WORD_BITS) return nonzero_bits(from);
    char padded[WORD_BITS] = {0};
    memcpy(padded, from, (size_t)count);
    return nonzero_bits(padded);
}

#if defined(ISA_AVX2)
/* The positions of the set bits of each number below 16, a byte each. */
static const uint32_t set_bit_positions[16] = {
    0,    0x00,   0x01,   0x0100,   0x02,   0x0200,   0x0201,   0x020100,
    0x03, 0x0300, 0x0301, 0x030100, 0x0302, 0x030200, 0x030201, 0x03020100,
};

SD_INLINE __m128i positions_of_eight(unsigned bits) {
    uint64_t high = set_bit_positions[bits >> 4] + 0x04040404;
    uint64_t both = set_bit_positions[bits & 15] | high << 8 * __builtin_popcount(bits & 15);
    return _mm_cvtsi64_si128((int64_t)both);
}
#endif

/* How many elements compress_step takes. */
SD_INLINE int compress_lanes(int item) {
#if defined(ISA_AVX512)
    return item < 16 ? (item < 8 ? 16 : 8) : 1;
#elif defined(ISA_AVX2)
    return item < 16 ? (item < 8 ? 8 : 4) : 1;
#else
    (void)item;
    return 1;
#endif
}

/* Packs the elements whose bits are set at `to`, and may write a whole step's worth. */
SD_INLINE void compress_step(void *to, const void *from, unsigned bits, int item) {
    (void)bits;
    if (compress_lanes(item) == 1) {
        memmove(to, from, (size_t)item);
        return;
    }
#if defined(ISA_AVX512)
    /* Merging into the source avoids a false dependency on Zen, as a plain store does microcode. */
    __m512i v = item == 1   ? _mm512_cvtepu8_epi32(_mm_loadu_si128(from))
                : item == 2 ? _mm512_cvtepu16_epi32(_mm256_loadu_si256(from))
                            : _mm512_loadu_si512(from);
    v = item == 8 ? _mm512_mask_compress_epi64(v, (__mmask8)bits, v)
                  : _mm512_mask_compress_epi32(v, (__mmask16)bits, v);
    if (item == 1) _mm_storeu_si128(to, _mm512_cvtepi32_epi8(v));
    else if (item == 2) _mm256_storeu_si256(to, _mm512_cvtepi32_epi16(v));
    else _mm512_storeu_si512(to, v);
#elif defined(ISA_AVX2)
    __m128i order =
        item == 8 ? _mm_cvtsi32_si128((int)set_bit_positions[bits]) : positions_of_eight(bits);
    if (item == 2 || item == 8) { /* each element is two lanes */
        order = _mm_add_epi8(order, order);
        order = _mm_unpacklo_epi8(order, _mm_add_epi8(order, _mm_set1_epi8(1)));
    }
    if (item == 1) _mm_storel_epi64(to, _mm_shuffle_epi8(_mm_loadl_epi64(from), order));
    else if (item == 2) _mm_storeu_si128(to, _mm_shuffle_epi8(_mm_loadu_si128(from), order));
    else
        _mm256_storeu_si256(
            to, _mm256_permutevar8x32_epi32(_mm256_loadu_si256(from), _mm256_cvtepu8_epi32(order)));
#endif
}

/* Sets those of the 64 elements at `to` whose bits are set, and touches no others. */
SD_INLINE void fill_selected(char *to, uint64_t bits, vbits value, int item) {
#if defined(ISA_AVX512)
    for (int step = 0; item < 16 && step < item; step++) {
        char *at = to + step * VEC_BYTES;
        uint64_t own = bits >> step * (VEC_BYTES / item);
        if (item == 1) _mm512_mask_storeu_epi8(at, own, (__m512i)value);
        if (item == 2) _mm512_mask_storeu_epi16(at, (__mmask32)own, (__m512i)value);
        if (item == 4) _mm512_mask_storeu_epi32(at, (__mmask16)own, (__m512i)value);
        if (item == 8) _mm512_mask_storeu_epi64(at, (__mmask8)own, (__m512i)value);
    }
    if (item < 16) return;
#endif
    if (bits == UINT64_MAX)
        for (int at = 0; at < WORD_BITS * item; at += VEC_BYTES) store_bits(to + at, value);
    else
        for (; bits; bits &= bits - 1)
            memcpy(to + __builtin_ctzll(bits) * item, &value, (size_t)item);
}
