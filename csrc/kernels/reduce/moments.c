/* The inner loops of the variance. A leaf is read twice while it is in the cache: for a pivot close
 * to its mean, and then for the deviations from that. Leaves merge by the rule of Chan, Golub and
 * LeVeque. The pivot is found relative to the first element, so equal elements give exactly 0.
 * Built once for each of: float32 float64 */
#include "kernels/reduce/fold.h"

typedef struct {
    vec plain, squared;
} deviations;

SD_INLINE void add_deviation(vec *plain, vec *squared, vec deviation) {
    *plain += deviation;
    *squared = vfma(deviation, deviation, *squared);
}

/* From squares around the pivot to squares around the mean. An overflow stays infinite. */
SD_INLINE vec centred(deviations sums, vec offset) {
    vec excess = vlesser_of(sums.plain * offset, sums.squared);
    return vselect(sums.squared < (elem)__builtin_inf(), sums.squared - excess, sums.squared);
}

/* In the first element of each sum. */
SD_INLINE deviations row_deviations(const char *from, int64_t bytes, vec pivot) {
    vec plain[GROUP] = {0}, squared[GROUP] = {0};
    int64_t at = 0, grouped = bytes & -GROUP_BYTES;
    while (at < grouped) {
        vec burst_plain[GROUP] = {0}, burst_squared[GROUP] = {0};
        for (int64_t end = sd_min(at + BURST_BYTES, grouped); at < end; at += GROUP_BYTES) {
            EACH (k, GROUP)
                add_deviation(&burst_plain[k], &burst_squared[k],
                              load(from + at + k * VEC_BYTES) - pivot);
        }
        EACH (k, GROUP) plain[k] += burst_plain[k], squared[k] += burst_squared[k];
    }
    EACH (k, GROUP) {
        int64_t left = bytes - at - k * VEC_BYTES;
        if (left > 0)
            add_deviation(&plain[k], &squared[k],
                          load_some(from + at + k * VEC_BYTES, left, pivot) - pivot);
    }
    return (deviations){fold_lanes(fold_vectors(plain, sum_op), sum_op),
                        fold_lanes(fold_vectors(squared, sum_op), sum_op)};
}

static void moments_across(const sd_partial *to, const char *from, int64_t stride, int64_t rows,
                           int64_t cols) {
    elem *squares = (elem *)to->values, *pivots = (elem *)to->pivots,
         *offsets = (elem *)to->offsets;
    const elem share = (elem)1 / (elem)cols;
    for (int64_t r = 0; r < rows; r++) {
        const char *row = from + r * stride;
        elem first = *(const elem *)row;
        pivots[r] = first + row_deviations(row, cols * ITEM, splat(first)).plain[0] * share;
    }
    for (int64_t r = 0; r < rows; r++) {
        deviations sums = row_deviations(from + r * stride, cols * ITEM, splat(pivots[r]));
        vec offset = sums.plain * share;
        offsets[r] = offset[0];
        squares[r] = centred(sums, offset)[0];
    }
}

SD_INLINE void moments_of_columns(sd_partial to, int64_t at, const char *from, int64_t stride,
                                  int64_t rows, int vectors, int64_t bytes, elem share) {
    vec pivot[DOWN_VECTORS], plain[DOWN_VECTORS] = {0}, squared[DOWN_VECTORS] = {0};
    from += at;
    EACH (k, vectors) pivot[k] = load_some(from + k * VEC_BYTES, bytes, splat(0));
    for (int64_t r = 1; r < rows; r++)
        EACH (k, vectors)
            plain[k] += load_some(from + r * stride + k * VEC_BYTES, bytes, splat(0)) - pivot[k];
    EACH (k, vectors) pivot[k] += plain[k] * share, plain[k] = splat(0);
    for (int64_t r = 0; r < rows; r++, from += stride) {
        EACH (k, vectors)
            add_deviation(&plain[k], &squared[k],
                          load_some(from + k * VEC_BYTES, bytes, splat(0)) - pivot[k]);
    }
    EACH (k, vectors) {
        vec offset = plain[k] * share;
        store(to.pivots + at + k * VEC_BYTES, pivot[k]);
        store(to.offsets + at + k * VEC_BYTES, offset);
        store(to.values + at + k * VEC_BYTES, centred((deviations){plain[k], squared[k]}, offset));
    }
}

static void moments_down(const sd_partial *partial, const char *from, int64_t stride, int64_t rows,
                         int64_t cols) {
    const sd_partial to = *partial;
    int64_t bytes = cols * ITEM, at = 0;
    if (rows == 0) {
        memset(to.values, 0, (size_t)bytes);
        return;
    }
    const elem share = (elem)1 / (elem)rows;
    for (; at + DOWN_VECTORS * VEC_BYTES <= bytes; at += DOWN_VECTORS * VEC_BYTES)
        moments_of_columns(to, at, from, stride, rows, DOWN_VECTORS, VEC_BYTES, share);
    for (; at < bytes; at += VEC_BYTES)
        moments_of_columns(to, sd_clamp(bytes - VEC_BYTES, 0, at), from, stride, rows, 1, bytes,
                           share);
}

static void moments_merge(const sd_partial *into, const sd_partial *other, int64_t width) {
    const sd_partial a = *into, b = *other;
    const double fraction = (double)b.count / (double)(a.count + b.count);
    const elem share = (elem)fraction, weight = (elem)(fraction * (double)a.count);
    for (int64_t at = 0; at < width * ITEM; at += VEC_BYTES) {
        vec offset = load(a.offsets + at);
        vec gap = (load(b.pivots + at) - load(a.pivots + at)) + (load(b.offsets + at) - offset);
        store(a.values + at, load(a.values + at) + load(b.values + at) + gap * weight * gap);
        store(a.offsets + at, offset + gap * share);
    }
}

const sd_reducer SD_TYPED(sd_moments) = {moments_across, moments_down, moments_merge};
