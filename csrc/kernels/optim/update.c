/* The engine of the optimisers' updates. It absorbs strides, dtypes and threads.
 *
 * Operands: the output and its old value, each with parts along its first axis; up to two inputs in
 * the shape of one part; a vector of float64 settings; and one number for the progress.
 * Parameter: the number of the rule. */
#include "kernels/optim/update.h"

#include "kernels/random/flat.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum { OUT, OLD, FIRST_INPUT };
enum { BATCH_BYTES = 4096, GRAIN_BATCHES = 4 };

/* One part of the output or of the old value, or one input. */
typedef struct {
    int operand, dtype;
    int64_t offset;
    bool is_dense; /* and in the rule's dtype */
} column;

typedef struct {
    const sd_update_rule *rule;
    int parts, inputs, dtype, item;
    bool all_dense;
    int64_t size;
    column column[SD_MAX_OPERANDS];
    sd_axes axes; /* of the columns */
} update_plan;

typedef struct {
    const update_plan *plan;
    sd_update_factors factors;
    char *data[SD_MAX_OPERANDS]; /* of the columns */
} update_job;

static void move(const update_job *job, int c, int64_t first, int64_t count, sd_direction direction,
                 char *buffer) {
    const update_plan *plan = job->plan;
    if (plan->column[c].is_dense) {
        char *there = job->data[c] + first * plan->item;
        memcpy(direction == TO_BUFFER ? buffer : there, direction == TO_BUFFER ? there : buffer,
               (size_t)(count * plan->item));
        return;
    }
    sd_move_range((sd_strided){&plan->axes, c, plan->column[c].dtype, job->data[c]}, first, count,
                  direction, (sd_buffer){buffer, plan->dtype, plan->item});
}

/* A range of more than a batch must be of whole vectors, and dense in all columns. */
static void update_range(const update_job *job, int64_t first, int64_t count) {
    const update_plan *plan = job->plan;
    _Alignas(SD_CACHE_LINE) char buffers[SD_MAX_OPERANDS][BATCH_BYTES];
    const int parts = plan->parts;
    const int64_t bytes = count * plan->item;
    sd_update_run run = {sd_round_up(bytes, VEC_BYTES), parts, plan->inputs, {0}, {0}, {0}};
    for (int c = 0; c < plan->axes.operands; c++) {
        const int input = c - 2 * parts;
        if (input >= 0 && job->factors.unread >> input & 1) continue;
        char **place = c < parts   ? &run.out[c]
                       : input < 0 ? &run.old[c - parts]
                                   : &run.input[input];
        const bool is_direct = plan->column[c].is_dense && bytes == run.bytes;
        *place = is_direct ? job->data[c] + first * plan->item : buffers[c];
        if (is_direct || c < parts) continue;
        store_bits(buffers[c] + run.bytes - VEC_BYTES, (vbits){0});
        move(job, c, first, count, TO_BUFFER, buffers[c]);
    }
    plan->rule->apply(&run, &job->factors);
    for (int c = 0; c < parts; c++)
        if (run.out[c] == buffers[c]) move(job, c, first, count, FROM_BUFFER, buffers[c]);
}

static int update_batches(void *context, int64_t begin, int64_t end) {
    const update_job *job = context;
    const update_plan *plan = job->plan;
    const int64_t batch = BATCH_BYTES / plan->item, lanes = VEC_BYTES / plan->item;
    const int64_t stop = sd_min(end * batch, plan->size);
    for (int64_t first = begin * batch, count; first < stop; first += count) {
        count = plan->all_dense ? stop - first : sd_min(stop - first, batch);
        if (count > lanes) count &= -lanes;
        update_range(job, first, count);
    }
    return SD_OK;
}

static int run_update(const sd_plan *base, char *const *data) {
    const update_plan *plan = (const update_plan *)base->state;
    const sd_float64 *settings = (const sd_float64 *)data[base->count - 2];
    update_job job = {plan, plan->rule->derive(settings, data[base->count - 1]), {0}};
    if (job.factors.keeps_all && data[OUT] == data[OLD]) return SD_OK;
    for (int c = 0; c < plan->axes.operands; c++)
        job.data[c] = data[plan->column[c].operand] + plan->column[c].offset;
    return sd_parallel_for(sd_ceil_div(plan->size, BATCH_BYTES / plan->item), GRAIN_BATCHES,
                           update_batches, &job);
}

/* Lists the columns and their layouts, and returns how many there are. */
static int list_columns(update_plan *plan, const sd_request *request, sd_layout *layouts) {
    int count = 0;
    for (int i = 0; i < FIRST_INPUT + plan->inputs; i++) {
        const sd_layout *whole = &request->operand[i];
        const int skipped = i < FIRST_INPUT;
        for (int part = 0; part < (skipped ? plan->parts : 1); part++, count++) {
            plan->column[count] =
                (column){i, whole->dtype, part ? part * whole->strides[0] : 0, false};
            layouts[count] = (sd_layout){whole->dtype, whole->ndim - skipped,
                                         whole->shape + skipped, whole->strides + skipped};
        }
    }
    return count;
}

static int prepare_update(sd_plan *base, const sd_request *request) {
    update_plan *plan = (update_plan *)base->state;
    const sd_layout *out = &request->operand[OUT], *old = &request->operand[OLD];
    plan->parts = (int)out->shape[0];
    plan->inputs = request->count - FIRST_INPUT - 2;
    if (plan->parts > MOST_PARTS || plan->inputs > MOST_INPUTS) return SD_UNSUPPORTED;
    base->run = sd_layout_size(out) ? run_update : sd_run_nothing;
    if (base->run == sd_run_nothing) return SD_OK;
    if (!memcmp(out->strides, old->strides, out->ndim * sizeof(int64_t)))
        base->may_be_output = 1u << OLD;

    sd_layout layouts[SD_MAX_OPERANDS];
    const int count = list_columns(plan, request, layouts);
    sd_axes_broadcast(&plan->axes, layouts, count);
    sd_axes_sort(&plan->axes, 0);
    sd_axes_merge(&plan->axes, 2);
    plan->size = sd_axes_size(&plan->axes);

    const bool is_double = out->dtype == SD_float64;
    plan->dtype = is_double ? SD_float64 : SD_float32;
    plan->item = sd_item_size(plan->dtype);
    plan->rule = request->params[0] +
                 (is_double ? SD_ISA(sd_update_rules_float64) : SD_ISA(sd_update_rules_float32));
    plan->all_dense = true;
    for (int c = 0; c < count; c++)
        plan->all_dense &= plan->column[c].is_dense =
            plan->column[c].dtype == plan->dtype && sd_steps_by(&plan->axes, c, plan->item);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_update_kernel) = {prepare_update, sizeof(update_plan)};
