/* The inner loops of the norms over channels. Each does one tile of a tensor. */
#pragma once

#include "runtime/base.h"

/* A stack of matrices with contiguous rows. In a planar tile a row is a stretch of one channel. In
 * an interleaved one it has an element of each channel, and the depth is 1. */
typedef struct {
    int64_t depth, rows, cols;
} tile_shape;

typedef struct {
    char *data;
    int64_t layer_stride, row_stride; /* bytes */
} tile_view;

/* Several numbers for each channel: number `k` of channel `c` is element `k * pitch + c`. */
typedef struct {
    void *data;
    int64_t pitch;
} channel_table;

/* Sums over a channel, where d is an element less the channel's pivot and g is its cotangent. */
enum { SUM_D, SUM_DD, SUM_G, SUM_GD, SUM_COUNT, FORWARD_SUMS = SUM_G };

/* Forward, an element x becomes (x - CENTER) * SCALE + SHIFT.
 * Backward, it is g * SCALE + (x - CENTER) * INVERSE_SPREAD * SLOPE + SHIFT. */
enum {
    CENTER,
    SCALE,
    SHIFT,
    INVERSE_SPREAD,
    SLOPE,
    FACTOR_COUNT,
    FORWARD_FACTORS = INVERSE_SPREAD
};

/* Without `g`, both loops do the forward form. */
typedef struct {
    /* Adds to `sums`, which are float64. The pivots are finite values of the tile's dtype. */
    void (*sum)(tile_shape shape, const tile_view *x, const tile_view *g, const double *pivots,
                channel_table sums);
    /* The factors have the tiles' dtype. */
    void (*apply)(tile_shape shape, const tile_view *out, const tile_view *x, const tile_view *g,
                  channel_table factors);
} channel_loops;

/* Planar, and then interleaved. */
extern const channel_loops SD_ISA(sd_channel_loops_float32)[2], SD_ISA(sd_channel_loops_float64)[2];
