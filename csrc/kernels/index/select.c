/* Counting the true elements of a mask, and listing them in row-major order.
 *
 *   count_nonzero  operands: an int64, and a mask of any dtype
 *   argwhere       operands: int64 (count, rank) with contiguous columns, and a mask of any dtype
 *   flatnonzero    the same, with a vector for the row-major positions
 *   masked_select  operands: the contiguous result, a mask, and a source of the mask's shape
 *
 * Threads first count their chunks, to learn where each one's part of the list starts. If the mask
 * has changed since it was counted, the list is wrong, but nothing beyond it is written. */
#include "kernels/index/compress.h"
#include "kernels/tuning.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum { TILE = 2048, MOST_CHUNKS = 256 };
enum { POSITION, MASK, SOURCE }; /* the grid's operands; a position counts in row-major order */

typedef struct {
    _Alignas(SD_CACHE_LINE) char mask[TILE];
    union {
        struct {
            char source[TILE * SD_MAX_ITEM], kept[TILE * SD_MAX_ITEM];
        };
        struct {
            int32_t steps[TILE], found[TILE];
        };
    };
} workspace;

typedef struct {
    int mask_dtype, source_dtype, ndim;
    int64_t listed, column_stride;
    int64_t tiles, grain;
    int64_t shape[SD_MAX_AXES];
    sd_cut cols, rows;
    sd_axes grid;
} select_plan;

typedef struct {
    const select_plan *plan;
    char *const *data;
    int64_t chunk;                   /* in tiles */
    int64_t starts[MOST_CHUNKS + 1]; /* in the list */
} select_job;

static const char *tile_of(const select_job *job, const sd_cursor *cursor, int operand,
                           char *buffer) {
    const select_plan *plan = job->plan;
    sd_block block = {job->data[operand] + cursor->offset[operand],
                      plan->rows.whole.stride[operand], plan->cols.whole.stride[operand]};
    return sd_contiguous(buffer, operand == MASK ? SD_boolean : plan->source_dtype, block,
                         operand == MASK ? plan->mask_dtype : plan->source_dtype,
                         sd_piece_at(&plan->rows, cursor), sd_piece_at(&plan->cols, cursor));
}

static int64_t tile_size(const select_plan *plan, const sd_cursor *cursor) {
    return sd_piece_at(&plan->rows, cursor) * sd_piece_at(&plan->cols, cursor);
}

/* Leaves each chunk's count where the next one's start will be. */
static int count_chunks(void *context, int64_t begin, int64_t end) {
    select_job *job = context;
    const select_plan *plan = job->plan;
    _Alignas(SD_CACHE_LINE) char staged[TILE];
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->grid, begin * job->chunk);
    for (int64_t chunk = begin; chunk < end; chunk++) {
        int64_t count = 0, left = sd_min(job->chunk, plan->tiles - chunk * job->chunk);
        for (; left > 0; left--, sd_cursor_next(&cursor, &plan->grid))
            count += sd_count_true(tile_of(job, &cursor, MASK, staged), tile_size(plan, &cursor));
        job->starts[chunk + 1] = count;
    }
    return SD_OK;
}

/* Fills `starts`, and returns the number of chunks. */
static int64_t count(select_job *job) {
    const select_plan *plan = job->plan;
    job->chunk = sd_max(plan->grain, sd_ceil_div(plan->tiles, MOST_CHUNKS));
    const int64_t chunks = sd_ceil_div(plan->tiles, job->chunk);
    const int64_t chunk_bytes = job->chunk * TILE * sd_item_size(plan->mask_dtype);
    sd_parallel_for(chunks, sd_ceil_div(2 * GRAIN_BYTES, chunk_bytes), count_chunks, job);
    job->starts[0] = 0;
    for (int64_t chunk = 0; chunk < chunks; chunk++) job->starts[chunk + 1] += job->starts[chunk];
    return chunks;
}

/* These two list one tile from entry `at` on, and return how many entries that took. */
static int64_t list_elements(const select_job *job, const sd_cursor *cursor, workspace *work,
                             const char *mask, int64_t at, int64_t room) {
    const int item = sd_item_size(job->plan->source_dtype);
    const int64_t size = tile_size(job->plan, cursor);
    const char *source = tile_of(job, cursor, SOURCE, work->source);
    char *to = job->data[0] + at * item;
    if (room >= size) return sd_compress(to, source, mask, size, item);
    int64_t kept = sd_min(room, sd_compress(work->kept, source, mask, size, item));
    memcpy(to, work->kept, (size_t)(kept * item));
    return kept;
}

static int64_t list_indices(const select_job *job, const sd_cursor *cursor, workspace *work,
                            const char *mask, int64_t at, int64_t room) {
    const select_plan *plan = job->plan;
    int32_t *restrict steps = work->found; /* from the tile's start, along the present axis */
    const int64_t kept =
        sd_min(room, sd_compress(steps, work->steps, mask, tile_size(plan, cursor), sizeof *steps));
    int64_t first = cursor->offset[POSITION];
    for (int d = plan->ndim - 1; d > 0 && kept; d--) {
        sd_int64 *restrict to = (sd_int64 *)(job->data[0] + d * plan->column_stride) + at;
        const int64_t size = plan->shape[d], start = first % size;
        /* Within a tile, a longer axis ends at most once, as one of length TILE does. Such small
         * numbers divide exactly in float32. */
        const int32_t period = (int32_t)sd_min(size, TILE);
        const int32_t lead = period - (int32_t)sd_min(size - start, period);
        const float reciprocal = 1.0f / (float)period;
        for (int64_t i = 0; i < kept; i++) {
            int32_t carry = (int32_t)(((float)(steps[i] + lead) + 0.5f) * reciprocal);
            to[i] = start + (steps[i] - carry * period) - (carry ? size - period : 0);
            steps[i] = carry;
        }
        first /= size;
    }
    sd_int64 *restrict to = (sd_int64 *)job->data[0] + at;
    for (int64_t i = 0; i < kept; i++) to[i] = first + steps[i];
    return kept;
}

static int list_chunks(void *context, int64_t begin, int64_t end) {
    const select_job *job = context;
    const select_plan *plan = job->plan;
    const bool has_source = plan->grid.operands > SOURCE;
    workspace *work = sd_scratch(sizeof *work);
    if (!work) return SD_NO_MEMORY;
    for (int i = 0, size = (int)(plan->rows.piece * plan->cols.piece); i < size && !has_source; i++)
        work->steps[i] = i;
    int64_t at = job->starts[begin], stop = sd_min(job->starts[end], plan->listed);
    int64_t left = sd_min(end * job->chunk, plan->tiles) - begin * job->chunk;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->grid, begin * job->chunk);
    for (; left > 0 && at < stop; left--, sd_cursor_next(&cursor, &plan->grid)) {
        const char *mask = tile_of(job, &cursor, MASK, work->mask);
        at += (has_source ? list_elements : list_indices)(job, &cursor, work, mask, at, stop - at);
    }
    return SD_OK;
}

static int run_list(const sd_plan *base, char *const *data) {
    select_job job;
    const select_plan *plan = job.plan = (const select_plan *)base->state;
    job.data = data;
    if (plan->tiles >= 4 * plan->grain && sd_get_threads() > 1)
        return sd_parallel_for(count(&job), 1, list_chunks, &job);
    job.chunk = plan->tiles, job.starts[0] = 0, job.starts[1] = plan->listed;
    return list_chunks(&job, 0, 1);
}

static int run_count(const sd_plan *base, char *const *data) {
    select_job job;
    job.plan = (const select_plan *)base->state, job.data = data;
    *(sd_int64 *)data[0] = job.plan->tiles ? job.starts[count(&job)] : 0;
    return SD_OK;
}

/* `item` is what an element costs to handle, in bytes. */
static void cut_tiles(select_plan *plan, const sd_request *request, bool ordered, int item) {
    const sd_layout *mask = &request->operand[MASK];
    int64_t positions[SD_MAX_AXES], size = 1;
    for (int d = mask->ndim - 1; d >= 0; d--) {
        positions[d] = ordered ? size : 0;
        size *= plan->shape[d] = mask->shape[d];
    }
    if (size == 0) return;
    sd_layout operands[] = {{0, mask->ndim, mask->shape, positions}, *mask, *mask};
    if (request->count > SOURCE) operands[SOURCE] = request->operand[SOURCE];
    plan->ndim = mask->ndim, plan->mask_dtype = mask->dtype;
    plan->source_dtype = operands[SOURCE].dtype;
    sd_axes_broadcast(&plan->grid, operands, request->count);
    if (!ordered) sd_axes_sort(&plan->grid, MASK);
    sd_axes_merge(&plan->grid, 2);
    plan->cols = sd_axes_cut(&plan->grid, 0, TILE);
    plan->rows = sd_axes_cut(&plan->grid, 1, TILE / plan->cols.piece);
    plan->tiles = sd_axes_size(&plan->grid);
    plan->grain = sd_ceil_div(GRAIN_BYTES, plan->cols.piece * plan->rows.piece * item);
}

static int prepare_count(sd_plan *base, const sd_request *request) {
    cut_tiles((select_plan *)base->state, request, false,
              sd_item_size(request->operand[MASK].dtype));
    base->run = run_count;
    return SD_OK;
}

static int prepare_list(sd_plan *base, const sd_request *request) {
    select_plan *plan = (select_plan *)base->state;
    const sd_layout *list = &request->operand[0];
    cut_tiles(plan, request, true, sd_item_size(list->dtype));
    if (list->ndim == 1) plan->ndim = 1;
    plan->listed = list->shape[0];
    plan->column_stride = list->strides[list->ndim - 1];
    base->run = sd_layout_size(list) && plan->tiles ? run_list : sd_run_nothing;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_count_nonzero_kernel) = {prepare_count, sizeof(select_plan)};
const sd_kernel SD_ISA(sd_argwhere_kernel) = {prepare_list, sizeof(select_plan)};
const sd_kernel SD_ISA(sd_flatnonzero_kernel) = {prepare_list, sizeof(select_plan)};
const sd_kernel SD_ISA(sd_masked_select_kernel) = {prepare_list, sizeof(select_plan)};
