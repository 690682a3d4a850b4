/* The inner loops of the reductions. Element i of a row always goes to lane i mod GROUP_BYTES, and
 * lanes combine in a fixed tree, so the width of the vectors does not show in the result.
 * Built once for each of: int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64
 * complex64 complex128 */
#include "kernels/reducer.h"
#include "simd/arithmetic.h"

enum {
    GROUP_BYTES = 128,
    GROUP = GROUP_BYTES / VEC_BYTES,
    BURST_BYTES = 16 * GROUP_BYTES, /* summed apart, then added: errors grow more slowly */
    DOWN_VECTORS = 4,
};

typedef vec (*combine)(vec so_far, vec next);
typedef vmask (*beats)(vec challenger, vec holder);

#define EACH(k, count) _Pragma("GCC unroll 8") for (int k = 0; k < (count); k++)

SD_INLINE vec load_some(const char *from, int64_t bytes, vec fill) {
    return bytes >= VEC_BYTES ? load(from) : (vec)load_first(from, bytes, ITEM, (vbits)fill);
}

/* The first element of the result is the row's. */
SD_INLINE vec fold_row(const char *from, int64_t bytes, combine op, vec identity) {
    vec total[GROUP];
    EACH (k, GROUP) total[k] = identity;
    int64_t at = 0, grouped = bytes - bytes % GROUP_BYTES;
    while (at < grouped) {
        vec burst[GROUP];
        int64_t end = sd_min(at + BURST_BYTES, grouped);
        EACH (k, GROUP) burst[k] = load(from + at + k * VEC_BYTES);
        for (at += GROUP_BYTES; at < end; at += GROUP_BYTES)
            EACH (k, GROUP) burst[k] = op(burst[k], load(from + at + k * VEC_BYTES));
        EACH (k, GROUP) total[k] = op(total[k], burst[k]);
    }
    if (at < bytes)
        EACH (k, GROUP) {
            int64_t left = bytes - at - k * VEC_BYTES;
            if (left > 0)
                total[k] = op(total[k], load_some(from + at + k * VEC_BYTES, left, identity));
            else if (PARTS == 2) total[k] = op(total[k], identity); /* inf * (1 + 0j) is not inf */
        }
    EACH (round, __builtin_ctz(GROUP)) {
        int half = GROUP / 2 >> round;
        EACH (k, half) total[k] = op(total[k], total[k + half]);
    }
    EACH (round, __builtin_ctz(LANES))
        total[0] = op(total[0], (vec)upper_half((vbits)total[0], VEC_BYTES / 2 >> round));
    return total[0];
}

SD_INLINE void fold_across(sd_partial to, const char *from, int64_t stride, int64_t rows,
                           int64_t cols, combine op, vec identity) {
    for (int64_t r = 0; r < rows; r++) {
        vec total = fold_row(from + r * stride, cols * ITEM, op, identity);
        memcpy(to.values + r * ITEM, &total, ITEM);
    }
}

SD_INLINE void fold_columns(char *to, const char *from, int64_t stride, int64_t rows, int vectors,
                            int64_t bytes, combine op, vec identity) {
    vec total[DOWN_VECTORS];
    EACH (k, vectors) total[k] = identity;
    for (int64_t r = 0; r < rows; r++, from += stride)
        EACH (k, vectors) total[k] = op(total[k], load_some(from + k * VEC_BYTES, bytes, identity));
    EACH (k, vectors) store(to + k * VEC_BYTES, total[k]);
}

SD_INLINE void fold_down(sd_partial to, const char *from, int64_t stride, int64_t rows,
                         int64_t cols, combine op, vec identity) {
    int64_t bytes = cols * ITEM, at = 0;
    for (; at + DOWN_VECTORS * VEC_BYTES <= bytes; at += DOWN_VECTORS * VEC_BYTES)
        fold_columns(to.values + at, from + at, stride, rows, DOWN_VECTORS, VEC_BYTES, op,
                     identity);
    for (; at < bytes; at += VEC_BYTES) {
        int64_t start = sd_clamp(bytes - VEC_BYTES, 0, at); /* the last vector moves back to fit */
        fold_columns(to.values + start, from + start, stride, rows, 1, bytes, op, identity);
    }
}

SD_INLINE void fold_merge(sd_partial into, sd_partial other, int64_t count, combine op) {
    for (int64_t at = 0; at < count * ITEM; at += VEC_BYTES)
        store(into.values + at, op(load(into.values + at), load(other.values + at)));
}

/* The position of the first element that equals the first of `wanted`, which is in the row. */
SD_INLINE int64_t locate(const char *from, int64_t bytes, vec wanted) {
    wanted = (vec)splat_item(&wanted, ITEM);
    for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
        vec next = load_some(from + at, bytes - at, wanted);
        int byte = first_set_byte((vbits)(vequal(next, wanted) | vis_nan(next)));
        if (byte < VEC_BYTES) return (at + byte) / ITEM;
    }
    return 0; /* another thread changed the row */
}

/* Finds the best burst by value alone, and searches only that one for the position. */
SD_INLINE void find_across(sd_partial to, const char *from, int64_t stride, int64_t rows,
                           int64_t cols, combine op, beats wins, vec identity) {
    for (int64_t r = 0; r < rows; r++, from += stride) {
        int64_t bytes = cols * ITEM, best_at = 0;
        vec best = identity;
        for (int64_t at = 0; at < bytes; at += BURST_BYTES) {
            vec next = fold_row(from + at, sd_min(BURST_BYTES, bytes - at), op, identity);
            if (wins(next, best)[0]) best = next, best_at = at;
        }
        memcpy(to.values + r * ITEM, &best, ITEM);
        to.indices[r] =
            best_at / ITEM + locate(from + best_at, sd_min(BURST_BYTES, bytes - best_at), best);
    }
}

SD_INLINE void find_in_columns(sd_partial to, int64_t at, const char *from, int64_t stride,
                               int64_t rows, int vectors, int64_t bytes, beats wins) {
    vec best[DOWN_VECTORS];
    vmask where[DOWN_VECTORS], row = {0};
    from += at;
    EACH (k, vectors) best[k] = load_some(from + k * VEC_BYTES, bytes, splat(0)), where[k] = row;
    for (int64_t r = 1; r < rows; r++) {
        from += stride, row += 1;
        EACH (k, vectors) {
            vec next = load_some(from + k * VEC_BYTES, bytes, splat(0));
            vmask better = wins(next, best[k]);
            best[k] = vselect(better, next, best[k]);
            where[k] = vselect(better, row, where[k]);
        }
    }
    SD_PASTE(sd_int, PART_BITS) numbers[DOWN_VECTORS * LANES * PARTS];
    EACH (k, vectors) {
        store(to.values + at + k * VEC_BYTES, best[k]);
        store(numbers + k * LANES * PARTS, (vec)where[k]);
    }
    for (int i = 0; i < vectors * LANES; i++) to.indices[at / ITEM + i] = numbers[i * PARTS];
}

SD_INLINE void find_down(sd_partial to, const char *from, int64_t stride, int64_t rows,
                         int64_t cols, beats wins) {
    int64_t bytes = cols * ITEM, at = 0;
    for (; at + DOWN_VECTORS * VEC_BYTES <= bytes; at += DOWN_VECTORS * VEC_BYTES)
        find_in_columns(to, at, from, stride, rows, DOWN_VECTORS, VEC_BYTES, wins);
    for (; at < bytes; at += VEC_BYTES)
        find_in_columns(to, sd_clamp(bytes - VEC_BYTES, 0, at), from, stride, rows, 1, bytes, wins);
}

/* A tie goes to the lower index, so partial results may merge in any order. */
SD_INLINE void find_merge(sd_partial into, sd_partial other, int64_t count, beats wins) {
    for (int64_t first = 0; first < count; first += LANES) {
        vec holder = load(into.values + first * ITEM),
            challenger = load(other.values + first * ITEM);
        vmask better = wins(challenger, holder), worse = wins(holder, challenger);
        store(into.values + first * ITEM, vselect(better, challenger, holder));
        SD_PASTE(sd_int, PART_BITS) takes[LANES * PARTS], keeps[LANES * PARTS];
        store(takes, (vec)better), store(keeps, (vec)worse);
        int64_t *restrict held = into.indices + first;
        const int64_t *restrict offered = other.indices + first;
        for (int i = 0; i < LANES; i++) {
            int64_t take =
                takes[i * PARTS] | (~keeps[i * PARTS] & -(int64_t)(offered[i] < held[i]));
            held[i] = (offered[i] & take) | (held[i] & ~take);
        }
    }
}

#if defined(ELEMENT_IS_INT)
#define HIGHEST splat((elem)(UINT64_MAX >> (65 - ELEMENT_BITS)))
#define LOWEST ~HIGHEST
#elif defined(ELEMENT_IS_UINT)
#define HIGHEST ~splat(0)
#define LOWEST splat(0)
#else
#define HIGHEST splat((elem)__builtin_inf())
#define LOWEST -HIGHEST
#endif

#ifdef ELEMENT_IS_FLOAT /* a mask's set bits are a NaN, and a NaN so far stays */
SD_INLINE vec max_op(vec so_far, vec next) {
    return (vec)((vmask)vgreater_of(next, so_far) | vis_nan(next));
}
SD_INLINE vec min_op(vec so_far, vec next) {
    return (vec)((vmask)vlesser_of(next, so_far) | vis_nan(next));
}
#else
SD_INLINE vec max_op(vec so_far, vec next) { return vmaximum(so_far, next); }
SD_INLINE vec min_op(vec so_far, vec next) { return vminimum(so_far, next); }
#endif

/* The first NaN wins both. */
SD_INLINE vmask max_wins(vec challenger, vec holder) {
    return ~vless_equal(challenger, holder) & ~vis_nan(holder);
}
SD_INLINE vmask min_wins(vec challenger, vec holder) {
    return ~vless_equal(holder, challenger) & ~vis_nan(holder);
}

#define NAME max
#define IDENTITY LOWEST
#define WINS max_wins
#include "kernels/reducers.inc"

#define NAME min
#define IDENTITY HIGHEST
#define WINS min_wins
#include "kernels/reducers.inc"

#if ELEMENT_BITS >= 64 || defined(ELEMENT_IS_FLOAT) /* narrower integers accumulate in 64 bits */
#define ACCUMULATES
SD_INLINE vec sum_op(vec so_far, vec next) { return so_far + next; }
SD_INLINE vec prod_op(vec so_far, vec next) { return vmultiply(so_far, next); }

#define NAME sum
#define IDENTITY splat(0)
#include "kernels/reducers.inc"

#define NAME prod
#define IDENTITY vone()
#include "kernels/reducers.inc"
#endif

const sd_reducer SD_TYPED(sd_reducers)[SD_REDUCTION_COUNT] = {
#ifdef ACCUMULATES
    [SD_SUM] = {sum_across, sum_down, sum_merge},
    [SD_MEAN] = {sum_across, sum_down, sum_merge},
    [SD_PROD] = {prod_across, prod_down, prod_merge},
#endif
    [SD_MAX] = {max_across, max_down, max_merge},
    [SD_MIN] = {min_across, min_down, min_merge},
    [SD_ARGMAX] = {max_find_across, max_find_down, max_find_merge},
    [SD_ARGMIN] = {min_find_across, min_find_down, min_find_merge},
};
