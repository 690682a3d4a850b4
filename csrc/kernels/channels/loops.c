/* The loops of loops.h. Sums are made in float64, in a fixed number of lanes.
 *
 * Built once for each of: float32 float64 */
#include "kernels/channels/loops.h"

#include "simd/element.h"
#include "simd/folding.h"
#include "simd/lanes.h"
#include "simd/store_halves.h"
#include "simd/widen.h"

/* The lanes of each sum: as many as keep the adders busy, and still fit AVX2's registers. */
enum { FORWARD_LANES = 16, BACKWARD_LANES = 8, MOST_VECTORS = FORWARD_LANES / LANES64 };

/* The constants that a loop is compiled for. */
typedef struct {
    int dtype;
    bool backward;
} variant;

typedef struct {
    vfloat64 of[SUM_COUNT][MOST_VECTORS];
} running_sums;

SD_INLINE bool is_half(variant v) { return v.dtype != DTYPE; }
SD_INLINE int item_of(variant v) { return is_half(v) ? 2 : ITEM; }
SD_INLINE int lanes_of(variant v) { return v.backward ? BACKWARD_LANES : FORWARD_LANES; }
SD_INLINE int sums_of(variant v) { return v.backward ? SUM_COUNT : FORWARD_SUMS; }
SD_INLINE int factors_of(variant v) { return v.backward ? FACTOR_COUNT : FORWARD_FACTORS; }

SD_INLINE char *row_of(tile_view view, int64_t layer, int64_t row) {
    return view.data + layer * view.layer_stride + row * view.row_stride;
}

/* The first `count` of LANES64 elements, and then zeros. */
SD_INLINE vfloat64 load_wide(const char *from, int64_t count, bool is_short, variant v) {
    vbits some;
    if (is_short) {
        some = load_first(from, count * item_of(v), item_of(v), (vbits){0});
        from = (const char *)&some;
    }
    if (!is_half(v)) return ITEM == 4 ? load_widened(from) : (vfloat64)load_bits(from);
    const vfloat32 singles = load_repeated(from, v.dtype, LANES64);
    return load_widened(&singles);
}

/* Adds to vector `k` of each sum. Lanes beyond a short `count` must have a pivot of zero. */
SD_INLINE void add_terms(running_sums *sums, int k, const char *x, const char *g, vfloat64 pivot,
                         int64_t count, bool is_short, variant v) {
    const vfloat64 d = load_wide(x, count, is_short, v) - pivot;
    sums->of[SUM_D][k] += d;
    sums->of[SUM_DD][k] = vfma(d, d, sums->of[SUM_DD][k]);
    if (!v.backward) return;
    const vfloat64 cotangent = load_wide(g, count, is_short, v);
    sums->of[SUM_G][k] += cotangent;
    sums->of[SUM_GD][k] = vfma(cotangent, d, sums->of[SUM_GD][k]);
}

/* An element for each lane, or if it `is_short`, for the first `count`. */
SD_INLINE void add_step(running_sums *sums, const char *x, const char *g, const vfloat64 *pivots,
                        int64_t count, bool is_short, variant v) {
    EACH (k, lanes_of(v) / LANES64) {
        const int64_t some = sd_min(count - k * LANES64, LANES64), at = k * LANES64 * item_of(v);
        if (!is_short || some > 0) add_terms(sums, k, x + at, g + at, pivots[k], some, is_short, v);
    }
}

SD_INLINE void fetch_ahead(const char *x, const char *g, int64_t bytes, variant v) {
    __builtin_prefetch(x + bytes, 0, 2);
    if (v.backward) __builtin_prefetch(g + bytes, 0, 2);
}

SD_INLINE vfloat64 first_lanes(vfloat64 value, int64_t count) {
    vint64 lane = {0};
    EACH (i, LANES64) lane[i] = i;
    return (vfloat64)((vint64)value & (lane < count));
}

/* Halves are added, so that the tree is the same for any width of vector. */
SD_INLINE vfloat64 folded(vfloat64 *parts, int count) {
    EACH (round, 3)
        EACH (k, count >> (round + 1)) parts[k] += parts[k + (count >> (round + 1))];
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
                        channel_table table, variant v) {
    const int lanes = lanes_of(v), vectors = lanes / LANES64;
    const int64_t rest = shape.cols % lanes, body = (shape.cols - rest) * item_of(v);
    for (int64_t r = 0; r < shape.rows; r++) {
        running_sums sums = {0};
        vfloat64 pivot[MOST_VECTORS], last_pivot[MOST_VECTORS];
        EACH (k, vectors) {
            pivot[k] = splat64(pivots[r]);
            last_pivot[k] = first_lanes(pivot[k], rest - k * LANES64);
        }
        for (int64_t layer = 0; layer < shape.depth; layer++) {
            const char *xs = row_of(x, layer, r), *gs = row_of(g, layer, r);
            for (int64_t at = 0; at < body; at += lanes * item_of(v)) {
                fetch_ahead(xs + at, gs + at, shape.ahead, v);
                add_step(&sums, xs + at, gs + at, pivot, lanes, false, v);
            }
            if (rest) add_step(&sums, xs + body, gs + body, last_pivot, rest, true, v);
        }
        EACH (pair, sums_of(v) / 2) {
            double *total = (double *)table.data + 2 * pair * table.pitch + r;
            add_lanes(total, total + table.pitch, folded(sums.of[2 * pair], vectors),
                      folded(sums.of[2 * pair + 1], vectors));
        }
    }
}

SD_INLINE void sum_columns(tile_shape shape, tile_view x, tile_view g, const double *pivots,
                           channel_table table, variant v) {
    const int lanes = lanes_of(v), vectors = lanes / LANES64, item = item_of(v);
    int64_t c = 0;
    for (; c + lanes <= shape.cols; c += lanes) {
        running_sums sums = {0};
        vfloat64 pivot[MOST_VECTORS];
        EACH (k, vectors) pivot[k] = (vfloat64)load_bits(pivots + c + k * LANES64);
        for (int64_t r = 0; r < shape.rows; r++) {
            const char *xs = row_of(x, 0, r) + c * item, *gs = row_of(g, 0, r) + c * item;
            fetch_ahead(xs, gs, shape.ahead, v);
            add_step(&sums, xs, gs, pivot, lanes, false, v);
        }
        EACH (which, sums_of(v))
            EACH (k, vectors) {
                double *total = (double *)table.data + which * table.pitch + c + k * LANES64;
                store_bits(total, (vbits)((vfloat64)load_bits(total) + sums.of[which][k]));
            }
    }
    for (; c < shape.cols; c += LANES64) {
        const int64_t some = sd_min(shape.cols - c, LANES64);
        const vfloat64 pivot = (vfloat64)load_first(pivots + c, some * 8, 8, (vbits){0});
        running_sums sums = {0};
        for (int64_t r = 0; r < shape.rows; r++)
            add_terms(&sums, 0, row_of(x, 0, r) + c * item, row_of(g, 0, r) + c * item, pivot, some,
                      true, v);
        EACH (which, sums_of(v)) {
            double *total = (double *)table.data + which * table.pitch + c;
            vfloat64 sum = (vfloat64)load_first(total, some * 8, 8, (vbits){0}) + sums.of[which][0];
            store_first_words((char *)total, (vbits)sum, some * 8, false);
        }
    }
}

/* LANES elements, or if the row `is_short`, its `count`. */
SD_INLINE vec load_row(const char *from, int64_t count, bool is_short, variant v) {
    vbits some;
    if (is_short) {
        some = load_first(from, count * item_of(v), item_of(v), (vbits){0});
        from = (const char *)&some;
    }
    return is_half(v) ? (vec)load_as_float32(from, v.dtype) : load(from);
}

SD_INLINE void store_row(char *to, vec value, int64_t count, bool is_short, variant v) {
    char some[VEC_BYTES / 2];
    if (is_half(v)) store_halves(is_short ? some : to, (vfloat32)value, v.dtype);
    else if (is_short) store_first_words(to, (vbits)value, count * ITEM, true);
    else store(to, value);
    if (is_half(v) && is_short) memcpy(to, some, 2 * (size_t)count);
}

typedef struct {
    char *out;
    const char *x, *g;
} row_set;

SD_INLINE void apply_at(row_set row, int64_t col, const vec *factor, tile_shape shape,
                        bool is_short, variant v) {
    const int64_t at = col * item_of(v);
    fetch_ahead(row.x + at, row.g + at, shape.ahead, v);
    __builtin_prefetch(row.out + at + 1024, 1);
    const vec d = load_row(row.x + at, shape.cols, is_short, v) - factor[CENTER];
    vec y = d, offset = factor[SHIFT];
    if (v.backward) {
        y = load_row(row.g + at, shape.cols, is_short, v);
        offset = vfma(d * factor[INVERSE_SPREAD], factor[SLOPE], offset);
    }
    store_row(row.out + at, vfma(y, factor[SCALE], offset), shape.cols, is_short, v);
}

/* A row's last vector moves back to fit, and writes some elements again. */
SD_INLINE void apply_to_rows(tile_shape shape, tile_view out, tile_view x, tile_view g,
                             channel_table table, variant v) {
    const int64_t last = shape.cols - LANES;
    for (int64_t layer = 0; layer < shape.depth; layer++)
        for (int64_t r = 0; r < shape.rows; r++) {
            vec factor[FACTOR_COUNT];
            EACH (k, factors_of(v))
                factor[k] = splat(((const elem *)table.data)[k * table.pitch + r]);
            const row_set row = {row_of(out, layer, r), row_of(x, layer, r), row_of(g, layer, r)};
            for (int64_t c = 0; c < last; c += LANES) apply_at(row, c, factor, shape, false, v);
            if (last < 0) apply_at(row, 0, factor, shape, true, v);
            else apply_at(row, last, factor, shape, false, v);
        }
}

SD_INLINE void load_factors(vec *factor, channel_table table, int64_t col, int64_t count,
                            bool is_short, variant v) {
    EACH (k, factors_of(v))
        factor[k] = load_row((char *)table.data + (k * table.pitch + col) * ITEM, count, is_short,
                             (variant){DTYPE, false});
}

SD_INLINE void apply_to_columns(tile_shape shape, tile_view out, tile_view x, tile_view g,
                                channel_table table, variant v) {
    const int64_t last = shape.cols - LANES;
    vec final[FACTOR_COUNT], factor[FACTOR_COUNT];
    load_factors(final, table, sd_max(last, 0), sd_min(shape.cols, LANES), true, v);
    for (int64_t r = 0; r < shape.rows; r++) {
        const row_set row = {row_of(out, 0, r), row_of(x, 0, r), row_of(g, 0, r)};
        for (int64_t c = 0; c < last; c += LANES) {
            load_factors(factor, table, c, LANES, false, v);
            apply_at(row, c, factor, shape, false, v);
        }
        if (last < 0) apply_at(row, 0, final, shape, true, v);
        else apply_at(row, last, final, shape, false, v);
    }
}

SD_INLINE void run_variant(const tile_task *t, bool sums, variant v) {
    const tile_view g = v.backward ? t->g : t->x;
    if (sums && t->is_interleaved) sum_columns(t->shape, t->x, g, t->pivots, t->table, v);
    else if (sums) sum_rows(t->shape, t->x, g, t->pivots, t->table, v);
    else if (t->is_interleaved) apply_to_columns(t->shape, t->out, t->x, g, t->table, v);
    else apply_to_rows(t->shape, t->out, t->x, g, t->table, v);
}

SD_INLINE void run_on_dtype(const tile_task *t, bool sums, int dtype) {
    if (t->g.data) run_variant(t, sums, (variant){dtype, true});
    else run_variant(t, sums, (variant){dtype, false});
}

SD_INLINE void run(const tile_task *t, bool sums) {
    const bool may_be_half = TAKES_HALVES && DTYPE == SD_float32;
    if (may_be_half && t->dtype == SD_float16) run_on_dtype(t, sums, SD_float16);
    else if (may_be_half && t->dtype == SD_bfloat16) run_on_dtype(t, sums, SD_bfloat16);
    else run_on_dtype(t, sums, DTYPE);
}

static void sum(const tile_task *t) { run(t, true); }
static void apply(const tile_task *t) { run(t, false); }

const channel_loops SD_TYPED(sd_channel_loops) = {sum, apply};
