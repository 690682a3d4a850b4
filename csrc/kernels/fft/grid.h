/* One long complex transform, in four steps: the line is seen as a matrix, whose columns are
 * transformed, multiplied by twiddles and transposed, and whose rows are transformed. */
#pragma once

#include "kernels/fft/ahead.h"
#include "kernels/fft/panel.h"
#include "kernels/fft/tables.h"
#include "runtime/threads.h"

/* The dense points that a transform reads or writes. Beyond `count` they are zero, or unwanted. */
typedef struct {
    point *data;
    int64_t count;
    /* Optional. Inputs are multiplied by these, and outputs are conjugated and then multiplied. */
    const point *factors;
    /* Whether real and imaginary parts trade places in memory: at both ends, that is the inverse.
     */
    bool is_swapped;
} fft_end;

/* What one caller brings to its transforms. */
typedef struct {
    const fft_tables *tables;
    points *middle; /* of `middle_bytes`: a panel for each LANES rows */
    /* The next line, if this one is short. It is then left to the calling thread. */
    fft_ahead *ahead;
} fft_workplace;

SD_INLINE int64_t middle_pitch(const fft_grid *grid) { return sd_round_up(grid->cols, LANES); }

SD_INLINE size_t middle_bytes(const fft_grid *grid) {
    return (size_t)(sd_round_up(grid->rows, LANES) * middle_pitch(grid)) * POINT;
}

typedef struct {
    const fft_workplace *place;
    const fft_end *to, *from;
    elem scale;
    bool is_real;
    int64_t rows; /* that are transformed */
} sweep;

/* Lanes beyond the last column get what follows it, and come to nothing. */
static void load_columns(points *panel, fft_end from, int64_t at, int64_t rows, int64_t cols) {
    const points *end = panel + rows;
    for (; panel < end && at < from.count; panel++, at += cols) {
        fetch_points(from.data + at + ROWS_AHEAD * cols);
        points z = load_points(from.data + at, from.count - at);
        if (from.is_swapped) z = swapped(z);
        *panel = from.factors ? times(z, load_points(from.factors + at, from.count - at)) : z;
    }
    if (panel < end) memset(panel, 0, (size_t)(end - panel) * sizeof(points));
}

static void load_real_columns(points *panel, const elem *from, int64_t at, int64_t rows,
                              int64_t cols) {
    for (int64_t row = 0; row < rows; row++, at += cols) {
        const int64_t left = rows * cols - at;
        const elem *source = from + at;
        elem last[2 * LANES];
        if (left < 2 * LANES)
            source = memcpy(memset(last, 0, sizeof last), source, (size_t)left * ITEM);
        fetch_points(from + at + ROWS_AHEAD * cols);
        panel[row] = load_points(source, LANES);
    }
}

/* Parts the transforms of paired columns, doubled. Those of the first LANES columns are then read
 * forwards from the start of the order, and those of the others backwards from its end. */
static void unpair_columns(points *panel, const int32_t *order, int64_t rows) {
    panel[rows] = panel[0];
    for (int64_t k = 0; 2 * k < rows; k++) {
        const points a = panel[order[k]], b = panel[order[rows - k]];
        const points even = {a.re + b.re, a.im - b.im}, odd = {a.im + b.im, b.re - a.re};
        panel[order[k]] = (points){zip(even.re, odd.re, 0), zip(even.im, odd.im, 0)};
        panel[order[rows - k]] = (points){zip(even.re, odd.re, 1), zip(even.im, odd.im, 1)};
    }
}

/* Multiplies LANES transformed columns by their twiddles, and transposes them into the middle. */
FFT_ONCE void turn_columns(const sweep *job, int64_t col, const points *panel, const int32_t *order,
                           int64_t direction, fft_ahead *ahead) {
    const fft_grid grid = *job->place->tables->grid;
    const int64_t period = col < grid.period ? 0 : col / grid.period;
    const points *fine = grid.fine + (col - period * grid.period) / LANES * grid.rows;
    const point *coarse = grid.coarse + period * grid.rows;
    points *to = job->place->middle + col, tile[LANES];
    for (int64_t first = 0; first < job->rows; first += LANES, to += middle_pitch(&grid)) {
        const int64_t count = sd_min(LANES, job->rows - first);
#pragma GCC unroll 1
        for (int64_t i = 0, row = first; i < count; i++, row++, order += direction) {
            const points twiddle = period ? times(fine[row], spread(coarse[row])) : fine[row];
            tile[i] = times(panel[*order], twiddle);
        }
        for (int i = 0; i < LANES; i += 4) fetch_ahead(ahead);
        if (count < LANES) memset(tile + count, 0, (size_t)(LANES - count) * sizeof(points));
        transpose_vectors(&to->re, sizeof(points), &tile->re, sizeof(points));
        transpose_vectors(&to->im, sizeof(points), &tile->im, sizeof(points));
    }
}

static int transform_columns(void *context, int64_t begin, int64_t end) {
    const sweep *job = context;
    const fft_passes *passes = job->place->tables->passes;
    const int64_t rows = passes->n, cols = job->place->tables->grid->cols;
    const int64_t parts = job->is_real ? 1 : 2, width = 2 * LANES / parts;
    const elem *from = &job->from->data->re;
    points *panel = borrow_panel(rows + 1);
    if (!panel) return SD_NO_MEMORY;
    fft_ahead own = {0}, *ahead = job->place->ahead ? job->place->ahead : &own;
    for (int64_t col = begin * width; col < end * width; col += width) {
        if (job->is_real) load_real_columns(panel, from, col, rows, cols);
        else load_columns(panel, *job->from, col, rows, cols);
        if (ahead == &own)
            own.in = strided_stream(from + (col + width) * parts, cols * parts * ITEM,
                                    job->from->count / cols);
        transform_panel(panel, passes, ahead);
        if (job->is_real) unpair_columns(panel, passes->order, rows);
        turn_columns(job, col, panel, passes->order, 1, ahead);
        if (job->is_real && col + LANES < cols)
            turn_columns(job, col + LANES, panel, passes->order + rows, -1, ahead);
    }
    return_panel(panel, rows + 1);
    return SD_OK;
}

/* Element k of a row's transform is element `row + k * rows` of the result. */
static void store_rows(const sweep *job, const points *panel, int64_t row) {
    const fft_end to = *job->to;
    const elem scale = job->scale;
    const int64_t rows = job->place->tables->grid->rows, width = sd_min(LANES, job->rows - row);
    const int32_t *order = job->place->tables->row_passes->order;
    int64_t at = row;
    for (; at < to.count; at += rows) {
        const int64_t count = sd_min(width, to.count - at);
        points z = scaled(panel[*order++], scale);
        fetch_points(to.data + at + ROWS_AHEAD * rows);
        if (to.factors) z = times(conjugate(z), load_points(to.factors + at, count));
        store_points(to.data + at, to.is_swapped ? swapped(z) : z, count);
    }
    /* The rest stand in for the rows that were left out. Row 0 has its own conjugates. */
    const int64_t n = job->from->count, count = width - (row == 0);
    for (; job->is_real && count && at < n; at += rows) {
        point *target = to.data + n - (at + width - 1);
        fetch_points(target - ROWS_AHEAD * rows);
        store_points(target, conjugate(reversed(scaled(panel[*order++], scale), width)), count);
    }
}

static int transform_rows(void *context, int64_t begin, int64_t end) {
    const sweep *job = context;
    const fft_grid *grid = job->place->tables->grid;
    const int64_t pitch = middle_pitch(grid);
    fft_ahead own = {0}, *ahead = job->place->ahead ? job->place->ahead : &own;
    for (int64_t group = begin; group < end; group++) {
        points *panel = job->place->middle + group * pitch;
        if (ahead == &own) {
            own.in = dense_stream(panel + pitch, pitch * (int64_t)sizeof(points));
            own.out = strided_stream(job->to->data + group * LANES, grid->rows * POINT,
                                     job->to->count / grid->rows);
        }
        transform_panel(panel, job->place->tables->row_passes, ahead);
        store_rows(job, panel, group * LANES);
    }
    return SD_OK;
}

FFT_ONCE int run_sweep(sweep *job) {
    const fft_grid *grid = job->place->tables->grid;
    const int64_t wide = sd_ceil_div(grid->cols, job->is_real ? 2 * LANES : LANES);
    const int64_t tall = sd_ceil_div(job->rows, LANES);
    const bool is_alone = job->place->ahead;
    const int status =
        sd_parallel_for(wide, is_alone ? wide : panel_grain(grid->rows), transform_columns, job);
    if (status != SD_OK) return status;
    return sd_parallel_for(tall, is_alone ? tall : panel_grain(grid->cols), transform_rows, job);
}

/* Returns an sd_status. The ends may be the same memory. */
FFT_ONCE int transform_grid(const fft_workplace *place, const fft_end *to, const fft_end *from,
                            elem scale) {
    return run_sweep(&(sweep){place, to, from, scale, false, place->tables->grid->rows});
}

/* The same from an odd number of reals to half of their spectrum. Neighbouring columns pair up as
 * one complex column, and only half of the rows need a transform. */
FFT_ONCE int transform_odd_grid(const fft_workplace *place, point *to, elem *from, elem scale) {
    const int64_t rows = place->tables->grid->rows, n = rows * place->tables->grid->cols;
    const fft_end half = {.data = to, .count = n / 2 + 1},
                  reals = {.data = (point *)from, .count = n};
    return run_sweep(&(sweep){place, &half, &reals, scale / 2, true, rows / 2 + 1});
}
