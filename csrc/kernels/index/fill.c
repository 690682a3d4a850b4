/* Writes values where a mask is true, and leaves the other elements untouched. Operands: the
 * target, and the values and the mask, which broadcast to it. Tiles are cut as a window's are. */
#include "kernels/index/compress.h"
#include "kernels/index/window.h"
#include "kernels/tuning.h"
#include "runtime/threads.h"
#include "simd/compress.h"

enum { TARGET, VALUES, MASK };

typedef struct {
    sd_window window;
    bool splats; /* a tile's rows are contiguous, and get one value */
} fill_plan;

typedef struct {
    const fill_plan *plan;
    char *const *data;
} fill_job;

SD_INLINE void splat_items(char *to, const char *value, const char *mask, int64_t count, int item) {
    const vbits values = splat_item(value, item);
    for (int64_t i = 0; i < count; i += WORD_BITS) {
        uint64_t bits = first_nonzero_bits(mask + i, count - i);
        if (bits) fill_selected(to + i * item, bits, values, item);
    }
}

static void splat_row(char *to, const char *value, const char *mask, int64_t count, int item) {
    switch (item) {
    case 1: splat_items(to, value, mask, count, 1); break;
    case 2: splat_items(to, value, mask, count, 2); break;
    case 4: splat_items(to, value, mask, count, 4); break;
    case 8: splat_items(to, value, mask, count, 8); break;
    default: splat_items(to, value, mask, count, 16); break;
    }
}

static int fill_tiles(void *context, int64_t begin, int64_t end) {
    const fill_job *job = context;
    const sd_window *window = &job->plan->window;
    const int64_t *down = window->rows.whole.stride, *along = window->cols.whole.stride;
    _Alignas(SD_CACHE_LINE) int64_t all[2][BATCH_ROOM], selected[2][BATCH_RUNS];
    _Alignas(SD_CACHE_LINE) char staged[BATCH_RUNS];
    for (int i = TARGET; i <= VALUES && !job->plan->splats; i++)
        sd_window_lay_out(all[i], window, i);

    sd_cursor cursor;
    sd_cursor_seek(&cursor, &window->grid, begin);
    for (int64_t tile = begin; tile < end; tile++, sd_cursor_next(&cursor, &window->grid)) {
        int64_t rows = sd_piece_at(&window->rows, &cursor),
                cols = sd_piece_at(&window->cols, &cursor);
        char *target = job->data[TARGET] + cursor.offset[TARGET];
        char *values = job->data[VALUES] + cursor.offset[VALUES];
        sd_block marks = {job->data[MASK] + cursor.offset[MASK], down[MASK], along[MASK]};
        const char *mask = sd_contiguous(staged, SD_boolean, marks, SD_boolean, rows, cols);
        if (job->plan->splats) {
            if (down[TARGET] == cols * window->item) cols *= rows, rows = 1;
            for (int64_t r = 0; r < rows; r++)
                splat_row(target + r * down[TARGET], values, mask + r * cols, cols, window->item);
            continue;
        }
        /* The two lists must match, even if another thread changes the mask. */
        if (mask != staged) memcpy(staged, mask, (size_t)(rows * cols));
        sd_compress(selected[VALUES], all[VALUES], staged, rows * cols, sizeof(int64_t));
        sd_put(&(sd_batch){
            .table = target,
            .values = values,
            .table_at = selected[TARGET],
            .values_at = selected[VALUES],
            .count =
                sd_compress(selected[TARGET], all[TARGET], staged, rows * cols, sizeof(int64_t)),
            .length = sd_piece_at(&window->run, &cursor),
            .table_gap = window->table_gap,
            .value_step = window->run.whole.stride[VALUES],
            .item = window->item,
        });
    }
    return SD_OK;
}

static int run_fill(const sd_plan *base, char *const *data) {
    const fill_plan *plan = (const fill_plan *)base->state;
    const sd_window *window = &plan->window;
    return sd_parallel_for(window->tiles, window->grain, fill_tiles, &(fill_job){plan, data});
}

static int prepare_fill(sd_plan *base, const sd_request *request) {
    fill_plan *plan = (fill_plan *)base->state;
    sd_window *window = &plan->window;
    base->run = run_fill;
    window->table = TARGET, window->values = VALUES;
    const int item = window->item = sd_item_size(request->operand[TARGET].dtype);
    sd_axes_broadcast(&window->grid, request->operand, request->count);
    sd_axes_sort(&window->grid, TARGET);
    const bool aliases_itself = sd_axes_self_overlap(&window->grid, TARGET, item);
    sd_window_cut(window, (sd_tile_limits){GRAIN_BYTES / item, 4 * GRAIN_BYTES / item, true,
                                           !aliases_itself});

    const sd_axis *cols = &window->cols.whole, *rows = &window->rows.whole;
    plan->splats = window->run.piece == 1 && cols->stride[TARGET] == item &&
                   !cols->stride[VALUES] && !rows->stride[VALUES] &&
                   (cols->size >= SHORT_AXIS || rows->stride[TARGET] == cols->size * item);
    if (plan->splats) window->grain = sd_ceil_div(GRAIN_BYTES, BATCH_RUNS * item);
    if (aliases_itself) window->grain = window->tiles;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_masked_fill_kernel) = {prepare_fill, sizeof(fill_plan)};
