/* Moving two-dimensional blocks between any strides and dtypes. This is how kernels absorb odd
 * layouts, so that their inner loops see only contiguous data. Source and target never overlap. */
#pragma once

#include "runtime/base.h"

#define sd_copy_block SD_ISA(sd_copy_block)
#define sd_convert_block SD_ISA(sd_convert_block)
#define sd_stream_bytes SD_ISA(sd_stream_bytes)

typedef struct {
    char *data;
    int64_t row_stride, col_stride; /* bytes */
} sd_block;

SD_INLINE sd_block sd_dense_block(void *data, int64_t cols, int item) {
    return (sd_block){data, cols * item, item};
}

SD_INLINE bool sd_block_is_dense(sd_block block, int64_t rows, int64_t cols, int item) {
    return (cols == 1 || block.col_stride == item) &&
           (rows == 1 || block.row_stride == cols * item);
}

SD_INLINE sd_block sd_block_at(sd_block block, int64_t row, int64_t col) {
    block.data += row * block.row_stride + col * block.col_stride;
    return block;
}

SD_INLINE sd_block sd_block_transposed(sd_block block) {
    return (sd_block){block.data, block.col_stride, block.row_stride};
}

void sd_copy_block(sd_block to, sd_block from, int64_t rows, int64_t cols, int item);

void sd_convert_block(sd_block to, int to_dtype, sd_block from, int from_dtype, int64_t rows,
                      int64_t cols);

/* memcpy past the caches. The caller ends its work with stream_fence(). */
void sd_stream_bytes(char *to, const char *from, int64_t bytes);
