/* Takes each matrix of a batch through a factorization.
 *
 * The operands are the result, with one line for each matrix, then a and perhaps b, whose batch
 * axes broadcast. The parameters are an sd_factorization, an sd_vectors, and whether a matrix that
 * fails is refused; if not, it gives NaN. */
#include <stdatomic.h>

#include "kernels/linalg/own.h"
#include "runtime/axes.h"
#include "runtime/threads.h"

/* Work is counted in multiplications, as of a product of matrices. */
enum {
    CALL_WORK = 1000,                          /* what a call of LAPACK costs at any size */
    SHARE_WORK = 30 * 1000,                    /* the least that is worth a thread of the pool */
    THREADED_WORK = 1000 * 1000,               /* the least that is worth OpenBLAS's threads */
    DIRECT_THREADED_WORK = 30 * THREADED_WORK, /* and for LU and Cholesky, which take less */
};

typedef struct {
    sd_matrix_task first; /* but for its addresses */
    sd_axes batch;
    int64_t result_bytes;
    double work, workspace; /* the latter is a generous bound, in bytes */
    bool refuses;
} factor_plan;

typedef struct {
    const factor_plan *plan;
    char *const *data;
    bool is_threaded;
    int threads;             /* for each matrix */
    _Atomic int64_t refused; /* the first such matrix */
} factor_job;

static void note_refusal(factor_job *job, int64_t position) {
    int64_t known = job->refused;
    while (position < known && !atomic_compare_exchange_weak(&job->refused, &known, position)) {
    }
}

static int factor_some(void *context, int64_t begin, int64_t end) {
    factor_job *job = context;
    const factor_plan *plan = job->plan;
    if (!sd_has_heap_for_lapack()) return SD_NO_MEMORY;
    _Alignas(SD_CACHE_LINE) char local[SD_TASK_LOCAL_BYTES];
    sd_matrix_task task = plan->first;
    task.local = local, task.is_threaded = job->is_threaded, task.threads = job->threads;
    sd_cursor cursor;
    sd_cursor_seek(&cursor, &plan->batch, begin);
    int status = SD_OK;
    for (int64_t i = begin; i < end && i < job->refused && status != SD_NO_MEMORY; i++) {
        task.out = job->data[0] + cursor.offset[0];
        task.a.data = job->data[1] + cursor.offset[1];
        if (plan->batch.operands > 2) task.b.data = job->data[2] + cursor.offset[2];
        if ((status = sd_run_matrix_task(&task)) == SD_BAD_VALUE) {
            if (plan->refuses) note_refusal(job, i);
            else memset(task.out, 0xff, (size_t)plan->result_bytes);
        }
        sd_cursor_next(&cursor, &plan->batch);
    }
    sd_end_matrix_tasks(&task);
    return status == SD_NO_MEMORY ? status : SD_OK;
}

/* Threads share out either the matrices, or the work on each. */
static int run_factor(const sd_plan *base, char *const *data) {
    const factor_plan *plan = (const factor_plan *)base->state;
    const int64_t count = sd_axes_size(&plan->batch);
    const int threads = sd_get_threads();
    const bool is_direct = plan->first.method <= SD_SLOGDET;
    const bool in_turn =
        plan->work >= (is_direct ? DIRECT_THREADED_WORK : THREADED_WORK) && 2 * count <= threads;
    const int64_t grain =
        sd_max((int64_t)(SHARE_WORK / plan->work),
               threads > SD_LAPACK_CALLERS ? sd_ceil_div(count, SD_LAPACK_CALLERS) : 1);
    const int sharers = in_turn ? 1 : (int)sd_clamp(count / sd_max(grain, 1), 1, threads);
    const bool has_room =
        sd_enter_lapack(in_turn ? threads : 1, sharers, sharers * plan->workspace);
    factor_job job = {plan, data, in_turn && has_room, in_turn || count == 1 ? threads : 1, count};
    const int status =
        sd_parallel_for(count, sharers > 1 && has_room ? grain : count, factor_some, &job);
    sd_leave_lapack(sharers);
    if (status != SD_OK || job.refused == count) return status;
    sd_refused_matrix = job.refused;
    return SD_BAD_VALUE;
}

static const sd_own_methods own_float32 = SD_OWN_METHODS(float32);
static const sd_own_methods own_float64 = SD_OWN_METHODS(float64);

static sd_block matrix_of(const sd_layout *layout) {
    return (sd_block){NULL, layout->strides[layout->ndim - 2], layout->strides[layout->ndim - 1]};
}

static int prepare_factor(sd_plan *base, const sd_request *request) {
    factor_plan *plan = (factor_plan *)base->state;
    const sd_layout *out = &request->operand[0], *a = &request->operand[1], *b = a + 1;
    const int axes = out->ndim - 1;
    sd_matrix_task *task = &plan->first;
    *task = (sd_matrix_task){
        .dtype = a->dtype,
        .item = sd_item_size(a->dtype),
        .is_complex = a->dtype >= SD_complex64,
        .method = (enum sd_factorization)request->params[0],
        .vectors = (enum sd_vectors)request->params[1],
        .rows = (int)a->shape[a->ndim - 2],
        .cols = (int)a->shape[a->ndim - 1],
        .a = matrix_of(a),
        .copy = sd_copy_block,
        .own = a->dtype == SD_float32   ? &own_float32
               : a->dtype == SD_float64 ? &own_float64
                                        : NULL,
    };
    if (request->count > 2) task->b = matrix_of(b), task->sides = (int)b->shape[b->ndim - 1];
    plan->refuses = request->params[2];
    plan->result_bytes = out->shape[axes] * sd_item_size(out->dtype);
    plan->work = CALL_WORK + (double)task->rows * task->cols *
                                 (double)(sd_min(task->rows, task->cols) + task->sides);
    plan->workspace = 10 * ((double)task->rows * task->cols * task->item + plan->result_bytes);

    sd_layout batches[3];
    for (int i = 0; i < request->count; i++) {
        batches[i] = request->operand[i];
        batches[i].ndim -= i ? 2 : 1;
    }
    sd_axes_broadcast(&plan->batch, batches, request->count);
    sd_axes_merge(&plan->batch, 1);
    base->run = sd_layout_size(out) ? run_factor : sd_run_nothing;
    return SD_OK;
}

const sd_kernel SD_ISA(sd_factor_kernel) = {prepare_factor, sizeof(factor_plan)};
