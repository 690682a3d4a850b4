#include "kernels/index/window.h"

#include "kernels/index/compress.h"
#include "kernels/tuning.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum {
    NEAR_BYTES = 512 << 10, /* a table this small stays in L2, where prefetching does not pay */
    LONG_RUN = 64,          /* elements; a strided copy of fewer does not pay for its call */
    RUN_COST_BYTES = 8,     /* finding a run takes as long as moving this much */
};

/* Gives operand `i` its strides along the window's axes from `first` on. */
static void align(sd_axes *grid, int i, const sd_layout *layout, int skipped, int first) {
    for (int own = layout->ndim - 1; own >= skipped; own--, first++)
        if (layout->shape[own] != 1) grid->axis[first].stride[i] = layout->strides[own];
}

static bool picks(const sd_axes *grid, int d) {
    for (int i = FIRST_INDEX; i < grid->operands; i++)
        if (grid->axis[d].stride[i]) return true;
    return false;
}

const sd_int64 *sd_window_read(sd_window *window, const sd_request *request, int table_number) {
    const sd_layout *table = &request->operand[table_number];
    const int ndim = (int)request->params[0];
    const sd_int64 *shape = request->params + 1, *walks = shape + ndim + 1;
    const int trailing = (int)shape[ndim];
    sd_axes *grid = &window->grid;
    window->table = table_number, window->values = 1 - table_number;
    window->item = sd_item_size(table->dtype);

    grid->count = ndim, grid->operands = request->count;
    for (int d = 0; d < ndim; d++) grid->axis[d] = (sd_axis){.size = shape[ndim - 1 - d]};
    align(grid, window->values, &request->operand[window->values], 0, 0);
    int64_t reach = window->item;
    for (int d = 0; d < table->ndim; d++) {
        if (walks[d] >= 0 && table->shape[d] != 1)
            grid->axis[ndim - 1 - walks[d]].stride[table_number] = table->strides[d];
        if (walks[d] >= 0) continue;
        window->indexed[window->indexed_count++] =
            (sd_indexed_axis){.size = table->shape[d], .stride = table->strides[d]};
        reach += table->shape[d] * sd_abs(table->strides[d]);
    }
    window->far = reach > NEAR_BYTES;

    const bool stacked = window->indexed_count > request->count - FIRST_INDEX;
    int index_rank = 0;
    for (int k = 0; k < window->indexed_count; k++) {
        sd_indexed_axis *axis = &window->indexed[k];
        const sd_layout *index = &request->operand[axis->operand = FIRST_INDEX + (stacked ? 0 : k)];
        axis->dtype = index->dtype, axis->scalar = index->ndim == 0;
        axis->start = stacked ? k * index->strides[0] : 0;
        align(grid, axis->operand, index, stacked, trailing);
        index_rank = (int)sd_max(index_rank, index->ndim - stacked);
    }
    window->empty = sd_axes_size(grid) == 0 || sd_layout_size(table) == 0;
    for (int d = 0; window->empty && d < ndim; d++)
        if (d < trailing || d >= trailing + index_rank) grid->axis[d].size = 1;
    return walks + table->ndim;
}

void sd_window_turn(sd_window *window) {
    sd_axes *grid = &window->grid;
    for (int d = 1; d < grid->count; d++) {
        const sd_axis axis = grid->axis[d];
        if (sd_abs(axis.stride[FIRST_INDEX]) > 8 || axis.size < SHORT_AXIS ||
            axis.stride[window->table] != window->item ||
            sd_abs(axis.stride[window->values]) > window->item)
            continue;
        memmove(&grid->axis[1], &grid->axis[0], (size_t)d * sizeof axis);
        grid->axis[0] = axis;
        return;
    }
}

void sd_window_cut(sd_window *window, sd_tile_limits limits) {
    sd_axes *grid = &window->grid;
    if (sd_axes_size(grid) == 0) return;
    sd_axes_merge(grid, 3);
    const sd_axis *fastest = &grid->axis[0];
    bool suits_values = fastest->stride[window->values] == window->item ||
                        (limits.strided_values && fastest->size >= SHORT_AXIS);
    const int64_t step = fastest->stride[window->table];
    bool suits_table = step == window->item || (limits.strided_table && fastest->size >= LONG_RUN &&
                                                sd_abs(step) <= SD_CACHE_LINE);
    if (picks(grid, 0) || !suits_table || !suits_values || limits.run_elements == 1) {
        memmove(&grid->axis[1], &grid->axis[0], (size_t)grid->count++ * sizeof(sd_axis));
        grid->axis[0] = (sd_axis){.size = 1};
    } else {
        window->table_gap = step - window->item;
    }
    window->run = sd_axes_cut(grid, 0, limits.run_elements);
    int64_t runs = sd_clamp(limits.tile_elements / window->run.piece, 1, BATCH_RUNS);
    window->cols = sd_axes_cut(grid, 1, runs);
    window->rows = sd_axes_cut(grid, 2, runs / window->cols.piece);
    window->tiles = sd_axes_size(grid);
    int64_t run_cost =
        2 * window->run.piece * window->item + RUN_COST_BYTES * (window->far ? 3 : 1);
    window->grain = sd_ceil_div(GRAIN_BYTES, run_cost * window->cols.piece * window->rows.piece);
}

void sd_window_lay_out(int64_t offsets[BATCH_ROOM], const sd_window *window, int operand) {
    const int64_t cols = window->cols.piece, rows = window->rows.piece;
    const int64_t along = window->cols.whole.stride[operand];
    const int64_t down = window->rows.whole.stride[operand];
    for (int64_t c = 0, at = 0; c < cols; c++, at += along) offsets[c] = at;
    for (int64_t r = 1; r < rows; r++)
        for (int64_t c = 0; c < cols; c++) offsets[r * cols + c] = offsets[c] + r * down;
    memset(offsets + rows * cols, 0, VEC_BYTES);
}

/* to = from + index * stride, in whole vectors. False means that an index is out of range,
 * which is all that is found out if `to` is NULL. */
SD_INLINE bool advance(int64_t *to, const int64_t *from, const char *indices, int64_t count,
                       const sd_indexed_axis *axis, bool shifts) {
    const int64_t last = axis->size - 1, stride = axis->stride;
    const int64_t wrap = axis->dtype == SD_uint64 ? 0 : axis->size;
    const int shift = shifts ? __builtin_ctzll((uint64_t)stride) : 0;
    vint64 signs = {0};
    for (int64_t i = 0; i < count; i += LANES64) {
        vint64 index = (vint64)(count - i >= LANES64
                                    ? load_bits(indices + 8 * i)
                                    : load_first(indices + 8 * i, 8 * (count - i), 8, (vbits){0}));
        index += (index < 0) & wrap;
        signs |= index | (last - index);
        if (!to) {
            __builtin_prefetch(indices + 8 * i + AHEAD_BYTES);
            continue;
        }
        vbits moved = shifts ? (vbits)index << shift : (vbits)(index * stride);
        store_bits(to + i, load_bits(from + i) + moved);
    }
    return !vany(signs < 0);
}

static bool locate(int64_t *table_at, const int64_t *walked, const sd_window *window,
                   char *const *data, const sd_cursor *cursor, int64_t rows, int64_t cols) {
    _Alignas(SD_CACHE_LINE) int64_t widened[BATCH_RUNS];
    for (int k = 0; k < window->indexed_count; k++, walked = table_at) {
        const sd_indexed_axis *axis = &window->indexed[k];
        const int i = axis->operand, dtype = axis->dtype == SD_uint64 ? SD_int64 : axis->dtype;
        sd_block indices = {data[i] + cursor->offset[i] + axis->start, window->rows.whole.stride[i],
                            window->cols.whole.stride[i]};
        const char *wide = sd_contiguous((char *)widened, SD_int64, indices, dtype, rows, cols);
        bool shifts = axis->stride > 0 && !(axis->stride & (axis->stride - 1));
        if (!(!table_at ? advance(NULL, NULL, wide, rows * cols, axis, false)
              : shifts  ? advance(table_at, walked, wide, rows * cols, axis, true)
                        : advance(table_at, walked, wide, rows * cols, axis, false)))
            return false;
    }
    return true;
}

int sd_window_walk(const sd_window *window, char *const *data, int64_t begin, int64_t end,
                   sd_batch_visitor visit, void *context) {
    _Alignas(SD_CACHE_LINE) int64_t walked[BATCH_ROOM], table_at[BATCH_ROOM], values_at[BATCH_ROOM];
    int64_t located[SD_MAX_OPERANDS] = {0}; /* the indices that `table_at` was made from */
    sd_batch batch = {
        .table_at = table_at,
        .values_at = values_at,
        .table_gap = window->table_gap,
        .value_step = window->run.whole.stride[window->values],
        .item = window->item,
        .packed = window->run.piece == 1 &&
                  sd_block_is_dense((sd_block){NULL, window->rows.whole.stride[window->values],
                                               window->cols.whole.stride[window->values]},
                                    window->rows.piece, window->cols.piece, window->item),
        .far = window->far};
    if (visit) sd_window_lay_out(walked, window, window->table);
    if (visit && window->values != 0) sd_window_lay_out(values_at, window, window->values);

    sd_cursor cursor;
    sd_cursor_seek(&cursor, &window->grid, begin);
    for (int64_t tile = begin; tile < end; tile++) {
        const int64_t rows = sd_piece_at(&window->rows, &cursor);
        const int64_t cols = sd_piece_at(&window->cols, &cursor);
        bool known = rows * cols <= batch.count;
        for (int i = FIRST_INDEX; i < window->grid.operands; i++) {
            known &= located[i] == cursor.offset[i];
            located[i] = cursor.offset[i];
        }
        if (!known && !locate(visit ? table_at : NULL, walked, window, data, &cursor, rows, cols))
            return SD_BAD_VALUE;
        batch.count = rows * cols;
        batch.length = sd_piece_at(&window->run, &cursor);
        batch.table = data[window->table] + cursor.offset[window->table];
        batch.values = data[window->values] + cursor.offset[window->values];
        sd_cursor_next(&cursor, &window->grid);
        batch.upcoming = data[FIRST_INDEX] + cursor.offset[FIRST_INDEX];
        if (visit) visit(&batch, context);
    }
    return SD_OK;
}

typedef struct {
    const sd_window *window;
    char *const *data;
} check_job;

static int check_tiles(void *context, int64_t begin, int64_t end) {
    const check_job *job = context;
    return sd_window_walk(job->window, job->data, begin, end, NULL, NULL);
}

static int check_scalars(const sd_window *window, char *const *data) {
    for (int k = 0; k < window->indexed_count; k++) {
        const sd_indexed_axis *axis = &window->indexed[k];
        int64_t index;
        if (!axis->scalar) continue;
        sd_convert_block((sd_block){(char *)&index, 0, 0}, SD_int64,
                         (sd_block){data[axis->operand], 0, 0}, axis->dtype, 1, 1);
        if (index >= axis->size || index < (axis->dtype == SD_uint64 ? 0 : -axis->size))
            return SD_BAD_VALUE;
    }
    return SD_OK;
}

int sd_window_check(const sd_window *window, char *const *data) {
    if (!window->tiles) return check_scalars(window, data);
    int64_t grain = GRAIN_BYTES / (8 * window->cols.piece * window->rows.piece + SD_CACHE_LINE);
    return sd_parallel_for(window->tiles, grain, check_tiles, &(check_job){window, data});
}
