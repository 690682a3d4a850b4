/* The plan of a separable operation: pooling, resizing, or the transpose of either.
 *
 * The result is cut into tiles that fit a cache, and a tile goes through one pass for each spatial
 * axis. A pass needs long contiguous runs across its axis. The innermost axes have none, unless
 * channels come last, so for those the tile is *turned*: its outer axes become the inner ones. */
#pragma once

#include "kernels/pool/pass.h"
#include "runtime/axes.h"

#define sd_plan_separable SD_ISA(sd_plan_separable)

/* The axes of a tile, in the result's order. Channels that do not come last count as planes. */
enum { PLANES, DEPTH, HEIGHT, WIDTH, CHANNELS, TILE_AXES };
enum { COPY = -1, MOST_STEPS = 6 };

typedef struct {
    int axis; /* of a pass, or COPY */
    /* The outermost axis of the buffer that it writes. The others follow in a circle. */
    int outermost;
} sd_step;

typedef struct {
    int operation, to_dtype, from_dtype, work_dtype;
    sd_pass_function *pass;
    sd_mapping mapping[TILE_AXES];
    int64_t to_size[TILE_AXES], from_size[TILE_AXES];
    int64_t to_stride[TILE_AXES], from_stride[TILE_AXES];
    sd_axes batch; /* what remains of the leading axes */

    int step_count;
    sd_step step[MOST_STEPS]; /* the last one writes the result */

    int64_t tile[TILE_AXES], most_sources[TILE_AXES]; /* what buffers and tables have room for */
    int64_t buffer_bytes, tiles, grain;
} sd_separable;

void sd_plan_separable(sd_separable *plan, const sd_request *request);
