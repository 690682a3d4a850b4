/* The inner loops of bitwise reductions, and of sums that wrap within a narrow integer. Neither the
 * order nor the sign matters to these.
 * Built once for each of: uint8 uint16 uint32 uint64 */
#include "kernels/reduce/fold.h"

SD_INLINE vec and_op(vec so_far, vec next) { return so_far & next; }
SD_INLINE vec or_op(vec so_far, vec next) { return so_far | next; }
SD_INLINE vec xor_op(vec so_far, vec next) { return so_far ^ next; }

SD_INLINE vec identity_of(combine op) { return op == and_op ? ~splat(0) : splat(0); }

SD_INLINE void across(char *to, const char *from, int64_t stride, int64_t rows, int64_t bytes,
                      combine op) {
    const int64_t whole = (bytes - 1) & -VEC_BYTES;
    for (int64_t r = 0; r < rows; r++, from += stride) {
        vec total = load_some(from + whole, bytes - whole, identity_of(op));
        for (int64_t at = 0; at < whole; at += VEC_BYTES) total = op(total, load(from + at));
        ((elem *)to)[r] = fold_lanes(total, op)[0];
    }
}

SD_INLINE void down(char *to, const char *from, int64_t stride, int64_t rows, int64_t bytes,
                    combine op) {
    for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
        vec total = identity_of(op);
        for (int64_t r = 0; r < rows; r++)
            total = op(total, load_some(from + r * stride + at, bytes - at, total));
        store(to + at, total);
    }
}

#define LOOPS(name) \
    static void name##_across(const sd_partial *to, const char *from, int64_t stride, \
                              int64_t rows, int64_t cols) { \
        across(to->values, from, stride, rows, cols * ITEM, name##_op); \
    } \
    static void name##_down(const sd_partial *to, const char *from, int64_t stride, int64_t rows, \
                            int64_t cols) { \
        down(to->values, from, stride, rows, cols * ITEM, name##_op); \
    } \
    static void name##_merge(const sd_partial *into, const sd_partial *other, int64_t width) { \
        fold_merge(*into, *other, width, name##_op); \
    }
LOOPS(and)
LOOPS(or)
LOOPS(xor)
#if ELEMENT_BITS < 64
LOOPS(sum)
#endif

const sd_reducer SD_TYPED(sd_wrapping)[SD_VAR] = {
    [SD_AND] = {and_across, and_down, and_merge},
    [SD_OR] = {or_across, or_down, or_merge},
    [SD_XOR] = {xor_across, xor_down, xor_merge},
#if ELEMENT_BITS < 64
    [SD_SUM] = {sum_across, sum_down, sum_merge},
#endif
};
