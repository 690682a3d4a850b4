/* Turning a dense block of short rows, such as points or pixels, into one long row per column. */
#pragma once

#include "kernels/block.h"

#define SD_MAX_UNZIPPED 8

/* `from` has `rows` rows of 2 to SD_MAX_UNZIPPED elements, and `to` gets `cols` dense rows. */
void SD_ISA(sd_unzip_uint32)(char *to, const char *from, int64_t rows, int64_t cols);
void SD_ISA(sd_unzip_uint64)(char *to, const char *from, int64_t rows, int64_t cols);

/* sd_convert_block into a dense buffer. */
SD_INLINE sd_block sd_stage_block(char *buffer, int dtype, sd_block from, int from_dtype,
                                  int64_t rows, int64_t cols) {
    const int item = sd_item_size(dtype);
    const sd_block staged = sd_dense_block(buffer, cols, item);
    if (dtype == from_dtype && (item == 4 || item == 8) && rows >= 2 && rows <= SD_MAX_UNZIPPED &&
        sd_block_is_dense(sd_block_transposed(from), cols, rows, item))
        (item == 4 ? SD_ISA(sd_unzip_uint32) : SD_ISA(sd_unzip_uint64))(buffer, from.data, cols,
                                                                        rows);
    else sd_convert_block(staged, dtype, from, from_dtype, rows, cols);
    return staged;
}
