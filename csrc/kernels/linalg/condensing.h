/* Reducing a symmetric matrix to three diagonals, and any other to two.
 *
 * Each step makes one pass over what remains: it applies the last step's reflector, and finds the
 * products that its own needs. The groups of columns are dealt out to parts, whose number
 * the size alone decides. A thread keeps its parts from step to step, so they stay in its cache. */
#pragma once

#include "kernels/linalg/reflectors.h"

/* A step's memory traffic is worth this many multiply-adds for each element. */
enum { PASS_STEPS = 16, MOST_PARTS = 16 };

typedef struct {
    padded a;
    int first;         /* the row and column where the pass begins */
    const elem *v, *w; /* the update that is still to be applied */
    const elem *u;     /* this step's reflector */
    elem tau, overlap; /* its factor, and its product with w */
    elem *row;         /* takes the first row, for two diagonals */
    padded sums;       /* a column for each part */
    int64_t parts;
} pass;

SD_INLINE int first_group(const pass *p, int64_t part) {
    const int64_t first = p->first / GROUP;
    return (int)(first + (part + p->parts - first % p->parts) % p->parts);
}

/* Each has sums to be added up, so there are fewer parts than shares of work. */
static int parts_for(int64_t elements) {
    const int64_t shares = elements * PASS_STEPS / (LINE * SD_SHARE_STEPS);
    int parts = 1;
    while (parts < MOST_PARTS && 2 * parts * parts <= shares) parts *= 2;
    return parts;
}

/* Runs the pass, and leaves the total of the parts' sums in the first. */
static void run_pass(const sd_matrix_task *task, pass *p, int64_t elements, sd_task share) {
    p->parts = parts_for(elements);
    sd_parallel_for(p->parts, task->threads > 1 ? 1 : p->parts, share, p);
    for (int64_t part = 1; part < p->parts; part++)
        for (int i = aligned(p->first); i < p->a.rows; i += LANES)
            store(p->sums.at + i, load(p->sums.at + i) + load(column_of(p->sums, part) + i));
}

SD_INLINE void clear_from(elem *column, int first, int rows) {
    memset(column + aligned(first), 0, (size_t)(sd_round_up(rows, LINE) - aligned(first)) * ITEM);
}

/* a -= v w' + w v', and sums = a u. Below the square of LINE on the diagonal, an element stands
 * for its mirror image too. */
SD_INLINE void pass_symmetric_group(const pass *p, int col, elem *sums) {
    const int64_t lead = p->a.lead, rows = p->a.rows;
    elem *const a = column_of(p->a, col), totals[GROUP];
    const elem *const v = p->v, *const w = p->w, *const u = p->u;
    vec own_v[GROUP], own_w[GROUP], own_u[GROUP];
    line_sums dots[GROUP] = {0};
    EACH (j, GROUP)
        own_v[j] = splat(-v[col + j]), own_w[j] = splat(-w[col + j]), own_u[j] = splat(u[col + j]);
    vmask is_below = {0};
    for (int64_t line = aligned(col); line < rows; line += LINE, is_below = ~(vmask){0})
        EACH (h, VECTORS) {
            const int64_t i = line + h * LANES;
            const vec v_here = load(v + i), w_here = load(w + i);
            const vec mirrored = (vec)((vmask)load(u + i) & is_below);
            vec sum = load(sums + i);
            EACH (j, GROUP) {
                const vec x =
                    vfma(v_here, own_w[j], vfma(w_here, own_v[j], load(a + j * lead + i)));
                store(a + j * lead + i, x);
                dots[j][h] = vfma(x, mirrored, dots[j][h]), sum = vfma(x, own_u[j], sum);
            }
            store(sums + i, sum);
        }
    store_totals(totals, dots);
    EACH (j, GROUP) sums[col + j] += totals[j];
}

static int pass_symmetric(void *context, int64_t begin, int64_t end) {
    const pass *p = context;
    for (int64_t part = begin; part < end; part++) {
        elem *const sums = column_of(p->sums, part);
        clear_from(sums, p->first, p->a.rows);
        for (int col = first_group(p, part) * GROUP; col < p->a.cols; col += p->parts * GROUP)
            pass_symmetric_group(p, col, sums);
    }
    return SD_OK;
}

/* What both reductions work with. The columns of `lines` are w, the first v, and the row. */
typedef struct {
    padded a, sums, lines;
    elem *diagonal, *beside;
} condensing;

static condensing take_condensing(sd_matrix_task *task, int rows, int cols) {
    condensing c = {.a = take_padded(task, rows, cols)};
    c.sums = take_padded(task, rows, parts_for((int64_t)rows * cols));
    c.lines = take_padded(task, rows, 3);
    c.diagonal = (elem *)task->out, c.beside = sd_take(task, cols, ITEM);
    return c;
}

/* a = q t q', from a's lower triangle. Fails as make_reflector does. */
static bool make_tridiagonal(const sd_matrix_task *task, const condensing *c, const reflectors *q) {
    const int n = c->a.rows;
    for (int col = 1; col < n; col++)
        for (int i = aligned(col); i < col; i++) column_of(c->a, col)[i] = column_of(c->a, i)[col];
    elem *const w = column_of(c->lines, 0);
    pass p = {.a = c->a, .v = column_of(c->lines, 1), .w = w, .sums = c->sums};
    for (int k = 0;; k++, p.v = p.u) {
        elem *const x = column_of(c->a, k);
        for (int i = aligned(k); i < n; i += LANES)
            store(x + i, vfma(-load(p.v + i), splat(w[k]),
                              vfma(-load(w + i), splat(p.v[k]), load(x + i))));
        if (!isfinite(c->diagonal[k] = x[k])) return false;
        if (k == n - 1) return true;
        if (!make_reflector(q, k, x, &c->beside[k])) return false;
        p.first = k + 1, p.u = column_of(q->vectors, k);
        run_pass(task, &p, (int64_t)(n - k) * (n - k) / 2, pass_symmetric);
        const elem tau = q->taus[k], along = dot_from(p.sums.at, p.u, k + 1, n) * tau / 2;
        for (int i = aligned(k + 1); i < n; i += LANES)
            store(w + i, vfma(-load(p.u + i), splat(along), load_from(p.sums.at, i, k + 1)) * tau);
    }
}

/* a -= w v', then a -= tau u u' a. Its first row r goes to `row`, and sums = a r. */
SD_INLINE void pass_general_group(const pass *p, int col, elem *sums) {
    const int64_t lead = p->a.lead, rows = p->a.rows;
    const int k = p->first - 1;
    elem *const a = column_of(p->a, col), dots[GROUP];
    const elem *const w = p->w, *const u = p->u;
    dot_group(dots, u, a, lead, k, (int)rows);
    vec own_v[GROUP], factors[GROUP], heads[GROUP];
    EACH (j, GROUP) {
        const elem v = col + j > k ? p->v[col + j] : 0,
                   factor = p->tau * (dots[j] - p->overlap * v);
        own_v[j] = splat(-v), factors[j] = splat(-factor);
        heads[j] = splat(p->row[col + j] = a[j * lead + k] - w[k] * v - factor);
    }
    for (int64_t i = aligned(k + 1); i < rows; i += LANES) {
        const vec w_here = load(w + i), u_here = load(u + i);
        vec sum = load(sums + i);
        EACH (j, GROUP) {
            const vec x = vfma(u_here, factors[j], vfma(w_here, own_v[j], load(a + j * lead + i)));
            store(a + j * lead + i, x);
            sum = vfma(x, heads[j], sum);
        }
        store(sums + i, sum);
    }
}

static int pass_general(void *context, int64_t begin, int64_t end) {
    const pass *p = context;
    for (int64_t part = begin; part < end; part++) {
        elem *const sums = column_of(p->sums, part);
        clear_from(sums, p->first, p->a.rows);
        for (int col = first_group(p, part) * GROUP; col < p->a.cols; col += p->parts * GROUP)
            pass_general_group(p, col, sums);
    }
    return SD_OK;
}

/* a = left b right', where b is upper bidiagonal and a is not wide. Fails as make_reflector does.
 */
static bool make_bidiagonal(const sd_matrix_task *task, const condensing *c, const reflectors *left,
                            const reflectors *right) {
    const int m = c->a.rows, n = c->a.cols;
    elem *const w = column_of(c->lines, 0), *const row = column_of(c->lines, 2);
    pass p = {.a = c->a, .v = column_of(c->lines, 1), .w = w, .row = row, .sums = c->sums};
    for (int k = 0;; k++) {
        elem *const x = column_of(c->a, k), *const next = x + c->a.lead;
        for (int i = aligned(k); i < m; i += LANES) store(x + i, load(x + i) - load(w + i));
        if (!make_reflector(left, k, x, &c->diagonal[k])) return false;
        if (k == n - 1) return true;
        clear_from(x, k, m); /* its group goes through more passes */
        p.first = k + 1, p.u = column_of(left->vectors, k), p.tau = left->taus[k];
        p.overlap = dot_from(p.u, w, k, m);
        run_pass(task, &p, (int64_t)(m - k) * (n - k), pass_general);
        if (!make_reflector(right, k, row, &c->beside[k])) return false;
        /* v is the row less beta in its first place, scaled to start with 1. So a v needs no pass.
         */
        const elem beta = c->beside[k], tau = right->taus[k];
        const elem scale = tau ? tau / (row[k + 1] - beta) : 0;
        for (int i = aligned(k + 1); i < m; i += LANES)
            store(w + i,
                  vfma(-load_from(next, i, k + 1), splat(beta), load_from(p.sums.at, i, k + 1)) *
                      scale);
        p.v = column_of(right->vectors, k);
    }
}
