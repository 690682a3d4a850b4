/* Householder's reflectors I - tau v v', with LAPACK's signs, applied one at a time to a few
 * columns that stay in L1. Matrices are padded with zeros, so loops go by whole cache lines. A sum
 * has a lane for each element of a line, which makes its bits the same for any vector width. */
#pragma once

#include <math.h>

#include "kernels/linalg/own.h"
#include "runtime/threads.h"
#include "simd/lane_sums.h"
#include "simd/permute.h"

enum {
    LINE = SD_CACHE_LINE / ITEM,
    VECTORS = LINE / LANES,
    GROUP = LANES < 4 ? LANES : 4, /* the columns that share a pass */
    RUN = 32,                      /* the reflectors that stay in L2 while the groups go by */
};

typedef struct {
    elem *at;
    int64_t lead;
    int rows, cols; /* less the padding */
} padded;

SD_INLINE elem *column_of(padded matrix, int64_t col) { return matrix.at + col * matrix.lead; }
SD_INLINE int aligned(int row) { return row & -LINE; }
SD_INLINE int groups_in(int cols) { return (cols + GROUP - 1) / GROUP; }

SD_INLINE sd_block block_of(padded matrix) {
    return (sd_block){(char *)matrix.at, ITEM, matrix.lead * ITEM};
}

static void clear(padded matrix) {
    memset(matrix.at, 0, (size_t)(matrix.lead * groups_in(matrix.cols) * GROUP * ITEM));
}

/* It holds zeros. An odd number of cache lines spreads its columns over the cache's sets. */
static padded take_padded(sd_matrix_task *task, int rows, int cols) {
    const int64_t lead = (sd_round_up((int64_t)rows * ITEM, SD_CACHE_LINE) | SD_CACHE_LINE) / ITEM;
    const padded matrix = {sd_take(task, lead * groups_in(cols) * GROUP, ITEM), lead, rows, cols};
    if (matrix.at) clear(matrix);
    return matrix;
}

typedef vec line_sums[VECTORS];

SD_INLINE vec folded(line_sums sums) {
    EACH (round, __builtin_ctz(VECTORS))
        EACH (h, VECTORS / 2 >> round) sums[h] += sums[h + (VECTORS / 2 >> round)];
    return sums[0];
}

SD_INLINE void store_totals(elem *totals, line_sums sums[GROUP]) {
    vec each[GROUP];
    EACH (j, GROUP) each[j] = folded(sums[j]);
    const vec all = add_lanes(each, GROUP);
    EACH (j, GROUP) totals[j] = all[j * (LANES / GROUP)];
}

/* The vector at row `i`, with zeros in the rows before `first`. */
SD_INLINE vec load_from(const elem *column, int i, int first) {
    return (vec)((vmask)load(column + i) & (lane_numbers() >= first - i));
}

static elem dot_from(const elem *x, const elem *y, int first, int rows) {
    line_sums sums = {0};
    for (int line = aligned(first); line < rows; line += LINE)
        EACH (h, VECTORS) {
            const int i = line + h * LANES;
            sums[h] = vfma(load_from(x, i, first), load_from(y, i, first), sums[h]);
        }
    vec all = folded(sums);
    return add_lanes(&all, 1)[0];
}

/* Number k starts in row k + shift. */
typedef struct {
    padded vectors;
    elem *taus;
    int shift;
} reflectors;

static reflectors take_reflectors(sd_matrix_task *task, int rows, int count, int shift) {
    const padded vectors = take_padded(task, rows, count);
    return (reflectors){vectors, sd_take(task, count, ITEM), shift};
}

/* Makes reflector k, which takes the rest of x to `beta` and zeros. Nothing here is scaled, so it
 * fails if a square could leave the range, as it does for a NaN or an infinity. */
static bool make_reflector(const reflectors *q, int k, const elem *x, elem *beta) {
    const int first = k + q->shift, rows = q->vectors.rows;
    const elem alpha = x[first], limit = ITEM == 4 ? 0x1p100 : 0x1p900;
    const elem squares = dot_from(x, x, first + 1, rows), square = alpha * alpha + squares;
    bool has_tail = squares != 0;
    for (int i = aligned(first); i < rows && !has_tail; i += LANES) /* they may have underflowed */
        has_tail = vany(load_from(x, i, first + 1) != 0);
    if (!(square < limit && square > 1 / limit) && (has_tail || alpha != 0)) return false;
    *beta = has_tail ? (elem)-copysign((elem)sqrt(square), alpha) : alpha;
    q->taus[k] = has_tail ? (*beta - alpha) / *beta : 0;
    const elem scale = has_tail ? 1 / (alpha - *beta) : 0;
    elem *const v = column_of(q->vectors, k);
    for (int i = aligned(first); i < rows; i += LANES)
        store(v + i,
              vselect(lane_numbers() == first - i, splat(1), load_from(x, i, first) * scale));
    return true;
}

/* The products of v with a group of columns. */
SD_INLINE void dot_group(elem *dots, const elem *v, const elem *x, int64_t lead, int first,
                         int rows) {
    line_sums sums[GROUP] = {0};
    for (int64_t line = aligned(first); line < rows; line += LINE)
        EACH (h, VECTORS) {
            const int64_t i = line + h * LANES;
            EACH (j, GROUP) sums[j][h] = vfma(load(v + i), load(x + j * lead + i), sums[j][h]);
        }
    store_totals(dots, sums);
}

/* Applies reflectors `from` to `to`, in either order, to a group of columns. Each pass also finds
 * the products that the next one needs. */
static void reflect_group(const reflectors *q, int from, int to, elem *x, int64_t lead) {
    const int rows = q->vectors.rows, step = from < to ? 1 : -1;
    elem dots[GROUP];
    dot_group(dots, column_of(q->vectors, from), x, lead, from + q->shift, rows);
    for (int k = from;; k += step) {
        const int next = k == to ? k : k + step;
        const elem *const v = column_of(q->vectors, k), *const after = column_of(q->vectors, next);
        vec factors[GROUP];
        line_sums sums[GROUP] = {0};
        EACH (j, GROUP) factors[j] = splat(-dots[j] * q->taus[k]);
        for (int64_t line = aligned((int)sd_min(k, next) + q->shift); line < rows; line += LINE)
            EACH (h, VECTORS) {
                const int64_t i = line + h * LANES;
                const vec now = load(v + i), then = load(after + i);
                EACH (j, GROUP) {
                    const vec moved = vfma(now, factors[j], load(x + j * lead + i));
                    store(x + j * lead + i, moved);
                    sums[j][h] = vfma(then, moved, sums[j][h]);
                }
            }
        if (k == to) return;
        store_totals(dots, sums);
    }
}

/* Reflectors [begin, end) for the columns of x from a multiple of GROUP on. */
typedef struct {
    const reflectors *q;
    int begin, end;
    padded x;
    int first_col;
    bool is_transposed; /* the product q' applies the first reflector first */
    bool is_identity;   /* so x's columns need no reflector that starts below their 1 */
} reflection;

static int reflect_groups(void *context, int64_t begin, int64_t end) {
    const reflection *job = context;
    for (int done = 0; done < job->end - job->begin; done += RUN)
        for (int64_t group = begin; group < end; group++) {
            const int col = job->first_col + (int)group * GROUP;
            int from = job->begin + done, to = (int)sd_min(from + RUN, job->end) - 1;
            if (!job->is_transposed) {
                from = job->end - 1 - done, to = (int)sd_max(from - RUN + 1, job->begin);
                if (job->is_identity && (from = (int)sd_min(from, col + GROUP - 1)) < to) continue;
            }
            reflect_group(job->q, from, to, column_of(job->x, col), job->x.lead);
        }
    return SD_OK;
}

static void reflect(const sd_matrix_task *task, reflection job) {
    const int64_t groups = groups_in(job.x.cols - job.first_col);
    const int64_t work = groups * GROUP * (job.end - job.begin) * (job.x.rows - job.begin);
    sd_parallel_for(groups, sd_sharers(task, 2 * work) > 1 ? 1 : groups, reflect_groups, &job);
}

/* x = q x */
static void multiply_by(const sd_matrix_task *task, const reflectors *q, padded x,
                        bool is_identity) {
    reflect(task, (reflection){q, 0, q->vectors.cols, x, .is_identity = is_identity});
}

static void set_diagonal(padded matrix, int first) {
    for (int i = first; i < sd_min(matrix.rows, matrix.cols); i++) column_of(matrix, i)[i] = 1;
}
