/* The kernels of tile.h. Signed integers use the unsigned ones, which wrap to the same bits.
 *
 * Built once for each of: float32 float64 uint32 uint64 */
#include "kernels/gemm/tile.h"

#include "kernels/gemm/tuning.h"
#include "simd/element.h"
#include "simd/lanes.h"

SD_INLINE vec multiply_add(vec a, vec b, vec c) {
#ifdef ELEMENT_IS_FLOAT
    return vfma(a, b, c);
#else
    return a * b + c;
#endif
}

SD_INLINE vec load_part(const char *from, int64_t bytes) {
    return (vec)load_first(from, bytes, ITEM, (vbits){0});
}

/* Stops the compiler from giving each row a pointer of its own to step, where one index will do. */
SD_INLINE int64_t opaque(int64_t value) {
    __asm__("" : "+r"(value));
    return value;
}

SD_INLINE const char *opaque_address(const char *address) {
    __asm__("" : "+r"(address));
    return address;
}

SD_INLINE void fetch_into_l2(const char *from, int bytes) {
    EACH (line, (bytes + SD_CACHE_LINE - 1) / SD_CACHE_LINE)
        __builtin_prefetch(from + line * SD_CACHE_LINE, 0, 2);
}

/* Fetches a little, and returns how many of the `left` steps to take before the next call. */
SD_INLINE int64_t look_ahead(sd_lookahead *ahead, int64_t left) {
    if (__builtin_expect(!ahead->rows, 1)) return left;
    fetch_into_l2(ahead->row + ahead->at, FETCH_BYTES);
    ahead->at += FETCH_BYTES;
    if (ahead->at >= ahead->row_bytes)
        ahead->at = 0, ahead->row += ahead->row_stride, ahead->rows--;
    return sd_min(left, ahead->gap);
}

typedef vec outer_sums[MAX_TILE_ROWS][MAX_TILE_WIDTH];

SD_INLINE void outer_step(outer_sums sum, const char *const *row_of_a, int64_t at, const char *b,
                          int64_t last_bytes, int rows, int width) {
    const int vectors = width ? width : 1;
    vec across[MAX_TILE_WIDTH];
    EACH (j, vectors) across[j] = width ? load(b + j * VEC_BYTES) : load_part(b, last_bytes);
    EACH (i, rows) {
        vec down = splat(*(const elem *)(row_of_a[i] + at));
        EACH (j, vectors) sum[i][j] = multiply_add(down, across[j], sum[i][j]);
    }
}

/* Short rows that follow each other without gaps, but for the last. Each is stored as `size` bytes,
 * less than twice its own, and the next overwrites the excess. */
SD_INLINE void store_spilling(char *c, outer_sums sum, int64_t bytes, int rows, int size) {
    EACH (i, rows - 1) {
        const vec row = sum[i][0];
        memcpy(c, &row, size < VEC_BYTES ? size : VEC_BYTES);
        c += opaque(bytes);
    }
}

SD_INLINE void finish_outer(const sd_tiles *t, outer_sums sum, char *c, int64_t number,
                            int64_t last_bytes, int rows, int width) {
    const int last = width ? width - 1 : 0;
    if (t->adds) {
        const bool is_bias = t->adds == SD_ADDS_BIAS;
        const char *from = is_bias ? t->bias + number * t->bias_next : c;
        const int64_t stride = is_bias ? 0 : t->c.row_stride;
        EACH (i, rows) {
            EACH (j, last) sum[i][j] += load(from + j * VEC_BYTES);
            sum[i][last] += load_part(from + last * VEC_BYTES, last_bytes);
            from += opaque(stride);
        }
    }
    if (!width && t->c.row_stride == last_bytes && last_bytes <= 32) {
        if (last_bytes > 16) store_spilling(c, sum, last_bytes, rows, 32);
        else if (last_bytes > 8) store_spilling(c, sum, last_bytes, rows, 16);
        else if (last_bytes > 4) store_spilling(c, sum, last_bytes, rows, 8);
        else store_spilling(c, sum, last_bytes, rows, 4);
        store_first_words(c + (rows - 1) * last_bytes, (vbits)sum[rows - 1][0], last_bytes, true);
        return;
    }
    EACH (i, rows) {
        EACH (j, last) store(c + j * VEC_BYTES, sum[i][j]);
        store_first_words(c + last * VEC_BYTES, (vbits)sum[i][last], last_bytes, !width);
        c += opaque(t->c.row_stride);
    }
}

SD_INLINE void outer_tile(sd_tiles *t, const char *a, const char *b, char *c, int64_t number,
                          int rows, int width) {
    const int vectors = width ? width : 1, b_bytes = vectors * VEC_BYTES;
    const int64_t last_bytes = (t->cols - (vectors - 1) * LANES) * ITEM;
    outer_sums sum;
    const char *row_of_a[MAX_TILE_ROWS];
    EACH (i, rows) {
        row_of_a[i] = opaque_address(a), a += opaque(t->a.row_stride);
        EACH (j, vectors) sum[i][j] = (vec){0};
    }

    /* Tiles of full height do most of the work, so they have a loop for constant strides. */
    const bool is_tallest = width && rows == (width == VECTOR_REGISTERS / 8 ? 6 : 8);
    int64_t at = 0, left = t->depth;
    int unfetched_rows = t->fetches_c ? rows : 0;
    if (unfetched_rows &&
        left < SHALLOW_DEPTH) { /* too late for this tile, so fetch for the next */
        const char *next = c + t->c_next + SD_CACHE_LINE - 1;
        for (; unfetched_rows; unfetched_rows--, next += t->c.row_stride)
            EACH (j, vectors) __builtin_prefetch(next + j * VEC_BYTES, 1);
    }
    do {
        int64_t steps = look_ahead(&t->ahead, left);
        if (unfetched_rows) { /* the line that a row starts within came with the tile to its left */
            fetch_into_l2(c + --unfetched_rows * t->c.row_stride + SD_CACHE_LINE - 1, b_bytes);
            steps = sd_min(steps, 2 * UNROLL);
        }
        left -= steps;
        if (is_tallest && t->a.col_stride == ITEM && t->b.row_stride == b_bytes)
            for (; steps >= UNROLL; steps -= UNROLL) {
                EACH (i, UNROLL)
                    outer_step(sum, row_of_a, at + i * ITEM, b + i * b_bytes, 0, rows, width);
                at = opaque(at + UNROLL * ITEM), b = opaque_address(b + UNROLL * b_bytes);
            }
        for (; steps; steps--) {
            outer_step(sum, row_of_a, at, b, last_bytes, rows, width);
            at = opaque(at + t->a.col_stride), b = opaque_address(b + t->b.row_stride);
        }
    } while (left);
    finish_outer(t, sum, c, number, last_bytes, rows, width);
}

enum { DOT_VECTORS = DOT_BYTES / VEC_BYTES, MAX_DOT_ROWS = 4 };
typedef vec dot_sums[MAX_DOT_ROWS][MAX_TILE_WIDTH][DOT_VECTORS];

/* One step of DOT_BYTES. If it is a `tail`, only its first `tail` bytes exist. */
SD_INLINE void dot_step(dot_sums sum, const char *a, int64_t a_stride, const char *b,
                        int64_t b_stride, int64_t at, int64_t tail, int rows, int cols) {
    EACH (v, DOT_VECTORS) {
        const int64_t part = sd_clamp(tail - v * VEC_BYTES, 0, VEC_BYTES);
        vec down[MAX_DOT_ROWS];
        EACH (i, rows) {
            const char *from = a + i * a_stride + at + v * VEC_BYTES;
            down[i] = tail ? load_part(from, part) : load(from);
        }
        EACH (j, cols) {
            const char *from = b + j * b_stride + at + v * VEC_BYTES;
            const vec across = tail ? load_part(from, part) : load(from);
            EACH (i, rows) sum[i][j][v] = multiply_add(down[i], across, sum[i][j][v]);
        }
    }
}

/* Adds up the lanes of each of `count` vectors, a power of two up to LANES. The sum of vector i
 * lands in lane i * LANES / count. */
SD_INLINE vec add_lanes(vec *sums, int count) {
    EACH (round, __builtin_ctz(LANES)) {
        const int bytes = VEC_BYTES / 2 >> round, half = count / 2;
        count = half ? half : 1;
        EACH (i, count) {
            vbits low = (vbits)sums[i], high = (vbits)sums[i + half];
            exchange_lanes(&low, &high, bytes);
            sums[i] = (vec)low + (vec)high;
        }
    }
    return sums[0];
}

/* Takes all the steps that it can four at a time, and returns the bytes that they cover. */
SD_INLINE int64_t dot_in_fours(dot_sums sum, const char *a, const char *b, int64_t bytes) {
    int64_t at = 0;
    for (; at + 4 * DOT_BYTES <= bytes; at += 4 * DOT_BYTES)
        EACH (i, 4) dot_step(&sum[i], a, 0, b, 0, at + i * DOT_BYTES, 0, 1, 1);
    EACH (v, DOT_VECTORS)
        sum[0][0][v] = (sum[0][0][v] + sum[1][0][v]) + (sum[2][0][v] + sum[3][0][v]);
    return at;
}

SD_INLINE void dot_tile(const sd_tiles *t, const char *a, const char *b, char *c, int rows,
                        int cols, bool is_lone) {
    const int64_t a_stride = t->a.row_stride, b_stride = t->b.col_stride, bytes = t->depth * ITEM;
    dot_sums sum;
    EACH (i, MAX_DOT_ROWS)
        EACH (j, cols)
            EACH (v, DOT_VECTORS) sum[i][j][v] = (vec){0};

    int64_t at = is_lone ? dot_in_fours(sum, a, b, bytes) : 0;
    for (; at + DOT_BYTES <= bytes; at = opaque(at + DOT_BYTES)) {
        if (cols == 1 && t->streams_a)
            EACH (i, rows) __builtin_prefetch(a + i * a_stride + at + 4 * FETCH_BYTES);
        dot_step(sum, a, a_stride, b, b_stride, at, 0, rows, cols);
    }
    const int64_t tail = bytes - at;
    if (tail) dot_step(sum, a, a_stride, b, b_stride, at, tail, rows, cols);

    const int count = rows * (cols == 3 ? 4 : cols), group = count < LANES ? count : LANES;
    vec folded[MAX_DOT_ROWS * MAX_TILE_WIDTH] = {0};
    EACH (i, rows)
        EACH (j, cols) {
            EACH (round, __builtin_ctz(DOT_VECTORS)) {
                const int half = DOT_VECTORS / 2 >> round;
                EACH (v, half) sum[i][j][v] += sum[i][j][v + half];
            }
            folded[j * rows + i] = sum[i][j][0];
        }
    elem totals[MAX_DOT_ROWS * MAX_TILE_WIDTH];
    EACH (i, (rows * cols + group - 1) / group)
        store(totals + i * group, add_lanes(folded + i * group, group));
    EACH (j, cols)
        EACH (i, rows) {
            elem *to = (elem *)(c + i * t->c.row_stride + j * t->c.col_stride);
            elem total = totals[(j * rows + i) * (LANES / group)];
            *to = t->adds ? *to + total : total;
        }
}

SD_INLINE void run_tiles(sd_tiles *restrict t, int family, int rows, int width) {
    const char *a = t->a.data, *b = t->b.data;
    char *c = t->c.data;
    for (int64_t i = 0; i < t->count; i++, a += t->a_next, b += t->b_next, c += t->c_next)
        if (family == SD_OUTER_TILES) outer_tile(t, a, b, c, i, rows, width);
        else dot_tile(t, a, b, c, rows, width, family == SD_LONE_DOT);
}

/* The shapes, as X(width, rows). Integer multiplication is slow enough that small tiles keep up. */
#define UP_TO_6(X, width) X(width, 1) X(width, 2) X(width, 3) X(width, 4) X(width, 5) X(width, 6)
#define UP_TO_8(X, width) UP_TO_6(X, width) X(width, 7) X(width, 8)
#if !defined(ELEMENT_IS_FLOAT)
#define OUTER_SHAPES(X) X(0, 1) X(0, 4) X(1, 1) X(1, 4) X(2, 1) X(2, 4)
#define OUTER_LIMITS 2, {4, 4, 4}
#define DOT_SHAPES(X) X(1, 1)
#define DOT_LIMITS 1, {0, 1}
#elif VECTOR_REGISTERS == 32
#define OUTER_SHAPES(X) UP_TO_8(X, 0) UP_TO_8(X, 1) UP_TO_8(X, 2) UP_TO_8(X, 3) UP_TO_6(X, 4)
#define OUTER_LIMITS 4, {8, 8, 8, 8, 6}
#else
#define OUTER_SHAPES(X) UP_TO_8(X, 0) UP_TO_8(X, 1) UP_TO_6(X, 2)
#define OUTER_LIMITS 2, {8, 8, 6}
#endif

#if defined(ELEMENT_IS_FLOAT) && VEC_BYTES == 64
#define DOT_SHAPES(X) X(1, 1) X(2, 1) X(3, 1) X(4, 1) X(1, 4) X(2, 4) X(3, 4) X(4, 4)
#define DOT_LIMITS 4, {0, 4, 4, 4, 4}
#elif defined(ELEMENT_IS_FLOAT) && VEC_BYTES == 32
#define DOT_SHAPES(X) X(1, 1) X(2, 1) X(3, 1) X(1, 4) X(2, 2) X(3, 2)
#define DOT_LIMITS 3, {0, 4, 2, 2}
#elif defined(ELEMENT_IS_FLOAT)
#define DOT_SHAPES(X) X(1, 1) X(2, 1) X(3, 1) X(1, 2)
#define DOT_LIMITS 3, {0, 2, 1, 1}
#endif

#define X(width, rows) \
    static void outer_##width##_##rows(sd_tiles *restrict t) { run_tiles(t, SD_OUTER_TILES, rows, width); }
OUTER_SHAPES(X)
#undef X
#define X(width, rows) \
    static void dot_##width##_##rows(sd_tiles *restrict t) { run_tiles(t, SD_DOT_TILES, rows, width); }
DOT_SHAPES(X)
#undef X
static void lone_dot(sd_tiles *restrict t) { run_tiles(t, SD_LONE_DOT, 1, 1); }

#define OUTER_ENTRY(width, rows) [width][rows] = outer_##width##_##rows,
#define DOT_ENTRY(width, rows) [width][rows] = dot_##width##_##rows,
const sd_tile_family SD_TYPED(sd_tiles)[SD_TILE_FAMILIES] = {
    [SD_OUTER_TILES] = {LANES, OUTER_LIMITS, {OUTER_SHAPES(OUTER_ENTRY)}},
    [SD_DOT_TILES] = {1, DOT_LIMITS, {DOT_SHAPES(DOT_ENTRY)}},
    [SD_LONE_DOT] = {1, 1, {0, 1}, {[1][1] = lone_dot}},
};
