#include "kernels/random/sampler.h"

#include "kernels/block.h"
#include "kernels/random/flat.h"
#include "runtime/threads.h"

enum { OUT, KEY, FIRST_PARAMETER };

typedef struct {
    const sd_sampler_plan *plan;
    char *const *data;
} sampler_job;

/* Samplers see only these copies, so a change to an operand cannot undo what `admit` checked. */
static bool load_parameters(const sampler_job *job, sd_batch *batch) {
    const sd_sampler_plan *plan = job->plan;
    for (int p = 0; p < plan->parameters; p++) {
        int dtype = plan->sampler->column_dtype[p];
        sd_strided from = {&plan->axes, 1 + p, plan->parameter_dtype[p],
                           job->data[FIRST_PARAMETER + p]};
        sd_move_range(from, batch->first, batch->count, TO_BUFFER,
                      (sd_buffer){&batch->column[p], dtype, sd_item_size(dtype)});
    }
    return plan->sampler->admit(batch);
}

static bool load_constant_parameters(const sampler_job *job, sd_batch *batch) {
    batch->first = 0, batch->count = 1;
    if (!load_parameters(job, batch)) return false;
    int item = sd_item_size(job->plan->sampler->dtype);
    char *columns = (char *)batch->column;
    sd_copy_block((sd_block){columns + item, sizeof(sd_column), item},
                  (sd_block){columns, sizeof(sd_column), 0}, COLUMNS,
                  sd_min(BATCH, job->plan->size) - 1, item);
    return true;
}

static int draw_batches(void *context, int64_t begin, int64_t end) {
    const sampler_job *job = context;
    const sd_sampler_plan *plan = job->plan;
    const sd_sampler *sampler = plan->sampler;
    int item = sd_item_size(sampler->dtype);
    SD_ALIGNED sd_column staged;
    sd_batch batch;
    batch.plan = plan;
    batch.key = *(const sd_uint64 *)job->data[KEY];
    if (plan->parameters && !plan->parameters_vary && !load_constant_parameters(job, &batch))
        return SD_BAD_VALUE;
    for (batch.first = begin * BATCH; batch.first < end * BATCH; batch.first += BATCH) {
        batch.count = (int)sd_min(BATCH, plan->size - batch.first);
        if (plan->parameters_vary && !load_parameters(job, &batch)) return SD_BAD_VALUE;
        if (plan->writes_in_place) {
            sampler->draw(&batch, job->data[OUT] + batch.first * item);
            continue;
        }
        sampler->draw(&batch, &staged);
        sd_move_range((sd_strided){&plan->axes, OUT, plan->out_dtype, job->data[OUT]}, batch.first,
                      batch.count, FROM_BUFFER, (sd_buffer){&staged, sampler->dtype, item});
    }
    return SD_OK;
}

static int run_sampler(const sd_plan *base, char *const *data) {
    sampler_job job = {(const sd_sampler_plan *)base->state, data};
    return sd_parallel_for(sd_ceil_div(job.plan->size, BATCH), job.plan->sampler->grain,
                           draw_batches, &job);
}

int sd_prepare_sampler(sd_plan *base, const sd_request *request, const sd_sampler *sampler) {
    sd_sampler_plan *plan = (sd_sampler_plan *)base->state;
    sd_layout layouts[1 + MAX_PARAMETERS] = {request->operand[OUT]};
    plan->sampler = sampler;
    plan->parameters = request->count - FIRST_PARAMETER;
    plan->out_dtype = layouts[OUT].dtype;
    for (int p = 0; p < plan->parameters; p++) {
        layouts[1 + p] = request->operand[FIRST_PARAMETER + p];
        plan->parameter_dtype[p] = layouts[1 + p].dtype;
    }
    sd_axes_broadcast(&plan->axes, layouts, 1 + plan->parameters);
    sd_axes_merge(&plan->axes, 2);
    plan->size = sd_axes_size(&plan->axes);
    plan->writes_in_place = plan->out_dtype == sampler->dtype &&
                            sd_steps_by(&plan->axes, OUT, sd_item_size(sampler->dtype));
    for (int p = 0; p < plan->parameters; p++)
        plan->parameters_vary |= !sd_steps_by(&plan->axes, 1 + p, 0);
    base->run = run_sampler;
    return SD_OK;
}
