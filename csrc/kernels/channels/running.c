/* Moves a running statistic towards that of a batch.
 *
 * The operands are the result, the running statistic, the (2, C) float64 of `channel_moments`, and
 * the momentum. The parameters are the row of the moments, and the numerator and denominator of a
 * factor for it. The result may be the running statistic itself. */
#include "kernels/block.h"
#include "runtime/plan.h"

enum { RESULT, RUNNING, MOMENTS, MOMENTUM, OPERANDS };
enum { BLOCK = 256 };

typedef struct {
    int dtypes[OPERANDS];
    int64_t strides[MOMENTUM], row_offset, channels;
    double factor;
} running_plan;

static int run_running(const sd_plan *base, char *const *data) {
    const running_plan *plan = (const running_plan *)base->state;
    double momentum, values[BLOCK];
    sd_convert_block(sd_dense_block(&momentum, 1, 8), SD_float64, (sd_block){data[MOMENTUM], 0, 0},
                     plan->dtypes[MOMENTUM], 1, 1);
    const sd_block staged = sd_dense_block(values, BLOCK, 8);
    for (int64_t first = 0; first < plan->channels; first += BLOCK) {
        const int64_t count = sd_min(BLOCK, plan->channels - first);
        sd_block at[MOMENTUM];
        for (int i = 0; i < MOMENTUM; i++)
            at[i] = sd_block_at((sd_block){data[i], 0, plan->strides[i]}, 0, first);
        sd_convert_block(staged, SD_float64, at[RUNNING], plan->dtypes[RUNNING], 1, count);
        for (int64_t c = 0; c < count; c++) {
            const char *batch = sd_block_at(at[MOMENTS], 0, c).data + plan->row_offset;
            values[c] =
                (1 - momentum) * values[c] + momentum * plan->factor * *(const sd_float64 *)batch;
        }
        sd_convert_block(at[RESULT], plan->dtypes[RESULT], staged, SD_float64, 1, count);
    }
    return SD_OK;
}

static int prepare_running(sd_plan *base, const sd_request *request) {
    running_plan *plan = (running_plan *)base->state;
    const sd_layout *operand = request->operand;
    for (int i = 0; i < OPERANDS; i++) plan->dtypes[i] = operand[i].dtype;
    for (int i = 0; i < MOMENTUM; i++) plan->strides[i] = operand[i].strides[operand[i].ndim - 1];
    plan->row_offset = request->params[0] * operand[MOMENTS].strides[0];
    plan->factor = (double)request->params[1] / (double)request->params[2];
    plan->channels = operand[RESULT].shape[0];
    base->may_be_output = (unsigned)(plan->strides[RESULT] == plan->strides[RUNNING]) << RUNNING;
    base->run = run_running;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_running_average_kernel) = {prepare_running, sizeof(running_plan)};
