/* Any binary elementwise loop as a recurrence along one axis: result = loop(result, next).
 *
 * Operands: the output and the input; then, optionally, the value to start from and a mask of the
 * input's shape that says which elements count. Parameters: the address of an sd_loop whose three
 * dtypes are the same, the axis, and whether the output holds every step or, with size 1 along the
 * axis, only the last. Each call of the loop advances a strip of lines by one step. Lines that are
 * few, or lie along memory, go one by one instead if runtime/serial.h has the operation. */
#include "kernels/block.h"
#include "kernels/loop.h"
#include "kernels/tuning.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "runtime/serial.h"
#include "runtime/threads.h"

enum { MAX_STRIP = 256, DIRECT_STRIP_BYTES = 8 << 10, STEPS_BYTES = 32 << 10, FEW_LINES = 6 };
enum { OUT, IN, START, MASK };

typedef struct {
    const sd_loop *loop;
    const sd_serial *serial;
    bool has_start, keeps_steps;
    bool direct; /* the loop can read the input where it lies */
    int dtype, item;
    int64_t strips, grain, pitch,
        steps; /* of the work area: bytes a row, and rows after the first */
    sd_axis axis;
    sd_cut strip;
    sd_axes lines;
} recur_plan;

typedef struct {
    const recur_plan *plan;
    char *const *data;
} recur_job;

static sd_block block_at(const recur_job *job, const sd_cursor *strip, int operand, int64_t step) {
    const recur_plan *plan = job->plan;
    int64_t stride = plan->axis.stride[operand];
    return (sd_block){job->data[operand] + strip->offset[operand] + step * stride, stride,
                      plan->strip.whole.stride[operand]};
}

/* Row 0 of `area` holds the results so far, and each later row turns from inputs into results. */
static void recur_strip(const recur_job *job, const sd_cursor *strip, char *area) {
    const recur_plan *plan = job->plan;
    const int work = plan->loop->dtype[0], item = plan->item;
    const int64_t width = sd_piece_at(&plan->strip, strip), pitch = plan->pitch;
    const sd_block carried = {area, pitch, item}, rows = {area + pitch, pitch, item};
    sd_convert_block(carried, work, block_at(job, strip, plan->has_start ? START : IN, 0),
                     plan->dtype, 1, width);
    if (plan->keeps_steps)
        sd_convert_block(block_at(job, strip, OUT, 0), plan->dtype, carried, work, 1, width);

    sd_run run = {.count = sd_max(width, plan->loop->lanes)};
    for (int64_t first = !plan->has_start; first < plan->axis.size; first += plan->steps) {
        int64_t count = sd_min(plan->steps, plan->axis.size - first);
        /* Lanes beyond the strip start afresh, or they might drift to values that are slow. */
        if (width < run.count) memset(rows.data, 0, (size_t)(count * pitch));
        sd_block inputs = block_at(job, strip, IN, first);
        if (!plan->direct || width < run.count) {
            sd_convert_block(rows, work, inputs, plan->dtype, count, width);
            inputs = rows;
        }
        for (int64_t r = 0; r < count; r++) {
            char *before = run.data[1] = area + r * pitch, *after = before + pitch;
            run.data[0] = after, run.data[2] = sd_block_at(inputs, r, 0).data;
            plan->loop->run(&run);
            if (!plan->has_start) continue;
            sd_block mask = block_at(job, strip, MASK, first + r);
            if (mask.col_stride == 0 && mask.data[0]) continue;
            for (int64_t i = 0; i < width; i++)
                if (!mask.data[i * mask.col_stride])
                    memcpy(after + i * item, before + i * item, (size_t)item);
        }
        if (plan->keeps_steps)
            sd_convert_block(block_at(job, strip, OUT, first), plan->dtype, rows, work, count,
                             width);
        memcpy(area, area + count * pitch, (size_t)(width * item));
    }
    if (!plan->keeps_steps)
        sd_convert_block(block_at(job, strip, OUT, 0), plan->dtype, carried, work, 1, width);
}

/* Lines take turns, so that those which interleave are read from the cache. */
static void chain_lines(const recur_job *job, const sd_cursor *strip) {
    const recur_plan *plan = job->plan;
    const int64_t width = sd_piece_at(&plan->strip, strip);
    sd_copy_block(block_at(job, strip, OUT, 0), block_at(job, strip, IN, 0), 1, width, plan->item);
    for (int64_t first = 1; first < plan->axis.size; first += plan->steps) {
        const sd_block to = block_at(job, strip, OUT, first),
                       from = block_at(job, strip, IN, first);
        sd_chain line = {to.data, from.data, to.row_stride, from.row_stride,
                         sd_min(plan->steps, plan->axis.size - first)};
        for (int64_t i = 0; i < width; i++, line.to += to.col_stride, line.from += from.col_stride)
            plan->serial->chain(&line, line.to - line.to_step);
    }
}

static int recur_strips(void *context, int64_t begin, int64_t end) {
    const recur_job *job = context;
    const recur_plan *plan = job->plan;
    char *area = sd_scratch((size_t)(STEPS_BYTES + plan->pitch));
    if (!area) return SD_NO_MEMORY;
    memset(area, 0, (size_t)plan->pitch);
    sd_cursor strip;
    sd_cursor_seek(&strip, &plan->lines, begin);
    for (int64_t s = begin; s < end; s++, sd_cursor_next(&strip, &plan->lines))
        if (plan->serial) chain_lines(job, &strip);
        else recur_strip(job, &strip, area);
    return SD_OK;
}

static int run_recur(const sd_plan *base, char *const *data) {
    recur_job job = {(const recur_plan *)base->state, data};
    return sd_parallel_for(job.plan->strips, job.plan->grain, recur_strips, &job);
}

/* A chain reads its last result back from the output, which therefore must not overlap itself. */
static bool suits_chains(const recur_plan *plan, const sd_layout *out, const sd_axis *side) {
    sd_axes written;
    sd_axes_broadcast(&written, out, 1);
    sd_axes_sort(&written, 0);
    const bool along_memory = sd_abs(plan->axis.stride[IN]) < sd_abs(side->stride[IN]);
    return !plan->has_start && !sd_axes_self_overlap(&written, 0, plan->item) &&
           (side->size < FEW_LINES ||
            (along_memory && plan->keeps_steps && plan->axis.size >= SHORT_AXIS));
}

static int prepare_recur(sd_plan *base, const sd_request *request) {
    recur_plan *plan = (recur_plan *)base->state;
    const sd_layout *in = &request->operand[IN];
    const int axis = (int)request->params[1];
    plan->loop = (const sd_loop *)(uintptr_t)request->params[0];
    plan->keeps_steps = request->params[2];
    plan->has_start = request->count > START;
    plan->dtype = in->dtype;
    plan->item = sd_item_size(plan->loop->dtype[0]);
    base->run = sd_run_nothing;
    if (sd_layout_size(&request->operand[OUT]) == 0) return SD_OK;
    if (in->shape[axis] == 0 && !plan->has_start) return SD_UNSUPPORTED;

    sd_axes *lines = &plan->lines;
    sd_axes_broadcast(lines, request->operand, request->count);
    plan->axis = lines->axis[in->ndim - 1 - axis];
    plan->axis.size = in->shape[axis];
    lines->axis[in->ndim - 1 - axis].size = 1;
    sd_axes_sort(lines, IN);
    sd_axes_merge(lines, 1);
    int position = lines->axis[0].size >= SHORT_AXIS ? 0 : sd_axes_longest(lines, 0);
    const sd_axis *side = &lines->axis[position];
    if (suits_chains(plan, &request->operand[OUT], side))
        plan->serial = sd_find_serial(plan->loop->name, plan->dtype);
    plan->direct = plan->dtype == plan->loop->dtype[0] && side->stride[IN] == plan->item;
    /* Lines do not meet, so the thread count may have a say in the width. */
    const int64_t share = sd_round_up(sd_ceil_div(side->size, sd_get_threads()), SD_MAX_LANES);
    const int64_t widest = plan->serial ? FEW_LINES
                           : plan->direct
                               ? sd_clamp(share, MAX_STRIP, DIRECT_STRIP_BYTES / plan->item)
                               : MAX_STRIP;
    plan->strip = sd_axes_cut(lines, position, widest);
    plan->strips = sd_axes_size(lines);
    plan->pitch = sd_max(plan->strip.piece, plan->loop->lanes) * plan->item;
    plan->steps = STEPS_BYTES / plan->pitch;
    plan->grain = 1 + GRAIN_BYTES / (plan->pitch * plan->loop->cost) / sd_max(plan->axis.size, 1);
    base->run = run_recur;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_recur_kernel) = {prepare_recur, sizeof(recur_plan)};
