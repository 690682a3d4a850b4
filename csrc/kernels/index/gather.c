/* Reads a window. Operands: the C-contiguous result, the table, the indices; see window.h. */
#include "kernels/index/window.h"
#include "kernels/tuning.h"
#include "runtime/threads.h"
#include "simd/vec.h"

enum {
    TILE_SIZE = 32 << 10,
    STREAMED_RUN = 1024, /* bytes; the lines that such a run shares are few among its own */
    STREAMED_RESULT = STREAM_BYTES / 3, /* the table takes its share of the cache too */
};

typedef struct {
    const sd_window *window;
    char *const *data;
    bool streams;
} gather_job;

static void pick(const sd_batch *batch, void *context) {
    if (((const gather_job *)context)->streams) sd_pick_streaming(batch);
    else sd_pick(batch);
}

static int gather_tiles(void *context, int64_t begin, int64_t end) {
    const gather_job *job = context;
    int status = sd_window_walk(job->window, job->data, begin, end, pick, context);
    if (job->streams) stream_fence();
    return status;
}

static int run_gather(const sd_plan *base, char *const *data) {
    const sd_window *window = (const sd_window *)base->state;
    if (window->empty) return sd_window_check(window, data);
    const int64_t run_bytes = window->run.whole.size * window->item;
    const bool fills_lines = run_bytes % SD_CACHE_LINE == 0 || run_bytes >= STREAMED_RUN;
    gather_job job = {window, data,
                      fills_lines && !window->table_gap && base->high[0] > STREAMED_RESULT};
    const int64_t grain = run_bytes < SD_CACHE_LINE
                              ? window->grain
                              : sd_grain_for_moves(window->tiles, window->grain);
    return sd_parallel_sweep(window->tiles, grain, gather_tiles, &job);
}

static int prepare_gather(sd_plan *base, const sd_request *request) {
    sd_window *window = (sd_window *)base->state;
    sd_window_read(window, request, 1);
    /* A run that has to be cut fills its tile, so the tiles of the result are all contiguous. */
    const int64_t elements = sd_clamp(base->high[0] / 8, TILE_BYTES, TILE_SIZE) / window->item;
    sd_window_cut(window, (sd_tile_limits){elements, elements, false, true});
    base->run = run_gather;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_gather_kernel) = {prepare_gather, sizeof(sd_window)};
