/* The methods that iterate: eigenvalues and singular values. LAPACK may never finish on a NaN or an
 * infinity, so it is given none. */
#include "runtime/lapack_task.h"

static const int QUERY = -1;

static void store_reals(const sd_matrix_task *task, const void *reals, int count) {
    for (int i = 0; i < count; i++)
        sd_set_element(task, task->out, i, sd_get_real(task, reals, i), 0);
}

int sd_eigh(sd_matrix_task *task) {
    const int n = task->rows;
    const bool has_vectors = task->vectors != SD_NO_VECTORS;
    const char *job = has_vectors ? "V" : "N";
    const sd_columns a = has_vectors ? (sd_columns){task->out + (int64_t)n * task->item, n}
                                     : sd_take_columns(task, n, n);
    /* The routine asks for too little to apply its reflectors in blocks: that takes 64 elements for
     * each column, and a triangle of 65 by 64. */
    const int squares = has_vectors ? n * n : 0, blocks = n > 32 ? 64 * n + 65 * 64 : 0;
    const int length = (task->is_complex ? 1 : 2) * squares + 6 * n + 1 + blocks;
    const int real_length = task->is_complex ? 2 * squares + 5 * n + 1 : 0, int_length = 5 * n + 3;
    void *values = sd_take(task, n, sd_real_size(task));
    void *work = sd_take(task, length, task->item);
    void *reals = sd_take(task, real_length, sd_real_size(task));
    int *ints = sd_take(task, int_length, sizeof(int)), info;
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_load_columns(task, a, task->a, n, n);
    if (!sd_is_finite(task, a, n, n, true)) return SD_BAD_VALUE;
    if (task->is_complex)
        SD_LAPACK(task, syevd, job, "L", &n, a.data, &a.lead, values, work, &length, reals,
                  &real_length, ints, &int_length, &info);
    else
        SD_LAPACK(task, syevd, job, "L", &n, a.data, &a.lead, values, work, &length, ints,
                  &int_length, &info);
    store_reals(task, values, n);
    return info ? SD_BAD_VALUE : SD_OK;
}

/* For a real matrix, `reals` takes the real and then the imaginary parts of the eigenvalues. */
static int call_geev(sd_matrix_task *task, sd_columns a, sd_columns vectors, char *reals,
                     void *work, const int *length) {
    const int n = task->rows;
    const char *job = task->vectors == SD_NO_VECTORS ? "N" : "V";
    int info;
    if (task->is_complex)
        SD_LAPACK(task, geev, "N", job, &n, a.data, &a.lead, task->out, vectors.data, &n,
                  vectors.data, &vectors.lead, work, length, reals, &info);
    else
        SD_LAPACK(task, geev, "N", job, &n, a.data, &a.lead, reals, reals + n * task->item,
                  vectors.data, &n, vectors.data, &vectors.lead, work, length, &info);
    return info;
}

/* Two conjugate eigenvectors of a real matrix come as a real and an imaginary column. */
static void store_complex_pairs(const sd_matrix_task *task, const char *parts, sd_columns vectors) {
    const int n = task->rows;
    for (int col = 0; col < n; col++) {
        const double imag = sd_get_real(task, parts, n + col);
        sd_set_real(task, task->out, 2 * col, sd_get_real(task, parts, col));
        sd_set_real(task, task->out, 2 * col + 1, imag);
        if (task->vectors == SD_NO_VECTORS) continue;
        const char *x = sd_element(task, vectors, 0, col - (imag < 0 && col > 0));
        const char *y = sd_element(task, vectors, 0, col + (imag > 0 && col + 1 < n));
        char *to = task->out + (int64_t)(col + 1) * n * 2 * task->item;
        for (int i = 0; i < n; i++) {
            const double part = sd_get_real(task, y, i);
            sd_set_real(task, to, 2 * i, sd_get_real(task, x, i));
            sd_set_real(task, to, 2 * i + 1, imag > 0 ? part : imag < 0 ? -part : 0);
        }
    }
}

int sd_eig(sd_matrix_task *task) {
    const int n = task->rows;
    const sd_columns a = sd_take_columns(task, n, n);
    const sd_columns vectors =
        task->is_complex ? (sd_columns){task->out + (int64_t)n * task->item, n}
                         : sd_take_columns(task, n, task->vectors == SD_NO_VECTORS ? 0 : n);
    char *reals = sd_take(task, 2 * n, sd_real_size(task));
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    double answer[2] = {0};
    if (!task->work_length) call_geev(task, a, vectors, reals, answer, &QUERY);
    void *work = sd_take_work(task, answer);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_load_columns(task, a, task->a, n, n);
    if (!sd_is_finite(task, a, n, n, false) ||
        call_geev(task, a, vectors, reals, work, &task->work_length))
        return SD_BAD_VALUE;
    if (!task->is_complex) store_complex_pairs(task, reals, vectors);
    return SD_OK;
}

typedef struct {
    void *values, *reals, *ints;
} svd_room;

static int call_gesdd(sd_matrix_task *task, const sd_svd_arrays *x, svd_room room, void *work,
                      const int *length) {
    const char *job = &"NSA"[task->vectors];
    int info;
    if (task->is_complex)
        SD_LAPACK(task, gesdd, job, &x->rows, &x->cols, x->a.data, &x->a.lead, room.values,
                  x->u.data, &x->u.lead, x->vh.data, &x->vh.lead, work, length, room.reals,
                  room.ints, &info);
    else
        SD_LAPACK(task, gesdd, job, &x->rows, &x->cols, x->a.data, &x->a.lead, room.values,
                  x->u.data, &x->u.lead, x->vh.data, &x->vh.lead, work, length, room.ints, &info);
    return info;
}

/* Fills the result's singular values, and the vectors where `x` says. */
static int decompose(sd_matrix_task *task, sd_svd_arrays x) {
    const int status = task->own ? task->own->decompose(task, &x) : SD_DECLINED;
    if (status != SD_DECLINED) return status;
    const int64_t k = sd_min(x.rows, x.cols), sum = (int64_t)x.rows + x.cols;
    const int64_t reals = k * (task->vectors == SD_NO_VECTORS ? 7 : sd_max(5 * k + 5, 2 * sum + 1));
    svd_room room;
    room.values = sd_take(task, k, sd_real_size(task));
    room.reals = sd_take(task, task->is_complex ? reals : 0, sd_real_size(task));
    room.ints = sd_take(task, 8 * k, sizeof(int));
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    double answer[2] = {0};
    if (!task->work_length) call_gesdd(task, &x, room, answer, &QUERY);
    void *work = sd_take_work(task, answer);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    if (!sd_is_finite(task, x.a, x.rows, x.cols, false) ||
        call_gesdd(task, &x, room, work, &task->work_length))
        return SD_BAD_VALUE;
    store_reals(task, room.values, (int)k);
    return SD_OK;
}

/* A matrix that is far from square is first reduced to the triangle of its QR factorization, or of
 * its transpose's. gesdd would do so too, but by vectors. */
static int decompose_oblong(sd_matrix_task *task, sd_svd_arrays result) {
    const bool is_wide = task->rows < task->cols;
    const int m = is_wide ? task->cols : task->rows, n = is_wide ? task->rows : task->cols;
    const int width = task->vectors == SD_NO_VECTORS ? 0 : task->vectors == SD_ALL_VECTORS ? m : n;
    const sd_columns a = sd_take_columns(task, m, n);
    sd_svd_arrays x = {.rows = n, .cols = n, .u = result.u, .vh = result.vh};
    x.a = sd_take_columns(task, n, n);
    if (is_wide) {
        x.u = sd_take_columns(task, m, width);
        x.vh = sd_take_columns(task, n, width ? n : 0);
    }
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_load_columns(task, a, is_wide ? sd_block_transposed(task->a) : task->a, m, n);
    const sd_reflectors q = sd_reflect(task, a, m, n, width);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_load_columns(task, x.a, sd_block_of(task, a), n, n);
    sd_clear_below_diagonal(task, x.a, n, n);
    sd_set_identity(task, x.u, m, width);
    const int status = decompose(task, x);
    if (status != SD_OK || !width) return status;
    sd_apply_reflectors(task, &q, x.u, width, false);
    if (is_wide) {
        sd_load_columns(task, result.u, sd_block_transposed(sd_block_of(task, x.vh)), n, n);
        sd_load_columns(task, result.vh, sd_block_transposed(sd_block_of(task, x.u)), width, m);
    }
    return SD_OK;
}

int sd_svd(sd_matrix_task *task) {
    const int m = task->rows, n = task->cols, k = (int)sd_min(m, n);
    const bool is_full = task->vectors == SD_ALL_VECTORS;
    sd_svd_arrays x = {.rows = m, .cols = n, .u = {task->out + (int64_t)k * task->item, m}};
    x.vh.data = sd_element(task, x.u, 0, task->vectors == SD_NO_VECTORS ? 0 : is_full ? m : k);
    x.vh.lead = is_full ? n : k;
    if (k == 0) { /* so the vectors are all there is */
        sd_set_identity(task, x.u, m, m);
        sd_set_identity(task, x.vh, n, n);
        return SD_OK;
    }
    if (sd_max(m, n) / 2 >= k && (int64_t)m * n >= SD_BLOCKED_ELEMENTS)
        return decompose_oblong(task, x);
    x.a = sd_take_columns(task, m, n);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_load_columns(task, x.a, task->a, m, n);
    return decompose(task, x);
}
