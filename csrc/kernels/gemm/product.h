/* One product C = A B on one thread, blocked for the caches.
 *
 * A slab of B, a range of its rows, is packed to stay in L2. Strips of A's rows then pass over it,
 * tile by tile. Whatever the tile kernels can read or write where it lies is not copied. */
#pragma once

#include "kernels/gemm/pack.h"
#include "kernels/gemm/tile.h"

#define sd_choose_method SD_ISA(sd_choose_method)
#define sd_choose_blocking SD_ISA(sd_choose_blocking)
#define sd_multiply SD_ISA(sd_multiply)

typedef struct {
    int64_t m, n, k; /* all positive */
    sd_matrix a, b, c;
} sd_product;

SD_INLINE sd_product sd_product_transposed(const sd_product *p) {
    return (sd_product){p->n,
                        p->m,
                        p->k,
                        sd_matrix_transposed(p->b),
                        sd_matrix_transposed(p->a),
                        sd_matrix_transposed(p->c)};
}

/* The arithmetic: this alone decides the bits of a product. */
typedef struct {
    const sd_tile_family *family;
    bool by_dots;
    int dtype, item; /* of the work, which has `parts` reals to an element */
    int parts;
    int64_t chain; /* in elements */
} sd_method;

/* The way through memory. */
typedef struct {
    bool packs_a, packs_b, buffers_c;
    int64_t max_rows, max_cols; /* of the products that sd_multiply may be given */
    int64_t slab, strip;        /* rows of B and of A */
    int64_t a_offset, c_offset, scratch_bytes;
} sd_blocking;

/* Picks the method for a product of this shape and layout, whose addresses are not read. It may
 * transpose the product. */
sd_method sd_choose_method(sd_product *product, bool *transposed);

/* For pieces of a product that have at most its sizes. */
sd_blocking sd_choose_blocking(const sd_method *method, const sd_product *product);

/* `scratch` is aligned to a cache line. */
void sd_multiply(const sd_method *method, const sd_blocking *blocking, const sd_product *product,
                 char *scratch);

/* The width of the tile for up to a panel's columns. */
SD_INLINE int sd_tile_width(const sd_tile_family *family, int64_t cols) {
    return (int)((uint32_t)(cols + family->unit - 1) >> __builtin_ctz((unsigned)family->unit));
}
