#include "kernels/linalg/update.h"

#include "kernels/gemm/product.h"
#include "kernels/gemm/tuning.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

enum {
    TRIANGLE_BAND = 128, /* columns; narrower bands would transpose `a` too often */
    LOAD_BAND = 64,      /* rows */
    LOAD_STEPS = 16,     /* what copying an element costs, in multiply-adds */
};

typedef struct {
    sd_product whole;
    sd_method method;
    sd_blocking blocking;
    int64_t rows, cols, down, across; /* of a piece, and how many pieces there are */
    bool upper;
} update;

/* Pieces go from right to left, so that the largest of a triangle come first. */
static int subtract_pieces(void *context, int64_t begin, int64_t end) {
    const update *job = context;
    const sd_product *p = &job->whole;
    char *scratch = sd_scratch((size_t)job->blocking.scratch_bytes);
    if (!scratch) return SD_NO_MEMORY;
    for (int64_t item = begin; item < end; item++) {
        const int64_t row = item % job->down * job->rows;
        const int64_t col = (job->across - 1 - item / job->down) * job->cols;
        const int64_t cols = sd_min(job->cols, p->n - col);
        const int64_t rows =
            sd_min(job->rows, (job->upper ? sd_min(p->m, col + cols) : p->m) - row);
        const sd_product piece = {rows,
                                  cols,
                                  p->k,
                                  sd_matrix_at(p->a, row, 0),
                                  sd_matrix_at(p->b, 0, col),
                                  sd_matrix_at(p->c, row, col)};
        if (rows > 0) sd_multiply(&job->method, &job->blocking, &piece, scratch);
    }
    return SD_OK;
}

int sd_subtract_product(const sd_matrix_task *task, sd_block c, sd_block a, sd_block b, int64_t m,
                        int64_t n, int64_t k, bool upper) {
    const int dtype = task->dtype;
    update job = {{m, n, k, {a, dtype}, {b, dtype}, {c, dtype}}, .upper = upper};
    job.method = sd_subtracting_method(&job.whole);
    job.blocking = sd_choose_blocking(&job.method, &job.whole);
    const int64_t threads = sd_sharers(task, m * n * k);
    int64_t down = 1, across = sd_ceil_div(n, job.blocking.max_cols);
    if (upper && m > TRIANGLE_BAND)
        across = sd_max(across, sd_ceil_div(n, sd_max(TRIANGLE_BAND, m / 4)));
    if (m > n && across % threads) down = threads;
    else across = sd_round_up(across, threads);
    job.rows = sd_ceil_div(m, down), job.down = sd_ceil_div(m, job.rows);
    job.cols = sd_min(job.blocking.max_cols, sd_round_up(sd_ceil_div(n, across), SD_LEAF));
    job.across = sd_ceil_div(n, job.cols);
    const int64_t pieces = job.down * job.across;
    return sd_parallel_for(pieces, threads > 1 ? 1 : pieces, subtract_pieces, &job);
}

typedef struct {
    const sd_matrix_task *task;
    sd_block to, from;
    bool upper;
} loading;

static int load_bands(void *context, int64_t begin, int64_t end) {
    const loading *job = context;
    const int64_t n = job->task->rows;
    for (int64_t row = begin * LOAD_BAND; row < end * LOAD_BAND; row += LOAD_BAND) {
        const int64_t col = job->upper ? row : 0;
        sd_copy_block(sd_block_at(job->to, row, col), sd_block_at(job->from, row, col),
                      sd_min(LOAD_BAND, n - row), n - col, job->task->item);
    }
    return SD_OK;
}

void sd_load_rows(const sd_matrix_task *task, sd_block to, sd_block from, bool upper) {
    const int64_t n = task->rows, bands = sd_ceil_div(n, LOAD_BAND);
    loading job = {task, to, from, upper};
    sd_parallel_for(bands, sd_sharers(task, n * n * LOAD_STEPS) > 1 ? 1 : bands, load_bands, &job);
}
