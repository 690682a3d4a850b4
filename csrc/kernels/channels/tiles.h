/* Passes over tensors of shape (N, C, ...), a tile at a time.
 *
 * A *set* is the part of a tensor that has statistics of its own: an example for group norm, and
 * everything for batch norm. Its *positions* are those of all its axes but the channels. A tile is
 * a *strip* of channels at a *spot*, which is a box of positions. A *slab* is a range of one set's
 * channels, in whole groups. All these depend on layouts alone, and so does the order of sums. */
#pragma once

#include "kernels/channels/loops.h"
#include "runtime/axes.h"

#define sd_plan_tiles SD_ISA(sd_plan_tiles)
#define sd_sum_slab SD_ISA(sd_sum_slab)
#define sd_apply_to_slab SD_ISA(sd_apply_to_slab)

enum { INPUT, COTANGENT, OUTPUT, TILED_COUNT };

typedef struct {
    const channel_loops *loops;
    int work, stored; /* the dtypes that the loops compute in, and find in a tile */
    int dtypes[TILED_COUNT];
    bool is_interleaved, is_direct[TILED_COUNT];
    sd_axis sets, channels;
    sd_axes spots;
    sd_cut length, depth; /* of the two fastest axes of the positions */
    int64_t positions, spot_count;
    int64_t sums_ahead, apply_ahead; /* how far each pass fetches ahead, in bytes */
    int64_t strip, slab;             /* in channels */
    int64_t parts; /* ranges of spots that are summed apart, so that threads can share them */
} tiling;

/* `tensors` has TILED_COUNT layouts of one shape, which is not empty. If `stays_cached`, slabs are
 * made small, since the kernel passes over each twice. */
void sd_plan_tiles(tiling *tiles, const sd_layout *tensors, int work, bool set_per_example,
                   int64_t group_size, bool stays_cached);

typedef struct {
    const tiling *tiles;
    char *data[TILED_COUNT]; /* at the slab's first channel; NULL for one that has no part */
    int64_t channels;
    const double *shrink; /* if not NULL, the float64 input is read times this, by channel */
} slab_view;

/* Sets `sums` to those of loops.h. It has SUM_COUNT rows for each of the tiling's parts. */
int sd_sum_slab(const slab_view *slab, const double *pivots, channel_table sums);

/* Of the input and the cotangent, one that is alone gets the forward form. */
int sd_apply_to_slab(const slab_view *slab, channel_table factors);
