/* Fetching what comes next into L2, a little before each tile of a product. The rows of a head are
 * short and far apart, so the CPU's own prefetchers do not follow them. */
#pragma once

#include "kernels/attention/tuning.h"
#include "kernels/gemm/pack.h"

typedef struct {
    const char *row;
    int64_t rows, bytes, stride;
} wish;

/* The last wish is served first. */
typedef struct {
    int count;
    wish wishes[6];
} wish_list;

SD_NOINLINE void wish_for(wish_list *list, sd_matrix x, int64_t first, int64_t rows, int64_t cols) {
    if (rows <= 0 || x.at.col_stride != sd_item_size(x.dtype)) return;
    const char *row = sd_block_at(x.at, first, 0).data;
    list->wishes[list->count++] = (wish){row, rows, cols * x.at.col_stride, x.at.row_stride};
}

SD_INLINE void fetch_some(wish_list *list, int64_t bytes) {
    wish *w = &list->wishes[list->count - 1];
    const char *row = w->row;
    int64_t rows = w->rows;
    for (; rows && bytes > 0; rows--, row += w->stride, bytes -= w->bytes + 1)
        for (int64_t at = 0; at < w->bytes; at += SD_CACHE_LINE) __builtin_prefetch(row + at, 0, 2);
    w->row = row, w->rows = rows;
    list->count -= !rows;
}
