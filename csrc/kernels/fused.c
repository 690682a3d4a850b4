/* Runs a fusion (tape/fusion.h): all its stages on one tile, which stays in L1, and then the next.
 *
 * Stages are the inner loops that the launches had, and a value that never reaches memory is still
 * rounded to its dtype, so the bits are those of the launches. Elements are numbered along the
 * fusion's axes. A tile is a part of a row, or several whole rows if they are short. */
#include "kernels/reduce/plan.h"
#include "kernels/runs.h"
#include "kernels/tuning.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"
#include "tape/fusion.h"

typedef struct {
    const sd_fusion *fusion;
    char *const *data;
} fused_job;

typedef struct {
    int64_t rows, cols;
    char *scratch;
    sd_block block[SD_MAX_SLOTS];
} tile;

static void run_stage(const sd_fusion *f, const sd_stage *stage, const tile *t) {
    const sd_slot *out = &f->slot[stage->slot[0]];
    const sd_block to = t->block[stage->slot[0]];
    const sd_loop *loop = stage->loop;
    if (!loop) {
        sd_convert_block(to, out->dtype, t->block[stage->slot[1]], f->slot[stage->slot[1]].dtype,
                         t->rows, t->cols);
        return;
    }
    sd_run run;
    run.count = t->rows * t->cols, run.scalars = stage->scalars;
    for (int i = 0; i < stage->count; i++) {
        const sd_slot *slot = &f->slot[stage->slot[i]];
        const sd_block own = t->block[stage->slot[i]];
        const int dtype = loop->dtype[i], item = sd_item_size(dtype);
        if (stage->scalars >> i & 1) {
            run.data[i] = t->scratch + stage->splat[i];
        } else if (slot->dtype == dtype && !slot->streams &&
                   sd_block_is_dense(own, t->rows, t->cols, item)) {
            run.data[i] = own.data;
        } else {
            run.data[i] = t->scratch + f->staging + i * f->block_bytes;
            if (i)
                sd_convert_block(sd_dense_block(run.data[i], t->cols, item), dtype, own,
                                 slot->dtype, t->rows, t->cols);
        }
    }
    sd_run_loop(loop, &run);
    if (run.data[0] == to.data) return;
    const int dtype = loop->dtype[0], item = sd_item_size(dtype);
    if (out->streams) sd_stream_bytes(to.data, run.data[0], run.count * item);
    else
        sd_convert_block(to, out->dtype, sd_dense_block(run.data[0], t->cols, item), dtype, t->rows,
                         t->cols);
}

static void load_scalars(const void *context, char *scratch) {
    const fused_job *job = context;
    const sd_fusion *f = job->fusion;
    for (const sd_stage *stage = f->stage; stage < f->stage + f->stages; stage++)
        for (int i = 1; stage->scalars >> i; i++) {
            const sd_slot *slot = &f->slot[stage->slot[i]];
            if (stage->scalars >> i & 1)
                sd_load_scalar(scratch + stage->splat[i], stage->loop->dtype[i],
                               job->data[slot->operand], slot->dtype, stage->loop->lanes);
        }
}

/* Sizes the next tile. The last two of a row share their elements, since a sliver is slow. */
static void cut_tile(const sd_fusion *f, const int64_t *index, int64_t left, tile *t) {
    const int64_t length = f->size[0];
    t->rows = 1, t->cols = sd_min(left, length - index[0]);
    if (t->cols == length && length < FUSED_SHORT_ROW)
        t->rows = sd_min(sd_min(left, f->tile) / length, f->size[1] - index[1]);
    else if (t->cols > f->tile) t->cols = t->cols < f->tile + SD_MAX_LANES ? f->tile / 2 : f->tile;
}

/* Does elements [first, first + count). Those of the reduced slot go to `to`. */
static void produce(const void *context, char *scratch, char *to, int64_t first, int64_t count) {
    const fused_job *job = context;
    const sd_fusion *f = job->fusion;
    int64_t index[SD_FUSED_AXES] = {0};
    for (int d = 0; first; first /= f->size[d++]) index[d] = first % f->size[d];
    tile t;
    t.scratch = scratch;
    for (; count; count -= t.rows * t.cols) {
        cut_tile(f, index, count, &t);
        for (int k = 0; k < f->slots; k++) {
            const sd_slot *slot = &f->slot[k];
            const int item = sd_item_size(slot->dtype);
            if (k == f->reduced) {
                t.block[k] = sd_dense_block(to, t.cols, item), to += t.rows * t.cols * item;
            } else if (slot->operand < 0) {
                t.block[k] = sd_dense_block(scratch + slot->block, t.cols, item);
            } else {
                t.block[k] = (sd_block){job->data[slot->operand], slot->stride[1], slot->stride[0]};
                for (int d = 0; d < f->axes; d++) t.block[k].data += index[d] * slot->stride[d];
            }
        }
        for (int s = 0; s < f->stages; s++) run_stage(f, &f->stage[s], &t);
        index[0] += t.cols, index[1] += t.rows - 1;
        for (int d = 0; d + 1 < f->axes && index[d] == f->size[d]; d++)
            index[d] = 0, index[d + 1]++;
    }
}

static int run_tiles(void *context, int64_t begin, int64_t end) {
    const sd_fusion *f = ((const fused_job *)context)->fusion;
    char *scratch = sd_scratch((size_t)f->scratch_bytes);
    if (!scratch) return SD_NO_MEMORY;
    load_scalars(context, scratch);
    produce(context, scratch, NULL, begin * f->tile,
            sd_min(end * f->tile, f->elements) - begin * f->tile);
    if (f->elements > f->tile) stream_fence();
    return SD_OK;
}

static int run_fused(const sd_plan *base, char *const *data) {
    const sd_fusion *f = (const sd_fusion *)base->state;
    fused_job job = {f, data};
    if (!f->reduction)
        return sd_parallel_sweep(sd_ceil_div(f->elements, f->tile), f->grain, run_tiles, &job);
    const sd_source source = {load_scalars, produce, &job, f->scratch_bytes};
    return sd_reduce_from(f->reduction, data[base->count - 1], &source);
}

/* Gives the values that never reach memory blocks of scratch, each free again after its last use.
 */
static void lay_out_scratch(sd_fusion *f) {
    int last_use[SD_MAX_SLOTS], busy_until[SD_MAX_SLOTS], blocks = 0;
    for (int s = 0; s < f->stages; s++)
        for (int i = 0; i < f->stage[s].count; i++) last_use[f->stage[s].slot[i]] = s;
    for (int k = 0; k < f->slots; k++) f->slot[k].block = -1;
    for (int s = 0; s < f->stages; s++)
        for (int i = 0; i < f->stage[s].count; i++) {
            sd_slot *slot = &f->slot[f->stage[s].slot[i]];
            if (slot->operand >= 0 || slot->block >= 0) continue;
            int block = 0;
            while (block < blocks && busy_until[block] >= s) block++;
            blocks += block == blocks, busy_until[block] = last_use[f->stage[s].slot[i]];
            slot->block = block * f->block_bytes;
        }
    f->staging = blocks * f->block_bytes;
    f->scratch_bytes = f->staging + SD_MAX_OPERANDS * f->block_bytes;
    for (sd_stage *stage = f->stage; stage < f->stage + f->stages; stage++)
        for (int i = 1; stage->loop && i < stage->count; i++) {
            if (!f->slot[stage->slot[i]].is_scalar) continue;
            stage->scalars |= 1u << i, stage->splat[i] = (int32_t)f->scratch_bytes;
            f->scratch_bytes += sd_round_up(
                stage->loop->lanes * sd_item_size(stage->loop->dtype[i]), SD_CACHE_LINE);
        }
}

/* As in the elementwise engine, results that the caches could not hold are written past them. */
static void choose_streams(sd_fusion *f) {
    int uses[SD_MAX_SLOTS] = {0};
    double traffic = 0;
    for (int k = 0; k < f->slots; k++)
        if (f->slot[k].operand >= 0 && !f->slot[k].is_scalar)
            traffic += (double)f->elements * sd_item_size(f->slot[k].dtype);
    if (traffic <= STREAM_BYTES || f->size[0] < FUSED_SHORT_ROW || f->reduction) return;
    for (int s = 0; s < f->stages; s++)
        for (int i = 0; i < f->stage[s].count; i++) uses[f->stage[s].slot[i]]++;
    for (const sd_stage *stage = f->stage; stage < f->stage + f->stages; stage++) {
        sd_slot *out = &f->slot[stage->slot[0]];
        out->streams = out->operand >= 0 && uses[stage->slot[0]] == 1 && stage->loop &&
                       stage->loop->dtype[0] == out->dtype &&
                       out->stride[0] == sd_item_size(out->dtype);
    }
}

static int prepare_fused(sd_plan *base, const sd_request *request) {
    (void)request;
    sd_fusion *f = (sd_fusion *)base->state;
    if (f->reduction && !sd_takes_source(f->reduction)) return SD_UNSUPPORTED;
    f->elements = 1;
    for (int d = 0; d < f->axes; d++) f->elements *= f->size[d];
    int64_t widest = 1, cost = 0;
    for (sd_slot *slot = f->slot; slot < f->slot + f->slots; slot++) {
        slot->is_scalar = slot->operand >= 0;
        for (int d = 0; d < f->axes; d++) slot->is_scalar &= !slot->stride[d];
        if (!slot->is_scalar) widest = sd_max(widest, sd_item_size(slot->dtype));
    }
    for (const sd_stage *stage = f->stage; stage < f->stage + f->stages; stage++) {
        cost += stage->count * (stage->loop ? stage->loop->cost : 1);
        for (int i = 0; stage->loop && i < stage->count; i++)
            widest = sd_max(widest, sd_item_size(stage->loop->dtype[i]));
    }
    f->tile = FUSED_TILE_BYTES / widest;
    f->block_bytes = sd_round_up(sd_min(f->tile, f->elements) * widest, SD_CACHE_LINE);
    f->grain = sd_ceil_div(2 * GRAIN_BYTES, FUSED_TILE_BYTES * cost);
    lay_out_scratch(f);
    choose_streams(f);
    base->run = run_fused;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_fused_kernel) = {prepare_fused, sizeof(sd_fusion)};
