/* The loops of loops.h. Sums are made in float64, in a fixed number of lanes.
 *
 * Built once for each of: float32 float64 */
#include "kernels/channels/loops.h"

#include "simd/element.h"
#include "simd/folding.h"
#include "simd/lanes.h"

/* The lanes of each sum: as many as keep the adders busy, and still fit AVX2's registers. */
enum { FORWARD_LANES = 16, BACKWARD_LANES = 8, MOST_VECTORS = FORWARD_LANES / LANES64 };

typedef struct {
    vfloat64 of[SUM_COUNT][MOST_VECTORS];
} running_sums;

SD_INLINE int lanes_of(bool backward) { return backward ? BACKWARD_LANES : FORWARD_LANES; }
SD_INLINE int sums_of(bool backward) { return backward ? SUM_COUNT : FORWARD_SUMS; }
SD_INLINE int factors_of(bool backward) { return backward ? FACTOR_COUNT : FORWARD_FACTORS; }

SD_INLINE char *row_of(tile_view view, int64_t layer, int64_t row) {
    return view.data + layer * view.layer_stride + row * view.row_stride;
}

SD_INLINE vfloat64 load_wide(const void *from) {
    return ITEM == 4 ? load_widened(from) : (vfloat64)load_bits(from);
}

/* The first `count` of LANES64 elements, and then zeros. */
SD_INLINE vfloat64 load_wide_first(const char *from, int64_t count) {
    vbits some = load_first(from, count * ITEM, ITEM, (vbits){0});
    return load_wide(&some);
}

SD_INLINE void add_terms(running_sums *sums, int v, vfloat64 d, vfloat64 g, bool backward) {
    sums->of[SUM_D][v] += d;
    sums->of[SUM_DD][v] = vfma(d, d, sums->of[SUM_DD][v]);
    if (!backward) return;
    sums->of[SUM_G][v] += g;
    sums->of[SUM_GD][v] = vfma(g, d, sums->of[SUM_GD][v]);
}

/* One element for each lane. */
SD_INLINE void add_step(running_sums *sums, const char *x, const char *g, const vfloat64 *pivots,
                        bool backward) {
    EACH (v, lanes_of(backward) / LANES64) {
        vfloat64 d = load_wide(x + v * LANES64 * ITEM) - pivots[v];
        add_terms(sums, v, d, backward ? load_wide(g + v * LANES64 * ITEM) : d, backward);
    }
}

/* The same for the first `count` lanes. The others take zeros, so their pivots must be zero. */
SD_INLINE void add_short_step(running_sums *sums, const char *x, const char *g,
                              const vfloat64 *pivots, int64_t count, bool backward) {
    EACH (v, lanes_of(backward) / LANES64) {
        const int64_t some = sd_min(count - v * LANES64, LANES64);
        if (some <= 0) continue;
        vfloat64 d = load_wide_first(x + v * LANES64 * ITEM, some) - pivots[v];
        add_terms(sums, v, d, backward ? load_wide_first(g + v * LANES64 * ITEM, some) : d,
                  backward);
    }
}

SD_INLINE vfloat64 first_lanes(vfloat64 value, int64_t count) {
    vint64 lane = {0};
    EACH (i, LANES64) lane[i] = i;
    return (vfloat64)((vint64)value & (lane < count));
}

/* Halves are added, so that the tree is the same for any width of vector. */
SD_INLINE vfloat64 folded(vfloat64 *parts, int count) {
    EACH (round, 3)
        EACH (v, count >> (round + 1)) parts[v] += parts[v + (count >> (round + 1))];
    return parts[0];
}

/* Adds the lanes of two sums to two totals. They share a vector after the first round. */
SD_INLINE void add_lanes(double *first, double *second, vfloat64 a, vfloat64 b) {
    exchange_lanes((vbits *)&a, (vbits *)&b, VEC_BYTES / 2);
    a += b;
    EACH (round, __builtin_ctz(LANES64) - 1) {
        b = a;
        exchange_lanes((vbits *)&a, (vbits *)&b, VEC_BYTES / 4 >> round);
        a += b;
    }
    *first += a[0], *second += a[LANES64 / 2];
}

SD_INLINE void sum_rows(tile_shape shape, tile_view x, tile_view g, const double *pivots,
                        channel_table table, bool backward) {
    const int lanes = lanes_of(backward), vectors = lanes / LANES64;
    const int64_t rest = shape.cols % lanes, body = (shape.cols - rest) * ITEM;
    for (int64_t r = 0; r < shape.rows; r++) {
        running_sums sums = {0};
        vfloat64 pivot[MOST_VECTORS], last_pivot[MOST_VECTORS];
        EACH (v, vectors) {
            pivot[v] = splat64(pivots[r]);
            last_pivot[v] = first_lanes(pivot[v], rest - v * LANES64);
        }
        for (int64_t layer = 0; layer < shape.depth; layer++) {
            const char *xs = row_of(x, layer, r), *gs = row_of(g, layer, r);
            for (int64_t at = 0; at < body; at += lanes * ITEM)
                add_step(&sums, xs + at, gs + at, pivot, backward);
            if (rest) add_short_step(&sums, xs + body, gs + body, last_pivot, rest, backward);
        }
        EACH (pair, sums_of(backward) / 2) {
            double *total = (double *)table.data + 2 * pair * table.pitch + r;
            add_lanes(total, total + table.pitch, folded(sums.of[2 * pair], vectors),
                      folded(sums.of[2 * pair + 1], vectors));
        }
    }
}

SD_INLINE void sum_columns(tile_shape shape, tile_view x, tile_view g, const double *pivots,
                           channel_table table, bool backward) {
    const int lanes = lanes_of(backward), vectors = lanes / LANES64;
    int64_t c = 0;
    for (; c + lanes <= shape.cols; c += lanes) {
        running_sums sums = {0};
        vfloat64 pivot[MOST_VECTORS];
        EACH (v, vectors) pivot[v] = (vfloat64)load_bits(pivots + c + v * LANES64);
        for (int64_t r = 0; r < shape.rows; r++)
            add_step(&sums, row_of(x, 0, r) + c * ITEM, row_of(g, 0, r) + c * ITEM, pivot,
                     backward);
        EACH (k, sums_of(backward))
            EACH (v, vectors) {
                double *total = (double *)table.data + k * table.pitch + c + v * LANES64;
                store_bits(total, (vbits)((vfloat64)load_bits(total) + sums.of[k][v]));
            }
    }
    for (; c < shape.cols; c += LANES64) {
        const int64_t some = sd_min(shape.cols - c, LANES64);
        const vfloat64 pivot = (vfloat64)load_first(pivots + c, some * 8, 8, (vbits){0});
        running_sums sums = {0};
        for (int64_t r = 0; r < shape.rows; r++) {
            vfloat64 d = load_wide_first(row_of(x, 0, r) + c * ITEM, some) - pivot;
            add_terms(&sums, 0, d, backward ? load_wide_first(row_of(g, 0, r) + c * ITEM, some) : d,
                      backward);
        }
        EACH (k, sums_of(backward)) {
            double *total = (double *)table.data + k * table.pitch + c;
            vfloat64 sum = (vfloat64)load_first(total, some * 8, 8, (vbits){0}) + sums.of[k][0];
            store_first_words((char *)total, (vbits)sum, some * 8, false);
        }
    }
}

SD_INLINE vec applied(vec x, vec g, const vec *factor, bool backward) {
    const vec d = x - factor[CENTER];
    if (!backward) return vfma(d, factor[SCALE], factor[SHIFT]);
    return vfma(g, factor[SCALE], vfma(d * factor[INVERSE_SPREAD], factor[SLOPE], factor[SHIFT]));
}

/* `bytes` is VEC_BYTES, as a constant, unless the row `is_short`. */
SD_INLINE vec load_row(const void *from, int64_t bytes, bool is_short) {
    return is_short ? (vec)load_first(from, bytes, ITEM, (vbits){0}) : load(from);
}

SD_INLINE void apply_at(char *out, const char *x, const char *g, const vec *factor, int64_t bytes,
                        bool is_short, bool backward) {
    const vec xs = load_row(x, bytes, is_short);
    const vec y = applied(xs, backward ? load_row(g, bytes, is_short) : xs, factor, backward);
    if (is_short) store_first_words(out, (vbits)y, bytes, true);
    else store(out, y);
}

/* A row's last vector moves back to fit, and writes some elements again. */
SD_INLINE void apply_to_rows(tile_shape shape, tile_view out, tile_view x, tile_view g,
                             channel_table table, bool backward) {
    const int64_t bytes = shape.cols * ITEM, last = bytes - VEC_BYTES;
    for (int64_t layer = 0; layer < shape.depth; layer++)
        for (int64_t r = 0; r < shape.rows; r++) {
            vec factor[FACTOR_COUNT];
            EACH (k, factors_of(backward))
                factor[k] = splat(((const elem *)table.data)[k * table.pitch + r]);
            char *ys = row_of(out, layer, r), *xs = row_of(x, layer, r), *gs = row_of(g, layer, r);
            if (last < 0) {
                apply_at(ys, xs, gs, factor, bytes, true, backward);
                continue;
            }
            for (int64_t at = 0; at < last; at += VEC_BYTES)
                apply_at(ys + at, xs + at, gs + at, factor, VEC_BYTES, false, backward);
            apply_at(ys + last, xs + last, gs + last, factor, VEC_BYTES, false, backward);
        }
}

SD_INLINE void load_factors(vec *factor, channel_table table, int64_t at, int64_t bytes,
                            bool is_short, bool backward) {
    EACH (k, factors_of(backward))
        factor[k] = load_row((char *)table.data + k * table.pitch * ITEM + at, bytes, is_short);
}

SD_INLINE void apply_to_columns(tile_shape shape, tile_view out, tile_view x, tile_view g,
                                channel_table table, bool backward) {
    const int64_t bytes = shape.cols * ITEM, last = bytes - VEC_BYTES;
    vec final[FACTOR_COUNT], factor[FACTOR_COUNT];
    load_factors(final, table, sd_max(last, 0), sd_min(bytes, VEC_BYTES), true, backward);
    for (int64_t r = 0; r < shape.rows; r++) {
        char *ys = row_of(out, 0, r), *xs = row_of(x, 0, r), *gs = row_of(g, 0, r);
        if (last < 0) {
            apply_at(ys, xs, gs, final, bytes, true, backward);
            continue;
        }
        for (int64_t at = 0; at < last; at += VEC_BYTES) {
            load_factors(factor, table, at, VEC_BYTES, false, backward);
            apply_at(ys + at, xs + at, gs + at, factor, VEC_BYTES, false, backward);
        }
        apply_at(ys + last, xs + last, gs + last, final, VEC_BYTES, false, backward);
    }
}

static void sum_planar(tile_shape shape, const tile_view *x, const tile_view *g,
                       const double *pivots, channel_table sums) {
    if (g) sum_rows(shape, *x, *g, pivots, sums, true);
    else sum_rows(shape, *x, *x, pivots, sums, false);
}

static void sum_interleaved(tile_shape shape, const tile_view *x, const tile_view *g,
                            const double *pivots, channel_table sums) {
    if (g) sum_columns(shape, *x, *g, pivots, sums, true);
    else sum_columns(shape, *x, *x, pivots, sums, false);
}

static void apply_planar(tile_shape shape, const tile_view *out, const tile_view *x,
                         const tile_view *g, channel_table factors) {
    if (g) apply_to_rows(shape, *out, *x, *g, factors, true);
    else apply_to_rows(shape, *out, *x, *x, factors, false);
}

static void apply_interleaved(tile_shape shape, const tile_view *out, const tile_view *x,
                              const tile_view *g, channel_table factors) {
    if (g) apply_to_columns(shape, *out, *x, *g, factors, true);
    else apply_to_columns(shape, *out, *x, *x, factors, false);
}

const channel_loops SD_TYPED(sd_channel_loops)[2] = {
    {sum_planar, apply_planar},
    {sum_interleaved, apply_interleaved},
};
