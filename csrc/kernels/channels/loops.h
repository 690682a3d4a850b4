/* The inner loops of the norms over channels. Each does one tile of a tensor. */
#pragma once

#include "runtime/base.h"

/* A stack of matrices with contiguous rows. In a planar tile a row is a stretch of one channel. In
 * an interleaved one it has an element of each channel, and the depth is 1. */
typedef struct {
    int64_t depth, rows, cols;
    int64_t ahead; /* bytes from an element of an input to one that is worth fetching now */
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

/* Whether the float32 loops also take tiles of 16-bit floats. The baseline build saves the code. */
enum { TAKES_HALVES = VEC_BYTES > 16 };

typedef struct {
    tile_shape shape;
    bool is_interleaved;
    int dtype;
    tile_view x, g, out; /* the forward form has no `g` */
    const double *pivots;
    channel_table table;
} tile_task;

typedef struct {
    /* Adds to a table of float64 sums. The pivots must be finite. */
    void (*sum)(const tile_task *task);
    /* Writes `out`, from a table of factors in the loops' own dtype. */
    void (*apply)(const tile_task *task);
} channel_loops;

extern const channel_loops SD_ISA(sd_channel_loops_float32), SD_ISA(sd_channel_loops_float64);
