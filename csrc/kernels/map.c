/* The elementwise engine: any strides and dtypes outside, contiguous runs for the inner loop.
 *
 * Operands: the output, then inputs that broadcast to it. Parameter: the address of an sd_loop, or
 * 0 to copy and cast the one input.
 *
 * The work is cut into tiles of rows by columns, where columns are the output's fastest axis. A
 * tile of short rows is "flat": the loop runs once over all of it. Otherwise it runs once a row. */
#include "kernels/runs.h"
#include "kernels/tuning.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

typedef enum {
    DIRECT,   /* the loop can use the operand's own memory */
    SCALAR,   /* one value for a whole run */
    BUFFERED, /* through a dense copy of the tile, in the loop's dtype */
} access;

typedef struct {
    access access;
    int dtype, work_dtype, work_item;
    int64_t buffer; /* where in the thread's scratch */
} operand;

typedef struct {
    const sd_loop *loop;
    bool flat, streams;
    bool joins; /* nothing is buffered, so neighbouring tiles of a row can be done as one */
    unsigned scalars;
    int64_t tiles, grain, scratch_bytes;
    operand operand[SD_MAX_OPERANDS];
    int64_t origin[SD_MAX_OPERANDS]; /* where the walk starts, from each operand's address */
    sd_cut cols, rows;
    sd_axes grid;
} map_plan;

typedef struct {
    const map_plan *plan;
    bool streams;
    char *data[SD_MAX_OPERANDS];
} map_job;

typedef struct {
    int64_t rows, cols;
    sd_block block[SD_MAX_OPERANDS];
    char *scratch;
    const char *loaded[SD_MAX_OPERANDS]; /* whose values a broadcast operand's buffer holds */
} tile;

void sd_run_padded(const sd_loop *loop, const sd_run *run) {
    _Alignas(SD_CACHE_LINE) char padded[SD_MAX_OPERANDS][SD_MAX_LANES * SD_MAX_ITEM];
    sd_run whole = {loop->lanes, run->scalars, {padded[0]}};
    for (int i = 1; i <= loop->inputs; i++) {
        int item = sd_item_size(loop->dtype[i]);
        whole.data[i] = run->scalars >> i & 1 ? run->data[i] : padded[i];
        memset(padded[i], 0, (size_t)(whole.count * item));
        memcpy(padded[i], run->data[i], (size_t)(run->count * item));
    }
    loop->run(&whole);
    memcpy(run->data[0], padded[0], (size_t)(run->count * sd_item_size(loop->dtype[0])));
}

static void stream_tile(const tile *t, sd_block from, int item) {
    bool dense = sd_block_is_dense(t->block[0], t->rows, t->cols, item);
    for (int64_t r = 0; r < (dense ? 1 : t->rows); r++)
        sd_stream_bytes(sd_block_at(t->block[0], r, 0).data, sd_block_at(from, r, 0).data,
                        (dense ? t->rows : 1) * t->cols * item);
}

static void copy_tile(const map_job *job, tile *t) {
    const operand *out = &job->plan->operand[0], *in = &job->plan->operand[1];
    if (!job->streams) {
        sd_convert_block(t->block[0], out->dtype, t->block[1], in->dtype, t->rows, t->cols);
    } else if (in->dtype == out->dtype &&
               sd_block_is_dense(t->block[1], t->rows, t->cols, out->work_item)) {
        stream_tile(t, sd_dense_block(t->block[1].data, t->cols, out->work_item), out->work_item);
    } else {
        sd_block staged = sd_dense_block(t->scratch + out->buffer, t->cols, out->work_item);
        sd_convert_block(staged, out->dtype, t->block[1], in->dtype, t->rows, t->cols);
        stream_tile(t, staged, out->work_item);
    }
}

static void compute_tile(const map_job *job, tile *t) {
    const map_plan *plan = job->plan;
    const int count = plan->grid.operands, lanes = plan->loop->lanes;
    const operand *out = &plan->operand[0];
    const bool staged = out->access == BUFFERED || job->streams;
    sd_block work[SD_MAX_OPERANDS];

    work[0] =
        staged ? sd_dense_block(t->scratch + out->buffer, t->cols, out->work_item) : t->block[0];
    for (int i = 1; i < count; i++) {
        const operand *in = &plan->operand[i];
        work[i] = t->block[i];
        if (in->access != BUFFERED) continue;
        work[i] = sd_dense_block(t->scratch + in->buffer, t->cols, in->work_item);
        if (t->loaded[i] == t->block[i].data) continue;
        sd_convert_block(work[i], in->work_dtype, t->block[i], in->dtype, t->rows, t->cols);
        bool whole = t->rows == plan->rows.piece && t->cols == plan->cols.whole.size;
        t->loaded[i] = whole ? t->block[i].data : NULL;
    }

    sd_run run;
    run.count = plan->flat ? t->rows * t->cols : t->cols;
    run.scalars = plan->scalars;
    for (int64_t r = 0; r < (plan->flat ? 1 : t->rows); r++) {
        for (int i = 0; i < count; i++) {
            char *row = run.data[i] = work[i].data + r * work[i].row_stride;
            if (plan->operand[i].access != SCALAR) continue;
            run.data[i] = t->scratch + plan->operand[i].buffer;
            if (t->loaded[i] != row)
                sd_load_scalar(run.data[i], plan->operand[i].work_dtype, row,
                               plan->operand[i].dtype, lanes);
            t->loaded[i] = row;
        }
        sd_run_loop(plan->loop, &run);
    }

    if (job->streams) stream_tile(t, work[0], out->work_item);
    else if (staged)
        sd_convert_block(t->block[0], out->dtype, work[0], out->work_dtype, t->rows, t->cols);
}

static int map_tiles(void *context, int64_t begin, int64_t end) {
    const map_job *job = context;
    const map_plan *plan = job->plan;
    tile t;
    t.scratch = NULL;
    if (plan->scratch_bytes && !(t.scratch = sd_scratch((size_t)plan->scratch_bytes)))
        return SD_NO_MEMORY;
    memset(t.loaded, 0, sizeof t.loaded);
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->grid, begin);
    for (int64_t number = begin, tiles = 1; number < end; number += tiles) {
        if (plan->joins && !job->streams)
            tiles = sd_min(end - number, plan->grid.axis[0].size - cursor.index[0]);
        t.rows = sd_piece_at(&plan->rows, &cursor);
        t.cols = sd_min(tiles * plan->cols.piece,
                        plan->cols.whole.size - cursor.index[0] * plan->cols.piece);
        for (int i = 0; i < plan->grid.operands; i++)
            t.block[i] = (sd_block){job->data[i] + cursor.offset[i], plan->rows.whole.stride[i],
                                    plan->cols.whole.stride[i]};
        if (plan->loop) compute_tile(job, &t);
        else copy_tile(job, &t);
        if (tiles == 1) sd_cursor_next(&cursor, &plan->grid);
        else if (number + tiles < end) sd_cursor_seek(&cursor, &plan->grid, number + tiles);
    }
    if (job->streams) stream_fence();
    return SD_OK;
}

static int run_map(const sd_plan *base, char *const *data) {
    const map_plan *plan = (const map_plan *)base->state;
    bool in_place = false; /* then reading has brought the output into the cache anyway */
    for (int i = 1; i < base->count; i++) in_place |= data[i] == data[0];
    if (in_place && !plan->loop) return SD_OK;
    _Alignas(SD_CACHE_LINE) map_job job = {plan, plan->streams && !in_place, {0}};
    for (int i = 0; i < base->count; i++) job.data[i] = data[i] + plan->origin[i];
    const bool is_cheap = !plan->loop || plan->loop->cost == 1;
    const int64_t grain = is_cheap ? sd_grain_for_moves(plan->tiles, plan->grain) : plan->grain;
    return sd_parallel_sweep(plan->tiles, grain, map_tiles, &job);
}

static void walk_output_forwards(map_plan *plan) {
    for (int d = 0; d < plan->grid.count; d++) {
        sd_axis *axis = &plan->grid.axis[d];
        if (axis->stride[0] >= 0) continue;
        for (int i = 0; i < plan->grid.operands; i++) {
            plan->origin[i] += (axis->size - 1) * axis->stride[i];
            axis->stride[i] = -axis->stride[i];
        }
    }
}

/* The axis that some input walks faster than it does the columns, or 0 if there is none. */
static int turned_axis(const sd_axes *axes) {
    for (int i = 1; i < axes->operands; i++) {
        int fastest = 0;
        for (int d = 1; d < axes->count; d++) {
            int64_t step = sd_abs(axes->axis[d].stride[i]);
            if (step != 0 && step < sd_abs(axes->axis[fastest].stride[i])) fastest = d;
        }
        if (fastest) return fastest;
    }
    return 0;
}

/* Whether one run over many rows costs no copy that a run per row would have spared. */
static bool flattens_freely(const map_plan *plan, const sd_axis *rows, const sd_axis *cols) {
    for (int i = 0; i < plan->grid.operands; i++)
        if (rows->stride[i] != 0 && cols->stride[i] != 0 &&
            rows->stride[i] != cols->size * cols->stride[i])
            return false;
    return true;
}

static void cut_tiles(map_plan *plan, int item, bool large) {
    sd_axes *grid = &plan->grid;
    const int64_t length = grid->axis[0].size, lanes = plan->loop ? plan->loop->lanes : 1;
    int row_axis = turned_axis(grid);
    bool long_rows = !row_axis && length * item >= STREAMED_TILE_BYTES;
    int64_t cols = (large && long_rows ? STREAMED_TILE_BYTES : TILE_BYTES) / item, elements = cols;
    if (row_axis && grid->axis[row_axis].size >= SHORT_AXIS) {
        cols = TURN_COL_BYTES / item;
        elements = sd_max(elements, sd_min(length, cols) * (TURN_ROW_BYTES / item));
    } else if (row_axis) {
        cols = sd_round_up(cols / grid->axis[row_axis].size, SD_MAX_LANES);
        elements = cols * grid->axis[row_axis].size;
    } else {
        row_axis = 1;
    }
    if (length * grid->axis[row_axis].size < 4 * SHORT_AXIS) row_axis = sd_axes_longest(grid, 1);

    plan->flat =
        length < sd_max(2 * SHORT_AXIS, lanes) ||
        (length <= cols / 8 && flattens_freely(plan, &grid->axis[row_axis], &grid->axis[0]));
    plan->cols = sd_axes_cut(grid, 0, cols);
    int64_t rows = elements / plan->cols.piece;
    plan->rows = sd_axes_cut(grid, row_axis, rows > SHORT_AXIS ? rows - rows % SHORT_AXIS : rows);
    plan->tiles = sd_axes_size(grid);
}

static access choose_access(const map_plan *plan, int i) {
    const operand *op = &plan->operand[i];
    int64_t along = plan->cols.whole.stride[i], down = plan->rows.whole.stride[i];
    bool spans_rows = plan->flat && plan->rows.piece > 1;
    if (i > 0 && along == 0 && (!spans_rows || down == 0)) return SCALAR;
    bool contiguous = along == op->work_item || plan->cols.piece == 1;
    bool dense = contiguous && (!spans_rows || down == plan->cols.piece * op->work_item);
    return dense && op->dtype == op->work_dtype ? DIRECT : BUFFERED;
}

static void lay_out_scratch(map_plan *plan) {
    int64_t elements = plan->rows.piece * plan->cols.piece;
    plan->joins = plan->rows.piece == 1;
    for (int i = 0; i < plan->grid.operands; i++) {
        operand *op = &plan->operand[i];
        op->access = plan->loop ? choose_access(plan, i) : DIRECT;
        plan->joins &= op->access != BUFFERED;
        op->buffer = plan->scratch_bytes;
        plan->scalars |= (unsigned)(op->access == SCALAR) << i;
        if (op->access == SCALAR) plan->scratch_bytes += SD_MAX_LANES * op->work_item;
        else if (op->access == BUFFERED || (i == 0 && plan->streams))
            plan->scratch_bytes += sd_round_up(elements * op->work_item, SD_CACHE_LINE);
    }
}

static bool walks_like_output(const map_plan *plan, int i) {
    const operand *out = &plan->operand[0], *in = &plan->operand[i];
    for (int d = 0; d < plan->grid.count; d++)
        if (plan->grid.axis[d].stride[i] != plan->grid.axis[d].stride[0]) return false;
    return plan->loop ? sd_item_size(in->dtype) == sd_item_size(out->dtype)
                      : in->dtype == out->dtype;
}

static int prepare_map(sd_plan *base, const sd_request *request) {
    map_plan *plan = (map_plan *)base->state;
    const sd_loop *loop = plan->loop = (const sd_loop *)(uintptr_t)request->params[0];
    const int64_t size = sd_layout_size(&request->operand[0]);
    const int out_item = sd_item_size(request->operand[0].dtype);
    if (request->count != 1 + (loop ? loop->inputs : 1)) return SD_UNSUPPORTED;
    base->run = size ? run_map : sd_run_nothing;
    if (!size) return SD_OK;

    sd_axes_broadcast(&plan->grid, request->operand, request->count);
    sd_axes_sort(&plan->grid, 0);
    const bool aliases_itself = sd_axes_self_overlap(&plan->grid, 0, out_item);
    if (!aliases_itself) walk_output_forwards(plan);
    sd_axes_merge(&plan->grid, 2);

    int widest = 1;
    double traffic = 0;
    for (int i = 0; i < request->count; i++) {
        operand *op = &plan->operand[i];
        op->dtype = request->operand[i].dtype;
        op->work_dtype = loop ? loop->dtype[i] : op->dtype;
        op->work_item = sd_item_size(op->work_dtype);
        if (i > 0 && loop && op->work_dtype == SD_boolean &&
            (op->dtype == SD_int8 || op->dtype == SD_uint8))
            op->dtype = SD_boolean; /* loops take any byte but 0 as true */
        widest = (int)sd_max(widest, op->work_item);
        traffic += (double)sd_min(base->high[i] - base->low[i], size * sd_item_size(op->dtype));
        if ((!aliases_itself || !loop) && walks_like_output(plan, i))
            base->may_be_output |= 1u << i;
    }

    cut_tiles(plan, widest, traffic > STREAM_BYTES);
    const sd_block out = {NULL, plan->rows.whole.stride[0], plan->cols.whole.stride[0]};
    bool long_writes =
        plan->flat ? sd_block_is_dense(out, plan->rows.piece, plan->cols.piece, out_item)
                   : out.col_stride == out_item && plan->cols.piece * out_item >= 4 * SD_CACHE_LINE;
    plan->streams = traffic > STREAM_BYTES && long_writes &&
                    plan->operand[0].dtype == plan->operand[0].work_dtype;
    lay_out_scratch(plan);

    int64_t tile_work = size / plan->tiles * widest * request->count * (loop ? loop->cost : 1);
    plan->grain = aliases_itself ? plan->tiles : sd_ceil_div(GRAIN_BYTES, tile_work);
    return SD_OK;
}

const sd_kernel SD_ISA(sd_map_kernel) = {prepare_map, sizeof(map_plan)};
