/* Cholesky's factorization. The lower factor by columns is the upper one by rows, which this
 * computes in place, recurring on halves of the rows. */
#pragma once

#include <math.h>

#include "kernels/linalg/substitution.h"

/* Any NaN or infinity ends up on the diagonal. */
static bool factor_corner(sd_block u, int n) {
    u.col_stride = ITEM;
    for (int j = 0; j < n; j++) {
        const elem square = *entry(u, j, j);
        if (!(square > 0 && isfinite(square))) return false;
        const elem root = *entry(u, j, j) = (elem)sqrt(square);
        SD_SCALAR_LOOP(k, j + 1, n) * entry(u, j, k) /= root;
        for (int i = j + 1; i < n; i++) {
            const elem factor = *entry(u, j, i);
            SD_SCALAR_LOOP(k, i, n) * entry(u, i, k) -= factor * *entry(u, j, k);
        }
    }
    return true;
}

/* The first `rows` rows of a triangle of `cols`. */
static int factor_rows(const sd_matrix_task *task, sd_block u, int rows, int cols) {
    if (rows <= SD_LEAF) {
        if (!factor_corner(u, rows)) return SD_BAD_VALUE;
        const triangle lower = {.at = sd_block_transposed(u), .rows = rows};
        return rows < cols ? substitute(task, lower, sd_block_at(u, 0, rows), cols - rows) : SD_OK;
    }
    const int half = sd_first_half(rows);
    const sd_block above = sd_block_at(u, 0, half), below = sd_block_at(u, half, half);
    int status = factor_rows(task, u, half, cols);
    if (status == SD_OK)
        status = sd_subtract_product(task, below, sd_block_transposed(above), above, rows - half,
                                     cols - half, half, true);
    return status == SD_OK ? factor_rows(task, below, rows - half, cols - half) : status;
}
