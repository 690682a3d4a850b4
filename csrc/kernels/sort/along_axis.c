/* The kernels that order a tensor along one axis. They cut it into tiles of whole rows, make each
 * tile dense, and share out among threads either the tiles or the work of each long row.
 *
 * Parameters: the axis, whether the order descends, and the first and last rank that matter. */
#include "kernels/block.h"
#include "kernels/sort/rows.h"
#include "runtime/axes.h"
#include "runtime/buffers.h"

enum {
    TILE_ELEMENTS = 1024,
    TURNED_TILE_BYTES = 8 << 20, /* a tile of columns may grow to this to use whole cache lines */
    GRAIN_ELEMENTS = 2048,
    /* Shorter rows are sorted whole. The first of these decides how a partition is arranged. */
    PARTITIONED_ROW = 2048,
    SELECTED_ROW = 64,
};

typedef struct order_plan order_plan;
typedef int (*tile_function)(const order_plan *plan, char *to, const sd_row *first, int64_t rows);

struct order_plan {
    tile_function order_tile;
    sd_row row;
    int64_t first, last;
    int64_t result_length, step[2];
    int result_item;
    sd_cut tile;
    sd_axes tiles;
};

static int sort_tile(const order_plan *plan, char *to, const sd_row *first, int64_t rows) {
    (void)plan;
    return sd_sort_rows(to, first, rows);
}

static int argsort_tile(const order_plan *plan, char *to, const sd_row *first, int64_t rows) {
    (void)plan;
    sd_argsort_rows((sd_int64 *)to, first, rows);
    return SD_OK;
}

static int partition_rows(const order_plan *plan, char *to, const sd_row *first, int64_t rows,
                          bool as_indices) {
    int status = SD_OK;
    for (int64_t r = 0; r < rows && status == SD_OK; r++) {
        sd_row row = sd_later_row(first, r);
        status = sd_partition_row(to + r * row.length * plan->result_item, &row, plan->first,
                                  plan->last, as_indices);
    }
    return status;
}

static int partition_tile(const order_plan *plan, char *to, const sd_row *first, int64_t rows) {
    return partition_rows(plan, to, first, rows, false);
}

static int argpartition_tile(const order_plan *plan, char *to, const sd_row *first, int64_t rows) {
    return partition_rows(plan, to, first, rows, true);
}

static int select_tile(const order_plan *plan, char *to, const sd_row *first, int64_t rows) {
    int status = SD_OK;
    for (int64_t r = 0; r < rows && status == SD_OK; r++) {
        sd_row row = sd_later_row(first, r);
        status =
            sd_first_of_row((sd_int64 *)to + r * plan->result_length, &row, plan->result_length);
    }
    return status;
}

static int argsort_and_cut_tile(const order_plan *plan, char *to, const sd_row *first,
                                int64_t rows) {
    size_t bytes = (size_t)(rows * first->length) * sizeof(int64_t);
    _Alignas(SD_CACHE_LINE) int64_t few[TILE_ELEMENTS];
    int64_t *all = bytes <= sizeof few ? few : sd_allocate(bytes);
    if (!all) return SD_NO_MEMORY;
    sd_argsort_rows(all, first, rows);
    sd_copy_block(sd_dense_block(to, plan->result_length, 8), sd_dense_block(all, first->length, 8),
                  rows, plan->result_length, 8);
    if (all != few) sd_release(all, bytes);
    return SD_OK;
}

typedef struct {
    const order_plan *plan;
    char *const *data;
    bool shares_rows;
} order_job;

static sd_block tile_of(const order_plan *plan, int operand, char *start) {
    return (sd_block){start, plan->tile.whole.stride[operand], plan->step[operand]};
}

/* The room that a dense copy of an operand's tile takes, or 0 if it is dense as it is. */
static size_t copy_bytes(const order_plan *plan, int operand, int64_t length, int item) {
    if (sd_block_is_dense(tile_of(plan, operand, NULL), plan->tile.piece, length, item)) return 0;
    return (size_t)sd_round_up(plan->tile.piece * length * item, SD_CACHE_LINE);
}

static int order_tiles(void *context, int64_t begin, int64_t end) {
    const order_job *job = context;
    const order_plan *plan = job->plan;
    sd_row row = plan->row;
    row.threaded = job->shares_rows;
    size_t result_bytes = copy_bytes(plan, 0, plan->result_length, plan->result_item);
    size_t source_bytes = copy_bytes(plan, 1, row.length, row.item);
    char *copies = NULL;
    if ((result_bytes || source_bytes) && !(copies = sd_allocate(result_bytes + source_bytes)))
        return SD_NO_MEMORY;
    int status = SD_OK;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->tiles, begin);
    for (; begin < end && status == SD_OK; begin++, sd_cursor_next(&cursor, &plan->tiles)) {
        int64_t rows = sd_piece_at(&plan->tile, &cursor);
        sd_block result = tile_of(plan, 0, job->data[0] + cursor.offset[0]);
        sd_block source = tile_of(plan, 1, job->data[1] + cursor.offset[1]);
        if (source_bytes)
            sd_copy_block(sd_dense_block(copies + result_bytes, row.length, row.item), source, rows,
                          row.length, row.item);
        row.data = source_bytes ? copies + result_bytes : source.data;
        status = plan->order_tile(plan, result_bytes ? copies : result.data, &row, rows);
        if (result_bytes)
            sd_copy_block(result, sd_dense_block(copies, plan->result_length, plan->result_item),
                          rows, plan->result_length, plan->result_item);
    }
    if (copies) sd_release(copies, result_bytes + source_bytes);
    return status;
}

static int run_order(const sd_plan *base, char *const *data) {
    const order_plan *plan = (const order_plan *)base->state;
    int64_t tiles = sd_axes_size(&plan->tiles), threads = sd_get_threads();
    bool uneven = tiles < 4 * threads && tiles % threads != 0;
    order_job job = {plan, data, uneven && plan->row.length >= SHARED_ROW};
    if (job.shares_rows) return order_tiles(&job, 0, tiles);
    int64_t grain = sd_ceil_div(GRAIN_ELEMENTS, plan->tile.piece * plan->row.length);
    return sd_parallel_for(tiles, grain, order_tiles, &job);
}

/* Rows shorter than `shortest`, and complex ones, get `whole`, which sorts all of each. */
static int prepare_order(sd_plan *base, const sd_request *request, tile_function whole,
                         tile_function partial, int64_t shortest) {
    order_plan *plan = (order_plan *)base->state;
    const sd_layout *result = &request->operand[0], *source = &request->operand[1];
    int axis = (int)request->params[0], item = sd_item_size(source->dtype);
    int64_t length = source->shape[axis];
    plan->row = (sd_row){NULL, length, source->dtype, item, request->params[1] != 0, false};
    plan->first = request->params[2], plan->last = request->params[3];
    plan->order_tile = length < shortest || sd_key_words(source->dtype) > 1 ? whole : partial;
    plan->result_length = result->shape[axis], plan->result_item = sd_item_size(result->dtype);
    plan->step[0] = result->strides[axis], plan->step[1] = source->strides[axis];
    base->run = sd_layout_size(result) ? run_order : sd_run_nothing;
    if (base->run == sd_run_nothing) return SD_OK;

    sd_axes_broadcast(&plan->tiles, request->operand, 2);
    plan->tiles.axis[result->ndim - 1 - axis].size = 1;
    sd_axes_sort(&plan->tiles, 1);
    sd_axes_merge(&plan->tiles, 1);
    int64_t rows = TILE_ELEMENTS / length;
    if (sd_abs(plan->step[1]) > item || plan->step[0] > plan->result_item)
        rows = sd_max(rows, sd_min(SD_CACHE_LINE / item, TURNED_TILE_BYTES / item / length));
    plan->tile = sd_axes_cut(&plan->tiles, 0, rows);
    return SD_OK;
}

static int prepare_sort(sd_plan *base, const sd_request *request) {
    return prepare_order(base, request, sort_tile, sort_tile, 0);
}

static int prepare_argsort(sd_plan *base, const sd_request *request) {
    return prepare_order(base, request, argsort_tile, argsort_tile, 0);
}

static int prepare_partition(sd_plan *base, const sd_request *request) {
    return prepare_order(base, request, sort_tile, partition_tile, PARTITIONED_ROW);
}

static int prepare_argpartition(sd_plan *base, const sd_request *request) {
    return prepare_order(base, request, argsort_tile, argpartition_tile, PARTITIONED_ROW);
}

static int prepare_topk(sd_plan *base, const sd_request *request) {
    int64_t wanted = request->params[3] + 1;
    return prepare_order(base, request, argsort_and_cut_tile, select_tile,
                         SELECTED_ROW + 3 * wanted);
}

const sd_kernel SD_ISA(sd_sort_kernel) = {prepare_sort, sizeof(order_plan)};
const sd_kernel SD_ISA(sd_argsort_kernel) = {prepare_argsort, sizeof(order_plan)};
const sd_kernel SD_ISA(sd_partition_kernel) = {prepare_partition, sizeof(order_plan)};
const sd_kernel SD_ISA(sd_argpartition_kernel) = {prepare_argpartition, sizeof(order_plan)};
const sd_kernel SD_ISA(sd_topk_kernel) = {prepare_topk, sizeof(order_plan)};
