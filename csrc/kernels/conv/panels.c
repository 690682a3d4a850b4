/* Cutting a product of tile.h into tiles, and keeping its queue. */
#include "kernels/conv/tile.h"

static void multiply_rows(const sd_conv_kernels *kernels, sd_stepped_product *p, int width,
                          int64_t rows) {
    int height = (int)sd_min(rows, kernels->tallest[width]);
    while (!kernels->panel[width][height]) height++;
    p->height = rows;
    kernels->panel[width][height](p);
    p->rows += rows, p->c += rows * p->c_stride;
    if (p->bias) p->bias += rows * kernels->item;
}

void sd_multiply_by_steps(const sd_conv_kernels *kernels, const sd_stepped_product *product,
                          int width, int64_t shares) {
    const int shift = __builtin_ctz(VEC_BYTES / (unsigned)kernels->item);
    const int64_t vectors = ((product->cols - 1) >> shift) + 1, height = product->height;
    sd_fetch_queue *queue = product->queue;
    queue->pace = 0;
    if (queue->next < queue->end) {
        const int64_t tiles = shares * vectors * height / (width * kernels->tallest[width]);
        queue->pace = sd_ceil_div(queue->end - queue->next, sd_max(tiles, 1));
    }
    for (int64_t done = 0, wide; done < vectors; done += wide) {
        const int64_t left = vectors - done; /* a last panel of one vector would be slow */
        wide = left <= width + 1 && left <= MAX_WIDTH && kernels->tallest[left] ? left
               : left == width + 1                                              ? width - 1
                                                                                : width;
        sd_stepped_product p = *product;
        p.b += done * VEC_BYTES, p.c += done * VEC_BYTES;
        p.cols = sd_min(wide << shift, p.cols - (done << shift));
        const int tallest = kernels->tallest[wide];
        int64_t rest = (uint32_t)height % (unsigned)tallest;
        if (rest && height > tallest && 2 * rest < tallest) rest += tallest; /* two even tiles */
        if (height > rest) multiply_rows(kernels, &p, (int)wide, height - rest);
        if (rest > tallest) multiply_rows(kernels, &p, (int)wide, 4), rest -= 4;
        if (rest) multiply_rows(kernels, &p, (int)wide, rest);
    }
}

void sd_queue_rows(sd_fetch_queue *queue, const char *first, int64_t stride, int64_t rows,
                   int64_t bytes) {
    if (stride >= 0 && stride <= bytes + SD_CACHE_LINE) bytes += (rows - 1) * stride, rows = 1;
    int64_t end = queue->end;
    for (; rows > 0 && end < QUEUE_LINES; rows--, first += stride) {
        const int64_t lead = (int64_t)((uintptr_t)first % SD_CACHE_LINE);
        const int64_t lines = sd_min(sd_ceil_div(lead + bytes, SD_CACHE_LINE), QUEUE_LINES - end);
        for (int64_t i = 0; i < lines; i++) queue->lines[end + i] = first + i * SD_CACHE_LINE;
        end += lines;
    }
    queue->end = end;
}
