/* The plan of a separable operation: pooling, resizing, or the transpose of either.
 *
 * The result is cut into tiles that fit a cache, and a tile goes through one pass for each spatial
 * axis. A pass needs long contiguous runs across its axis. The innermost axes have none, unless
 * channels come last, so for those the tile is *turned*: its outer axes become the inner ones.
 * Long rows of equal windows *slide* instead: the windows themselves are the run. */
#pragma once

#include "kernels/pool/images.h"
#include "kernels/pool/pass.h"

#define sd_plan_separable SD_ISA(sd_plan_separable)

enum { COPY = -1, MOST_STEPS = 6 };

typedef struct {
    int axis; /* of a pass, or COPY */
    /* The outermost axis of the buffer that it writes. The others follow in a circle. */
    int outermost;
} sd_step;

typedef struct {
    sd_images io;
    int operation, work_dtype;
    sd_pass_function *pass;

    bool slides;     /* along the width */
    bool prefetches; /* the operand */
    int step_count;
    sd_step step[MOST_STEPS]; /* the last one writes the result */

    int64_t tile[IMAGE_AXES], most_sources[IMAGE_AXES]; /* what buffers and tables have room for */
    int64_t buffer_bytes, tiles, grain;
} sd_separable;

void sd_plan_separable(sd_separable *plan, const sd_request *request);
