/* The innermost kernels of convolutions: products whose operands are reached through tables.
 *
 *     C[i][j] = sum over steps s of A[rows[i] + s.a] * B[s.b + j]
 *
 * A step can so be any tap of any channel, and no window is ever copied out. Each element of C is
 * one run of fused multiply-adds from zero, whatever the size of a tile or of a vector. */
#pragma once

#include "kernels/block.h"

#define sd_multiply_by_steps SD_ISA(sd_multiply_by_steps)
#define sd_queue_rows SD_ISA(sd_queue_rows)

enum { MAX_HEIGHT = 8, MAX_WIDTH = 4, QUEUE_LINES = 8192 };

typedef struct {
    int32_t a, b;
} sd_step;

/* Cache lines that are needed soon. Tiles fetch up to `pace` each into L2 as they compute. */
typedef struct {
    int64_t next, end, pace;
    const char *lines[QUEUE_LINES];
} sd_fetch_queue;

/* Offsets and strides are in bytes. B is read in whole vectors, and C written exactly.
 * `rows` has MAX_HEIGHT more entries than there are rows; see sd_end_rows. */
typedef struct {
    const char *a, *b;
    char *c;
    const int32_t *rows;
    const sd_step *steps;
    int64_t height, cols, depth, c_stride;
    bool adds;        /* to what C holds */
    const char *bias; /* or else one number for each row, if this is not NULL */
    sd_fetch_queue *queue;
} sd_stepped_product;

/* Does all rows of a product that is one tile wide. */
typedef void (*sd_panel_kernel)(const sd_stepped_product *product);

typedef struct {
    int item;
    /* By width in vectors. A kernel also takes fewer rows, so some heights are missing. */
    int tallest[MAX_WIDTH + 1];
    sd_panel_kernel panel[MAX_WIDTH + 1][MAX_HEIGHT + 1];
    /* Transposes `rows` rows of `cols` elements. If it `pads`, it fills up vectors with zeros. */
    void (*turn)(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                 int64_t cols, bool pads);
    /* Copies rows whose elements are 1 or 2 apart, and fills up their last vectors with zeros. */
    void (*gather)(char *to, int64_t to_stride, sd_block from, int64_t rows, int64_t cols);
    /* Makes rows of `cols` elements from those of two others in turn, read in whole vectors. */
    void (*zip)(char *to, int64_t to_stride, const char *even, const char *odd, int64_t from_stride,
                int64_t rows, int64_t cols);
    /* Adds whole vectors. */
    void (*add)(char *to, const char *from, int64_t bytes);
} sd_conv_kernels;

extern const sd_conv_kernels SD_ISA(sd_conv_kernels_float32), SD_ISA(sd_conv_kernels_float64);

/* The vectors across a panel: 3 keep more steps of B in L1, and 4 suit 64 channels. */
enum {
#if VEC_BYTES == 64 || defined(__aarch64__)
    NARROW_PANEL = 3,
    WIDE_PANEL = 4,
#else
    NARROW_PANEL = 2,
    WIDE_PANEL = 2,
#endif
};

/* Covers C with tiles, a panel of `width` vectors at a time. The queue is spread over `shares`
 * products like this one. */
void sd_multiply_by_steps(const sd_conv_kernels *kernels, const sd_stepped_product *product,
                          int width, int64_t shares);

/* A tile that is taller than the rows left reads the first one again. */
SD_INLINE void sd_end_rows(int32_t *rows, int64_t count) {
    for (int i = 0; i < MAX_HEIGHT; i++) rows[count + i] = rows[0];
}

SD_INLINE void sd_clear_queue(sd_fetch_queue *queue) { queue->next = queue->end = 0; }

/* Adds as much of these rows as there is room for. */
void sd_queue_rows(sd_fetch_queue *queue, const char *first, int64_t stride, int64_t rows,
                   int64_t bytes);
