/* Reads a window. Operands: the C-contiguous result, the table, the indices; see window.h. */
#include "kernels/index/window.h"
#include "runtime/threads.h"

enum { TILE_SIZE = 32 << 10 };

typedef struct {
    const sd_window *window;
    char *const *data;
} gather_job;

static void pick(const sd_batch *batch, void *context) {
    (void)context;
    sd_pick(batch);
}

static int gather_tiles(void *context, int64_t begin, int64_t end) {
    const gather_job *job = context;
    return sd_window_walk(job->window, job->data, begin, end, pick, NULL);
}

static int run_gather(const sd_plan *base, char *const *data) {
    const sd_window *window = (const sd_window *)base->state;
    if (window->empty) return sd_window_check(window, data);
    return sd_parallel_for(window->tiles, window->grain, gather_tiles, &(gather_job){window, data});
}

static int prepare_gather(sd_plan *base, const sd_request *request) {
    sd_window *window = (sd_window *)base->state;
    sd_window_read(window, request, 1);
    /* A run that has to be cut fills its tile, so the tiles of the result are all contiguous. */
    const int64_t elements = TILE_SIZE / window->item;
    sd_window_cut(window, (sd_tile_limits){elements, elements, false});
    base->run = run_gather;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_gather_kernel) = {prepare_gather, sizeof(sd_window)};
