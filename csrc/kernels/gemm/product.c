#include "kernels/gemm/product.h"

#include "kernels/gemm/pairs.h"
#include "kernels/gemm/tuning.h"

static int64_t panel_width(const sd_tile_family *family) { return family->unit * family->widest; }

/* Covers `rows` rows of one panel with tiles, from the top down. */
static void cover_down(const sd_tile_family *family, sd_tiles *t, int width, int64_t rows) {
    char *const a = t->a.data, *const c = t->c.data;
    t->b_next = t->bias_next = 0;
    while (rows) {
        const uint32_t height = (uint32_t)sd_tile_height(family, width, rows);
        const int64_t whole = (uint32_t)rows / height;
        t->count = whole - (whole > 1 && whole * height < rows);
        t->a_next = height * t->a.row_stride, t->c_next = height * t->c.row_stride;
        family->kernel[width][height](t);
        t->a.data += t->count * t->a_next, t->c.data += t->count * t->c_next;
        rows -= t->count * height;
    }
    t->a.data = a, t->c.data = c;
}

/* Covers `rows` rows of several whole panels, each row of tiles from left to right. */
static void cover_across(const sd_tile_family *family, sd_tiles *t, int64_t rows, int64_t panels,
                         int64_t panel_stride) {
    char *const a = t->a.data, *const c = t->c.data;
    t->count = panels, t->a_next = 0, t->b_next = panel_stride;
    t->c_next = t->bias_next = t->cols * t->c.col_stride;
    for (int height; rows; rows -= height) {
        height = sd_tile_height(family, family->widest, rows);
        family->kernel[family->widest][height](t);
        t->a.data += height * t->a.row_stride, t->c.data += height * t->c.row_stride;
    }
    t->a.data = a, t->c.data = c;
}

/* Moves on by `count` panels of t->cols columns. */
static void skip_panels(sd_tiles *t, int64_t count, bool in_panels) {
    t->b.data += count * t->cols * t->b.col_stride * (in_panels ? t->depth : 1);
    t->c.data += count * t->cols * t->c.col_stride;
    if (t->adds == SD_ADDS_BIAS) t->bias += count * t->cols * t->c.col_stride;
}

void sd_cover_block(const sd_tile_family *family, sd_tiles *t, int64_t rows, int64_t cols,
                    bool in_panels) {
    const int64_t wide = panel_width(family), real = t->b.col_stride;
    int64_t panels = cols / wide;
    if (in_panels && panels &&
        sd_next_panel((wide + cols % wide) * real, wide * real) < wide * real)
        panels--;
    cols -= panels * wide;
    t->cols = wide;
    /* A few rows that need several tiles share each panel while it is in L1. */
    if (panels > 1 &&
        (family->unit == 1 || rows <= family->tallest[family->widest] || rows > FEW_ROWS)) {
        cover_across(family, t, rows, panels, wide * real * (in_panels ? t->depth : 1));
        skip_panels(t, panels, in_panels);
    } else {
        for (; panels; panels--, skip_panels(t, 1, in_panels))
            cover_down(family, t, family->widest, rows);
    }
    for (; cols; cols -= t->cols, skip_panels(t, 1, in_panels)) {
        /* Only a packed panel can be read up to the end of a vector. */
        if (in_panels) t->cols = cols > wide ? wide - family->unit : cols;
        else t->cols = cols < family->unit ? cols : cols & -family->unit;
        const int width = sd_tile_width(family, t->cols);
        if (in_panels) t->b.row_stride = width * VEC_BYTES;
        cover_down(family, t, (in_panels ? 2 * t->cols : t->cols) < family->unit ? 0 : width, rows);
    }
}

typedef struct {
    const sd_method *method;
    const sd_blocking *blocking;
    const sd_product *product;
    char *scratch;
    const sd_matrix *bias;
    const char *bias_row; /* if one row in the work's dtype stands for it */
} workplace;

/* Where a strip of A meets a band of B. */
typedef struct {
    int64_t row, rows, col, cols, k, depth;
} meeting;

static int64_t tile_depth(const sd_method *method, const meeting *at) {
    return sd_packed_depth(method, at->depth) * method->parts;
}

/* B is packed as the first strip comes to it, and stays for the others. */
static sd_block band_of_b(const workplace *w, const meeting *at) {
    const sd_method *method = w->method;
    const sd_matrix b = sd_matrix_at(w->product->b, at->k, at->col);
    if (!w->blocking->packs_b) return b.at;
    const int real = method->parts == 2 ? method->item / 2 : method->item;
    sd_block packed = {w->scratch, real, sd_packed_stride(at->depth * method->item)};
    if (method->by_dots) {
        if (at->row == 0)
            sd_pack_columns(packed.data, method->dtype, method->parts, b, at->depth, at->cols);
        return packed;
    }
    packed = (sd_block){w->scratch, method->family->widest * VEC_BYTES, real};
    if (at->rows < w->product->m) packed.data += at->col * tile_depth(method, at) * method->item;
    if (at->row == 0 && method->in_pairs)
        sd_pack_paired_panels(packed.data, b, at->depth, at->cols, packed.row_stride);
    else if (at->row == 0)
        sd_pack_panels(packed.data, method->dtype, method->parts, b, at->depth, at->cols,
                       packed.row_stride);
    return packed;
}

/* Has a block fetched while outer tiles cover `at`, if its rows or columns are contiguous. */
static sd_lookahead fetch_during(const workplace *w, const meeting *at, sd_matrix matrix,
                                 int64_t rows, int64_t cols) {
    const int item = sd_item_size(matrix.dtype);
    sd_lookahead ahead = {matrix.at.data, rows, cols * item, matrix.at.row_stride, 0, 1};
    if (matrix.at.col_stride != item) {
        if (matrix.at.row_stride != item) return (sd_lookahead){0};
        ahead = (sd_lookahead){matrix.at.data, cols, rows * item, matrix.at.col_stride, 0, 1};
    }
    if (ahead.row_stride == ahead.row_bytes) ahead.row_bytes *= ahead.rows, ahead.rows = 1;

    const sd_tile_family *family = w->method->family;
    const int64_t reals = at->cols * w->method->parts, wide = panel_width(family);
    const int tallest = family->tallest[sd_tile_width(family, sd_min(reals, wide))];
    const int64_t tiles = sd_ceil_div(at->rows, tallest) * sd_ceil_div(reals, wide);
    const int64_t fetches = ahead.rows * sd_ceil_div(ahead.row_bytes, FETCH_BYTES);
    ahead.gap = sd_max(1, tiles * tile_depth(w->method, at) / fetches);
    if (ahead.gap > UNROLL) ahead.gap -= ahead.gap % UNROLL;
    return ahead;
}

/* Whatever the meeting after `at` is the first to read. */
static sd_lookahead next_needed(const workplace *w, const meeting *at) {
    const sd_product *p = w->product;
    const sd_blocking *blocking = w->blocking;
    meeting next = *at;
    if ((next.col += at->cols) == p->n) next.col = 0, next.row += at->rows;
    if (next.row == p->m) next.row = 0, next.k += at->depth;
    next.depth = sd_min(at->depth, p->k - next.k);
    if (next.depth && next.row == 0 && blocking->fetches_b)
        return fetch_during(w, at, sd_matrix_at(p->b, next.k, next.col), next.depth,
                            sd_min(blocking->band, p->n - next.col));
    if (next.depth && next.col == 0 && blocking->fetches_a)
        return fetch_during(w, at, sd_matrix_at(p->a, next.row, next.k),
                            sd_min(blocking->strip, p->m - next.row), next.depth);
    return (sd_lookahead){0};
}

static void multiply_strip(const workplace *w, meeting *at) {
    const sd_method *method = w->method;
    const sd_blocking *blocking = w->blocking;
    const sd_product *p = w->product;
    sd_matrix a = sd_matrix_at(p->a, at->row, at->k);
    char *const room_for_a = w->scratch + blocking->a_offset;
    if (method->in_pairs) a.at = sd_pack_paired_rows(room_for_a, a, at->rows, at->depth);
    else if (blocking->packs_a)
        a.at = sd_pack_rows(room_for_a, method->dtype, a, at->rows, at->depth);
    const sd_matrix c = sd_matrix_at(p->c, at->row, 0);
    sd_matrix sums = c;
    if (blocking->buffers_c) {
        sd_block buffer = {w->scratch + blocking->c_offset, sd_packed_stride(p->n * method->item),
                           method->item};
        sums = (sd_matrix){sd_block_at(buffer, at->depth < p->k ? at->row : 0, 0), method->dtype};
    }

    sd_tiles t;
    t.depth = tile_depth(method, at), t.fetches_c = blocking->fetches_c;
    t.adds = method->subtracts ? SD_SUBTRACTS_FROM_C : at->k > 0 || w->bias;
    if (at->k == 0 && w->bias_row) t.adds = SD_ADDS_BIAS;
    else if (at->k == 0 && w->bias)
        sd_move_matrix(sums, sd_matrix_at(*w->bias, at->row, 0), at->rows, p->n);
    t.ahead.rows = 0, t.streams_a = blocking->streams_a;
    for (at->col = 0; at->col < p->n; at->col += at->cols) {
        const int64_t left = p->n - at->col;
        const bool takes_rest = at->row || (left - blocking->band) * method->item <= VEC_BYTES;
        at->cols = takes_rest ? left : blocking->band;
        t.a = a.at, t.b = band_of_b(w, at), t.c = sd_block_at(sums.at, 0, at->col);
        if (w->bias_row) t.bias = w->bias_row + at->col * method->item;
        if (method->parts == 2) t.a.col_stride = t.c.col_stride = method->item / 2;
        if (blocking->fetches_a || blocking->fetches_b) t.ahead = next_needed(w, at);
        sd_cover_block(method->family, &t, at->rows, at->cols * method->parts,
                       blocking->packs_b && !method->by_dots);
    }
    if (blocking->buffers_c && at->k + at->depth == p->k) sd_move_matrix(c, sums, at->rows, p->n);
}

/* Outer tiles add a bias themselves if its rows are all the same. Any other is put in C first. */
static const char *row_of_bias(const workplace *w) {
    const sd_method *method = w->method;
    const sd_product *p = w->product;
    if (!w->bias || method->by_dots || (p->m > 1 && w->bias->at.row_stride)) return NULL;
    if (sd_has_dense_rows(method, *w->bias, p->n)) return w->bias->at.data;
    if (w->blocking->bias_offset == w->blocking->scratch_bytes) return NULL;
    return sd_pack_rows(w->scratch + w->blocking->bias_offset, method->dtype, *w->bias, 1, p->n)
        .data;
}

void sd_multiply_biased(const sd_method *method, const sd_blocking *blocking, const sd_product *p,
                        const sd_matrix *bias, char *scratch) {
    workplace w = {method, blocking, p, scratch, bias, NULL};
    w.bias_row = row_of_bias(&w);
    meeting at;
    for (at.k = 0; at.k < p->k; at.k += at.depth) {
        at.depth = sd_min(method->chain, p->k - at.k);
        for (at.row = 0; at.row < p->m; at.row += at.rows) {
            at.rows = p->m - at.row;
            if (at.rows > blocking->strip + STRIP_SLACK) at.rows = blocking->strip;
            multiply_strip(&w, &at);
        }
    }
}
