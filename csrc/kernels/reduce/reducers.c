/* The inner loops of sums, products and extremes.
 * Built once for each of: int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64
 * complex64 complex128 */
#include "kernels/reduce/fold.h"

typedef vec (*combine_two)(vec so_far, vec next, vec after); /* with half the latency */
typedef vmask (*beats)(vec challenger, vec holder);

enum {
    STREAMS = 8, /* memory delivers more when several pages are read at once */
    PAGE_BYTES = 4096,
    IS_TUNED = PARTS == 1 && ITEM >= 4, /* the other dtypes keep their code small */
};

SD_INLINE void fold_two_groups(vec total[GROUP], const char *a, const char *b, combine_two two) {
    EACH (k, GROUP) total[k] = two(total[k], load(a + k * VEC_BYTES), load(b + k * VEC_BYTES));
}

/* Adds a short stretch to `total`, and gives the lanes of that. */
SD_INLINE vec fold_onto(vec total[GROUP], const char *from, int64_t bytes, combine op,
                        combine_two two, vec identity) {
#pragma GCC unroll 1
    for (; IS_TUNED && bytes >= 2 * GROUP_BYTES; bytes -= 2 * GROUP_BYTES, from += 2 * GROUP_BYTES)
        fold_two_groups(total, from, from + GROUP_BYTES, two);
#pragma GCC unroll 1
    for (; bytes >= GROUP_BYTES; bytes -= GROUP_BYTES, from += GROUP_BYTES)
        EACH (k, GROUP) total[k] = op(total[k], load(from + k * VEC_BYTES));
    if (VEC_BYTES == 16 && bytes > 0) { /* with no masked loads, one copy is the least code */
        vec rest[GROUP];
        EACH (k, GROUP) rest[k] = identity;
        memcpy(rest, from, (size_t)bytes);
        EACH (k, GROUP) total[k] = op(total[k], rest[k]);
    } else if (VEC_BYTES > 16) {
        EACH (k, GROUP)
            if (bytes > k * VEC_BYTES)
                total[k] =
                    op(total[k], load_some(from + k * VEC_BYTES, bytes - k * VEC_BYTES, identity));
    }
    return fold_vectors(total, op);
}

SD_INLINE vec fold_burst(const char *from, int64_t bytes, combine op, combine_two two,
                         vec identity) {
    vec total[GROUP];
    EACH (k, GROUP) total[k] = identity;
    return fold_onto(total, from, bytes, op, two, identity);
}

SD_INLINE void fold_pages(vec total[GROUP], const char *from, combine_two two) {
    for (const char *end = from + PAGE_BYTES; from < end; from += GROUP_BYTES) {
        vec burst[GROUP];
        EACH (k, GROUP) burst[k] = load(from + k * VEC_BYTES);
#pragma GCC unroll 1
        for (int page = 1; page < STREAMS - 1; page += 2)
            fold_two_groups(burst, from + page * PAGE_BYTES, from + (page + 1) * PAGE_BYTES, two);
        const char *last = from + (STREAMS - 1) * PAGE_BYTES;
        EACH (k, GROUP) total[k] = two(total[k], burst[k], load(last + k * VEC_BYTES));
    }
}

/* A constant number of rows side by side, which does not show in any row's result. */
SD_INLINE void fold_rows(char *to, const char *from, int64_t stride, int rows, int64_t bytes,
                         combine op, combine_two two, vec identity) {
    vec total[SD_ROWS_AT_ONCE][GROUP], burst[SD_ROWS_AT_ONCE][GROUP];
    EACH (r, rows)
        EACH (k, GROUP) total[r][k] = identity;
    for (; IS_TUNED && rows == 1 && bytes >= STREAMS * PAGE_BYTES;
         bytes -= STREAMS * PAGE_BYTES, from += STREAMS * PAGE_BYTES)
        fold_pages(total[0], from, two);
    while ((IS_TUNED || op == sum_op) && bytes >= 2 * GROUP_BYTES) {
        const char *end = from + (sd_min(bytes, BURST_BYTES) & -2 * GROUP_BYTES);
        bytes -= end - from;
        EACH (r, rows)
            EACH (k, GROUP) burst[r][k] = identity;
#pragma GCC unroll 1
        for (; from < end; from += 2 * GROUP_BYTES)
            EACH (r, rows)
                fold_two_groups(burst[r], from + r * stride, from + r * stride + GROUP_BYTES, two);
        EACH (r, rows)
            EACH (k, GROUP) total[r][k] = op(total[r][k], burst[r][k]);
    }
    EACH (r, rows) {
        vec result =
            fold_lanes(fold_onto(total[r], from + r * stride, bytes, op, two, identity), op);
        memcpy(to + r * ITEM, &result, ITEM);
    }
}

SD_INLINE void fold_across(sd_partial to, const char *from, int64_t stride, int64_t rows,
                           int64_t cols, combine op, combine_two two, vec identity) {
    const int64_t bytes = cols * ITEM;
    int64_t r = 0;
    if (IS_TUNED && VEC_BYTES > 16 && op == sum_op && bytes < STREAMS * PAGE_BYTES)
        for (; r + SD_ROWS_AT_ONCE <= rows; r += SD_ROWS_AT_ONCE)
            fold_rows(to.values + r * ITEM, from + r * stride, stride, SD_ROWS_AT_ONCE, bytes, op,
                      two, identity);
    for (; r < rows; r++)
        fold_rows(to.values + r * ITEM, from + r * stride, 0, 1, bytes, op, two, identity);
}

SD_INLINE void fold_columns(char *to, const char *from, int64_t stride, int64_t rows, int vectors,
                            int64_t bytes, combine op, combine_two two, vec identity) {
    vec total[DOWN_VECTORS];
    EACH (k, vectors) total[k] = identity;
    for (; rows >= 2; rows -= 2, from += 2 * stride)
        EACH (k, vectors)
            total[k] = two(total[k], load_some(from + k * VEC_BYTES, bytes, identity),
                           load_some(from + stride + k * VEC_BYTES, bytes, identity));
    if (rows)
        EACH (k, vectors) total[k] = op(total[k], load_some(from + k * VEC_BYTES, bytes, identity));
    EACH (k, vectors) store(to + k * VEC_BYTES, total[k]);
}

SD_INLINE void fold_down(sd_partial to, const char *from, int64_t stride, int64_t rows,
                         int64_t cols, combine op, combine_two two, vec identity) {
    int64_t bytes = cols * ITEM, at = 0;
    for (; at + DOWN_VECTORS * VEC_BYTES <= bytes; at += DOWN_VECTORS * VEC_BYTES)
        fold_columns(to.values + at, from + at, stride, rows, DOWN_VECTORS, VEC_BYTES, op, two,
                     identity);
    for (; at < bytes; at += VEC_BYTES) {
        int64_t start = sd_clamp(bytes - VEC_BYTES, 0, at); /* the last vector moves back to fit */
        fold_columns(to.values + start, from + start, stride, rows, 1, bytes, op, two, identity);
    }
}

SD_INLINE int first_match(vec next, vec wanted, bool is_nan) {
    return first_set_byte((vbits)(is_nan ? vis_nan(next) : vequal(next, wanted)));
}

/* The first byte of the first element that equals the one at `value`, which is in the row. */
SD_NOINLINE int64_t locate(const char *from, int64_t bytes, const void *value) {
    const vec wanted = (vec)splat_item(value, ITEM);
    const bool is_nan = vis_nan(wanted)[0];
    int64_t at = 0;
#pragma GCC unroll 1
    for (; at + VEC_BYTES < bytes; at += VEC_BYTES) {
        int byte = first_match(load(from + at), wanted, is_nan);
        if (byte < VEC_BYTES) return at + byte;
    }
    int64_t byte = first_match(load_some(from + at, bytes - at, wanted), wanted, is_nan);
    return byte < bytes - at ? at + byte : 0; /* 0 if another thread changed the row */
}

/* Finds each row's best value, and from the lanes of its bursts the first burst that has it. The
 * searches in those come last, as their ends are hard to predict and would hold up the folds. */
SD_INLINE void find_across(sd_partial to, const char *from, int64_t stride, int64_t rows,
                           int64_t cols, combine op, combine_two two, vec identity) {
    const int64_t bytes = cols * ITEM;
    for (int64_t r = 0; r < rows; r++) {
        vec bursts[SD_MAX_ACROSS_BYTES / BURST_BYTES], best = identity;
        int count = 0;
#pragma GCC unroll 1
        for (int64_t at = 0; at < bytes; at += BURST_BYTES, count++) {
            bursts[count] = fold_burst(from + r * stride + at, sd_min(BURST_BYTES, bytes - at), op,
                                       two, identity);
            best = count ? op(best, bursts[count]) : bursts[0];
        }
        best = fold_lanes(best, op);
        memcpy(to.values + r * ITEM, &best, ITEM);
        to.indices[r] =
            count == 1 ? 0
                       : locate((const char *)bursts, count * VEC_BYTES, to.values + r * ITEM) /
                             VEC_BYTES * BURST_BYTES;
    }
    for (int64_t r = 0; r < rows; r++) {
        int64_t at = to.indices[r];
        at += locate(from + r * stride + at, sd_min(BURST_BYTES, bytes - at), to.values + r * ITEM);
        to.indices[r] = (int64_t)((uint64_t)at / ITEM);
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
        int64_t *held = into.indices + first, offered[LANES];
        memcpy(offered, other.indices + first, sizeof offered);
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

#ifdef ELEMENT_IS_FLOAT /* a NaN so far stays */
SD_INLINE vec max_op(vec so_far, vec next) {
    return vunless_nan(vgreater_of(next, so_far), next, next);
}
SD_INLINE vec min_op(vec so_far, vec next) {
    return vunless_nan(vlesser_of(next, so_far), next, next);
}
SD_INLINE vec max_two(vec so_far, vec a, vec b) {
    return vunless_nan(vgreater_of(vgreater_of(a, b), so_far), a, b);
}
SD_INLINE vec min_two(vec so_far, vec a, vec b) {
    return vunless_nan(vlesser_of(vlesser_of(a, b), so_far), a, b);
}
#else
SD_INLINE vec max_two(vec so_far, vec a, vec b) { return vmaximum(so_far, vmaximum(a, b)); }
SD_INLINE vec min_two(vec so_far, vec a, vec b) { return vminimum(so_far, vminimum(a, b)); }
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
#include "kernels/reduce/reducers.inc"

#define NAME min
#define IDENTITY HIGHEST
#define WINS min_wins
#include "kernels/reduce/reducers.inc"

#ifdef ELEMENT_IS_FLOAT /* NaN is the identity: it gives way to anything */
SD_INLINE vec nanmax_op(vec so_far, vec next) {
    return vselect(vis_nan(so_far), next, vgreater_of(next, so_far));
}
SD_INLINE vec nanmin_op(vec so_far, vec next) {
    return vselect(vis_nan(so_far), next, vlesser_of(next, so_far));
}
SD_INLINE vec nanmax_two(vec so_far, vec a, vec b) { return nanmax_op(so_far, nanmax_op(a, b)); }
SD_INLINE vec nanmin_two(vec so_far, vec a, vec b) { return nanmin_op(so_far, nanmin_op(a, b)); }

#define NAME nanmax
#define IDENTITY splat((elem)__builtin_nan(""))
#include "kernels/reduce/reducers.inc"

#define NAME nanmin
#define IDENTITY splat((elem)__builtin_nan(""))
#include "kernels/reduce/reducers.inc"
#endif

#if ELEMENT_BITS >= 64 || defined(ELEMENT_IS_FLOAT) /* narrower integers accumulate in 64 bits */
#define ACCUMULATES
SD_INLINE vec sum_two(vec so_far, vec a, vec b) { return so_far + (a + b); }

#define NAME sum
#define IDENTITY splat(0)
#include "kernels/reduce/reducers.inc"

/* Products go in order: regrouped, [0, 1e200, 1e200] would be 0 * inf. */
static void prod_across(const sd_partial *to, const char *from, int64_t stride, int64_t rows,
                        int64_t cols) {
    for (int64_t r = 0; r < rows; r++, from += stride) {
        vec total = to->count ? (vec)splat_item(to->values + r * ITEM, ITEM) : vone();
#if PARTS == 1
        elem product = total[0];
        for (int64_t i = 0; i < cols; i++) product *= ((const elem *)from)[i];
        total[0] = product;
#else
        for (int64_t i = 0; i < cols; i++)
            total = vmultiply(total, (vec)splat_item(from + i * ITEM, ITEM));
#endif
        memcpy(to->values + r * ITEM, &total, ITEM);
    }
}

static void prod_down(const sd_partial *to, const char *from, int64_t stride, int64_t rows,
                      int64_t cols) {
    for (int64_t at = 0, bytes = cols * ITEM; at < bytes; at += VEC_BYTES) {
        vec total = to->count ? load(to->values + at) : vone();
        for (int64_t r = 0; r < rows; r++)
            total = vmultiply(total, load_some(from + r * stride + at, bytes - at, vone()));
        store(to->values + at, total);
    }
}
#endif

const sd_reducer SD_TYPED(sd_reducers)[SD_VAR] = {
#ifdef ELEMENT_IS_FLOAT
    [SD_NANMAX] = {nanmax_across, nanmax_down, nanmax_merge},
    [SD_NANMIN] = {nanmin_across, nanmin_down, nanmin_merge},
#endif
#ifdef ACCUMULATES
    [SD_SUM] = {sum_across, sum_down, sum_merge},
    [SD_MEAN] = {sum_across, sum_down, sum_merge},
    [SD_PROD] = {prod_across, prod_down, NULL},
#endif
    [SD_MAX] = {max_across, max_down, max_merge},
    [SD_MIN] = {min_across, min_down, min_merge},
    [SD_ARGMAX] = {max_find_across, max_find_down, max_find_merge},
    [SD_ARGMIN] = {min_find_across, min_find_down, min_find_merge},
};
