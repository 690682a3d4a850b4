/* LU with partial pivoting, of a matrix with dense rows. It recurs on halves of the columns, so
 * nearly all its arithmetic is in matrix products. */
#pragma once

#include <math.h>

#include "kernels/linalg/substitution.h"

enum { SCALAR_ROWS = 8 }; /* so few are quicker without vectors */

typedef struct {
    sd_block at;
    int *pivots; /* counted from 1, as LAPACK's are */
    /* For the columns of a leaf, each with a vector of zeros after it. */
    elem *panel;
    int64_t panel_lead;
} lu_factors;

static void swap_rows(sd_block matrix, int64_t one, int64_t other, int64_t cols) {
    if (one == other) return;
    elem *a = entry(matrix, one, 0), *b = entry(matrix, other, 0);
    for (; cols >= LANES; cols -= LANES, a += LANES, b += LANES) {
        const vec held = load(a);
        store(a, load(b)), store(b, held);
    }
    SD_SCALAR_LOOP(j, 0, cols) {
        const elem held = a[j];
        a[j] = b[j], b[j] = held;
    }
}

/* Tells whether the pivots are finite. Below one of zero there is nothing to eliminate. */
static bool eliminate_in_scalars(const lu_factors *lu, int n) {
    const sd_block a = {lu->at.data, lu->at.row_stride, ITEM};
    for (int j = 0; j < n; j++) {
        int best = j;
        for (int i = j + 1; i < n; i++)
            if (fabs(*entry(a, i, j)) > fabs(*entry(a, best, j))) best = i;
        const elem pivot = *entry(a, best, j);
        if (!isfinite(pivot)) return false;
        lu->pivots[j] = best + 1;
        swap_rows(a, j, best, n);
        for (int i = j + 1; i < n; i++) {
            const elem factor = *entry(a, i, j) /= pivot == 0 ? 1 : pivot;
            SD_SCALAR_LOOP(k, j + 1, n) * entry(a, i, k) -= factor * *entry(a, j, k);
        }
    }
    return true;
}

/* Brings column j of the panel up to date, and moves its largest element to the diagonal. It fails
 * if that is zero or not finite. */
SD_INLINE bool eliminate_column(const lu_factors *lu, int j, int rows, int cols, int *found) {
    const int64_t lead = lu->panel_lead;
    elem *const panel = lu->panel, *const column = panel + j * lead;
    vec most = {0};
    for (int64_t i = j; i < rows; i += LANES) {
        vec sum = load(column + i);
        for (int64_t k = 0; k < j; k++)
            sum = vfma(-splat(column[k]), load(panel + k * lead + i), sum);
        store(column + i, sum);
        most = vgreater_of(vabs(sum), most);
    }
    EACH (round, __builtin_ctz(LANES)) {
        vbits low = (vbits)most, high = low;
        exchange_lanes(&low, &high, ITEM << round);
        most = vgreater_of((vec)low, (vec)high);
    }
    if (most[0] == 0 || !isfinite(most[0])) return false;
    int best = j, byte;
    while ((byte = first_set_byte((vbits)(vabs(load(column + best)) == most))) == VEC_BYTES)
        best += LANES;
    *found = best += byte / ITEM;
    for (elem *at = panel; at < panel + cols * lead; at += lead) {
        const elem held = at[j];
        at[j] = at[best], at[best] = held;
    }
    for (int later = j + 1; later < cols; later++) { /* the rest of its row of U */
        elem *const to = panel + later * lead, sum = to[j];
        SD_SCALAR_LOOP(k, 0, j) sum -= panel[k * lead + j] * to[k];
        to[j] = sum;
    }
    const vec pivot = splat(column[j]);
    for (int i = j + 1; i < rows; i += LANES) store(column + i, load(column + i) / pivot);
    return true;
}

static bool eliminate_leaf(const lu_factors *lu, int n, int first, int cols) {
    const int rows = n - first;
    const sd_block panel = {(char *)lu->panel, ITEM, lu->panel_lead * ITEM};
    for (int j = 0; j < cols; j++) store(entry(panel, rows, j), (vec){0});
    sd_copy_block(panel, sd_block_at(lu->at, first, first), rows, cols, ITEM);
    for (int j = 0, best; j < cols; j++) {
        if (!eliminate_column(lu, j, rows, cols, &best)) return false;
        lu->pivots[first + j] = first + best + 1;
        swap_rows(lu->at, first + j, first + best, n);
    }
    sd_copy_block(sd_block_at(lu->at, first, first), panel, rows, cols, ITEM);
    return true;
}

static int eliminate(const sd_matrix_task *task, const lu_factors *lu, int first, int cols) {
    const int n = task->rows;
    if (cols <= SD_LEAF) return eliminate_leaf(lu, n, first, cols) ? SD_OK : SD_DECLINED;
    const int half = sd_first_half(cols), middle = first + half, rest = cols - half;
    const triangle lower = {sd_block_at(lu->at, first, first), half, .has_unit_diagonal = true};
    const sd_block right = sd_block_at(lu->at, first, middle);
    int status = eliminate(task, lu, first, half);
    if (status == SD_OK) status = substitute(task, lower, right, rest);
    if (status == SD_OK)
        status = sd_subtract_product(task, sd_block_at(lu->at, middle, middle),
                                     sd_block_at(lu->at, middle, first), right, n - middle, rest,
                                     half, false);
    return status == SD_OK ? eliminate(task, lu, middle, rest) : status;
}

SD_INLINE sd_columns as_columns(const lu_factors *lu) {
    return (sd_columns){lu->at.data, (int)(lu->at.row_stride / ITEM)};
}

/* Where rounding decides whether a matrix is singular, this declines, so that it is getrf's
 * rounding, as in NumPy. Any NaN or infinity ends up in a pivot. */
static int factor_lu(sd_matrix_task *task, lu_factors *lu) {
    const int n = task->rows;
    lu->at = sd_block_transposed(sd_block_of(task, sd_take_columns(task, n, n)));
    lu->pivots = sd_take(task, n, sizeof(int));
    lu->panel_lead = (sd_round_up((n + LANES) * ITEM, SD_CACHE_LINE) | SD_CACHE_LINE) / ITEM;
    lu->panel = sd_take(task, SD_LEAF * lu->panel_lead, ITEM);
    if (task->is_out_of_memory) return SD_NO_MEMORY;
    int status;
    if (n <= SCALAR_ROWS) {
        copy_few(lu->at, task->a, n, n);
        status = eliminate_in_scalars(lu, n) ? SD_OK : SD_DECLINED;
    } else {
        sd_load_rows(task, lu->at, task->a, false);
        status = eliminate(task, lu, 0, n);
    }
    return status == SD_OK && sd_has_small_pivot(task, as_columns(lu), 100) ? SD_DECLINED : status;
}
