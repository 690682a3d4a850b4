/* Thin products whose B has contiguous rows. These are taken a set at a time, one from each range,
 * and outer tiles move along them. Each element of C gets the sum of one set after another. */
#include "kernels/gemm/thin.h"
#include "kernels/gemm/tuning.h"
#include "simd/widen.h"

enum { TALLEST = 6, PANEL_BYTES = THIN_PANEL * 4 };

/* Rows of A that need several tiles take several passes over a panel. The first leaves a float32
 * copy in L1 for the later ones, and all share the fetching of a panel further on. */
enum { ONLY, FIRST, LATER };

/* One panel of one set of rows, for some rows of A. */
typedef struct {
    const char *a, *b, *fetched;
    char *c, *copy;
    int64_t depth, a_stride, b_stride, fetch_stride; /* along k */
    int64_t c_stride, fetch_bytes;
} pass;

SD_INLINE void add_tile(const pass *p, int col, int dtype, int kind, int rows, int width) {
    const int item = sd_item_size(dtype);
    const int lines =
        (int)sd_max(1, width * LANES32 * item / SD_CACHE_LINE / (kind == ONLY ? 1 : 2));
    const char *a = p->a, *b = p->b + col * item;
    const char *fetched = p->fetched + (size_t)(col * p->fetch_bytes) / THIN_PANEL;
    const int64_t a_stride = p->a_stride, fetch_stride = p->fetch_stride, c_stride = p->c_stride;
    const int64_t b_stride = p->b_stride;
    char *copy = p->copy + col * 4, *c = p->c + col * 4;
    vfloat32 sum[TALLEST][MAX_TILE_WIDTH] = {0};
    for (int64_t left = p->depth; left; left--) {
        vfloat32 across[MAX_TILE_WIDTH];
        EACH (j, width) {
            across[j] = load_as_float32((kind == LATER ? copy : b) + j * LANES32 * item, dtype);
            if (kind == FIRST) store_bits(copy + j * VEC_BYTES, (vbits)across[j]);
        }
        EACH (line, lines) __builtin_prefetch(fetched + line * SD_CACHE_LINE);
        EACH (i, rows) {
            const vfloat32 down = splat32(((const sd_float32 *)a)[i]);
            EACH (j, width) sum[i][j] = vfma(down, across[j], sum[i][j]);
        }
        a += a_stride, b += b_stride, fetched += fetch_stride, copy += PANEL_BYTES;
    }
    EACH (i, rows) {
        EACH (j, width) sum[i][j] += (vfloat32)load_bits(c + j * VEC_BYTES);
        EACH (j, width) store_bits(c + j * VEC_BYTES, (vbits)sum[i][j]);
        c += c_stride;
    }
}

SD_INLINE void add_pass(const pass *p, int dtype, int kind, int rows) {
    const int width = VECTOR_REGISTERS == 32 || rows <= 2 ? 4 : 2;
#pragma GCC unroll 1
    for (int col = 0; col < THIN_PANEL; col += width * LANES32)
        add_tile(p, col, dtype, kind, rows, width);
}

/* The kernels, as X(dtype, kind, rows). */
#define TALL(X, kind) SD_THIN_DTYPES(X, kind, 4) SD_THIN_DTYPES(X, kind, 5) SD_THIN_DTYPES(X, kind, 6)
#define FLAT(X) SD_THIN_DTYPES(X, ONLY, 1) SD_THIN_DTYPES(X, ONLY, 2) SD_THIN_DTYPES(X, ONLY, 3)
#define COPIED(X) X(float32, LATER, 3) X(float32, LATER, 4) X(float32, LATER, 5) X(float32, LATER, 6)
#define PASSES(X) FLAT(X) TALL(X, ONLY) TALL(X, FIRST) COPIED(X)

#define X(dtype, kind, rows) static void dtype##_##kind##_##rows(const pass *p) { add_pass(p, SD_##dtype, kind, rows); }
PASSES(X)
#undef X
#define X(dtype, kind, rows) [SD_##dtype][kind][rows] = dtype##_##kind##_##rows,
static void (*const kernels[][LATER + 1][TALLEST + 1])(const pass *) = {PASSES(X)};
#undef X

static void add_panel(pass p, int dtype, int rows) {
    const int passes = (rows + TALLEST - 1) / TALLEST;
    const int height = rows / passes, taller = rows % passes;
    p.fetch_bytes = THIN_PANEL * sd_item_size(dtype) / passes;
    for (int i = 0; i < passes; i++) {
        const int own = height + (i < taller);
        kernels[i ? SD_float32 : dtype][i ? LATER : passes > 1 ? FIRST : ONLY][own](&p);
        p.a += own * 4, p.c += own * p.c_stride, p.fetched += p.fetch_bytes;
    }
}

/* Has the pass read a zero-filled copy instead of the `cols` columns that are left of B. */
static void fill_up(pass *p, int dtype, int64_t cols) {
    const sd_matrix rest = {{(char *)p->b, p->b_stride, sd_item_size(dtype)}, dtype};
    memset(p->copy, 0, (size_t)p->depth * PANEL_BYTES);
    sd_move_matrix((sd_matrix){{p->copy, PANEL_BYTES, 4}, SD_float32}, rest, p->depth, cols);
    p->b = p->copy, p->b_stride = PANEL_BYTES;
}

static int streams_for(const sd_product *p) {
    if (p->m == 1 && p->b.dtype == SD_float32) return LONE_ROW_STREAMS;
    return p->m <= FEWEST_ROWS ? FEWER_STREAMS : STREAMS;
}

void sd_add_along_rows(const sd_product *p, char *spare) {
    _Alignas(SD_CACHE_LINE) char copy[STREAMS * PANEL_BYTES];
    const sd_block a = {spare, 4, p->m * 4}, b = p->b.at;
    sd_move_matrix((sd_matrix){a, SD_float32}, p->a, p->m, p->k);
    /* An odd distance spreads the rows of a set over the cache. */
    const int64_t sets = sd_ceil_div(p->k, streams_for(p)) | 1;
    const int64_t row_bytes = p->n * b.col_stride;
    for (int64_t set = 0; set < sets; set++) {
        pass panel = {
            .a = sd_block_at(a, 0, set).data,
            .copy = copy,
            .a_stride = sets * a.col_stride,
            .b_stride = sets * b.row_stride,
            .c_stride = p->c.at.row_stride,
            .fetch_stride = sets * b.row_stride,
            .depth = sd_ceil_div(p->k - set, sets),
        };
        for (int64_t col = 0; col < p->n; col += THIN_PANEL) {
            panel.b = sd_block_at(b, set, col).data, panel.c = p->c.at.data + col * 4;
            panel.fetched = panel.b + ROWS_AHEAD_BYTES;
            if (col * b.col_stride + ROWS_AHEAD_BYTES >= row_bytes)
                panel.fetched += b.row_stride - row_bytes;
            const bool is_whole = p->n - col >= THIN_PANEL;
            if (!is_whole) fill_up(&panel, p->b.dtype, p->n - col);
            add_panel(panel, is_whole ? p->b.dtype : SD_float32, (int)p->m);
        }
    }
}
