/* Packing: bringing a block of any dtype and strides into the form that tile kernels read.
 *
 * Most complex products run on the real kernels, in two `parts`. A row of A is taken as twice as
 * many reals, and so is a row of C. Each element z of B becomes two rows, z and i * z, to meet the
 * two parts of A's. */
#pragma once

#include "kernels/block.h"

#define sd_move_matrix SD_ISA(sd_move_matrix)
#define sd_pack_rows SD_ISA(sd_pack_rows)
#define sd_pack_panels SD_ISA(sd_pack_panels)
#define sd_pack_columns SD_ISA(sd_pack_columns)

typedef struct {
    sd_block at;
    int dtype;
} sd_matrix;

SD_INLINE sd_matrix sd_matrix_at(sd_matrix matrix, int64_t row, int64_t col) {
    return (sd_matrix){sd_block_at(matrix.at, row, col), matrix.dtype};
}

SD_INLINE sd_matrix sd_matrix_transposed(sd_matrix matrix) {
    return (sd_matrix){sd_block_transposed(matrix.at), matrix.dtype};
}

/* The stride for packed rows of this size: an odd number of cache lines, which spreads them over
 * the cache's sets. */
SD_INLINE int64_t sd_packed_stride(int64_t bytes) {
    return sd_round_up(bytes, SD_CACHE_LINE) | SD_CACHE_LINE;
}

/* sd_convert_block, with faster ways for the dtypes and layouts that products are mostly of. */
void sd_move_matrix(sd_matrix to, sd_matrix from, int64_t rows, int64_t cols);

/* A block of A, as rows of `dtype` that are sd_packed_stride apart. */
sd_block sd_pack_rows(char *to, int dtype, sd_matrix from, int64_t rows, int64_t depth);

/* The bytes across the next panel, when `left` remain. A last panel of one vector would make for
 * slow tiles, so it gets another from a neighbour that can spare it. */
SD_INLINE int64_t sd_next_panel(int64_t left, int64_t panel_bytes) {
    if (left <= panel_bytes) return left;
    bool shares = panel_bytes > 2 * VEC_BYTES && left <= panel_bytes + VEC_BYTES;
    return shares ? panel_bytes - VEC_BYTES : panel_bytes;
}

/* A block of B for outer tiles: panels one after the other, as sd_next_panel cuts them. Their rows
 * are dense, and filled up with zeros to whole vectors. */
void sd_pack_panels(char *to, int dtype, int parts, sd_matrix from, int64_t depth, int64_t cols,
                    int64_t panel_bytes);

/* A block of B for dot tiles, as columns that are sd_packed_stride apart. */
void sd_pack_columns(char *to, int dtype, int parts, sd_matrix from, int64_t depth, int64_t cols);
