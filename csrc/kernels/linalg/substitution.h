/* Triangular systems t x = b, where x has dense rows and takes the place of b. */
#pragma once

#include "kernels/linalg/update.h"
#include "runtime/threads.h"
#include "simd/element.h"
#include "simd/lanes.h"
#include "simd/unroll.h"

enum { SIDE_VECTORS = 4 };

/* For loops of a few steps. The compiler cannot count these, so it neither unrolls nor vectorizes.
 */
#define SD_SCALAR_LOOP(k, begin, end) for (int k = (begin); k < (end); k = after(k))

SD_INLINE int after(int k) {
    __asm__("" : "+r"(k));
    return k + 1;
}

SD_INLINE elem *entry(sd_block matrix, int64_t row, int64_t col) {
    return (elem *)sd_block_at(matrix, row, col).data;
}

/* sd_copy_block, without its cost of setting up. */
SD_INLINE void copy_few(sd_block to, sd_block from, int rows, int cols) {
    for (int i = 0; i < rows; i++)
        SD_SCALAR_LOOP(j, 0, cols) * entry(to, i, j) = *entry(from, i, j);
}

typedef struct {
    sd_block at;
    int rows;
    bool is_upper, has_unit_diagonal;
} triangle;

/* With a lower triangle, for `width` vectors of sides, or for the first `bytes` of just one. */
SD_INLINE void substitute_vectors(triangle t, sd_block x, int width, int64_t bytes) {
    vec known[SD_LEAF][SIDE_VECTORS];
    for (int i = 0; i < t.rows; i++) {
        char *const row = (char *)entry(x, i, 0);
        vec sum[SIDE_VECTORS];
        EACH (v, width)
            sum[v] = width > 1 ? load(row + v * VEC_BYTES)
                               : (vec)load_first(row, bytes, ITEM, (vbits){0});
        for (int k = 0; k < i; k++) {
            const vec factor = splat(*entry(t.at, i, k));
            EACH (v, width) sum[v] = vfma(-factor, known[k][v], sum[v]);
        }
        if (!t.has_unit_diagonal)
            EACH (v, width) sum[v] /= *entry(t.at, i, i);
        EACH (v, width) known[i][v] = sum[v];
    }
    /* Only now: a load stalls behind a partial store that it overlaps. */
    for (int i = 0; i < t.rows; i++)
        EACH (v, width)
            if (width > 1) store(entry(x, i, v * LANES), known[i][v]);
            else store_first_words((char *)entry(x, i, 0), (vbits)known[i][0], bytes, true);
}

static void substitute_leaf(triangle t, sd_block x, int64_t sides) {
    if (t.is_upper) { /* read backwards, it is a lower one */
        t.at = (sd_block){(char *)entry(t.at, t.rows - 1, t.rows - 1), -t.at.row_stride,
                          -t.at.col_stride};
        x.data = (char *)entry(x, t.rows - 1, 0), x.row_stride = -x.row_stride;
    }
    x.col_stride = ITEM;
    int64_t col = 0;
    for (; col + SIDE_VECTORS * LANES <= sides; col += SIDE_VECTORS * LANES)
        substitute_vectors(t, sd_block_at(x, 0, col), SIDE_VECTORS, 0);
    for (; col < sides; col += LANES)
        substitute_vectors(t, sd_block_at(x, 0, col), 1, sd_min(LANES, sides - col) * ITEM);
}

static int substitute_halves(const sd_matrix_task *task, triangle t, sd_block x, int64_t sides) {
    if (t.rows <= SD_LEAF) return substitute_leaf(t, x, sides), SD_OK;
    const int half = sd_first_half(t.rows);
    const int first = t.is_upper ? half : 0, second = half - first; /* rows, in the order solved */
    triangle early = t, late = t;
    early.at = sd_block_at(t.at, first, first), early.rows = t.is_upper ? t.rows - half : half;
    late.at = sd_block_at(t.at, second, second), late.rows = t.rows - early.rows;
    const sd_block known = sd_block_at(x, first, 0), unknown = sd_block_at(x, second, 0);
    int status = substitute_halves(task, early, known, sides);
    if (status == SD_OK)
        status = sd_subtract_product(task, unknown, sd_block_at(t.at, second, first), known,
                                     late.rows, sides, early.rows, false);
    return status == SD_OK ? substitute_halves(task, late, unknown, sides) : status;
}

typedef struct {
    sd_matrix_task alone;
    triangle t;
    sd_block x;
    int64_t sides, each;
} substitution;

static int substitute_share(void *context, int64_t begin, int64_t end) {
    const substitution *job = context;
    const int64_t col = begin * job->each;
    return substitute_halves(&job->alone, job->t, sd_block_at(job->x, 0, col),
                             sd_min(end * job->each, job->sides) - col);
}

/* Threads take sides of their own if there are enough, and otherwise share each product. */
static int substitute(const sd_matrix_task *task, triangle t, sd_block x, int64_t sides) {
    const int64_t threads = sd_sharers(task, sides * t.rows * (t.rows / 2 + SD_LEAF));
    if (threads == 1 || sides < threads * 2 * SD_LEAF) return substitute_halves(task, t, x, sides);
    substitution job = {*task, t, x, sides, sd_round_up(sd_ceil_div(sides, threads), SD_LEAF)};
    job.alone.threads = 1;
    return sd_parallel_for(sd_ceil_div(sides, job.each), 1, substitute_share, &job);
}
