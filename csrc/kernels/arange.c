/* out[i] = start + i * step. Operands: a one-dimensional output, then start and step, which are
 * both int64 or both float64. */
#include "kernels/block.h"
#include "kernels/tuning.h"
#include "runtime/plan.h"
#include "runtime/threads.h"

enum { BATCH = 512 };

typedef struct {
    int dtype, work_dtype;
    int64_t size, stride;
} arange_plan;

typedef struct {
    const arange_plan *plan;
    char *const *data;
} arange_job;

static int fill_batches(void *context, int64_t begin, int64_t end) {
    const arange_job *job = context;
    const arange_plan *plan = job->plan;
    union {
        int64_t whole[BATCH];
        double real[BATCH];
    } values;
    for (int64_t first = begin * BATCH; first < sd_min(end * BATCH, plan->size); first += BATCH) {
        int count = (int)sd_min(BATCH, plan->size - first);
        if (plan->work_dtype == SD_int64) {
            int64_t start = *(const sd_int64 *)job->data[1], step = *(const sd_int64 *)job->data[2];
            for (int i = 0; i < count; i++) values.whole[i] = start + (first + i) * step;
        } else {
            double start = *(const sd_float64 *)job->data[1],
                   step = *(const sd_float64 *)job->data[2];
            for (int i = 0; i < count; i++) values.real[i] = start + ((double)first + i) * step;
        }
        sd_block to = {job->data[0] + first * plan->stride, 0, plan->stride};
        sd_convert_block(to, plan->dtype, sd_dense_block(&values, count, 8), plan->work_dtype, 1,
                         count);
    }
    return SD_OK;
}

static int run_arange(const sd_plan *base, char *const *data) {
    arange_job job = {(const arange_plan *)base->state, data};
    return sd_parallel_for(sd_ceil_div(job.plan->size, BATCH), GRAIN_BYTES / (8 * BATCH),
                           fill_batches, &job);
}

static int prepare_arange(sd_plan *base, const sd_request *request) {
    const sd_layout *out = &request->operand[0];
    *(arange_plan *)base->state =
        (arange_plan){out->dtype, request->operand[1].dtype, out->shape[0], out->strides[0]};
    base->run = run_arange;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_arange_kernel) = {prepare_arange, sizeof(arange_plan)};
