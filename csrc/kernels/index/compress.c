#include "kernels/index/compress.h"

#include "simd/compress.h"

int64_t sd_count_true(const char *mask, int64_t count) {
    int64_t total = 0, i = 0;
    for (; i + WORD_BITS <= count; i += WORD_BITS)
        total += __builtin_popcountll(nonzero_bits(mask + i));
    for (; i < count; i++) total += mask[i] != 0;
    return total;
}

SD_INLINE int64_t compress_items(char *to, const char *from, const char *mask, int64_t count,
                                 int item) {
    const int lanes = compress_lanes(item), steps = WORD_BITS / lanes;
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i += WORD_BITS, from += WORD_BITS * item) {
        uint64_t bits = first_nonzero_bits(mask + i, count - i);
        if (!bits) continue;
        /* A loop over few bits ends unpredictably, so it pays only in place of many steps. */
        if (count - i < WORD_BITS || __builtin_popcountll(bits) < steps / 4) {
            for (; bits; bits &= bits - 1)
                memcpy(to + kept++ * item, from + __builtin_ctzll(bits) * item, item);
            continue;
        }
#pragma GCC unroll 8
        for (int step = 0; step < steps; step++, bits >>= lanes) {
            unsigned own = bits & ((1u << lanes) - 1);
            compress_step(to + kept * item, from + step * lanes * item, own, item);
            kept += lanes == 1 ? (int)own : __builtin_popcount(own);
        }
    }
    return kept;
}

int64_t sd_compress(void *to, const void *from, const char *mask, int64_t count, int item) {
    switch (item) {
    case 1: return compress_items(to, from, mask, count, 1);
    case 2: return compress_items(to, from, mask, count, 2);
    case 4: return compress_items(to, from, mask, count, 4);
    case 8: return compress_items(to, from, mask, count, 8);
    default: return compress_items(to, from, mask, count, 16);
    }
}
