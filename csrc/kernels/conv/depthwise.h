/* Depthwise convolution: the plan, and what its files share.
 *
 * Each lane of a vector works on a tile of a plane of its own. Tiles are transposed into scratch,
 * where a pixel is one vector and padding is real zeros, so the arithmetic is the same for every
 * window, image size and layout, and never crosses lanes. Lanes hold neighbouring planes where
 * there are enough, and otherwise several tiles of each plane. */
#pragma once

#include "runtime/plan.h"

enum depthwise_product { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT };
enum { Y, X };

enum {
    MAX_TAPS = 1024, /* nn/_depthwise.py keeps to these two */
    MAX_PHASES = 256,
    MAX_RUN = 4,
    /* The lanes of the widest float32 vector. Tiles are cut for it on every instruction set. */
    WIDEST = 16,
};

/* Any operand as planes. A weight has a batch of one, and a bias has planes of one pixel. */
typedef struct {
    int dtype;
    int64_t batch, channels, size[2];
    int64_t batch_stride, channel_stride, stride[2]; /* bytes */
} depthwise_image;

/* The window slides over a source, and each of its positions gives `phases` pixels of a target.
 * In the input gradient the source is the output's gradient, and the stride makes the phases. */
typedef struct {
    int64_t step, phases;
    int64_t first, reach; /* position 0 reads the source's pixels [first, first + reach) */
    int64_t positions;    /* in a tile */
    int64_t tiles;
} depthwise_axis;

/* Taps that read neighbouring pixels, from `offset` on in a source tile. */
typedef struct {
    int32_t offset;
    int16_t tap, length;
} depthwise_run;

typedef struct {
    enum depthwise_product product;
    bool has_bias, looks_ahead;
    depthwise_image source, target, weight, bias;
    depthwise_axis axis[2];
    int64_t multiplier, taps, tiles;
    int64_t block;                      /* positions along X that are summed side by side */
    int64_t source_pitch, target_pitch; /* pixels in a row of a tile */
    int64_t source_pixels, target_pixels;
    int64_t grain;    /* the tiles, of a vector each, that are worth a thread */
    int64_t shares;   /* the partial sums of a weight's gradient */
    int64_t tap_step; /* from one tap of a run to the next */
    int16_t phase_start[MAX_PHASES + 1];
    depthwise_run runs[MAX_TAPS];
} depthwise_plan;

/* Whether the channels of a pixel lie closer than the pixels of a row, and fill part of a vector.
 */
SD_INLINE bool is_channels_last(const depthwise_image *image) {
    return image->channels >= 4 && image->channel_stride &&
           sd_abs(image->channel_stride) <= sd_abs(image->stride[X]);
}

/* The source's pixels that so many positions read. */
SD_INLINE int64_t source_extent(const depthwise_axis *axis, int64_t positions) {
    return (positions - 1) * axis->step + axis->reach;
}

int SD_ISA(sd_depthwise_slide_float32)(const sd_plan *plan, char *const *data);
int SD_ISA(sd_depthwise_slide_float64)(const sd_plan *plan, char *const *data);
int SD_ISA(sd_depthwise_weights_float32)(const sd_plan *plan, char *const *data);
int SD_ISA(sd_depthwise_weights_float64)(const sd_plan *plan, char *const *data);
