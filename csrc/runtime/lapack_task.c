#include "runtime/lapack_task.h"

#include <limits.h>

#include "runtime/buffers.h"

/* Columns that lie a multiple of this apart crowd into a few sets of the cache. */
enum { CROWDING_BYTES = 512 };

int sd_run_matrix_task(sd_matrix_task *task) {
    static int (*const methods[])(sd_matrix_task *) = {
        [SD_SOLVE] = sd_solve,
        [SD_SOLVE_LOWER] = sd_solve_triangular,
        [SD_SOLVE_UPPER] = sd_solve_triangular,
        [SD_INVERSE] = sd_solve,
        [SD_CHOLESKY] = sd_cholesky,
        [SD_DET] = sd_determinant,
        [SD_SLOGDET] = sd_determinant,
        [SD_QR] = sd_qr,
        [SD_QR_RAW] = sd_qr,
        [SD_EIGH] = sd_eigh,
        [SD_EIG] = sd_eig,
        [SD_SVD] = sd_svd,
    };
    task->taken = 0;
    int (*const own)(sd_matrix_task *) = task->own ? task->own->whole[task->method] : NULL;
    const int status = own ? own(task) : SD_DECLINED;
    return status == SD_DECLINED ? methods[task->method](task) : status;
}

void sd_end_matrix_tasks(sd_matrix_task *task) {
    for (int i = 0; i < task->held; i++)
        if (task->sizes[i]) sd_release(task->blocks[i], task->sizes[i]);
}

void *sd_take(sd_matrix_task *task, int64_t count, int item) {
    const int i = task->taken++;
    if (i < task->held) return task->blocks[i];
    task->held++;
    const size_t bytes = (size_t)sd_round_up(count * item + 1, SD_CACHE_LINE);
    if (task->local_used + bytes <= SD_TASK_LOCAL_BYTES) {
        task->blocks[i] = task->local + task->local_used;
        task->local_used += bytes;
    } else {
        if ((task->blocks[i] = sd_allocate(bytes))) task->sizes[i] = bytes;
        if (!task->blocks[i] || !sd_has_heap_for_lapack()) task->is_out_of_memory = true;
    }
    return task->blocks[i];
}

sd_columns sd_take_columns(sd_matrix_task *task, int rows, int cols) {
    int64_t lead = sd_max(rows, 1);
    const int64_t padded = lead + SD_CACHE_LINE / task->item;
    if (lead * task->item % CROWDING_BYTES == 0 && padded * sd_max(cols, 1) <= INT_MAX)
        lead = padded;
    return (sd_columns){sd_take(task, lead * cols, task->item), (int)lead};
}

void *sd_take_work(sd_matrix_task *task, const void *answer) {
    if (!task->work_length) {
        const double length = sd_get_real(task, answer, 0) * (1 + 0x1p-22); /* it was rounded */
        if (length >= 1 && length <= INT_MAX) task->work_length = (int)length;
        else task->is_out_of_memory = true;
    }
    return sd_take(task, task->work_length, task->item);
}

void sd_load_columns(const sd_matrix_task *task, sd_columns to, sd_block from, int rows, int cols) {
    task->copy(sd_block_of(task, to), from, rows, cols, task->item);
}

void sd_set_identity(const sd_matrix_task *task, sd_columns to, int rows, int cols) {
    memset(to.data, 0, (size_t)to.lead * cols * task->item);
    for (int i = 0; i < sd_min(rows, cols); i++)
        sd_set_real(task, sd_element(task, to, i, i), 0, 1);
}

void sd_clear_below_diagonal(const sd_matrix_task *task, sd_columns matrix, int rows, int cols) {
    for (int col = 0; col < cols; col++)
        memset(sd_element(task, matrix, col + 1, col), 0, (size_t)(rows - 1 - col) * task->item);
}

bool sd_is_finite(const sd_matrix_task *task, sd_columns matrix, int rows, int cols, bool lower) {
    /* One more than the largest exponent carries into the sign bit. */
    const bool is_single = sd_real_size(task) == 4;
    const uint64_t exponent = UINT64_C(0x7ff) << 52, one = UINT64_C(1) << 52;
    uint32_t singles = 0;
    uint64_t doubles = 0;
    for (int col = 0; col < cols; col++) {
        const int first = lower ? col : 0;
        const void *reals = sd_element(task, matrix, first, col);
        const int64_t count = (int64_t)(rows - first) << task->is_complex;
        if (is_single)
            for (int64_t i = 0; i < count; i++)
                singles |= (((const uint32_t *)reals)[i] & 0x7f800000) + 0x800000;
        else
            for (int64_t i = 0; i < count; i++)
                doubles |= (((const uint64_t *)reals)[i] & exponent) + one;
    }
    return !(singles >> 31) && !(doubles >> 63);
}
