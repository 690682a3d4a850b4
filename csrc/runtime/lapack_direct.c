/* The methods that take a fixed number of steps: LU, Cholesky and QR. */
#include <float.h>
#include <math.h>

#include "runtime/lapack_task.h"

enum {
    RECURSIVE_LU_ROWS = 320, /* from here on getrf2 makes better use of threads than getrf */
    QR_BLOCK = 32,
    PANEL = 64, /* the columns of a triangle that are copied at a time */
};

typedef struct {
    sd_columns factors;
    int *pivots;
    int zero_pivot; /* its number, from 1 */
} lu_factors;

bool sd_has_small_pivot(const sd_matrix_task *task, sd_columns factors, int roundings) {
    double least = INFINITY, most = 0;
    for (int i = 0; i < task->rows; i++) {
        const char *pivot = sd_element(task, factors, i, i);
        const double size = fabs(sd_get_real(task, pivot, 0)) +
                            (task->is_complex ? fabs(sd_get_real(task, pivot, 1)) : 0);
        if (size > 0 && size < least) least = size;
        if (size > most) most = size;
    }
    const bool is_single = sd_real_size(task) == 4;
    return least < (is_single ? FLT_MIN : DBL_MIN) ||
           least < most * roundings * (is_single ? FLT_EPSILON : DBL_EPSILON);
}

static lu_factors factor_lu(sd_matrix_task *task) {
    const int n = task->rows;
    lu_factors lu = {.factors = sd_take_columns(task, n, n)};
    lu.pivots = sd_take(task, n, sizeof(int));
    if (task->is_out_of_memory || n == 0) return lu;
    sd_columns *a = &lu.factors;
    if (n < RECURSIVE_LU_ROWS || !task->is_threaded) {
        sd_load_columns(task, *a, task->a, n, n);
        SD_LAPACK(task, getrf, &n, &n, a->data, &a->lead, lu.pivots, &lu.zero_pivot);
        if (!sd_has_small_pivot(task, *a, 0)) return lu; /* only getrf2 copes with subnormal ones */
    }
    sd_load_columns(task, *a, task->a, n, n);
    SD_LAPACK(task, getrf2, &n, &n, a->data, &a->lead, lu.pivots, &lu.zero_pivot);
    return lu;
}

int sd_solve(sd_matrix_task *task) {
    const int n = task->rows, sides = task->method == SD_INVERSE ? n : task->sides;
    sd_columns x = sd_take_columns(task, n, sides);
    const sd_block result = sd_dense_block(task->out, sides, task->item);
    const lu_factors lu = factor_lu(task);
    const bool in_place = sides == 1;
    if (in_place) x = (sd_columns){task->out, n};
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    if (lu.zero_pivot) return SD_BAD_VALUE;
    if (task->method == SD_INVERSE) sd_set_identity(task, x, n, n);
    else task->copy(in_place ? result : sd_block_of(task, x), task->b, n, sides, task->item);
    int info;
    SD_LAPACK(task, getrs, "N", &n, &sides, lu.factors.data, &lu.factors.lead, lu.pivots, x.data,
              &x.lead, &info);
    if (!in_place) task->copy(result, sd_block_of(task, x), n, sides, task->item);
    return SD_OK;
}

/* Read by columns, the row-major result is x', and x' a' = b'. */
int sd_solve_triangular(sd_matrix_task *task) {
    const int n = task->rows, sides = task->sides;
    const sd_columns a = sd_take_columns(task, n, n);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    const bool by_rows = sd_abs(task->a.col_stride) <= sd_abs(task->a.row_stride);
    sd_load_columns(task, a, by_rows ? sd_block_transposed(task->a) : task->a, n, n);
    task->copy(sd_dense_block(task->out, sides, task->item), task->b, n, sides, task->item);
    double one[2];
    sd_set_element(task, one, 0, 1, 0);
    SD_LAPACK(task, trsm, "R", (task->method == SD_SOLVE_LOWER) == by_rows ? "U" : "L",
              by_rows ? "N" : "T", "N", &sides, &n, one, a.data, &a.lead, task->out, &sides);
    return SD_OK;
}

int sd_cholesky(sd_matrix_task *task) {
    const int n = task->rows;
    const sd_columns factor = {task->out, n};
    for (int i = 0; i < n; i += PANEL)
        sd_load_columns(task, (sd_columns){sd_element(task, factor, i, i), n},
                        sd_block_at(task->a, i, i), n - i, (int)sd_min(PANEL, n - i));
    int info;
    SD_LAPACK(task, potrf, "L", &n, factor.data, &n, &info);
    for (int col = 0; col < n; col++) {
        memset(sd_element(task, factor, 0, col), 0, (size_t)col * task->item);
        /* Any NaN or infinity ends up on the diagonal. */
        info |= !isfinite(sd_get_real(task, sd_element(task, factor, col, col), 0));
    }
    return info ? SD_BAD_VALUE : SD_OK;
}

void sd_store_determinant(const sd_matrix_task *task, sd_columns factors, const int *pivots) {
    /* The exponent is kept apart, so that nothing overflows on the way. */
    double real = 1, imag = 0, fraction = 1;
    int64_t exponent = 0;
    for (int i = 0; i < task->rows; i++) {
        const char *pivot = sd_element(task, factors, i, i);
        double x = sd_get_real(task, pivot, 0), size = fabs(x);
        if (task->is_complex) {
            double y = sd_get_real(task, pivot, 1);
            size = hypot(x, y), x /= size, y /= size;
            const double turned = real * x - imag * y;
            imag = real * y + imag * x, real = turned;
        } else real *= x < 0 ? -1 : x > 0 ? 1 : x;
        if (pivots[i] != i + 1) real = -real, imag = -imag;
        int own = 0, carried = 0;
        fraction = frexp(fraction * frexp(size, &own), &carried);
        exponent += own + carried;
    }
    if (fraction == 0) real = imag = 0;
    const double size = ldexp(fraction, (int)sd_clamp(exponent, -4096, 4096));
    if (task->method == SD_DET) {
        sd_set_element(task, task->out, 0, real * size, imag == 0 ? 0 : imag * size);
        return;
    }
    sd_set_element(task, task->out, 0, real, imag);
    sd_set_element(task, task->out, 1,
                   isnormal(size) ? log(size) : log(fraction) + (double)exponent * M_LN2, 0);
}

int sd_determinant(sd_matrix_task *task) {
    const lu_factors lu = factor_lu(task);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_store_determinant(task, lu.factors, lu.pivots);
    return SD_OK;
}

/* Leaves r and the reflectors in `a`, and the first `width` columns of their product in `q`. */
static void reflect_singly(sd_matrix_task *task, sd_columns a, sd_columns q, int width, char *tau) {
    const int m = task->rows, n = task->cols, k = (int)sd_min(m, n);
    const int length = (int)sd_max(n, width);
    char *work = sd_take(task, length, task->item);
    if (task->is_out_of_memory) return;
    int info;
    SD_LAPACK(task, geqrf, &m, &n, a.data, &a.lead, tau, work, &length, &info);
    if (!width) return;
    sd_load_columns(task, q, sd_block_of(task, a), m, k);
    SD_LAPACK(task, orgqr, &m, &width, &k, q.data, &q.lead, tau, work, &length, &info);
}

sd_reflectors sd_reflect(sd_matrix_task *task, sd_columns a, int rows, int cols, int widest) {
    sd_reflectors q = {.vectors = a, .rows = rows, .count = (int)sd_min(rows, cols)};
    q.block = (int)sd_min(q.count, QR_BLOCK);
    q.triangles = sd_take_columns(task, q.block, q.count);
    q.work = sd_take(task, q.block * sd_max(cols, widest), task->item);
    if (task->is_out_of_memory) return q;
    int info;
    SD_LAPACK(task, geqrt, &rows, &cols, &q.block, a.data, &a.lead, q.triangles.data,
              &q.triangles.lead, q.work, &info);
    return q;
}

void sd_apply_reflectors(const sd_matrix_task *task, const sd_reflectors *q, sd_columns x,
                         int width, bool is_identity) {
    for (int i = (q->count - 1) / q->block * q->block; i >= 0; i -= q->block) {
        const int first = is_identity ? i : 0, rows = q->rows - i, cols = width - first;
        const int count = (int)sd_min(q->block, q->count - i);
        SD_LAPACK(task, larfb, "L", "N", "F", "C", &rows, &cols, &count,
                  sd_element(task, q->vectors, i, i), &q->vectors.lead,
                  sd_element(task, q->triangles, 0, i), &q->triangles.lead,
                  sd_element(task, x, i, first), &x.lead, q->work, &cols);
    }
}

static void reflect_in_blocks(sd_matrix_task *task, sd_columns a, sd_columns q, int width,
                              char *tau) {
    const sd_reflectors blocks = sd_reflect(task, a, task->rows, task->cols, width);
    if (task->is_out_of_memory) return;
    for (int i = 0; i < blocks.count; i++)
        memcpy(tau + (int64_t)i * task->item,
               sd_element(task, blocks.triangles, i % blocks.block, i), task->item);
    if (!width) return;
    sd_set_identity(task, q, task->rows, width);
    sd_apply_reflectors(task, &blocks, q, width, true);
}

int sd_qr(sd_matrix_task *task) {
    const int m = task->rows, n = task->cols, k = (int)sd_min(m, n);
    const bool is_raw = task->method == SD_QR_RAW;
    const int height = is_raw || task->vectors == SD_ALL_VECTORS ? m : k;
    const int width = task->vectors == SD_NO_VECTORS ? 0 : height;
    const sd_columns r = {task->out, height}, q = {sd_element(task, r, 0, n), m};
    if (k == 0) {
        sd_set_identity(task, q, m, width);
        return SD_OK;
    }
    const sd_columns a = height == m ? r : sd_take_columns(task, m, n);
    char *tau = is_raw ? q.data : sd_take(task, k, task->item);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_load_columns(task, a, task->a, m, n);
    if ((int64_t)m * n < SD_BLOCKED_ELEMENTS) reflect_singly(task, a, q, width, tau);
    else reflect_in_blocks(task, a, q, width, tau);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    if (height != m) sd_load_columns(task, r, sd_block_of(task, a), height, n);
    if (!is_raw) sd_clear_below_diagonal(task, r, height, k);
    return SD_OK;
}
