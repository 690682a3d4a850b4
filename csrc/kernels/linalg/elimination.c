/* The own methods that eliminate: LU, Cholesky and triangular systems.
 *
 * Built once for each of: float32 float64 */
#include "kernels/linalg/cholesky.h"
#include "kernels/linalg/lu.h"

int SD_TYPED(sd_own_solve)(sd_matrix_task *task) {
    const int n = task->rows, sides = task->method == SD_INVERSE ? n : task->sides;
    lu_factors lu;
    int status = factor_lu(task, &lu);
    if (status != SD_OK) return status;
    SD_SCALAR_LOOP(i, 0, n)
    if (*entry(lu.at, i, i) == 0) return SD_DECLINED;
    const sd_block x = sd_dense_block(task->out, sides, ITEM);
    if (task->method == SD_INVERSE) sd_set_identity(task, (sd_columns){task->out, n}, n, n);
    else sd_copy_block(x, task->b, n, sides, ITEM);
    for (int i = 0; i < n; i++) swap_rows(x, i, lu.pivots[i] - 1, sides);
    status = substitute(task, (triangle){lu.at, n, .has_unit_diagonal = true}, x, sides);
    if (status != SD_OK) return status;
    return substitute(task, (triangle){lu.at, n, .is_upper = true}, x, sides);
}

int SD_TYPED(sd_own_solve_triangular)(sd_matrix_task *task) {
    const triangle t = {task->a, task->rows, .is_upper = task->method == SD_SOLVE_UPPER};
    const sd_block x = sd_dense_block(task->out, task->sides, ITEM);
    sd_copy_block(x, task->b, t.rows, task->sides, ITEM);
    return substitute(task, t, x, task->sides);
}

int SD_TYPED(sd_own_determinant)(sd_matrix_task *task) {
    lu_factors lu;
    const int status = factor_lu(task, &lu);
    if (status == SD_OK) sd_store_determinant(task, as_columns(&lu), lu.pivots);
    return status;
}

int SD_TYPED(sd_own_cholesky)(sd_matrix_task *task) {
    const int n = task->rows;
    const sd_block u = sd_dense_block(task->out, n, ITEM), a = sd_block_transposed(task->a);
    if (n <= SCALAR_ROWS) {
        for (int i = 0; i < n; i++)
            SD_SCALAR_LOOP(j, 0, n) * entry(u, i, j) = j < i ? 0 : *entry(a, i, j);
        return factor_corner(u, n) ? SD_OK : SD_BAD_VALUE;
    }
    sd_load_rows(task, u, a, true);
    const int status = factor_rows(task, u, n, n);
    for (int i = 1; i < n; i++) memset(entry(u, i, 0), 0, (size_t)i * ITEM);
    return status;
}
