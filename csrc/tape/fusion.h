/* A fusion: a run of elementwise launches over one shape, and perhaps a reduction of one of their
 * results. fuse.c finds them, and kernels/fused.c runs them a tile at a time.
 *
 * It is the state of a plan whose operands are the slots that lie in memory, and then the result of
 * the reduction. The kernel's `prepare` takes no request, and completes the state in place. */
#pragma once

#include "kernels/loop.h"
#include "runtime/plan.h"

enum { SD_FUSED_AXES = 6, SD_MAX_STAGES = 64, SD_MAX_SLOTS = 160 };

/* One array of the fusion's shape. */
typedef struct {
    int dtype;
    int operand; /* of the plan, or -1 if only the tile at hand ever exists */
    int64_t stride[SD_FUSED_AXES];
    bool is_scalar, streams; /* these and the rest are the kernel's */
    int64_t block;
} sd_slot;

typedef struct {
    const sd_loop *loop; /* NULL for a copy */
    int count;
    uint8_t slot[SD_MAX_OPERANDS];
    unsigned scalars;
    int32_t splat[SD_MAX_OPERANDS];
} sd_stage;

typedef struct {
    int axes, slots, stages;
    int64_t size[SD_FUSED_AXES]; /* from the fastest axis on; at least two */
    const sd_plan *reduction;
    int reduced; /* its slot, which is dense and not in memory */
    int64_t elements, tile, grain, staging, block_bytes, scratch_bytes;
    sd_stage stage[SD_MAX_STAGES];
    sd_slot slot[];
} sd_fusion;
