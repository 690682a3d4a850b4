/* The kernels of tile.h. Signed integers use the unsigned ones, which wrap to the same bits.
 *
 * Built once for each of: float32 float64 uint32 uint64 complex64 complex128 */
#include "kernels/gemm/outer.h"
#include "simd/accumulate.h"
#include "simd/arithmetic.h"
#include "simd/lane_sums.h"

SD_INLINE vec broadcast(const char *from) {
    return PARTS == 2 ? (vec)splat_item(from, ITEM) : splat(*(const elem *)from);
}

/* With one vector across, the compiler does well to take the broadcast into the multiply-add. */
SD_INLINE vec add_step(vec sum, vec down, vec across, int width) {
#ifdef ELEMENT_IS_FLOAT
    if (width > 1) return add_product(sum, down, across);
#elif defined(ELEMENT_IS_COMPLEX)
    vbits real = (vbits)down, imaginary = real;
    exchange_lanes(&real, &imaginary, ITEM / 2); /* GCC builds real_twice lane by lane here */
    sum = vfma((vec)real, across, sum);
    down = (vec)(imaginary ^ (vbits)splat_parts(-0.0, 0));
    across = swap_parts(across);
#endif
    (void)width;
    return multiply_add(down, across, sum);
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
            EACH (i, rows) sum[i][j][v] = add_step(sum[i][j][v], down[i], across, 1);
        }
    }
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
    elem totals[MAX_DOT_ROWS * MAX_TILE_WIDTH][PARTS];
    EACH (i, (rows * cols + group - 1) / group)
        store(totals + i * group, add_lanes(folded + i * group, group));
    EACH (j, cols)
        EACH (i, rows) {
            elem *to = (elem *)(c + i * t->c.row_stride + j * t->c.col_stride);
            const elem *total = totals[(j * rows + i) * (LANES / group)];
            EACH (part, PARTS) to[part] = t->adds ? to[part] + total[part] : total[part];
        }
}

SD_INLINE void dot_tiles(const sd_tiles *restrict t, int rows, int cols, bool is_lone) {
    const char *a = t->a.data, *b = t->b.data;
    char *c = t->c.data;
    for (int64_t i = 0; i < t->count; i++, a += t->a_next, b += t->b_next, c += t->c_next)
        dot_tile(t, a, b, c, rows, cols, is_lone);
}

/* The shapes, as X(width, rows). Integer multiplication is slow enough that small tiles keep up,
 * and complex tiles are only for products that are bound by memory. */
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
    static void outer_##width##_##rows(sd_tiles *restrict t) { outer_tiles(t, rows, width); }
OUTER_SHAPES(X)
#undef X
#define X(width, rows) \
    static void dot_##width##_##rows(sd_tiles *restrict t) { dot_tiles(t, rows, width, false); }
DOT_SHAPES(X)
#undef X
static void lone_dot(sd_tiles *restrict t) { dot_tiles(t, 1, 1, true); }

#define OUTER_ENTRY(width, rows) [width][rows] = outer_##width##_##rows,
#define DOT_ENTRY(width, rows) [width][rows] = dot_##width##_##rows,
const sd_tile_family SD_TYPED(sd_tiles)[SD_TILE_FAMILIES] = {
    [SD_OUTER_TILES] = {LANES, OUTER_LIMITS, {OUTER_SHAPES(OUTER_ENTRY)}},
    [SD_DOT_TILES] = {1, DOT_LIMITS, {DOT_SHAPES(DOT_ENTRY)}},
    [SD_LONE_DOT] = {1, 1, {0, 1}, {[1][1] = lone_dot}},
};
