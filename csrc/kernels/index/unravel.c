/* Row-major positions as indices. Operands: contiguous int64 (rank, count), and a vector of integer
 * positions. Parameters: whether a negative one counts from the end, and the shape. */
#include "kernels/block.h"
#include "runtime/plan.h"
#include "runtime/threads.h"

enum { TILE = 512, GRAIN_TILES = 8 };

typedef struct {
    int ndim, dtype;
    int64_t count, step, size, wrap;
    int64_t shape[SD_MAX_AXES];
} unravel_plan;

typedef struct {
    const unravel_plan *plan;
    char *const *data;
} unravel_job;

static int unravel_tiles(void *context, int64_t begin, int64_t end) {
    const unravel_job *job = context;
    const unravel_plan *plan = job->plan;
    for (int64_t first = begin * TILE; first < sd_min(end * TILE, plan->count); first += TILE) {
        const int64_t count = sd_min(TILE, plan->count - first);
        uint64_t rest[TILE], outside = 0;
        sd_block block = {job->data[1] + first * plan->step, 0, plan->step};
        sd_convert_block(sd_dense_block(rest, count, 8), SD_int64, block, plan->dtype, 1, count);
        for (int64_t i = 0; i < count; i++) {
            rest[i] += (int64_t)rest[i] < 0 ? (uint64_t)plan->wrap : 0;
            outside |= rest[i] >= (uint64_t)plan->size;
        }
        if (outside) return SD_BAD_VALUE;
        for (int d = plan->ndim - 1; d >= 0; d--) {
            sd_uint64 *to = (sd_uint64 *)job->data[0] + d * plan->count + first;
            const uint64_t size = (uint64_t)plan->shape[d];
            if (d == 0) memcpy(to, rest, (size_t)count * sizeof *to);
            else
                for (int64_t i = 0; i < count; i++) {
                    uint64_t quotient = rest[i] / size;
                    to[i] = rest[i] - quotient * size, rest[i] = quotient;
                }
        }
    }
    return SD_OK;
}

static int run_unravel(const sd_plan *base, char *const *data) {
    const unravel_plan *plan = (const unravel_plan *)base->state;
    return sd_parallel_for(sd_ceil_div(plan->count, TILE), GRAIN_TILES, unravel_tiles,
                           &(unravel_job){plan, data});
}

static int prepare_unravel(sd_plan *base, const sd_request *request) {
    unravel_plan *plan = (unravel_plan *)base->state;
    const sd_layout *positions = &request->operand[1];
    plan->ndim = (int)request->operand[0].shape[0], plan->dtype = positions->dtype;
    plan->count = positions->shape[0], plan->step = positions->strides[0];
    plan->size = 1;
    for (int d = 0; d < plan->ndim; d++) plan->size *= plan->shape[d] = request->params[1 + d];
    plan->wrap = request->params[0] && plan->dtype != SD_uint64 ? plan->size : 0;
    base->run = run_unravel;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_unravel_index_kernel) = {prepare_unravel, sizeof(unravel_plan)};
