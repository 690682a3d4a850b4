#include "kernels/gemm/pack.h"

#include "runtime/convert.h"
#include "simd/lanes.h"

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

sd_block sd_pack_rows(char *to, int dtype, sd_matrix from, int64_t rows, int64_t depth) {
    int item = sd_item_size(dtype);
    sd_block packed = {to, sd_packed_stride(depth * item), item};
    sd_convert_block(packed, dtype, from.at, from.dtype, rows, depth);
    return packed;
}

/* Whole panels from contiguous rows, which are read in order so that the prefetcher follows. */
static void copy_panels(char *to, sd_block from, int64_t depth, int64_t panels,
                        int64_t panel_bytes) {
    for (int64_t k = 0; k < depth; k++, from.data += from.row_stride, to += panel_bytes)
        for (int64_t p = 0; p < panels; p++)
            for (int64_t at = 0; at < panel_bytes; at += VEC_BYTES)
                store_bits(to + p * depth * panel_bytes + at,
                           load_bits(from.data + p * panel_bytes + at));
}

void sd_pack_panels(char *to, int dtype, sd_matrix from, int64_t depth, int64_t cols,
                    int64_t panel_bytes) {
    const int item = sd_item_size(dtype), parts = sd_is_complex(dtype) ? 2 : 1;
    const int64_t wide = panel_bytes / item;
    int64_t col = 0;
    if (from.dtype == dtype && from.at.col_stride == item && parts == 1) {
        copy_panels(to, from.at, depth, cols / wide, panel_bytes);
        col = cols / wide * wide;
    }
    for (; col < cols; col += wide) {
        int64_t count = sd_min(wide, cols - col), bytes = sd_round_up(count * item, VEC_BYTES);
        sd_block panel = {to + col * item * depth * parts, bytes * parts, item};
        if (bytes > count * item)
            for (int64_t k = 0; k < depth; k++)
                store_bits(panel.data + k * panel.row_stride + bytes - VEC_BYTES, (vbits){0});
        sd_convert_block(panel, dtype, sd_block_at(from.at, 0, col), from.dtype, depth, count);
        if (parts == 2)
            for (int64_t k = 0; k < depth; k++, panel.data += panel.row_stride)
                times_i(panel.data + bytes, panel.data, bytes, dtype);
    }
}

sd_block sd_pack_columns(char *to, int dtype, sd_matrix from, int64_t depth, int64_t cols) {
    const int item = sd_item_size(dtype), parts = sd_is_complex(dtype) ? 2 : 1;
    const int64_t stride = sd_packed_stride(depth * item);
    sd_convert_block((sd_block){to, item, stride * parts}, dtype, from.at, from.dtype, depth, cols);
    if (parts == 2)
        for (char *column = to; column < to + 2 * cols * stride; column += 2 * stride) {
            conjugate(column, depth, item);
            times_i(column + stride, column, depth * item, dtype);
        }
    return (sd_block){to, item / parts, stride};
}
