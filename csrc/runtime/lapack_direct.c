/* The methods that take a fixed number of steps: LU, Cholesky and QR. */
#include <math.h>

#include "runtime/lapack_task.h"

enum {
    QR_BLOCKED_ELEMENTS = 2048, /* from here on, reflectors are applied in blocks */
    QR_BLOCK = 32,
};

typedef struct {
    sd_columns factors;
    int *pivots;
    int zero_pivot; /* its number, from 1 */
} lu_factors;

static lu_factors factor_lu(sd_matrix_task *task) {
    const int n = task->rows;
    lu_factors lu = {.factors = sd_take_columns(task, n, n)};
    lu.pivots = sd_take(task, n, sizeof(int));
    if (task->is_out_of_memory) return lu;
    sd_load_columns(task, lu.factors, task->a, n, n);
    SD_LAPACK(task, getrf, &n, &n, lu.factors.data, &lu.factors.lead, lu.pivots, &lu.zero_pivot);
    return lu;
}

int sd_solve(sd_matrix_task *task) {
    const int n = task->rows, sides = task->method == SD_INVERSE ? n : task->sides;
    const sd_columns x = sides == 1 ? (sd_columns){task->out, n} : sd_take_columns(task, n, sides);
    const lu_factors lu = factor_lu(task);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    if (lu.zero_pivot) return SD_BAD_VALUE;
    if (task->method == SD_INVERSE) sd_set_identity(task, x, n, n);
    else sd_load_columns(task, x, task->b, n, sides);
    int info;
    SD_LAPACK(task, getrs, "N", &n, &sides, lu.factors.data, &lu.factors.lead, lu.pivots, x.data,
              &x.lead, &info);
    if (sides > 1)
        task->copy(sd_dense_block(task->out, sides, task->item), sd_block_of(task, x), n, sides,
                   task->item);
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

static void clear_below_diagonal(const sd_matrix_task *task, sd_columns matrix, int rows,
                                 int cols) {
    for (int col = 0; col < sd_min(rows - 1, cols); col++)
        memset(sd_element(task, matrix, col + 1, col), 0, (size_t)(rows - 1 - col) * task->item);
}

/* Read by columns, a row-major lower factor is the upper factor of the transpose. */
int sd_cholesky(sd_matrix_task *task) {
    const int n = task->rows;
    const sd_columns factor = {task->out, n};
    sd_load_columns(task, factor, sd_block_transposed(task->a), n, n);
    int info;
    SD_LAPACK(task, potrf, "U", &n, factor.data, &n, &info);
    for (int i = 0; i < n; i++) /* where any NaN or infinity ends up */
        info |= !isfinite(sd_get_real(task, sd_element(task, factor, i, i), 0));
    clear_below_diagonal(task, factor, n, n);
    return info ? SD_BAD_VALUE : SD_OK;
}

int sd_determinant(sd_matrix_task *task) {
    const lu_factors lu = factor_lu(task);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    /* The exponent is kept apart, so that nothing overflows on the way. */
    double real = 1, imag = 0, fraction = 1;
    int64_t exponent = 0;
    for (int i = 0; i < task->rows; i++) {
        const char *pivot = sd_element(task, lu.factors, i, i);
        double x = sd_get_real(task, pivot, 0), size = fabs(x);
        if (task->is_complex) {
            double y = sd_get_real(task, pivot, 1);
            size = hypot(x, y), x /= size, y /= size;
            const double turned = real * x - imag * y;
            imag = real * y + imag * x, real = turned;
        } else real *= x < 0 ? -1 : x > 0 ? 1 : x;
        if (lu.pivots[i] != i + 1) real = -real, imag = -imag;
        int own = 0, carried = 0;
        fraction = frexp(fraction * frexp(size, &own), &carried);
        exponent += own + carried;
    }
    if (fraction == 0) real = imag = 0;
    const double size = ldexp(fraction, (int)sd_clamp(exponent, -4096, 4096));
    if (task->method == SD_DET) {
        sd_set_element(task, task->out, 0, real * size, imag == 0 ? 0 : imag * size);
        return SD_OK;
    }
    sd_set_element(task, task->out, 0, real, imag);
    sd_set_element(task, task->out, 1,
                   isnormal(size) ? log(size) : log(fraction) + (double)exponent * M_LN2, 0);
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

/* The same in matrix products throughout, whereas geqrf and orgqr do each panel by vectors. */
static void reflect_in_blocks(sd_matrix_task *task, sd_columns a, sd_columns q, int width,
                              char *tau) {
    const int m = task->rows, n = task->cols, k = (int)sd_min(m, n);
    const int block = (int)sd_min(k, QR_BLOCK);
    const sd_columns t = sd_take_columns(task, block, k);
    char *work = sd_take(task, block * sd_max(n, width), task->item);
    if (task->is_out_of_memory) return;
    int info;
    SD_LAPACK(task, geqrt, &m, &n, &block, a.data, &a.lead, t.data, &t.lead, work, &info);
    for (int i = 0; i < k; i++)
        memcpy(tau + (int64_t)i * task->item, sd_element(task, t, i % block, i), task->item);
    if (!width) return;
    sd_set_identity(task, q, m, width);
    for (int i = (k - 1) / block * block; i >= 0; i -= block) {
        const int rows = m - i, cols = width - i, count = (int)sd_min(block, k - i);
        SD_LAPACK(task, larfb, "L", "N", "F", "C", &rows, &cols, &count, sd_element(task, a, i, i),
                  &a.lead, sd_element(task, t, 0, i), &t.lead, sd_element(task, q, i, i), &q.lead,
                  work, &cols);
    }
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
    if ((int64_t)m * n < QR_BLOCKED_ELEMENTS) reflect_singly(task, a, q, width, tau);
    else reflect_in_blocks(task, a, q, width, tau);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    if (height != m) sd_load_columns(task, r, sd_block_of(task, a), height, n);
    if (!is_raw) clear_below_diagonal(task, r, height, n);
    return SD_OK;
}
