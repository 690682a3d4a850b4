/* One product C = A B on one thread, blocked for the caches.
 *
 * A slab of B, a range of its rows, is packed to stay in L2. Strips of A's rows then pass over it,
 * tile by tile. The first strip packs the slab as it goes, a band of columns at a time, and all the
 * while the tiles fetch what comes next. Whatever they can read or write where it lies is not
 * copied. Threads share nothing: each takes pieces of C, and calls sd_multiply on them. */
#pragma once

#include "kernels/gemm/pack.h"
#include "kernels/gemm/tile.h"

#define sd_choose_method SD_ISA(sd_choose_method)
#define sd_subtracting_method SD_ISA(sd_subtracting_method)
#define sd_choose_blocking SD_ISA(sd_choose_blocking)
#define sd_cover_block SD_ISA(sd_cover_block)
#define sd_is_small SD_ISA(sd_is_small)
#define sd_multiply_small SD_ISA(sd_multiply_small)
#define sd_multiply_biased SD_ISA(sd_multiply_biased)

typedef struct {
    int64_t m, n, k; /* all positive */
    sd_matrix a, b, c;
} sd_product;

SD_INLINE sd_product sd_product_transposed(const sd_product *p) {
    sd_matrix a = sd_matrix_transposed(p->b), b = sd_matrix_transposed(p->a);
    return (sd_product){p->n, p->m, p->k, a, b, sd_matrix_transposed(p->c)};
}

/* The arithmetic: this alone decides the bits of a product. */
typedef struct {
    const sd_tile_family *family;
    bool by_dots;
    bool streams;    /* B is read in order, in thin slabs */
    int dtype, item; /* of the work, which has `parts` of the tiles' numbers to an element */
    int parts;
    int64_t chain;  /* the depth of a slab */
    bool in_pairs;  /* see pairs.h */
    bool subtracts; /* C -= A B; only for outer tiles, and a C with dense rows */
} sd_method;

/* The way through memory. */
typedef struct {
    bool packs_a, packs_b, buffers_c;
    bool fetches_a, fetches_b, fetches_c; /* ahead of their use, since they are large */
    bool streams_a;                       /* as in sd_tiles */
    int64_t max_rows, max_cols;           /* of the products that sd_multiply may be given */
    int64_t strip, band;                  /* rows of A and columns of B that meet at a time */
    /* Scratch holds B, then A, then C, then a row of the bias. */
    int64_t a_offset, c_offset, bias_offset, scratch_bytes;
} sd_blocking;

/* Picks the method for a product of this shape and layout, whose addresses are not read. It may
 * transpose the product. */
sd_method sd_choose_method(sd_product *product, bool *transposed);

/* The method for C -= A B, in one real dtype. */
sd_method sd_subtracting_method(const sd_product *product);

/* For pieces of a product that have at most its sizes. */
sd_blocking sd_choose_blocking(const sd_method *method, const sd_product *product);

/* C = A B + bias, where the bias has C's shape, or is NULL. It joins the sums of the first slab.
 * `scratch` is aligned to a cache line. */
void sd_multiply_biased(const sd_method *method, const sd_blocking *blocking,
                        const sd_product *product, const sd_matrix *bias, char *scratch);

SD_INLINE void sd_multiply(const sd_method *method, const sd_blocking *blocking,
                           const sd_product *product, char *scratch) {
    sd_multiply_biased(method, blocking, product, NULL, scratch);
}

/* Covers `rows` by `cols` reals of C with tiles, given the blocks and the depth in `tiles`, which
 * it uses up. `in_panels` says that B is as sd_pack_panels leaves it. */
void sd_cover_block(const sd_tile_family *family, sd_tiles *tiles, int64_t rows, int64_t cols,
                    bool in_panels);

/* Whether sd_multiply_small takes products like this one. */
bool sd_is_small(const sd_method *method, const sd_product *product);

/* The bytes from the matrices of one product to those of the next. */
typedef struct {
    int64_t a, b, c, bias;
} sd_spacing;

/* `count` products whose matrices are evenly spaced. It returns an sd_status. */
int sd_multiply_small(const sd_method *method, const sd_product *first, const sd_matrix *bias,
                      int64_t count, sd_spacing next);

SD_INLINE bool sd_has_dense_rows(const sd_method *method, sd_matrix matrix, int64_t cols) {
    return matrix.dtype == method->dtype && (cols == 1 || matrix.at.col_stride == method->item);
}
