/* A convolution relates an image, a weight and features. Each of its three products gives one of
 * them from the other two, and all run on the tiles of tile.h.
 *
 * - direct.c gives the features or the image, with vectors along pixels.
 * - weights.c gives the weight, with vectors along filters.
 * - winograd.c gives any of them for 3x3 taps, with a quarter of the multiplications. */
#pragma once

#include "kernels/conv/tile.h"
#include "runtime/threads.h"

#define sd_convolve_directly SD_ISA(sd_convolve_directly)
#define sd_convolve_by_winograd SD_ISA(sd_convolve_by_winograd)
#define sd_correlate SD_ISA(sd_correlate)
#define sd_suits_winograd SD_ISA(sd_suits_winograd)

enum { SD_GIVES_FEATURES, SD_GIVES_IMAGE, SD_GIVES_WEIGHT };

/* The batch counts as an axis with a window of one tap. This order is that of staged pixels. */
enum { DEPTH, HEIGHT, BATCH, WIDTH, AXES };

/* Tap t of feature i lies over pixel i * stride + t * dilation - before. */
typedef struct {
    int64_t pixels, features, taps, stride, dilation, before;
} sd_conv_axis;

/* Strides are in bytes. Only the weight has one for `filter`, and it has none along the batch. */
typedef struct {
    char *data;
    int dtype;
    int64_t filter, channel, along[AXES];
} sd_conv_tensor;

typedef struct {
    int gives;
    int dtype, item; /* of the work */
    const sd_conv_kernels *kernels;
    int64_t groups, channels, filters; /* the image's and the features' channels, per group */
    sd_conv_axis axis[AXES];
    sd_conv_tensor image, weight, features, bias; /* without a bias, its `data` is NULL */
} sd_convolution;

enum {
    GRAIN_WORK = 200 << 10, /* the multiply-adds that are worth another thread */
    FAR_BYTES = 256 << 10,  /* larger tensors are fetched ahead */
};

/* This goes by shapes and the dtype alone, since it changes the rounding. */
bool sd_suits_winograd(const sd_convolution *conv);

/* These return an sd_status. By Winograd's method, SD_BAD_VALUE means that a sum was not finite. */
int sd_convolve_directly(const sd_convolution *conv);
int sd_convolve_by_winograd(const sd_convolution *conv);
int sd_correlate(const sd_convolution *conv, bool by_winograd);

SD_INLINE int64_t sd_threads_for(double work) {
    const int most = sd_get_threads();
    return work < (double)most * GRAIN_WORK ? sd_max(1, (int64_t)work / GRAIN_WORK) : most;
}

SD_INLINE bool sd_is_balanced(int64_t pieces, int64_t threads) {
    return pieces % threads == 0 || pieces >= 8 * threads;
}

SD_INLINE int sd_share_out(int64_t pieces, int64_t threads, sd_task task, void *context) {
    return sd_parallel_for(pieces, threads < sd_get_threads() ? pieces / threads : 1, task,
                           context);
}

SD_INLINE int64_t sd_volume(const int64_t sizes[AXES]) {
    return sizes[DEPTH] * sizes[HEIGHT] * sizes[BATCH] * sizes[WIDTH];
}

SD_INLINE int64_t sd_offset_of(const int64_t at[AXES], const int64_t strides[AXES]) {
    int64_t offset = 0;
    for (int a = 0; a < AXES; a++) offset += at[a] * strides[a];
    return offset;
}

/* Counts through the first `axes` axes in row-major order, and gives false on wrapping around. */
SD_INLINE bool sd_advance(int64_t at[], const int64_t sizes[], int axes) {
    for (int a = axes - 1; a >= 0; a--) {
        if (++at[a] < sizes[a]) return true;
        at[a] = 0;
    }
    return false;
}

/* The size of the fewest equal pieces of at most about `most`: a multiple of `unit`, or all. */
SD_INLINE int64_t sd_even_piece(int64_t total, int64_t most, int64_t unit) {
    if (total <= most) return sd_max(total, 1);
    return sd_min(total, sd_round_up(sd_ceil_div(total, sd_ceil_div(total, most)), unit));
}

/* An odd number of cache lines, so that rows this far apart spread over the cache's sets. */
SD_INLINE int64_t sd_odd_lines(int64_t bytes) {
    return sd_round_up(bytes, SD_CACHE_LINE) | SD_CACHE_LINE;
}

/* Lays out scratch: gives the offset of the next `bytes`, and adds them to `total`. */
SD_INLINE int64_t sd_reserve(int64_t *total, int64_t bytes) {
    const int64_t offset = *total;
    *total += sd_round_up(bytes, SD_CACHE_LINE);
    return offset;
}
