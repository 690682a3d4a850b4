#include "kernels/gemm/pack.h"

#include "kernels/gemm/tile.h"
#include "runtime/convert.h"
#include "simd/lanes.h"
#include "simd/widen.h"

/* Writes (-y, x) for each pair (x, y) in whole vectors, which multiplies by i. */
static void times_i(char *to, const char *from, int64_t bytes, int dtype) {
    for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
        vbits pairs = load_bits(from + at), turned = pairs;
        if (dtype == SD_complex64) turned = (pairs >> 32 | pairs << 32) ^ UINT64_C(1) << 31;
        else
            EACH_LANE (pairs) turned[i] = pairs[i ^ 1] ^ (uint64_t)(i % 2 == 0) << 63;
        store_bits(to + at, turned);
    }
}

static void conjugate(char *data, int64_t count, int item) {
    for (int64_t i = 1; i <= count; i++) data[i * item - 1] ^= (char)0x80;
}

/* One vector of the dtype that `dtype` is computed in. */
SD_INLINE vbits load_widened(const char *from, int dtype) {
    return sd_item_size(dtype) == 2 ? (vbits)load_as_float32(from, dtype) : load_bits(from);
}

/* Here and in turn_squares, the last vectors move back to fit, and do some elements again. */
SD_INLINE void copy_rows(sd_block to, sd_block from, int64_t rows, int64_t cols, int dtype,
                         int item) {
    const int lanes = VEC_BYTES / item, from_item = sd_item_size(dtype);
    for (int64_t r = 0; r < rows; r++, to.data += to.row_stride, from.data += from.row_stride) {
        for (int64_t c = 0; c < cols - lanes; c += lanes)
            store_bits(to.data + c * item, load_widened(from.data + c * from_item, dtype));
        store_bits(to.data + (cols - lanes) * item,
                   load_widened(from.data + (cols - lanes) * from_item, dtype));
    }
}

SD_INLINE void turn_square(sd_block to, sd_block from, int dtype, int item) {
    const int lanes = VEC_BYTES / item;
    vbits rows[LANES32];
    EACH (i, lanes) rows[i] = load_widened(from.data + i * from.col_stride, dtype);
    EACH (round, __builtin_ctz(lanes))
        EACH (i, lanes)
            if (!(i >> round & 1)) exchange_lanes(&rows[i], &rows[i + (1 << round)], item << round);
    EACH (i, lanes) store_bits(to.data + i * to.row_stride, rows[i]);
}

/* The shorter side goes round faster, so that few cache lines are ever half done. */
SD_INLINE void turn_squares(sd_block to, sd_block from, int64_t rows, int64_t cols, int dtype,
                            int item) {
    const int lanes = VEC_BYTES / item;
    const bool tall = rows > cols;
    const int64_t longer = sd_max(rows, cols), shorter = sd_min(rows, cols);
    for (int64_t i = 0; i < longer; i += lanes)
        for (int64_t j = 0; j < shorter; j += lanes) {
            int64_t row = sd_min(tall ? i : j, rows - lanes),
                    col = sd_min(tall ? j : i, cols - lanes);
            const sd_block square = sd_block_at(from, row, col);
            /* No hardware prefetcher follows this many long columns into L1. */
            if (tall)
                EACH (u, lanes)
                    __builtin_prefetch(sd_block_at(square, 0, u).data + 2 * SD_CACHE_LINE);
            turn_square(sd_block_at(to, row, col), square, dtype, item);
        }
}

SD_INLINE bool move_in_vectors(sd_block to, sd_block from, int64_t rows, int64_t cols, int dtype,
                               int item) {
    const int lanes = VEC_BYTES / item, from_item = sd_item_size(dtype);
    if (to.col_stride != item || cols < lanes) return false;
    if (from.col_stride == from_item) copy_rows(to, from, rows, cols, dtype, item);
    else if (from.row_stride == from_item && rows >= lanes)
        turn_squares(to, from, rows, cols, dtype, item);
    else return false;
    return true;
}

void sd_move_matrix(sd_matrix to, sd_matrix from, int64_t rows, int64_t cols) {
    const int item = sd_item_size(to.dtype);
    if (to.at.col_stride != item) {
        const int64_t other = rows;
        to = sd_matrix_transposed(to), from = sd_matrix_transposed(from);
        rows = cols, cols = other;
    }
    bool done = false;
    if (to.dtype == from.dtype && item == 4)
        done = move_in_vectors(to.at, from.at, rows, cols, SD_uint32, 4);
    else if (to.dtype == from.dtype && item == 8)
        done = move_in_vectors(to.at, from.at, rows, cols, SD_uint64, 8);
    else if (to.dtype == SD_float32 && from.dtype == SD_float16)
        done = move_in_vectors(to.at, from.at, rows, cols, SD_float16, 4);
    else if (to.dtype == SD_float32 && from.dtype == SD_bfloat16)
        done = move_in_vectors(to.at, from.at, rows, cols, SD_bfloat16, 4);
    if (!done) sd_convert_block(to.at, to.dtype, from.at, from.dtype, rows, cols);
}

sd_block sd_pack_rows(char *to, int dtype, sd_matrix from, int64_t rows, int64_t depth) {
    int item = sd_item_size(dtype);
    sd_block packed = {to, sd_packed_stride(depth * item), item};
    sd_move_matrix((sd_matrix){packed, dtype}, from, rows, depth);
    return packed;
}

void sd_pack_panels(char *to, int dtype, int parts, sd_matrix from, int64_t depth, int64_t cols,
                    int64_t panel_bytes) {
    const int item = sd_item_size(dtype);
    for (int64_t col = 0, count; col < cols; col += count) {
        count = sd_next_panel((cols - col) * item, panel_bytes) / item;
        const int64_t bytes = sd_round_up(count * item, VEC_BYTES);
        sd_block panel = {to + col * item * depth * parts, bytes * parts, item};
        if (bytes > count * item)
            for (int64_t k = 0; k < depth; k++)
                store_bits(panel.data + k * panel.row_stride + bytes - VEC_BYTES, (vbits){0});
        sd_move_matrix((sd_matrix){panel, dtype}, sd_matrix_at(from, 0, col), depth, count);
        if (parts == 2)
            for (int64_t k = 0; k < depth; k++, panel.data += panel.row_stride)
                times_i(panel.data + bytes, panel.data, bytes, dtype);
    }
}

void sd_pack_columns(char *to, int dtype, int parts, sd_matrix from, int64_t depth, int64_t cols) {
    const int item = sd_item_size(dtype);
    const int64_t stride = sd_packed_stride(depth * item);
    sd_move_matrix((sd_matrix){{to, item, stride * parts}, dtype}, from, depth, cols);
    if (parts == 2)
        for (char *column = to; column < to + 2 * cols * stride; column += 2 * stride) {
            conjugate(column, depth, item);
            times_i(column + stride, column, depth * item, dtype);
        }
}
