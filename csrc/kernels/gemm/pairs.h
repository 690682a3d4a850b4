/* Products of bfloat16 on a CPU that multiplies them in pairs, as only the avx512 build can.
 *
 * Two steps along k are packed in a word, and outer tiles take a word where they would a float32.
 * An odd depth is filled up with zero. The earlier step is in the upper half, which is added first,
 * so the result is that of float32 tiles, except that subnormal operands and sums count as zero. */
#pragma once

#include "kernels/gemm/product.h"

#define HAS_PAIRS (VEC_BYTES == 64)

#define sd_pair_tiles SD_ISA(sd_pair_tiles)
#define sd_prefer_pairs SD_ISA(sd_prefer_pairs)
#define sd_pack_paired_rows SD_ISA(sd_pack_paired_rows)
#define sd_pack_paired_panels SD_ISA(sd_pack_paired_panels)

extern const sd_tile_family sd_pair_tiles;

/* Changes the method of a product that is not small to pairs, if they can do it. */
void sd_prefer_pairs(sd_method *method, const sd_product *product);

/* As sd_pack_rows and sd_pack_panels. */
sd_block sd_pack_paired_rows(char *to, sd_matrix from, int64_t rows, int64_t depth);
void sd_pack_paired_panels(char *to, sd_matrix from, int64_t depth, int64_t cols,
                           int64_t panel_bytes);

/* The elements of the work's dtype that so many steps along k are packed in. */
SD_INLINE int64_t sd_packed_depth(const sd_method *method, int64_t depth) {
    return method->in_pairs ? (depth + 1) / 2 : depth;
}
