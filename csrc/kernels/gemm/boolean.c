#include "kernels/gemm/boolean.h"

#include "kernels/gemm/tuning.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"
#include "simd/compress.h"

enum { C, A, B };
enum { PIECE = 512, FEW_LINES = 8 }; /* a piece of C has at most PIECE rows and columns */

typedef union {
    uint64_t word[PIECE / WORD_BITS];
    vbits vector[PIECE / 8 / VEC_BYTES];
} row_bits;

/* The work on a piece, which takes WORD_BITS steps along k at a time. */
typedef struct {
    row_bits c[PIECE], b[WORD_BITS];
    uint64_t a[PIECE];   /* of each open row */
    int16_t open[PIECE]; /* the rows of C that still have a false element */
    char staged[PIECE * WORD_BITS];
} workplace;

typedef struct {
    const sd_product *first;
    const sd_axes *batch;
    int64_t row_pieces, col_pieces;
} boolean_job;

static bool suits_scans(const sd_product *p) {
    return sd_min(p->m, p->n) <= FEW_LINES && p->a.at.col_stride == 1 && p->b.at.row_stride == 1;
}

/* Whether two lines, of WORD_BITS elements or more, are both true somewhere. */
SD_INLINE bool lines_meet(const char *a, const char *b, int64_t length) {
    const int64_t last = length - WORD_BITS;
    for (int64_t k = 0; k < last; k += WORD_BITS)
        if (nonzero_bits(a + k) & nonzero_bits(b + k)) return true;
    return nonzero_bits(a + last) & nonzero_bits(b + last);
}

SD_INLINE void scan_lines(sd_block c, sd_block a, sd_block b, int64_t m, int64_t n, int64_t k) {
    for (int64_t i = 0; i < m; i++)
        for (int64_t j = 0; j < n; j++)
            *sd_block_at(c, i, j).data =
                lines_meet(a.data + i * a.row_stride, b.data + j * b.col_stride, k);
}

static sd_block with_dense_rows(sd_block block, int64_t rows, int64_t cols, char *room) {
    if (block.col_stride == 1 || cols == 1) return block;
    const sd_block staged = sd_dense_block(room, cols, 1);
    sd_copy_block(staged, block, rows, cols, 1);
    return staged;
}

/* Packs only the rows whose bits are set in `needed`. */
static void pack_rows(row_bits *to, sd_block from, int64_t cols, uint64_t needed) {
    for (; needed; needed &= needed - 1) {
        const int k = __builtin_ctzll(needed);
        for (int64_t j = 0; j < cols; j += WORD_BITS)
            to[k].word[j / WORD_BITS] = first_nonzero_bits(sd_block_at(from, k, j).data, cols - j);
    }
}

/* Joins the chosen rows of B into a row of C, and tells whether that still has a false element. */
SD_INLINE bool join_rows(row_bits *c, const row_bits *b, uint64_t chosen) {
    row_bits joined = *c;
    for (; chosen; chosen &= chosen - 1)
        EACH (v, (int)SD_LENGTH(joined.vector))
            joined.vector[v] |= b[__builtin_ctzll(chosen)].vector[v];
    vbits all = joined.vector[0];
    EACH (v, (int)SD_LENGTH(joined.vector)) all &= c->vector[v] = joined.vector[v];
    return vany((vint8)all != -1);
}

static void unpack_row(char *to, const row_bits *from, int64_t cols) {
    const uint64_t ones = 0x0101010101010101, own_bit = 0x8040201008040201;
    for (int64_t j = 0; j < cols; j += 8) {
        const uint64_t bits = from->word[j / WORD_BITS] >> j % WORD_BITS & 0xff;
        *(sd_uint64 *)(to + j) = ((bits * ones & own_bit) + 0x7f * ones) >> 7 & ones;
    }
}

/* A row of C is the union of the rows of B that a row of A chooses. */
static void join_piece(workplace *w, const sd_product *p) {
    row_bits start = {0}; /* the bits beyond the last column count as settled */
    for (int64_t j = p->n; j < PIECE; j = (j | (WORD_BITS - 1)) + 1)
        start.word[j / WORD_BITS] = UINT64_MAX << j % WORD_BITS;
    for (int i = 0; i < p->m; i++) w->c[i] = start, w->open[i] = (int16_t)i;
    memset(w->b, 0, sizeof w->b);

    for (int64_t k = 0, open = p->m; k < p->k && open; k += WORD_BITS) {
        const int64_t depth = sd_min(WORD_BITS, p->k - k);
        const sd_block a = with_dense_rows(sd_block_at(p->a.at, 0, k), p->m, depth, w->staged);
        uint64_t needed = 0;
        for (int64_t i = 0; i < open; i++)
            needed |= w->a[i] = first_nonzero_bits(a.data + w->open[i] * a.row_stride, depth);
        if (!needed) continue;
        const sd_block b = with_dense_rows(sd_block_at(p->b.at, k, 0), depth, p->n, w->staged);
        pack_rows(w->b, b, p->n, needed);
        int64_t kept = 0;
        for (int64_t i = 0; i < open; i++) {
            w->open[kept] = w->open[i];
            kept += join_rows(&w->c[w->open[i]], w->b, w->a[i]);
        }
        open = kept;
    }

    const sd_block staged = sd_dense_block(w->staged, sd_round_up(p->n, 8), 1);
    for (int64_t first = 0; first < p->m; first += WORD_BITS) {
        const int64_t rows = sd_min(WORD_BITS, p->m - first);
        for (int64_t i = 0; i < rows; i++)
            unpack_row(sd_block_at(staged, i, 0).data, &w->c[first + i], p->n);
        sd_copy_block(sd_block_at(p->c.at, first, 0), staged, rows, p->n, 1);
    }
}

/* Items are pieces of C, numbered by product, then columns, then rows. */
static int multiply_pieces(void *context, int64_t begin, int64_t end) {
    const boolean_job *job = context;
    const sd_product whole = *job->first;
    const int64_t pieces = job->row_pieces * job->col_pieces;
    const bool scans = suits_scans(&whole);
    workplace *w = scans ? NULL : sd_scratch(sizeof(workplace));
    if (!scans && !w) return SD_NO_MEMORY;
    sd_cursor product;
    sd_cursor_seek(&product, job->batch, begin / pieces);
    int64_t row = begin % job->row_pieces * PIECE, col = begin % pieces / job->row_pieces * PIECE;
    for (; begin < end; begin++) {
        const int64_t m = sd_min(PIECE, whole.m - row), n = sd_min(PIECE, whole.n - col);
        sd_matrix a = sd_matrix_at(whole.a, row, 0), b = sd_matrix_at(whole.b, 0, col);
        sd_matrix c = sd_matrix_at(whole.c, row, col);
        a.at.data += product.offset[A], b.at.data += product.offset[B];
        c.at.data += product.offset[C];
        if (scans) scan_lines(c.at, a.at, b.at, m, n, whole.k);
        else join_piece(w, &(sd_product){m, n, whole.k, a, b, c});
        if ((row += PIECE) < whole.m) continue;
        row = 0;
        if ((col += PIECE) >= whole.n) col = 0, sd_cursor_next(&product, job->batch);
    }
    return SD_OK;
}

int sd_multiply_boolean(const sd_product *first, const sd_axes *batch) {
    boolean_job job = {first, batch, sd_ceil_div(first->m, PIECE), sd_ceil_div(first->n, PIECE)};
    const int64_t lines = sd_min(first->m, PIECE) + sd_min(first->n, PIECE);
    const int64_t grain = GRAIN_CYCLES * SD_CACHE_LINE / READ_CYCLES / lines / first->k;
    return sd_parallel_for(sd_axes_size(batch) * job.row_pieces * job.col_pieces, grain,
                           multiply_pieces, &job);
}

bool sd_choose_boolean(sd_product *p, bool *transposed) {
    if (p->c.dtype != SD_boolean || p->k < WORD_BITS) return false;
    if (suits_scans(p)) *transposed = p->n > p->m; /* the few lines stay in the cache */
    else if (p->m * p->n == 1) return false;       /* no row would have anything to join */
    else if (p->m > p->n) *transposed = p->a.at.row_stride == 1;
    else *transposed = p->b.at.row_stride == 1 && p->a.at.row_stride == 1 && p->m > FEW_LINES;
    if (*transposed) *p = sd_product_transposed(p);
    return true;
}
