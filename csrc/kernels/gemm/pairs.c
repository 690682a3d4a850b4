#include "kernels/gemm/pairs.h"

#include "kernels/gemm/tuning.h"
#include "runtime/isa.h"
#include "simd/widen.h"

void sd_prefer_pairs(sd_method *method, const sd_product *p) {
    if (p->a.dtype != SD_bfloat16 || p->b.dtype != SD_bfloat16 || method->dtype != SD_float32)
        return;
    if (method->by_dots || method->streams || p->k < MIN_PAIRED_DEPTH || !sd_has_bfloat16_dot())
        return;
#if HAS_PAIRS
    method->family = &sd_pair_tiles, method->in_pairs = true;
#endif
}

/* `bytes` are whole vectors. */
static void swap_halves(char *words, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += VEC_BYTES) {
        const vuint32 pairs = (vuint32)load_bits(words + at);
        store_bits(words + at, (vbits)(pairs << 16 | pairs >> 16));
    }
}

sd_block sd_pack_paired_rows(char *to, sd_matrix from, int64_t rows, int64_t depth) {
    sd_block packed = sd_pack_rows(to, SD_bfloat16, from, rows, depth);
    if (depth % 2)
        for (int64_t row = 0; row < rows; row++) memset(sd_block_at(packed, row, depth).data, 0, 2);
    swap_halves(to, rows * packed.row_stride);
    packed.col_stride = 4;
    return packed;
}

/* Interleaves `pairs` pairs of rows. The last vector moves back to fit. */
static void pair_rows(sd_block to, sd_block from, int64_t pairs, int64_t cols) {
    const sd_block lower = {from.data, 2 * from.row_stride, from.col_stride};
    if (from.row_stride == 2) {
        sd_move_matrix((sd_matrix){to, SD_uint32}, (sd_matrix){lower, SD_uint32}, pairs, cols);
    } else if (from.col_stride == 2 && cols >= LANES32) {
        for (int64_t row = 0; row < pairs; row++)
            for (int64_t next = 0; next < cols; next += LANES32) {
                const int64_t col = sd_min(next, cols - LANES32);
                const char *first = sd_block_at(lower, row, col).data;
                const vuint32 low = (vuint32)load_as_float32(first, SD_bfloat16) >> 16;
                const vuint32 high = (vuint32)load_as_float32(first + from.row_stride, SD_bfloat16);
                store_bits(sd_block_at(to, row, col).data, (vbits)(low | high));
            }
    } else {
        sd_block upper = lower;
        sd_copy_block(to, lower, pairs, cols, 2);
        to.data += 2, upper.data += from.row_stride;
        sd_copy_block(to, upper, pairs, cols, 2);
    }
}

void sd_pack_paired_panels(char *to, sd_matrix from, int64_t depth, int64_t cols,
                           int64_t panel_bytes) {
    const int64_t pairs = depth / 2, words = pairs + depth % 2;
    for (int64_t col = 0, count; col < cols; col += count) {
        count = sd_next_panel((cols - col) * 4, panel_bytes) / 4;
        const sd_block panel = {to + col * 4 * words, sd_round_up(count * 4, VEC_BYTES), 4};
        const int64_t filled = panel.row_stride > count * 4 ? 0 : pairs;
        memset(sd_block_at(panel, filled, 0).data, 0,
               (size_t)((words - filled) * panel.row_stride));
        if (pairs) pair_rows(panel, sd_block_at(from.at, 0, col), pairs, count);
        if (depth % 2)
            sd_copy_block(sd_block_at(panel, pairs, 0), sd_block_at(from.at, depth - 1, col), 1,
                          count, 2);
        swap_halves(panel.data, words * panel.row_stride);
    }
}
