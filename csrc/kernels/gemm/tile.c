/* The kernels of tile.h. Signed integers use the unsigned ones, which wrap to the same bits.
 *
 * Built once for each of: float32 float64 uint32 uint64 */
#include "kernels/gemm/tile.h"

#include "simd/element.h"
#include "simd/lanes.h"

#define TALLEST(width) ((width) == VECTOR_REGISTERS / 8 ? 6 : 8)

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

/* Fetches a little, and returns how many of the `left` steps to take before the next call. */
SD_INLINE int64_t look_ahead(sd_lookahead *ahead, int64_t left) {
    if (__builtin_expect(!ahead->rows, 1)) return left;
    const char *from = ahead->row + ahead->at;
    UNROLLED for (int at = 0; at < FETCH_BYTES; at += SD_CACHE_LINE)
        __builtin_prefetch(from + at, 0, 2);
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
    UNROLLED for (int j = 0; j < vectors; j++) across[j] =
        width ? load(b + j * VEC_BYTES) : load_part(b, last_bytes);
    UNROLLED for (int i = 0; i < rows; i++) {
        vec down = splat(*(const elem *)(row_of_a[i] + at));
        UNROLLED for (int j = 0; j < vectors; j++) sum[i][j] =
            multiply_add(down, across[j], sum[i][j]);
    }
}

/* Short rows that follow each other without gaps, but for the last. Each is stored as `size` bytes,
 * less than twice its own, and the next overwrites the excess. */
SD_INLINE void store_spilling(char *c, outer_sums sum, int64_t bytes, int rows, int size) {
    UNROLLED for (int i = 0; i < rows - 1; i++, c += opaque(bytes)) {
        const vec row = sum[i][0];
        memcpy(c, &row, size < VEC_BYTES ? size : VEC_BYTES);
    }
}

SD_INLINE void outer_tile(const sd_tiles *t, sd_lookahead *ahead, const char *a, const char *b,
                          char *c, int rows, int width) {
    const int vectors = width ? width : 1;
    const int64_t last_bytes = (t->cols - (vectors - 1) * LANES) * ITEM;
    outer_sums sum;
    const char *row_of_a[MAX_TILE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++, a += opaque(t->a.row_stride)) {
        row_of_a[i] = opaque_address(a);
        UNROLLED for (int j = 0; j < vectors; j++) sum[i][j] = (vec){0};
    }

    int64_t at = 0, left = t->depth;
    int unfetched = t->fetches_c ? rows : 0;
    do {
        int64_t steps = look_ahead(ahead, left);
        if (unfetched) {
            const char *row = c + --unfetched * t->c.row_stride + SD_CACHE_LINE - 1;
            UNROLLED for (int j = 0; j < vectors * VEC_BYTES; j += SD_CACHE_LINE)
                __builtin_prefetch(row + j, 0, 2);
            steps = sd_min(steps, 8);
        }
        left -= steps;
        if (width && rows == TALLEST(width) && t->a.col_stride == ITEM &&
            t->b.row_stride == width * VEC_BYTES)
            for (; steps >= 4; steps -= 4) {
                UNROLLED for (int i = 0; i < 4; i++) {
                    outer_step(sum, row_of_a, at + i * ITEM, b + i * width * VEC_BYTES, 0, rows,
                               width);
                }
                at = opaque(at + 4 * ITEM), b = opaque_address(b + 4 * width * VEC_BYTES);
            }
        for (; steps; steps--) {
            outer_step(sum, row_of_a, at, b, last_bytes, rows, width);
            at = opaque(at + t->a.col_stride), b = opaque_address(b + t->b.row_stride);
        }
    } while (left);

    if (t->adds) {
        const char *from = c;
        UNROLLED for (int i = 0; i < rows; i++, from += opaque(t->c.row_stride)) {
            UNROLLED for (int j = 0; j < vectors - 1; j++) sum[i][j] += load(from + j * VEC_BYTES);
            sum[i][vectors - 1] += load_part(from + (vectors - 1) * VEC_BYTES, last_bytes);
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
    UNROLLED for (int i = 0; i < rows; i++, c += opaque(t->c.row_stride)) {
        UNROLLED for (int j = 0; j < vectors - 1; j++) store(c + j * VEC_BYTES, sum[i][j]);
        store_first_words(c + (vectors - 1) * VEC_BYTES, (vbits)sum[i][vectors - 1], last_bytes,
                          !width);
    }
}

enum { DOT_VECTORS = DOT_BYTES / VEC_BYTES, MAX_DOT_ROWS = 4 };
typedef vec dot_sums[MAX_DOT_ROWS][MAX_TILE_WIDTH][DOT_VECTORS];

/* One step of DOT_BYTES, of which only the first `bytes` exist. */
SD_INLINE void dot_step(dot_sums sum, const char *a, int64_t a_stride, const char *b,
                        int64_t b_stride, int64_t at, int64_t bytes, int rows, int cols) {
    UNROLLED for (int v = 0; v < DOT_VECTORS; v++, at += VEC_BYTES) {
        const bool whole = __builtin_constant_p(bytes);
        const int64_t part = sd_clamp(bytes - v * VEC_BYTES, 0, VEC_BYTES);
        vec down[MAX_DOT_ROWS];
        UNROLLED for (int i = 0; i < rows; i++) down[i] =
            whole ? load(a + i * a_stride + at) : load_part(a + i * a_stride + at, part);
        UNROLLED for (int j = 0; j < cols; j++) {
            vec across =
                whole ? load(b + j * b_stride + at) : load_part(b + j * b_stride + at, part);
            UNROLLED for (int i = 0; i < rows; i++) sum[i][j][v] =
                multiply_add(down[i], across, sum[i][j][v]);
        }
    }
}

/* Adds up the lanes of each of `count` vectors, a power of two up to LANES. The sum of vector i
 * lands in lane i * LANES / count. */
SD_INLINE vec add_lanes(vec *sums, int count) {
    UNROLLED for (int bytes = VEC_BYTES / 2; bytes >= ITEM; bytes /= 2) {
        const int half = count / 2;
        count = half ? half : 1;
        UNROLLED for (int i = 0; i < count; i++) {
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
        UNROLLED for (int i = 0; i < 4; i++)
            dot_step(&sum[i], a, 0, b, 0, at + i * DOT_BYTES, DOT_BYTES, 1, 1);
    UNROLLED for (int v = 0; v < DOT_VECTORS; v++) sum[0][0][v] =
        (sum[0][0][v] + sum[1][0][v]) + (sum[2][0][v] + sum[3][0][v]);
    return at;
}

SD_INLINE void dot_tile(const sd_tiles *t, const char *a, const char *b, char *c, int rows,
                        int cols, bool is_lone) {
    const int64_t a_stride = t->a.row_stride, b_stride = t->b.col_stride, bytes = t->depth * ITEM;
    dot_sums sum;
    UNROLLED for (int i = 0; i < MAX_DOT_ROWS; i++) UNROLLED for (int j = 0; j < cols; j++)
        UNROLLED for (int v = 0; v < DOT_VECTORS; v++) sum[i][j][v] = (vec){0};

    int64_t at = is_lone ? dot_in_fours(sum, a, b, bytes) : 0;
    for (; at + DOT_BYTES <= bytes; at = opaque(at + DOT_BYTES))
        dot_step(sum, a, a_stride, b, b_stride, at, DOT_BYTES, rows, cols);
    if (at < bytes) dot_step(sum, a, a_stride, b, b_stride, at, bytes - at, rows, cols);

    const int count = rows * (cols == 3 ? 4 : cols), group = count < LANES ? count : LANES;
    vec folded[MAX_DOT_ROWS * MAX_TILE_WIDTH] = {0};
    UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < cols; j++) {
        UNROLLED for (int half = DOT_VECTORS / 2; half; half /= 2)
            UNROLLED for (int v = 0; v < half; v++) sum[i][j][v] += sum[i][j][v + half];
        folded[j * rows + i] = sum[i][j][0];
    }
    elem totals[MAX_DOT_ROWS * MAX_TILE_WIDTH + LANES];
    UNROLLED for (int first = 0; first < rows * cols; first += group)
        store(totals + first, add_lanes(folded + first, group));
    for (int j = 0; j < cols; j++) UNROLLED for (int i = 0; i < rows; i++) {
            elem *to = (elem *)(c + i * t->c.row_stride + j * t->c.col_stride);
            elem total = totals[(j * rows + i) * (LANES / group)];
            *to = t->adds ? *to + total : total;
        }
}

SD_INLINE void run_tiles(sd_tiles *restrict t, int family, int rows, int width) {
    const char *a = t->a.data, *b = t->b.data;
    char *c = t->c.data;
    for (int64_t left = t->count; left; left--, a += t->a_next, b += t->b_next, c += t->c_next)
        if (family == SD_OUTER_TILES) outer_tile(t, &t->ahead, a, b, c, rows, width);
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
