/* argmax and argmin of booleans, which stop at the first element that decides. Any byte but 0 is
 * true. Their results are 0 or 1, and so merge as those of uint8 do. */
#include "kernels/reduce/reducer.h"
#include "simd/compress.h"

extern const sd_reducer SD_ISA(sd_reducers_uint8)[];

/* The position of the first element that is `wanted`, or at least `count` if there is none. */
SD_INLINE int64_t first_of(const char *from, int64_t count, bool wanted) {
    const uint64_t flip = wanted ? 0 : UINT64_MAX;
    const int64_t last = sd_max(count - WORD_BITS, 0); /* the last word moves back to fit */
    uint64_t hits;
    for (int64_t at = 0; at < last; at += WORD_BITS)
        if ((hits = nonzero_bits(from + at) ^ flip)) return at + __builtin_ctzll(hits);
    hits = first_nonzero_bits(from + last, count - last) ^ flip;
    return hits ? last + __builtin_ctzll(hits) : count;
}

SD_INLINE void find_across(sd_partial to, const char *from, int64_t stride, int64_t rows,
                           int64_t cols, bool wanted) {
    for (int64_t r = 0; r < rows; r++) {
        const int64_t at = first_of(from + r * stride, cols, wanted);
        to.values[r] = (at < cols) == wanted;
        to.indices[r] = at < cols ? at : 0;
    }
}

SD_INLINE void find_down(sd_partial to, const char *from, int64_t stride, int64_t rows,
                         int64_t cols, bool wanted) {
    const vint8 flip = (vint8){0} - (int8_t)!wanted;
    for (int64_t at = 0; at < cols; at += VEC_BYTES) {
        const int64_t count = sd_min(VEC_BYTES, cols - at);
        vint8 pending = ~(vint8){0}, misses = {0};
        for (int64_t r = 0; r < rows && vany(pending); r++) {
            const char *row = from + r * stride + at;
            const vbits next =
                count == VEC_BYTES ? load_bits(row) : load_first(row, count, 1, (vbits)~flip);
            pending &= ((vint8)next == 0) ^ flip;
            misses -= pending;
        }
        int8_t first[VEC_BYTES];
        store_bits(first, (vbits)(misses & ~pending));
        store_bits(to.values + at, (vbits)((~pending ^ flip) & 1));
        for (int64_t i = 0; i < count; i++) to.indices[at + i] = first[i];
    }
}

#define LOOPS(name, reduction, wanted) \
    static void name##_across(const sd_partial *to, const char *from, int64_t stride, \
                              int64_t rows, int64_t cols) { \
        find_across(*to, from, stride, rows, cols, wanted); \
    } \
    static void name##_down(const sd_partial *to, const char *from, int64_t stride, int64_t rows, \
                            int64_t cols) { \
        find_down(*to, from, stride, rows, cols, wanted); \
    } \
    static void name##_merge(const sd_partial *into, const sd_partial *other, int64_t width) { \
        SD_ISA(sd_reducers_uint8)[reduction].merge(into, other, width); \
    }
LOOPS(argmax, SD_ARGMAX, true)
LOOPS(argmin, SD_ARGMIN, false)

const sd_reducer SD_ISA(sd_truths)[SD_VAR] = {
    [SD_ARGMAX] = {argmax_across, argmax_down, argmax_merge},
    [SD_ARGMIN] = {argmin_across, argmin_down, argmin_merge},
};
