/* The own methods that reflect: QR, and the steps of eigh and the SVD before and after LAPACK's
 * iteration on two or three diagonals.
 *
 * Built once for each of: float32 float64 */
#include "kernels/linalg/condensing.h"

/* Once columns overflow L1, LAPACK gains by reflecting in matrix products. It wins QR early, unless
 * the whole matrix fits L2. */
enum { QR_COLUMN_BYTES = 5 << 10, QR_MATRIX_BYTES = 1 << 20, SPECTRAL_COLUMN_BYTES = 16 << 10 };

/* Padding would multiply the memory of a long matrix with fewer rows than this. */
enum { FEW_ROWS = 16 };

static void store_columns(sd_columns to, sd_block from, int rows, int cols) {
    sd_copy_block((sd_block){to.data, ITEM, (int64_t)to.lead * ITEM}, from, rows, cols, ITEM);
}

/* Leaves r in `a`. A run of reflectors is made group by group, and then meets the other columns. */
static bool make_triangular(const sd_matrix_task *task, padded a, const reflectors *q) {
    const int count = q->vectors.cols;
    for (int begin = 0; begin < count; begin += RUN) {
        const int end = (int)sd_min(begin + RUN, count);
        for (int k = begin; k < end; k++) {
            elem *const x = column_of(a, k), *const group = column_of(a, k & -GROUP), beta;
            if (x == group && k > begin) reflect_group(q, begin, k - 1, group, a.lead);
            if (!make_reflector(q, k, x, &beta)) return false;
            memset(x + k, 0, (size_t)(a.rows - k) * ITEM);
            if ((k + 1) % GROUP) reflect_group(q, k, k, group, a.lead);
            x[k] = beta;
        }
        const int later = groups_in(end) * GROUP;
        if (later < a.cols)
            reflect(task, (reflection){q, begin, end, a, later, .is_transposed = true});
    }
    return true;
}

int SD_TYPED(sd_own_qr)(sd_matrix_task *task) {
    const int m = task->rows, n = task->cols, k = (int)sd_min(m, n);
    const bool is_large = (int64_t)m * n > QR_MATRIX_BYTES / ITEM;
    if (k == 0 || (is_large && (m > QR_COLUMN_BYTES / ITEM || m < FEW_ROWS))) return SD_DECLINED;
    const int height = task->vectors == SD_ALL_VECTORS ? m : k;
    const padded a = take_padded(task, m, n);
    const padded x = take_padded(task, m, task->vectors == SD_NO_VECTORS ? 0 : height);
    const reflectors q = take_reflectors(task, m, k, 0);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_copy_block(block_of(a), task->a, m, n, ITEM);
    if (!make_triangular(task, a, &q)) return SD_DECLINED;
    set_diagonal(x, 0);
    multiply_by(task, &q, x, true);
    store_columns((sd_columns){task->out, height}, block_of(a), height, n);
    store_columns((sd_columns){task->out + (int64_t)height * n * ITEM, m}, block_of(x), m, x.cols);
    return SD_OK;
}

int SD_TYPED(sd_own_eigh)(sd_matrix_task *task) {
    const int n = task->rows;
    if (n > SPECTRAL_COLUMN_BYTES / ITEM) return SD_DECLINED;
    const bool has_vectors = task->vectors != SD_NO_VECTORS;
    const int length = 1 + 4 * n + has_vectors * n * n, int_length = 3 + 5 * n;
    const condensing c = take_condensing(task, n, n);
    const reflectors q = take_reflectors(task, n, n - 1, 1);
    void *work = sd_take(task, length, ITEM), *ints = sd_take(task, int_length, sizeof(int));
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    sd_copy_block(block_of(c.a), task->a, n, n, ITEM);
    if (!make_tridiagonal(task, &c, &q)) return SD_DECLINED;
    const int lead = (int)c.a.lead;
    int info;
    SD_LAPACK(task, stedc, has_vectors ? "I" : "N", &n, c.diagonal, c.beside, c.a.at, &lead, work,
              &length, ints, &int_length, &info);
    if (info) return SD_BAD_VALUE;
    if (!has_vectors) return SD_OK;
    multiply_by(task, &q, c.a, false);
    store_columns((sd_columns){task->out + (int64_t)n * ITEM, n}, block_of(c.a), n, n);
    return SD_OK;
}

/* A wide matrix is reduced as its transpose, and so to a lower bidiagonal. */
int SD_TYPED(sd_own_decompose)(sd_matrix_task *task, const sd_svd_arrays *x) {
    const bool is_wide = x->rows < x->cols, has_vectors = task->vectors != SD_NO_VECTORS;
    const int m = is_wide ? x->cols : x->rows, n = is_wide ? x->rows : x->cols;
    /* From 11 to 6 on, gesdd starts with QR, which gives the vectors other signs. */
    if (m > SPECTRAL_COLUMN_BYTES / ITEM || (has_vectors && m >= n * 11 / 6)) return SD_DECLINED;
    const condensing c = take_condensing(task, m, n);
    const reflectors left = take_reflectors(task, m, n, 0);
    const reflectors right = take_reflectors(task, n, n - 1, 1);
    const int width = !has_vectors ? 0 : task->vectors == SD_ALL_VECTORS ? m : n;
    const padded longer = take_padded(task, m, width),
                 shorter = take_padded(task, n, has_vectors * n);
    void *work = sd_take(task, 4 * n + has_vectors * 3 * (int64_t)n * n, ITEM);
    void *ints = sd_take(task, 8 * n, sizeof(int));
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    const sd_block a = sd_block_of(task, x->a);
    sd_copy_block(block_of(c.a), is_wide ? sd_block_transposed(a) : a, m, n, ITEM);
    if (!make_bidiagonal(task, &c, &left, &right)) return SD_DECLINED;
    const padded u = is_wide ? shorter : longer, v = is_wide ? longer : shorter;
    const int u_lead = (int)u.lead, vh_lead = (int)c.a.lead;
    int info;
    SD_LAPACK(task, bdsdc, is_wide ? "L" : "U", has_vectors ? "I" : "N", &n, c.diagonal, c.beside,
              u.at, &u_lead, c.a.at, &vh_lead, work, ints, work, ints, &info);
    if (info) return SD_BAD_VALUE;
    if (!has_vectors) return SD_OK;
    sd_copy_block(block_of(v), sd_block_transposed(block_of(c.a)), n, n, ITEM);
    set_diagonal(longer, n);
    multiply_by(task, &left, longer, false);
    multiply_by(task, &right, shorter, false);
    store_columns(x->u, block_of(u), u.rows, u.cols);
    store_columns(x->vh, sd_block_transposed(block_of(v)), v.cols, v.rows);
    return SD_OK;
}
