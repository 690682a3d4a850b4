/* The kernels of tile.h.
 *
 * Built once for each of: float32 float64 */
#include "kernels/conv/tile.h"

#include "simd/accumulate.h"
#include "simd/turn.h"

typedef vec tile_sums[MAX_HEIGHT][MAX_WIDTH];

SD_INLINE void take_step(tile_sums sum, const char *const *row, const char *b, const sd_step *step,
                         int width, int height) {
    const int64_t at = step->a;
    const char *from = opaque(b + step->b);
    vec across[MAX_WIDTH];
    EACH (j, width) across[j] = load(from + j * VEC_BYTES);
    EACH (i, height) {
        const vec down = splat(*(const elem *)(row[i] + at));
        EACH (j, width) sum[i][j] = SD_BY_WIDTH(add_product, down)(sum[i][j], down, across[j]);
    }
}

/* For a tile that C does not fill. One loop for all shapes keeps the kernels small. */
SD_NOINLINE void finish_edge(const sd_stepped_product *p, const vec *sums, int64_t first, int width,
                             int height) {
    for (int64_t i = first; i < sd_min(first + height, p->height); i++)
        for (int j = 0; j < width; j++, sums++) {
            char *c = p->c + i * p->c_stride + j * VEC_BYTES;
            const int64_t bytes = sd_min(p->cols * ITEM - j * VEC_BYTES, VEC_BYTES);
            vec sum = *sums;
            if (p->adds) sum += load_part(c, bytes);
            else if (p->bias) sum += splat(((const elem *)p->bias)[i]);
            store_first_words(c, (vbits)sum, bytes, false);
        }
}

SD_INLINE void finish_tile(const sd_stepped_product *p, tile_sums sum, int64_t first, int width,
                           int height) {
    const bool has_masks = VEC_BYTES == 64;
    const int64_t last_bytes = (p->cols - (width - 1) * LANES) * ITEM, stride = p->c_stride;
    if (SD_UNLIKELY(first + height > p->height || (!has_masks && last_bytes < VEC_BYTES))) {
        vec sums[MAX_HEIGHT * MAX_WIDTH];
        EACH (i, height)
            EACH (j, width) sums[i * width + j] = sum[i][j];
        finish_edge(p, sums, first, width, height);
        return;
    }
    const int64_t bytes = has_masks ? last_bytes : VEC_BYTES;
    const int last = width - 1;
    char *c = p->c + first * stride;
    if (p->adds) {
        const char *from = c;
        EACH (i, height) {
            EACH (j, last) sum[i][j] += load(from + j * VEC_BYTES);
            sum[i][last] += load_part(from + last * VEC_BYTES, bytes);
            from = opaque(from + stride);
        }
    } else if (p->bias) {
        EACH (i, height)
            EACH (j, width) sum[i][j] += splat(((const elem *)p->bias)[first + i]);
    }
    EACH (i, height) {
        EACH (j, last) store(c + j * VEC_BYTES, sum[i][j]);
        store_first_words(c + last * VEC_BYTES, (vbits)sum[i][last], bytes, false);
        c = (char *)opaque(c + stride);
    }
}

SD_INLINE void multiply_panel(const sd_stepped_product *p, int width, int height) {
    for (int64_t first = 0; first < p->height; first += height) {
        tile_sums sum;
        const char *row[MAX_HEIGHT], *b = p->b;
        EACH (i, height) {
            row[i] = opaque(p->a + p->rows[first + i]);
            EACH (j, width) sum[i][j] = (vec){0};
        }
        const sd_step *step = p->steps;
        sd_fetch_queue *queue = p->queue;
        const int64_t fetches = sd_min(sd_min(queue->pace, queue->end - queue->next), p->depth / 2);
        const char *const *line = queue->lines + queue->next;
        queue->next += fetches;
        for (const sd_step *end = step + 2 * fetches; step < end; step += 2) {
            __builtin_prefetch(*line++, 0, 2);
            EACH (i, 2) take_step(sum, row, b, step + i, width, height);
        }
        for (const sd_step *end = p->steps + p->depth; step < end; step++)
            take_step(sum, row, b, step, width, height);
        finish_tile(p, sum, first, width, height);
    }
}

/* The shapes, as X(width, height). */
#if VEC_BYTES == 64 || defined(__aarch64__)
#define SHAPES(X) X(1, 4) X(1, 8) X(2, 4) X(2, 8) X(3, 1) X(3, 4) X(3, 8) X(4, 1) X(4, 3) X(4, 4) X(4, 6)
#define TALLEST {0, 8, 8, 8, 6}
#else
#define SHAPES(X) X(1, 4) X(1, 8) X(2, 1) X(2, 4) X(2, 6) X(3, 4)
#define TALLEST {0, 8, 6, 4}
#endif

#define X(width, height) \
    static void panel_##width##_##height(const sd_stepped_product *p) { multiply_panel(p, width, height); }
SHAPES(X)
#undef X

SD_INLINE void turn_square(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                           int64_t rows, int64_t cols, bool pads) {
    vec v[LANES];
    if (rows >= LANES && cols >= LANES) {
        load_turned(v, from, from_stride);
        EACH (i, LANES) store(to, v[i]), to = (char *)opaque(to + to_stride);
        return;
    }
    load_part_turned(v, from, from_stride, rows, sd_min(cols, LANES));
    const int64_t bytes = pads ? VEC_BYTES : sd_min(rows, LANES) * ITEM;
    EACH (i, LANES) {
        if (i >= cols) break;
        store_first_words(to, (vbits)v[i], bytes, false);
        to = (char *)opaque(to + to_stride);
    }
}

/* Scratch is the side that is padded, or else the source. The other side is walked in order. */
static void turn(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                 int64_t cols, bool pads) {
    const int64_t across = pads ? rows : cols, along = pads ? cols : rows;
    for (int64_t i = 0; i < across; i += LANES)
        for (int64_t j = 0; j < along; j += LANES) {
            const int64_t r = pads ? i : j, c = pads ? j : i;
            turn_square(to + c * to_stride + r * ITEM, to_stride, from + r * from_stride + c * ITEM,
                        from_stride, rows - r, cols - c, pads);
        }
}

static void gather(char *to, int64_t to_stride, sd_block from, int64_t rows, int64_t cols) {
    const int64_t whole = (cols - 1) / LANES * VEC_BYTES, rest = cols * ITEM - whole;
    const char *row = from.data;
    if (from.col_stride == ITEM) {
        for (; rows; rows--, to += to_stride, row += from.row_stride) {
            for (int64_t at = 0; at < whole; at += VEC_BYTES)
                store(to + at, load(opaque(row + at)));
            store(to + whole, load_part(row + whole, rest));
        }
        return;
    }
    const int64_t low = sd_min(2 * rest - ITEM, VEC_BYTES), high = 2 * rest - ITEM - low;
    for (; rows; rows--, to += to_stride, row += from.row_stride) {
        const char *pair = row;
        for (int64_t at = 0; at < whole; at += VEC_BYTES, pair += 2 * VEC_BYTES)
            store(to + at, even_lanes(load(pair), load(pair + VEC_BYTES)));
        store(to + whole, even_lanes(load_part(pair, low), load_part(pair + VEC_BYTES, high)));
    }
}

static void zip(char *to, int64_t to_stride, const char *even, const char *odd, int64_t from_stride,
                int64_t rows, int64_t cols) {
    const int64_t whole = (cols - 1) / (2 * LANES) * VEC_BYTES, rest = cols * ITEM - 2 * whole;
    for (; rows; rows--, to += to_stride, even += from_stride, odd += from_stride) {
        for (int64_t at = 0; at < whole; at += VEC_BYTES) {
            const vec a = load(even + at), b = load(odd + at);
            store(to + 2 * at, interleave_low(a, b));
            store(to + 2 * at + VEC_BYTES, interleave_high(a, b));
        }
        const vec a = load(even + whole), b = load(odd + whole);
        char *last = to + 2 * whole;
        store_first_words(last, (vbits)interleave_low(a, b), sd_min(rest, VEC_BYTES), false);
        if (rest > VEC_BYTES)
            store_first_words(last + VEC_BYTES, (vbits)interleave_high(a, b), rest - VEC_BYTES,
                              false);
    }
}

static void add(char *to, const char *from, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += VEC_BYTES)
        store(to + at, load(to + at) + load(from + at));
}

#define ENTRY(width, height) [width][height] = panel_##width##_##height,
const sd_conv_kernels SD_TYPED(sd_conv_kernels) = {ITEM, TALLEST, {SHAPES(ENTRY)}, turn, gather,
                                                   zip,  add};
