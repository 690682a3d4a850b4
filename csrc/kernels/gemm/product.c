#include "kernels/gemm/product.h"

#include "kernels/gemm/tuning.h"

static int64_t panel_reals(const sd_tile_family *family) { return family->unit * family->widest; }

static bool has_dense_rows(const sd_method *method, sd_matrix matrix, int64_t cols) {
    return matrix.dtype == method->dtype && (cols == 1 || matrix.at.col_stride == method->item);
}

static bool must_pack_a(const sd_method *method, const sd_product *p) {
    if (has_dense_rows(method, p->a, p->k)) return false;
    if (p->a.dtype != method->dtype || method->by_dots || method->parts == 2) return true;
    return p->m > FEW_ROWS && sd_abs(p->a.at.col_stride) > NEAR_BYTES / sd_min(p->k, method->chain);
}

static bool must_pack_b(const sd_method *method, const sd_product *p) {
    if (method->parts == 2) return true;
    if (method->by_dots) return !has_dense_rows(method, sd_matrix_transposed(p->b), p->k);
    if (!has_dense_rows(method, p->b, p->n)) return true;
    if (p->m <= FEW_ROWS) return false;
    int64_t stride = sd_abs(p->b.at.row_stride);
    if (stride <= panel_reals(method->family) * method->item && p->m <= DIRECT_ROWS) return false;
    return stride % VEC_BYTES || stride > NEAR_BYTES / sd_min(p->k, method->chain);
}

sd_blocking sd_choose_blocking(const sd_method *method, const sd_product *p) {
    const int item = method->item, parts = method->parts;
    sd_blocking blocking = {
        .packs_a = must_pack_a(method, p),
        .packs_b = must_pack_b(method, p),
        .buffers_c = method->by_dots && parts == 1 ? p->c.dtype != method->dtype
                                                   : !has_dense_rows(method, p->c, p->n),
        .max_rows = p->m,
        .max_cols = p->n,
        .strip = STRIP_ROWS,
    };
    /* A slab is whole chains, and more of them if B is narrow, so that A is read in long runs. */
    int64_t chains = 1;
    if (!method->by_dots && method->chain > SHORT_CHAIN) {
        int64_t depth = blocking.packs_a ? 0
                                         : PANELS_BYTES / parts /
                                               sd_max(item * sd_min(p->n, PANELS_BYTES), VEC_BYTES);
        chains = sd_max(1, sd_max(depth, SLAB_DEPTH / parts) / method->chain);
    }
    blocking.slab = sd_min(p->k, chains * method->chain);

    const int64_t slab_bytes = sd_packed_stride(blocking.slab * item);
    if (!method->by_dots && (blocking.packs_b || blocking.buffers_c || p->m > FEW_ROWS)) {
        int64_t panel = panel_reals(method->family) / parts;
        int64_t cols =
            sd_min(PANELS_BYTES / (blocking.slab * item * parts), BUFFER_BYTES / STRIP_ROWS / item);
        blocking.max_cols = sd_min(p->n, sd_max(1, cols / panel) * panel);
        if (cols >= p->n) blocking.max_cols = p->n;
    }
    if (blocking.packs_a)
        blocking.strip = sd_clamp(STRIP_BYTES / slab_bytes / 4 * 4, 4, STRIP_ROWS);
    const int64_t row_bytes = sd_packed_stride(sd_min(blocking.max_cols, BUFFER_BYTES) * item);
    int64_t c_rows = blocking.strip;
    if (blocking.buffers_c && blocking.slab < p->k)
        c_rows = blocking.max_rows =
            sd_min(p->m, sd_max(1, BUFFER_BYTES / row_bytes / STRIP_ROWS) * STRIP_ROWS);

    if (blocking.packs_b)
        blocking.a_offset =
            parts * (method->by_dots ? blocking.max_cols * slab_bytes : blocking.slab * row_bytes);
    blocking.c_offset = blocking.a_offset + (blocking.packs_a ? blocking.strip * slab_bytes : 0);
    blocking.scratch_bytes = blocking.c_offset + (blocking.buffers_c ? c_rows * row_bytes : 0);
    return blocking;
}

/* The rows for the next tile. The last two share theirs evenly, since a flat tile is slow. */
static int next_height(const sd_tile_family *family, int width, int64_t rows) {
    int tallest = family->tallest[width];
    if (rows >= 2 * tallest) return tallest;
    int height = (int)(rows > tallest ? (rows + 1) / 2 : rows);
    return family->kernel[width][height] ? height : rows >= tallest ? tallest : 1;
}

/* Covers `rows` rows of one panel with tiles, from the top down. */
static void cover_down(const sd_tile_family *family, sd_tiles *t, int width, int64_t rows) {
    const sd_block a = t->a, c = t->c;
    t->b_next = 0;
    for (int64_t done = 0; done < rows;) {
        int height = next_height(family, width, rows - done);
        uint32_t left = (uint32_t)(rows - done);
        t->count = left % height ? sd_max(1, (int64_t)(left / height) - 1) : left / height;
        t->a = sd_block_at(a, done, 0), t->a_next = height * a.row_stride;
        t->c = sd_block_at(c, done, 0), t->c_next = height * c.row_stride;
        family->kernel[width][height](t);
        done += t->count * height;
    }
    t->a = a, t->c = c;
}

/* Covers `rows` rows of several whole panels, each row of tiles from left to right. */
static void cover_across(const sd_tile_family *family, sd_tiles *t, int64_t rows, int64_t panels,
                         int64_t panel_stride) {
    const sd_block a = t->a, c = t->c;
    t->count = panels, t->a_next = 0, t->b_next = panel_stride, t->c_next = t->cols * c.col_stride;
    for (int64_t done = 0; done < rows;) {
        int height = next_height(family, family->widest, rows - done);
        t->a = sd_block_at(a, done, 0), t->c = sd_block_at(c, done, 0);
        family->kernel[family->widest][height](t);
        done += height;
    }
    t->a = a, t->c = c;
}

/* One strip of A against one slab of B. `in_panels` says that B is as sd_pack_panels leaves it. */
static void cover_strip(const sd_tile_family *family, sd_tiles *t, int64_t rows, int64_t cols,
                        bool in_panels) {
    const int64_t wide = panel_reals(family), panels = cols / wide;
    const int64_t panel_stride = wide * t->b.col_stride * (in_panels ? t->depth : 1);
    t->cols = wide;
    if (panels > 1 && t->depth < ACROSS_DEPTH) {
        cover_across(family, t, rows, panels, panel_stride);
        t->b.data += panels * panel_stride, t->c = sd_block_at(t->c, 0, panels * wide);
    } else {
        for (int64_t p = 0; p < panels; p++) {
            cover_down(family, t, family->widest, rows);
            t->b.data += panel_stride, t->c = sd_block_at(t->c, 0, wide);
        }
    }
    int64_t rest = cols - panels * wide, ragged = in_panels ? 0 : rest & (family->unit - 1);
    if (rest > ragged) {
        t->cols = rest - ragged;
        int width = sd_tile_width(family, t->cols);
        if (in_panels) t->b.row_stride = width * VEC_BYTES;
        cover_down(family, t, width, rows);
        t->b = sd_block_at(t->b, 0, t->cols), t->c = sd_block_at(t->c, 0, t->cols);
    }
    if (ragged) {
        t->cols = ragged;
        cover_down(family, t, 0, rows);
    }
}

static sd_block prepare_slab(const sd_method *method, const sd_blocking *blocking, sd_matrix b,
                             int64_t depth, int64_t cols, char *scratch) {
    const int real = method->item / method->parts;
    if (!blocking->packs_b) return b.at;
    if (method->by_dots) return sd_pack_columns(scratch, method->dtype, b, depth, cols);
    int64_t panel_bytes = method->family->widest * VEC_BYTES;
    sd_pack_panels(scratch, method->dtype, b, depth, cols, panel_bytes);
    return (sd_block){scratch, panel_bytes, real};
}

void sd_multiply(const sd_method *method, const sd_blocking *blocking, const sd_product *p,
                 char *scratch) {
    const int parts = method->parts, item = method->item;
    const sd_block buffer = {scratch + blocking->c_offset, sd_packed_stride(p->n * item), item};
    for (int64_t k = 0; k < p->k; k += blocking->slab) {
        const int64_t depth = sd_min(blocking->slab, p->k - k);
        const sd_block slab =
            prepare_slab(method, blocking, sd_matrix_at(p->b, k, 0), depth, p->n, scratch);
        for (int64_t i = 0, rows; i < p->m; i += rows) {
            rows = sd_min(blocking->strip, p->m - i);
            sd_matrix a = sd_matrix_at(p->a, i, k);
            if (blocking->packs_a)
                a.at = sd_pack_rows(scratch + blocking->a_offset, method->dtype, a, rows, depth);
            sd_block c = sd_block_at(p->c.at, i, 0), sums = c;
            if (blocking->buffers_c) sums = sd_block_at(buffer, depth < p->k ? i : 0, 0);
            sd_tiles tiles = {a.at, slab, sums, 0, depth * parts, method->chain * parts, k > 0,
                              0,    0,    0,    0};
            if (parts == 2) tiles.a.col_stride = tiles.c.col_stride = item / 2;
            cover_strip(method->family, &tiles, rows, p->n * parts,
                        blocking->packs_b && !method->by_dots);
            if (blocking->buffers_c && k + depth == p->k)
                sd_convert_block(c, p->c.dtype, sums, method->dtype, rows, p->n);
        }
    }
}
