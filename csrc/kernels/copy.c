/* Block copies within one dtype. */
#include "kernels/block.h"
#include "simd/transpose.h"

enum { MEMCPY_BYTES = 512 }; /* from here on a call of memcpy pays */

/* Rows of `width` to 2 * `width` bytes, as two moves that may overlap. */
SD_INLINE void copy_short_rows(sd_block to, sd_block from, int64_t rows, int64_t bytes, int width) {
    for (int64_t r = 0; r < rows; r++, to.data += to.row_stride, from.data += from.row_stride) {
        memcpy(to.data, from.data, width);
        memcpy(to.data + bytes - width, from.data + bytes - width, width);
    }
}

static void copy_rows(sd_block to, sd_block from, int64_t rows, int64_t bytes) {
    if (bytes < 2) copy_short_rows(to, from, rows, bytes, 1);
    else if (bytes < 4) copy_short_rows(to, from, rows, bytes, 2);
    else if (bytes < 8) copy_short_rows(to, from, rows, bytes, 4);
    else if (bytes <= 16) copy_short_rows(to, from, rows, bytes, 8);
    else if (bytes <= 32) copy_short_rows(to, from, rows, bytes, 16);
    else if (bytes <= 64) copy_short_rows(to, from, rows, bytes, 32);
    else
        for (int64_t r = 0; r < rows; r++, to.data += to.row_stride, from.data += from.row_stride) {
            if (bytes >= MEMCPY_BYTES) {
                memcpy(to.data, from.data, (size_t)bytes);
                continue;
            }
            for (int64_t i = 0; i + VEC_BYTES < bytes; i += VEC_BYTES)
                store_bits(to.data + i, load_bits(from.data + i));
            store_bits(to.data + bytes - VEC_BYTES, load_bits(from.data + bytes - VEC_BYTES));
        }
}

SD_INLINE void copy_strided(char *restrict to, int64_t to_step, const char *restrict from,
                            int64_t from_step, int64_t count, int item) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, item);
}

/* The same with constant steps, which the compiler turns into shuffles. */
SD_INLINE void copy_every(char *restrict to, const char *restrict from, int every, int64_t count,
                          int item) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * item, from + i * every * item, item);
}

SD_INLINE void copy_elements(sd_block to, sd_block from, int64_t rows, int64_t cols, int item) {
    if (cols < 8 && rows > cols) {
        to = sd_block_transposed(to), from = sd_block_transposed(from);
        int64_t longer = rows;
        rows = cols, cols = longer;
    }
    bool packs = to.col_stride == item && item <= 8;
    for (int64_t r = 0; r < rows; r++, to.data += to.row_stride, from.data += from.row_stride) {
        if (packs && from.col_stride == -item) copy_every(to.data, from.data, -1, cols, item);
        else if (packs && from.col_stride == 2 * item)
            copy_every(to.data, from.data, 2, cols, item);
        else if (packs && from.col_stride == 3 * item)
            copy_every(to.data, from.data, 3, cols, item);
        else copy_strided(to.data, to.col_stride, from.data, from.col_stride, cols, item);
    }
}

/* Each row of the target is contiguous and repeats one element. */
SD_INLINE void fill_rows(sd_block to, sd_block from, int64_t rows, int64_t cols, int item) {
    int64_t bytes = cols * item, r = 0;
    if (bytes >= VEC_BYTES) {
        for (; r < rows; r++, to.data += to.row_stride, from.data += from.row_stride) {
            vbits value = splat_item(from.data, item);
            for (int64_t i = 0; i + VEC_BYTES < bytes; i += VEC_BYTES)
                store_bits(to.data + i, value);
            store_bits(to.data + bytes - VEC_BYTES, value);
        }
        return;
    }
    /* In a dense target a whole vector may spill into rows that are written later. */
    int64_t spilling = to.row_stride == bytes ? rows - VEC_BYTES / bytes : 0;
#pragma GCC unroll 4
    for (; r < spilling; r++)
        store_bits(to.data + r * bytes, splat_item(from.data + r * from.row_stride, item));
    for (; r < rows; r++)
        copy_strided(to.data + r * to.row_stride, item, from.data + r * from.row_stride, 0, cols,
                     item);
}

/* The target's rows and the source's columns are contiguous. At the edges a square moves back to
 * fit, and copies some elements again. */
SD_INLINE void transpose(sd_block to, sd_block from, int64_t rows, int64_t cols, int item) {
    const int n = 16 / item, wide = cols >= 2 * n ? 2 * n : n;
    const bool is_far = sd_abs(from.col_stride) >= 4096; /* processors fetch ahead within a page */
    for (int64_t c = 0; c < cols; c += wide) {
        int64_t col = sd_min(c, cols - wide);
        for (int64_t r = 0; r < rows; r += n) {
            int64_t row = sd_min(r, rows - n);
            char *target = to.data + row * to.row_stride + col * item;
            const char *source = from.data + col * from.col_stride + row * item;
            if (is_far && r * item % SD_CACHE_LINE == 0)
                for (int k = 16; k < 16 + wide; k++)
                    __builtin_prefetch(source + k * from.col_stride + SD_CACHE_LINE * 3 / 4);
            if (wide > n)
                transpose_two_squares(target, to.row_stride, source, from.col_stride, item);
            else transpose_square(target, to.row_stride, source, from.col_stride, item);
        }
    }
}

SD_INLINE void copy_block_of(sd_block to, sd_block from, int64_t rows, int64_t cols, int item) {
    bool packs = to.col_stride == item;
    if (packs && from.col_stride == 0) fill_rows(to, from, rows, cols, item);
    else if (packs && from.row_stride == item && item < 16 && sd_min(rows, cols) >= 16 / item)
        transpose(to, from, rows, cols, item);
    else copy_elements(to, from, rows, cols, item);
}

void sd_copy_block(sd_block to, sd_block from, int64_t rows, int64_t cols, int item) {
    if (rows == 0 || cols == 0) return;
    if (cols == 1 || (rows > 1 && to.row_stride == item && to.col_stride != item)) {
        to = sd_block_transposed(to), from = sd_block_transposed(from);
        int64_t other = rows;
        rows = cols, cols = other;
    }
    if (to.row_stride == cols * to.col_stride && from.row_stride == cols * from.col_stride)
        cols *= rows, rows = 1;
    if (to.col_stride == -item) {
        to = sd_block_at(to, 0, cols - 1), from = sd_block_at(from, 0, cols - 1);
        to.col_stride = item, from.col_stride = -from.col_stride;
    }
    if (cols == 1 || (to.col_stride == item && from.col_stride == item)) {
        copy_rows(to, from, rows, cols * item);
        return;
    }
    switch (item) {
    case 1: copy_block_of(to, from, rows, cols, 1); break;
    case 2: copy_block_of(to, from, rows, cols, 2); break;
    case 4: copy_block_of(to, from, rows, cols, 4); break;
    case 8: copy_block_of(to, from, rows, cols, 8); break;
    default: copy_block_of(to, from, rows, cols, 16); break;
    }
}

void sd_stream_bytes(char *to, const char *from, int64_t bytes) {
    int64_t done = sd_min(bytes, (int64_t)(-(uintptr_t)to % SD_CACHE_LINE));
    if (done) memcpy(to, from, (size_t)done);
    for (; done + SD_CACHE_LINE <= bytes; done += SD_CACHE_LINE)
        for (int i = 0; i < SD_CACHE_LINE; i += VEC_BYTES)
            stream_bits(to + done + i, load_bits(from + done + i));
    if (done < bytes) memcpy(to + done, from + done, (size_t)(bytes - done));
}
