#include "kernels/index/partial.h"

#include "kernels/block.h"
#include "kernels/tuning.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum {
    MOST_PIECES = 16,
    MOST_BYTES = 16 << 20, /* of all the partial tables */
    LEAST_HITS = 4,        /* per element of a partial table, on average */
    BYTES_PER_PIECE = 96 << 10,
};

int sd_partial_pieces(const sd_window *window, int64_t bytes) {
    const int64_t tile = window->run.piece * window->cols.piece * window->rows.piece;
    /* An index counts as eight bytes, whatever its dtype. */
    const int64_t tile_work = tile * window->item + 8 * window->cols.piece * window->rows.piece;
    const int64_t tiles_per_piece = sd_max(sd_ceil_div(BYTES_PER_PIECE, tile_work),
                                           sd_ceil_div(bytes / window->item, tile) * LEAST_HITS);
    const int64_t most = sd_min(window->tiles / tiles_per_piece, MOST_BYTES / bytes);
    int pieces = 1;
    while (2 * pieces <= sd_min(most, MOST_PIECES)) pieces *= 2;
    return pieces;
}

typedef struct {
    const sd_window *window;
    char *const *data;
    sd_combination how;
    int64_t low, bytes, pitch;
    char *partials;
} partial_job;

static void combine_batch(const sd_batch *batch, void *context) {
    ((const partial_job *)context)->how.combine(batch);
}

static void clear(char *table, int64_t bytes, int dtype, double identity) {
    const int part = dtype == SD_complex64    ? SD_float32
                     : dtype == SD_complex128 ? SD_float64
                                              : dtype;
    const int item = sd_item_size(part);
    char value[SD_MAX_ITEM];
    sd_convert_block((sd_block){value, 0, 0}, part, (sd_block){(char *)&identity, 0, 0}, SD_float64,
                     1, 1);
    sd_copy_block((sd_block){table, 0, item}, (sd_block){value, 0, 0}, 1, bytes / item, item);
}

static int fill_pieces(void *context, int64_t begin, int64_t end) {
    const partial_job *job = context;
    const sd_window *window = job->window;
    const int64_t each = sd_ceil_div(window->tiles, job->how.pieces);
    char *data[SD_MAX_OPERANDS];
    memcpy(data, job->data, (size_t)window->grid.operands * sizeof *data);
    int status = SD_OK;
    for (int64_t piece = begin; piece < end && status == SD_OK; piece++) {
        char *partial = job->partials + piece * job->pitch;
        clear(partial, job->bytes, job->how.dtype, job->how.identity);
        data[window->table] = partial - job->low;
        status = sd_window_walk(window, data, piece * each,
                                sd_min((piece + 1) * each, window->tiles), combine_batch, context);
    }
    return status;
}

static int join_pieces(void *context, int64_t begin, int64_t end) {
    const partial_job *job = context;
    const int item = job->window->item;
    int64_t table_at[MOST_PIECES] = {0}, values_at[MOST_PIECES];
    for (int piece = 0; piece < job->how.pieces; piece++) values_at[piece] = piece * job->pitch;
    combine_batch(&(sd_batch){.table = job->data[job->window->table] + job->low + begin * item,
                              .values = job->partials + begin * item,
                              .table_at = table_at,
                              .values_at = values_at,
                              .count = job->how.pieces,
                              .length = end - begin,
                              .value_step = item,
                              .item = item},
                  context);
    return SD_OK;
}

int sd_combine_in_pieces(const sd_window *window, char *const *data, sd_combination how,
                         int64_t low, int64_t high) {
    const int pieces = how.pieces;
    /* A line between the tables keeps one thread's prefetches out of the next one's. */
    const int64_t bytes = high - low, pitch = sd_round_up(bytes + SD_CACHE_LINE, 2 * SD_CACHE_LINE);
    partial_job job = {window, data, how, low, bytes, pitch, sd_allocate((size_t)(pieces * pitch))};
    if (!job.partials) return SD_NO_MEMORY;
    int status = sd_parallel_for(pieces, 1, fill_pieces, &job);
    if (status == SD_OK)
        sd_parallel_for(bytes / window->item, GRAIN_BYTES / window->item / pieces, join_pieces,
                        &job);
    sd_release(job.partials, (size_t)(pieces * pitch));
    return status;
}
