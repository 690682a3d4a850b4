/* Counting and packing under a contiguous mask, in which any nonzero byte is true. */
#pragma once

#include "kernels/block.h"

#define sd_count_true SD_ISA(sd_count_true)
#define sd_compress SD_ISA(sd_compress)

int64_t sd_count_true(const char *mask, int64_t count);

/* Packs the selected elements at `to`, which needs room for all `count`, and returns how many. */
int64_t sd_compress(void *to, const void *from, const char *mask, int64_t count, int item);

/* A block as contiguous elements of `to_dtype`: where it lies if it is so, or else in `buffer`. */
SD_INLINE const char *sd_contiguous(char *buffer, int to_dtype, sd_block from, int from_dtype,
                                    int64_t rows, int64_t cols) {
    const int item = sd_item_size(to_dtype);
    if (from_dtype == to_dtype && sd_block_is_dense(from, rows, cols, item)) return from.data;
    sd_convert_block(sd_dense_block(buffer, cols, item), to_dtype, from, from_dtype, rows, cols);
    return buffer;
}
